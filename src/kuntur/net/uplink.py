"""A daemon's link to the pool's active manager. The daemon always opens the connection."""

import asyncio
import logging
import random
from collections.abc import Callable
from typing import Any

import aiohttp

from kuntur.errors import KunturError
from kuntur.host import membership, peers
from kuntur.host.home import Home
from kuntur.net import link, tls
from kuntur.net.link import Link, Serve

SOCKETS = {"agent": Home.AGENTS_SOCKET, "access": Home.ACCESS_SOCKET}
CONNECT_SECONDS = 4
LONGEST_CONNECT_SECONDS = 16  # A manager that thousands connect to at once is slow to answer.
STANDBY_SILENCE_SECONDS = 5  # With another manager to turn to, a silent one is soon given up.
LAST_RETRY_SECONDS = 1  # With the time that a manager takes to start, under two seconds.
REFUSED_RETRY_SECONDS = 30
SHORT_LIVED_SECONDS = 1  # A link that ends sooner is not opened again at once.

log = logging.getLogger(__name__)


class Uplink:
    """Connects an agent or an access point to the manager, and reconnects when the link breaks."""

    def __init__(
        self, home: Home, daemon: str, on_revoked: Callable[[], None] = lambda: None
    ) -> None:
        self._home = home
        self._daemon = daemon
        self._on_revoked = on_revoked
        self._failures: dict[str, str] = {}
        self._timeout = CONNECT_SECONDS
        self.refused: KunturError | None = None

    @property
    def problem(self) -> KunturError:
        """Why there is no link now."""
        tried = "; ".join(f"at {address}, {why}" for address, why in self._failures.items())
        cause = f"cannot reach the pool's manager: {tried or 'it is not answering yet'}"
        return self.refused or KunturError(cause, "run `kuntur up` there, or `kuntur doctor` here")

    async def run_forever(self, incoming: Any, serve: Serve) -> None:
        """Try each manager in turn, forever, and call `serve` for each connection."""
        if not membership.load(self._home):
            await link.dial(SOCKETS[self._daemon], incoming, serve)
        delay, clock = link.FIRST_RETRY_SECONDS, asyncio.get_running_loop().time
        while own := membership.load(self._home):  # The list of managers may have grown.
            for address in own.managers:
                since = clock()
                if await self._connect_and_serve(own, address, incoming, serve):
                    lasted = clock() - since > SHORT_LIVED_SECONDS
                    delay = link.FIRST_RETRY_SECONDS if lasted else delay
            delay = min(delay * 1.5, LAST_RETRY_SECONDS)
            pause = REFUSED_RETRY_SECONDS if self.refused else delay
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    async def _connect_and_serve(
        self, own: membership.Membership, address: str, incoming: Any, serve: Serve
    ) -> bool:
        """Serve one connection until it ends. Returns False if it could not be opened."""
        options: dict[str, Any] = {"headers": link.greeting(), "max_msg_size": link.MAX_BATCH_BYTES}
        connector: aiohttp.BaseConnector
        if own.role == "manager" and address == own.address:
            connector, url = peers.connector(SOCKETS[self._daemon]), "http://pool/link"
        else:
            connector = aiohttp.TCPConnector(ssl=tls.trusting(own.authority))
            url = f"https://{address}/{self._daemon}"
            token = membership.read(self._home, membership.TOKEN)
            options["headers"]["Authorization"] = f"Bearer {token}"
            options |= {
                "server_hostname": tls.MANAGER_NAME,
                "heartbeat": STANDBY_SILENCE_SECONDS
                if own.managers[1:]
                else link.CLIENT_SILENCE_SECONDS,
            }
        timeout = CONNECT_SECONDS if own.managers[1:] else self._timeout
        async with aiohttp.ClientSession(connector=connector) as session:
            try:
                async with asyncio.timeout(timeout):
                    socket = await session.ws_connect(url, **options)
            except (aiohttp.ClientError, OSError) as error:
                if isinstance(error, TimeoutError):
                    self._timeout = min(2 * self._timeout, LONGEST_CONNECT_SECONDS)
                self._record_failure(address, error)
                return False
            self._failures.clear()
            self.refused, self._timeout = None, CONNECT_SECONDS
            log.info("connected to the manager at %s", address)
            await serve(Link(socket, incoming, f"the manager at {address}"))
            log.info("lost the manager at %s", address)
            return True

    def _record_failure(self, address: str, error: Exception) -> None:
        """Remember why a connection failed, and log the reason if it is new."""
        if refused := link.refusal_in(error):
            self.refused = KunturError(
                f"the manager refuses this host: {refused.cause}", refused.fix
            )
            why = refused.cause
            if getattr(error, "status", 0) == 401:
                self._on_revoked()
        else:
            inner = getattr(error, "certificate_error", None) or getattr(error, "os_error", error)
            why = (
                "it is not running" if isinstance(inner, FileNotFoundError) else tls.explain(inner)
            )
        if self._failures.get(address) != why:
            log.error("no link to the manager at %s: %s", address, why)
        self._failures[address] = why
