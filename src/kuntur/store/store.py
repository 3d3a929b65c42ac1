"""Commits the scheduler's changes, and reads them back."""

import contextlib
import hashlib
import logging
import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from itertools import accumulate, islice, repeat
from typing import Any, TypeVar

from msgspec import json, msgpack, structs

from kuntur.classad import parse, unparse
from kuntur.model.access_protocol import CourierTask
from kuntur.model.accounting import Charge, Key
from kuntur.model.records import Changes, ClusterRecord, Counters, Description, JobRecord, Snapshot
from kuntur.model.secrets import LARGE_BYTES, is_environment
from kuntur.store import salvage, secrets
from kuntur.store.database import Database, LostError
from kuntur.store.migrate import prepare

T = TypeVar("T")
Rows = dict[str, list[tuple[Any, ...]]]  # By the name of their statement in WRITES.
Damage = dict[tuple[int, int], str]  # As in `Snapshot`.

ANSWER_SECONDS = 24 * 3600  # How long a request is remembered, in case it is tried again.
MAX_LISTED_CLUSTERS = 10_000
TRIM_CLUSTERS, TRIM_JOBS = 50, 2000  # The most in one slice, for which every job waits.
ROWS_PER_LOAD, RANGES_PER_READ = 2000, 32
EXPRESSION = 1  # The msgpack extension that holds a ClassAd expression's text.

log = logging.getLogger(__name__)

_encoder = msgpack.Encoder(enc_hook=lambda item: msgpack.Ext(EXPRESSION, unparse(item).encode()))


def _encode(record: object, about: object = None) -> bytes:
    """Encode a record. It is a function so that a traceback shows whose record failed."""
    return _encoder.encode(record)


def _decoder(kind: type[T]) -> msgpack.Decoder[T]:
    return msgpack.Decoder(kind, ext_hook=lambda _, text: parse(str(text, "utf-8")))


_job, _cluster = _decoder(JobRecord).decode, _decoder(ClusterRecord).decode
_name = json.Decoder(str).decode
_description, _task = _decoder(Description).decode, _decoder(CourierTask).decode

WRITES = {
    "describe": "INSERT INTO descriptions VALUES (?, ?)",
    "save_cluster": """INSERT INTO clusters VALUES (?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET ended = excluded.ended, data = excluded.data""",
    "save_job": """INSERT INTO jobs VALUES (?, ?, ?)
        ON CONFLICT (cluster, proc) DO UPDATE SET data = excluded.data""",
    "drop_job": "DELETE FROM jobs WHERE cluster = ? AND proc = ?",
    "drop_jobs": "DELETE FROM jobs WHERE cluster = ? AND proc >= ? AND proc < ?",
    "drop_covered": """DELETE FROM stretches
        WHERE cluster = ? AND proc >= ? AND proc < ? AND proc + count <= ?""",
    "save_range": "INSERT INTO stretches VALUES (?, ?, ?, ?, ?)",
    "drop_ranges": "DELETE FROM stretches WHERE cluster = ?",
    "archive": "INSERT INTO history VALUES (?, ?, ?, ?, ?)",
    "post": "INSERT INTO outbox VALUES (?, ?, ?)",
    "drop_task": "DELETE FROM outbox WHERE id = ?",
    "answer": "INSERT INTO answers VALUES (?, ?, ?)",
    "drop_answers": "DELETE FROM answers WHERE time < ?",
    "save_entry": """INSERT INTO ledger VALUES (?, ?, ?, ?)
        ON CONFLICT (kind, key) DO UPDATE SET body = excluded.body""",
    "charge": """INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (day, owner, accounting_group) DO UPDATE SET """
    + ", ".join(f"{name} = charges.{name} + excluded.{name}" for name in Charge.__struct_fields__),
    "drop_entry": "DELETE FROM ledger WHERE kind = ? AND key = ?",
}
REDESCRIBE = "UPDATE descriptions SET data = ? WHERE id = ?"
UNCLEARED = "uncleared"  # The kind of entry for an ended cluster that may still have its secrets.
COUNT = "UPDATE pool SET last_cluster = ?, last_run = ?, last_errand = ? WHERE epoch = ?"


