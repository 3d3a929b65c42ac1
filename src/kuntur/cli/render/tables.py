"""Tables for people to read."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, chain, islice, pairwise
from operator import call
from typing import TypeVar

from kuntur.cli.arguments.options import Arguments, Option
from kuntur.cli.render.sources import Source, plain
from kuntur.errors import KunturError
from kuntur.model.api import Cell

T = TypeVar("T")

WIDE = Option(
    "wide",
    "",
    "Print whole rows, as by default. -wide:N cuts them at N characters.",
    aliases=("w",),
)
# Rows are laid out and written this many at a time, so that a long listing starts at once.
CHUNK = 5000


class Column:
    """One column of a table: its heading, the expressions that it reads, and their format."""

    def __init__(
        self,
        heading: str,
        reads: str | Sequence[str] = (),
        render: Callable[..., str] = plain,
        width: int = 0,
        *,
        right: bool = False,
    ) -> None:
        """`render` gets the value of each expression in `reads`. `width` is the minimum width."""
        self.heading = heading
        self.reads = [reads] if isinstance(reads, str) else list(reads)
        self.render = render
        self.width = max(width, len(heading))
        self.right = right


def chunks(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, CHUNK)):
        yield chunk


def write(pieces: Iterable[str]) -> None:
    for chunk in chunks(pieces):
        sys.stdout.write("".join(chunk))


def write_lines(lines: Iterable[str], arguments: Arguments) -> None:
    """Write lines to standard output, cut to the width that -wide:N gives."""
    cut = next((use.letters for use in reversed(arguments.uses) if use.name == "wide"), "")
    if cut and not cut.isdecimal():
        raise KunturError(f"-wide:{cut} is not a width", "give a number, as in -wide:120")
    end = int(cut or 0) or None
    write(f"{line[:end]}\n" for line in lines)


def printable(text: str) -> str:
    """Replace control characters, so that users' text cannot break a row or affect the terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def _printable_row(texts: Iterable[str]) -> tuple[str, ...]:
    row = tuple(texts)
    return row if "".join(row).isprintable() else tuple(map(printable, row))


def rendered(columns: Sequence[Column], source: Source) -> Iterator[Iterable[str]]:
    """Yield a row for each ad, with the text of each column."""
    rows = source.rows([expression for column in columns for expression in column.reads])
    renders = [column.render for column in columns]
    if all(len(column.reads) == 1 for column in columns):  # Twice as quick, for long listings.
        return (map(call, renders, row) for row in rows)
    ends = accumulate((len(column.reads) for column in columns), initial=0)
    parts = [(f, slice(*span)) for f, span in zip(renders, pairwise(ends), strict=True)]
    return ([render(*row[span]) for render, span in parts] for row in rows)


def lay_out(
    columns: Sequence[Column], rows: Iterable[Iterable[str]], *, pad_last: bool = False
) -> Iterator[str]:
    """Yield the line of headings, then a line for each row. A column widens to fit its values."""
    widths = [column.width for column in columns]
    parts = chunks(map(_printable_row, rows))
    for count, part in enumerate(chain([next(parts, [])], parts)):
        for place, texts in enumerate(zip(*part, strict=True)):
            widths[place] = max(widths[place], *map(len, texts))
        if not (pad_last or columns[-1].right):
            widths[-1] = 0
        if count == 0:
            yield " ".join(c.heading.ljust(n) for c, n in zip(columns, widths, strict=True))
        line = " ".join(f"%{n if c.right else -n}s" for c, n in zip(columns, widths, strict=True))
        yield from (line % row for row in part)


def number(form: str, absent: str = "") -> Callable[[Cell], str]:
    return lambda cell: form % cell if isinstance(cell, int | float) else absent


def text_or(absent: str) -> Callable[[Cell], str]:
    return lambda cell: cell if isinstance(cell, str) and cell else absent


def duration(seconds: Cell) -> str:
    if not isinstance(seconds, int | float):
        return ""
    minutes, second = divmod(max(int(seconds), 0), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24}+{hours % 24:02}:{minute:02}:{second:02}"


def date(stamp: Cell) -> str:
    if not isinstance(stamp, int | float) or not 0 < stamp < 2**40:
        return ""
    return _minute(int(stamp) // 60)


@lru_cache(maxsize=256)
def _minute(count: int) -> str:
    then = time.localtime(count * 60)
    return f"{then.tm_mon:2}/{then.tm_mday:<2} {then.tm_hour:02}:{then.tm_min:02}"
