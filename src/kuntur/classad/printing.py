"""Prints values and expressions as text, with the same spacing as HTCondor."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kuntur.classad.parser import KEYWORDS, WORD_OPERATORS, parse
from kuntur.classad.quoting import quote, quote_old
from kuntur.classad.tree import Expr
from kuntur.classad.typed import parse_typed
from kuntur.classad.values import AbsTime, Ad, RelTime, Special, Value

_NOT_FINITE = {"inf": 'real("INF")', "-inf": 'real("-INF")', "nan": 'real("NaN")'}


def date_text(moment: AbsTime) -> str:
    fields = time.gmtime(moment.seconds + moment.offset)
    hours, minutes = divmod(abs(moment.offset) // 60, 60)
    zone = f"{'+' if moment.offset > 0 else '-'}{hours:02}:{minutes:02}"
    return f"{fields.tm_year:04}{time.strftime('-%m-%dT%H:%M:%S', fields)}{zone}"


def clock_fields(seconds: float) -> tuple[int, int, int, float]:
    """Split the absolute value of `seconds` into days, hours, minutes and seconds."""
    minutes, rest = divmod(abs(seconds), 60)
    hours, minutes = divmod(int(minutes), 60)
    return *divmod(hours, 24), minutes, rest


def duration_text(length: RelTime) -> str:
    days, hours, minutes, seconds = clock_fields(round(length.seconds, 3))
    text = f"{days}+{hours:02}:{minutes:02}:{seconds:02g}"
    if not days:
        text = text.removeprefix("0+").removeprefix("00:")
        text = text if hours else text.removeprefix("00:")
    return "-" * (length.seconds < 0) + text


class Style:
    """One way to write strings, reals and operators."""

    def __init__(
        self,
        string: Callable[[str, str], str],
        real: Callable[[float], str],
        spellings: Mapping[str, str],
    ) -> None:
        self._string = string
        self._real = real
        self._spellings = spellings

    def item(self, item: Value | Expr) -> str:
        """Return the text of a value or an expression."""
        if isinstance(item, str):
            return self._string(item, '"')
        if isinstance(item, int):
            return ("true" if item else "false") if type(item) is bool else str(int(item))
        if isinstance(item, float):
            return _NOT_FINITE.get(str(item)) or self._real(item)
        if isinstance(item, Expr):
            return self.expression(item)
        if isinstance(item, Special):
            return item.value
        if isinstance(item, AbsTime):
            return f'absTime("{date_text(item)}")'
        if isinstance(item, RelTime):
            return f'relTime("{duration_text(item)}")'
        if isinstance(item, Ad):
            return self._ad(item, [self.item(each) for each in item.values()])
        return self._list([self.item(each) for each in item])

    def expression(self, expr: Expr) -> str:
        parts = [self.expression(part) for part in expr.parts]
        if expr.kind == "select" and expr.parts[0].kind == "literal":
            parts[0] += " "  # Or the dot would join the number before it.
        return _LAYOUTS[expr.kind](self, expr.label, parts)

    def _name(self, name: str) -> str:
        key = name.lower()
        plain = name.isascii() and name.isidentifier()
        if plain and key not in KEYWORDS and key not in WORD_OPERATORS:
            return name
        return self._string(name, "'")

    def _list(self, parts: list[str]) -> str:
        return "{ " + ",".join(parts) + " }"

    def _ad(self, names: Iterable[str], parts: list[str]) -> str:
        pairs = [f"{self._name(name)} = {part}" for name, part in zip(names, parts, strict=True)]
        return "[ " + "; ".join(pairs) + " ]"

    def _chain(self, signs: Iterable[str], parts: list[str]) -> str:
        pairs = zip(signs, parts[1:], strict=True)
        return parts[0] + "".join(f" {self._spellings.get(s, s)} {part}" for s, part in pairs)


_LAYOUTS: dict[str, Callable[[Style, Any, list[str]], str]] = {
    "literal": lambda style, value, _: style.item(value),
    "name": lambda style, name, _: style._name(name),
    "absolute": lambda style, name, _: "." + style._name(name),
    "select": lambda style, name, parts: f"{parts[0]}.{style._name(name)}",
    "subscript": lambda style, _, parts: f"{parts[0]}[{parts[1]}]",
    "group": lambda style, _, parts: f"({parts[0]})",
    "unary": lambda style, sign, parts: f" {sign}{parts[0]}",
    "chain": Style._chain,
    "fallback": lambda style, sign, parts: f"{parts[0]} {sign} {parts[1]}",
    "choice": lambda style, _, parts: f"{parts[0]} ? {parts[1]} : {parts[2]}",
    "call": lambda style, name, parts: f"{style._name(name)}({','.join(parts)})",
    "list": lambda style, _, parts: style._list(parts),
    "ad": Style._ad,
}


def _shortest(real: float) -> str:
    return repr(real).upper()


# These two differ only in backslashes, so most stored text is in both syntaxes at once.
NEW = Style(quote, _shortest, {})
OLD = Style(quote_old, _shortest, {})
# What the language's own string() and unparse() give.
FORMAL = Style(
    quote,
    lambda real: f"{real:.15E}" if real else str(real),
    {sign: word for word, sign in WORD_OPERATORS.items()},
)


def unparse(item: Value | Expr, *, old: bool = False) -> str:
    if type(item) is int:
        return str(item)
    if type(item) is Expr and (not old or "\\" not in item.text):
        return item.text
    return (OLD if old else NEW).item(item)


def to_old(text: str) -> str:
    """Convert an expression from the new syntax to the old one."""
    return OLD.expression(parse(text)) if "\\" in text else text


def from_old(text: str) -> str:
    """Convert what a person typed to the new syntax, with the checks of `parse_typed`."""
    return parse_typed(text, old=True).text
