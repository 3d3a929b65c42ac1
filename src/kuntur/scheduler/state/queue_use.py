"""Counts each user's queued jobs and clusters, so that a limit is checked without a search."""

from collections import defaultdict
from collections.abc import Sequence

from kuntur.classad import Expr, Value, unparse
from kuntur.scheduler.jobs.job import Cell, Cluster, Job
from kuntur.scheduler.jobs.ranges import column

UNMADE = ""  # The key in `ClusterRecord.edited` for all edits of jobs that are not materialized.


def attribute_size(key: str, item: Value | Expr) -> int:
    return len(key) + len(item if type(item) is str else unparse(item))


def edited_size(job_range: Sequence[Job], key: str) -> int:
    """Return the bytes that edits of one attribute have added to the jobs of a range."""
    first = job_range[0]
    if not first.own or key not in first.cluster.record.edited:
        return 0
    if type(item := first.own.get(key)) is Cell:
        return sum(attribute_size(key, one) for one in column(job_range, key) if one is not None)
    return 0 if item is None else attribute_size(key, item) * len(job_range)


def growth(job_range: Sequence[Job], key: str, item: Value | Expr) -> int:
    """Return the bytes by which the jobs of a range grow if each gets this value."""
    return attribute_size(key, item) * len(job_range) - edited_size(job_range, key)


class Use:
    """What one user, or all users together, have in the queue."""

    def __init__(self) -> None:
        self.jobs = self.size = 0
        self.clusters: dict[Cluster, None] = {}


class QueueUse:
    """The use of each user and of all, and the clusters that a limit keeps from materializing."""

    def __init__(self) -> None:
        self.total = Use()
        self.by_owner: dict[str, Use] = defaultdict(Use)
        self.waiting: dict[str, dict[Cluster, None]] = {}  # By owner. None is empty.

    def count(self, owner: str, jobs: int) -> None:
        self.total.jobs += jobs
        self.by_owner[owner].jobs += jobs

    def count_edit(self, cluster: Cluster, key: str, size: int) -> None:
        edited = cluster.record.edited
        size = max(size, -edited.get(key, 0))  # The scheduler may have set a longer value since.
        edited[key] = edited.get(key, 0) + size
        self.total.size += size
        self.by_owner[cluster.owner].size += size

    def add(self, cluster: Cluster) -> None:
        for use in (self.total, self.by_owner[cluster.owner]):
            use.clusters[cluster] = None
            use.size += cluster.size + sum(cluster.record.edited.values())
        self.count(cluster.owner, len(cluster.jobs))

    def remove(self, cluster: Cluster) -> None:
        for use in (self.total, self.by_owner[cluster.owner]):
            del use.clusters[cluster]
            use.size -= cluster.size + sum(cluster.record.edited.values())
        self.stop_waiting(cluster)

    def wait(self, cluster: Cluster) -> None:
        self.waiting.setdefault(cluster.owner, {})[cluster] = None

    def stop_waiting(self, cluster: Cluster) -> None:
        if cluster in (waiting := self.waiting.get(cluster.owner, {})):
            del waiting[cluster]
            if not waiting:
                del self.waiting[cluster.owner]
