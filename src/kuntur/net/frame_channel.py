"""A two-way channel of frames between a user's command and a runner, as for condor_ssh_to_job.

It serves both directions from one thread, since a TLS socket may not be shared by two.
"""

import contextlib
import socket
import ssl
import struct
from collections.abc import Iterator

from kuntur.host.polling import POLLERR, POLLHUP, POLLIN, POLLOUT, poll
from kuntur.model.attach import Kind

CHUNK_BYTES = 1 << 16
BACKLOG_BYTES = 1 << 18
HEAD = struct.Struct("!BI")
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class FrameChannel:
    """Sends and receives frames on a non-blocking socket. `send` only queues; `wait` does the
    I/O."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.is_open = True
        self._connection = connection
        self._unsent = bytearray()
        self._unread = bytearray()
        self._move(listen=True)  # The greeting's TLS record may have held more.

    @property
    def can_send(self) -> bool:
        return len(self._unsent) < BACKLOG_BYTES

    def send(self, kind: Kind, data: bytes = b"") -> None:
        self._unsent += HEAD.pack(kind, len(data)) + data

    def wait(
        self, reads: list[int], writes: list[int], seconds: float | None, *, listen: bool = True
    ) -> set[int]:
        """Wait until the socket or one of the descriptors is ready, and do the socket's I/O.
        Returns the descriptors that are ready."""
        own, waiter = self._connection.fileno(), poll()
        waiter.register(own, POLLIN * listen | POLLOUT * bool(self._unsent))
        for descriptor in {*reads, *writes}:
            wanted = POLLIN * (descriptor in reads) | POLLOUT * (descriptor in writes)
            waiter.register(descriptor, wanted)
        ready = dict(waiter.poll(None if seconds is None else seconds * 1000))
        if events := ready.pop(own, 0):
            self._move(listen=listen or bool(events & (POLLHUP | POLLERR)))
        return set(ready)

    def _move(self, *, listen: bool) -> None:
        try:
            with contextlib.suppress(*_NOT_NOW):
                if listen:  # More than a TLS record holds, so none is left where poll cannot see.
                    self._unread += (data := self._connection.recv(CHUNK_BYTES))
                    self.is_open = bool(data)
        except OSError:
            self.is_open = False
        try:
            with contextlib.suppress(*_NOT_NOW):
                if self._unsent:
                    del self._unsent[: self._connection.send(self._unsent[:CHUNK_BYTES])]
        except OSError:
            self._unsent.clear()  # What the other end sent before it left is still to be read.

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Yield the kind and the data of each complete frame that has arrived."""
        while len(self._unread) >= HEAD.size:
            kind, size = HEAD.unpack_from(self._unread)
            if len(self._unread) < (end := HEAD.size + size):
                return
            data = bytes(self._unread[HEAD.size : end])
            del self._unread[:end]
            yield kind, data

    def finish(self) -> None:
        """Send the rest, and wait for the other end to close. A reset could lose the last
        frames."""
        while self.is_open:
            self.wait([], [], None)
            self._unread.clear()
