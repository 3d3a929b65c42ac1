"""Where a pool's store is: in its directory, or at DATABASE_URL."""

import contextlib
import os
from collections.abc import Iterator

from kuntur.errors import KunturError
from kuntur.host import accounts
from kuntur.host.home import Home
from kuntur.host.linux.effective_user import acting_as
from kuntur.store.database import Database
from kuntur.store.sqlite import SQLite

FILE = "queue.sqlite"
MOVED = "queue.moved.sqlite"  # What FILE is renamed to, once PostgreSQL has its rows.


def connect(home: Home, url: str) -> Database:
    """Open the pool's store. A DATABASE_URL that would hide its jobs behind an empty queue is
    refused."""
    path = home.path(FILE)
    if url and os.path.exists(path):
        fix = "run `kuntur move_database`, or unset it; or delete that file and lose its jobs"
        raise KunturError(f"DATABASE_URL is set, but this host's queue is in {path}", fix)
    if not url and not os.path.exists(path) and os.path.exists(home.path(MOVED)):
        fix = "set it again, or `kuntur restore` a backup to go back to SQLite"
        raise KunturError("this pool was moved to PostgreSQL, but DATABASE_URL is not set", fix)
    return postgres(url) if url else SQLite(path)


def postgres(url: str) -> Database:
    try:
        from kuntur.store.postgres import Postgres
    except ImportError as error:
        cause = f"DATABASE_URL needs psycopg: {error}"
        raise KunturError(cause, "run `pip install 'kuntur[postgres]'`") from None
    return Postgres(url)


@contextlib.contextmanager
def as_manager(home: Home) -> Iterator[None]:
    """Act as the manager's account inside this context. On a shared host root gives the commands,
    but the store and its password are the service account's: root must leave no file there that the
    manager cannot open."""
    if not home.is_shared or os.geteuid():
        yield
        return
    service, own_home = accounts.service(), os.environ.get("HOME", "/root")
    os.environ["HOME"] = service.home  # For ~/.pgpass.
    try:
        with acting_as(service.uid, service.gid):
            yield
    finally:
        os.environ["HOME"] = own_home
