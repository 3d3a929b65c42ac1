"""Commits the scheduler's changes, and reads them back."""

import contextlib
import sqlite3
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

from msgspec import msgpack

from kuntur.classad import parse, unparse
from kuntur.errors import KunturError
from kuntur.model.errands import Errand
from kuntur.model.records import Changes, ClusterRecord, Counters, Description, JobRecord, Snapshot
from kuntur.store.migrate import prepare

T = TypeVar("T")

ANSWER_SECONDS = 24 * 3600  # How long a request is remembered, in case it is tried again.
MAX_LISTED_CLUSTERS = 10_000  # Below SQLite's limit of 32,766 parameters.
EXPRESSION = 1  # The msgpack extension that holds a ClassAd expression's text.

_encode = msgpack.Encoder(
    enc_hook=lambda item: msgpack.Ext(EXPRESSION, unparse(item).encode())
).encode


def _decoder(kind: type[T]) -> msgpack.Decoder[T]:
    return msgpack.Decoder(kind, ext_hook=lambda _, text: parse(str(text, "utf-8")))


_job, _cluster = _decoder(JobRecord).decode, _decoder(ClusterRecord).decode
_description, _errand = _decoder(Description).decode, _decoder(Errand).decode

WRITES = {
    "describe": "INSERT INTO descriptions VALUES (?, ?)",
    "save_cluster": """INSERT INTO clusters VALUES (?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET live = excluded.live, data = excluded.data""",
    "save_job": """INSERT INTO jobs VALUES (?, ?, ?)
        ON CONFLICT (cluster, proc) DO UPDATE SET data = excluded.data""",
    "drop_job": "DELETE FROM jobs WHERE cluster = ? AND proc = ?",
    "archive": "INSERT INTO history (cluster, proc, data) VALUES (?, ?, ?)",
    "post": "INSERT INTO outbox VALUES (?, ?, ?)",
    "drop_errand": "DELETE FROM outbox WHERE id = ?",
    "answer": "INSERT INTO answers VALUES (?, ?, ?)",
    "drop_answers": "DELETE FROM answers WHERE time < ?",
    "save_entry": """INSERT INTO ledger VALUES (?, ?, ?)
        ON CONFLICT (kind, name) DO UPDATE SET body = excluded.body""",
    "drop_entry": "DELETE FROM ledger WHERE kind = ? AND name = ?",
}
COUNT = "UPDATE pool SET last_cluster = ?, last_run = ?, last_errand = ? WHERE epoch = ?"


class StoreError(KunturError):
    """It may pass, as when the disk is full."""


