"""Reads users' files as UTF-8 text, with clear errors."""

import os

from kuntur.errors import KunturError

MAX_FILE_BYTES = 1 << 30  # Ten million rows of an item list, at a hundred bytes each.
_CHUNK_BYTES = 1 << 20
_DESCRIPTOR_DIRECTORIES = ("/dev/fd", "/proc/self/fd")


class MissingFileError(KunturError):
    """The file does not exist. Callers for whom the file is optional catch this."""


def descriptor_named(path: str) -> int | None:
    """Return the file descriptor that a name such as /dev/stdin or /dev/fd/63 means, or None.

    Opening such a name fails if it is a socket, or a pipe or file that another user opened.
    """
    directory, _, name = path.rpartition("/")
    if directory in _DESCRIPTOR_DIRECTORIES and name.isascii() and name.isdecimal():
        return int(name) if len(name) < 10 else None
    return 0 if path == "/dev/stdin" else None


def read_chunk(descriptor: int, size: int = _CHUNK_BYTES) -> bytes:
    """Read from a descriptor, and wait for data even if another process made it non-blocking."""
    while True:
        try:
            return os.read(descriptor, size)
        except BlockingIOError:
            import select

            select.select([descriptor], [], [])


def read_text(path: str | int, what: str) -> str:
    """Read a whole file. `what` names its purpose in errors, such as "submit file"."""
    data = bytearray()
    descriptor = path if isinstance(path, int) else descriptor_named(path)
    try:
        with open(
            path if descriptor is None else descriptor, "rb", 0, closefd=descriptor is None
        ) as file:
            while chunk := read_chunk(file.fileno()):
                data += chunk
                if b"\0" in chunk:
                    break  # This is no text, as decode will say, and it may have no end.
                if len(data) > MAX_FILE_BYTES:
                    cause = f"the {what} {path} is larger than {MAX_FILE_BYTES >> 20} MiB"
                    raise KunturError(cause, "split it into smaller files")
    except (FileNotFoundError, NotADirectoryError):
        fix = "check its name, and the directory that the name is relative to"
        raise MissingFileError(f"the {what} {path} does not exist", fix) from None
    except (OSError, ValueError) as error:
        cause = f"cannot read the {what} {path}: {getattr(error, 'strerror', error)}"
        raise KunturError(cause, "name a file that you may read") from None
    return decode(data, str(path))


def decode(data: bytes | bytearray, name: str) -> str:
    """Decode UTF-8, drop a byte-order mark, and turn all line endings into a newline."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_text(name, error.object, error.start) from None
    if "\0" in text:
        raise _not_text(name, data, data.index(0))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _not_text(name: str, data: bytes | bytearray, offset: int) -> KunturError:
    line = len(data[: offset + 1].splitlines())
    return KunturError(
        f"this file is not UTF-8 text: it has the byte 0x{data[offset]:02x}",
        "save it as plain text with the encoding UTF-8, not UTF-16 or Latin-1; "
        'in Excel, choose "CSV UTF-8"',
        f"{name}:{line}",
    )
