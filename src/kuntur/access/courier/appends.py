"""Adding events to one log, and finding out how far an earlier try came."""

import errno
import itertools
import mmap
import os
import re
import stat
from collections.abc import Iterator

from msgspec import Struct

from kuntur.eventlog.formats import heading
from kuntur.transfer.files.disk import open_making_folder

EVENTS_PER_WRITE = 4096

_EVENT_START = re.compile(rb"\d{3} \(\d+\.-?\d+\.\d+\) [\d/-]+ ")


class Entry(Struct, array_like=True, gc=False):
    """An errand's events. The text is kept, since a later courier might word it otherwise."""

    id: int
    code: int
    cluster: int
    proc: int
    count: int
    text: bytes
    node: int = 0


class Append(Struct, gc=False):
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
    def __init__(self, append: Append) -> None:
        self.append = append
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY
        try:
            self.descriptor = open_making_folder(append.path, flags)
        except OSError as error:
            if error.errno == errno.ENXIO:
                raise OSError(errno.ENXIO, "it is a pipe that nothing reads") from None
            raise
        status = os.fstat(self.descriptor)
        self.size = status.st_size
        self.regular = stat.S_ISREG(status.st_mode)

    def write(self) -> None:
        """Write whatever the log still lacks. Other writers can get in only between events."""
        assert self.append.offset is not None
        events = self.append.events()
        if not self.regular:
            self._pipe(events)
            return
        if self.size > self.append.offset:
            events = _missing(self.append.path, self.append.offset, events)
        while data := b"".join(itertools.islice(events, EVENTS_PER_WRITE)):
            while data:
                data = data[os.write(self.descriptor, data) :]

    def _pipe(self, events: Iterator[bytes]) -> None:
        end = 0
        for event in events:
            end += len(event)
            while self.append.piped < end:
                self.append.piped += os.write(self.descriptor, event[self.append.piped - end :])


def _missing(path: str, offset: int, events: Iterator[bytes]) -> Iterator[bytes]:
    """What is left of `events`, after those that stand in the log from `offset` on."""
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as log:
        for event in events:
            found = log.find(event, offset)
            if found < 0:
                rest = _mend(file.fileno(), log, offset, event)
                return itertools.chain([rest], events)
            offset = found + len(event)
    return events


def _mend(descriptor: int, log: mmap.mmap, offset: int, event: bytes) -> bytes:
    """Deal with a torn start of `event`, and return what must be written of it."""
    while offset < len(log):
        end = log.find(b"\n...\n", offset)
        piece = log[offset : len(log) if end < 0 else end + 5]
        if end < 0:
            torn = piece.rstrip(b"\0")  # Power loss can leave a file longer than its data.
            if len(torn) < len(piece):
                os.ftruncate(descriptor, offset + len(torn))
            return event[len(torn) :] if event.startswith(torn) else b"\n" + event
        if length := _buried(piece, event):
            # Another writer has added to it since. Readers pass over blank lines.
            os.pwrite(descriptor, b"\n" * length, offset)
            break
        offset += len(piece)
    return event


def _buried(piece: bytes, event: bytes) -> int:
    """The length of a start of `event` that another event follows in `piece`, or 0."""
    starts = [found.start() for found in _EVENT_START.finditer(piece, 1)]
    return max((start for start in starts if event.startswith(piece[:start])), default=0)
