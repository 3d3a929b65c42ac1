"""Sets of slots, each set one integer with a bit for each slot.

One machine instruction then deals with dozens of slots, so a search hardly feels the pool's size.
"""

import struct
from collections.abc import Iterator

Bits = int

_FLOAT, _WORD = struct.Struct("d"), struct.Struct("Q")
_SIGN = 1 << 63


def without(members: Bits, others: Bits) -> Bits:
    return members ^ (members & others)  # Quicker than with ~others, which is negative.


def last(members: Bits) -> int:
    return members.bit_length() - 1


def each(members: Bits) -> Iterator[int]:
    while members:
        yield (index := last(members))
        members ^= 1 << index


def ordinal(number: float) -> int:
    """A whole number that sorts as `number` does."""
    word: int = _WORD.unpack(_FLOAT.pack(number + 0.0))[0]
    return 2 * _SIGN - 1 - word if word & _SIGN else word | _SIGN


class Numbers:
    """A bit-sliced index: a whole number for each slot, kept as a set for each binary digit."""

    def __init__(self) -> None:
        self._digits: list[Bits] = []  # The highest first.
        self._own: dict[int, int] = {}

    def put(self, index: int, number: int) -> None:
        """Set one slot's number, which starts as 0. Do not mix this with `flip` or `zero`."""
        if flips := self._own.get(index, 0) ^ number:
            self._own[index] = number
            self.flip(1 << index, flips)

    def flip(self, members: Bits, flips: int) -> None:
        """XOR the number of each of these slots with `flips`."""
        digits = self._digits
        if (more := flips.bit_length() - len(digits)) > 0:
            digits[:0] = [0] * more
        while flips:
            place = flips.bit_length()
            digits[-place] ^= members
            flips ^= 1 << place - 1

    def zero(self, members: Bits) -> None:
        self._digits = [digit and digit ^ (digit & members) for digit in self._digits]

    def at_least(self, least: int, among: Bits) -> Bits:
        if least.bit_length() > len(self._digits):
            return 0
        above, place = 0, 1 << len(self._digits)
        for digit in self._digits:
            if not least or not among:
                break
            place >>= 1
            if least & place:
                among &= digit
                least ^= place
            elif higher := among & digit:
                above |= higher
                among ^= higher
        return above | among

    def greatest(self, among: Bits) -> Bits:
        for digit in self._digits:
            if digit:
                among = among & digit or among
        return among

    def least(self, among: Bits) -> Bits:
        for digit in self._digits:
            if digit and (higher := among & digit):
                among = among ^ higher or among
        return among
