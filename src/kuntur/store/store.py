"""Commits the scheduler's changes, and reads them back."""

import contextlib
import sqlite3
from collections.abc import Collection, Iterator
from typing import Any, TypeVar

import sqlalchemy as sa
from msgspec import msgpack
from sqlalchemy.dialects.sqlite import insert

from kuntur.classad import load, unparse
from kuntur.errors import KunturError
from kuntur.model.errands import Errand
from kuntur.model.records import Changes, ClusterRecord, Counters, Description, JobRecord, Snapshot
from kuntur.store import schema
from kuntur.store.migrate import migrate

T = TypeVar("T")

ANSWER_SECONDS = 24 * 3600  # How long a request is remembered, in case it is tried again.
MAX_LISTED_CLUSTERS = 10_000  # Below SQLite's limit of 32,766 parameters.
EXPRESSION = 1  # The msgpack extension that holds a ClassAd expression's text.

_encode = msgpack.Encoder(
    enc_hook=lambda item: msgpack.Ext(EXPRESSION, unparse(item).encode())
).encode


def _decoder(kind: type[T]) -> msgpack.Decoder[T]:
    return msgpack.Decoder(kind, ext_hook=lambda _, text: load(str(text, "utf-8")))


_job, _cluster = _decoder(JobRecord).decode, _decoder(ClusterRecord).decode
_description, _errand = _decoder(Description).decode, _decoder(Errand).decode


class StoreError(KunturError):
    pass


def _upsert(table: sa.Table) -> sa.Insert:
    statement = insert(table)
    changing = {c.name: statement.excluded[c.name] for c in table.c if not c.primary_key}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changing)


def _delete(table: sa.Table) -> sa.Delete:
    return table.delete().where(*(key == sa.bindparam(key.name) for key in table.primary_key))


# Compiled once and given to the driver's executemany, which is five times as quick. Their
# parameters are in the order of the table's columns.
WRITES: dict[str, sa.Insert | sa.Delete | sa.Update] = {
    "describe": schema.descriptions.insert(),
    "save_cluster": _upsert(schema.clusters),
    "save_job": _upsert(schema.jobs),
    "drop_job": _delete(schema.jobs),
    "archive": schema.history.insert().values(
        {name: sa.bindparam(name) for name in ("cluster", "proc", "data")}
    ),
    "post": schema.outbox.insert(),
    "drop_errand": _delete(schema.outbox),
    "answer": schema.answers.insert(),
    "drop_answers": schema.answers.delete().where(schema.answers.c.time < sa.bindparam("time")),
    "count": schema.pool.update()
    .values({name: sa.bindparam(name) for name in ("last_cluster", "last_run", "last_errand")})
    .where(schema.pool.c.epoch == sa.bindparam("our_epoch")),
}


class Store:
    def __init__(self, path: str) -> None:
        self._path = path
        # The driver's own transactions leave out schema changes, so they are begun here.
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=path), isolation_level="AUTOCOMMIT"
        )
        self._sql = {name: str(write.compile(engine)) for name, write in WRITES.items()}
        with self._failures():
            self._connection = engine.connect()
            self._driver = self._connection.connection.cursor()
            self._driver.execute("PRAGMA journal_mode = WAL")
            self._driver.execute("PRAGMA synchronous = FULL")
        with self._transaction():
            migrate(self._connection)
            self._connection.execute(schema.pool.update().values(epoch=schema.pool.c.epoch + 1))
            self._epoch, *counters = self._connection.execute(schema.pool.select()).one()
        self._counters = Counters(*counters)

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, sa.exc.DBAPIError) as error:
            cause = f"the pool's store {self._path} failed: {getattr(error, 'orig', error)}"
            raise StoreError(cause, "check that its disk has room and can be written") from error

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._failures():
            self._driver.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._driver.execute("COMMIT")
            except BaseException:
                self._connection.connection.rollback()
                raise

    def commit(self, changes: Changes, now: float) -> None:
        """When this returns, the changes are on the disk."""
        rows = _rows(changes, int(now))
        if not changes.counters and not any(rows.values()):
            return
        counters = changes.counters or self._counters
        with self._transaction():
            numbers = (counters.cluster, counters.run, counters.errand, self._epoch)
            self._driver.execute(self._sql["count"], numbers)
            if self._driver.rowcount != 1:
                raise StoreError("another manager has taken over this pool")
            for name, parameters in rows.items():
                if parameters:
                    self._driver.executemany(self._sql[name], parameters)
        self._counters = counters

    def load(self) -> Snapshot:
        clusters, history = schema.clusters, schema.history
        live = sa.select(clusters.c.id).where(clusters.c.live == 1)
        finished = sa.select(history.c.cluster, history.c.proc).where(history.c.cluster.in_(live))
        errands = sa.select(schema.outbox.c.owner, schema.outbox.c.data).order_by("id")
        _, *counters = self._read(schema.pool.select())[0]
        self._counters = Counters(*counters)
        return Snapshot(
            Counters(*counters),
            self._clusters(clusters.c.live == 1),
            [_job(data) for (data,) in self._read(sa.select(schema.jobs.c.data))],
            self._read(finished),
            [(owner, _errand(data)) for owner, data in self._read(errands)],
        )

    def cluster(self, id: int) -> tuple[ClusterRecord, Description] | None:
        return next(iter(self._clusters(schema.clusters.c.id == id)), None)

    def _clusters(self, which: sa.ColumnElement[bool]) -> list[tuple[ClusterRecord, Description]]:
        clusters, descriptions = schema.clusters, schema.descriptions
        both = sa.select(clusters.c.data, descriptions.c.data)
        rows = self._read(both.where(clusters.c.id == descriptions.c.id, which))
        return [(_cluster(record), _description(description)) for record, description in rows]

    def history(
        self, before: int | None, clusters: Collection[int] | None, limit: int
    ) -> list[tuple[int, JobRecord]]:
        """Finished jobs and their positions, newest first. `clusters` narrows the search."""
        table = schema.history
        query = sa.select(table.c.id, table.c.data).order_by(table.c.id.desc()).limit(limit)
        if before is not None:
            query = query.where(table.c.id < before)
        if clusters is not None and len(clusters) <= MAX_LISTED_CLUSTERS:
            query = query.where(table.c.cluster.in_(clusters))
        return [(position, _job(data)) for position, data in self._read(query)]

    def answer(self, key: str) -> bytes | None:
        """What a request with this key was told, if it has been applied."""
        rows = self._read(sa.select(schema.answers.c.data).where(schema.answers.c.key == key))
        return rows[0][0] if rows else None

    def _read(self, query: sa.Executable) -> list[Any]:
        with self._failures():
            return list(self._connection.execute(query))

    def close(self) -> None:
        self._connection.close()
        self._connection.engine.dispose()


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
    }
