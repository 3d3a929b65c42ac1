"""Jobs and clusters. A job stores only the attributes that differ from its cluster's template."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from sys import intern
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from kuntur.classad import (
    ERROR,
    UNDEFINED,
    Expr,
    Value,
    load,
    parse,
    quote,
    unparse,
)
from kuntur.classad.lookup import whole_number
from kuntur.model.api import Attributes, Block
from kuntur.model.codes import Status
from kuntur.model.identity import courier_name
from kuntur.model.parallel import job_count
from kuntur.model.records import ClusterRecord, Description, JobRecord, PackedColumn, Run, Values

if TYPE_CHECKING:  # The one import against the order of the scheduler's layers.
    from kuntur.scheduler.matching.autoclusters import Autocluster

_COUNTERS = (
    "NumJobStarts NumJobCompletions NumJobMatches NumShadowStarts NumRestarts NumSystemHolds "
    "NumCkpts CommittedTime CumulativeSlotTime CumulativeSuspensionTime TotalSuspensions "
    "LastSuspensionTime CurrentHosts ExitStatus JobPrio"
)
_AMOUNTS = (
    "RemoteWallClockTime RemoteUserCpu RemoteSysCpu CumulativeRemoteUserCpu "
    "CumulativeRemoteSysCpu BytesSent BytesRecvd"
)
DEFAULTS: Attributes = {
    **dict.fromkeys(_COUNTERS.split(), "0"),
    **dict.fromkeys(_AMOUNTS.split(), "0.0"),
    "ExitBySignal": "false",
    "MyType": '"Job"',
    "TargetType": '"Machine"',
    "ServerTime": "time()",
}


class Shared(dict[str, Any]):
    """A read-only `Job.own`, which many jobs can use at once."""

    __slots__ = ()


class Cell(int):
    """A placeholder in a `Shared` dict: the index of the real value in each job's `cells`."""

    __slots__ = ()


class Template:
    """The submitted attributes of a block of jobs: the common ones, and those that vary by job."""

    def __init__(
        self, block: Block, first: int, given: Attributes, packed: dict[str, PackedColumn]
    ) -> None:
        self.first = first
        self.count = block["count"]
        numbered = {**block["numbered"], **_identity(given)}
        self.numbered = {name.lower(): pieces for name, pieces in numbered.items()}
        columns: dict[str, list[str | None] | PackedColumn] = {**block["columns"], **packed}
        self.columns = {name.lower(): cells for name, cells in columns.items()}
        shared = {**DEFAULTS, **block["shared"], **given}
        layout = _layout(tuple(shared), (*numbered, *columns))
        self.spellings, self.varying, self._names = layout
        # A script's thousands of clusters differ in few attributes, and share the rest.
        self._texts = tuple([intern(shared[name]) for name in self._names.values()])
        items = [_short_item(text) if len(text) < 200 else _item(text) for text in self._texts]
        self.shared = dict(zip(self._names, items, strict=True))
        self.notes: dict[str, Any] = {}  # Results that other modules cache for all its jobs.

    def lookup(self, key: str) -> Value | Expr | None:
        return self.shared.get(key)

    def text(self, key: str, proc: int) -> str | None:
        """Return one job's text for an attribute that varies."""
        if key in self.numbered:
            return str(proc).join(self.numbered[key])
        return self.columns[key][proc - self.first]

    def texts(self, proc: int) -> Attributes:
        texts = dict(zip(self._names.values(), self._texts, strict=True))
        for key in (*self.numbered, *self.columns):
            if (text := self.text(key, proc)) is not None:
                texts[self.spellings[key]] = text
        return texts


def _item(text: str) -> Value | Expr:
    return intern(item) if type(item := load(text)) is str else item


_short_item = lru_cache(maxsize=4096)(_item)


@lru_cache(maxsize=256)
def _layout(
    shared: tuple[str, ...], varying: tuple[str, ...]
) -> tuple[dict[str, str], frozenset[str], dict[str, str]]:
    """Return the spelling of each name, the keys that vary, and the spellings of the other keys."""
    spellings = {intern(name.lower()): name for name in (*shared, *varying)}
    keys = frozenset(map(str.lower, varying))
    return spellings, keys, {key: name for key, name in spellings.items() if key not in keys}


def _identity(given: Attributes) -> dict[str, list[str]]:
    opening = quote(f"{load(given['ScheddName'])}#{given['ClusterId']}.")[:-1]
    return {"ProcId": ["", ""], "GlobalJobId": [opening, f'#{given["QDate"]}"']}


