"""The HTTP API: `POST /v1/OPERATION` with a JSON body, answered in JSON.

These are TypedDicts so that commands can use them without importing msgspec, with which the
manager checks them. A failure is a status of 400 or more with a `Failure` as its body.
"""

from typing import Literal, NotRequired, TypedDict

from kuntur.model.identity import Role

MAX_REQUEST_BYTES = 900 << 20  # A cluster is one value in SQLite, which allows 10**9 bytes.

Attributes = dict[str, str]
"""An ad: each attribute's name, and its expression as text in the new ClassAd syntax."""

Cell = bool | int | float | str | dict[str, str] | None
"""A value. None is undefined; error, lists, ads, times, INF and NaN are {"literal": text}."""


class Failure(TypedDict):
    """The body of an error response: what is wrong, and how to fix it."""

    cause: str
    fix: str


class Nothing(TypedDict):
    """An empty request or answer."""


class Where(TypedDict, total=False):
    """The submit host that a request is about."""

    host: str  # A submit host, if it is not the caller's.


class Site(TypedDict):
    """The answer to `site`, which takes a `Where`."""

    name: str
    extended_commands: Attributes
    extended_help: str


class Reserve(TypedDict, total=False):
    """`reserve` sets cluster ids aside for a submission, and answers with `Reserved`."""

    count: int  # Of consecutive cluster ids; 1 by default.


class Reserved(TypedDict):
    """The answer to `reserve`: the first of the ids."""

    cluster: int


class Block(TypedDict):
    """Consecutive jobs of a cluster. An attribute is in one of the three tables only.

    The manager adds ClusterId, ProcId, Owner, User, QDate and the other attributes that it keeps.
    """

    count: int
    shared: Attributes
    numbered: dict[str, list[str]]  # A job's text is str(ProcId).join(pieces).
    columns: dict[str, list[str | None]]  # A text for each job; None where it has none.


class NewCluster(TypedDict):
    """A cluster to queue, with an id from `reserve`."""

    id: int
    blocks: list[Block]


class Submit(TypedDict):
    """`submit` queues all of the clusters or none, and answers with `Warnings`."""

    clusters: list[NewCluster]
    host: NotRequired[str]  # The submit host that has their files, if it is not the caller's.


class Warnings(TypedDict):
    """The answer to `submit`."""

    warnings: list[str]


class Selection(TypedDict, total=False):
    """The jobs that any of `ids` and `users` names and that meet `constraint`.

    For reading, a selection that names nobody has all jobs. `act` refuses such a selection unless
    it has `all`, `mine` or a constraint, and always refuses one that has only empty lists.
    """

    all: bool  # All jobs. It cannot go with `ids`, `users` or `constraint`.
    ids: list[str]  # "12" or "12.3"
    users: list[str]
    mine: bool  # Only the caller's jobs.
    batch_ids: bool  # A cluster in `ids` also names the clusters whose JobBatchId starts with it.
    constraint: str
    host: str  # Only the jobs of this submit host.


class Query(TypedDict):
    """`rows` evaluates `columns`, which are expressions, in each job. `ads` gives the attributes
    that `columns` names, or all if it is empty. The queue comes by id, history newest first."""

    source: Literal["queue", "history"]
    select: Selection
    columns: list[str]
    limit: NotRequired[int]
    since: NotRequired[str]  # History ends before the first job that meets this expression.
    after: NotRequired[str]  # The `next` of the page before.


class Page(TypedDict, total=False):
    """Which page of the slots' ads to return."""

    after: str  # The `next` of the page before.
    hosts: list[str]  # Only these machines, each with or without its domain.
    layered: bool  # Leave out of the ads what is in `shared`.


class Rows(TypedDict):
    """One page of values, with a row for each ad. `next` is null on the last page."""

    rows: list[list[Cell]]
    next: str | None


class Ads(TypedDict):
    """One page of ads. `next` is null on the last page."""

    ads: list[Attributes]
    next: str | None


class Shared(TypedDict):
    """Attributes that consecutive ads have in common."""

    count: int  # So many of the next ads have these attributes, unless they have their own.
    attributes: Attributes


class Slots(Ads):
    """One page of the slots' ads."""

    shared: NotRequired[list[Shared]]


class Group(TypedDict):
    """The selected jobs of one cluster that have one batch name and id."""

    owner: str
    cluster: int
    batch_name: str | None
    batch_id: str | None
    submitted: int
    total: int  # In the whole cluster, with those that have left or are not yet materialized.
    done: int  # Of the cluster's jobs, those that have left the queue.
    first_proc: int
    last_proc: int
    counts: dict[str, int]  # By status, named in lower case. A status with no jobs is absent.


class Summary(TypedDict):
    """The answer to `summary`, which takes a `Selection`."""

    name: str
    groups: list[Group]
    all_users: dict[str, int]


Action = Literal[
    "remove", "forcex", "hold", "release", "suspend", "continue", "vacate", "vacate_fast", "edit"
]


class Act(TypedDict):
    """`act` applies an action to the selected jobs, and answers with `Acted`. A removal, hold,
    release or edit also applies to the selected jobs that are not yet materialized."""

    action: Action
    select: Selection
    reason: NotRequired[str]
    subcode: NotRequired[int]
    attributes: NotRequired[Attributes]  # For an edit.
    evaluate: NotRequired[bool]  # Store each attribute's value in the job, not its expression.


class Acted(TypedDict):
    """The answer to `act`: how many jobs were selected, and how many were changed."""

    matched: int
    done: int
    refusal: str | None  # Why the first job that was not done was not, such as "is not held".


