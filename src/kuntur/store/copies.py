"""Backs up, restores and moves a store. A backup is an SQLite file, whatever it was taken from."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from itertools import chain, count, filterfalse
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.store import loss, migrate, places
from kuntur.store.database import Database, StoreError
from kuntur.store.sqlite import SQLite

REPLACED = "queue.replaced.sqlite"  # If that exists, it is followed by .2, .3 and so on.
SKIPPED_CLUSTERS = 100_000  # When it cannot be known how many were submitted since the backup.
KEEP = "if it is newer than the backup, add -keep-database to restore only the files; or "
SIGNATURE = b"SQLite format 3\0"


class Tally(NamedTuple):
    """How many clusters are in a store's queue, and how many jobs are in its history."""

    clusters: int  # In the queue.
    history: int


@contextlib.contextmanager
def new_backup(path: str) -> Iterator[SQLite]:
    """An empty database, which becomes the file `path` if the block succeeds."""
    with _draft_beside(path) as draft:
        with contextlib.closing(SQLite(draft, durable=False)) as file:
            file.name = path
            file.read("PRAGMA journal_mode = OFF")  # A draft that fails is thrown away.
            yield file
        _put_in_place(draft, path)


def back_up(home: Home, url: str, target: SQLite) -> Tally:
    """Copy the store into a new backup. The manager may be running."""
    with contextlib.ExitStack() as stack:
        with places.as_manager(home):
            source = stack.enter_context(contextlib.closing(_existing(home, url)))
            found = migrate.format_of(source)
        if not found:
            raise KunturError(f"{source.name} holds no pool yet", "check DATABASE_URL")
        return _copy_in_format(source, target, found)


def _copy_in_format(source: Database, target: Database, format: int) -> Tally:
    """Copy a store, perhaps of an earlier release, into an empty database without migrating it."""
    if format == migrate.FORMAT:
        return _copy(source, target)
    migrate.upgrade(target, str(format))
    return _fill(source, target, format)


def _existing(home: Home, url: str) -> Database:
    if os.path.exists(path := home.path(places.FILE)):
        return SQLite(path, create=False)
    if not url:
        fix = "check KUNTUR_HOME, and run this on the manager's host"
        raise KunturError(f"there is no pool's store in {home.root}", fix)
    return places.postgres(url)


def restore(home: Home, url: str, backup: SQLite | None, *, force: bool) -> Tally:
    """Replace the store with a backup's, or with an empty one if `backup` is None. The caller keeps
    this host's manager stopped."""
    path = home.path(places.FILE)
    with places.as_manager(home), _draft_beside(path) as draft:
        with contextlib.closing(SQLite(draft, create=False)) as source:
            source.name = path
            if backup:
                _copy_in_format(backup, source, migrate.format_of(backup))
            migrate.prepare(source)
            if url:
                with contextlib.closing(places.connect(home, url)) as target:
                    _prepare_target(target, force=force, other_fix=KEEP if backup else "")
                    _skip_numbers(home, source, target)
                    return _copy(source, target)
            _take_over_from_file(home, source, force=force)
            tally = _tally(source)
        names = chain([REPLACED], (f"{REPLACED}.{number}" for number in count(2)))
        _set_aside(path, next(filterfalse(os.path.exists, map(home.path, names))))
        _put_in_place(draft, path)
    return tally


@contextlib.contextmanager
def open_backup(path: str) -> Iterator[SQLite]:
    """Open a backup for reading, and check that its tables are whole."""
    if os.path.exists(log := f"{path}-wal") and os.path.getsize(log):
        fix = "take a backup with `kuntur backup`, and restore that"
        raise KunturError(f"{path} is a store in use: part of it is in {log}", fix)
    with open(path, "rb") as file:
        if not (file.seekable() and file.peek().startswith(SIGNATURE)):
            fix = "name a file that `kuntur backup` wrote, and unpack it if it is compressed"
            raise KunturError(f"{path} is not a backup of a pool", fix)
    with contextlib.ExitStack() as stack:
        try:
            backup = SQLite(path, create=False, immutable=True)
            stack.callback(backup.close)
            is_sound = backup.read("PRAGMA quick_check(1)") == [("ok",)] and bool(backup.tables())
        except StoreError:
            is_sound = False
        if not is_sound:
            raise KunturError(f"the backup {path} is damaged", "restore another one")
        yield backup


def _take_over_from_file(home: Home, source: Database, *, force: bool) -> None:
    """Carry the old SQLite store's counters over to `source`. The old store may be missing, emptied
    or damaged, which is what backups are for."""
    path = home.path(places.FILE)
    if os.path.exists(path) and os.path.getsize(path):  # Opening an emptied one deletes its log.
        with contextlib.suppress(StoreError), contextlib.closing(SQLite(path, create=False)) as old:
            _prepare_target(old, force=force)
            _skip_numbers(home, source, old)
            return
    _skip_numbers(home, source, None)


