"""Appends events to one event log, without repeating what an interrupted try has written."""

import contextlib
import errno
import fcntl
import itertools
import mmap
import os
import re
import stat
import time
from collections.abc import Iterator

from msgspec import Struct

from kuntur.eventlog.formats import heading
from kuntur.host import placement
from kuntur.transfer.files.disk import open_with_parents

EVENTS_PER_WRITE = 4096
LOCK_TRIES, LOCK_PAUSE_SECONDS = 100, 0.01

_EVENT_START = re.compile(rb"\d{3} \(\d+\.-?\d+\.\d+\) [\d/-]+ ")
_is_on_network: dict[int, bool] = {}  # By device.


class Entry(Struct, array_like=True, gc=False):
    """The events of one task. The text is stored, since a later release might word it otherwise."""

    id: int
    code: int
    cluster: int
    proc: int
    count: int
    text: bytes
    node: int = 0


class Append(Struct, gc=False):
    """The entries that are written to one log together."""

    path: str
    entries: list[Entry]
    offset: int | None = None  # The log's size before the first try, once that is in the journal.
    piped: int = 0  # Bytes that a pipe or device has taken: it cannot be read back.

    @property
    def ids(self) -> list[int]:
        return [entry.id for entry in self.entries]

    def events(self) -> Iterator[bytes]:
        for entry in self.entries:
            for proc in range(entry.proc, entry.proc + entry.count):
                yield heading(entry.code, entry.cluster, proc, entry.node) + entry.text


class OpenLog:
    """A log that is open for one append."""

    def __init__(self, append: Append) -> None:
        self.append = append
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
        try:
            self.descriptor = open_with_parents(append.path, flags)
        except OSError as error:
            if error.errno == errno.ENXIO:
                raise OSError(errno.ENXIO, "it is a pipe that nothing reads") from None
            raise
        status = os.fstat(self.descriptor)
        self.size = status.st_size
        self.regular = stat.S_ISREG(status.st_mode)
        self._device = status.st_dev

    def write(self) -> None:
        """Write whatever the log still lacks. Other writers can get in only between events."""
        assert self.append.offset is not None
        events = self.append.events()
        if not self.regular:
            self._pipe(events)
            return
        with self._locked():
            if self.size > self.append.offset:
                events = _missing(self.append.path, self.append.offset, events)
            while data := b"".join(itertools.islice(events, EVENTS_PER_WRITE)):
                while data:
                    data = data[os.write(self.descriptor, data) :]

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Lock a log that is on a network file system. There, two hosts that append at once would
        overwrite each other. NFS learns the file's size at a lock, and writes at the unlock."""
        if self._device not in _is_on_network:
            kind = placement.file_system(self.append.path)
            _is_on_network[self._device] = kind in placement.NETWORK_FILE_SYSTEMS
        is_locked = _is_on_network[self._device] and _lock(self.descriptor)
        try:
            yield
        finally:
            if is_locked:
                fcntl.flock(self.descriptor, fcntl.LOCK_UN)

    def _pipe(self, events: Iterator[bytes]) -> None:
        end = 0
        for event in events:
            end += len(event)
            while self.append.piped < end:
                self.append.piped += os.write(self.descriptor, event[self.append.piped - end :])


def _lock(descriptor: int) -> bool:
    """Take a file's lock. Returns False if its file system has no locks."""
    for _ in range(LOCK_TRIES):
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(LOCK_PAUSE_SECONDS)
        except OSError:
            return False
        else:
            return True
    raise OSError(errno.EAGAIN, "another program keeps it locked")


def _missing(path: str, offset: int, events: Iterator[bytes]) -> Iterator[bytes]:
    """The events that the log does not contain yet, from `offset` on."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as log:
        for event in events:
            found = log.find(event, offset)
            if found < 0:
                rest = _repair(file.fileno(), log, offset, event)
                return itertools.chain([rest], events)
            offset = found + len(event)
    return events


def _repair(descriptor: int, log: mmap.mmap, offset: int, event: bytes) -> bytes:
    """Repair a partly written `event`, and return the part of it that must still be written."""
    while offset < len(log):
        end = log.find(b"\n...\n", offset)
        piece = log[offset : len(log) if end < 0 else end + 5]
        if end < 0:
            torn = piece.rstrip(b"\0")  # Power loss can leave a file longer than its data.
            if len(torn) < len(piece):
                os.ftruncate(descriptor, offset + len(torn))
            return event[len(torn) :] if event.startswith(torn) else b"\n" + event
        if length := _torn_length(piece, event):
            # Another writer has added to it since. Readers pass over blank lines.
            os.pwrite(descriptor, b"\n" * length, offset)
            break
        offset += len(piece)
    return event


def _torn_length(piece: bytes, event: bytes) -> int:
    """The length of a partly written `event` that another event follows in `piece`, or 0."""
    starts = [found.start() for found in _EVENT_START.finditer(piece, 1)]
    return max((start for start in starts if event.startswith(piece[:start])), default=0)
