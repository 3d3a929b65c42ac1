"""Reads the store of a pool that is not running, and changes nothing."""

import contextlib
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from kuntur.host.home import Home
from kuntur.store import places

# A cluster's last events may still wait in the outbox when it has ended.
UNFINISHED = """
SELECT descriptions.data FROM clusters JOIN descriptions USING (id)
WHERE id = ? AND (ended IS NULL OR EXISTS (SELECT 1 FROM outbox))
"""


def unfinished(home: Home, clusters: Iterable[int]) -> list[bytes] | None:
    """The encoded descriptions of those clusters that have not finished. None if this host has
    no SQLite store that can be read."""
    path = Path(home.path(places.FILE))
    with contextlib.suppress(sqlite3.Error, OSError):
        if path.stat().st_size:  # SQLite would delete the log of an emptied file.
            with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as store:
                return [data for id in clusters for (data,) in store.execute(UNFINISHED, (id,))]
    return None
