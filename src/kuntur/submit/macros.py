"""Expands macros for all the jobs of one queue statement at once."""

from collections.abc import Callable, Iterable
from itertools import repeat

from kuntur.errors import KunturError
from kuntur.macros import MacroTable, Template
from kuntur.macros.syntax import MARK, excerpt
from kuntur.submit.context import Context
from kuntur.submit.queue.rows import columns
from kuntur.submit.queue.statement import PER_JOB, Queue
from kuntur.submit.series import Column, Numbered, Series, SizeCheck, collapse, spread
from kuntur.submit.words import literal


class BlockMacros:
    """A submit file's macros, together with the variables of one queue statement."""

    def __init__(
        self,
        table: MacroTable,
        commands: dict[str, str],
        queue: Queue,
        where: str,
        procs: range,
        cluster: Callable[[], int],
        context: Context,
    ) -> None:
        """`commands` maps the lower-case name of each command and `+attribute` to its spelling.

        The table may have very many other macros, so the work for a block does not iterate over it.
        """
        self.statement = where
        self.procs = procs
        self._table = table
        self._queue = queue
        self._cluster = cluster
        values = queue.values or columns(
            queue.names, queue.items, lambda text: context.warn(f"{where}: {text}")
        )
        self._items = dict(zip(map(str.lower, queue.names), values, strict=True))
        self._items |= {heading: self._items[name] for heading, name in queue.headings.items()}
        self._variables = {*(name for name in PER_JOB if name not in table), *self._items}
        self._item_commands = {name.lower(): name for name in queue.commands}
        self.names = commands | self._item_commands

    def has(self, name: str) -> bool:
        return name in self._item_commands or name in self._table

    def all_names(self) -> dict[str, str]:
        return {definition.name.lower(): definition.name for definition in self._table} | self.names

    def where(self, name: str) -> str:
        definition = None if name in self._item_commands else self._table.get(name)
        return definition.where if definition else self.statement

    def describe(self, index: int) -> str:
        """Name the job at `index` and its item, for an error message."""
        items, job = self._queue.items, f"job {self.procs[index]}"
        return (
            f"{job}, from the item {excerpt(items[index // self._queue.count])}" if items else job
        )

    def expand(self, name: str) -> Series:
        """Return a defined macro's value for each job."""
        if name in self._item_commands:
            return self._item_command(name)
        definition = self._table.get(name)
        assert definition
        text = definition.unresolved if name in self._items else definition.text
        template = self._table.compile(text, definition.where, self._variables)
        if template.constant is not None:
            return template.constant
        values = {name: self._variable(name) for name in template.variables}
        if not (self._queue.is_data and values.keys() & self._items.keys()):
            return self._numbered(template, values) or self._each(template, values)
        from kuntur.submit.queue.cells import cell_writer

        try:
            return self._each(template, values, cell_writer(name, self._executable))
        except KunturError as error:
            raise error.at(definition.where) from None

    def _item_command(self, name: str) -> Series:
        """Return a queue variable that is also a command. It uses that command's syntax."""
        series = self._variable(name)
        if not self._queue.is_data:
            return series
        texts = spread(series, len(self.procs))
        # $$( would be filled in from the slot.
        return collapse([text and text.replace("$$(", "$$(DOLLARDOLLAR)(") for text in texts])

    def _executable(self) -> str:
        """Return the executable if all the jobs have the same one, or else ""."""
        program = self.expand("executable") if self.has("executable") else ""
        return program.strip() if isinstance(program, str) else ""

    def _numbered(self, template: Template, values: dict[str, Series]) -> Series:
        """Expand a template that varies only by ProcId. Return None for any other."""
        if template.pieces is None:
            return None
        pieces = [""]
        for piece in template.pieces:
            value = piece if isinstance(piece, str) else values[piece.name]
            if isinstance(value, str):
                pieces[-1] += value
            elif isinstance(value, Numbered):
                pieces.append("")
            else:
                return None
        return Numbered(pieces, self.procs) if len(pieces) > 1 else pieces[0]

    def _each(
        self, template: Template, values: dict[str, Series], finish: Callable[[str], str] = str
    ) -> Series:
        """Expand a template separately for each job."""
        count = len(self.procs)
        inputs = [self._escaped(name, spread(series, count)) for name, series in values.items()]
        rows: Iterable[tuple[str, ...]] = zip(*inputs, strict=True) if values else repeat((), count)
        texts = (template.expand(dict(zip(values, row, strict=True))) for row in rows)
        return collapse(list(map(SizeCheck(count).add, map(finish, texts))))

    def _escaped(self, name: str, column: Column) -> list[str]:
        """Protect values from another expansion: their own macros are already expanded."""
        if self._queue.is_data and name in self._items:
            return [f"{MARK}{text}{MARK}" for text in column]
        return [literal(text or "") for text in column]

    def _variable(self, name: str) -> Series:
        if name not in self._items:
            return self._built_in(name)
        column = self._repeated(self._items[name], self._queue.count)
        if not self._queue.is_data and any("$" in item for item in self._items[name]):
            self._expand_items(column, name)
        return collapse(column)

    def _expand_items(self, column: Column, name: str) -> None:
        """Expand the macros inside items. They may read any variable but their own."""
        others = self._variables - {name}
        values: dict[str, Column] = {}
        size_check = SizeCheck(len(column))
        for index, item in enumerate(column):
            if item and "$" in item:
                template = self._table.compile(item, self.statement, others)
                for other in template.variables - values.keys():
                    values[other] = self._unexpanded(other)
                row = {other: values[other][index] or "" for other in template.variables}
                column[index] = template.expand(row)
            size_check.add(column[index])

    def _unexpanded(self, name: str) -> Column:
        if name in self._items:
            return self._repeated(self._items[name], self._queue.count)
        return spread(self._built_in(name), len(self.procs))

    def _built_in(self, name: str) -> Series:
        if name in ("cluster", "clusterid"):
            return str(self._cluster())
        if name in ("process", "procid"):
            return self._numbers(self.procs, 1)
        if name in ("row", "itemindex"):
            return self._numbers(self._queue.rows, self._queue.count)
        steps = range(self._queue.count)
        if len(steps) in (1, len(self.procs)):
            return self._numbers(steps, 1)
        return self._repeated(map(str, steps), 1) * len(self._queue.rows)

    def _numbers(self, numbers: range, times: int) -> Series:
        if len(numbers) == 1:
            return str(numbers[0])
        if numbers == self.procs:
            return Numbered(["", ""], self.procs)
        return self._repeated(map(str, numbers), times)

    @staticmethod
    def _repeated(texts: Iterable[str], times: int) -> Column:
        return list(texts) if times == 1 else [text for text in texts for _ in range(times)]
