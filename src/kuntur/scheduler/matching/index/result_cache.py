"""Caches an expression's result for all slots that agree on the attributes that it read.

It is evaluated on one slot. The result holds for each until such an attribute changes there.
"""

from collections.abc import Callable

from kuntur.classad import Expr, Value
from kuntur.scheduler.matching.index.attribute_index import AttributeIndex
from kuntur.scheduler.matching.index.bitsets import Bits, Numbers, last, ordinal, without
from kuntur.scheduler.matching.index.free_slots import FreeSlotIndex

Grounds = frozenset[str] | None
"""The attributes on which a result depends. With None, it lasts until its slot changes at all."""


class RecordingSlot:
    """A free slot that records which of its attributes are read."""

    def __init__(self, free_slots: FreeSlotIndex, index: int, *, whole: bool = False) -> None:
        self._free_slots, self.index, partition = free_slots, index, free_slots.partitions[index]
        self._slot = partition.whole if whole else partition.free
        self.machine = partition.machine.name
        self.read: set[str] = set()
        self.is_unique = False
        self.is_personal = False  # It gave an expression, which may read anything of the job.

    def lookup(self, key: str) -> Value | Expr | None:
        self.read.add(key)
        item = self._slot.lookup(key)
        if isinstance(item, Expr):
            self.is_personal = self.is_personal or item.reads_clock or bool(item.references)
            self.follow(item)
        if self._slot.ideal and key.removeprefix("available") in self._slot.amounts:
            self.is_unique = True  # The columns show what is free.
        return item

    def follow(self, expr: Expr) -> Expr:
        """Note whether an expression that is about to be evaluated reads the clock."""
        self.is_unique = self.is_unique or expr.reads_clock
        return expr

    @property
    def grounds(self) -> Grounds:
        return None if self.is_unique else frozenset(self.read)

    def like(self) -> Bits:
        """Return the slots that have the same values for all that was read."""
        if self.is_unique:
            return 1 << self.index
        among = self._free_slots.known
        for key in self.read:
            among &= self._free_slots.column(key).like(self.index)
        return among


class ResultCache:
    """The set of slots for which a result is known. A slot leaves it when the result is stale."""

    def __init__(self, free_slots: FreeSlotIndex) -> None:
        self.free_slots = free_slots
        self._version = free_slots.version
        self._members: Bits = 0
        self._parts: dict[Grounds, Bits] = {}
        self._columns: dict[Grounds, list[AttributeIndex]] = {}

    def add(self, members: Bits, grounds: Grounds) -> None:
        self._members = self.members() | members
        if grounds not in self._parts:
            self._parts[grounds] = 0
            self._columns[grounds] = [self.free_slots.column(key) for key in grounds or ()]
        self._parts[grounds] |= members

    def members(self) -> Bits:
        version = self._version
        if version != self.free_slots.version:
            self._version, stale = self.free_slots.version, 0
            for grounds, part in self._parts.items():
                if grounds is None and part:
                    stale |= part & self.free_slots.since(version)
                for column in self._columns[grounds]:
                    if column.version > version:
                        stale |= column.changed(version, part)
            if stale:
                self._forget(stale)
        return self._members

    def _forget(self, stale: Bits) -> None:
        self._members ^= stale
        for grounds, part in self._parts.items():
            self._parts[grounds] = without(part, stale)


class Scores(ResultCache):
    """The cached values of one rank expression, for each slot."""

    def __init__(self, free_slots: FreeSlotIndex) -> None:
        super().__init__(free_slots)
        self.is_steady = True  # The job does not read the clock.
        self.is_personal = False  # Some score may differ between autoclusters that share it.
        self._scores = Numbers()

    def _forget(self, stale: Bits) -> None:
        super()._forget(stale)
        self._scores.zero(stale)

    def best(
        self, among: Bits, score: Callable[[RecordingSlot], float], *, whole: bool = False
    ) -> Bits:
        """Return the slots with the highest score, and compute the scores that are not cached."""
        if not among & among - 1:
            return among
        unknown = without(among, self.members())
        while unknown:
            slot = RecordingSlot(self.free_slots, last(unknown), whole=whole)
            slot.is_unique = not self.is_steady
            found = ordinal(score(slot))
            self.is_personal = self.is_personal or slot.is_personal
            like = slot.like() & unknown
            self._scores.flip(like, found)
            self.add(like, slot.grounds)
            unknown ^= like
        return self._scores.greatest(among)
