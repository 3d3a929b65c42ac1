"""One attribute of all the slots: which of them agree on it, and which have more or less."""

from typing import Any

from kuntur.classad import Expr, Value, unparse
from kuntur.scheduler.matching.index.bitsets import Bits, Numbers, ordinal, without

Cell = tuple[type, Any]  # With the type, since 1, 1.0 and true are equal in Python.


class AttributeIndex:
    """Finds slots by the value of one attribute, or by when that value last changed."""

    def __init__(self) -> None:
        self.version = 0  # The version of the `FreeSlotIndex` at its last change.
        self._cells: dict[int, Cell] = {}
        self._holders: dict[Cell, Bits] = {}
        self._versions = Numbers()
        self._numeric: Bits = 0
        self._order: Numbers | None = None  # Few attributes are ever compared.

    def put(self, index: int, item: Value | Expr | None, version: int) -> None:
        before = self._cells.get(index)
        cell = type(item), unparse(item) if isinstance(item, list) else item
        if cell == before:
            return
        holders, member = self._holders, 1 << index
        if before and (rest := holders.pop(before) ^ member):
            holders[before] = rest
        holders[cell] = holders[cell] | member if cell in holders else member
        self._cells[index], self.version = cell, version
        self._versions.put(index, version)
        if self._order:
            self._sort(self._order, index, cell)

    def _sort(self, order: Numbers, index: int, cell: Cell) -> None:
        if cell[0] in (int, float) and cell[1] == cell[1]:
            self._numeric |= 1 << index
            order.put(index, ordinal(cell[1]))
        else:
            self._numeric = without(self._numeric, 1 << index)

    def changed(self, version: int, among: Bits) -> Bits:
        return self._versions.at_least(version + 1, among)

    def like(self, index: int) -> Bits:
        """Return the slots that have the same value as this one."""
        return self._holders[self._cells[index]]

    def beyond(self, bound: float, *, above: bool) -> Bits:
        """Return the slots whose value is a number above the bound, or else below it."""
        higher = self._sorted().at_least(ordinal(bound) + above, self._numeric)
        return higher if above else self._numeric ^ higher

    def greatest(self, among: Bits) -> Bits:
        """Return the slots with the highest value, or none unless all values are numbers."""
        order = self._sorted()
        return 0 if without(among, self._numeric) else order.greatest(among)

    def _sorted(self) -> Numbers:
        if not self._order:
            self._order = Numbers()
            for index, cell in self._cells.items():
                self._sort(self._order, index, cell)
        return self._order
