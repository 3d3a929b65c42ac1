"""Lists the directories below a job's own, so that a machine that shares no files can have them.

A job that works in place may write to `results/` without making it first.
"""

import functools
import os
import posixpath
import time
from collections import deque
from collections.abc import Callable, Iterator

from kuntur.model.file_names import REPLACED_DIRECTORY
from kuntur.transfer import software

MAX_DIRECTORIES = 1000
MAX_DEPTH = 4
FRESH_SECONDS = 5
SMALL_BYTES = 4096  # Such a directory is simply read each time.


def directories_below(top: str, is_skipped: Callable[[str], bool]) -> Iterator[str]:
    """Their relative names, the shallowest first. Hidden ones and software are left out."""
    pending, count = deque([""]), 0
    while pending:
        above = pending.popleft()
        for entry, is_link in _subdirectories(os.path.join(top, above)):
            name = posixpath.join(above, entry)
            if is_skipped(os.path.join(top, name)):
                continue
            if (count := count + 1) > MAX_DIRECTORIES:
                return
            yield name
            if not is_link and name.count("/") + 1 < MAX_DEPTH:
                pending.append(name)


def _subdirectories(path: str) -> list[tuple[str, bool]]:
    """Each result that arrives changes a directory's time stamp, and reading it again for each
    job would take ever longer. Most file systems count its subdirectories among its links."""
    try:
        status = os.stat(path)
        version = status.st_nlink if status.st_nlink > 1 else status.st_mtime_ns
        is_small = status.st_size <= SMALL_BYTES
        read = _read.__wrapped__ if is_small else _read
        return read(path, (status.st_ino, version, time.monotonic() // FRESH_SECONDS))
    except OSError:
        return []


@functools.lru_cache(maxsize=64)
def _read(path: str, version: object) -> list[tuple[str, bool]]:
    with os.scandir(path) as entries:
        found = {entry.name: entry.is_symlink() for entry in entries if entry.is_dir()}
    skipped = {REPLACED_DIRECTORY, *software.DIRECTORIES}
    return [
        (name, found[name])
        for name in sorted(found.keys() - skipped)[: MAX_DIRECTORIES + 1]
        if not name.startswith(".")
        and not any(os.path.lexists(f"{path}/{name}/{mark}") for mark in software.PREFIX_MARKS)
    ]