def move(home: Home, url: str, *, force: bool) -> Tally:
    """Move the store from SQLite to PostgreSQL. The caller keeps this host's manager stopped."""
    path = home.path(places.FILE)
    with (
        places.as_manager(home),
        contextlib.closing(SQLite(path, create=False)) as source,
        contextlib.closing(places.postgres(url)) as target,
    ):
        migrate.prepare(source)
        _prepare_target(target, force=force)
        tally = _copy(source, target)
    _set_aside(path, home.path(places.MOVED))
    return tally


def check_move(home: Home, url: str, *, force: bool) -> None:
    """Find what would stop a move, before the manager is stopped for it."""
    if not url:
        fix = "set it in the pool's configuration file, to postgresql://USER@HOST/DATABASE"
        raise KunturError("DATABASE_URL is not set, so there is nowhere to move to", fix)
    if not os.path.exists(path := home.path(places.FILE)):
        raise KunturError(f"there is nothing to move: {path} does not exist")
    loss.check_file(home)
    with places.as_manager(home), contextlib.closing(places.postgres(url)) as target:
        _prepare_target(target, force=force)


def _prepare_target(target: Database, *, force: bool, other_fix: str = "") -> None:
    """Lock a database that is to be overwritten. Without `force`, refuse one that has a pool."""
    if not target.take_charge():
        fix = "stop every manager that uses it, the standby ones first"
        raise KunturError(f"a manager is using {target.name}", fix)
    migrate.prepare(target)
    if not force and target.read("SELECT 1 FROM clusters UNION ALL SELECT 1 FROM ledger LIMIT 1"):
        fix = "add -force to replace it, and run `kuntur backup` first to keep a copy"
        raise KunturError(f"{target.name} already holds a pool", other_fix + fix)


def _skip_numbers(home: Home, restored: Database, old: Database | None) -> None:
    """Advance a restored store's counters. Logs, workers and couriers remember ids that were given
    out after the backup."""
    counters = "SELECT last_cluster, last_run, last_errand FROM pool"
    [[cluster, run, task]] = restored.read(counters)
    cluster = max(cluster, loss.last_cluster(home) or 0)
    used = old.read(f"{counters} WHERE epoch > 0") if old else []  # A new one knows no numbers.
    known, old_run, old_task = used[0] if used else (-1, 0, 0)
    beyond = int(time.time() * 1000)  # No pool keeps up a thousand runs or tasks a second.
    restored.write(
        "UPDATE pool SET last_cluster = ?, last_run = ?, last_errand = ?",
        known if known >= cluster else cluster + SKIPPED_CLUSTERS,
        max(run, old_run, beyond),
        max(task, old_task, beyond),
    )


def _copy(source: Database, target: Database) -> Tally:
    """Replace all that `target` holds, in one transaction."""
    migrate.prepare(target)
    return _fill(source, target, migrate.FORMAT)


def _fill(source: Database, target: Database, format: int) -> Tally:
    with source.snapshot(), target.transaction():
        [[epoch]] = target.read("SELECT coalesce(max(epoch), 0) FROM pool")
        for table in sorted(source.tables() & target.tables() - {"alembic_version"}):
            target.write(f"DELETE FROM {table}")
            target.fill(table, source.stream(table))
        target.write("UPDATE pool SET epoch = epoch + ?", epoch)  # No past manager's comes again.
        return _tally(target, format)


def _tally(database: Database, format: int = migrate.FORMAT) -> Tally:
    queued = "SELECT count(*) FROM clusters WHERE ended IS NULL"
    ended = f"SELECT coalesce(sum({'count' if format > 1 else 1}), 0) FROM history"
    return Tally(*map(int, database.read(f"SELECT ({queued}), ({ended})")[0]))


@contextlib.contextmanager
def _draft_beside(path: str) -> Iterator[str]:
    """A temporary file next to `path`. It is private: a store has environments and secrets."""
    directory = os.path.dirname(os.path.abspath(path))
    try:
        drafts = tempfile.TemporaryDirectory(prefix=".kuntur-", dir=directory)
    except OSError as error:
        raise KunturError(f"cannot write in {directory}: {error.strerror}") from None
    with drafts:
        draft = os.path.join(drafts.name, "draft")
        os.close(os.open(draft, os.O_CREAT, 0o600))
        yield draft


def _put_in_place(draft: str, path: str) -> None:
    _sync(draft)
    os.replace(draft, path)
    _sync(os.path.dirname(os.path.abspath(path)))


def _set_aside(path: str, aside: str) -> None:
    """Rename a store together with its write-ahead log, which SQLite would otherwise apply to the
    next file of that name."""
    ours = [suffix for suffix in ("-wal", "-shm", "") if os.path.exists(path + suffix)]
    for suffix in ("-wal", "-shm") if ours else ():
        with contextlib.suppress(FileNotFoundError):
            os.unlink(aside + suffix)
    for suffix in ours:
        os.replace(path + suffix, aside + suffix)
    _sync(os.path.dirname(path))


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
