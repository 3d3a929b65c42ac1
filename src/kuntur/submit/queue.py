"""The queue statement: `queue [COUNT] [VARIABLES] [in|from|matching [SLICE] ITEMS]`."""

import re
from collections.abc import Callable, Iterable, Iterator

from kuntur.classad import ClassAdSyntaxError, evaluate, parse
from kuntur.errors import KunturError
from kuntur.submit.context import Context
from kuntur.submit.words import split_words

FORMS = "write `queue N`, `queue X in (a, b)`, `queue X, Y from FILE` or `queue X matching *.dat`"
UNIT_SEPARATOR = "\x1f"  # Where a row has it, nothing else separates values.

_KEYWORD = re.compile(r"(?<![^\s,])(in|from|matching)(?![^\s(\[])", re.IGNORECASE)
_QUALIFIER = re.compile(r"(files|dirs|any)(?![^\s(\[])", re.IGNORECASE)
_SLICE = re.compile(r"\[([-+\d\s]*+(?::[^\]]*)?)\](?![^\s(])")
_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_ITEM = re.compile(r"[^ \t,]+")
_SEPARATOR = re.compile(r"[ \t]++,?[ \t]*+|,[ \t]*+")

TakeLine = Callable[[], str | None]


class Queue:
    """`count` jobs for each item. `rows` numbers the items as they were before any slice."""

    def __init__(self, count: int, names: list[str], items: list[str], rows: range) -> None:
        self.count = count
        self.names = names
        self.items = items
        self.rows = rows

    @property
    def jobs(self) -> int:
        return self.count * len(self.rows)

    def values(self, warn: Callable[[str], None]) -> dict[str, list[str]]:
        """Each variable's value in each item. The last variable takes the rest of the row."""
        if len(self.names) < 2:
            return dict.fromkeys(self.names, self.items)
        columns: list[list[str]] = [[] for _ in self.names]
        short = None
        for item in self.items:
            fields = _fields(item, len(columns))
            if len(fields) < len(columns):
                short = short or item
                fields += [""] * (len(columns) - len(fields))
            for column, field in zip(columns, fields, strict=False):
                column.append(field)
        if short:
            cause = f"the row {short!r} has too few values for {', '.join(self.names)}"
            warn(f"{cause}, so some are empty; only commas, spaces and tabs separate values")
        if [column[0].lower() for column in columns] == [name.lower() for name in self.names]:
            warn("the first row looks like a heading but makes a job; `from [1:]` leaves it out")
        return dict(zip(self.names, columns, strict=True))


def read_queue(text: str, take_line: TakeLine, context: Context) -> Queue:
    """`text` is what follows the word `queue`, with its macros expanded."""
    keyword = _KEYWORD.search(text)
    if not keyword:
        return Queue(_count(text), [], [], range(1))
    count, names = _count_and_names(text[: keyword.start()])
    mode, rest = keyword[1].lower(), text[keyword.end() :].strip()
    chosen, rest = _slice(rest)
    kind = "any"
    if mode == "matching" and (qualifier := _QUALIFIER.match(rest)):
        kind, rest = qualifier[1].lower(), rest[qualifier.end() :].strip()
        if chosen is None:
            chosen, rest = _slice(rest)
    if mode == "from":
        items = _rows(rest, take_line, context)
    else:
        lines = _inline(rest, take_line) if rest.startswith("(") else [rest]
        items = [item for line in lines for item in _ITEM.findall(line)]
    if mode == "matching":
        items = _matches(items, kind, context)
    chosen = chosen or slice(None)
    return Queue(count, names or ["Item"], items[chosen], range(len(items))[chosen])


def _count(text: str) -> int:
    if not text.strip():
        return 1
    try:
        count = evaluate(parse(text, old=True))
    except ClassAdSyntaxError:
        count = -1
    if not isinstance(count, int | float) or not 0 <= count < float("inf"):
        raise KunturError(f"{text.strip()!r} after queue is not a number of jobs", FORMS)
    return int(count)


def _count_and_names(text: str) -> tuple[int, list[str]]:
    words = list(_ITEM.finditer(text))
    first = len(words)
    while first and _NAME.fullmatch(words[first - 1][0]):
        first -= 1
    names = [word[0] for word in words[first:]]
    if len({name.lower() for name in names}) < len(names):
        raise KunturError(f"a variable is named twice in {', '.join(names)}", "rename one")
    return _count(text[: words[first - 1].end()] if first else ""), names


def _slice(text: str) -> tuple[slice | None, str]:
    match = _SLICE.match(text)
    if not match:
        return None, text
    fix = "write [start:end] or [start:end:step], with a step above 0"
    try:
        bounds = [int(bound) if bound.strip() else None for bound in match[1].split(":")]
    except ValueError:
        bounds = []
    if len(bounds) == 1 and bounds[0] is not None:
        bounds.append(bounds[0] + 1 or None)
    if len(bounds) not in (2, 3) or any(step is not None and step < 1 for step in bounds[2:]):
        raise KunturError(f"{match[0]} is not a slice", fix)
    return slice(*bounds), text[match.end() :].strip()


def _inline(text: str, take_line: TakeLine) -> Iterator[str]:
    if text.endswith(")"):
        yield text[1:-1]
        return
    yield text[1:]
    while (line := take_line()) is not None:
        if line.lstrip().startswith(")"):
            return
        if not line.lstrip().startswith("#"):
            yield line
    raise KunturError("the list of items is never closed", "end it with ) on a line of its own")


def _rows(source: str, take_line: TakeLine, context: Context) -> list[str]:
    lines: Iterable[str]
    if source.startswith("("):
        lines = _inline(source, take_line)
    elif source.endswith("|"):
        lines = run_command(source[:-1], context).split("\n")
    elif source:
        lines = context.files.read(source, "item list").split("\n")
    else:
        raise KunturError("nothing follows `from`", FORMS)
    # A spreadsheet saves an empty row as its commas.
    return [line.strip(" \t") for line in lines if line.strip(" \t,")]


def run_command(command: str, context: Context) -> str:
    """The output of a program whose words are quoted as in `arguments`. No shell is involved."""
    command = command.strip()
    quoted = len(command) > 1 and command[0] == command[-1] == '"'
    words = split_words(command[1:-1].replace('""', '"')) if quoted else command.split()
    if not words:
        raise KunturError("the command to run is missing", "name a program before the |")
    return context.files.run(words)


def _matches(patterns: list[str], kind: str, context: Context) -> list[str]:
    paths = dict.fromkeys(path for pattern in patterns for path in context.files.glob(pattern))
    return [path for path in paths if kind == "any" or path.endswith("/") == (kind == "dirs")]


def _fields(row: str, count: int) -> list[str]:
    if UNIT_SEPARATOR in row:
        return [field.strip(" \t") for field in row.split(UNIT_SEPARATOR)]
    return _SEPARATOR.split(row, maxsplit=count - 1)
