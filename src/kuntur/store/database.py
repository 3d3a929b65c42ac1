"""The interface that the store needs from SQLite and from PostgreSQL."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from kuntur.errors import KunturError

Row = Sequence[Any]


class StoreError(KunturError):
    """A database operation failed. The cause may be temporary, such as a full disk."""


class LostError(StoreError):
    """This manager is no longer in charge: the database has gone, or another has taken over."""


class Database(Protocol):
    """A connection to a database. A statement marks its parameters with `?`. Every failure is a
    StoreError."""

    name: str  # For messages. It holds no secret.
    dialect: str  # SQLAlchemy's.
    begin: str  # The statement that begins a transaction that writes.

    def connect(self) -> Any:
        """Open another connection of the underlying driver."""

    def failures(self) -> AbstractContextManager[None]:
        """A context that turns the driver's errors into StoreError."""

    def take_charge(self) -> bool:
        """Keep other managers out until `close`. False if one of them is in charge."""

    def check(self) -> None:
        """Raise LostError if this manager may no longer be in charge. It takes no time."""

    def transaction(self) -> AbstractContextManager[None]: ...

    def snapshot(self) -> AbstractContextManager[None]:
        """A context in which all reads see the same moment, and delay no writer."""

    def tables(self) -> set[str]: ...

    def read(self, query: str, *parameters: int | str) -> list[Any]: ...

    def write(self, statement: str, *parameters: int | str | bytes) -> int:
        """Returns the number of rows that it changed."""

    def write_many(self, statement: str, rows: Sequence[Row]) -> None: ...

    def stream(self, table: str) -> Iterator[Row]:
        """All of a table's rows, with few in memory at once. Call it inside `snapshot`."""

    def fill(self, table: str, rows: Iterable[Row]) -> None: ...

    def close(self) -> None: ...