class Store:
    """The pool's queue and history in a database. Opening it starts a new epoch, in which the
    previous manager can no longer commit. The caller has taken charge of `database`."""

    def __init__(self, database: Database) -> None:
        self._database, self._read = database, database.read
        prepare(database)
        with database.transaction():
            self.check()  # Or a manager that stalled since it took charge would depose the next.
            # A courier may remember the tasks of a store that was here before this new one.
            now = int(time.time() * 1000)
            database.write("UPDATE pool SET last_errand = ? WHERE epoch = 0", now)
            database.write("UPDATE pool SET epoch = epoch + 1")
            [[self._epoch]] = self._read("SELECT epoch FROM pool")
        self._read_counters()

    def _read_counters(self) -> None:
        [[_, *counters]] = self._read("SELECT * FROM pool")
        self._counters = Counters(*counters)
        last = self._read("SELECT id + count FROM history ORDER BY id DESC LIMIT 1")
        self._position: int = last[0][0] if last else 1  # That of the next job to finish.
        [[self._range_id]] = self._read("SELECT coalesce(max(id), 0) + 1 FROM stretches")

    def check(self) -> None:
        self._database.check()

    @contextlib.contextmanager
    def _transaction(self, counters: Counters) -> Iterator[None]:
        """A transaction that saves the counters, and fails if another manager has taken over."""
        with self._database.transaction():
            numbers = (counters.cluster, counters.run, counters.task, self._epoch)
            if self._database.write(COUNT, *numbers) != 1:
                raise LostError("another manager has taken over this pool", "try again")
            yield
        self._counters = counters

    def commit(self, changes: Changes, now: float) -> bool:
        """Put the changes on the disk. False if there were none. After a failure, `load` again."""
        self.check()  # Even with nothing to write: only the manager in charge may renew a lease.
        rows = _rows(changes, int(now)) | _job_rows(changes, self._position, self._range_id)
        if not changes.counters and not any(rows.values()):
            return False
        with self._transaction(changes.counters or self._counters):
            for name, parameters in rows.items():
                if parameters:
                    self._database.write_many(WRITES[name], parameters)
            for record in changes.finished_clusters:
                self._clear_description(record.id)
        self._position += sum(job.count for job in changes.finished_jobs)
        self._range_id += len(rows["save_range"])
        return True

    def _clear_description(self, id: int) -> None:
        """Remove the secrets from an ended cluster's description. A large one would keep all jobs
        waiting, so it is only noted for `clear_large_descriptions`."""
        if not (found := self._description(id)):
            return
        if found.size() > LARGE_BYTES:
            self._database.write(WRITES["save_entry"], UNCLEARED, str(id), f'"{id}"', "true")
            return
        work = secrets.clear_description(found)
        try:
            while True:
                next(work)
        except StopIteration as end:
            if end.value:
                self._database.write(REDESCRIBE, _encode(found), id)

    def clear_large_descriptions(self) -> Generator[None, None, None]:
        """Remove the secrets that `commit` has left, and yield after each short slice of work."""
        for (key,) in self._read("SELECT key FROM ledger WHERE kind = ?", UNCLEARED):
            found = self._description(int(key))
            had_secrets = found and (yield from secrets.clear_description(found))
            with self._transaction(self._counters):
                if had_secrets:
                    self._database.write(REDESCRIBE, _encode(found), int(key))
                self._database.write(WRITES["drop_entry"], UNCLEARED, key)

    def _description(self, id: int) -> Description | None:
        rows = self._read("SELECT data FROM descriptions WHERE id = ?", id)
        return _if_readable(_description, rows[0][0]) if rows else None

    def clear_old_secrets(self, after: int) -> int | None:
        """Remove the secrets that earlier releases kept, in a slice of the clusters above `after`.
        Return the last cluster of the slice, or None if none was left."""
        query = (
            f"SELECT id, ended, data FROM clusters WHERE id > ? ORDER BY id LIMIT {TRIM_CLUSTERS}"
        )
        if not (rows := self._read(query, after)):
            return None
        write = self._database.write
        with self._transaction(self._counters):
            for id, ended, data in rows:
                record = _if_readable(_cluster, data)
                if ended is not None:
                    self._clear_description(id)
                if ended is not None and record and record.edits:
                    update = "UPDATE clusters SET data = ? WHERE id = ?"
                    write(update, _encode(secrets.clear_edits(record)), id)
                if record and not any(map(is_environment, record.spellings)):
                    continue
                for place, old in self._read("SELECT id, data FROM history WHERE cluster = ?", id):
                    if job := _if_readable(_job, old):
                        update = "UPDATE history SET data = ? WHERE id = ?"
                        write(update, _encode(secrets.cleared_job(job)), place)
        return int(rows[-1][0])

    def trim(self, before: float) -> bool:
        """Forget a slice of the clusters that ended before then. False if none was left.

        The history of a cluster that is still queued stays: it tells which of its jobs are done.
        """
        oldest = f"SELECT id FROM clusters WHERE ended < ? ORDER BY ended LIMIT {TRIM_CLUSTERS}"
        if not (ids := [id for (id,) in self._read(oldest, int(before))]):
            return False
        budget = TRIM_JOBS
        with self._transaction(self._counters):
            for id in ids:
                jobs = "SELECT id FROM history WHERE cluster = ? LIMIT ?"
                budget -= self._database.write(
                    f"DELETE FROM history WHERE id IN ({jobs})", id, budget
                )
                if not budget:
                    break
                for table in ("clusters", "descriptions"):
                    self._database.write(f"DELETE FROM {table} WHERE id = ?", id)
        return True

    def load(self) -> Snapshot:
        """Read the queue. Its jobs are read lazily, which must happen before the next commit."""
        self._read_counters()
        tasks = self._read("SELECT owner, data FROM outbox ORDER BY id")
        entries = self._read("SELECT kind, name, body FROM ledger")
        damage: Damage = {}
        clusters = self._clusters(damage, "ended IS NULL")
        known = {record.id for record, _ in clusters if record.made or record.early}
        return Snapshot(
            structs.replace(self._counters),
            clusters,
            (row for row in self._changed_jobs(damage) if row.cluster in known),
            (row for row in self._finished() if row[0] in known),
            [(owner, one) for owner, data in tasks if (one := _if_readable(_task, data))],
            sorted(
                (kind, name, body)
                for kind, text, body in entries
                if (name := _if_readable(_name, text)) is not None
            ),
            damage,
        )

    def _changed_jobs(self, damage: Damage) -> Iterator[JobRecord]:
        """Yield the job records, reading few at a time. Memory that a million rows have passed
        through is never given back."""
        query = "SELECT id, cluster, proc, count, data FROM stretches WHERE id > ? ORDER BY id"
        rows: list[Any] = [(0, 0)]
        while rows := self._read(f"{query} LIMIT {RANGES_PER_READ}", rows[-1][0]):
            yield from (_queued_job(damage, *row[1:]) for row in rows)
        query = "SELECT cluster, proc, 1, data FROM jobs WHERE (cluster, proc) > (?, ?)"
        rows = [(0, 0)]
        while rows := self._read(
            f"{query} ORDER BY cluster, proc LIMIT {ROWS_PER_LOAD}", *rows[-1][:2]
        ):
            yield from (_queued_job(damage, *row) for row in rows)

    def _finished(self) -> Iterator[tuple[int, Iterable[int]]]:
        """Yield the procs that are in history, for each cluster that is still in the queue."""
        live = "cluster IN (SELECT id FROM clusters WHERE ended IS NULL)"
        query = f"SELECT cluster, proc, count FROM history WHERE count > 1 AND {live}"
        yield from ((id, range(proc, proc + count)) for id, proc, count in self._read(query))
        begun = "EXISTS (SELECT 1 FROM history WHERE cluster = clusters.id)"
        query = "SELECT proc FROM history WHERE cluster = ? AND proc > ? ORDER BY proc LIMIT ?"
        for (id,) in self._read(f"SELECT id FROM clusters WHERE ended IS NULL AND {begun}"):
            procs = [-1] * ROWS_PER_LOAD
            while len(procs) == ROWS_PER_LOAD:
                procs = [proc for (proc,) in self._read(query, id, procs[-1], ROWS_PER_LOAD)]
                yield id, procs

    def cluster(self, id: int) -> tuple[ClusterRecord, Description] | None:
        return next(iter(self._clusters({}, "id = ?", id)), None)

    def _clusters(
        self, damage: Damage, test: str, *parameters: int
    ) -> list[tuple[ClusterRecord, Description]]:
        both = "clusters.data, descriptions.data FROM clusters LEFT JOIN descriptions USING (id)"
        found = []
        for row in self._read(f"SELECT id, {both} WHERE {test} ORDER BY id", *parameters):
            record, description = _if_readable(_cluster, row[1]), _if_readable(_description, row[2])
            if not (record and description):
                damage[row[0], -1] = f"its cluster's {'description' if record else 'record'}"
                record = record or salvage.cluster_record(row[0], description)
            found.append((record, description or salvage.description(record)))
        return found

    def history(
        self, before: int | None, clusters: Collection[int] | None, limit: int
    ) -> list[tuple[int, JobRecord]]:
        """Finished jobs and their positions, newest first. `clusters` narrows the search."""
        tests, parameters = ["true"], []
        if before is not None:
            tests.append("id < ?")
            parameters.append(before)
        if clusters is not None and not clusters:
            return []
        if clusters is not None and len(clusters) <= MAX_LISTED_CLUSTERS:
            # As numbers, since SQLite before 3.32 takes only 999 parameters.
            tests.append(f"cluster IN ({', '.join(f'{id:d}' for id in clusters)})")
        # This needs only the index, however many jobs the clusters have.
        newest = f"SELECT id FROM history WHERE {' AND '.join(tests)} ORDER BY id DESC LIMIT ?"
        ids = [id for (id,) in self._read(newest, *parameters, limit)]
        return list(islice(self._each_job(ids, before), limit))

    def _each_job(self, ids: list[int], before: int | None) -> Iterator[tuple[int, JobRecord]]:
        for start in range(0, len(ids), RANGES_PER_READ):
            some = ids[start : start + RANGES_PER_READ]
            query = f"SELECT id, data FROM history WHERE id IN ({', '.join('?' * len(some))})"
            for id, data in self._read(f"{query} ORDER BY id DESC", *some):
                if not (jobs := _if_readable(_job, data)):
                    continue
                count = jobs.count if before is None else min(jobs.count, before - id)
                yield from ((id + n, jobs.one(n)) for n in reversed(range(count)))

    def finished_jobs(self, jobs: Collection[tuple[int, int]]) -> list[tuple[int, JobRecord]]:
        """Those of `jobs`, each a cluster and a proc, that are in history, with their positions."""
        query = "SELECT id, data FROM history WHERE cluster = ? AND proc <= ? ORDER BY proc DESC"
        found = []
        for cluster, proc in jobs:
            for id, data in self._read(f"{query} LIMIT 1", cluster, proc):
                if (row := _if_readable(_job, data)) and (n := proc - row.proc) < row.count:
                    found.append((id + n, row.one(n)))
        return found

    def charges(self, first: int, last: int) -> list[tuple[Key, Charge]]:
        """The usage on the days from `first` to `last`."""
        rows = self._read("SELECT * FROM charges WHERE day >= ? AND day <= ?", first, last)
        return [((day, _name(who), _name(group)), Charge(*rest)) for day, who, group, *rest in rows]

    def first_charged_day(self) -> int:
        return int(self._read("SELECT coalesce(min(day), 0) FROM charges")[0][0])

    def answer(self, key: str) -> bytes | None:
        """The stored response to the request with this key, if it has been applied."""
        rows = self._read("SELECT data FROM answers WHERE key = ?", _digest(key))
        return rows[0][0] if rows else None

    def close(self) -> None:
        self._database.close()


