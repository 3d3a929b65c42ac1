"""A text for each job of a block, kept in the smallest of three forms."""

from collections.abc import Iterator


class Numbered:
    """Texts that differ only by the job's ProcId, which goes between the pieces."""

    def __init__(self, pieces: list[str], procs: range) -> None:
        self.pieces = pieces
        self.procs = procs

    def __getitem__(self, index: int) -> str:
        return str(self.procs[index]).join(self.pieces)

    def __iter__(self) -> Iterator[str]:
        return (str(proc).join(self.pieces) for proc in self.procs)


Column = list[str | None]
Varying = Numbered | Column
Series = str | Varying | None
"""A str is the same for every job. None is no text."""


def spread(series: Series, count: int) -> Column:
    return [series] * count if series is None or isinstance(series, str) else list(series)


def collapse(column: Column) -> Series:
    return column[0] if column.count(column[0]) == len(column) else column
