"""Measures and removes directories, whatever a job has done to them."""

import contextlib
import errno
import os
import shutil
import stat
import time
from collections.abc import Iterator

from kuntur.host.windows import rights, system

REMOVE_TIMEOUT_SECONDS = 5  # A dying process, or a virus scanner, may still have a file open.
RETRY_SECONDS = 0.1


def size_kib(directory: str) -> int:
    """The size of all files. A listing's sizes lag behind an open file, so each file is asked."""
    size, directories = 0, [directory]
    while directories:
        with contextlib.suppress(OSError), os.scandir(directories.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = os.lstat(entry.path)
                    if stat.S_ISDIR(status.st_mode) and not status.st_reparse_tag:
                        directories.append(entry.path)
                    size += status.st_size // max(status.st_nlink, 1)
    return -(-size // 1024)


def remove(directory: str) -> None:
    """Remove a directory. The long-path prefix reaches any length, and names that only it can
    make."""
    path = os.path.abspath(directory)
    path = rf"\\?\UNC{path[1:]}" if path.startswith("\\\\") else rf"\\?\{path}"
    with contextlib.suppress(OSError):
        os.unlink(path)  # It may have been made a junction, which `rmtree` would leave.
    deadline = time.monotonic() + REMOVE_TIMEOUT_SECONDS
    while os.path.lexists(path) and time.monotonic() < deadline:
        with contextlib.suppress(RecursionError):
            shutil.rmtree(path, onerror=_unprotect)
        time.sleep(RETRY_SECONDS * os.path.lexists(path))


def _unprotect(_: object, path: str, error: object) -> None:
    with contextlib.suppress(OSError):
        if not os.lstat(path).st_reparse_tag:
            os.chmod(path, stat.S_IWRITE)


def mounts_below(directory: str) -> set[str]:
    """Return no mounts, since a mounted volume counts as a link on Windows."""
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


def make_scratch(directory: str, mode: int) -> None:
    """Make a scratch directory. Its parent is checked, since another user may have made it
    first."""
    prepare_execute(os.path.dirname(directory), is_shared=False)
    os.mkdir(directory, mode)


def is_as_new(directory: str, mode: int) -> bool:
    """Always false. A job may have changed who can open a directory, so none is used again."""
    return False


def prepare_execute(directory: str, *, is_shared: bool) -> None:
    os.makedirs(directory, mode=0o700, exist_ok=True)
    if os.lstat(directory).st_reparse_tag or system.owner_of(directory) != system.uid():
        raise PermissionError(errno.EACCES, "it is another user's")
    if is_shared:
        rights.protect(directory, rights.USERS_MAKE_OWN_DIRECTORIES)


def forbids_programs(directory: str) -> bool:
    return False


def is_out_of_inodes(directory: str) -> bool:
    return False


def why_untrusted(program: str, *, is_shared: bool) -> str:
    """Why one of the site's programs may not be used. Its access rights cannot be checked here."""
    return "job wrappers and job hooks are not implemented for Windows"
