"""A store in a file. The lock on the pool's directory keeps other managers out."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import quote

from kuntur.host import disk_space
from kuntur.store.database import Row, StoreError

# The write-ahead log always has this space. So some hundreds of commits succeed on a full disk,
# among them the removal of the job that has filled it.
RESERVE_BYTES = 16 << 20


class SQLite:
    """A `Database` in an SQLite file."""

    dialect = "sqlite://"
    begin = "BEGIN IMMEDIATE"

    def __init__(
        self, path: str, *, durable: bool = True, create: bool = True, immutable: bool = False
    ) -> None:
        """Without `create` the file must exist, and opening it changes nothing in it. An
        `immutable` one is only read, with no lock and no file beside it."""
        self.name, self._directory = path, os.path.dirname(os.path.abspath(path))
        mode = "ro&immutable=1" if immutable else "rwc" if create else "rw"
        self._uri = f"file:{quote(os.fsencode(path))}?mode={mode}"
        with self.failures(), contextlib.ExitStack() as undo:
            self._connection = self.connect()
            undo.callback(self.close)
            if create and durable:
                self._connection.execute("PRAGMA journal_mode = WAL")
                self._connection.execute("PRAGMA secure_delete = ON")  # Rows may hold secrets.
            self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'}")
            undo.pop_all()

    def connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._uri, uri=True, isolation_level=None)

    @contextlib.contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            fix = "check that its disk has free space and can be written to"
            if type(error) is sqlite3.DatabaseError:  # Its subclasses are the faults that can pass.
                fix = "`kuntur restore` an undamaged backup, or run `kuntur restore -empty`"
            why: object = error
            # SQLite calls a quota, or no space for its index of the log, an I/O error.
            if isinstance(error, sqlite3.OperationalError) and disk_space.is_full(self._directory):
                why, fix = "its disk is full", disk_space.FREE_SPACE
            raise StoreError(f"the store {self.name} failed: {why}", fix) from error

    def take_charge(self) -> bool:
        """Reserve disk space for the write-ahead log. No other manager can use the file."""
        self.read(f"PRAGMA journal_size_limit = {RESERVE_BYTES}")
        self.tables()  # The first read makes the log. It has no lock that closing it would drop.
        with contextlib.suppress(OSError), open(f"{self.name}-wal", "r+b") as log:
            if disk_space.free_bytes(self._directory) > 2 * RESERVE_BYTES:
                os.posix_fallocate(log.fileno(), 0, RESERVE_BYTES)
        return True

    def check(self) -> None:
        pass

    @contextlib.contextmanager
    def transaction(self, begin: str = begin) -> Iterator[None]:
        with self.failures(), self._connection:
            self._connection.execute(begin)
            yield

    def snapshot(self) -> contextlib.AbstractContextManager[None]:
        return self.transaction("BEGIN")

    def tables(self) -> set[str]:
        return {
            name for (name,) in self.read("SELECT name FROM sqlite_master WHERE type = 'table'")
        }

    def read(self, query: str, *parameters: int | str) -> list[Any]:
        with self.failures():
            return self._connection.execute(query, parameters).fetchall()

    def write(self, statement: str, *parameters: int | str | bytes) -> int:
        with self.failures():
            return self._connection.execute(statement, parameters).rowcount

    def write_many(self, statement: str, rows: Iterable[Row]) -> None:
        with self.failures():
            self._connection.executemany(statement, rows)

    def run_script(self, statements: Sequence[str]) -> None:
        with self.failures(), self._connection:
            self._connection.executescript(f"{self.begin}; {' '.join(statements)}")

    def stream(self, table: str) -> Iterator[Row]:
        with self.failures():
            yield from self._connection.execute(f"SELECT * FROM {table}")

    def fill(self, table: str, rows: Iterable[Row]) -> None:
        marks = ", ".join("?" for _ in self.read(f"PRAGMA table_info({table})"))
        self.write_many(f"INSERT INTO {table} VALUES ({marks})", rows)

    def close(self) -> None:
        self._connection.close()
