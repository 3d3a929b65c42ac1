"""Where a queue statement's items come from, and how a row splits into values."""

import re
from collections.abc import Callable, Iterable, Iterator

from kuntur.errors import KunturError
from kuntur.macros import Statement, check_typography
from kuntur.macros.syntax import excerpt
from kuntur.submit.context import Context
from kuntur.submit.words import split_words

UNIT_SEPARATOR = "\x1f"  # Where a row has it, nothing else separates values.
WORD = r"[^ \t\n,]+"


def words(source: str, statement: Statement) -> list[str]:
    """The items after `in`, or the patterns after `matching`."""
    lines = _inline(source, statement) if source.startswith("(") else [source]
    return [word for line in lines for word in re.findall(WORD, line)]


def rows(source: str, statement: Statement, context: Context) -> list[str]:
    """The items after `from`."""
    files = context.files
    lines: Iterable[str]
    if source.startswith("("):
        lines = _inline(source, statement)
    elif source.endswith("|"):
        lines = _continued(run_command(source[:-1], context).split("\n"))
    elif files.exists(files.absolute(source)) or not (found := _instead_of_list(source, context)):
        lines = _continued(_checked(files.read(source, "item list"), source))
    else:
        return found
    # A spreadsheet saves an empty row as its commas.
    return [line.strip(" \t") for line in lines if line.strip(" \t,")]


def matches(patterns: list[str], kind: str, context: Context) -> list[str]:
    """`kind` is "files", "dirs" or "any"."""
    paths = dict.fromkeys(path for pattern in patterns for path in context.files.glob(pattern))
    return [path for path in paths if kind == "any" or path.endswith("/") == (kind == "dirs")]


def run_command(command: str, context: Context) -> str:
    """The output of a program whose words are quoted as in `arguments`. No shell is involved."""
    command = command.strip()
    quoted = len(command) > 1 and command[0] == command[-1] == '"'
    argv = split_words(command[1:-1].replace('""', '"')) if quoted else command.split()
    if not argv:
        raise KunturError("the command to run is missing", "name a program before the |")
    if "|" in argv and not quoted:
        raise KunturError("no shell runs this command, so it has no pipes", "put it in a script")
    return context.files.run(argv)


def columns(names: list[str], items: list[str], warn: Callable[[str], None]) -> list[list[str]]:
    """Each variable's value in each item. The last variable takes the rest of the row."""
    if items and [value.lower() for value in _splitter(len(names))(items[0])] == [
        name.lower() for name in names
    ]:
        warn("the first row looks like a heading but makes a job; `from [1:]` leaves it out")
    if len(names) < 2:
        return [items] * len(names)
    split, found = _splitter(len(names)), [list[str]() for _ in names]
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
    if short:
        cause = f"the row {excerpt(short)} has too few values for {', '.join(names)}"
        warn(f"{cause}, so some are empty; only commas, spaces and tabs separate values")
    if quoted:
        cause = f"the row {excerpt(quoted)} is split inside its quotes, which do not group"
        warn(f"{cause}; only the last variable's value may have blanks or commas")
    return found


def _splitter(count: int) -> Callable[[str], list[str]]:
    separator = re.compile(r"[ \t]++,?[ \t]*+|,[ \t]*+")

    def split(row: str) -> list[str]:
        if UNIT_SEPARATOR in row:
            return [value.strip(" \t") for value in row.split(UNIT_SEPARATOR)]
        return separator.split(row, maxsplit=count - 1) if count > 1 else [row]

    return split


def _instead_of_list(source: str, context: Context) -> list[str]:
    """What `from` makes of a name that is no file's."""
    if re.match(r"(?i)table[\s(]", source):
        fix = "name the columns and skip the heading: queue a, b from [1:] FILE"
        raise KunturError("`from table` is not built yet", fix)
    return matches([source], "files", context) if re.search(r"[*?[]", source) else []


def _checked(text: str, name: str) -> list[str]:
    lines = text.split("\n")
    for number, line in enumerate([] if text.isascii() else lines, start=1):
        try:
            check_typography(line, f"{name}:{number}")
        except KunturError as error:
            error.fix += f"; if it is meant, read the list with `from cat {name} |`"
            raise
    return lines


def _inline(text: str, statement: Statement) -> Iterable[str]:
    return [text[1:-1]] if text.endswith(")") else _continued(_until_closed(text[1:], statement))


def _until_closed(first: str, statement: Statement) -> Iterator[str]:
    yield first
    name, _, start = statement.where.rpartition(":")
    number = int(start)
    while (line := statement.take_line()) is not None:
        number += 1
        if line.lstrip().startswith(")"):
            return
        if not line.lstrip().startswith("#"):
            check_typography(line, f"{name}:{number}")
            yield line
    raise KunturError("the list of items is never closed", "end it with ) on a line of its own")


def _continued(lines: Iterable[str]) -> Iterator[str]:
    """As in a submit file, a backslash at the end of a line joins the next one to it."""
    pieces = []
    for line in lines:
        line = line.strip(" \t")
        if line.endswith("\\"):
            pieces.append(line[:-1])
        else:
            yield "".join([*pieces, line]) if pieces else line
            pieces.clear()
    yield "".join(pieces)
