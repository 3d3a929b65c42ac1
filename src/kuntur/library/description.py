"""Converts the arguments of `Pool.submit`: keywords to submit commands, and items to a queue."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import TypeAlias

from kuntur import config
from kuntur.config.settings.site import MAX_JOBS_PER_SUBMISSION
from kuntur.errors import KunturError
from kuntur.library import frames
from kuntur.library.values import Expression, as_written
from kuntur.macros import Definition
from kuntur.macros.syntax import excerpt, is_name
from kuntur.model.limits import check_submission
from kuntur.submit.files import is_unicode
from kuntur.submit.queue.statement import Queue, table_queue

Word: TypeAlias = str | float | os.PathLike[str] | timedelta | date | Expression
Setting: TypeAlias = Word | Sequence[Word] | Mapping[str, Word] | None
Item: TypeAlias = Word | Mapping[str, Setting]

Items: TypeAlias = Iterable[Item] | Mapping[str, Iterable[Setting]] | frames.Frame

STREAMS = ("input", "output", "error", "log")


class Description:
    """The lines and the queue that the arguments of `Pool.submit` stand for."""

    def __init__(self, items: Items | None, count: int | None, *, are_data: bool = True) -> None:
        """If `are_data` is false, macros in the items are expanded, as HTCondor's bindings do."""
        self.says_how_many = items is not None or count is not None
        count = 1 if count is None else count
        if not isinstance(count, int) or count < 0:
            raise KunturError(f"count={count!r} is not a number of jobs", "give a whole number")
        self.definitions: list[Definition] = []
        self._count = count
        self._has_items = items is not None
        self._are_data = are_data
        table = frames.columns(items)
        self._is_table = table is not None
        if table is not None:
            self._columns = {name: [_cell(name, cell) for cell in table[name]] for name in table}
        else:
            self._columns = {} if items is None else _columns(items)

    def add(self, name: str, value: Setting) -> None:
        if value is not None:
            text = _setting(name, value)
            self.definitions.append(Definition(macro_name(name), text, f"keyword {name}"))

    def add_attribute(self, name: str, value: object) -> None:
        self.add(f"MY.{name}", as_written(value))

    def queue(self) -> Queue:
        if not self._has_items:
            return Queue(self._count, [], [], range(1))
        values = list(self._columns.values()) or [[]]
        names = list(self._columns) or ["Item"]
        queue = table_queue(self._count, names, values, values[0], range(len(values[0])))
        queue.is_data = self._are_data
        if not self._is_table:
            queue.commands = [name for name in queue.names if not self._is_only_a_macro(name)]
        return queue

    def _is_only_a_macro(self, key: str) -> bool:
        """Whether an item's key only defines a macro, and does not set the command of its name.

        That is so if a keyword sets the command, or if the key names a file that is passed to the
        program, as in `arguments=["-o", "$(output)"]`.
        """
        key = key.lower()
        return any(
            line.name.lower() == key or (key in STREAMS and f"({key})" in line.text.lower())
            for line in self.definitions
        )


def _columns(items: object) -> dict[str, list[str]]:
    """Convert a series of items to a column of text for each key."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        cause = f"items is one {type(items).__name__}, not a series of items"
        raise KunturError(cause, "give a list or another iterable, with an item for each job")
    columns: dict[str, list[str]] = {}
    most = config.load()[MAX_JOBS_PER_SUBMISSION]
    for number, item in enumerate(items):
        check_submission(number + 1, most)
        row = _row(frames.plain(item))
        if not number:
            columns = {name: [] for name in row}
        if not row or row.keys() != columns.keys():
            cause = f"item {number} has the keys {list(row)}, and the first has {list(columns)}"
            raise KunturError(cause, "give every item the same keys, and at least one")
        for name, value in row.items():
            columns[name].append(_cell(name, value))
    return {str(name): values for name, values in columns.items()}


def _cell(name: str, value: object) -> str:
    value = frames.plain(value)
    return "" if value is None else _setting(name, value)


def _row(item: object) -> Mapping[str, Setting]:
    if isinstance(item, Mapping):
        return item
    if isinstance(item, tuple) and hasattr(item, "_asdict"):
        return dict(item._asdict())
    if isinstance(item, tuple | list):
        fix = 'give each item as a dict, such as {"size": 3, "seed": 1} for $(size) and $(seed)'
        raise KunturError(f"the values of the item {excerpt(repr(item))} have no names", fix)
    return {"Item": "" if item is None else _word("an item", item)}


def macro_name(name: str) -> str:
    spelled = re.sub(r"^\+", "MY.", str(name))
    if not is_name(spelled):
        raise KunturError(f"{name!r} cannot be a name", "use only letters, digits, _ and .")
    return spelled


def _setting(name: str, value: object) -> str:
    """Format a keyword's value as the text of a submit command."""
    key = str(name).lower()
    value = frames.unwrapped(value)
    if key == "environment" and isinstance(value, Mapping):
        words = [f"{variable}={_word(name, text)}" for variable, text in value.items()]
    elif isinstance(value, list | tuple):
        words = [_word(name, word) for word in value]
    else:
        return _word(name, value)
    if key in ("arguments", "environment"):
        return '"{}"'.format(" ".join(f"'{_doubled(word)}'" for word in words))
    if split := next((word for word in words if "," in word), None):
        raise KunturError(f"{split!r} has a comma, where {name} would split it", "rename it")
    return ", ".join(words)


def _doubled(text: str) -> str:
    return text.replace("'", "''").replace('"', '""')


def _word(name: str, value: object) -> str:
    """Convert a Python value to the text of the submit command `name`."""
    match value := frames.unwrapped(value):
        case bool():
            return str(value).lower()
        case timedelta():
            return str(round(value.total_seconds()))
        case date() | time():
            return value.isoformat()
        case Real() | Decimal() | Expression():
            return str(value)
        case str() | os.PathLike():
            text = os.fsdecode(value)
            if "\0" in text or not is_unicode(text):
                cause = f"{name} has {excerpt(repr(text))}, which is not UTF-8 text without NUL"
                raise KunturError(cause, "pass it in a file")
            return text
    fix = "give a string, a number, a bool, a path, a date or a timedelta, or a list of those"
    raise KunturError(f"{name} cannot be a {type(value).__name__}", fix)
