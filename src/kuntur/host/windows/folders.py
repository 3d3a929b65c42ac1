"""Measuring and removing a directory that a job has had its way with."""

import contextlib
import errno
import os
import shutil
import stat
import time
from collections.abc import Iterator

from kuntur.host.windows import rights, system

PATIENCE_SECONDS = 5  # A dying process, or a virus scanner, may still have a file open.
RETRY_SECONDS = 0.1


def size_kib(folder: str) -> int:
    """A listing's sizes lag behind a file that is open, so each file is asked."""
    size, folders = 0, [folder]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = os.lstat(entry.path)
                    if stat.S_ISDIR(status.st_mode) and not status.st_reparse_tag:
                        folders.append(entry.path)
                    size += status.st_size // max(status.st_nlink, 1)
    return -(-size // 1024)


def remove(folder: str) -> None:
    """The prefix opens paths of any length, and names that only such a prefix can have made."""
    path = os.path.abspath(folder)
    path = rf"\\?\UNC{path[1:]}" if path.startswith("\\\\") else rf"\\?\{path}"
    with contextlib.suppress(OSError):
        os.unlink(path)  # It may have been made a junction, which `rmtree` would leave.
    deadline = time.monotonic() + PATIENCE_SECONDS
    while os.path.lexists(path) and time.monotonic() < deadline:
        with contextlib.suppress(RecursionError):
            shutil.rmtree(path, onerror=_unprotect)
        time.sleep(RETRY_SECONDS * os.path.lexists(path))


def _unprotect(_: object, path: str, error: object) -> None:
    with contextlib.suppress(OSError):
        if not os.lstat(path).st_reparse_tag:
            os.chmod(path, stat.S_IWRITE)


def mounts_below(folder: str) -> set[str]:
    """A mounted volume counts as a link here."""
    return set()


def is_link(status: os.stat_result) -> bool:
    return bool(status.st_reparse_tag)


@contextlib.contextmanager
def try_lock(path: str) -> Iterator[bool]:
    """Lock a file that exists only for that. Windows deletes it when its holder ends."""
    try:
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
    except OSError:
        yield False
        return
    try:
        yield True
    finally:
        os.close(descriptor)


def make_scratch(folder: str, mode: int) -> None:
    """Other users can see the name of the directory above it, and may have made that first."""
    prepare_execute(os.path.dirname(folder), is_shared=False)
    os.mkdir(folder, mode)


def is_as_new(folder: str, mode: int) -> bool:
    """A job may have changed who can open it, so none is used again."""
    return False


def prepare_execute(folder: str, *, is_shared: bool) -> None:
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if os.lstat(folder).st_reparse_tag or system.owner_of(folder) != system.uid():
        raise PermissionError(errno.EACCES, "it is another user's")
    if is_shared:
        rights.protect(folder, rights.USERS_MAKE_OWN_FOLDERS)


def forbids_programs(folder: str) -> bool:
    return False


def is_out_of_inodes(folder: str) -> bool:
    return False
