"""A store in PostgreSQL, which several managers may share. An advisory lock picks one of them."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from kuntur.errors import KunturError
from kuntur.host.clock import uptime
from kuntur.store.database import LostError, Row, StoreError

OLDEST_VERSION = 14  # It brought idle_session_timeout.
LOCK = int.from_bytes(b"kuntur")
HEARTBEAT_SECONDS = 1
SILENCE_SECONDS = 6  # After this the server ends the lock's session, and so frees the lock.
IN_CHARGE = "kuntur in charge"  # The application_name of the session that commits.
# The URL may overrule these. Without them, a call to a host that has gone waits for hours.
DEFAULTS = {
    "application_name": "kuntur",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
    "target_session_attrs": "read-write",
}
# Whatever the server's defaults, a commit is durable, and no timeout ends a quiet pool or a backup.
SESSION = """
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name IN (
        'idle_session_timeout', 'idle_in_transaction_session_timeout', 'lock_timeout',
        'statement_timeout', 'transaction_timeout'
    );
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'
"""
# A manager that froze in mid-transaction would hold its rows forever.
END_PREVIOUS_LEADER = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = ? AND datname = current_database() AND usename = current_user
"""


class Postgres:
    """A `Database` in PostgreSQL."""

    dialect = "postgresql+psycopg://"
    begin = "BEGIN"

    def __init__(self, url: str) -> None:
        self.name = url
        try:
            self._options: dict[str, Any] = {**DEFAULTS, **conninfo_to_dict(url)}
        except psycopg.Error as error:
            fix = "write it as postgresql://USER@HOST/DATABASE"
            raise KunturError(f"DATABASE_URL: {_one_line(error)}", fix) from None
        self._options["client_encoding"] = "UTF8"
        self._lock: _Lock | None = None
        self._connection = self.connect()
        if problem := self._unsupported():
            self.close()
            raise problem
        with self.failures():
            self._connection.execute(SESSION)

    def connect(self) -> psycopg.Connection[Any]:
        try:
            return psycopg.connect(autocommit=True, **self._options)
        except psycopg.Error as error:
            fix = "check DATABASE_URL and that the server runs; a password goes in ~/.pgpass"
            raise LostError(f"cannot reach {self.name}: {_one_line(error)}", fix) from error

    def _unsupported(self) -> KunturError | None:
        """The error for a server whose version or encoding Kuntur cannot use, if any."""
        info = self._connection.info
        if (version := info.server_version // 10_000) < OLDEST_VERSION:
            fix = f"use PostgreSQL {OLDEST_VERSION} or later"
            return KunturError(f"{self.name} is PostgreSQL {version}", fix)
        if (encoding := info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
            fix = "make the database with `createdb -E UTF8 -T template0`"
            return KunturError(f"{self.name} has the encoding {encoding}", fix)
        return None

    @contextlib.contextmanager
    def failures(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            cause = f"the store {self.name} failed: {_one_line(error)}"
            if self._connection.closed:
                raise LostError(cause, "try again when the database is back") from error
            fix = "check that the server has free disk space, and that this role owns the database"
            raise StoreError(cause, fix) from error

    def take_charge(self) -> bool:
        """Try to become the leader: take the advisory lock, and end the last leader's session."""
        self._lock = self._lock or _Lock(self.connect())
        if not self._lock.take():
            return False
        self.read(END_PREVIOUS_LEADER, IN_CHARGE)
        self.read("SELECT set_config('application_name', ?, false)", IN_CHARGE)
        return True

    def check(self) -> None:
        if self._connection.closed or (self._lock and uptime() > self._lock.held_until):
            cause = f"the manager has lost its lock on {self.name}"
            raise LostError(cause, "try again when the database is back")

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self.failures(), self._connection.transaction():
            yield

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        with self.transaction():
            self.write("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield

    def tables(self) -> set[str]:
        query = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        return {name for (name,) in self.read(query)}

    def read(self, query: str, *parameters: int | str) -> list[Any]:
        with self.failures():
            return self._connection.execute(
                _with_placeholders(query), parameters, binary=True
            ).fetchall()

    def write(self, statement: str, *parameters: int | str | bytes) -> int:
        with self.failures():
            return self._connection.execute(_with_placeholders(statement), parameters).rowcount

    def write_many(self, statement: str, rows: Sequence[Row]) -> None:
        with self.failures(), self._connection.cursor() as cursor:
            cursor.executemany(_with_placeholders(statement), rows)

    def stream(self, table: str) -> Iterator[Row]:
        with self.failures(), self._connection.cursor(table, binary=True) as cursor:
            cursor.itersize = 1000
            yield from cursor.execute(f"SELECT * FROM {table}")

    def fill(self, table: str, rows: Iterable[Row]) -> None:
        with self.failures(), self._connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def close(self) -> None:
        self._connection.close()
        if self._lock:
            self._lock.release()


class _Lock:
    """The advisory lock that elects the leader among the managers.

    It has its own session and heartbeat thread, so that a manager that is only busy keeps it, and
    one that is frozen or cut off loses it.
    """

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.held_until = 0.0
        self._connection = connection
        self._released = threading.Event()
        self._heartbeat = threading.Thread(target=self._send_heartbeats, daemon=True)

    def take(self) -> bool:
        sent = uptime()
        try:
            [(taken, _)] = self._connection.execute(
                "SELECT pg_try_advisory_lock(%s), set_config('idle_session_timeout', %s, false)",
                (LOCK, f"{SILENCE_SECONDS}s"),
            )
        except psycopg.Error as error:
            raise LostError(f"cannot ask for the pool's lock: {_one_line(error)}") from error
        if taken:
            self.held_until = sent + SILENCE_SECONDS
            self._heartbeat.start()
        return bool(taken)

    def _send_heartbeats(self) -> None:
        with contextlib.suppress(psycopg.Error), contextlib.closing(self._connection):
            while not self._released.wait(HEARTBEAT_SECONDS):
                sent = uptime()
                # The simple protocol: one message, which cannot be cut off half way.
                self._connection.execute("SELECT 1", prepare=False)
                self.held_until = sent + SILENCE_SECONDS
            self._connection.execute("SELECT pg_advisory_unlock_all()")  # Closing frees it later.
        self.held_until = 0

    def release(self) -> None:
        self._released.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join(HEARTBEAT_SECONDS)  # It may be waiting for a host that has gone.
        else:
            self._connection.close()


def _with_placeholders(statement: str) -> str:
    return statement.replace("?", "%s")


def _one_line(error: psycopg.Error) -> str:
    return str(error).strip().partition("\n")[0]
