"""The states of the jobs that a DAG has in the queue, according to their events."""

from collections import Counter
from typing import Literal

from kuntur.dag.graph import Node

JobState = Literal["idle", "running", "held"]


class _Cluster:
    """The queued cluster of one node, with the states and exits of its jobs."""

    __slots__ = ("exits", "node", "size", "states")

    def __init__(self, node: Node, size: int) -> None:
        self.node = node
        self.size = size
        self.states: dict[int, JobState] = {}  # Of the jobs that have been other than idle.
        self.exits: dict[int, int] = {}

    def counts(self) -> Counter[JobState]:
        unreported = self.size - len(self.exits) - len(self.states)
        return Counter(self.states.values()) + Counter({"idle": unreported})


class QueuedJobs:
    """The DAG's queued clusters, with counts of their jobs by state. Its length counts clusters."""

    STATES: tuple[JobState, ...] = ("idle", "running", "held")

    def __init__(self) -> None:
        self.counts: Counter[JobState] = Counter()
        self._clusters: dict[int, _Cluster] = {}

    def __len__(self) -> int:
        return len(self._clusters)

    @property
    def idle(self) -> int:
        """The number of jobs that count against -maxidle: the idle and the held ones."""
        return self.counts["idle"] + self.counts["held"]

    def clusters(self) -> list[tuple[int, Node]]:
        return [(id, cluster.node) for id, cluster in self._clusters.items()]

    def node(self, id: int) -> Node | None:
        return self._clusters[id].node if id in self._clusters else None

    def exits(self, id: int) -> dict[int, int]:
        return self._clusters[id].exits

    def counts_of(self, id: int) -> Counter[JobState]:
        return self._clusters[id].counts() if id in self._clusters else Counter()

    def add(self, node: Node, id: int, size: int) -> None:
        self._clusters[id] = _Cluster(node, size)
        self.counts["idle"] += size

    def forget(self, id: int) -> None:
        if cluster := self._clusters.pop(id, None):
            self.counts.subtract(cluster.counts())

    def mark(self, id: int, proc: int, state: JobState) -> bool:
        """Set a job's state. Returns False if the job is unknown or has ended."""
        cluster = self._clusters.get(id)
        if not cluster or proc in cluster.exits or not 0 <= proc < cluster.size:
            return False
        self.counts[cluster.states.get(proc, "idle")] -= 1
        self.counts[state] += 1
        cluster.states[proc] = state
        return True

    def end(self, id: int, proc: int, value: int) -> bool:
        """Record a job's return value. Returns False if the job is unknown or has ended."""
        if not self.mark(id, proc, "running"):
            return False
        cluster = self._clusters[id]
        self.counts[cluster.states.pop(proc)] -= 1
        cluster.exits[proc] = value
        return True
