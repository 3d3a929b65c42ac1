"""A value for each job of a block, stored in the smallest of three forms.

The forms are one string for all jobs, a `Numbered` pattern, and a list with an entry for each job.
"""

from collections.abc import Iterator

from kuntur.errors import KunturError

MAX_COLUMN_CHARACTERS = 800 << 20  # A little less than a pool takes in one request.
_SAMPLE = 1000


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


class SizeCheck:
    """Refuses a column as soon as its first values show that it would be too large."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._seen = self._characters = 0

    def add(self, text: str | None) -> str | None:
        self._seen += 1
        self._characters += len(text or "")
        sample = max(self._seen, min(self._count, _SAMPLE))
        if self._characters * self._count > MAX_COLUMN_CHARACTERS * sample:
            raise KunturError(
                f"a value that differs from job to job would take more than "
                f"{MAX_COLUMN_CHARACTERS >> 20} MiB for these {self._count:,} jobs",
                "shorten it (for an environment, name fewer variables in getenv), "
                "or submit the jobs in parts",
            )
        return text


def spread(series: Series, count: int) -> Column:
    """Turn any series into a list with an entry for each job."""
    return [series] * count if series is None or isinstance(series, str) else list(series)


def collapse(column: Column) -> Series:
    """Turn a list whose entries are all equal into that one value."""
    return column[0] if column.count(column[0]) == len(column) else column
