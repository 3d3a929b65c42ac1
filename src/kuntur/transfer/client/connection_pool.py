"""Connections that are kept open for the next request."""

import contextlib
import socket
import weakref
from collections import deque

MAX_IDLE = 16


class IdleSockets:
    """A thread-safe pool of open sockets. They are closed when it is dropped or the program
    ends."""

    def __init__(self) -> None:
        self._sockets: deque[socket.socket] = deque()
        weakref.finalize(self, _close, self._sockets)

    def take(self) -> socket.socket | None:
        with contextlib.suppress(IndexError):
            return self._sockets.pop()
        return None

    def keep(self, peer: socket.socket) -> None:
        if len(self._sockets) < MAX_IDLE:
            self._sockets.append(peer)
        else:
            peer.close()

    def clear(self) -> None:
        _close(self._sockets)


def _close(sockets: deque[socket.socket]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            sockets.pop().close()
