"""Writing files so that they appear whole and survive power loss."""

import contextlib
import errno
import io
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterable

from kuntur.host import system

CHUNK_BYTES = 1 << 18
SYNCS_AT_ONCE = 32
PIPE_RETRY_SECONDS = 0.25


def explain(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def open_with_parents(path: str, flags: int, mode: int = 0o666) -> int:
    """Like `os.open`, but it creates missing parent directories."""
    try:
        return os.open(path, flags, mode)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, flags, mode)


def open_without_waiting(path: str) -> io.FileIO:
    """Open a file for reading. A plain open would block on a pipe that has no writer."""
    return io.FileIO(path, opener=lambda name, flags: os.open(name, flags | system.NO_WAIT))


def copy_bytes(read: Callable[[int], bytes], write: Callable[[bytes], object], size: int) -> bool:
    """Copy `size` bytes. Returns False if the source ended early."""
    while size and (data := read(min(size, CHUNK_BYTES))):
        write(data)
        size -= len(data)
    return not size


def start_writing(descriptors: list[int]) -> None:
    """Start several files on their way to the disk, so that one sync does most of the work."""
    for descriptor in descriptors[1:]:
        with contextlib.suppress(OSError):
            system.start_writing(descriptor)


def sync_files(paths: Iterable[str]) -> None:
    rest = list(paths)
    while rest:
        with contextlib.ExitStack() as stack:
            descriptors = []
            for path in rest[-SYNCS_AT_ONCE:]:
                descriptors.append(os.open(path, system.FOR_SYNC))
                stack.callback(os.close, descriptors[-1])
            del rest[-SYNCS_AT_ONCE:]
            start_writing(descriptors)
            for descriptor in descriptors:
                os.fsync(descriptor)


def sync_directory(path: str) -> None:
    try:
        sync_files([path])
    except OSError as error:
        # Some file systems cannot sync a directory, and a drop box cannot be opened.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise


def is_special(path: str) -> bool:
    """Whether the path is a device or a pipe, which must be written to and never replaced."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def write_secret(path: str, contents: bytes) -> None:
    """Write a file atomically, so that only its owner can read it."""
    descriptor, partial = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".kuntur-")
    with open(descriptor, "wb") as file:
        file.write(contents)
    sync_files([partial])
    os.replace(partial, path)
    sync_directory(os.path.dirname(path))


def _open_pipe(path: str, source: str) -> int:
    """Open a pipe for writing. It waits for a reader only as long as `source` exists."""
    while True:
        try:
            descriptor = os.open(path, os.O_WRONLY | system.NO_WAIT | system.NO_TERMINAL)
        except OSError as error:
            if error.errno != errno.ENXIO or not stat.S_ISFIFO(os.stat(path).st_mode):
                raise
            time.sleep(PIPE_RETRY_SECONDS)
            os.stat(source)
        else:
            system.let_wait(descriptor)
            return descriptor


def write_through(source: str, target: str) -> None:
    """Write a file's contents to a device or a pipe."""
    with open(source, "rb") as reader, open(_open_pipe(target, source), "wb") as writer:
        shutil.copyfileobj(reader, writer)


def copy_synced(source: str, target: str) -> None:
    shutil.copyfile(source, target)
    with contextlib.suppress(PermissionError):  # Not every file system has modes.
        shutil.copymode(source, target)
    sync_files([target])


def copy_whole(source: str, target: str) -> None:
    """Copy a file atomically. `target` must not be a link."""
    if is_special(target):
        write_through(source, target)
        return
    partial = os.path.join(os.path.dirname(target), f".kuntur-{os.urandom(8).hex()}")
    try:
        copy_synced(source, partial)
        os.replace(partial, target)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(partial)
        raise
