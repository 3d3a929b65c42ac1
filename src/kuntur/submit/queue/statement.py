"""The queue statement: `queue [COUNT] [VARIABLES] [in|from|matching [SLICE] ITEMS]`."""

import re
from collections.abc import Callable, Collection

from kuntur.errors import KunturError
from kuntur.macros import MacroTable, Statement
from kuntur.macros.functions import evaluate_number
from kuntur.macros.syntax import excerpt
from kuntur.submit.context import Context
from kuntur.submit.queue import items
from kuntur.submit.queue.rows import VARIABLE, Layout, column_name, splitter, table_layout

FORMS = "write `queue N`, `queue X in (a, b)`, `queue X, Y from FILE` or `queue X matching *.dat`"
PER_JOB = {"cluster", "clusterid", "process", "procid", "row", "itemindex", "step"}
QUEUE_LINE = re.compile(r"(?im)^[ \t]*queue(?![\w.])")


class Queue:
    """A parsed queue statement, which makes `count` jobs for each item.

    `rows` numbers the items as they were before any slice.
    """

    def __init__(self, count: int, names: list[str], items: list[str], rows: range) -> None:
        self.count = count
        self.names = names
        self.items = items
        self.rows = rows
        self.values: list[list[str]] | None = None  # Of each variable, if no row needs splitting.
        self.is_data = False  # Whether the values stay whole, and have no macros in them.
        self.commands: Collection[str] = names  # The variables that set a command of their name.
        self.headings: dict[str, str] = {}  # Further names of variables, all in lower case.

    @property
    def jobs(self) -> int:
        return self.count * len(self.rows)


def table_queue(
    count: int, headings: list[str], values: list[list[str]], items: list[str], rows: range
) -> Queue:
    """Make a queue from a table's columns. A column with no heading is named by its number."""
    names = [column_name(heading) or f"column{n}" for n, heading in enumerate(headings, start=1)]
    kept = [n for n, heading in enumerate(headings) if heading or any(values[n])]
    queue = Queue(count, _distinct([names[n] for n in kept]), items, rows)
    queue.values, queue.is_data = [values[n] for n in kept], True
    queue.commands = [name for name in names if name.lower().startswith("my.")]
    queue.headings = {headings[n].lower(): names[n].lower() for n in kept if headings[n]}
    return queue


def read_queue(text: str, statement: Statement, macros: MacroTable, context: Context) -> Queue:
    """Parse a queue statement and read its items. `text` follows `queue`, with macros expanded."""
    keyword = re.search(r"(?i)(?<![^\s,])(in|from|matching)(?![^\s(\[])", text)
    if not keyword:
        return Queue(_count(text), [], [], range(1))
    count, names = _count_and_names(text[: keyword.start()])
    mode, rest = keyword[1].lower(), text[keyword.end() :].strip()
    chosen, rest = _slice(rest)
    kind, layout = "any", Layout()
    if mode == "matching" and (word := re.match(r"(?i)(files|dirs|any)(?=[\s(\[])", rest)):
        kind, rest = word[1].lower(), rest[word.end() :].strip()
    elif mode == "from" and (word := re.match(r"(?i)table(?:\(([^)]*)\)|(?=[\s\[]))", rest)):
        layout, rest = table_layout(word[1] or ""), rest[word.end() :].strip()
    if chosen is None:
        chosen, rest = _slice(rest)
    if not rest:
        raise KunturError(f"no items follow `{mode}`", FORMS)
    if layout.separator:
        from kuntur.submit.queue.spreadsheet import TableReader

        reader = TableReader(items.table_source(rest, statement, context), context.warn)
        table = reader.read(layout, names, chosen, _is_used(names, macros))
        rows = [table.rows[index] for index in table.chosen]
        values = [[row.cells[n] for row in rows] for n in range(len(table.headings))]
        queue = table_queue(count, table.headings, values, [row.text for row in rows], table.chosen)
        _check_among(names, queue.names)
        queue.commands = [*queue.commands, *names]
        return queue
    found = items.rows(rest, statement, context) if mode == "from" else items.words(rest, statement)
    if mode == "matching":
        found = items.matches(found, kind, context)
    if layout.has_heading and found:
        headings = splitter(0)(found.pop(0))
        _check_among(names, headings)
        names = list(map(column_name, headings))
    chosen = chosen or slice(None)
    return Queue(count, _distinct(names or ["Item"]), found[chosen], range(len(found))[chosen])


def _is_used(names: list[str], macros: MacroTable) -> Callable[[str], bool]:
    """Return a test of whether the statement names a heading, or some line reads it as a macro.

    Built-in macros such as `$(Process)` need no column, so they do not count.
    """
    text = "\n".join(line.unresolved for line in macros if "$" in line.unresolved).lower()
    read = re.findall(r"\$\w*\((?=((?:[^$():,]|\([^$()]*\)){1,200})[:,)])", text)
    used = (set(read) - PER_JOB) | set(map(str.lower, names))
    return lambda heading: heading.lower() in used or column_name(heading).lower() in used


def _distinct(names: list[str]) -> list[str]:
    if len({name.lower() for name in names}) < len(names):
        raise KunturError(f"a variable is named twice in {excerpt(', '.join(names))}", "rename one")
    return names


def _check_among(names: list[str], headings: list[str]) -> None:
    """Refuse a variable of the statement that is not one of the table's headings."""
    for name in names:
        if name.lower() not in map(str.lower, headings):
            cause = f"the table has no column {name}, only {excerpt(', '.join(headings))}"
            raise KunturError(cause, "if its first row is not a heading, write table(csv)")


def _count(text: str) -> int:
    try:
        count = evaluate_number(text.strip() or "1")
    except KunturError:
        count = -1
    if count < 0:
        raise KunturError(f"{excerpt(text.strip())} after queue is not a number of jobs", FORMS)
    return int(count)


def _count_and_names(text: str) -> tuple[int, list[str]]:
    words = list(re.finditer(items.WORD, text))
    first = len(words)
    while first and re.fullmatch(VARIABLE, words[first - 1][0]):
        first -= 1
    names = [word[0] for word in words[first:]]
    return _count(text[: words[first - 1].end()] if first else ""), names


def _slice(text: str) -> tuple[slice | None, str]:
    """Split a leading slice from the text. As in HTCondor, [2] means [2:]."""
    match = re.match(r"\[([-+\d\s]*+(?::[^\]]*)?)\](?![^\s(])", text)
    if not match:
        return None, text
    try:
        bounds = [int(bound) if bound.strip() else None for bound in match[1].split(":")]
    except ValueError:
        bounds = []
    if not 0 < len(bounds) < 4 or any(step is not None and step < 1 for step in bounds[2:]):
        fix = "write [start:end] or [start:end:step], with a step above 0"
        raise KunturError(f"{excerpt(match[0])} is not a slice", fix)
    return slice(*[*bounds, None, None][:3]), text[match.end() :].strip()
