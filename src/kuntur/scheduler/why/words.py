"""What an explanation is, and small pieces of its wording."""

from collections.abc import Iterable
from typing import NamedTuple

from kuntur.model.api import Cause

UNITS = (("d", 86400), ("h", 3600), ("min", 60))
NAMES_SHOWN = 3


class Explanation(NamedTuple):
    cause: Cause
    lines: list[str]
    fix: str


def span(seconds: float) -> str:
    unit, size = next((pair for pair in UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{max(seconds, 0) / size:,.0f} {unit}"


def counted(count: float, noun: str) -> str:
    return f"{count:,g} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str]) -> str:
    names = list(names)
    shown, rest = names[:NAMES_SHOWN], len(names) - NAMES_SHOWN
    if rest > 0:
        shown.append(f"{rest:,} more")
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
