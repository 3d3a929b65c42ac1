"""Messages between the manager and a worker. The agent forwards those about runs to runners.

A run is one attempt at a job. Its number is never used again, so a late message harms nothing.
Every order may be repeated, and a repeat changes nothing.
"""

from typing import Annotated

from msgspec import Meta, Struct, field

from kuntur.model.api import Attributes
from kuntur.model.fleet import Outcome

# A release speaks all of these. A new field with a default needs no new protocol.
OLDEST_PROTOCOL = PROTOCOL = 1
MAX_PREFETCHED = 16  # The runs that may wait for one slot.

# A runner is not trusted, and nothing that it reports may be too much for the manager to handle.
Amount = Annotated[int, Meta(ge=0, le=1 << 60)]
Seconds = Annotated[float, Meta(ge=0, le=1e11)]
Space = tuple[Amount, Amount]  # A disk's free bytes, and all of its bytes.
Small = Annotated[int, Meta(ge=-(1 << 31), le=1 << 32)]


class Message(Struct, tag=True, gc=False):
    """Anything sent on a link. Give each an explicit `tag`, which outlives a class's name."""


class Route(Struct, gc=False):
    """How a run reaches its courier over the network."""

    address: str
    server: str  # The name in the access point's certificate.
    ticket: str


class StartRun(Message, tag="StartRun"):
    """Start a run of a job in a slot."""

    run: int
    owner: str
    job: Attributes
    slot: Attributes  # The machine's ad, with the slot's Name, Cpus, Memory, AssignedGPUs...
    runner: str = ""  # From `Advertise`.
    route: Route | None = None
    is_grid: bool = False
    # It follows the runs in the slot of the same name.
    is_prefetched: bool = field(default=False, name="ahead")


class StopRun(Message, tag="StopRun"):
    """Send `signal` to the job, and kill all of its processes `grace` seconds later."""

    run: int
    signal: str  # A name or a number, as the job's ad has it. If empty, it is the job's KillSig.
    grace: float
    final: bool  # The job is being removed, so no checkpoint is wanted.
    sends_files: bool = False  # The job will not simply run again, so what it has made comes back.


class PauseRun(Message, tag="PauseRun"):
    """Suspend the job, or let it continue."""

    run: int
    paused: bool


class EditRun(Message, tag="EditRun"):
    """The job's ad was edited while it ran."""

    run: int
    attributes: Attributes


class AttachRun(Message, tag="VisitRun"):
    """The job's owner wants to attach to it, and waits at their courier under `key`."""

    run: int
    key: str
    is_from_node: bool = False  # Another node of the same parallel job asks, and not a person.
    shell_refusal: str = ""  # Why the manager allows no shell in this job.


class ForgetRun(Message, tag="ForgetRun"):
    """The manager has the run's result, or wants none: kill and delete what is left of it."""

    run: int


class Renewed(Message, tag="Renewed"):
    """The lease is renewed until `seconds` after `sent`, which repeats that of `Renew`."""

    sent: float
    seconds: float


class Restart(Message, tag="Restart"):
    """Restart the agent, unless its configuration is faulty. Its runs continue."""


class RunAds(Message, tag="Tenant"):
    """The ads of a run that the agent asked for in `Advertise.unknown_runs`."""

    run: int
    job: Attributes
    slot: Attributes


class Sleep(Message, tag="Sleep"):
    """The answer to `WantSleep`. The machine gets no job until it advertises itself again."""


class SendWakeUp(Message, tag="SendWakeUp"):
    """Broadcast a Wake-on-LAN packet on the machine's own subnet."""

    hardware_address: str


class Ask(Message, tag="Ask"):
    """A `fleet.Question`. Only an agent whose `Advertise` has `head_settings` is sent one."""

    id: int
    question: str
    settings: dict[str, str] = {}  # For `reconfig`: the head's files for this machine, by name.


RunnerOrder = StartRun | StopRun | PauseRun | EditRun | AttachRun | ForgetRun | Renewed
MachineOrder = Restart | RunAds | Sleep | SendWakeUp  # These are for the agent itself.
Order = RunnerOrder | MachineOrder
ToAgent = Order | Ask  # The scheduler sends only orders.


class Usage(Struct, gc=False):
    """The resources that a run has used."""

    user_cpu: Seconds = 0.0  # seconds
    system_cpu: Seconds = 0.0
    memory_kib: Amount = 0  # peak
    disk_kib: Amount = 0  # peak
    bytes_in: Amount = 0
    bytes_out: Amount = 0


class Exit(Struct, gc=False):
    """A job's exit code, or the signal that killed it."""

    number: Small
    by_signal: bool = False


class Fault(Struct, gc=False):
    """The hold code, subcode and reason for a job that must be held."""

    code: Small
    subcode: Small
    reason: str
    fix: str = ""  # The last sentence of `reason`, if that says how to fix the problem.


class Transferring(Message, tag="Transferring"):
    """A transfer of input or output files has started or finished."""

    direction: str  # "input" or "output"
    finished: bool


class Started(Message, tag="Started"):
    """The job's process has started."""

    scratch: str
    attributes: Attributes = {}  # For the job's ad.


class Paused(Message, tag="Paused"):
    """The job was suspended, or continues."""

    paused: bool
    processes: Small = 0


