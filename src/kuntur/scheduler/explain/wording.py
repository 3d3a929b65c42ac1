"""What an explanation is, and small pieces of its wording."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from kuntur.model.api import Cause

UNITS = (("d", 86400), ("h", 3600), ("min", 60))
SIZES = ((2**20, "TiB"), (2**10, "GiB"), (1, "MiB"))
NAMES_SHOWN = 3


class Explanation(NamedTuple):
    """Why a job is in its state: the cause as data, the lines to show, and what to do."""

    cause: Cause
    lines: list[str]
    fix: str


def span(seconds: float) -> str:
    """Format a duration, such as "5 min"."""
    unit, size = next((pair for pair in UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{max(seconds, 0) / size:,.0f} {unit}"


def counted(count: float, noun: str) -> str:
    return f"{count:,g} {noun}{'' if count == 1 else 's'}"


def amount(count: float, kind: str, rounding: Callable[[float], int]) -> str:
    """Format an amount of a resource. Memory is given in MiB, and disk in KiB."""
    if kind not in ("memory", "disk"):
        noun = {"cpus": "core", "gpus": "GPU"}.get(kind)
        return counted(count, noun) if noun else f"{count:,g} {kind}"
    mib = count / 1024 if kind == "disk" else count
    size, unit = next(pair for pair in SIZES if mib >= pair[0] or pair[1] == "MiB")
    return f"{rounding(mib / size * 10) / 10:,g} {unit}"


def some(names: Iterable[str]) -> str:
    """Join the first few names, as in "a, b, c and 4 more"."""
    names = list(names)
    shown, rest = names[:NAMES_SHOWN], len(names) - NAMES_SHOWN
    if rest > 0:
        shown.append(f"{rest:,} more")
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
