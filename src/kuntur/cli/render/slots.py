"""Slots' ads, which condor_status filters, sorts and evaluates by itself."""

import math
import re
from collections.abc import Callable, Iterable

from kuntur.classad import UNDEFINED, Ad, Value, evaluate, is_true, parse, unparse
from kuntur.errors import KunturError, did_you_mean
from kuntur.model import api


class Slots:
    """A list of ads that is filtered, sorted and evaluated in this process. It is a `Source`."""

    def __init__(self, ads: Iterable[Ad]) -> None:
        self.all = list(ads)

    def rows(self, columns: list[str]) -> Iterable[list[api.Cell]]:
        readers = [_reader(column) for column in columns]
        return ([_cell(read(ad)) for read in readers] for ad in self.all)

    def ads(self, names: list[str]) -> Iterable[api.Attributes]:
        wanted = {name.lower() for name in names}
        return (
            {
                name: text
                for name, text in ad.texts().items()
                if not wanted or name.lower() in wanted
            }
            for ad in self.all
        )

    def where(self, condition: str) -> "Slots":
        expr = parse(condition)
        return Slots(ad for ad in self.all if is_true(evaluate(expr, ad)))

    def names(self) -> set[str]:
        return {name for ad in self.all for name in _names(ad)}

    def named(self, words: list[str]) -> "Slots":
        """Return the slots whose own name, or whose machine's name, is one of `words`."""
        known = self.names()
        for word in words:
            # Slots come and go with their jobs, so only an unknown machine is a mistake.
            if known.isdisjoint((word.lower(), word.lower().rpartition("@")[2])):
                guess = did_you_mean(word, sorted(known))
                fix = f"did you mean {guess}?" if guess else "condor_status alone lists them"
                raise KunturError(f"there is no slot or machine {word!r}", fix)
        wanted = {word.lower() for word in words}
        return Slots(ad for ad in self.all if wanted & _names(ad))

    def sorted_by(self, keys: list[str]) -> "Slots":
        readers = [_reader(key) for key in keys]
        return Slots(sorted(self.all, key=lambda ad: [_rank(read(ad)) for read in readers]))

    def grouped_by(self, key: str) -> dict[str, list[Ad]]:
        expr = parse(key)
        groups: dict[str, list[Ad]] = {}
        for ad in self.all:
            value = evaluate(expr, ad)
            groups.setdefault(value if isinstance(value, str) else unparse(value), []).append(ad)
        return groups


def _reader(text: str) -> Callable[[Ad], Value]:
    """Return a function that evaluates `text` in an ad, with a fast path for a plain attribute."""
    expr, key = parse(text), text.lower()
    if expr.references != {key} or expr.reads_clock:
        return lambda ad: evaluate(expr, ad)
    return lambda ad: item if isinstance(item := ad.lookup(key), int | str) else evaluate(expr, ad)


def _cell(value: Value) -> api.Cell:
    if value is UNDEFINED:
        return None
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return {"literal": unparse(value)}


def _names(ad: Ad) -> set[str]:
    """Return the names that select a slot: its own and its machine's, with or without domain."""
    full = {ad.string(attribute).lower() for attribute in ("Name", "Machine")} - {""}
    return full | {name.partition(".")[0] for name in full}


def _rank(value: Value) -> tuple[int, float, list[str]]:
    """Return a sort key: numbers, then strings with slot2 before slot10, then everything else."""
    if isinstance(value, int | float):
        return 0, value, []
    if isinstance(value, str):
        parts = re.split(r"(\d+)", value.lower())
        return 1, 0, [part.zfill(20) if part.isdigit() else part for part in parts]
    return 2, 0, []