class Checkpointed(Message, tag="Checkpointed"):
    """A whole checkpoint is stored. The job's later runs get `name` as KunturCheckpoint."""

    name: str


class Chirped(Message, tag="Chirped"):
    """The job has set attributes, or written to its event log, through chirp."""

    attributes: Attributes = {}
    note: str = ""  # For the event log.


class NodeAttach(Message, tag="Calling"):
    """A node of a parallel job wants to attach to another, and waits at the courier under `key`."""

    node: Small
    key: Annotated[str, Meta(max_length=100)]


class Ended(Message, tag="Ended"):
    """A run's last report. Its processes are gone, and its slot is free."""

    usage: Usage
    exit: Exit | None = None  # None unless the job ended of its own accord.
    fault: Fault | None = None
    lost: str = ""  # Why the worker ended it unasked, through no fault of the job.
    staged: bool = False  # The courier holds outputs of this run, to be published.
    left_behind: list[str] = []  # Caches and software that the job made, which are no results.
    notes: list[str] = []  # What its owner should know of its files.
    # How many runs a slot may prefetch.
    prefetch_limit: Annotated[int, Meta(ge=0, le=MAX_PREFETCHED)] = field(default=0, name="room")
    declined: bool = False  # It was prefetched, and nothing of it was begun.
    refused: bool = False  # It is `lost` since the site's wrapper or hook did not take the job.


class GridStatus(Message, tag="Afar"):
    """The state of a grid job. The manager answers `begins` and `outcome` with an `EditRun`."""

    begins: bool = False  # The job is about to be submitted.
    id: str = ""
    status: str = ""
    has_started: bool = False
    facts: dict[str, str] = {}
    error: str = field(default="", name="trouble")  # Why its service cannot be reached.
    outcome: Ended | None = None


News = GridStatus | Transferring | Started | Paused | Checkpointed | Chirped | NodeAttach | Ended


class Report(Message, tag="Report"):
    """News of one run. A run's reports are numbered from 1. The runner keeps them until
    `ForgetRun`, and sends them all again on each new connection; the manager takes each once, in
    order."""

    run: int
    number: int
    time: Seconds
    news: News


class Measured(Message, tag="Measured"):
    """What a run has used so far. It is not sent again if it is lost."""

    run: int
    usage: Usage


class RunLost(Message, tag="RunLost"):
    """The run's runner died, and the agent has killed its processes."""

    run: int
    reason: str
    is_suspect: bool = False  # The runner died or froze while it had the run, perhaps by its doing.
    was_alone: bool = False  # The runner had been started for this run alone.
    has_no_runner: bool = False  # No runner could be started for it.


def device_key(id: str, share: int) -> str:
    """The name by which the manager knows one share, counted from 1, of a device."""
    return id if share == 1 else f"{id} {share}"


def device_id(key: str) -> str:
    return key.partition(" ")[0]


class SlotShape(Struct):
    """A slot that the machine's configuration names."""

    amounts: dict[str, int]  # Of each of the machine's resources.
    devices: dict[str, list[str]]
    static: bool = False
    ad: Attributes = {}  # Where it differs from the machine's, as its Start may.


class Advertise(Message, tag="Advertise"):
    """An agent's first message on each connection, sent once it knows all that its runners hold.

    The manager starts again, or requeues, any run of this machine that is not in `runs`.
    """

    protocol: int
    name: str
    ad: Attributes  # With Start, and without what the scheduler keeps: Cpus, TotalCpus, State...
    resources: dict[str, int]  # Cpus, Memory (MiB), Disk (KiB), GPUs, and the site's own.
    devices: dict[str, dict[str, Attributes]]  # Resource, then device id, then its properties.
    runs: list[int]
    runner: str = ""  # Changes when runs may have been forgotten, as at a reboot.
    slots: list[SlotShape] = []  # With none, the machine is one partitionable slot.
    # Runs whose ads its owner's policy needs, since it was restarted.
    unknown_runs: list[int] = field(default_factory=list, name="strangers")
    # It is still carrying out `Sleep`.
    is_falling_asleep: bool = field(default=False, name="drowsy")
    sleep_failed: bool = field(default=False, name="sleepless")  # The last `Sleep` failed.
    head_settings: str | None = None  # Their digest. None if the agent is too old to take any.


class Readvertise(Message, tag="Readvertise"):
    """Attributes of the machine that have changed, such as its load."""

    ad: Attributes
    slots: list[Attributes] = []  # If any has changed, each slot's own ad, whole.


class Evicting(Message, tag="Evicting"):
    """The owner's policy has asked a run to end. It is sent again after each `Advertise`."""

    run: int
    reason: str
    grace: float
    hold: Fault | None = None


class WantSleep(Message, tag="WantSleep"):
    """Asks whether the machine may sleep, since HIBERNATE is true. The manager may keep it
    awake."""


class Renew(Message, tag="Renew"):
    """Asks the manager to renew the machine's lease."""

    sent: float  # On the worker's clock.
    disks: dict[str, Space] = {}  # Of `execute` and, on a submit host, `spool`.


class Reply(Message, tag="Reply"):
    """The answer to the `Ask` with this id."""

    id: int
    outcome: Outcome


WorkerMessage = Advertise | Readvertise | Renew | Report | Measured | RunLost | Evicting | WantSleep
FromAgent = WorkerMessage | Reply