class Cluster:
    """The jobs with one ClusterId, and the templates from which they are materialized."""

    def __init__(self, record: ClusterRecord, description: Description) -> None:
        self.record = record
        self.id = record.id
        self.owner = record.owner
        self.courier = courier_name(record.owner, record.point)
        self.templates: list[Template] = []
        self.described = 0
        for place, block in enumerate(description.blocks):
            packed = description.columns.get(place, {})
            self.templates.append(Template(block, self.described, description.given, packed))
            self.described += block["count"]
        self.total = job_count(description.blocks)
        self.size = description.size()
        first = self.templates[0]
        self.max_jobs = whole_number(first, "jobmaterializelimit")
        self.max_idle = whole_number(first, "jobmaterializemaxidle")
        self.dag = whole_number(first, "dagmanjobid") or 0  # The DAG of which it is a node.
        self.jobs: dict[int, Job] = {}
        self.counts: Counter[int] = Counter()
        self.pauses = 0  # Requests under way, during which it materializes nothing.

    @property
    def is_factory(self) -> bool:
        return self.max_jobs is not None or self.max_idle is not None

    @property
    def materialized(self) -> int:
        return self.record.made + self.record.early

    @property
    def unmade(self) -> int:
        return 0 if self.record.closed else self.total - self.materialized

    def template(self, proc: int) -> Template:
        return self.templates[bisect_right(self.templates, proc, key=lambda t: t.first) - 1]

    def make(self, procs: range) -> Iterator[list["Job"]]:
        """Put jobs in the queue as they were submitted, and yield those of each template."""
        for jobs in self.describe(procs):
            self.jobs.update(zip([job.proc for job in jobs], jobs, strict=True))
            self.counts.update([job.status for job in jobs])
            yield jobs

    def describe(self, procs: range) -> Iterator[list["Job"]]:
        """Yield the jobs of each template as they were submitted, without queueing them."""
        proc = procs.start
        while proc < procs.stop:
            template = self.template(proc)
            part = range(proc, min(procs.stop, template.first + template.count))
            if "jobstatus" in template.varying:
                statuses = [int(template.text("jobstatus", n) or Status.IDLE) for n in part]
            else:
                statuses = [whole_number(template, "jobstatus") or Status.IDLE.value] * len(part)
            yield list(map(Job, repeat(self), repeat(template), part, statuses))
            proc = part.stop

    def restore(self, record: JobRecord) -> "Job":
        template = self.template(record.proc)
        return Job(self, template, record.proc, record.status, record.own, record.run)


class Job(Struct, eq=False, gc=False):
    """One job in the queue. Its ad is its template, overridden by the attributes in `own`."""

    cluster: Cluster
    template: Template
    proc: int
    status: int
    own: Values | None = None  # A value of None hides the template's.
    run: Run | None = None
    wake_at: float | None = None
    autocluster: "Autocluster | None" = None  # Set while the job waits for a slot.
    sort_key: int = 0
    cells: tuple[Any, ...] = ()  # The values for the `Cell`s in a `Shared` `own`.

    def __repr__(self) -> str:
        return f"{self.cluster.id}.{self.proc}"

    @property
    def whole(self) -> "Job":
        """The parallel job of which this is a node. For any other job, the job itself."""
        return self

    @property
    def members(self) -> Sequence["Job"]:
        """The jobs that a `RangeProxy` stands for. For any other job, only the job itself."""
        return (self,)

    @property
    def in_queue(self) -> bool:
        return self.cluster.jobs.get(self.proc) is self

    def lookup(self, key: str) -> Value | Expr | None:
        if self.own and key in self.own:
            found: Value | Expr | None = self.own[key]
            return self.cells[found] if type(found) is Cell else found
        if key == "jobstatus":
            return self.status
        if key == "procid":
            return self.proc
        template = self.template
        if key in template.varying:
            text = template.text(key, self.proc)
            return None if text is None else load(text)
        return template.shared.get(key)

    def texts(self) -> Attributes:
        texts = self.template.texts(self.proc)
        spellings, own_spellings = self.template.spellings, self.cluster.record.spellings
        texts[spellings.get("jobstatus", "JobStatus")] = str(self.status)
        for key, item in self.values().items():
            name = spellings.get(key) or own_spellings.get(key, key)
            if item is None:
                texts.pop(name, None)
            else:
                texts[name] = unparse(item)
        return texts

    def values(self) -> Values:
        """Return the job's own attributes, as a dict that no other job shares."""
        if type(self.own) is dict:
            return self.own
        own, cells = self.own or {}, self.cells
        return {key: cells[item] if type(item) is Cell else item for key, item in own.items()}

    def unshare(self) -> Values:
        """Make `own` a dict that may be changed."""
        self.own, self.cells = self.values(), ()
        return self.own

    def record(self) -> JobRecord:
        return JobRecord(self.cluster.id, self.proc, self.status, self.values(), self.run)


def autocluster_of(job: Job) -> "Autocluster":
    """Return the autocluster of a job that is known to wait for a slot."""
    assert job.autocluster
    return job.autocluster


def own_item(text: str) -> Value | Expr:
    """Parse a value for `Job.own`, as `load` does.

    Undefined and error stay expressions, because as values they would be stored as strings.
    """
    item = load(text)
    return parse(text) if item is UNDEFINED or item is ERROR else item
