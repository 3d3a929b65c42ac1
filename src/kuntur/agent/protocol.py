"""The messages between an agent and a runner, besides the manager's orders and their reports.

A runner outlives its agent, and may meet one of a later release: add fields only with defaults.
"""

from msgspec import Struct, field

from kuntur.model.runs import Measured, Message, Report, RunnerOrder

RUNNER_PROTOCOL = 1


class DeviceVariable(Struct):
    """A variable that lists the devices of one kind that a job has been given."""

    resource: str
    name: str
    unassigned: str
    pattern: str = ""
    replacement: str = ""


class Runtimes(Struct, frozen=True):
    """The commands of the installed runtimes. The machine's ad says which work."""

    apptainer: list[str] = []
    apptainer_options: list[str] = []
    engine: list[str] = []  # Podman or Docker.
    engine_options: list[str] = []
    networks: list[str] = []
    directories: list[str] = field(default_factory=list, name="folders")
    java: list[str] = []
    java_options: list[str] = []
    class_path: list[str] = []
    qemu: list[str] = []
    uses_kvm: bool = True
    is_shared: bool = False  # Whether the host is.


class Hook(Struct):
    """One of the site's job hooks. `setting` names it in messages."""

    setting: str
    argv: list[str]
    seconds: float


class HookSettings(Struct):
    """The site's job wrapper, and its job hooks by lower-case keyword and then by kind."""

    wrapper: str
    by_keyword: dict[str, dict[str, Hook]]
    forced_keyword: str
    default_keyword: str
    first_update_seconds: float
    update_seconds: float


class ChirpRules(Struct, frozen=True):
    """The ENABLE_CHIRP* settings that are false, and the attributes for delayed updates."""

    switched_off: list[str] = []
    delayed_patterns: list[str] = field(default_factory=lambda: ["*"])


class RunnerSettings(Struct):
    """The machine's settings for running jobs."""

    execute: str
    cgroup_base: str
    cgroup_name: str
    limits_memory: bool
    limits_disk: bool
    nice: int
    environment: dict[str, str]
    thread_variables: list[str]
    device_variables: list[DeviceVariable]
    runtimes: Runtimes = Runtimes()
    authority: str = ""  # The pool's certificate.
    machine: str = ""
    private_directories: list[str] = []  # Each job gets its own.
    private_directories_expression: str = ""  # It gives more of them, for a job.
    processes_per_cpu: int = 0
    gpu_nodes: dict[str, list[str]] = {}  # By id. A job may open only those of its own GPUs.
    total_memory_mib: int = 0  # For all jobs together. 0 means no limit.
    group_nice: int = 0
    hooks: HookSettings | None = None
    chirp: ChirpRules = field(default_factory=ChirpRules)
    allows_shells: str = "true"  # The expression ENABLE_SSH_TO_JOB.


class Sweep(Struct):
    """A request to kill and remove all that one runner's jobs have left. See `sweep.py`."""

    terms: RunnerSettings
    leaders: list[tuple[int, int]]
    runner: int  # Its process, if it lives.
    number: int = 0


class Resync(Message, tag="Recall"):
    """Gives a runner its settings. It answers with `RunList`, and sends all its reports again."""

    terms: RunnerSettings


class RunList(Message, tag="Holding"):
    """A runner's answer to `Resync`: the runs that it has, and which code it runs."""

    protocol: int
    runs: list[int]
    release: str = ""  # Of the runner's code.
    groups: tuple[int, ...] = ()  # The Unix groups that its jobs inherit.


class Ping(Message, tag="Ping"):
    """A liveness check. The runner sends it back, to show that it is not frozen."""


class Spawned(Message, tag="Spawned"):
    """A run's first process, by id and start time, for the agent to find if the runner dies."""

    run: int
    leader: tuple[int, int]


ToRunner = RunnerOrder | Resync | Ping
FromRunner = RunList | Spawned | Report | Measured | Ping
