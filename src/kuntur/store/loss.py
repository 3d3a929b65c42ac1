"""Detects a store that was emptied or deleted, which would otherwise look like a new pool's.

A file in the pool's directory says that the pool has had a store. Taking an emptied one for new
would hide the loss, and give out job ids that logs and the spool still use.
"""

import contextlib
import os
from pathlib import Path

from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.store import places
from kuntur.store.database import Database
from kuntur.store.migrate import format_of

MARKER = "queue.made"  # It holds the last cluster id at the time that a manager last took charge.
FIX = "run `kuntur restore FILE` with a backup, or `kuntur restore -empty` to go on without one"


def last_cluster(home: Home) -> int | None:
    """A cluster id that the pool has reached, or None if it has never had a store."""
    try:
        text = Path(home.path(MARKER)).read_bytes().strip()
    except FileNotFoundError:
        return None
    return int(text) if text.isdigit() else 0


def mark(home: Home, cluster: int) -> None:
    """Record that the pool has a store, and its last cluster id."""
    if last_cluster(home) != cluster:
        with contextlib.suppress(OSError):  # A full disk must not keep the manager from starting.
            Path(home.path(MARKER)).write_text(f"{cluster}\n")


def check_file(home: Home) -> None:
    """Raise KunturError if the SQLite file was emptied or deleted. Call it before SQLite opens the
    file, which would create a new one and delete its log."""
    path = home.path(places.FILE)
    if os.path.exists(path):
        if not os.path.getsize(path):
            raise _lost(f"the store {path} has been emptied", FIX)
    elif last_cluster(home) is not None and not os.path.exists(home.path(places.MOVED)):
        fix = f"put it back, or set DATABASE_URL if the pool used one; or else {FIX}"
        raise _lost(f"the store {path} is missing", fix)


def check(home: Home, database: Database) -> None:
    """Raise KunturError if the database is empty although the pool has run before."""
    is_empty = not format_of(database) or not database.read("SELECT 1 FROM pool")
    if is_empty and last_cluster(home) is not None:
        fix = f"check DATABASE_URL if it is set; or else {FIX}"
        raise _lost(f"the store {database.name} is empty", fix)


def _lost(cause: str, fix: str) -> KunturError:
    return KunturError(
        f"{cause}, and this pool has run before: its queue and history are gone", fix
    )
