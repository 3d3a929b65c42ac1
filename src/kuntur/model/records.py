"""What the scheduler hands to the store, and gets back from it after a restart.

These are the stored format: give a new field a default, and migrate any other change.
"""

from collections.abc import Iterable
from enum import StrEnum
from itertools import chain
from struct import unpack_from
from typing import Any

from msgspec import Struct, field

from kuntur.model.access_protocol import CourierTask, LogEvent
from kuntur.model.accounting import Charge, Key
from kuntur.model.api import Attributes, Block
from kuntur.model.runs import Ended

Values = dict[str, Any]
"""Attributes by lower-case name, as ClassAd values or expressions."""

Entry = tuple[str, str, str]
"""A row of the key-value table `ledger`: its kind, its name, and its body in JSON."""

DAMAGE = "KunturIsDamaged"  # An attribute of the stand-in for a description that cannot be used.


class Claim(Struct, gc=False):
    """What one run takes from a machine and from the pool."""

    machine: str
    amounts: dict[str, int]  # By lower-case resource name, as are the devices.
    devices: dict[str, list[str]]
    limits: dict[str, float]
    slot: int = 0  # The number of its dynamic slot, or 0 in a static one.
    partition: int = 1  # The SlotID.
    universe: int = 0  # Set for the local and scheduler universes, whose runs take no slot.
    account: str = ""  # Who is charged, and for how many weighted cores.
    weight: float = 0


def slot_name(claim: Claim) -> str:
    """Return the name of the slot that a claim holds, such as slot1_2@host."""
    if claim.universe:
        return claim.machine
    return f"slot{claim.partition}{f'_{claim.slot}' if claim.slot else ''}@{claim.machine}"


class Stop(Struct, gc=False):
    """A request that a run should end. The job's events wait here until its outputs are in
    place."""

    reason: str
    signal: str
    grace: float
    events: list[LogEvent] = []


class Publishing(Struct, tag="Publishing", gc=False):
    """The run has ended, and the courier's `task` is delivering its outputs."""

    ended: Ended
    task: int = field(name="errand")
    since: float = 0


class Undelivered(Struct, tag="Undelivered", gc=False):
    """A result whose outputs could not be put in place. Releasing the job tries again."""

    ended: Ended
    since: float = 0  # Its last try.


class Gang(Struct, gc=False):
    """The nodes of a parallel job's run, by number."""

    runs: list["Run"]
    procs: list[int]  # That which describes each.
    started: int = 0
    ended: dict[int, Ended] = {}
    outcome: Ended | None = None  # How the whole run is to end, once that is known.
    # When the nodes that have outlived node 0 are stopped.
    stop_deadline: float = field(default=0, name="last_call")


class VacateCause(StrEnum):
    """The causes of an eviction that get special treatment. A job has its last in an attribute."""

    COMMAND = "command"  # The job was held or removed.
    EXCUSED = "excused"  # It failed, but its machine may be at fault.
    NO_RUNNER = "no runner"  # No runner could be started for it.


class Run(Struct, gc=False):
    """One attempt to run a job, from its match until its outputs are delivered."""

    id: int
    claim: Claim
    since: float
    reports: int = 0
    paused: bool = False
    stop: Stop | None = None
    result: Publishing | Undelivered | None = None  # None for as long as it has its claim.
    runner: str = ""  # The one to which it was sent.
    lease: float = 0  # The longest that its machine was granted since it began, in seconds.
    gang: Gang | None = None  # With one, the claim is only for show: each node has its own.
    # It waits on the worker, to take its claim over from another run.
    is_prefetched: bool = field(default=False, name="ahead")
    vacate_cause: str = ""  # A `VacateCause`, once it is known.
    renewed_after: float = 0  # Seconds from `since` to a recent renewal of its lease.


