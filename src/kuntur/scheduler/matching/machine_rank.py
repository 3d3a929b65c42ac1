"""Caches how machines rank the idle jobs."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import takewhile

from kuntur.scheduler.matching.autoclusters import Autocluster, Signature

Autoclusters = dict[Signature, Autocluster]
Rank = Callable[[Autocluster], float]


class MachineRankCache:
    """The RANK of each autocluster. Machines whose RANK must give the same values share one."""

    def __init__(self, *, is_steady: bool) -> None:
        self.is_steady = is_steady  # It does not read the clock.
        self._forget()

    def _forget(self) -> None:
        self._ranks: dict[Autocluster, float] = {}
        # By rank. The key is None for those whose rank changes with time.
        self._levels: dict[float | None, list[Autocluster]] = defaultdict(list)
        self._newest = 0

    def of(self, autocluster: Autocluster, autoclusters: Autoclusters, rank: Rank) -> float:
        if autocluster.number > self._newest:
            self._catch_up(autoclusters, rank)
        return self._ranks[autocluster] if autocluster in self._ranks else rank(autocluster)

    def above(self, least: float, autoclusters: Autoclusters, rank: Rank) -> Iterator[Autocluster]:
        """Yield the autoclusters that rank higher than `least`."""
        self._catch_up(autoclusters, rank)
        for level, members in self._levels.items():
            if level is None:
                yield from (one for one in members if one.size and rank(one) > least)
            elif level > least:
                yield from (one for one in members if one.size)

    def _catch_up(self, autoclusters: Autoclusters, rank: Rank) -> None:
        if sum(map(len, self._levels.values())) > 2 * len(autoclusters) + 16:
            self._forget()
        fresh = list(
            takewhile(lambda one: one.number > self._newest, reversed(autoclusters.values()))
        )
        for autocluster in reversed(fresh):
            if self.is_steady and not autocluster.reads_clock:
                self._ranks[autocluster] = rank(autocluster)
            self._levels[self._ranks.get(autocluster)].append(autocluster)
            self._newest = autocluster.number
