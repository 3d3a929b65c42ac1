"""The sources of the ads that commands print, and the conversion of their values to text."""

from collections import deque
from collections.abc import Iterable
from typing import Literal, Protocol

from kuntur.client.pool import Pool
from kuntur.model import api


class Source(Protocol):
    """Anything from which a table or a list of ads can be printed."""

    def rows(self, columns: list[str]) -> Iterable[list[api.Cell]]:
        """The values of the expressions `columns` in each ad."""

    def ads(self, names: list[str]) -> Iterable[api.Attributes]:
        """The named attributes of each ad, or all of them if there are no names."""


class Jobs:
    """A query for jobs in the queue or in history. The pool evaluates the columns."""

    def __init__(
        self,
        pool: Pool,
        source: Literal["queue", "history"],
        select: api.Selection,
        limit: int | None = None,
        since: str | None = None,
    ) -> None:
        self._pool = pool
        self._query = api.Query(source=source, select=select, columns=[])
        if limit:
            self._query["limit"] = limit
        if since:
            self._query["since"] = since

    def rows(self, columns: list[str]) -> Iterable[list[api.Cell]]:
        return self._pool.rows({**self._query, "columns": columns})

    def ads(self, names: list[str]) -> Iterable[api.Attributes]:
        return self._pool.ads({**self._query, "columns": names})


class Reversed:
    """The last `limit` ads of a source, last first."""

    def __init__(self, source: Source, limit: int | None) -> None:
        self._source = source
        self._limit = limit

    def rows(self, columns: list[str]) -> Iterable[list[api.Cell]]:
        return reversed(deque(self._source.rows(columns), self._limit))

    def ads(self, names: list[str]) -> Iterable[api.Attributes]:
        return reversed(deque(self._source.ads(names), self._limit))


def old_syntax(text: str) -> str:
    if "\\" not in text:  # The two syntaxes differ only in escapes, and the import takes time.
        return text
    from kuntur.classad import to_old

    return to_old(text)


def plain(cell: api.Cell) -> str:
    """Format a string without quotes, and any other value as a ClassAd literal."""
    return cell if isinstance(cell, str) else literal(cell)


def literal(cell: api.Cell) -> str:
    if type(cell) is int:
        return str(cell)
    if cell is None:
        return "undefined"
    if isinstance(cell, dict):
        return old_syntax(cell["literal"])
    from kuntur.classad import unparse

    return unparse(cell, old=True)
