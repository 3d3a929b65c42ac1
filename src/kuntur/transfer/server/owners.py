"""Records which job wrote each recent output, and the notes for the user about its delivery.

A result is never lost if a record is: a file of unknown origin is judged by its time stamp. So
the record has a limited size, is not synced, and starts again if it is damaged.
"""

import contextlib
import logging
import os
import sqlite3
import threading
from collections.abc import Iterator
from typing import NamedTuple

MAX_ROWS = 50_000  # In each table. The oldest go first.
SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -512;
CREATE TABLE IF NOT EXISTS owners (path BLOB UNIQUE, batch, member, job, run, modified, succeeded);
CREATE TABLE IF NOT EXISTS notes (run, note, UNIQUE (run, note));
"""

log = logging.getLogger(__name__)


class Owner(NamedTuple):
    """The run that wrote a file. `batch` and `member` are as in `protocol.messages.Origin`."""

    batch: str
    member: str
    job: str
    run: int
    modified: int  # The file's time stamp, in nanoseconds. 0 if the run writes to it in place.
    succeeded: bool


class Owners:
    """A small SQLite database of owners by path, and of notes by run."""

    def __init__(self, path: str = ":memory:") -> None:
        self._path = path
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def of(self, path: str) -> Owner | None:
        rows = self._select("SELECT * FROM owners WHERE path = ?", os.fsencode(path))
        return Owner._make(rows[0][1:]) if rows else None

    def notes(self, run: int) -> list[str]:
        rows = self._select("SELECT note FROM notes WHERE run = ? ORDER BY rowid", run)
        return [str(note) for (note,) in rows]

    def record(self, owners: dict[str, Owner], run: int, notes: list[str]) -> None:
        tables: dict[str, list[tuple[object, ...]]] = {
            "owners": [(os.fsencode(path), *owner) for path, owner in owners.items()],
            "notes": [(run, note) for note in notes],
        }
        with self._best_effort(), self._open() as database:
            for table, rows in tables.items():
                if rows:
                    marks = ",".join("?" * len(rows[0]))
                    database.executemany(f"REPLACE INTO {table} VALUES ({marks})", rows)
                    newest = f"SELECT max(rowid) FROM {table}"
                    database.execute(f"DELETE FROM {table} WHERE rowid <= ({newest}) - {MAX_ROWS}")

    def _select(self, query: str, key: object) -> list[tuple[object, ...]]:
        with self._best_effort():
            return self._open().execute(query, (key,)).fetchall()
        return []

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            self._database = sqlite3.connect(self._path, timeout=0, check_same_thread=False)
            self._database.executescript(SCHEMA)
        return self._database

    @contextlib.contextmanager
    def _best_effort(self) -> Iterator[None]:
        """Hold the lock, and log a database error instead of raising it."""
        with self._lock:
            try:
                yield
            except sqlite3.DatabaseError as error:
                log.warning("cannot use %s: %s", self._path, error)
                if self._database:
                    self._database.close()
                self._database = None
                if not isinstance(error, sqlite3.OperationalError):  # It is damaged, not full.
                    for suffix in ("", "-wal"):
                        with contextlib.suppress(OSError):
                            os.unlink(self._path + suffix)
