"""Prints selected values for scripts, with -autoformat and -format."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import chain

from kuntur.cli.arguments.options import Use
from kuntur.cli.arguments.selection import expression, is_attribute
from kuntur.cli.render.sources import Source, literal, plain
from kuntur.cli.render.tables import Column, chunks, date, duration, rendered
from kuntur.errors import KunturError
from kuntur.model.api import Cell

LETTERS = "jlhVro,tng"
_ESCAPE = r"\\([0-7]{1,3}|x[0-9A-Fa-f]{1,2}|[abfnrtv\\'\"?])"
_CONVERSION = r"%%|%([-+ #0]*)(\d{0,4})(\.\d{0,4})?(?:hh?|ll?|L)?([diouxXceEfFgGsvVrRTY])"
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


def field_texts(uses: list[Use], source: Source, *, jobs: bool) -> Iterator[str]:
    """Yield the output of the -autoformat and -format options, in chunks of many ads."""
    automatic = [use.letters for use in uses if use.name == "autoformat"]
    headed = any("h" in letters for letters in automatic)
    fields = [field for use in uses for field in _fields(use, headed=headed, jobs=jobs)]
    start, between, end = _separators(automatic[-1]) if automatic else ("", "", "")
    texts: Iterable[Iterable[str]]
    if all(field.render is plain for field in fields):
        rows = source.rows([field.reads[0] for field in fields])
        texts = chain.from_iterable(map(_plain, chunks(rows)))
    else:
        texts = rendered(fields, source)
    if headed:
        texts = _aligned([[field.heading for field in fields], *map(list, texts)])
    return (start + (end + start).join(part) + end for part in chunks(map(between.join, texts)))


def _plain(rows: list[list[Cell]]) -> Iterator[Iterable[str]]:
    """Convert rows to text column by column, which is fast for strings and whole numbers."""
    columns = zip(*rows, strict=True)
    texts = (map(str if {int, str}.issuperset(map(type, c)) else plain, c) for c in columns)
    return zip(*texts, strict=True)


def _aligned(rows: list[list[str]]) -> Iterator[Iterable[str]]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return (map(str.ljust, row, widths) for row in rows)


def _separators(letters: str) -> tuple[str, str, str]:
    """Return the text before a row, between its values, and after it. Later letters win."""
    start, after, before = "", "", " "
    for letter in letters:
        after = {",": ",", "n": "\n"}.get(letter, after)
        before = {"t": "\t", "g": ""}.get(letter, before)
        start = "\n" if letter == "g" else start
    return start, after + before, "\n"


def _fields(use: Use, *, headed: bool, jobs: bool) -> Iterator[Column]:
    """Yield the columns that one -autoformat or -format option prints."""
    if use.name == "format":
        yield _formatted(*use.values)
        return
    if unknown := "".join(sorted(set(use.letters) - set(LETTERS))):
        raise KunturError(f"-af has no letter {unknown}", f"use any of {LETTERS}")
    labelled = "l" in use.letters and not headed
    if jobs and "j" in use.letters:
        form = "{:>4}.{:<3}" if headed else "ID = {}.{}" if labelled else "{}.{}"
        yield Column(" ID", ("ClusterId", "ProcId"), form.format)
    for text in use.values:
        show: Callable[..., str]
        if "r" in use.letters or "o" in use.letters:
            reads, show = _as_written(text, "-af"), _written
        else:
            reads, show = expression(text, "-af"), literal if "V" in use.letters else plain
        yield Column(text, reads, _label(text, show) if labelled else show)


def _label(label: str, show: Callable[..., str]) -> Callable[[Cell], str]:
    return lambda cell: f"{label} = {show(cell)}"


def _as_written(text: str, where: str) -> str:
    """Return an expression that gives the unevaluated text of `text`, or "" if it is absent."""
    if is_attribute(text):
        return f"unparse({text})"
    from kuntur.classad import quote

    return quote(expression(text, where))


@lru_cache(maxsize=1024)
def _written(text: str) -> str:
    """Respell the result of the ClassAd function unparse() as -long would print it.

    The two differ in reals and in some operators.
    """
    if text.isdecimal() or not text:
        return text or "undefined"
    from kuntur.classad import parse, unparse

    return unparse(parse(text), old=True)


def _formatted(form: str, text: str) -> Column:
    """Make the column of one -format.

    If a value does not suit it, none of the format is printed.
    """
    form = re.sub(_ESCAPE, _unescape, form)
    checked = expression(text, "-format")
    conversions = [found for found in re.finditer(_CONVERSION, form) if found[4]]
    if not conversions:
        return Column(text, checked, lambda _: form.replace("%%", "%"))
    if len(conversions) > 1:
        fix = "give each value a -format of its own"
        raise KunturError(f"the format {form!r} converts more than one value", fix)
    [found] = conversions
    before, after = (
        part.replace("%%", "%") for part in (form[: found.start()], form[found.end() :])
    )
    reads, convert = _conversion(found, text, checked)

    def show(*cells: Cell) -> str:
        value = convert(*cells)
        return " " * int(found[2] or 0) if value is None else f"{before}{value}{after}"

    return Column(text, reads, show)


def _conversion(
    found: re.Match[str], text: str, checked: str
) -> tuple[list[str], Callable[..., str | None]]:
    """Return the expressions that a % conversion reads, and the function that formats them."""
    from kuntur.classad import format_value

    flags, width, precision, letter = found.groups("")
    pad = f"%{flags}{width}{precision}s".__mod__

    def of_string(cell: Cell, written: str = "") -> str | None:
        """An attribute that holds no string is printed as written: -format %s Requirements."""
        if written and not isinstance(cell, str):
            return pad(_written(written))
        return None if cell is None else pad(plain(cell))

    def of_number(cell: Cell) -> str | None:
        if not isinstance(cell, int | float):
            return None
        if letter in "TY":
            return pad(duration(cell).rjust(12) if letter == "T" else date(cell))
        return format_value(found[0], cell)

    if letter in "rR":
        return [_as_written(text, "-format")], lambda cell: pad(_written(cell))
    if letter in "vV":
        return [checked], lambda cell: pad(plain(cell) if letter == "v" else literal(cell))
    if letter == "s" and is_attribute(text):
        return [text, f'isString({text}) ? "" : unparse({text})'], of_string
    return [checked], of_string if letter == "s" else of_number


def _unescape(found: re.Match[str]) -> str:
    code = found[1]
    if code[0] == "x":
        return chr(int(code[1:], 16))
    return chr(int(code, 8)) if code.isdigit() else _CONTROLS.get(code, code)
