"""The access point's TLS port.

It checks a ticket, and then forwards bytes to and from a courier.
"""

import asyncio
import contextlib
import json
import logging
from collections.abc import Awaitable, Callable
from http import HTTPStatus

from kuntur import config
from kuntur.access.couriers import Couriers
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.host.membership import Membership, files_address
from kuntur.host.peers import login_name, peer_process
from kuntur.model.access_protocol import Answer
from kuntur.net import ports, tls
from kuntur.net.handshakes import serve_tls
from kuntur.transfer.protocol import messages
from kuntur.transfer.protocol.http import post_request, response_head, ticket_in

GREETING_SECONDS = 30
CHUNK_BYTES = 1 << 18

log = logging.getLogger(__name__)


class Relay:
    """Connects runners and commands on other hosts to the couriers of this host."""

    def __init__(
        self,
        home: Home,
        own: Membership,
        couriers: Couriers,
        check: Callable[[str], Awaitable[Answer]],
    ) -> None:
        self._home = home
        self._couriers = couriers
        self._check = check
        self._listener = ports.listener(files_address(own.address), config.load())
        self._context = tls.serving()
        self._certified = asyncio.Event()

    def present(self, certificate: str) -> None:
        """Use this key and certificate for new connections."""
        tls.present(self._context, certificate)
        self._certified.set()

    async def serve(self) -> None:
        await self._certified.wait()
        async with serve_tls(self._listener, self._context, self._protocol):
            await asyncio.Future()

    def _protocol(self) -> asyncio.Protocol:
        return asyncio.StreamReaderProtocol(asyncio.StreamReader(), self._accept)

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ends = OSError, EOFError, asyncio.CancelledError  # Python 3.11 would log the last as a bug.
        with contextlib.closing(writer), contextlib.suppress(*ends):
            tls.keep_alive(writer.get_extra_info("socket"))
            try:
                answer = await self._check(await _ticket(reader))
                if answer.status != HTTPStatus.OK:
                    return _refuse(writer, answer.status, json.loads(answer.body)["cause"])
                await self._connect(answer.body, reader, writer)
            except KunturError as error:
                _refuse(writer, HTTPStatus.FORBIDDEN, f"{error.cause}; {error.fix}".rstrip("; "))

    async def _connect(
        self, admitted: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Forward bytes both ways. A run's connection is first limited to its job's files."""
        grant = json.loads(admitted)
        async with self._couriers.using(grant["owner"]) as courier:
            path = self._home.of(courier.account).path(messages.SOCKET)
            answers, requests = await asyncio.open_unix_connection(
                path.removeprefix(f"{self._home.root}/")
            )
            with contextlib.closing(requests):
                # The directory is the user's, who could have put a link to another socket there.
                if (
                    login_name(peer_process(requests.get_extra_info("socket")).uid)
                    != courier.account
                ):
                    raise KunturError(f"{path} is not the socket of {courier.account}'s courier")
                if grant["run"]:  # The courier's answer to this is the runner's too.
                    requests.write(post_request("/grant", admitted))
                else:
                    writer.write(response_head(HTTPStatus.OK))
                await asyncio.gather(_forward(reader, requests), _forward(answers, writer))


async def _ticket(reader: asyncio.StreamReader) -> str:
    with contextlib.suppress(TimeoutError, asyncio.LimitOverrunError):
        async with asyncio.timeout(GREETING_SECONDS):
            head = await reader.readuntil(b"\r\n\r\n")
        if ticket := ticket_in(head):
            return ticket
    raise KunturError("the request has no ticket")


async def _forward(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(OSError):
        while (data := await source.read(CHUNK_BYTES)) and not sink.is_closing():
            sink.write(data)
            await sink.drain()


def _refuse(writer: asyncio.StreamWriter, status: int, cause: str) -> None:
    is_temporary = status >= HTTPStatus.INTERNAL_SERVER_ERROR
    if not is_temporary:
        log.warning("refused files to %s: %r", writer.get_extra_info("peername"), cause)
    body = json.dumps(cause).encode()
    code = HTTPStatus.SERVICE_UNAVAILABLE if is_temporary else HTTPStatus.FORBIDDEN
    if not writer.is_closing():
        writer.write(response_head(code, len(body)) + body)
