"""Joins a user's command to a runner, as for condor_ssh_to_job. Both connect to the courier."""

import contextlib
import socket
import threading

from kuntur.transfer.files.disk import CHUNK_BYTES
from kuntur.transfer.protocol.http import JOINED

TIMEOUT_SECONDS = 45


class Rendezvous:
    """Pairs the connections that give the same key."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[str, tuple[threading.Barrier, list[socket.socket]]] = {}

    def join(self, key: str, own: socket.socket) -> None:
        """Wait for the other connection with this key, and forward what `own` sends to it until
        either closes. Only those two know the key."""
        with self._lock:
            both, pair = self._waiting.pop(key, (threading.Barrier(2), []))
            pair.append(own)
            if len(pair) == 1:
                self._waiting[key] = both, pair
        try:
            both.wait(TIMEOUT_SECONDS)
        except threading.BrokenBarrierError:
            self._waiting.pop(key, None)
            return
        other = pair[pair[0] is own]
        with contextlib.suppress(OSError):
            other.sendall(JOINED)
            while data := own.recv(CHUNK_BYTES):
                other.sendall(data)
        with contextlib.suppress(OSError):
            other.shutdown(socket.SHUT_RDWR)
        both.wait()  # Neither socket may be closed while the other thread uses it.