class JobRecord(Struct, array_like=True, gc=False):
    """A job, or `count` consecutive ones that have no run and differ only in `columns`."""

    cluster: int
    proc: int
    status: int
    own: Values
    run: Run | None = None
    count: int = 1
    columns: dict[str, list[Any]] | None = None  # More own attributes, with a value for each job.

    def one(self, index: int) -> "JobRecord":
        """The record of one job of the range."""
        cells = {key: cells[index] for key, cells in (self.columns or {}).items()}
        return JobRecord(self.cluster, self.proc + index, self.status, self.own | cells, self.run)


class ClusterRecord(Struct):
    """The part of a cluster that changes."""

    id: int
    owner: str
    made: int = 0  # The procs below this have been materialized.
    closed: bool = False  # No more will be.
    spellings: dict[str, str] = {}  # Of the names in its jobs' own attributes.
    edits: Attributes = {}  # For all unmade jobs. Only earlier releases wrote it; see `unmade`.
    point: str = ""  # The submit host, as in `Peer`.
    failed: int = 0  # Jobs that completed without success.
    removed: int = 0
    awaits: list[str] = []  # Its jobs wait until these clusters and jobs have succeeded.
    # Why all its jobs are to be removed, if they are.
    remove_reason: str = field(default="", name="doomed")
    early: int = 0  # Jobs from `made` on that were materialized before their turn, to be removed.
    edited: dict[str, int] = {}  # Bytes that edits have added to its jobs, by attribute.


class PackedColumn(Struct, array_like=True):
    """A column of a block. Its numbers take four bytes each, least significant first."""

    texts: str  # The distinct ones, joined. An empty one stands for None.
    starts: bytes  # Where each of those starts, and where the last ends.
    choices: bytes  # Which of them each job has.

    def __getitem__(self, row: int) -> str | None:
        [choice] = unpack_from("<I", self.choices, 4 * row)
        start, end = unpack_from("<II", self.starts, 4 * choice)
        return self.texts[start:end] or None


class Description(Struct):
    """The part of a cluster that never changes."""

    id: int
    given: Attributes
    blocks: list[Block]
    columns: dict[int, dict[str, PackedColumn]] = {}  # By a block's place, instead of its own.

    def size(self) -> int:
        """Return about how many bytes the attributes take."""
        packed = [column for columns in self.columns.values() for column in columns.values()]
        size = sum(len(one.texts) + len(one.starts) + len(one.choices) for one in packed)
        for block in self.blocks:
            size += sum(map(len, chain(block["shared"], block["shared"].values())))
            texts = chain(*block["numbered"].values(), *block["columns"].values())
            size += sum(len(text) for text in texts if text)
        return size


class Counters(Struct):
    """The last id that was given to a cluster, a run and a courier's task."""

    cluster: int = 0
    run: int = 0
    task: int = field(default=0, name="errand")


class Changes(Struct):
    """The changes that one transaction commits."""

    counters: Counters | None = None
    descriptions: list[Description] = []
    clusters: list[ClusterRecord] = []
    finished_clusters: list[ClusterRecord] = []
    jobs: list[JobRecord] = []
    finished_jobs: list[JobRecord] = []
    tasks: list[tuple[str, CourierTask]] = []
    finished_tasks: list[int] = []
    answers: dict[str, bytes] = {}  # By the key of the request.
    entries: dict[tuple[str, str], str | None] = {}  # By kind and name. None deletes one.
    charges: dict[Key, Charge] = {}  # To be added to those in the store.


class Snapshot(Struct):
    """All that is still in the queue. A job that never changed has no record."""

    counters: Counters
    clusters: list[tuple[ClusterRecord, Description]]
    jobs: Iterable[JobRecord]  # A later one overrules an earlier one.
    finished: Iterable[tuple[int, Iterable[int]]]  # These clusters' procs that are in history.
    tasks: list[tuple[str, CourierTask]]
    entries: list[Entry] = []
    # What could not be read, by cluster and proc, or -1 for all. It grows as `jobs` are read.
    damage: dict[tuple[int, int], str] = {}
