"""What the machines offer in all, and what their expressions read."""

from collections.abc import Iterable
from random import Random
from weakref import WeakValueDictionary

from kuntur.classad import Expr, unparse
from kuntur.classad.lookup import all_reads
from kuntur.scheduler.machines.machine import OUT_OF_THE_POOL, Machine, Partition
from kuntur.scheduler.matching.fit import counts_cores, weight_of
from kuntur.scheduler.matching.index.free_slots import is_ranking
from kuntur.scheduler.matching.machine_rank import MachineRankCache

POLICIES = frozenset({"start", "rank", "slotweight", "maxmemoryperuser"})


class PoolSummary:
    """A summary of all partitions: their total weight, and which need special handling."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng
        self.partitions: list[Partition] = []
        self.ranking: dict[Partition, MachineRankCache] = {}
        self.timed: dict[Partition, None] = {}  # Their ads read the clock.
        self.weighted: dict[Partition, None] = {}  # Their SlotWeight is not their cores.
        self.total_weight = 0.0
        self.read = set(POLICIES)  # The names that machines' own expressions read.
        self._of: dict[str, list[Partition]] = {}
        self._weights: dict[Partition, float] = {}
        self._rank_caches: WeakValueDictionary[object, MachineRankCache] = WeakValueDictionary()

    def replace(self, name: str, partitions: list[Partition]) -> list[Partition]:
        """Set a machine's partitions, and return those that it no longer has."""
        old = self._of.pop(name, [])
        if partitions:
            self._of[name] = partitions
        if old == partitions:
            return []
        for one in old:
            self.partitions.remove(one)
            self.total_weight = round(self.total_weight - self._weights.pop(one, 0), 6)
            self.ranking.pop(one, None)
            self.timed.pop(one, None)
            self.weighted.pop(one, None)
        self.partitions += partitions
        return old

    def survey(self, machine: Machine, changed: Iterable[str] | None, now: float) -> set[str]:
        """Record a machine's new attributes, and return the job attributes that it may read."""
        names: set[str] = set()
        for one in machine.partitions.values():
            keys = [name.lower() for name in (one.texts if changed is None else changed)]
            items = [item for key in keys if isinstance(item := one.ad.lookup(key), Expr)]
            read, clock = all_reads(one.ad, set().union(*(item.references for item in items)))
            names |= read
            if clock or any(item.reads_clock for item in items):
                self.timed[one] = None
            self.weighted.pop(one, None) if counts_cores(one) else self.weighted.setdefault(one)
            if is_ranking(one):
                self.ranking[one] = self._rank_cache(one)
            else:
                self.ranking.pop(one, None)
            weight = weight_of(one.whole, None, now, self._rng)
            weight = one.whole.amounts.get("cpus", 0) if weight is None else weight
            weight *= OUT_OF_THE_POOL.isdisjoint(machine.closed_reasons)  # Keeps quotas steady.
            weight *= not one.is_backfill and one.meets_constraint(one.whole)
            self.total_weight = round(self.total_weight + weight - self._weights.get(one, 0), 6)
            self._weights[one] = weight
        self.read |= names
        return names | {v + kind for v in ("request", "require") for kind in machine.spellings}

    def _rank_cache(self, partition: Partition) -> MachineRankCache:
        read, reads_clock = all_reads(partition.whole, ["rank"])
        items = ((name, partition.whole.lookup(name)) for name in sorted(read))
        key = tuple((name, unparse(item)) for name, item in items if item is not None)
        if not (rank_cache := self._rank_caches.get(key)):
            rank_cache = self._rank_caches[key] = MachineRankCache(is_steady=not reads_clock)
        return rank_cache
