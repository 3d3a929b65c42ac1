"""The part of the HTTP API that sums a pool up, for dashboards and monitoring."""

from typing import Literal, TypedDict

Condition = Literal["busy", "free", "owner", "draining", "asleep", "closed", "lost"]


class MachineBrief(TypedDict):
    """The state and the load of one machine."""

    name: str
    state: Condition
    cores: int
    cores_used: int
    memory: int  # In MiB.
    memory_used: int
    jobs: int
    note: str  # Why it takes no jobs, if it does not.


class Machines(TypedDict):
    """The answer to `machines`."""

    machines: list[MachineBrief]


class HoldGroup(TypedDict):
    """One user's held jobs that have one code and subcode. `job` and `reason` are the first's."""

    owner: str
    code: int
    subcode: int
    count: int
    clusters: list[int]
    job: str
    reason: str


class Holds(TypedDict):
    """The answer to `holds`, which takes a `Selection`."""

    groups: list[HoldGroup]


class Sample(TypedDict):
    """The mean of the cores that each account used. The account "" stands for all others."""

    start: float
    end: float
    cores: dict[str, float]
    kwh: float  # Saved by sleeping, since the pool began.


class Samples(TypedDict):
    """The answer to `samples`: oldest first, up to now. Nothing was used between two of them."""

    samples: list[Sample]


class Histogram(TypedDict):
    """A histogram of seconds. Each count is of the values up to its bound, and one more count is of
    those above the last bound."""

    bounds: list[float]
    counts: list[int]
    sum: float


class Metrics(TypedDict):
    """The answer to `metrics`. The histograms begin when the manager takes charge."""

    jobs: dict[str, int]
    machines: dict[str, int]
    slots: dict[str, int]
    cores: dict[str, int]
    held_jobs: dict[str, int]  # By cause.
    versions: dict[str, int]  # Of the connected hosts.
    version: str  # The manager's.
    disk_free_bytes: dict[str, int]  # The least of any host, for each kind of disk.
    disk_free_ratio: dict[str, float]
    full_machines: int
    start_delay: Histogram
    commit_time: Histogram
