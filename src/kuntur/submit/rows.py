"""How the rows of an item list split into the values of variables."""

import re
from collections.abc import Callable

from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt

UNIT_SEPARATOR = "\x1f"  # Where a row has it, nothing else separates values.
VARIABLE = r"(?a)[A-Za-z_][\w.]*"
SPLIT_AT_A_BLANK = "is split at a blank; `from table(csv)` splits only at commas"
TABLE_OPTIONS = "csv, standard, header=none, sep=tab or sep=CHARACTER"


class Layout:
    """With no `separator`, commas, spaces and tabs all separate values."""

    def __init__(self, separator: str = "", *, has_heading: bool = False) -> None:
        self.separator = separator
        self.has_heading = has_heading

    def splitter(self, count: int) -> Callable[[str], list[str]]:
        """Splits a row into `count` values at most, or into all that it has if `count` is 0."""
        pattern = re.compile(r"[ \t]++,?[ \t]*+|,[ \t]*+")

        def split(row: str) -> list[str]:
            if UNIT_SEPARATOR in row:
                return [value.strip(" \t") for value in row.split(UNIT_SEPARATOR)]
            if self.separator:
                return self._cells(row, count)
            return [row] if count == 1 else pattern.split(row, maxsplit=max(count - 1, 0))

        return split

    def _cells(self, row: str, count: int) -> list[str]:
        import csv

        try:
            cells = next(csv.reader([row], delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise KunturError(f"cannot read the row {excerpt(row)}: {error}", "mend it") from None
        while len(cells) > count and not cells[-1].strip():
            cells.pop()
        if 0 < count < len(cells):
            cells[count - 1 :] = [self.separator.join(cells[count - 1 :])]
        return [cell.strip(" \t") for cell in cells]


def table_layout(options: str) -> Layout:
    """`options` is what stands in the parentheses of `from table(...)`."""
    layout = Layout(",", has_heading=True)
    for option in filter(None, "".join(options.split()).split(",")):
        if option.lower() in ("csv", "standard"):
            layout = Layout("," if option.lower() == "csv" else "")
        elif option.lower() in ("header=0", "header=none"):
            layout.has_heading = option.endswith("0")
        elif option.lower() == "sep=tab":
            layout.separator = "\t"
        elif option[:-1].lower() == "sep=" and option[-1] != '"':
            layout.separator = option[-1]
        else:
            raise KunturError(f"table has no option {excerpt(option)}", f"write {TABLE_OPTIONS}")
    return layout


def headings(row: str, layout: Layout) -> list[str]:
    names = layout.splitter(0)(row)
    for name in names:
        if not re.fullmatch(VARIABLE, name):
            fix = "start the file with a row of names, each of letters, digits and _"
            if separator := re.search(r"[;|\t]", name):
                fix = "write table(sep={})".format(separator[0].replace("\t", "tab"))
            raise KunturError(f"the heading {excerpt(name)} cannot be a variable's name", fix)
    return names


def columns(
    names: list[str], items: list[str], layout: Layout, warn: Callable[[str], None]
) -> list[list[str]]:
    """Each variable's value in each item. The last variable takes the rest of the row."""
    split = layout.splitter(len(names))
    if items and list(map(str.lower, split(items[0]))) == list(map(str.lower, names)):
        warn("the first row looks like a heading but makes a job; `from [1:]` leaves it out")
    if items and re.fullmatch(r"sep=.?", items[0]):
        warn("the first row is a spreadsheet's `sep=` mark but makes a job; delete it")
    if comment := next((item for item in items if item.startswith("#")), None):
        warn(f"the row {excerpt(comment)} makes a job, since a list of items has no comments")
    if len(names) < 2 and not layout.separator:
        return [items] * len(names)
    found = [list[str]() for _ in names]
    doubts: dict[str, str] = {}
    for item in items:
        values = split(item)
        if len(values) < len(names) or '"' in item or "," in values[-1]:
            doubts.setdefault(_doubt(item, values, len(names), layout), item)
            values += [""] * (len(names) - len(values))
        for column, value in zip(found, values, strict=False):
            column.append(value)
    if SPLIT_AT_A_BLANK in doubts and any(item.count(",") != len(names) - 1 for item in items):
        del doubts[SPLIT_AT_A_BLANK]  # This is no CSV file.
    for doubt, item in doubts.items():
        if doubt:
            warn(f"the row {excerpt(item)} {doubt}")
    return found


def _doubt(item: str, values: list[str], count: int, layout: Layout) -> str:
    """How a row may have been misread, if at all."""
    if len(values) < count:
        between = repr(layout.separator) if layout.separator else "commas, spaces and tabs"
        return f"has too few values, so some are empty; they are separated only by {between}"
    if layout.separator:
        return "has a quote that its line does not close" if item.count('"') % 2 else ""
    if any(value.count('"') % 2 for value in values):
        return "is split inside its quotes; they group only with `from table(csv)`"
    if values[-1].endswith(","):
        return "ends with a comma, which stays in its last value"
    return SPLIT_AT_A_BLANK if "," in values[-1] else ""