class Store:
    def __init__(self, path: str) -> None:
        self._path = path
        with self._failures():
            self._db = sqlite3.connect(path, isolation_level=None)
        try:
            with self._failures():
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("PRAGMA synchronous = FULL")
                prepare(self._db, path)
            with self._transaction():
                self._db.execute("UPDATE pool SET epoch = epoch + 1")
                [[self._epoch, *counters]] = self._read("SELECT * FROM pool")
        except KunturError:
            self.close()
            raise
        self._counters = Counters(*counters)

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            fix = "check that its disk has room and can be written"
            if type(error) is sqlite3.DatabaseError:  # Its subclasses are the faults that can pass.
                fix = "restore it from a backup, or move it away to begin with an empty queue"
            raise StoreError(f"the pool's store {self._path} failed: {error}", fix) from error

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._failures(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    def commit(self, changes: Changes, now: float) -> None:
        """When this returns, the changes are on the disk."""
        rows = _rows(changes, int(now))
        if not changes.counters and not any(rows.values()):
            return
        counters = changes.counters or self._counters
        with self._transaction():
            numbers = (counters.cluster, counters.run, counters.errand, self._epoch)
            if self._db.execute(COUNT, numbers).rowcount != 1:
                raise KunturError("another manager has taken over this pool")
            for name, parameters in rows.items():
                if parameters:
                    self._db.executemany(WRITES[name], parameters)
        self._counters = counters

    def load(self) -> Snapshot:
        [[_, *counters]] = self._read("SELECT * FROM pool")
        self._counters = Counters(*counters)
        live = "SELECT id FROM clusters WHERE live = 1"
        errands = self._read("SELECT owner, data FROM outbox ORDER BY id")
        return Snapshot(
            Counters(*counters),
            self._clusters("live = 1"),
            [_job(data) for (data,) in self._read("SELECT data FROM jobs")],
            self._read(f"SELECT cluster, proc FROM history WHERE cluster IN ({live})"),
            [(owner, _errand(data)) for owner, data in errands],
            self._read("SELECT kind, name, body FROM ledger ORDER BY kind, name"),
        )

    def cluster(self, id: int) -> tuple[ClusterRecord, Description] | None:
        return next(iter(self._clusters("id = ?", id)), None)

    def _clusters(self, test: str, *parameters: int) -> list[tuple[ClusterRecord, Description]]:
        both = "SELECT clusters.data, descriptions.data FROM clusters JOIN descriptions USING (id)"
        rows = self._read(f"{both} WHERE {test} ORDER BY id", *parameters)
        return [(_cluster(record), _description(description)) for record, description in rows]

    def history(
        self, before: int | None, clusters: Collection[int] | None, limit: int
    ) -> list[tuple[int, JobRecord]]:
        """Finished jobs and their positions, newest first. `clusters` narrows the search."""
        tests, parameters = ["true"], []
        if before is not None:
            tests.append("id < ?")
            parameters.append(before)
        if clusters is not None and len(clusters) <= MAX_LISTED_CLUSTERS:
            tests.append(f"cluster IN ({', '.join('?' * len(clusters))})")
            parameters += clusters
        # The inner query needs only the index, however many jobs the clusters have.
        newest = f"SELECT id FROM history WHERE {' AND '.join(tests)} ORDER BY id DESC LIMIT ?"
        query = f"SELECT id, data FROM history WHERE id IN ({newest}) ORDER BY id DESC"
        return [(id, _job(data)) for id, data in self._read(query, *parameters, limit)]

    def finished_jobs(self, jobs: Collection[tuple[int, int]]) -> list[tuple[int, JobRecord]]:
        """Those of `jobs`, each a cluster and a proc, that are in history, with their positions."""
        query = "SELECT id, data FROM history WHERE cluster = ? AND proc = ?"
        return [(id, _job(data)) for job in jobs for id, data in self._read(query, *job)]

    def answer(self, key: str) -> bytes | None:
        """What a request with this key was told, if it has been applied."""
        rows = self._read("SELECT data FROM answers WHERE key = ?", key)
        return rows[0][0] if rows else None

    def _read(self, query: str, *parameters: int | str) -> list[Any]:
        with self._failures():
            return self._db.execute(query, parameters).fetchall()

    def close(self) -> None:
        self._db.close()


def _rows(changes: Changes, now: int) -> dict[str, list[tuple[Any, ...]]]:
    return {
        "describe": [(item.id, _encode(item)) for item in changes.descriptions],
        "save_cluster": [(item.id, 1, _encode(item)) for item in changes.clusters]
        + [(item.id, 0, _encode(item)) for item in changes.finished_clusters],
        "save_job": [(job.cluster, job.proc, _encode(job)) for job in changes.jobs],
        "drop_job": [(job.cluster, job.proc) for job in changes.finished_jobs],
        "archive": [(job.cluster, job.proc, _encode(job)) for job in changes.finished_jobs],
        "post": [(errand.id, owner, _encode(errand)) for owner, errand in changes.errands],
        "drop_errand": [(id,) for id in changes.finished_errands],
        "answer": [(key, now, answer) for key, answer in changes.answers.items()],
        "drop_answers": [(now - ANSWER_SECONDS,)] if changes.answers else [],
        "save_entry": [(*key, body) for key, body in changes.entries.items() if body is not None],
        "drop_entry": [key for key, body in changes.entries.items() if body is None],
    }
