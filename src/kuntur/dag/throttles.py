"""Throttles: they decide which of the ready nodes and scripts may start."""

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count

from kuntur.dag.graph import Node, ScriptKind

Entry = tuple[int, int, Node]


@dataclass
class Limits:
    """The limits -maxjobs, -maxidle, and those on scripts. As in HTCondor, 0 means no limit."""

    jobs: int = 0
    idle: int = 0
    scripts: dict[ScriptKind, int] = field(default_factory=dict)


def is_below_limit(used: int, limit: int) -> bool:
    return limit <= 0 or used < limit


class ReadyNodes:
    """The nodes that are ready to submit, ordered by priority and then by age.

    A node whose category is at its MAXJOBS limit waits in a separate heap.
    """

    def __init__(self, max_jobs: dict[str, int], depth_first: bool) -> None:
        self._max_jobs = max_jobs
        self._ages = count(0, -1 if depth_first else 1)
        self._heap: list[Entry] = []
        self._throttled: dict[str, list[Entry]] = defaultdict(list)
        self._queued: Counter[str] = Counter()

    def add(self, node: Node) -> None:
        heappush(self._heap, (-node.priority, next(self._ages), node))

    def take(self) -> Node | None:
        """Return the next node to submit. It counts against its category until `release`."""
        while self._heap:
            entry = heappop(self._heap)
            category = entry[2].category
            if is_below_limit(self._queued[category], self._max_jobs.get(category, 0)):
                self.occupy(entry[2])
                return entry[2]
            heappush(self._throttled[category], entry)
        return None

    def occupy(self, node: Node) -> None:
        self._queued[node.category] += 1

    def release(self, node: Node) -> None:
        self._queued[node.category] -= 1
        if throttled := self._throttled.get(node.category):
            heappush(self._heap, heappop(throttled))

    def clear(self) -> None:
        self._heap.clear()
        self._throttled.clear()


class ScriptQueue:
    """The scripts of one kind that wait or were deferred, and the number that run."""

    def __init__(self) -> None:
        self.running = 0
        self._waiting: deque[Node] = deque()
        self._deferred: list[tuple[float, int, Node]] = []
        self._ages = count()

    @property
    def next_due(self) -> float:
        return self._deferred[0][0] if self._deferred else math.inf

    def add(self, node: Node) -> None:
        self._waiting.append(node)

    def defer(self, node: Node, until: float) -> None:
        heappush(self._deferred, (until, next(self._ages), node))

    def take(self, limit: int, now: float) -> list[Node]:
        while self.next_due <= now:
            self._waiting.append(heappop(self._deferred)[2])
        taken = []
        while self._waiting and is_below_limit(self.running, limit):
            taken.append(self._waiting.popleft())
            self.running += 1
        return taken

    def drain(self) -> list[Node]:
        """Remove and return all scripts that have not started."""
        nodes = [*self._waiting, *(node for _, _, node in self._deferred)]
        self._waiting.clear()
        self._deferred.clear()
        return nodes
