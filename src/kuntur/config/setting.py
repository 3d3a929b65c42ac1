"""What a setting is, and the kinds of value that one can have."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Generic, TypeVar

from kuntur.errors import KunturError
from kuntur.macros.conditions import TRUTHS
from kuntur.macros.functions import evaluate_number, evaluate_text
from kuntur.macros.syntax import excerpt

if TYPE_CHECKING:
    from kuntur.classad import Expr

T = TypeVar("T")


class Setting(Generic[T]):
    """A name with `<name>`, or `<n>` for a number, declares a family.
    `parse` raises KunturError or ValueError."""

    def __init__(self, name: str, parse: Callable[[str], T], default: str, help: str) -> None:
        self.name = name
        self.parse = parse
        self.default = default
        self.help = help
        self.prefix, bracket, rest = name.lower().partition("<")
        self.suffix = rest.partition(">")[2]
        self.is_family = bool(bracket)

    def member(self, name: str) -> str:
        """The part of `name` that stands for `<name>`, or nothing if it is not of this family."""
        key = name.lower()
        if self.is_family and key.startswith(self.prefix) and key.endswith(self.suffix):
            part = name[len(self.prefix) : len(name) - len(self.suffix)]
            return part if "<n>" not in self.name or (part.isascii() and part.isdigit()) else ""
        return ""


def string(text: str) -> str:
    return text


def verbatim(text: str) -> str:
    """Lines whose macros are left for whoever runs them to expand."""
    return text


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def integer(text: str) -> int:
    return int(evaluate_number(text))


def number(text: str) -> float:
    return float(evaluate_number(text))


def boolean(text: str) -> bool:
    if text.lower() in TRUTHS:
        return TRUTHS[text.lower()]
    value = evaluate_text(text, None)
    if not isinstance(value, int | float):
        raise KunturError(f"{excerpt(text)} is neither true nor false", "write true or false")
    return bool(value)


def expression(text: str) -> "Expr":
    from kuntur.classad import parse

    return parse(text, old=True)


def attributes(text: str) -> str:
    """`Name = expression` lines, once they are known to be that."""
    if text:
        from kuntur.classad import parse_ad

        parse_ad(text)
    return text


def optional(parse: Callable[[str], T]) -> Callable[[str], T | None]:
    def parse_unless_empty(text: str) -> T | None:
        return parse(text) if text else None

    parse_unless_empty.__name__ = parse.__name__  # The reference page shows this.
    return parse_unless_empty
