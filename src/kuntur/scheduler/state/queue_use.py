"""Counts each user's queued jobs and clusters, so that a limit is checked without a search."""

from collections import defaultdict

from kuntur.scheduler.jobs.job import Cluster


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

    def add(self, cluster: Cluster) -> None:
        for use in (self.total, self.by_owner[cluster.owner]):
            use.clusters[cluster] = None
            use.size += cluster.size
        self.count(cluster.owner, len(cluster.jobs))

    def remove(self, cluster: Cluster) -> None:
        for use in (self.total, self.by_owner[cluster.owner]):
            del use.clusters[cluster]
            use.size -= cluster.size
        self.stop_waiting(cluster)

    def wait(self, cluster: Cluster) -> None:
        self.waiting.setdefault(cluster.owner, {})[cluster] = None

    def stop_waiting(self, cluster: Cluster) -> None:
        if cluster in (waiting := self.waiting.get(cluster.owner, {})):
            del waiting[cluster]
            if not waiting:
                del self.waiting[cluster.owner]
