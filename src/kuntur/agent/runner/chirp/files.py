"""Chirp's access to files on the submit host. The courier there does the reading and writing."""

import errno
import os
from collections.abc import Iterator

from msgspec import Struct

from kuntur.model.chirp import AT_END, CHUNK_BYTES, STAT_FIELDS
from kuntur.transfer.client.courier_client import Client
from kuntur.transfer.protocol.messages import FileCall, TransferError

MAX_OPEN_FILES = 256
OWNER_MAY_USE = 0o600
FLAGS = {"c": 0o100, "t": 0o1000, "x": 0o200}  # O_CREAT, O_TRUNC and O_EXCL, on the submit host.


class OpenFile(Struct):
    """A file that a job has opened. `letters` are chirp's flags, such as `rw`."""

    path: str
    letters: str
    position: int = 0
    last_mode: int | None = None  # One that shuts the owner out must wait until it is closed.


def field(status: bytes, name: str) -> int:
    """One number from chirp's form of a file's status."""
    return int(status.split()[list(STAT_FIELDS).index(name)])


class Files:
    """The open files of one chirp connection."""

    def __init__(self, client: Client, directory: str) -> None:
        self._client = client
        self._directory = directory
        self._open: dict[int, OpenFile] = {}

    def call(self, verb: str, *arguments: str | int, data: bytes = b"") -> bytes:
        paths = [item for item in arguments if isinstance(item, str)]
        numbers = [item for item in arguments if isinstance(item, int)]
        try:
            answer = self._client.call(FileCall(self._directory, verb, paths, numbers, data))
        except TransferError:
            raise OSError(errno.ETIMEDOUT, "") from None
        if answer.error:
            raise OSError(answer.error, "")
        return answer.data

    def open(self, path: str, letters: str, mode: int) -> tuple[int, bytes]:
        """Open a file, and return its number and its status."""
        number = next((n for n in range(MAX_OPEN_FILES) if n not in self._open), None)
        if number is None:
            raise OSError(errno.EMFILE, "")
        file = OpenFile(path, letters)
        if {*letters} <= {"r"}:
            status = self.call("peek", path)
        else:
            flags = os.O_WRONLY + sum(flag for letter, flag in FLAGS.items() if letter in letters)
            shuts_out = "c" in letters and ~mode & OWNER_MAY_USE and not self._exists(path)
            status = self.call("open", path, flags, (mode | OWNER_MAY_USE) & 0o777)
            file.last_mode = field(status, "mode") & mode if shuts_out else None
        self._open[number] = file
        return number, status

    def _exists(self, path: str) -> bool:
        try:
            return bool(self.call("stat", path))
        except FileNotFoundError:
            return False

    def get(self, number: int) -> OpenFile:
        if number not in self._open:
            raise OSError(errno.EBADF, "")
        return self._open[number]

    def close(self, number: int) -> None:
        file = self.get(number)
        del self._open[number]
        if file.last_mode is not None:
            self.call("chmod", file.path, file.last_mode)

    def seek(self, number: int, offset: int, whence: int) -> int:
        file = self.get(number)
        if whence == os.SEEK_END:
            offset += field(self.call("stat", file.path), "size")
        elif whence == os.SEEK_CUR:
            offset += file.position
        if offset < 0 or whence not in (os.SEEK_SET, os.SEEK_CUR, os.SEEK_END):
            raise OSError(errno.EINVAL, "")
        file.position = offset
        return offset

    def read(self, file: OpenFile, offset: int, length: int) -> bytes:
        return self.call("read", file.path, length, offset)

    def write(self, file: OpenFile, offset: int, data: bytes) -> None:
        if not {*file.letters} & {"w", "a"}:
            raise OSError(errno.EBADF, "")
        self.call("write", file.path, AT_END if "a" in file.letters else offset, data=data)


def pieces(length: int, offset: int, stride: int = 0, skip: int = 0) -> Iterator[tuple[int, int]]:
    """Where each piece starts, and its size. One stride starts `skip` after the one before."""
    stride, done = stride or length, 0
    while done < length:
        count, within = divmod(done, stride)
        size = min(CHUNK_BYTES, stride - within, length - done)
        yield offset + count * skip + within, size
        done += size
