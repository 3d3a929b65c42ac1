"""The types of ClassAd values, and the class `Ad`."""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from enum import Enum
from functools import lru_cache
from typing import Final, Protocol, TypeAlias

import kuntur.classad as classad  # Ads hold expressions, and expressions make ads.
from kuntur.classad.syntax_errors import ClassAdSyntaxError
from kuntur.classad.tree import Expr


class Special(Enum):
    """The two values `undefined` and `error`."""

    UNDEFINED = "undefined"
    ERROR = "error"

    def __repr__(self) -> str:
        return self.name


UNDEFINED: Final = Special.UNDEFINED
ERROR: Final = Special.ERROR
LARGEST_NUMBER: Final = 10**18 - 1  # That the pool computes with. Sums of a few still fit 64 bits.


class AbsTime:
    """A point in time: seconds since 1970, and the time zone as seconds east of UTC."""

    __slots__ = ("offset", "seconds")

    def __init__(self, seconds: int, offset: int = 0) -> None:
        self.seconds = seconds
        self.offset = offset

    def __eq__(self, other: object) -> bool:
        return type(other) is AbsTime and (self.seconds, self.offset) == (
            other.seconds,
            other.offset,
        )

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"AbsTime({self.seconds}, {self.offset})"


class RelTime:
    """A length of time."""

    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def __eq__(self, other: object) -> bool:
        return type(other) is RelTime and self.seconds == other.seconds

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"RelTime({self.seconds})"


class Scope(Protocol):
    """Anything in which an expression can look up attributes."""

    def lookup(self, key: str) -> "Value | Expr | None":
        """The attribute whose name in lower case is `key`, or None."""


class Ad(MutableMapping[str, "Value | Expr"]):
    """A ClassAd: attributes by name, in any letter case. Names keep their latest spelling."""

    __slots__ = ("_items", "_names", "_shares_names", "_texts")

    def __init__(
        self, items: "Mapping[str, Value | Expr] | Iterable[tuple[str, Value | Expr]]" = ()
    ) -> None:
        self._names: dict[str, str] = {}
        self._shares_names = False
        self._items: dict[str, Value | Expr] = {}
        self._texts: dict[str, str] = {}  # As from_texts got them, until they are overwritten.
        if isinstance(items, Ad):
            self._names = items._names.copy()
            self._items = items._items.copy()
            self._texts = items._texts.copy()
        elif items:
            self.update(items)

    @staticmethod
    def from_texts(attributes: Mapping[str, str]) -> "Ad":
        """An ad of stored expressions, each parsed when it is first read."""
        ad = Ad()
        keys, ad._names = _keys_and_names(tuple(attributes))
        ad._shares_names = True
        ad._texts = dict(zip(keys, attributes.values(), strict=True))
        return ad

    def texts(self) -> dict[str, str]:
        return {
            name: self._texts[key] if key in self._texts else classad.unparse(self._items[key])
            for key, name in self._names.items()
        }

    def copy(self) -> "Ad":
        return Ad(self)

    def lookup(self, key: str) -> "Value | Expr | None":
        item = self._items.get(key)
        if item is None and key in self._texts:
            item = self._items[key] = classad.load(self._texts[key])
        return item

    def value(self, name: str, target: Scope | None = None) -> "Value":
        """Evaluate an attribute, with `target` as TARGET."""
        if (key := name.lower()) not in self._names:
            return UNDEFINED
        try:
            item = self.lookup(key)
            if isinstance(item, Expr) or item is None:
                return classad.evaluate(item, self, target)
            return item
        except ClassAdSyntaxError:
            return ERROR

    def string(self, name: str, default: str = "") -> str:
        value = self.value(name)
        return value if type(value) is str else default

    def integer(self, name: str, default: int = 0) -> int:
        value = self.value(name)
        return value if type(value) is int else default

    def boolean(self, name: str, default: bool = False) -> bool:
        value = self.value(name)
        return bool(value) if isinstance(value, int) else default

    def __getitem__(self, name: str) -> "Value | Expr":
        item = self.lookup(name.lower())
        if item is None:
            raise KeyError(name)
        return item

    def _own_names(self) -> dict[str, str]:
        if self._shares_names:
            self._names, self._shares_names = self._names.copy(), False
        return self._names

    def __setitem__(self, name: str, item: "Value | Expr") -> None:
        key = name.lower()
        self._own_names()[key] = name
        self._items[key] = item
        self._texts.pop(key, None)

    def __delitem__(self, name: str) -> None:
        key = name.lower()
        del self._own_names()[key]
        self._items.pop(key, None)
        self._texts.pop(key, None)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name.lower() in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names.values())

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return f"Ad.from_texts({self.texts()!r})"


@lru_cache(maxsize=64)
def _keys_and_names(names: tuple[str, ...]) -> tuple[list[str], dict[str, str]]:
    """Return the names in lower case, and their spellings. Cached: many ads have the same names."""
    keys = list(map(str.lower, names))
    return keys, dict(zip(keys, names, strict=True))


Value: TypeAlias = bool | int | float | str | list["Value"] | Ad | AbsTime | RelTime | Special


def is_true(value: Value) -> bool:
    """Whether a policy with this value holds: it is true, or a number other than zero."""
    return value is True or ((type(value) is int or type(value) is float) and value != 0)


def as_number(value: "Value | None") -> float | None:
    """The value as a number that can be stored and sent, or None. A boolean is 0 or 1."""
    if isinstance(value, (int, float)) and -LARGEST_NUMBER <= value <= LARGEST_NUMBER:
        return value + 0
    return None
