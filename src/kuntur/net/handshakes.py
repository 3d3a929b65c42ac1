"""Accepts TLS connections. Unlike asyncio's own server, it logs who failed the handshake."""

import asyncio
import contextlib
import errno
import logging
import os
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine

QUIET_SECONDS = 600  # A host that keeps failing gets one line in the log in this time.
MAX_LOGGED_HOSTS = 1000
RETRY_SECONDS = 1
HANDSHAKES_PER_TURN = 16

log = logging.getLogger(__name__)


class HandshakeFailures:
    """Logs failed handshakes, once for each host in QUIET_SECONDS."""

    def __init__(self) -> None:
        self._hosts: set[str] = set()
        self._since = time.monotonic()

    def note(self, host: str, error: OSError) -> None:
        if time.monotonic() > self._since + QUIET_SECONDS:
            self._hosts, self._since = set(), time.monotonic()
        if host not in self._hosts and len(self._hosts) < MAX_LOGGED_HOSTS:
            self._hosts.add(host)
            log.warning("no TLS handshake with %s: %s", host.removeprefix("::ffff:"), _why(error))


def _why(error: OSError) -> str:
    reason = error.reason if isinstance(error, ssl.SSLError) else None
    if reason and "ALERT" not in reason:
        return f"it does not speak TLS as a pool does ({reason})"
    # Not every client sends its alert before it hangs up.
    return f"it {f'sent {reason}' if reason else 'gave up'}; it may be a member of another pool"


class HandshakeQueue:
    """Starts the handshakes of accepted connections a few at a time, the newest first.

    Thousands may connect at once, as after a restart. If all handshakes ran side by side, or in the
    order of arrival, each client would time out just before its own was done.
    """

    def __init__(
        self, handshake: Callable[[socket.socket, str], Coroutine[None, None, None]]
    ) -> None:
        self._handshake = handshake
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[tuple[socket.socket, str]] = deque()
        self._handshakes: set[asyncio.Task[None]] = set()
        self._next: asyncio.Handle | None = None

    def add(self, connection: socket.socket, host: str) -> None:
        self._waiting.append((connection, host))
        self._next = self._next or self._loop.call_soon(self._admit)

    def _admit(self) -> None:
        """Start a few handshakes, and drop the oldest connections that have been closed."""
        waiting = self._waiting
        while len(waiting) > HANDSHAKES_PER_TURN and _has_hung_up(waiting[0][0]):
            waiting.popleft()[0].close()
        for _ in range(min(len(waiting), HANDSHAKES_PER_TURN)):
            self._handshakes.add(task := self._loop.create_task(self._handshake(*waiting.pop())))
            task.add_done_callback(self._handshakes.discard)
        self._next = self._loop.call_soon(self._admit) if waiting else None

    def close(self) -> None:
        while self._waiting:
            self._waiting.pop()[0].close()
        for task in self._handshakes:
            task.cancel()


def _has_hung_up(connection: socket.socket) -> bool:
    watch = select.poll()
    watch.register(connection, select.POLLRDHUP)
    return bool(watch.poll(0))


@contextlib.asynccontextmanager
async def serve_tls(
    listener: socket.socket, context: ssl.SSLContext, protocol: Callable[[], asyncio.Protocol]
) -> AsyncIterator[None]:
    """Accept TLS connections on `listener` inside this context."""
    loop, failures = asyncio.get_running_loop(), HandshakeFailures()

    async def handshake(connection: socket.socket, host: str) -> None:
        try:
            await loop.connect_accepted_socket(protocol, connection, ssl=context)
        except OSError as error:
            failures.note(host, error)

    def accept() -> None:
        try:
            while True:
                connection, address = listener.accept()
                queue.add(connection, address[0])
        except (BlockingIOError, ConnectionAbortedError):
            pass
        except OSError as error:  # Out of descriptors, and the listener stays readable.
            log.error("cannot accept a connection: %s", _why_not(error))
            loop.remove_reader(listener)
            loop.call_later(RETRY_SECONDS, watch)

    def watch() -> None:
        if listener.fileno() >= 0:
            loop.add_reader(listener, accept)

    with listener, contextlib.closing(HandshakeQueue(handshake)) as queue:
        listener.setblocking(False)
        watch()
        try:
            yield
        finally:
            loop.remove_reader(listener)


def _why_not(error: OSError) -> str | None:
    if error.errno != errno.EMFILE:
        return error.strerror
    return (
        f"all {os.sysconf('SC_OPEN_MAX')} descriptors are in use, and each host takes two; raise "
        "the hard limit (`ulimit -Hn`, or LimitNOFILE in systemd), and run `kuntur up -restart`"
    )
