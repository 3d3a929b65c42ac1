"""Lists the directories below a job's own, so that a machine that shares no files can have them.

A job that works in place may write to `results/` without making it first.
"""

import contextlib
import functools
import os
import posixpath
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from kuntur.model.file_names import REPLACED_DIRECTORY
from kuntur.transfer.files import software

MAX_DIRECTORIES = 1000
MAX_DEPTH = 4
FRESH_SECONDS = 5
FILES_SAMPLED = 8
SMALL_BYTES = 4096  # Such a directory is simply read each time.


class _Listing(NamedTuple):
    """The subdirectories of one directory, and the age of its files."""

    directories: list[tuple[str, bool]]  # Each name, and whether it is a link.
    oldest: int  # The time stamp of the oldest of its first files, in nanoseconds. 0 for none.


def directories_below(top: str, is_skipped: Callable[[str], bool]) -> Iterator[tuple[str, int]]:
    """Yield each directory's relative name and the time of its oldest file, the shallowest first.
    Hidden directories and software are left out."""
    pending, count = deque([("", _listing(top))]), 0
    while pending:
        above, listing = pending.popleft()
        for entry, is_link in listing.directories:
            name = posixpath.join(above, entry)
            if is_skipped(path := os.path.join(top, name)):
                continue
            if (count := count + 1) > MAX_DIRECTORIES:
                return
            inner = _listing(path)
            yield name, inner.oldest
            if not is_link and name.count("/") + 1 < MAX_DEPTH:
                pending.append((name, inner))


def _listing(path: str) -> _Listing:
    """List a directory, from a cache if it is large.

    Each delivered result changes the directory's time stamp, and to read it again for each job
    would take longer and longer. So the cache goes by the link count, in which most file systems
    count the subdirectories.
    """
    try:
        status = os.stat(path)
        version = status.st_nlink if status.st_nlink > 1 else status.st_mtime_ns
        read = _read.__wrapped__ if status.st_size <= SMALL_BYTES else _read
        return read(path, (status.st_ino, version, time.monotonic() // FRESH_SECONDS))
    except OSError:
        return _Listing([], 0)


@functools.lru_cache(maxsize=64)
def _read(path: str, version: object) -> _Listing:
    with os.scandir(path) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".")]
    skipped = {REPLACED_DIRECTORY, *software.DIRECTORIES}
    directories = sorted(
        (entry.name, entry.is_symlink())
        for entry in shown
        if entry.is_dir() and entry.name not in skipped
        if not any(os.path.lexists(f"{entry.path}/{mark}") for mark in software.PREFIX_MARKS)
    )
    oldest = 0
    with contextlib.suppress(FileNotFoundError):
        files = islice((entry for entry in shown if entry.is_file()), FILES_SAMPLED)
        oldest = min((entry.stat().st_mtime_ns for entry in files), default=0)
    return _Listing(directories, oldest)
