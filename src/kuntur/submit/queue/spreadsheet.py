"""Reads the table of `queue from table`, in the forms in which spreadsheets save one."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.macros import check_typography
from kuntur.macros.syntax import excerpt
from kuntur.submit.queue.items import Source
from kuntur.submit.queue.odd_rows import odd_rows
from kuntur.submit.queue.rows import NUMBER, SAMPLE_ROWS, Layout, column_name

SEPARATORS = ",;\t|"
BLANKS = " \t\u00a0"


class Row(NamedTuple):
    """A row of a table: the index of its first line, its text, and its cells."""

    line: int
    text: str
    cells: list[str]


class Table(NamedTuple):
    """A table that has been read. `chosen` has the indexes of the rows that make jobs."""

    headings: list[str]
    rows: list[Row]  # Each has a cell for each heading.
    chosen: range


class TableReader:
    """Reads a CSV table, and finds its separator and its heading."""

    def __init__(self, source: Source, warn: Callable[[str], None]) -> None:
        self._source = source
        self._lines = source.lines
        self._warn = warn

    def read(
        self, layout: Layout, names: list[str], chosen: slice | None, is_used: Callable[[str], bool]
    ) -> Table:
        """Read the table. `names` are the variables that the queue statement names.

        `is_used` says whether the submit file reads a variable. It helps to tell the heading from a
        title above it.
        """
        separators = SEPARATORS if layout.any_separator else layout.separator
        if mark := re.fullmatch(r'(?i)"?sep=(.)"?[,;\t]*', "".join(self._lines[:1])):
            separators, self._lines = mark[1], ["", *self._lines[1:]]
        samples = {one: list(islice(self._rows(one), SAMPLE_ROWS)) for one in separators}
        if layout.has_heading and any(samples.values()):
            separator, start = _find_heading(samples, is_used)
            rows = list(self._rows(separator, checked=True))
            for title in rows[:start]:
                self._warn_about_row(title, "is above the heading, so it makes no job")
            headings = self._headings(rows[start], is_used)
            rows = rows[start + 1 :]
        else:
            headings = names or ["Item"]
            separator = self._separator(samples, len(headings))
            rows = list(self._rows(separator, checked=True))
        self._fit(rows, headings, separator, layout.has_heading)
        table = self._choose(headings, rows, chosen, layout.has_heading)
        self._check_typography()
        return table

    def _rows(self, separator: str, *, checked: bool = False) -> Iterator[Row]:
        """The rows that are not empty."""
        lines = (f"{line}\n" for line in self._lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        start = 0
        try:
            for cells in reader:
                text = "\n".join(self._lines[start : reader.line_num])
                if checked and '"' in text:
                    cells = [_as_typed(cell, text) for cell in cells]
                else:
                    cells = [cell.strip(BLANKS) for cell in cells]
                if any(cells):
                    yield Row(start, text, cells)
                start = reader.line_num
        except csv.Error as error:
            if checked:
                fix = 'put double quotes around the whole cell, and write "" for each inside it'
                cause = f"cannot read the row {excerpt(self._lines[start])}: {error}"
                raise KunturError(cause, fix, self._source.where(start)) from None

    def _separator(self, samples: dict[str, list[Row]], count: int) -> str:
        """Choose the first separator that gives most rows `count` cells, if there is no heading."""
        fits = {one: sum(len(row.cells) == count for row in samples[one]) for one in samples}
        best, *others = [one for one in fits if count == 1 or fits[one] == max(fits.values())]
        if others and count > 1 and fits[best]:
            warning = f"is split at {best!r}, not at {others[0]!r}; table(csv,sep=...) chooses"
            self._warn_about_row(samples[best][0], warning)
        return best

    def _headings(self, row: Row, is_used: Callable[[str], bool]) -> list[str]:
        headings, where = list(row.cells), self._source.where(row.line)
        if number := next((cell for cell in headings if NUMBER.fullmatch(cell)), None):
            fix = "start with a row of names, or name the columns: queue a, b from table(csv) FILE"
            raise KunturError(f"the heading {excerpt(number)} is a number", fix, where)
        parts = re.split(r"[\s,;|]+", row.text.strip())
        if not any(map(is_used, headings)) and len(headings) == 1 and any(map(is_used, parts)):
            fix = "save it with commas between the cells, or name the separator: table(sep=;)"
            raise KunturError(f"the heading {excerpt(row.text)} is only one cell", fix, where)
        return headings

    def _fit(self, rows: list[Row], headings: list[str], separator: str, has_heading: bool) -> None:
        """Give each row a cell for each heading."""
        count = len(headings)
        odd: dict[str, Row] = {}
        for row in [row for row in rows if len(row.cells) != count]:
            cells = row.cells
            while len(cells) > count and not cells[-1]:
                cells.pop()
            if len(cells) < count:
                if any(headings[len(cells) :]):
                    odd.setdefault("has too few cells, so the last are empty", row)
                cells += [""] * (count - len(cells))
            elif len(cells) > count and has_heading:
                cause = f"the row {excerpt(row.text)} has more cells than the heading's {count}"
                fix = f"put double quotes around a cell with {separator!r} in it, or add a heading"
                raise KunturError(cause, fix, self._source.where(row.line))
            elif len(cells) > count:
                odd.setdefault("has too many cells, so the last variable takes the rest", row)
                cells[count - 1 :] = [separator.join(cells[count - 1 :])]
        for warning, row in odd.items():
            self._warn_about_row(row, warning)

    def _choose(
        self, headings: list[str], rows: list[Row], chosen: slice | None, has_heading: bool
    ) -> Table:
        """Choose the rows that make jobs, and leave out those that surely hold totals or units.

        With a slice, the user has chosen the rows, so no more are left out.
        """
        numbers = range(len(rows))[chosen or slice(None)]
        left_out = set()
        for index, what, is_sure in odd_rows(headings, [row.cells for row in rows], has_heading):
            if is_sure and chosen is None:
                left_out.add(index)
                self._warn_about_row(
                    rows[index], f"{what}, so it makes no job; `from table [:]` keeps it"
                )
            elif index in numbers:
                self._warn_about_row(rows[index], f"{what}, but makes a job")
        if left_out:
            rows = [row for index, row in enumerate(rows) if index not in left_out]
            numbers = range(len(rows))
        return Table(headings, rows, numbers)

    def _check_typography(self) -> None:
        try:
            for number, line in enumerate(self._lines):
                if not line.isascii():
                    check_typography(line, self._source.where(number))
        except KunturError as error:
            self._warn(f"{error.where}: {error.cause}; inside a cell, it is kept")

    def _warn_about_row(self, row: Row, text: str) -> None:
        self._warn(f"{self._source.where(row.line)}: the row {excerpt(row.text)} {text}")


def _as_typed(cell: str, row: str) -> str:
    """Strip the blanks around a cell unless it is quoted, and refuse a misplaced quote.

    The `csv` module skips such a quote, and then returns a cell that the row does not have.
    """
    bare = cell.strip(BLANKS)
    for text in (cell, bare):
        if '"{}"'.format(text.replace('"', '""')) in row:
            return text
    if "\n" in cell or bare not in row:
        raise csv.Error("a cell starts with a double quote, and does not end with one")
    return bare


def _find_heading(samples: dict[str, list[Row]], is_used: Callable[[str], bool]) -> tuple[str, int]:
    """The separator, and the number of the row that names most of the variables in use.
    Among equals it is the first row that is as wide as those below it."""

    def score(rows: Sequence[Row], index: int) -> tuple[int, bool, bool, int]:
        cells, below = rows[index].cells, rows[index + 1 :]
        alike = sum(len(row.cells) == len(cells) for row in below)
        is_wide = sum(map(bool, cells)) > 1 or not cells[0]
        used = sum(map(is_used, {column_name(cell): cell for cell in cells if cell}.values()))
        fits = 2 * alike >= len(below) and (bool(below) or not index)
        return used, is_wide and fits, fits, -index

    places = [(one, index) for one, rows in samples.items() for index in range(len(rows))]
    return max(places, key=lambda place: score(samples[place[0]], place[1]))
