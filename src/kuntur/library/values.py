"""Converts Python values to ClassAd values, and back."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from numbers import Integral, Real
from typing import Any

from kuntur.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    Ad,
    Expr,
    RelTime,
    Value,
    from_old,
    parse,
    unparse,
)
from kuntur.errors import KunturError


@dataclass(frozen=True)
class Expression:
    """A ClassAd expression, written as in a submit file, where a plain `str` would be a string."""

    text: str

    def __post_init__(self) -> None:
        from_old(self.text)

    def __str__(self) -> str:
        return self.text


def to_classad(value: object) -> Value | Expr:
    """Convert a Python value to a ClassAd value or expression."""
    match value:
        case None:
            return UNDEFINED
        case Expression(text):
            return parse(text, old=True)
        case bool():
            return value
        case Integral():
            return parse(str(int(value)))  # The parser knows how large a number may be.
        case timedelta():
            return round(value.total_seconds())
        case Real():
            return float(value)
        case str() | os.PathLike():
            return os.fsdecode(value)
        case Mapping():
            return Ad({str(name): to_classad(item) for name, item in value.items()})
        case list() | tuple():
            return parse(f"{{{', '.join(unparse(to_classad(item)) for item in value)}}}")
    fix = "give a number, string, bool, timedelta, list or dict, None or a kuntur.Expression"
    raise KunturError(f"an attribute cannot hold a {type(value).__name__}", fix)


def as_written(value: object) -> str:
    """Format a value as the text that follows `+Name =` in a submit file."""
    return unparse(to_classad(value if isinstance(value, str) else _writable(value)), old=True)


def _writable(value: object) -> object:
    """Replace each string that ends in a backslash with an expression for the same string.

    In a submit file, only the last string of a line can end in a backslash.
    """
    match value:
        case str() | os.PathLike() if (text := os.fsdecode(value)).endswith("\\"):
            return Expression(f"substr({unparse(text + '.', old=True)}, 0, -1)")
        case Mapping():
            return {name: _writable(item) for name, item in value.items()}
        case list() | tuple():
            return list(map(_writable, value))
    return value


def to_python(value: Value) -> Any:
    """Convert a ClassAd value to a Python value. Both undefined and error become None."""
    match value:
        case list():
            return list(map(to_python, value))
        case Ad():
            return {name: to_python(value.value(name)) for name in value}
        case AbsTime():
            return datetime.fromtimestamp(value.seconds, timezone(timedelta(seconds=value.offset)))
        case RelTime():
            return timedelta(seconds=value.seconds)
    return None if value is UNDEFINED or value is ERROR else value
