"""Whether a disk is full."""

import functools
import os
import shutil
import tempfile
import time

from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.model.codes import DISK_FULL_ERRORS

LEAST_BYTES = 1 << 20
NEARLY_FULL_BYTES = 64 << 10  # A full disk may show this much.
FREE_SPACE = "free some space there, and try again; no job in the queue is lost"


def is_full(directory: str) -> bool:
    """Whether a write fails for lack of space. Free counts miss quotas and root's reserve."""
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(os.urandom(LEAST_BYTES))  # Zeros would be compressed.
    except OSError as error:
        return error.errno in DISK_FULL_ERRORS
    return False


def looks_full(path: str) -> bool:
    """Whether the disk is full by its free count alone, which is quick."""
    try:
        usage = shutil.disk_usage(path)
    except OSError:
        return False
    return usage.free < NEARLY_FULL_BYTES <= usage.total


def free_bytes(path: str) -> int:
    try:
        return shutil.disk_usage(path).free
    except OSError:
        return 0


def space(path: str) -> tuple[int, int]:
    """The free bytes of a disk and all of its bytes, or zeros if they are not known."""
    try:
        usage = shutil.disk_usage(path)
    except OSError:
        return 0, 0
    return usage.free, usage.total


def spool(home: Home) -> str:
    """The directory below which a submit host spools its users' files."""
    return home.path("users" if home.is_shared else "spool")


def check(home: Home, host: str) -> None:
    """Raise if the disk of the pool's directory or of the spool on `host` is full."""
    for what, path in (("the pool's directory", home.root), ("the spool", spool(home))):
        if looks_full(path) or _was_full(path, int(time.monotonic())):
            raise KunturError(f"the disk of {what} on {host} is full", "free some space there")


@functools.lru_cache(maxsize=2)
def _was_full(path: str, second: int) -> bool:
    """`is_full`, tried at most once in a second, however often anybody asks."""
    return is_full(path)
