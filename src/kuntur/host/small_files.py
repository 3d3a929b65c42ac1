"""Reads and writes whole small files with few system calls.

Each call hands the interpreter to another of a runner's threads, which costs more than the call.
"""

import contextlib
import io
import os
import stat
import sys

CHUNK_BYTES = 1 << 14
KIND_AND_OWNER, PLAIN_FILE = 0o177700, stat.S_IFREG | 0o600


def read(path: str) -> bytes:
    """The file's contents. Empty if it cannot be read, as when its process or group has just
    gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return b"".join(iter(lambda: os.read(descriptor, CHUNK_BYTES), b""))
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def write(path: str, data: bytes, flags: int = 0) -> None:
    descriptor = os.open(path, os.O_WRONLY | flags, 0o666)
    try:
        _write_all(descriptor, data)
    finally:
        os.close(descriptor)


def overwrite(path: str, data: bytes) -> None:
    """Replace a file. The old one is written over if nothing else can see that, which is
    quicker."""
    with contextlib.suppress(FileNotFoundError):
        status = os.lstat(path)
        if status.st_nlink == 1 and status.st_mode & KIND_AND_OWNER == PLAIN_FILE:
            descriptor = os.open(path, os.O_WRONLY)
            try:
                _write_all(descriptor, data)
                if status.st_size > len(data):
                    os.ftruncate(descriptor, len(data))
            finally:
                os.close(descriptor)
            return
        os.unlink(path)
    write(path, data, os.O_CREAT | os.O_EXCL)


class Control:
    """A small file of the kernel's. While it `is_kept` open, each use takes one system call."""

    def __init__(self, path: str, mode: str, *, is_kept: bool = False) -> None:
        self.is_kept = is_kept
        self._path, self._mode = path, mode
        self._file: io.FileIO | None = None

    def _descriptor(self) -> int:
        self._file = self._file or io.FileIO(self._path, self._mode, opener=_open_only)
        return self._file.fileno()

    def read(self) -> bytes:
        """The file's contents, or at least their first chunk."""
        if not self.is_kept or sys.platform == "win32":
            return read(self._path)
        try:
            return os.pread(self._descriptor(), CHUNK_BYTES, 0)
        except OSError:
            return b""

    def write(self, data: bytes) -> None:
        os.write(self._descriptor(), data) if self.is_kept else write(self._path, data)

    def close(self) -> None:
        if self._file:
            self._file.close()


def _open_only(path: str, flags: int) -> int:
    return os.open(path, flags & ~(os.O_CREAT | os.O_TRUNC))


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
