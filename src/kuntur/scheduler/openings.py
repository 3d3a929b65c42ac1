"""An index of the slots that have a free core, by how much is free and by when that changed.

Each change takes the next version. So a waiting job need only try what is newer than its last try.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Container, Iterator
from typing import NamedTuple

from kuntur.classad import Expr, conjuncts, evaluate
from kuntur.scheduler.slots import Partition


class Size(NamedTuple):
    """Jobs take the least that will do. That keeps large slots, and whole machines, free."""

    choosy: bool  # Its machine has a RANK.
    has_gpus: bool
    cpus: int
    memory_bits: int


def is_choosy(partition: Partition) -> bool:
    return isinstance(partition.ad.lookup("rank"), Expr)


class _Nobody:
    """Stands in for a job, and notes whether anything was asked of it."""

    asked = False

    def lookup(self, key: str) -> None:
        self.asked = True


def refuses_all(partition: Partition) -> bool:
    """Whether a clause of its START is false whatever the job, as when its owner is typing."""
    start = partition.ad.lookup("start")
    for clause in conjuncts(start) if isinstance(start, Expr) else ():
        job = _Nobody()
        if evaluate(clause, partition.free, job, now=0) is False and not job.asked:
            return True
    return start is False


class Shelf:
    def __init__(self, size: Size) -> None:
        self.size = size
        self.versions: list[int] = []
        self.partitions: list[Partition] = []

    def may_hold(self, cpus: float, memory: float) -> bool:
        return self.size.cpus >= cpus and 1 << self.size.memory_bits > memory

    def after(self, version: int) -> Iterator[tuple[int, Partition]]:
        for index in range(bisect_right(self.versions, version), len(self.versions)):
            yield self.versions[index], self.partitions[index]


class Openings:
    def __init__(self, timed: Container[Partition]) -> None:
        """The `timed` partitions may change their minds unannounced."""
        self._timed = timed
        self.version = 0
        self.places: dict[Partition, tuple[Shelf, int]] = {}
        self._shelves: dict[Size, Shelf] = {}
        self._in_order: list[Shelf] = []
        self._since: dict[int, list[Shelf]] = {}

    def update(self, partition: Partition) -> None:
        self.remove(partition)
        free = partition.free.amounts
        if free.get("cpus", 0) <= 0 or free.get("memory", 0) <= 0 or not partition.open:
            return
        if partition not in self._timed and refuses_all(partition):
            return
        gpus = free.get("gpus", 0) > 0
        size = Size(is_choosy(partition), gpus, free["cpus"], free["memory"].bit_length())
        if (shelf := self._shelves.get(size)) is None:
            shelf = self._shelves[size] = Shelf(size)
            insort(self._in_order, shelf, key=lambda one: one.size)
        self.version += 1
        shelf.versions.append(self.version)
        shelf.partitions.append(partition)
        self.places[partition] = shelf, self.version
        self._since.clear()

    def remove(self, partition: Partition) -> None:
        if partition not in self.places:
            return
        shelf, version = self.places.pop(partition)
        index = bisect_left(shelf.versions, version)
        del shelf.versions[index], shelf.partitions[index]
        if not shelf.versions:
            del self._shelves[shelf.size]
            self._in_order.remove(shelf)
        self._since.clear()

    def is_unchanged(self, partition: Partition, version: int) -> bool:
        return partition in self.places and self.places[partition][1] == version

    def since(self, version: int) -> list[Shelf]:
        """The shelves with something newer than `version`, least first."""
        if version not in self._since:
            self._since[version] = [one for one in self._in_order if one.versions[-1] > version]
        return self._since[version]

    def have_new_room(self, version: int, cpus: float, memory: float) -> bool:
        return any(
            partition.free.amounts["memory"] >= memory
            for shelf in self.since(version)
            if shelf.may_hold(cpus, memory)
            for _, partition in shelf.after(version)
        )