def _if_readable(decode: Callable[[Any], T], data: Any) -> T | None:
    try:
        return decode(data)
    except salvage.UNREADABLE as error:
        log.error("a stored record cannot be read: %s", error)
        return None


def _queued_job(damage: Damage, cluster: int, proc: int, count: int, data: bytes) -> JobRecord:
    """Decode a row of jobs, or salvage it and record it in `damage`. A readable row clears the
    damage of an earlier row, which it overrules."""
    record = _if_readable(_job, data)
    if record and not damage:
        return record
    for id in zip(repeat(cluster), range(proc, proc + count)):
        if record:
            damage.pop(id, None)
        else:
            damage[id] = "its record, with its run or its edits,"
    return record or salvage.job(_job, data, cluster, proc, count)


def _digest(text: str) -> str:
    """A key for users' text, which may be too long for PostgreSQL's index, or hold a NUL."""
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _job_rows(changes: Changes, position: int, range_id: int) -> Rows:
    """The rows to write for changed and finished jobs. `position` and `range_id` are the next ids
    in the tables `history` and `stretches`. The latter holds ranges of jobs."""
    ended = changes.finished_jobs
    many = [job for job in changes.jobs if job.count > 1]
    replaced = [(j.cluster, j.proc, j.proc + j.count) for j in (*many, *ended) if j.count > 1]
    positions = accumulate((job.count for job in ended), initial=position)
    return {
        "save_job": [(j.cluster, j.proc, _encode(j)) for j in changes.jobs if j.count == 1],
        "drop_job": [(job.cluster, job.proc) for job in ended if job.count == 1],
        "drop_jobs": replaced,
        "drop_covered": [(*row, row[-1]) for row in replaced],
        "save_range": [
            (id, j.cluster, j.proc, j.count, _encode(j)) for id, j in enumerate(many, range_id)
        ],
        "drop_ranges": [(item.id,) for item in changes.finished_clusters],
        "archive": [
            (id, j.cluster, j.proc, _encode(secrets.cleared_job(j)), j.count)
            for id, j in zip(positions, ended, strict=False)
        ],
    }


def _rows(changes: Changes, now: int) -> Rows:
    """The rows to write for all changes other than those to jobs."""
    entries = [(kind, _digest(name), name, body) for (kind, name), body in changes.entries.items()]
    return {
        "describe": [(item.id, _encode(item)) for item in changes.descriptions],
        "save_cluster": [(item.id, None, _encode(item)) for item in changes.clusters]
        + [(c.id, now, _encode(secrets.clear_edits(c))) for c in changes.finished_clusters],
        "post": [(item.id, owner, _encode(item, item.task)) for owner, item in changes.tasks],
        "drop_task": [(id,) for id in changes.finished_tasks],
        "answer": [(_digest(key), now, answer) for key, answer in changes.answers.items()],
        "drop_answers": [(now - ANSWER_SECONDS,)] if changes.answers else [],
        "save_entry": [
            (kind, key, json.encode(name).decode(), body)
            for kind, key, name, body in entries
            if body
        ],
        "charge": [
            (day, *(json.encode(name).decode() for name in names), *structs.astuple(charge))
            for (day, *names), charge in changes.charges.items()
        ],
        "drop_entry": [(kind, key) for kind, key, _, body in entries if body is None],
    }
