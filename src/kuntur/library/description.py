"""Keywords as submit commands, and Python's items as a queue statement."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from numbers import Real
from typing import TypeAlias

from kuntur import config
from kuntur.config.settings.site import MAX_JOBS_PER_SUBMISSION
from kuntur.errors import KunturError
from kuntur.library.values import Expression, as_written
from kuntur.macros import Definition
from kuntur.macros.syntax import excerpt, is_name
from kuntur.submit.files import is_unicode
from kuntur.submit.queue import Queue
from kuntur.submit.rows import Layout
from kuntur.submit.words import literal

Word: TypeAlias = str | float | os.PathLike[str] | timedelta | Expression
Setting: TypeAlias = Word | Sequence[Word] | Mapping[str, Word] | None
Item: TypeAlias = Word | Mapping[str, Setting]

QUOTED = "_in_quotes"  # Ends the name of a variable's twin, whose quotes are doubled.
_MACRO = re.compile(r"\$\(([\w.]+)\)")


class Description:
    """The lines and the queue that the arguments of `Pool.submit` stand for."""

    def __init__(self, items: Iterable[Item] | None, count: int | None) -> None:
        self.says_how_many = items is not None or count is not None
        count = 1 if count is None else count
        if not isinstance(count, int) or count < 0:
            raise KunturError(f"count={count!r} is not a number of jobs", "give a whole number")
        self.definitions: list[Definition] = []
        self._count = count
        self._has_items = items is not None
        self._columns = {} if items is None else _columns(items)

    def add(self, name: str, value: Setting) -> None:
        if value is not None:
            text = _setting(name, value, self._in_quotes)
            self.definitions.append(Definition(macro_name(name), text, f"keyword {name}"))

    def add_attribute(self, name: str, value: object) -> None:
        self.add(f"MY.{name}", as_written(value))

    def queue(self) -> Queue:
        if not self._has_items:
            return Queue(self._count, [], [], range(1), Layout())
        values = list(self._columns.values()) or [[]]
        names = list(self._columns) or ["Item"]
        queue = Queue(self._count, names, values[0], range(len(values[0])), Layout())
        queue.values = values
        return queue

    def _in_quotes(self, word: str) -> str:
        """A word of a list stays one word, whatever the items put into it."""
        return _MACRO.sub(self._twin, _doubled(word))

    def _twin(self, macro: re.Match[str]) -> str:
        name = next((name for name in self._columns if name.lower() == macro[1].lower()), "")
        values = self._columns.get(name, [])
        if (doubled := list(map(_doubled, values))) == values:
            return macro[0]
        self._columns[name + QUOTED] = doubled
        return f"$({name}{QUOTED})"


def _columns(items: Iterable[Item]) -> dict[str, list[str]]:
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        cause = f"items is one {type(items).__name__}, not a series of items"
        raise KunturError(cause, "give a list or another iterable, with an item for each job")
    columns: dict[str, list[str]] = {}
    most = config.load()[MAX_JOBS_PER_SUBMISSION]  # With one more, the submission is refused.
    for number, item in enumerate(islice(items, most + 1)):
        row = _row(item)
        if not number:
            columns = {name: [] for name in row}
        if not row or row.keys() != columns.keys():
            cause = f"item {number} has the keys {list(row)}, and the first has {list(columns)}"
            raise KunturError(cause, "give every item the same keys, and at least one")
        for name, value in row.items():
            text = "" if value is None else _setting(name, value, _doubled)
            # $$( would be filled in from the slot.
            columns[name].append(literal(text.replace("$$(", "$$(DOLLARDOLLAR)(")))
    return {macro_name(name): values for name, values in columns.items()}


def _row(item: object) -> Mapping[str, Setting]:
    if isinstance(item, Mapping):
        return item
    if isinstance(item, tuple) and hasattr(item, "_asdict"):
        return dict(item._asdict())
    if isinstance(item, tuple | list):
        fix = 'give each item as a dict, such as {"size": 3, "seed": 1} for $(size) and $(seed)'
        raise KunturError(f"the values of the item {excerpt(repr(item))} have no names", fix)
    return {"Item": _word("an item", item)}


def macro_name(name: str) -> str:
    spelt = re.sub(r"^\+", "MY.", str(name))
    if not is_name(spelt):
        raise KunturError(f"{name!r} cannot be a name", "use only letters, digits, _ and .")
    return spelt


def _setting(name: str, value: object, in_quotes: Callable[[str], str]) -> str:
    key = str(name).lower()
    if key == "environment" and isinstance(value, Mapping):
        words = [f"{variable}={_word(name, text)}" for variable, text in value.items()]
    elif isinstance(value, list | tuple):
        words = [_word(name, word) for word in value]
    else:
        return _word(name, value)
    if key in ("arguments", "environment"):
        return '"{}"'.format(" ".join(f"'{in_quotes(word)}'" for word in words))
    if split := next((word for word in words if "," in word), None):
        raise KunturError(f"{split!r} has a comma, where {name} would split it", "rename it")
    return ", ".join(words)


def _doubled(text: str) -> str:
    return text.replace("'", "''").replace('"', '""')


def _word(name: str, value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case timedelta():
            return str(round(value.total_seconds()))
        case Real() | Expression():
            return str(value)
        case str() | os.PathLike():
            text = os.fsdecode(value)
            if "\0" in text or not is_unicode(text):
                cause = f"{name} has {excerpt(repr(text))}, which is not UTF-8 text without NUL"
                raise KunturError(cause, "pass it in a file")
            return text
    fix = "give a string, a number, a bool, a path or a timedelta, or a list of those"
    raise KunturError(f"{name} cannot be a {type(value).__name__}", fix)
