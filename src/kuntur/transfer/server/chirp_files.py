"""The courier's side of a job's chirp requests for files, and of its streamed output.

No call depends on an earlier one, so a restart of the courier does not disturb an open file.
"""

import errno
import io
import os
import shutil
from collections.abc import Callable

from kuntur.config.settings.chirp import CHIRP_WRITABLE_FOLDERS
from kuntur.errors import KunturError
from kuntur.model.chirp import AT_END, STAT_FIELDS, STATFS_FIELDS
from kuntur.net import accepted_settings
from kuntur.transfer.files import disk
from kuntur.transfer.files.walk import is_inside
from kuntur.transfer.protocol.messages import FileAnswer, FileCall


def _stat_line(status: os.stat_result) -> bytes:
    numbers = (int(getattr(status, name)) for name in STAT_FIELDS.values())
    return " ".join(map(str, numbers)).encode() + b"\n"


def _statfs(path: str) -> bytes:
    status = os.statvfs(path)  # It lacks f_type.
    return " ".join(str(getattr(status, name, 0)) for name in STATFS_FIELDS).encode() + b"\n"


def _access(path: str, mode: int) -> None:
    os.stat(path)
    if not os.access(path, mode):
        raise OSError(errno.EACCES, "")


def _names(path: str) -> list[bytes]:
    return sorted(os.listdir(os.fsencode(path)))


def _long_list(path: str) -> bytes:
    directory = os.fsencode(path)
    return b"".join(
        name + b"\n" + _stat_line(os.lstat(directory + b"/" + name)) for name in _names(path)
    )


def _opened(path: str, flags: int, mode: int = 0) -> int:
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, mode)  # A FIFO must not block.


def _open(path: str, flags: int, mode: int) -> bytes:
    with open(_opened(path, flags, mode), "rb", buffering=0) as file:
        return _stat_line(os.fstat(file.fileno()))


def _read(path: str, length: int, offset: int) -> bytes:
    with open(_opened(path, os.O_RDONLY), "rb", buffering=0) as file:
        return os.pread(file.fileno(), length, offset)


def _write(path: str, offset: int, data: bytes) -> None:
    with open(_opened(path, os.O_WRONLY | (os.O_APPEND if offset == AT_END else 0)), "wb") as file:
        if offset != AT_END:
            file.seek(offset)
        file.write(data)


def _sync(path: str) -> None:
    descriptor = _opened(path, os.O_WRONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _streamed(path: str) -> io.FileIO:
    if disk.is_special(path):
        raise OSError(errno.ESPIPE, "")
    return io.FileIO(disk.open_with_parents(path, os.O_WRONLY | os.O_CREAT), "w")


def _stream_write(path: str, offset: int, data: bytes) -> bytes:
    """Write streamed output, and return the next offset. That is an earlier one if the file was
    deleted or truncated in the meantime."""
    with _streamed(path) as file:
        size = os.fstat(file.fileno()).st_size
        return b"%d" % (size if size < offset else offset + os.pwrite(file.fileno(), data, offset))


def _stream_cut(path: str, size: int) -> None:
    """Truncate the file to `size` bytes and sync it. It is an error if the file is shorter."""
    with _streamed(path) as file:
        if os.fstat(file.fileno()).st_size < size:
            raise OSError(errno.ENODATA, "")
        file.truncate(size)
        os.fsync(file.fileno())
    disk.sync_directory(os.path.dirname(path))


Verbs = dict[str, Callable[..., bytes | None]]
READ_ONLY: Verbs = {
    "access": _access,
    "getdir": lambda path: b"".join(name + b"\n" for name in _names(path)),
    "getlongdir": _long_list,
    "lstat": lambda path: _stat_line(os.lstat(path)),
    "peek": lambda path: _open(path, os.O_RDONLY, 0),
    "read": _read,
    "readlink": lambda path, most: os.fsencode(os.readlink(path))[:most],
    "stat": lambda path: _stat_line(os.stat(path)),
    "statfs": _statfs,
}
CHANGE_TARGETS: Verbs = {  # These follow a symbolic link.
    "chmod": os.chmod,
    "chown": os.chown,
    "fsync": _sync,
    "link": os.link,
    "open": _open,
    "truncate": os.truncate,
    "utime": lambda path, *times: os.utime(path, times),
    "write": _write,
}
CHANGE_NAMES: Verbs = {
    "lchown": os.lchown,
    "mkdir": os.mkdir,
    "rename": os.rename,
    "rmall": shutil.rmtree,
    "rmdir": os.rmdir,
    "symlink": lambda path, target: os.symlink(target, path),
    "unlink": os.unlink,
}
# These come from the runner, for a path that the submit file chose. Chirp has no word for them.
STREAMS: Verbs = {"stream_write": _stream_write, "stream_cut": _stream_cut}
VERBS = READ_ONLY | CHANGE_TARGETS | CHANGE_NAMES | STREAMS


def perform(call: FileCall) -> FileAnswer:
    """Carry out one call. A failure is returned as an error number."""
    try:
        paths = [os.path.join(call.directory, path) for path in call.paths]
        if call.verb not in READ_ONLY and call.verb not in STREAMS:
            for path in paths:
                _check_writable(path, call)
        data = [call.data] if call.data else []
        return FileAnswer(data=VERBS[call.verb](*paths, *call.numbers, *data) or b"")
    except OSError as error:
        return FileAnswer(error.errno or errno.EINVAL)
    except (KeyError, TypeError, ValueError, OverflowError, KunturError):
        return FileAnswer(errno.EINVAL)


def _check_writable(path: str, call: FileCall) -> None:
    """Refuse a change outside the job's directory and CHIRP_WRITABLE_FOLDERS, also through a
    link."""
    above, name = os.path.split(path)
    follows = call.verb in CHANGE_TARGETS or name in ("", ".", "..")
    place = os.path.realpath(path) if follows else os.path.join(os.path.realpath(above), name)

    def is_below(directory: str) -> bool:
        return is_inside(os.path.dirname(place), os.path.realpath(directory))

    if is_below(call.directory):
        return
    if not any(map(is_below, accepted_settings.load()[CHIRP_WRITABLE_FOLDERS])):
        raise OSError(errno.EPERM, "")
