"""Ranges: consecutive jobs that are alike, and so can be read, changed and stored as one.

The jobs of a range have one template, one status and the same `own` object, and none has a run.
They differ only in the attributes that vary in the template, and in their cells.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from kuntur.classad import Expr
from kuntur.classad.lookup import all_reads
from kuntur.classad.tree import SCOPE_NAMES
from kuntur.model.records import JobRecord, Values
from kuntur.scheduler.jobs.job import Cell, Cluster, Job, Shared

# No range crosses a multiple of this. That bounds the work on one, and lets a stored one
# replace those that were stored before.
LONGEST = 2048

Columns = dict[str, list[Any]]
"""By an attribute's name in lower case, a value for each job of a range."""


def job_ranges(jobs: Iterable[Job]) -> Iterator[list[Job]]:
    """Split `jobs` into ranges, in order. The caller may change jobs between two ranges."""
    rest = iter(jobs)
    following = next(rest, None)
    while (first := following) is not None:
        job_range, following = [first], next(rest, None)
        if following is not None and first.run is None and type(first.own) is not dict:
            template, status, own, wake_at = first.template, first.status, first.own, first.wake_at
            for proc in range(first.proc + 1, (first.proc // LONGEST + 1) * LONGEST):
                if (
                    following is None
                    or following.proc != proc
                    or following.own is not own
                    or following.template is not template
                    or following.status != status
                    or following.wake_at != wake_at
                    or following.run is not None
                ):
                    break
                job_range.append(following)
                following = next(rest, None)
        yield job_range


class RangeProxy(Job, eq=False, gc=False):
    """A temporary job that stands for a whole range, so that a rule for one job runs only once.

    Every attribute that is read from it must be the same in all jobs of the range.
    """

    jobs: Sequence[Job] = ()

    @classmethod
    def of(cls, job_range: list[Job]) -> "RangeProxy":
        first = job_range[0]
        proxy = cls(first.cluster, first.template, first.proc, first.status, first.own)
        proxy.wake_at, proxy.cells, proxy.jobs = first.wake_at, first.cells, job_range
        return proxy

    @property
    def members(self) -> Sequence[Job]:
        return self.jobs

    @property
    def in_queue(self) -> bool:
        return self.jobs[0].in_queue

    def unshare(self) -> Values:
        self.own = dict(self.own or {})
        return self.own

    def copy_to_jobs(self) -> None:
        """Copy the proxy's attributes, status and wake time to the jobs of its range."""
        first, status, wake_at = self.jobs[0], self.status, self.wake_at
        if self.own is not first.own or (status, wake_at) != (first.status, first.wake_at):
            own = Shared(self.own) if type(self.own) is dict else self.own
            for job in self.jobs:
                job.own, job.status, job.wake_at = own, status, wake_at


def differing(job: Job) -> set[str]:
    """Return the attributes in which the jobs of this job's range may differ."""
    own = job.own or {}
    cells = {key for key, item in own.items() if type(item) is Cell}
    return cells | job.template.varying.difference(own, ["jobstatus"])


def agree(job: Job, keys: Iterable[str] = (), expressions: Sequence[Expr] = ()) -> bool:
    """Whether these attributes and expressions have the same values in all of the job's range."""
    items: list[object] = list(expressions)
    read, unsteady = all_reads(job, set(keys).union(*(e.references for e in expressions)))
    items += map(job.lookup, read) if unsteady else ()
    return read.isdisjoint(differing(job)) and not any(map(_is_unforeseeable, items))


def _is_unforeseeable(item: object) -> bool:
    """Whether an expression may use random numbers, or read attributes that it does not name."""
    if not isinstance(item, Expr) or not item.reads_clock:
        return False
    text = item.text.lower()
    return "random(" in text or "eval(" in text or not SCOPE_NAMES.isdisjoint(item.references)


def column(job_range: Sequence[Job], key: str) -> list[Any]:
    """Return what `lookup(key)` gives for each of these jobs, which are from one range."""
    first = job_range[0]
    if first.own and key in first.own:
        item = first.own[key]
        return (
            [job.cells[item] for job in job_range]
            if type(item) is Cell
            else [item] * len(job_range)
        )
    if key == "procid":
        return [job.proc for job in job_range]
    if (pieces := first.template.numbered.get(key)) and (bare := _unquoted(pieces)):
        return [str(job.proc).join(bare) for job in job_range]
    return [job.lookup(key) for job in job_range]


def _unquoted(pieces: list[str]) -> list[str] | None:
    """Return the pieces of a numbered string without its quotes. None unless it is plain text."""
    text = "".join(pieces)
    if len(pieces) < 2 or not pieces[0].startswith('"') or not pieces[-1].endswith('"'):
        return None
    return (
        None
        if '"' in text[1:-1] or "\\" in text
        else [pieces[0][1:], *pieces[1:-1], pieces[-1][:-1]]
    )


def gather(job_range: list[Job]) -> tuple[Values, Columns]:
    """Split the jobs' own attributes into the common ones, and columns for those that differ."""
    own = job_range[0].own or {}
    columns = {key: column(job_range, key) for key, item in own.items() if type(item) is Cell}
    return {key: item for key, item in own.items() if key not in columns}, columns


def spread(job_range: list[Job], common: Values, columns: Columns) -> None:
    """Give the jobs their own attributes. This is the reverse of `gather`."""
    own = Shared(common | _shape(tuple(columns)))
    rows = zip(*columns.values(), strict=True) if columns else [()] * len(job_range)
    for job, cells in zip(job_range, rows, strict=True):
        job.own, job.cells = own, cells


def records(jobs: Iterable[Job]) -> Iterator[JobRecord]:
    """Yield the records to store for these jobs, one for each range."""
    for job_range in job_ranges(jobs):
        first = job_range[0]
        if len(job_range) == 1:
            yield first.record()
        else:
            own, columns = gather(job_range)
            yield JobRecord(
                first.cluster.id, first.proc, first.status, own, None, len(job_range), columns
            )


def restore(cluster: Cluster, record: JobRecord) -> None:
    """Apply a stored record to those of its jobs that are still in the queue."""
    procs = range(record.proc, record.proc + record.count)
    # A job that has left gets a placeholder, so that the others line up with the columns.
    jobs = [cluster.jobs.get(proc) or cluster.restore(record) for proc in procs]
    spread(jobs, record.own, record.columns or {})
    for job in jobs:
        job.status = record.status


def pack(job: Job, own: Values) -> None:
    """Set the attributes of a job that will rarely change, in half the memory of a dict."""
    job.own, job.cells = _shape(tuple(own)), tuple(own.values())


@lru_cache(maxsize=1024)
def _shape(keys: tuple[str, ...]) -> Shared:
    return Shared({key: Cell(n) for n, key in enumerate(keys)})
