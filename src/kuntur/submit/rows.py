"""How the rows of an item list split into the values of variables."""

import re
from collections.abc import Callable

from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt

UNIT_SEPARATOR = "\x1f"  # Where a row has it, nothing else separates values.
VARIABLE = r"(?a)[A-Za-z_][\w.]*"
TABLE_OPTIONS = "csv, standard, header=none or sep=CHARACTER"


class Layout:
    """With no `separator`, commas, spaces and tabs all separate values."""

    def __init__(self, separator: str = "", *, has_heading: bool = False) -> None:
        self.separator = separator
        self.has_heading = has_heading

    def splitter(self, count: int) -> Callable[[str], list[str]]:
        """Splits a row into `count` values at most, or into all that it has if `count` is 0."""
        own = rf"(?<![ \t])[ \t]*+{re.escape(self.separator)}[ \t]*+"
        pattern = re.compile(own if self.separator else r"[ \t]++,?[ \t]*+|,[ \t]*+")

        def split(row: str) -> list[str]:
            if UNIT_SEPARATOR in row:
                return [value.strip(" \t") for value in row.split(UNIT_SEPARATOR)]
            return [row] if count == 1 else pattern.split(row, maxsplit=max(count - 1, 0))

        return split


def table_layout(options: str) -> Layout:
    """`options` is what stands in the parentheses of `from table(...)`."""
    layout = Layout(",", has_heading=True)
    for option in filter(None, "".join(options.split()).split(",")):
        if option.lower() in ("csv", "standard"):
            layout = Layout("," if option.lower() == "csv" else "")
        elif option.lower() in ("header=0", "header=none"):
            layout.has_heading = option.endswith("0")
        elif option[:-1].lower() == "sep=":
            layout.separator = option[-1]
        else:
            raise KunturError(f"table has no option {excerpt(option)}", f"write {TABLE_OPTIONS}")
    return layout


def headings(row: str, layout: Layout) -> list[str]:
    names = layout.splitter(0)(row)
    for name in names:
        if not re.fullmatch(VARIABLE, name):
            fix = "rename the column with letters, digits and _"
            if separator := re.search(r"[;|\t]", name):
                how = "standard, header=0" if separator[0] == "\t" else f"sep={separator[0]}"
                fix = f"if {separator[0]!r} separates the columns, write table({how})"
            raise KunturError(f"the heading {excerpt(name)} cannot be a variable's name", fix)
    return names


def columns(
    names: list[str], items: list[str], layout: Layout, warn: Callable[[str], None]
) -> list[list[str]]:
    """Each variable's value in each item. The last variable takes the rest of the row."""
    split = layout.splitter(len(names))
    if items and list(map(str.lower, split(items[0]))) == list(map(str.lower, names)):
        warn("the first row looks like a heading but makes a job; `from [1:]` leaves it out")
    if len(names) < 2:
        return [items] * len(names)
    found = [list[str]() for _ in names]
    short = quoted = None
    for item in items:
        values = split(item)
        if len(values) < len(names):
            short = short or item
            values += [""] * (len(names) - len(values))
        if '"' in item and any(value.count('"') % 2 for value in values):
            quoted = quoted or item
        for column, value in zip(found, values, strict=False):
            column.append(value)
    between = repr(layout.separator) if layout.separator else "commas, spaces and tabs"
    if short:
        cause = f"the row {excerpt(short)} has too few values for {', '.join(names)}"
        warn(f"{cause}, so some are empty; values are separated only by {between}")
    if quoted:
        cause = f"the row {excerpt(quoted)} is split inside its quotes, which do not group"
        warn(f"{cause}; only the last variable's value may hold {between}")
    return found