class Readiness(TypedDict):
    """The answer to `open`, which lets jobs start again after a `close`."""

    ready: bool  # The agent of the caller's host is connected.


class Close(TypedDict):
    """`close` starts nothing more, and gives running jobs `grace` seconds to leave."""

    grace: float


class Manage(TypedDict):
    """`manage` acts on machines, by default the caller's own, and answers with `Managed`.
    It refuses empty `names` or an empty `constraint`. For all machines, it needs `all`."""

    action: Literal["drain", "cancel", "vacate", "off", "on", "restart"]
    names: NotRequired[list[str]]  # Of machines or slots.
    all: NotRequired[bool]
    constraint: NotRequired[str]
    pace: NotRequired[Literal["peaceful", "graceful", "quick", "fast"]]
    then: NotRequired[Literal["stay", "resume", "off", "restart"]]  # Once a drain is complete.
    reason: NotRequired[str]
    check: NotRequired[str]  # Must be true of every slot of those machines.


class Managed(TypedDict):
    """The answer to `manage`: the machines that it acted on."""

    machines: list[str]


Cause = Literal[
    # A job that waits.
    "no_machine",
    "too_large",
    "limit",
    "quota",
    "busy",
    "kept",
    "user_cap",
    "owner",
    "hours",
    "closed",
    "reserved",
    "preempting",
    "starting",
    "deferred",
    "local",
    "grid",
    "borrowing",
    "unmade",
    # Any other.
    "held",
    "running",
    "suspended",
    "silent",
    "stalled",
    "leaving",
    "succeeded",
    "failed",
    "removed",
]


class AskWhy(TypedDict):
    """`why` explains the selected jobs, and answers with `Whys`."""

    select: Selection
    analyze: bool


class Analysis(TypedDict):
    """How a job's requirements match the slots. Expressions are in the syntax of submit files."""

    requirements: str
    attributes: dict[str, str]  # The job's own that its requirements read.
    clauses: list[tuple[str, int]]  # Each with the slots that would meet it if they were empty.
    machines: dict[str, int]  # By what they say to the job.


class Why(TypedDict):
    """The explanation of one job's state."""

    job: str
    alike: int  # Other selected jobs with the same explanation.
    cause: Cause
    lines: list[str]
    fix: str
    analysis: NotRequired[Analysis]


class Whys(TypedDict):
    """The answer to `why`."""

    whys: list[Why]
    untold: int  # Selected jobs that none of them stands for.


AccountAction = Literal[
    "setfactor",
    "setprio",
    "setfloor",
    "setceiling",
    "setaccum",
    "setbegin",
    "setlast",
    "resetusage",
    "resetall",
    "delete",
]


class EditAccount(TypedDict):
    """`edit_account` answers with the account's full name. `accounts` lists them all, as `Ads`."""

    action: AccountAction
    name: NotRequired[str]
    value: NotRequired[float]


class Named(TypedDict):
    """A request or an answer that is only a name."""

    name: str


class RemoveUser(TypedDict):
    """`remove_user` answers with `UserRemoved`."""

    name: str
    dry_run: NotRequired[bool]  # Only say what would be deleted.


class UserRemoved(TypedDict):
    """The answer to `remove_user`: what it deletes."""

    jobs: int
    tokens: list[str]
    accounts: list[str]
    hosts: list[str]  # The submit hosts, on which the user's spool and credentials are deleted.
    pending: dict[str, str]  # Those that have not done so yet, and why.


class Invite(TypedDict):
    """`invite` answers with `Invited`."""

    role: Role
    seconds: float
    user: NotRequired[str]  # For the role `user`.
    member_seconds: NotRequired[float]  # After which a worker that joined is forgotten.


class Invited(TypedDict):
    """The answer to `invite`: where and with which code to join."""

    address: str
    code: str


class Join(TypedDict):
    """The body of `POST /join`, which answers with `Joined`."""

    secret: str
    name: str
    address: str  # With no host in it, the manager puts in the one that it sees.


class Joined(TypedDict):
    """The answer to `POST /join`: the new member's identity and token."""

    name: str
    role: Role
    token: str
    managers: list[str]
    owner: str
    address: str
    authority: str  # With its key, for a standby manager.


class Roll(TypedDict):
    """The answer to `members`."""

    members: list[list[str]]  # Name, role, standing and address.
    time: float
    versions: NotRequired[dict[str, str]]  # Of each host's agent, when it last connected.
    version: NotRequired[str]  # The manager's.
    connected: NotRequired[int]  # Machines whose agent is connected, and that run jobs.


class FilesRoute(TypedDict):
    """The answer to `route`, which takes a `Where`."""

    here: bool  # It is the caller's own host, and the rest is not needed.
    address: str
    server: str
    ticket: str


class Admitted(TypedDict):
    """The answer to `ticket`. With a ticket from `route`, there is no run."""

    owner: str
    run: int
    job: Attributes
    slot: Attributes


class Saving(TypedDict):
    """The energy that one machine has saved by sleeping."""

    machine: str
    now: str  # awake, asleep, waking, failed (to wake) or gone.
    sleeps: int
    hours_asleep: float
    kwh: float
    co2_kg: float
    note: str  # Why it failed to wake, or stays awake.


class Energy(TypedDict):
    """The answer to `energy`."""

    co2_kg_per_kwh: float
    machines: list[Saving]


class Visit(TypedDict):
    """The answer to `visit`, which takes a job's id as a `Named`."""

    job: str
    host: str  # The submit host, at whose courier the runner will call.
    slot: str
    key: str  # Empty while the job is idle.
