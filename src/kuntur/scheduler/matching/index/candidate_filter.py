"""Remembers which free slots refuse an autocluster and how they rank, so that few are tried.

Only `Fit` ever accepts a slot. Autoclusters with a clause or a rank in common share its results.
"""

from collections.abc import Callable
from typing import TypeVar

from kuntur.classad import ERROR, Expr, Scope, conjuncts, is_true
from kuntur.classad.lookup import all_reads
from kuntur.classad.tree import scope_prefix
from kuntur.scheduler.jobs.job import Job, autocluster_of
from kuntur.scheduler.machines.machine import Partition
from kuntur.scheduler.matching.index.bitsets import Bits, last, without
from kuntur.scheduler.matching.index.clause_pruning import ClausePruner, Judge
from kuntur.scheduler.matching.index.free_slots import FreeSlotIndex
from kuntur.scheduler.matching.index.result_cache import RecordingSlot, ResultCache, Scores

F = TypeVar("F", bound=ResultCache)

MAX_SHARED = 2000
NEIGHBOURS = 16  # Checking one clause on so many slots costs about as much as two whole tries.


class SharedResults:
    """The result caches that autoclusters share. The most recently used ones are kept."""

    def __init__(self, free_slots: FreeSlotIndex) -> None:
        self.free_slots = free_slots
        self._all: dict[object, ResultCache] = {}

    def about(self, expr: Expr, job: Job, kind: type[F]) -> F | None:
        """Return the shared cache for a job's expression, or None if it reads the clock."""
        read, reads_clock = all_reads(job, expr.references)
        if reads_clock or expr.reads_clock:
            return None
        key = kind, expr.text, *(pair for pair in autocluster_of(job).signature if pair[0] in read)
        found = self._all.pop(key) if key in self._all else kind(self.free_slots)
        self._all[key] = found
        if len(self._all) > MAX_SHARED:
            del self._all[next(iter(self._all))]
        assert isinstance(found, kind)
        return found


class CandidateFilter:
    """One autocluster's cached refusals and ranks of free slots."""

    def __init__(self, shared_results: SharedResults) -> None:
        self._shared_results, self._free_slots = shared_results, shared_results.free_slots
        self._own = ResultCache(shared_results.free_slots)
        self._refusals: dict[Expr | None, ResultCache] = {None: self._own}  # The rest by clause.
        self._scores: dict[str, Scores] = {}
        self._ranking: Scores | None = None

    def filter(self, among: Bits) -> Bits:
        """Return those of the slots that are not known to refuse the autocluster."""
        for refusals in self._refusals.values():
            if not (among := without(among, refusals.members())):
                break
        return among

    def rule_out(self, members: Bits) -> None:
        """Rule out each of these slots until it changes."""
        if members := self.filter(members):
            self._own.add(members, None)

    def learn(self, job: Job, partition: Partition, others: Bits, judge: Judge) -> None:
        """Find the clause that fails on this slot, and rule out all slots where it must fail."""
        index, slot = self._free_slots.places[partition], partition.free
        for clause in _clauses(job.lookup("requirements"), job, slot, judge):
            if not is_true(judge(clause, job, slot)):
                if shared := self._refusals.get(clause) or self._shared_results.about(
                    clause, job, ResultCache
                ):
                    self._refusals[clause] = shared
                    self._sweep(shared, clause, job, index, others, judge)
                return
        for clause in _clauses(slot.lookup("start"), slot, job, judge):
            trial = ClausePruner(self._free_slots, index, job, judge, of_start=True)
            trial.slot.is_unique = clause.reads_clock or autocluster_of(job).reads_clock
            if failing := trial.failing(clause):
                self._own.add(failing, trial.slot.grounds)
                return

    def _sweep(
        self, shared: ResultCache, clause: Expr, job: Job, index: int, others: Bits, judge: Judge
    ) -> None:
        """Try the clause on neighbouring slots while they fail too, as for `Machine == "x"`."""
        member = 1 << index
        left = without(member | (others & (member - 1)), shared.members())
        for _ in range(NEIGHBOURS):
            trial = ClausePruner(self._free_slots, last(left), job, judge) if left else None
            if not trial or not (failing := trial.failing(clause)):
                return
            (self._own if trial.slot.is_personal else shared).add(failing, trial.slot.grounds)
            left = without(left, failing)

    def by_setting(self, name: str, job: Job) -> Scores:
        if name not in self._scores:
            self._scores[name] = Scores(self._free_slots)
        self._scores[name].is_steady = not autocluster_of(job).reads_clock
        return self._scores[name]

    def best_by_rank(self, job: Job, among: Bits, score: Callable[[RecordingSlot], float]) -> Bits:
        rank = job.lookup("rank")
        if (key := _attribute(rank, job)) and (
            best := self._free_slots.column(key).greatest(among)
        ):
            return best
        if not self._ranking:
            self._ranking = (
                self._shared_results.about(rank, job, Scores) if isinstance(rank, Expr) else None
            )
        if self._ranking and not self._ranking.is_personal:
            best = self._ranking.best(among, score)
            if not self._ranking.is_personal:
                return best
        return self.by_setting("", job).best(among, score)


def _attribute(rank: object, job: Job) -> str:
    """Return the attribute's name if the rank is one slot attribute, as in `rank = Mips`."""
    if not isinstance(rank, Expr) or (rank.kind != "name" and scope_prefix(rank) != "target"):
        return ""
    key: str = rank.label.lower()
    return key if job.lookup(key) is None and not rank.reads_clock else ""


def _clauses(test: object, my: Scope, target: Scope, judge: Judge) -> list[Expr]:
    """Return the clauses of a test that fails.

    A test that gives error may have exceeded the evaluation budget, and is not split.
    """
    if not isinstance(test, Expr) or is_true(verdict := judge(test, my, target)):
        return []
    return [test] if verdict is ERROR else conjuncts(test)
