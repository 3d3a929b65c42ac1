"""How machines rank the waiting jobs. Those whose RANK must come out alike share one taste."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kuntur.scheduler.matching.autoclusters import Autocluster, Signature

Classes = dict["Signature", "Autocluster"]
Rank = Callable[["Autocluster"], float]


class MachineRankCache:
    def __init__(self, *, is_steady: bool) -> None:
        self.is_steady = is_steady  # It does not read the clock.
        self._forget()

    def _forget(self) -> None:
        self._ranks: dict[Autocluster, float] = {}
        self._levels: dict[float | None, list[Autocluster]] = defaultdict(
            list
        )  # None if it varies.
        self._newest = 0

    def of(self, group: "Autocluster", classes: Classes, rank: Rank) -> float:
        if group.number > self._newest:
            self._catch_up(classes, rank)
        return self._ranks[group] if group in self._ranks else rank(group)

    def above(self, least: float, classes: Classes, rank: Rank) -> Iterator["Autocluster"]:
        self._catch_up(classes, rank)
        for level, groups in self._levels.items():
            if level is None:
                yield from (one for one in groups if one.size and rank(one) > least)
            elif level > least:
                yield from (one for one in groups if one.size)

    def _catch_up(self, classes: Classes, rank: Rank) -> None:
        if sum(map(len, self._levels.values())) > 2 * len(classes) + 16:
            self._forget()
        fresh = list(takewhile(lambda one: one.number > self._newest, reversed(classes.values())))
        for group in reversed(fresh):
            if self.is_steady and not group.reads_clock:
                self._ranks[group] = rank(group)
            self._levels[self._ranks.get(group)].append(group)
            self._newest = group.number
