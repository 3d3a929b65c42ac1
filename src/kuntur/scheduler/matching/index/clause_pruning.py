"""Given one slot on which a clause fails, finds all the slots on which it must fail too."""

from collections.abc import Callable
from functools import reduce
from operator import and_

from kuntur.classad import ERROR, Expr, Scope, Value, is_true
from kuntur.classad.tree import scope_prefix, ungrouped
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.matching.index.bitsets import Bits
from kuntur.scheduler.matching.index.free_slots import FreeSlotIndex
from kuntur.scheduler.matching.index.result_cache import RecordingSlot

Judge = Callable[[Expr, Scope, Scope], Value]  # Evaluates, with MY and TARGET.

MAX_LEVELS = 3  # Each level of brackets is evaluated once more.
FAILS_ABOVE = {("<",): True, ("<=",): True, (">",): False, (">=",): False}


class ClausePruner:
    """Evaluates a job's clause on one free slot, or with `of_start` a clause of its START."""

    def __init__(
        self,
        free_slots: FreeSlotIndex,
        index: int,
        job: Job,
        judge: Judge,
        *,
        of_start: bool = False,
    ) -> None:
        self._free_slots, self._job, self._judge, self._of_start = free_slots, job, judge, of_start
        self.slot = RecordingSlot(free_slots, index)

    def value(self, expr: Expr, slot: RecordingSlot) -> Value:
        my, target = (slot, self._job) if self._of_start else (self._job, slot)
        return self._judge(expr, my, target)

    def failing(self, clause: Expr) -> Bits:
        """Return the slots on which the clause must fail, or none if it holds on this one.

        Afterwards `slot.grounds` has the attributes on which that depends.
        """
        value = self.value(clause, self.slot)
        if is_true(value):
            return 0
        found = self.slot.like()
        if value is not ERROR and not self.slot.is_unique:  # Its parts are then within budget.
            found |= self._by_parts(ungrouped(clause))
        if self._of_start and not self.slot.is_unique:
            self.slot.read.add("start")
            found &= self._free_slots.column("start").like(self.slot.index)
        return found

    def _by_parts(self, expr: Expr, levels: int = MAX_LEVELS) -> Bits:
        if expr.kind != "chain" or not levels:
            return 0
        parts = (self._part(part, levels - 1) for part in expr.parts)
        if expr.label[0] == "&&":
            return next(filter(None, parts), 0)
        if expr.label[0] == "||":
            return reduce(and_, parts)
        if (above := FAILS_ABOVE.get(expr.label)) is None:
            return 0
        left, right = map(ungrouped, expr.parts)
        return self._beyond(left, right, above=above) or self._beyond(right, left, above=not above)

    def _part(self, expr: Expr, levels: int) -> Bits:
        slot = RecordingSlot(self._free_slots, self.slot.index)
        if is_true(self.value(expr, slot)):
            return 0
        return slot.like() | self._by_parts(ungrouped(expr), levels)

    def _beyond(self, name: Expr, limit: Expr, *, above: bool) -> Bits:
        """Return the slots that fail a comparison of their attribute with a fixed number."""
        if name.kind != "name" and not scope_prefix(name):
            return 0
        slot, key = RecordingSlot(self._free_slots, self.slot.index), name.label.lower()
        bound = self.value(limit, slot)
        if slot.read or not isinstance(bound, int | float) or bound != bound:
            return 0
        self.value(name, slot)
        is_the_slots = key in slot.read and self._job.lookup(key) is None
        return self._free_slots.column(key).beyond(bound, above=above) if is_the_slots else 0
