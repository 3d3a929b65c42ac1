"""Accepts TLS connections. Unlike asyncio's own server, it logs who failed the handshake."""

import asyncio
import contextlib
import logging
import socket
import ssl
import time
from collections.abc import AsyncIterator, Callable

QUIET_SECONDS = 600  # A stranger dials again and again, and gets one line in this time.
MOST_STRANGERS = 1000
RETRY_SECONDS = 1

log = logging.getLogger(__name__)


class Strangers:
    def __init__(self) -> None:
        self._hosts: set[str] = set()
        self._since = time.monotonic()

    def note(self, host: str, error: OSError) -> None:
        if time.monotonic() > self._since + QUIET_SECONDS:
            self._hosts, self._since = set(), time.monotonic()
        if host not in self._hosts and len(self._hosts) < MOST_STRANGERS:
            self._hosts.add(host)
            log.warning("no TLS handshake with %s: %s", host.removeprefix("::ffff:"), _why(error))


def _why(error: OSError) -> str:
    reason = error.reason if isinstance(error, ssl.SSLError) else None
    if reason and "ALERT" not in reason:
        return f"it does not speak TLS as a pool does ({reason})"
    # Not every dialler sends its alert before it hangs up.
    return f"it {f'sent {reason}' if reason else 'gave up'}; it may be a member of another pool"


@contextlib.asynccontextmanager
async def serve_tls(
    listener: socket.socket, context: ssl.SSLContext, protocol: Callable[[], asyncio.Protocol]
) -> AsyncIterator[None]:
    loop, strangers = asyncio.get_running_loop(), Strangers()
    greetings: set[asyncio.Task[None]] = set()

    async def greet(connection: socket.socket, host: str) -> None:
        try:
            await loop.connect_accepted_socket(protocol, connection, ssl=context)
        except OSError as error:
            strangers.note(host, error)

    def accept() -> None:
        try:
            while True:
                connection, address = listener.accept()
                greetings.add(task := loop.create_task(greet(connection, address[0])))
                task.add_done_callback(greetings.discard)
        except (BlockingIOError, ConnectionAbortedError):
            pass
        except OSError as error:  # Out of descriptors, and the listener stays readable.
            log.error("cannot accept a connection: %s", error.strerror)
            loop.remove_reader(listener)
            loop.call_later(RETRY_SECONDS, watch)

    def watch() -> None:
        if listener.fileno() >= 0:
            loop.add_reader(listener, accept)

    with listener:
        listener.setblocking(False)
        watch()
        try:
            yield
        finally:
            loop.remove_reader(listener)
            for task in greetings:
                task.cancel()
