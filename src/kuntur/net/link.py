"""A link carries messages in order, as batches of msgpack over a WebSocket."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec
from aiohttp import web

In = TypeVar("In")

MAX_BATCH_BYTES = 1 << 31
FIRST_RETRY_SECONDS = 0.02
LAST_RETRY_SECONDS = 0.5
CLOSE_SECONDS = 0.1

log = logging.getLogger(__name__)


class Link(Generic[In]):
    def __init__(
        self, socket: web.WebSocketResponse | aiohttp.ClientWebSocketResponse, incoming: Any
    ) -> None:
        """`incoming` is the union of the message types that the other side may send."""
        self._socket = socket
        self._decode = msgspec.msgpack.Decoder(list[incoming]).decode
        self._unsent: list[object] = []
        self._sender: asyncio.Task[None] | None = None
        self._closer: asyncio.Task[None] | None = None

    def send(self, message: object) -> None:
        """Queue a message. All that is queued in one turn of the loop leaves together."""
        self._unsent.append(message)
        if self._sender is None:
            self._sender = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        # What a broken link drops is made good when its two ends next meet.
        with contextlib.suppress(ConnectionError):
            while self._unsent:
                batch, self._unsent = self._unsent, []
                await self._socket.send_bytes(msgspec.msgpack.encode(batch))
        self._unsent.clear()
        self._sender = None

    async def batches(self) -> AsyncIterator[list[In]]:
        """What arrives, until the link closes."""
        while (frame := await self._socket.receive()).type is aiohttp.WSMsgType.BINARY:
            try:
                batch = self._decode(frame.data)
            except msgspec.DecodeError as error:
                log.error("closing a link that sent a malformed message: %s", error)
                return
            if not self._closer:
                yield batch

    async def close(self) -> None:
        await self._socket.close()

    def close_soon(self) -> None:
        """Deliver nothing more, and close after a moment in which last answers can leave."""
        self._closer = self._closer or asyncio.create_task(self._close_when_sent())

    async def _close_when_sent(self) -> None:
        await asyncio.sleep(CLOSE_SECONDS)
        await self.close()


Serve = Callable[[Link[Any]], Awaitable[None]]


async def dial(path: str, incoming: Any, serve: Serve) -> None:
    """Stay connected to the Unix socket at `path`, and call `serve` for each connection."""
    delay = FIRST_RETRY_SECONDS
    async with aiohttp.ClientSession(connector=aiohttp.UnixConnector(path)) as session:
        while True:
            try:
                socket = await session.ws_connect("http://pool/link", max_msg_size=MAX_BATCH_BYTES)
            except (aiohttp.ClientError, OSError):
                delay = min(delay * 1.2, LAST_RETRY_SECONDS)
            else:
                delay = FIRST_RETRY_SECONDS
                async with socket:
                    await serve(Link(socket, incoming))
            await asyncio.sleep(delay)


def listen(path: str, incoming: Any, serve: Serve) -> contextlib.AbstractAsyncContextManager[None]:
    """Accept links on the Unix socket at `path`, and call `serve` for each."""

    async def accept(request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(max_msg_size=MAX_BATCH_BYTES, compress=False)
        await socket.prepare(request)
        await serve(Link(socket, incoming))
        return socket

    application = web.Application()
    application.router.add_get("/link", accept)
    return serve_http(path, application)


@contextlib.asynccontextmanager
async def serve_http(path: str, application: web.Application) -> AsyncIterator[None]:
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.05)
    await runner.setup()
    try:
        await web.UnixSite(runner, path, backlog=1024).start()
        yield
    finally:
        await runner.cleanup()
