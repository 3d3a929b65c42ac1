"""Reads one attribute of an ad as a value of a given type. Keys are in lower case."""

from collections.abc import Iterable
from typing import NamedTuple

from kuntur.classad.context import evaluate
from kuntur.classad.tree import Expr
from kuntur.classad.values import Scope, Value, as_number


def value(scope: Scope, key: str, now: float = 0) -> Value | None:
    """An attribute's value, or None if the ad lacks it."""
    item = scope.lookup(key)
    return evaluate(item, scope, now=now) if isinstance(item, Expr) else item


def number(scope: Scope, key: str, now: float = 0) -> float | None:
    found = scope.lookup(key)  # Not through `value`: this is the scheduler's commonest call.
    if isinstance(found, Expr):
        found = evaluate(found, scope, now=now)
    return None if found is None else as_number(found)


def whole_number(scope: Scope, key: str, now: float = 0) -> int | None:
    found = number(scope, key, now)
    return None if found is None else int(found)


def string(scope: Scope, key: str, now: float = 0) -> str:
    found = value(scope, key, now)
    return found if isinstance(found, str) else ""


def names(scope: Scope, key: str) -> list[str]:
    """An attribute that lists names, with commas or spaces between them."""
    return [] if scope.lookup(key) is None else string(scope, key).replace(",", " ").split()


def all_reads(scope: Scope, keys: Iterable[str]) -> tuple[set[str], bool]:
    """Return `keys` with every name that they lead to, and whether any reads the clock."""
    seen = set(keys)
    pending, clock = list(seen), False
    while pending:
        item = scope.lookup(pending.pop())
        if isinstance(item, Expr):
            clock = clock or item.reads_clock
            pending += item.references - seen
            seen |= item.references
    return seen, clock


class Layers(NamedTuple):
    """Several ads that are read as one. An attribute comes from the first that has it."""

    scopes: tuple[Scope, ...]

    def lookup(self, key: str) -> Value | Expr | None:
        for scope in self.scopes:
            if (item := scope.lookup(key)) is not None:
                return item
        return None
