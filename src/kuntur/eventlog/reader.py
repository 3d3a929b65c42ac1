"""Reads an event log while it grows, and each of its bytes only once."""

import os
import re
from collections.abc import Iterator

from kuntur.errors import KunturError
from kuntur.host import system

CHUNK_BYTES = 1 << 20
MAX_EVENT_BYTES = 16 << 20
REMOTE_RECORD = ".kuntur-remote-logs"  # See `client/remote_logs.py`.

_END = b"\n...\n"
_HEADING = re.compile(rb"^(?:\xef\xbb\xbf)?(\d{3}) \((\d{1,18})\.(-?\d{1,18})\.\d+\) ", re.M)

# The code, cluster and proc, and the event's text without its closing line.
Logged = tuple[int, int, int, bytes]


def may_be_remote(path: str) -> bool:
    """Whether a remote user's jobs have logs in the same directory."""
    return os.path.exists(os.path.join(os.path.dirname(path), REMOTE_RECORD))


class LogReader:
    """Follows one event log, which may be a file or a pipe."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._unfinished = b""
        self._offset = 0
        self._given = _given_descriptor(path)  # It may block, since others share its flags.
        self._descriptor = self._open()

    def events(self) -> Iterator[Logged]:
        """The whole events that were added since the last call. Other text is passed over."""
        while chunk := self._read():
            text = (self._unfinished + chunk).replace(b"\r\n", b"\n")
            *events, self._unfinished = text.split(_END)
            if len(self._unfinished) > MAX_EVENT_BYTES:
                raise self._not_a_log()
            for event in events:
                if found := _HEADING.search(event):
                    yield int(found[1]), int(found[2]), int(found[3]), event[found.start(1) :]

    def wait_for_stream(self, seconds: float) -> bool:
        """Wait for a log on standard input to have data. False if it has none after `seconds`."""
        return self._given is None or _has_data(self._descriptor, min(max(seconds, 0), 1 << 30))

    def follow_replacement(self) -> bool:
        """Go back to the start if the log was emptied, or another file has taken its name."""
        try:
            named = os.stat(self.path)
        except FileNotFoundError:
            return False
        shrank = os.path.isfile(self.path) and named.st_size < self._offset
        if not shrank and os.path.samestat(named, os.fstat(self._descriptor)):
            return False
        self.close()
        self._descriptor, self._offset, self._unfinished = self._open(), 0, b""
        return True

    def close(self) -> None:
        os.close(self._descriptor)

    def _open(self) -> int:
        try:
            if self._given is not None:
                return os.dup(self._given)
            return os.open(self.path, os.O_RDONLY | system.NO_WAIT)
        except OSError as error:
            fix = "give the file that `log =` names in the submit file"
            raise KunturError(f"cannot open {self.path}: {error.strerror}", fix) from None

    def _read(self) -> bytes:
        if self._given is not None and not _has_data(self._descriptor):
            return b""
        try:
            chunk = os.read(self._descriptor, CHUNK_BYTES)
        except BlockingIOError:
            return b""
        except IsADirectoryError:
            raise self._not_a_log() from None
        self._offset += len(chunk)
        return chunk

    def _not_a_log(self) -> KunturError:
        fix = "give the file that `log =` names in the submit file"
        return KunturError(f"{self.path} is not an event log", fix)


def _given_descriptor(path: str) -> int | None:
    if not path.startswith(("/dev/", "/proc/")):  # The usual wait loads no more modules.
        return None
    from kuntur.text import descriptor_named

    return descriptor_named(path)


def _has_data(descriptor: int, seconds: float = 0) -> bool:
    import select

    return bool(select.select([descriptor], [], [], seconds)[0])
