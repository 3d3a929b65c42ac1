"""Reads a queue statement's items from the submit file, another file, a program or a pattern."""

import re
from collections.abc import Iterable, Iterator

from kuntur.errors import KunturError
from kuntur.macros import Statement, check_typography
from kuntur.submit.context import Context
from kuntur.submit.words import split_words

MAX_LINES = 30_000_000  # Ten million items, and extra for blank lines and slices.
WORD = r"[^ \t\n,]+"


class Source:
    """The lines of a table, with the file name and line number at which they start."""

    def __init__(self, lines: list[str], name: str, first: int = 1) -> None:
        self.lines = lines
        self._name = name
        self._first = first

    def where(self, index: int) -> str:
        return f"{self._name}:{self._first + index}"


def words(source: str, statement: Statement) -> list[str]:
    """The items after `in`, or the patterns after `matching`."""
    lines = _continued(_inline(source, statement)) if source.startswith("(") else [source]
    return [word for line in lines for word in re.findall(WORD, line)]


def rows(source: str, statement: Statement, context: Context) -> list[str]:
    """The items after `from`."""
    lines: Iterable[str]
    if source.startswith("("):
        lines = _inline(source, statement)
    elif source.endswith("|"):
        lines = _lines(run_command(source[:-1], context))
    elif _is_pattern(source, context) and (found := matches([source], "files", context)):
        return found
    else:
        lines = _checked(context.files.read(source, "item list"), source)
    # A spreadsheet saves an empty row as its separators.
    return [line for line in _continued(lines) if line.strip(" \t,;")]


def table_source(source: str, statement: Statement, context: Context) -> Source:
    """The lines after `from table`. A backslash at the end of one is a part of its last cell."""
    if source.startswith("("):
        name, _, first = statement.where.rpartition(":")
        return Source(list(_inline(source, statement, blank_comments=True)), name, int(first))
    if source.endswith("|"):
        return Source(_lines(run_command(source[:-1], context)), f"the output of {source[:-1]}")
    return Source(_lines(context.files.read(source, "table")), source)


def matches(patterns: list[str], kind: str, context: Context) -> list[str]:
    """Return the paths that match the patterns. `kind` is "files", "dirs" or "any"."""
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


def _is_pattern(source: str, context: Context) -> bool:
    files = context.files
    return bool(re.search(r"[*?[]", source)) and not files.exists(files.absolute(source))


def _lines(text: str) -> list[str]:
    if text.count("\n") > MAX_LINES:
        raise KunturError(f"the item list has more than {MAX_LINES:,} lines", "submit it in parts")
    return text.split("\n")


def _checked(text: str, name: str) -> list[str]:
    lines = _lines(text)
    for number, line in enumerate([] if text.isascii() else lines, start=1):
        try:
            check_typography(line, f"{name}:{number}")
        except KunturError as error:
            error.fix += f"; if it is meant, read the list with `from cat {name} |`"
            raise
    return lines


def _inline(text: str, statement: Statement, *, blank_comments: bool = False) -> Iterable[str]:
    """Return the lines of a list that is written in parentheses in the submit file.

    With `blank_comments`, a comment gives an empty line, so that lines keep their numbers.
    """
    return (
        [text[1:-1]] if text.endswith(")") else _until_closed(text[1:], statement, blank_comments)
    )


def _until_closed(first: str, statement: Statement, blank_comments: bool) -> Iterator[str]:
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
        elif blank_comments:
            yield ""
    raise KunturError("the list of items is never closed", "end it with ) on a line of its own")


def _continued(lines: Iterable[str]) -> Iterator[str]:
    """Join each line that ends in a backslash to the next one, as in a submit file."""
    pieces, blanks = [], " \t"
    for line in lines:
        line = line.strip(blanks)
        if line.endswith("\\"):
            pieces.append(line[:-1])
        else:
            yield "".join([*pieces, line]).strip(blanks) if pieces else line
            pieces.clear()
    yield "".join(pieces).strip(blanks)
