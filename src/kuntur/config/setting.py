"""The class `Setting`, and the functions that parse each kind of value."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Generic, TypeVar

from kuntur.errors import KunturError
from kuntur.macros.conditions import TRUTHS
from kuntur.macros.functions import evaluate_number, evaluate_text
from kuntur.macros.syntax import excerpt
from kuntur.macros.words import read_arguments, read_environment, split_words

if TYPE_CHECKING:
    from kuntur.classad import Expr
    from kuntur.model.attributes import Kind

T = TypeVar("T")

LARGEST = 10**15
LONGEST_SECONDS = (1 << 32) - 1  # 136 years.
MAX_HOST_LETTERS = 253


class Setting(Generic[T]):
    """The declaration of a setting: its name, parser, default and description.

    A name with `<name>`, or `<n>` for a number, declares a family of settings. `parse` raises
    KunturError or ValueError for a bad value.
    """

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
            return part if "<n>" not in self.name or re.fullmatch("[0-9]{1,9}", part) else ""
        return ""


def string(text: str) -> str:
    return text


def verbatim(text: str) -> str:
    """Keep lines with their macros unexpanded. The code that runs them expands the macros."""
    return text


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _within(text: str, least: float, most: float) -> float:
    if not least <= (value := evaluate_number(text)) <= most:
        side, bound = ("less", least) if value < least else ("more", most)
        raise KunturError(f"{excerpt(text)} is {side} than {bound:,}")
    return value


def integer(text: str) -> int:
    return int(_within(text, -LARGEST, LARGEST))


def number(text: str) -> float:
    return float(_within(text, -LARGEST, LARGEST))


def count(text: str) -> int:
    return int(_within(text, 0, LARGEST))


def between(least: int, most: int) -> Callable[[str], int]:
    return _named(f"{least} to {most}", lambda text: int(_within(text, least, most)))


def duration(text: str) -> float:
    """Parse a number of seconds that is small enough for a timer. It may be 0."""
    return float(_within(text, 0, LONGEST_SECONDS))


def seconds(text: str) -> float:
    if not (value := duration(text)):
        raise KunturError(f"{text} is not more than 0")
    return value


def one_of(*known: str, also: str = "") -> Callable[[str], str]:
    """Make a parser for one of some words, in any letter case.

    `also` lists other spellings, which are accepted but not shown in messages.
    """
    spellings = {word.lower(): word for word in (*known, *also.split())}

    def parse(text: str) -> str:
        if text.lower() not in spellings:
            cause = f"{excerpt(text)} is not one of its values"
            raise KunturError(cause, f"write one of {', '.join(known)}")
        return spellings[text.lower()]

    return _named(", ".join(known), parse)


def command(text: str) -> str:
    """Check a command line, in which single quotes group words."""
    split_words(text)
    return text


def arguments(text: str) -> str:
    read_arguments(text)
    return text


def environment(text: str) -> str:
    read_environment(text)
    return text


def host(text: str) -> str:
    """The name of a host or a domain, which goes into ads and addresses."""
    if len(text) > MAX_HOST_LETTERS or " " in text or not text.isprintable():
        fix = f"write one word of at most {MAX_HOST_LETTERS} letters, such as head.example.org"
        raise KunturError(f"{excerpt(text)} is not a host's name", fix)
    return text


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


def attribute(name: str, kinds: "Mapping[str, Kind] | None" = None) -> Callable[[str], "Expr"]:
    """An expression that becomes the attribute `name`, by default of the machine."""

    def parse(text: str) -> "Expr":
        from kuntur.model.attributes import MACHINE, check_value

        check_value(name, parsed := expression(text), kinds or MACHINE)
        return parsed

    return _named("expression", parse)


def attributes(text: str) -> str:
    """Check that the text consists of `Name = expression` lines."""
    if text:
        from kuntur.classad import parse_ad

        parse_ad(text)
    return text


def optional(parse: Callable[[str], T]) -> Callable[[str], T | None]:
    return _named(parse.__name__, lambda text: parse(text) if text else None)


def _named(name: str, parse: Callable[[str], T]) -> Callable[[str], T]:
    parse.__name__ = name  # The reference page shows this.
    return parse
