"""An index of the slots that have a free core: what is free, what their ads say, and since when.

Each change takes the next version. So a waiting job need only try what is newer than its last try.
"""

import math
from collections import deque
from collections.abc import Container
from weakref import WeakValueDictionary

from kuntur.classad import Expr, conjuncts, evaluate
from kuntur.scheduler.machines.machine import Partition
from kuntur.scheduler.matching.index.attribute_index import AttributeIndex
from kuntur.scheduler.matching.index.bitsets import Bits, Numbers, last

COLUMNS_KEPT = 64  # Older attribute indexes are freed once no cache uses them.
MOST_CORES = (1 << 16) - 1


def is_ranking(partition: Partition) -> bool:
    return isinstance(partition.ad.lookup("rank"), Expr)


class _ProbeJob:
    """Stands in for a job, and notes whether anything was asked of it."""

    asked = False

    def lookup(self, key: str) -> None:
        self.asked = True


def refuses_all(partition: Partition) -> bool:
    """Whether a clause of START is false for every job, as when the owner is typing."""
    start = partition.ad.lookup("start")
    for clause in conjuncts(start) if isinstance(start, Expr) else ():
        job = _ProbeJob()
        if evaluate(clause, partition.free, job, now=0) is False and not job.asked:
            return True
    return start is False


def _size(partition: Partition) -> int:
    """Return a sort key by which jobs take the smallest slot that fits.

    That keeps large slots, whole machines, GPUs and machines with a RANK free. Backfill slots,
    from which a job may be evicted, come last.
    """
    free = partition.free.amounts
    kind = 4 * partition.is_backfill + 2 * is_ranking(partition) + (free.get("gpus", 0) > 0)
    return (kind << 16 | min(free["cpus"], MOST_CORES)) << 7 | free["memory"].bit_length()


class FreeSlotIndex:
    """The open partitions that have free cores and memory. Each is one bit in sets of slots."""

    def __init__(self, timed: Container[Partition]) -> None:
        """Start empty. The START of a `timed` partition reads the clock, so it changes unseen."""
        self._timed = timed
        self.version = 0
        self.places: dict[Partition, int] = {}  # The open ones' indexes, the oldest first.
        self.partitions: dict[int, Partition] = {}  # By index, with those that have closed.
        self.known: Bits = 0  # The indexes in `partitions`.
        self.ranking: Bits = 0
        self._open: Bits = 0
        self._indexes: dict[Partition, int] = {}
        self._spare: list[int] = []
        self._ads: dict[int, object] = {}  # Those that the columns show.
        self._versions, self._sizes = Numbers(), Numbers()
        self._cpus, self._memory = Numbers(), Numbers()
        self._columns: WeakValueDictionary[str, AttributeIndex] = WeakValueDictionary()
        self._kept: deque[AttributeIndex] = deque(maxlen=COLUMNS_KEPT)
        self._since: dict[int, Bits] = {}
        self._fitting: dict[tuple[int, float, float], Bits] = {}

    def update(self, partition: Partition) -> None:
        """Index the partition again, or take it out if no job could start in it."""
        self._close(partition)
        free = partition.free.amounts
        if free.get("cpus", 0) <= 0 or free.get("memory", 0) <= 0 or not partition.open:
            return
        if partition not in self._timed and refuses_all(partition):
            return
        if (index := self._indexes.get(partition)) is None:
            index = self._spare.pop() if self._spare else len(self._indexes)
            self._indexes[partition], self.partitions[index] = index, partition
            self.known |= 1 << index
        self.version += 1
        self.places[partition] = index
        self._open |= 1 << index
        self._versions.put(index, self.version)
        self._sizes.put(index, _size(partition))
        self._cpus.put(index, free["cpus"])
        self._memory.put(index, free["memory"])
        self._index_attributes(partition, index)
        self._since.clear()
        self._fitting.clear()

    def _index_attributes(self, partition: Partition, index: int) -> None:
        """Copy the partition's current values into the attribute indexes."""
        is_new = self._ads.get(index) is not partition.ad
        if is_new:
            self._ads[index] = partition.ad
            if is_ranking(partition) != bool(self.ranking & 1 << index):
                self.ranking ^= 1 << index
        free = partition.free
        changing = (*free.amounts, *(f"available{kind}" for kind in free.devices))
        for key in list(self._columns) if is_new else changing:
            if column := self._columns.get(key):
                column.put(index, free.lookup(key), self.version)

    def _close(self, partition: Partition) -> None:
        if (index := self.places.pop(partition, None)) is not None:
            self._open ^= 1 << index
            self._since.clear()
            self._fitting.clear()

    def remove(self, partition: Partition) -> None:
        """Forget a partition that no longer exists."""
        self._close(partition)
        if (index := self._indexes.pop(partition, None)) is not None:
            del self.partitions[index], self._ads[index]
            self.known ^= 1 << index
            self._spare.append(index)

    def column(self, key: str) -> AttributeIndex:
        if not (column := self._columns.get(key)):
            column = self._columns[key] = AttributeIndex()
            self._kept.append(column)
            for index, partition in self.partitions.items():
                column.put(index, partition.free.lookup(key), 0)
        return column

    def since(self, version: int) -> Bits:
        """Return the free slots that have changed after `version`."""
        if (found := self._since.get(version)) is None:
            found = self._since[version] = self._versions.at_least(version + 1, self._open)
        return found

    def newly_free(self, version: int, cpus: float, memory: float) -> Bits:
        """Return the slots that have changed after `version` and have this much free."""
        if (found := self._fitting.get(key := (version, cpus, memory))) is None:
            found = self._cpus.at_least(math.ceil(cpus), self.since(version))
            found = self._fitting[key] = self._memory.at_least(math.ceil(memory), found)
        return found

    def least(self, among: Bits) -> int:
        """Return the index of the smallest slot, and of equals the oldest."""
        if among & among - 1:
            among = self._versions.least(self._sizes.least(among))
        return last(among)

    def have_cores(self, count: float) -> bool:
        for partition in self.places:
            if (count := count - partition.free.amounts["cpus"]) <= 0:
                return True
        return False
