"""The courier's record of the tasks that it has begun, so that a repeated task is done once.

An append is recorded before it is made, and a log's next append only after it is synced. So of
all the recorded appends, only each log's latest may be incomplete, and the log can tell.
"""

import os
import sqlite3
import threading

import msgspec

from kuntur.access.courier.appends import Append
from kuntur.errors import KunturError
from kuntur.host import disk_space
from kuntur.host.damage import set_aside

SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS taken (last INTEGER PRIMARY KEY, ids BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS latest (
    last INTEGER PRIMARY KEY, path TEXT NOT NULL UNIQUE, append BLOB NOT NULL
);
PRAGMA user_version = 1;
"""
TEMPORARY_ERRORS = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
)


class Journal:
    """The journal's SQLite database. A damaged one is set aside and started again."""

    def __init__(self, path: str) -> None:
        self.settled = 0  # Records of tasks below this go with the next write.
        self.unknown = 0  # Tasks up to this one may have been done, though they have no record.
        self._path = path
        self._lock = threading.Lock()
        self._database = sqlite3.connect(":memory:")
        try:
            try:
                self._open()
            except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
                self._rebuild(error)
        except (sqlite3.DatabaseError, OSError) as error:
            fix = "check that its disk has free space and can be written to"
            raise KunturError(f"cannot open the courier's journal {path}: {error}", fix) from None

    def _open(self) -> None:
        self._database = sqlite3.connect(self._path, check_same_thread=False)
        self._database.executescript(SCHEMA)
        self.is_empty = self.load() == (set(), [])  # It is new, or its records were lost.

    def _rebuild(self, error: Exception) -> None:
        """Set a damaged journal aside, and begin an empty one. Any other error is raised again."""
        is_temporary = getattr(error, "sqlite_errorcode", 0) & 0xFF in TEMPORARY_ERRORS
        if is_temporary or disk_space.is_full(os.path.dirname(self._path)):
            raise sqlite3.OperationalError(error)
        self._database.close()
        for suffix in ("-wal", ""):
            set_aside(self._path + suffix, error)
        self._open()

    def load(self) -> tuple[set[int], list[Append]]:
        """The tasks that are surely done, and the appends that may not be."""
        decode = msgspec.msgpack.decode
        rows = self._database.execute("SELECT CAST(append AS BLOB) FROM latest")
        unsure = [decode(data or b"", type=Append) for (data,) in rows]
        rows = self._database.execute("SELECT CAST(ids AS BLOB) FROM taken")
        done = {task_id for (data,) in rows for task_id in decode(data or b"", type=list[int])}
        return done.difference(*(append.ids for append in unsure)), unsure

    def record_appends(self, appends: list[Append]) -> None:
        """Record these appends, before they are written to their logs."""
        encode = msgspec.msgpack.encode
        latest = [(append.ids[-1], append.path, encode(append)) for append in appends]
        ids = [task_id for append in appends for task_id in append.ids]
        taken = max(ids), msgspec.msgpack.encode(ids)
        try:
            with self._lock:
                try:
                    self._write(taken, latest)
                except sqlite3.DatabaseError as error:
                    self._rebuild(error)
                    self._write(taken, latest)
        except sqlite3.DatabaseError as error:
            raise OSError(0, f"the courier's journal in the pool's directory: {error}") from error

    def _write(self, taken: tuple[int, bytes], latest: list[tuple[int, str, bytes]]) -> None:
        with self._database as database:
            database.execute("DELETE FROM taken WHERE last < ?", (self.settled,))
            database.execute("DELETE FROM latest WHERE last < ?", (self.settled,))
            database.execute("REPLACE INTO taken VALUES (?, ?)", taken)
            database.executemany("REPLACE INTO latest VALUES (?, ?, ?)", latest)
