"""How the rows of an item list split into the values of variables."""

import re
from collections.abc import Callable, Iterator

from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt

UNIT_SEPARATOR = "\x1f"  # Where a row has it, nothing else separates values.
VARIABLE = r"(?a)[A-Za-z_][\w.]*"
NUMBER = re.compile(r"[-+]?(?:\d++[.,]?\d*+|\.\d+)(?:[eE][-+]?\d+)?")
SAMPLE_ROWS = 30  # A table's heading is among so many rows, and they show the form of the rest.
SPLIT_AT_A_BLANK = "is split at a blank; `from table(csv)` splits only at commas"
TABLE_OPTIONS = "csv, standard, header=none, sep=tab or sep=CHARACTER"


class Layout:
    """The format of an item list: its separator, and whether it has a heading.

    With no `separator` it is a plain list, in which commas, spaces and tabs separate values.
    """

    def __init__(self, separator: str = "", *, has_heading: bool = False) -> None:
        self.separator = separator
        self.has_heading = has_heading
        self.any_separator = True  # Until the user names one.


def splitter(count: int) -> Callable[[str], list[str]]:
    """Return a function that splits a row into at most `count` values. 0 means no limit."""
    pattern = re.compile(r"[ \t]++,?[ \t]*+|,[ \t]*+")

    def split(row: str) -> list[str]:
        if UNIT_SEPARATOR in row:
            return [value.strip(" \t") for value in row.split(UNIT_SEPARATOR)]
        return [row] if count == 1 else pattern.split(row, maxsplit=max(count - 1, 0))

    return split


def table_layout(options: str) -> Layout:
    """Read the options in the parentheses of `from table(...)`."""
    layout = Layout(",", has_heading=True)
    for option in filter(None, "".join(options.split()).split(",")):
        if option.lower() in ("csv", "standard"):
            layout = Layout("," if option.lower() == "csv" else "")
        elif option.lower() in ("header=0", "header=none"):
            layout.has_heading = option.endswith("0")
        elif option.lower() == "sep=tab":
            layout.separator, layout.any_separator = "\t", False
        elif option[:-1].lower() == "sep=" and option[-1] != '"':
            layout.separator, layout.any_separator = option[-1], False
        else:
            raise KunturError(f"table has no option {excerpt(option)}", f"write {TABLE_OPTIONS}")
    return layout


def column_name(heading: str) -> str:
    """The variable for a heading: `Learning rate` gives `Learning_rate`, and `+Site` `MY.Site`."""
    if re.fullmatch(r"\+?[\w.]+", heading):
        return heading.replace("+", "MY.")
    return re.sub(r"\W+", "_", heading).strip("_")


def columns(names: list[str], items: list[str], warn: Callable[[str], None]) -> list[list[str]]:
    """Each variable's value in each item. The last variable takes the rest of the row."""
    split = splitter(len(names))
    for warning in _list_warnings(names, items) if items else ():
        warn(warning)
    if len(names) < 2:
        return [items] * len(names)
    found = [list[str]() for _ in names]
    warnings: dict[str, str] = {}
    for item in items:
        values = split(item)
        if len(values) < len(names) or '"' in item or "," in values[-1]:
            warnings.setdefault(_row_warning(item, values, len(names)), item)
            values += [""] * (len(names) - len(values))
        for column, value in zip(found, values, strict=False):
            column.append(value)
    if SPLIT_AT_A_BLANK in warnings and any(item.count(",") != len(names) - 1 for item in items):
        del warnings[SPLIT_AT_A_BLANK]  # This is no CSV file.
    for warning, item in warnings.items():
        if warning:
            warn(f"the row {excerpt(item)} {warning}")
    return found


def _list_warnings(names: list[str], items: list[str]) -> Iterator[str]:
    """Warn if a plain list looks like a CSV file, or has rows that are not meant as jobs."""
    first, *below = map(splitter(len(names)), sample := items[:SAMPLE_ROWS])
    if [value.lower() for value in first] == [name.lower() for name in names] or (
        len(below) > 2 and _is_above_numbers(first, below)
    ):
        yield (
            f"the row {excerpt(items[0])} looks like a heading but makes a job; "
            "`from [1:]` leaves it out"
        )
    if re.fullmatch(r"sep=.?", items[0]):
        yield "the first row is a spreadsheet's `sep=` mark but makes a job; delete it"
    if comment := next((item for item in items if item.startswith("#")), None):
        yield f"the row {excerpt(comment)} makes a job, since a list of items has no comments"
    if below and re.match(r"(?i)(grand )?totals?:?([\s,;]|$)", items[-1]):
        yield f"the row {excerpt(items[-1])} looks like a total but makes a job"
    count = len(names) - 1
    forms = {
        "has semicolons, which do not separate values": r"[^;,\s]*;[ \t][^,]*" if count else "",
        "has quotes, which stay in its values": r'"[^"]*"(?:[,;] ?"[^"]*")+',
        "ends with a separator, which stays in its value": "" if count else r".*[,;]",
        "has more values than there are variables, so the last takes the rest": (
            rf"(?:[^,\s']*,[ \t]*){{{count + 1}}}[^,]+" if count else ""
        ),
    }
    for warning, form in forms.items():
        if below and form and all(re.fullmatch(form, item) for item in sample):
            yield f"the row {excerpt(items[0])} {warning}; for a CSV file, write `from table(csv)`"


def _is_above_numbers(first: list[str], below: list[list[str]]) -> bool:
    return not any(map(NUMBER.fullmatch, first)) and any(
        all(n < len(row) and NUMBER.fullmatch(row[n]) for row in below)
        for n in range(len(first) if len(first) > 1 else 0)
    )


def _row_warning(item: str, values: list[str], count: int) -> str:
    """Return a warning if the row may have been split wrongly, or else ""."""
    if len(values) < count:
        return "has too few values, so some are empty; only commas, spaces and tabs separate them"
    if any(value.count('"') % 2 for value in values):
        return "is split inside its quotes; they group only with `from table(csv)`"
    if values[-1].endswith(","):
        return "ends with a comma, which stays in its last value"
    return SPLIT_AT_A_BLANK if "," in values[-1] else ""
