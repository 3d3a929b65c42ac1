"""Groups idle jobs into autoclusters, and keeps each submitter's autoclusters in order."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain

from kuntur.classad import Expr, unparse
from kuntur.classad.lookup import all_reads, whole_number
from kuntur.scheduler.fairshare.accounts import Account
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.jobs.parallel_nodes import is_parallel
from kuntur.scheduler.jobs.ranges import agree, column, differing
from kuntur.scheduler.matching.fit import wanted_limits
from kuntur.scheduler.matching.index.candidate_filter import CandidateFilter

ID_BITS = 40
ID_MASK = (1 << ID_BITS) - 1

Signature = tuple[tuple[str, str], ...]


def sort_key_of(job: Job) -> int:
    """Return a job's place in its submitter's queue, as one integer that compares quickly."""
    priority = whole_number(job, "jobprio") or 0
    return (((-priority << ID_BITS) + job.cluster.id) << ID_BITS) + job.proc


def sort_keys_of(jobs: list[Job]) -> list[int]:
    """Return `sort_key_of` for each of these jobs, which are from one range."""
    first = jobs[0]
    if len(jobs) == 1 or agree(first, ["jobprio"]):
        start = sort_key_of(first) - first.proc
        return [start + job.proc for job in jobs]
    start = first.cluster.id << ID_BITS
    return [
        (-rank << 2 * ID_BITS) + start + job.proc
        if type(rank) is int and abs(rank) < 1e18
        else sort_key_of(job)
        for job, rank in zip(jobs, column(jobs, "jobprio"), strict=True)
    ]


@lru_cache(maxsize=1024)
def _shared(note: tuple[object, ...]) -> tuple[object, ...]:
    """Intern a tuple, so that thousands of clusters from one submit file share one copy."""
    return note


def _at_least(job: Job, key: str) -> float:
    asked = job.lookup(key)
    return asked if isinstance(asked, int | float) and 1 < asked < math.inf else 1


class Autocluster:
    """Idle jobs that no policy can tell apart, so that one match attempt speaks for all."""

    def __init__(
        self, number: int, signature: Signature, job: Job, queue: "SubmitterQueue", now: float
    ) -> None:
        self.number = number  # Later autoclusters have higher ones.
        self.signature = signature
        self.queue = queue
        self.account = queue.account
        self.owner = job.cluster.owner
        self.reads_clock = False
        self.ranks = isinstance(job.lookup("rank"), Expr)
        self.cpus, self.memory = _at_least(job, "requestcpus"), _at_least(job, "requestmemory")
        # None if they depend on the machine.
        self.limits = (
            None if isinstance(job.lookup("concurrencylimits"), Expr) else wanted_limits(job)
        )
        self.is_parallel = is_parallel(job)
        self.nodes = max(whole_number(job, "maxhosts") or 1, 1) if self.is_parallel else 1
        self.search_at = 0.0  # No placement of its nodes is tried before this time.
        if self.is_parallel and job.cluster.described > 1:
            self.cpus = self.memory = 1  # Its nodes may differ.
        self.size = 0
        # A heap. The key of a job that has left stays until it reaches the top.
        self.sort_keys: list[int] = []
        # Of jobs that came together, only the first is in the heap. These follow it, last first.
        self._followers: dict[int, list[int]] = {}
        self.filed: int | None = None  # Its sort key in the heap of its submitter's queue.
        self.since = self.last_start = now
        self.busy_search_at: float | None = None  # When to search next, to preempt or to reserve.
        self.busy_search_from = 0
        self.forget_tries()

    def __lt__(self, other: "Autocluster") -> bool:
        return self.since < other.since

    def forget_tries(self) -> None:
        """Forget which slots have refused it, which are all those up to the version `seen`."""
        self.seen = 0
        self.candidates: CandidateFilter | None = None

    def admit(self, jobs: list[Job]) -> None:
        """Add jobs, which are from one range."""
        sort_keys = sort_keys_of(jobs)
        for job, sort_key in zip(jobs, sort_keys, strict=True):
            job.autocluster, job.sort_key = self, sort_key
        self.size += len(jobs)
        sort_keys.sort(reverse=True)
        self._push(sort_keys)

    def _push(self, sort_keys: list[int]) -> None:
        heapq.heappush(self.sort_keys, sort_key := sort_keys.pop())
        if sort_keys and sort_key in self._followers:
            sort_keys = sorted({*sort_keys, *self._followers[sort_key]}, reverse=True)
        if sort_keys:
            self._followers[sort_key] = sort_keys

    def first(self, clusters: dict[int, Cluster]) -> Job:
        """Return the job that is to start next."""
        while (job := self._job_at(self.sort_keys[0], clusters)) is None:
            sort_key = heapq.heappop(self.sort_keys)
            rest = self._followers.pop(sort_key, None)
            if rest and sort_key >> ID_BITS & ID_MASK in clusters:
                while len(rest) > 1 and self._job_at(rest[-1], clusters) is None:
                    rest.pop()
                self._push(rest)
        return job

    def before(self, sort_key: int, clusters: dict[int, Cluster]) -> Iterator[Job]:
        """Yield the jobs that are ahead of `sort_key`, in no order.

        A job that left and came back has two entries, but is yielded once.
        """
        met = set()
        for earlier in chain(self.sort_keys, *self._followers.values()):
            if (
                earlier < sort_key
                and earlier not in met
                and (job := self._job_at(earlier, clusters))
            ):
                met.add(earlier)
                yield job

    def _job_at(self, sort_key: int, clusters: dict[int, Cluster]) -> Job | None:
        cluster = clusters.get(sort_key >> ID_BITS & ID_MASK)
        job = cluster.jobs.get(sort_key & ID_MASK) if cluster else None
        return (
            job
            if job is not None and job.autocluster is self and job.sort_key == sort_key
            else None
        )


class SubmitterQueue:
    """One account's autoclusters. Each is in the heap, or was passed over for lack of a slot."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self.autoclusters: dict[Autocluster, None] = {}
        self.passed: dict[Autocluster, None] = {}
        self.seen = 0  # No free slot up to this version fits any that were passed over.
        self.sizes: Counter[tuple[float, float]] = Counter()
        self._least: tuple[float, float] | None = None
        self._heap: list[tuple[int, Autocluster]] = []

    def __lt__(self, other: "SubmitterQueue") -> bool:
        return self.account.name < other.account.name

    def join(self, autocluster: Autocluster) -> None:
        self.autoclusters[autocluster] = None
        self.sizes[autocluster.cpus, autocluster.memory] += 1
        self._least = None

    def leave(self, autocluster: Autocluster) -> None:
        del self.autoclusters[autocluster]
        self.passed.pop(autocluster, None)
        autocluster.filed = self._least = None
        size = autocluster.cpus, autocluster.memory
        self.sizes[size] -= 1
        if not self.sizes[size]:
            del self.sizes[size]

    @property
    def least(self) -> tuple[float, float]:
        """The fewest cores and the least memory that any of its jobs requests."""
        if self._least is None:
            self._least = min(cpus for cpus, _ in self.sizes), min(mib for _, mib in self.sizes)
        return self._least

    def file(self, autocluster: Autocluster) -> None:
        """Put an autocluster in the heap, or move it forward if it has an earlier job now."""
        self.passed.pop(autocluster, None)
        if autocluster.filed is None or autocluster.sort_keys[0] < autocluster.filed:
            autocluster.filed = autocluster.sort_keys[0]
            heapq.heappush(self._heap, (autocluster.filed, autocluster))
        if len(self._heap) > 2 * len(self.autoclusters) + 16:
            self._heap = sorted({entry for entry in self._heap if entry[0] == entry[1].filed})

    @property
    def has_untried(self) -> bool:
        return len(self.passed) < len(self.autoclusters)

    def pass_over(self, autocluster: Autocluster) -> None:
        autocluster.filed = None
        self.passed[autocluster] = None

    def first(self, clusters: dict[int, Cluster]) -> Job | None:
        while self._heap:
            sort_key, autocluster = self._heap[0]
            if sort_key != autocluster.filed:
                heapq.heappop(self._heap)
            elif (job := autocluster.first(clusters)).sort_key == sort_key:
                return job
            else:
                autocluster.filed = job.sort_key
                heapq.heapreplace(self._heap, (job.sort_key, autocluster))
        return None


