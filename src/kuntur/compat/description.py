"""The bindings' `Submit` class."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from itertools import chain, repeat
from typing import Any, Self

from kuntur import config
from kuntur.client.pool import Pool
from kuntur.config.settings.general import TRAILING_COMMENTS
from kuntur.dag import manager_job
from kuntur.dag.request import TAKES, Request
from kuntur.dag.starting import prepare
from kuntur.errors import KunturError
from kuntur.library import KunturWarning, submitting
from kuntur.library.description import Description, macro_name
from kuntur.macros import Definition, MacroTable, Reader
from kuntur.model.api import NewCluster
from kuntur.submit.files import Files
from kuntur.submit.queue.rows import VARIABLE, splitter
from kuntur.text import decode

NAME = "the Submit object"
_QUEUE = re.compile(r"\s*queue(?![\w.])", re.IGNORECASE)

_HAS_ITEMS = re.compile(r"(?<![^\s,])(in|from|matching)\b", re.IGNORECASE)


class Submit(MutableMapping[str, str]):
    """A submit description: its commands as a mapping, and the text from `queue` on."""

    _trims_items = True

    def __init__(self, input: str | Mapping[str, Any] | None = None, **kwargs: Any) -> None:
        self._lines: dict[str, Definition] = {}
        self._rest = ""
        if isinstance(input, str):
            self._parse(decode(input.encode(errors="surrogatepass"), NAME))
        elif input:
            self.update(input)
        if isinstance(input, Submit):
            self._rest = input._rest
        self.update(kwargs)

    @classmethod
    def from_dag(cls, filename: str, options: Mapping[str, Any] | None = None) -> Self:
        """Describe the job that runs a DAG. `options` are condor_submit_dag's, with no dash."""
        request = Request(os.getcwd(), [os.fspath(filename)], _flags(options or {}))
        dag, settings, _ = prepare(request, lambda text: warnings.warn(text, KunturWarning, 4))
        commands, rest = manager_job.describe(request, dag, settings)
        manager_job.write_submit_file(request, commands, rest)
        made = cls(commands)
        made._parse(rest)
        return made

    def getQArgs(self) -> str:
        return _QUEUE.sub("", self._rest, count=1).strip()

    def setQArgs(self, args: str) -> None:
        self._rest = args if _QUEUE.match(args) else f"queue {args}"

    def issue_credentials(self) -> None:
        """Do nothing: tokens come from condor_store_cred, so there is no web page to visit."""

    def _clusters(self, pool: Pool, count: int, itemdata: Iterable[Any] | None) -> list[NewCluster]:
        """Make the clusters. `itemdata` replaces the queue statement, and `count` its count."""
        rest, own = self._rest, self.getQArgs()
        has_items = _HAS_ITEMS.search(own.partition("\n")[0])
        if isinstance(itemdata, Iterator | list | tuple):
            names = re.findall(VARIABLE, own[: has_items.start()]) if has_items else []
            itemdata = map(self._item_reader(names or ["Item"]), itemdata)
        if itemdata is not None or (count and not has_items):
            rest = ""
        elif count:
            rest, count = f"queue {count} {own.lstrip('0123456789')}", 0
        description = Description(itemdata, count or None, are_data=False)
        lines = list(self._lines.values())
        clusters = submitting.read(pool, rest, NAME, description, before=lines)
        if not clusters:
            raise KunturError("there are no jobs to submit", "give at least one item")
        return clusters

    def _item_reader(self, names: list[str]) -> Callable[[Any], Any]:
        """Return a function that converts one item of `itemdata`.

        A string is split into values for `names`, the variables of the queue statement.
        """
        split = splitter(len(names))

        def read(item: Any) -> Any:
            if isinstance(item, str):
                return dict(zip(names, chain(split(item.strip()), repeat("")), strict=False))
            if self._trims_items and isinstance(item, Mapping):
                return {k: v.strip() if isinstance(v, str) else v for k, v in item.items()}
            return item

        return read

    def _parse(self, text: str) -> None:
        """Read the commands of a submit description, and keep the text from `queue` on."""
        table, files = MacroTable(), Files(os.getcwd())
        reader = Reader(
            table,
            submit=True,
            trailing_comments=config.load()[TRAILING_COMMENTS],
            include=lambda path: files.read(path, "included file"),
            run=lambda command: files.run(command.split()),
            templates=lambda category, name: None,
        )
        for statement in reader.read(text, NAME):
            if not _QUEUE.match(statement.text):
                cause = f"{statement.text!r} is neither `name = value` nor a queue statement"
                raise KunturError(cause, "fix it, or make it a comment", statement.where)
            self._rest = "\n".join([statement.text, *iter(statement.take_line, None)])
        self._lines |= {line.name.lower(): line for line in table}
        for warning in reader.warnings:
            warnings.warn(warning, KunturWarning, stacklevel=3)

    def __getitem__(self, key: str) -> str:
        return self._lines[_key(key)].text

    def __setitem__(self, key: str, value: object) -> None:
        text = os.fsdecode(value) if isinstance(value, bytes) else str(value)
        if key.lower() == "queue":
            self.setQArgs(text)
        else:
            name, table = macro_name(key), MacroTable()
            if earlier := self._lines.get(_key(key)):  # For which the value's own name stands.
                table.define(name, earlier.text, earlier.where)
            table.define(name, "" if value is None else text.strip(), f"key {key}")
            [self._lines[_key(key)]] = table

    def __delitem__(self, key: str) -> None:
        del self._lines[_key(key)]

    def __iter__(self) -> Iterator[str]:
        return (line.name for line in self._lines.values())

    def __len__(self) -> int:
        return len(self._lines)

    def __copy__(self) -> Self:
        return type(self)(self)

    def __str__(self) -> str:
        return f"{self._commands()}{self._rest.rstrip() or 'queue'}\n"

    def __repr__(self) -> str:
        return f"Submit({str(self)!r})"

    def _commands(self) -> str:
        lines = (f"{k} @=end\n{v}\n@end" if "\n" in v else f"{k} = {v}" for k, v in self.items())
        return "".join(f"{line}\n" for line in lines)


def _key(name: str) -> str:
    return re.sub(r"^\+", "my.", name.lower())


def _flags(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """Convert the options of `from_dag` to the flags of a DAG request."""
    known = {re.sub("[-_]", "", name): name for name in TAKES}
    flags: dict[str, list[str]] = {}
    for option, value in options.items():
        if not (name := known.get(re.sub("[-_]", "", option.lower()), "")):
            raise KunturError(f"from_dag has no option {option}", "see condor_submit_dag -help")
        if TAKES[name]:
            flags[name] = [str(int(value) if isinstance(value, bool) else value)]
        elif str(value).lower() not in ("false", "0"):
            flags[name] = []
    return flags