class Classifier:
    """Computes autocluster signatures from the significant attributes.

    Those are all the attributes of a job that the job, a machine or the site may read in a match.
    """

    def __init__(self, roots: Iterable[str]) -> None:
        self.roots = frozenset(roots)
        self.read: set[str] = set()  # Every name that some job has read, of itself or a machine.

    def widen(self, names: set[str]) -> bool:
        """Add significant attributes. Return True if the jobs must be classified again."""
        if grows := not names <= self.roots:
            self.roots |= names
        return grows

    def kinds(self, jobs: list[Job]) -> Iterable[list[Job]]:
        """Group jobs, which are from one range, so that each group has one signature."""
        keys = len(jobs) > 1 and differing(jobs[0]) & all_reads(jobs[0], self.roots)[0]
        if not keys:
            return [jobs]
        columns = [column(jobs, key) for key in keys]
        if Expr in map(type, chain(*columns)):  # Each may lead to other attributes.
            return [[job] for job in jobs]
        kinds: dict[str, list[Job]] = {}
        for job, cells in zip(jobs, map(repr, zip(*columns, strict=True)), strict=True):
            kinds.setdefault(cells, []).append(job)
        return kinds.values()

    def classify(self, job: Job) -> tuple[Signature, bool]:
        """Return the job's signature, and whether its expressions read the clock."""
        template = job.template
        roots, read, verdict = template.notes.get("class", (None, None, None))
        if roots is self.roots and not (job.own and not read.isdisjoint(job.own)):
            return verdict  # type: ignore[no-any-return]
        read, reads_clock = all_reads(job, self.roots)
        items = [(key, item) for key in sorted(read) if (item := job.lookup(key)) is not None]
        self.read.update(*(item.references for _, item in items if isinstance(item, Expr)))
        verdict = tuple((key, unparse(item)) for key, item in items), reads_clock
        if is_parallel(job):  # Many events may let it start, so it is also tried on a timer.
            cluster = job.cluster.id if job.cluster.described > 1 else 0
            verdict = (*verdict[0], ("", str(cluster))), True
        if read.isdisjoint(template.varying) and read.isdisjoint(job.own or ()):
            template.notes["class"] = self.roots, *_shared((frozenset(read), verdict))
        return verdict
