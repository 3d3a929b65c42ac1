"""A link carries messages in order, as batches of msgpack over a WebSocket."""

import asyncio
import contextlib
import hashlib
import json
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Generic, TypeVar

import aiohttp
import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from kuntur import __version__
from kuntur.errors import KunturError
from kuntur.host import peers
from kuntur.host.peers import Process, peer_process
from kuntur.model.runs import OLDEST_PROTOCOL, PROTOCOL
from kuntur.net.handshakes import serve_tls

In = TypeVar("In")

MAX_BATCH_BYTES = 1 << 31
FRAME_BYTES = 8 << 20  # Below every listener's limit. Only a single message may be larger.
FIRST_RETRY_SECONDS = 0.02
LAST_RETRY_SECONDS = 0.5
CLOSE_SECONDS = 0.1
# Silence over a network draws a ping, and half as much again without an answer ends the link.
CLIENT_SILENCE_SECONDS = 16
LISTENER_SILENCE_SECONDS = 30
SPEAKS = "Kuntur-Protocols"  # The oldest, the newest, and the release.
REFUSAL = "Kuntur-Refusal"  # aiohttp shows a refused WebSocket's headers, but not its body.

log = logging.getLogger(__name__)


class _About(msgspec.Struct):
    """The fields that are read from a message that cannot be decoded in full."""

    type: str
    run: int = 0


class Link(Generic[In]):
    """One connection between two daemons. `In` is the type of the messages that arrive."""

    def __init__(
        self,
        socket: web.WebSocketResponse | aiohttp.ClientWebSocketResponse,
        incoming: Any,
        name: str = "",
    ) -> None:
        """`incoming` is the union of the message types that the other side may send."""
        self.name = name or "a daemon on this host"
        self.process: Process | None = None  # Who connected, over a Unix socket.
        self.protocol = PROTOCOL  # The newest that both speak, as the listener knows it.
        # Called for a message that cannot be encoded or decoded, with its run or 0, and the cause.
        # If it returns true, only that message is dropped. A listener otherwise ends the link.
        self.on_bad_message: Callable[[int, str], bool] = lambda run, cause: False
        self._socket = socket
        self._incoming = incoming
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
        with contextlib.suppress(OSError):
            while self._unsent:
                batch, self._unsent = self._unsent, []
                for frame in _frames(batch, self._drop):
                    await self._socket.send_bytes(frame)
        self._unsent.clear()
        self._sender = None

    def _drop(self, message: object, error: Exception) -> None:
        cause = f"its {type(message).__name__} message cannot be encoded: {error!a:.200}"
        log.error("not sent to %s: %s", self.name, cause)
        self.on_bad_message(getattr(message, "run", 0), cause)

    def _readable(self, data: bytes) -> list[In]:
        """Decode a batch without its bad messages, which would come again on each new link."""
        is_client = isinstance(self._socket, aiohttp.ClientWebSocketResponse)
        batch: list[In] = []
        for raw in msgspec.msgpack.decode(data, type=list[msgspec.Raw]):
            try:
                batch.append(msgspec.msgpack.decode(raw, type=self._incoming))
            except (msgspec.ValidationError, UnicodeError) as error:
                about = msgspec.msgpack.decode(raw, type=_About)
                cause = f"its {about.type:.40} message cannot be read: {error!s:.200}"
                if not (self.on_bad_message(about.run, cause) or is_client):
                    raise
                log.error("dropped a message from %s: %s", self.name, cause)
        return batch

    async def _receive(self) -> aiohttp.WSMessage:
        try:
            return await self._socket.receive()
        except ConnectionError as error:  # It answers a ping, and the link may have broken since.
            return aiohttp.WSMessage(aiohttp.WSMsgType.ERROR, error, None)

    async def batches(self) -> AsyncIterator[list[In]]:
        """Yield each batch of messages that arrives, until the link closes."""
        while (frame := await self._receive()).type is aiohttp.WSMsgType.BINARY:
            try:
                try:
                    batch = self._decode(frame.data)
                except (msgspec.ValidationError, UnicodeError):
                    batch = self._readable(frame.data)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                await self.refuse(f"a malformed message: {error}")
                return
            if not self._closer:
                yield batch
            batch.clear()  # It may be large, and the next a minute away.
            del frame
        if frame.type is aiohttp.WSMsgType.TEXT:
            await self.refuse("a message in text")
        elif frame.type is aiohttp.WSMsgType.ERROR:
            log.warning("the link with %s broke: %s", self.name, frame.data or "silence")
        elif frame.type is aiohttp.WSMsgType.CLOSE and frame.extra:
            log.error("%s refused %r", self.name, frame.extra)

    async def refuse(self, what: str) -> None:
        """Close the link, because the other side sent `what`."""
        log.error("closing the link with %s, which sent %s", self.name, what)
        reason = what.encode("ascii", "replace")[:120]  # As much as a closing frame holds.
        await self._socket.close(code=aiohttp.WSCloseCode.POLICY_VIOLATION, message=reason)

    async def close(self) -> None:
        await self._socket.close()

    def close_soon(self) -> None:
        """Deliver nothing more, and close after a moment in which last answers can leave."""
        self._closer = self._closer or asyncio.create_task(self._close_when_sent())

    async def _close_when_sent(self) -> None:
        await asyncio.sleep(CLOSE_SECONDS)
        await self.close()


Serve = Callable[[Link[Any]], Awaitable[None]]


def _frames(batch: list[object], drop: Callable[[object, Exception], None]) -> Iterator[bytes]:
    """Encode a batch as frames of limited size, without the messages that cannot be encoded. Many
    users share a link, so neither a backlog nor one bad message may stop it."""
    try:
        frame = _encoded(batch)
    except Exception as error:
        if len(batch) == 1:
            drop(batch[0], error)
            return
    else:
        if len(frame) <= FRAME_BYTES or len(batch) == 1:
            yield frame
            return
    yield from _frames(batch[: len(batch) // 2], drop)
    yield from _frames(batch[len(batch) // 2 :], drop)


def _encoded(batch: list[object]) -> bytes:
    try:
        return msgspec.msgpack.encode(batch)
    except (UnicodeError, OverflowError):
        return msgspec.msgpack.encode(_encodable(msgspec.to_builtins(batch, builtin_types=[bytes])))


def _encodable(item: object) -> object:
    """Replace the values that msgpack cannot hold, such as a file name that is not UTF-8."""
    match item:
        case str():
            return item.encode(errors="replace").decode()
        case int() if item.bit_length() > 63:
            return (1 << 63) - 1 if item > 0 else -(1 << 63)
        case list() | tuple():
            return list(map(_encodable, item))
        case dict():
            return {_encodable(key): _encodable(value) for key, value in item.items()}
    return item


def request_key(request: web.Request) -> str:
    """A hash of the Idempotency-Key header. It is the same for each attempt at a request, and safe
    to store whatever the caller sent."""
    given = os.fsencode(request.headers.get("Idempotency-Key", "")) or os.urandom(16)
    return hashlib.sha256(given).hexdigest()[:32]


def greeting() -> dict[str, str]:
    """The header that tells a listener which protocols this release speaks."""
    return {SPEAKS: f"{OLDEST_PROTOCOL} {PROTOCOL} {__version__}"}


def agreed_protocol(theirs: str) -> int:
    """The newest protocol that both sides speak. Raises KunturError if there is none."""
    oldest, newest, release = [*theirs.split(), "", "", ""][:3]
    if oldest.isdecimal() and newest.isdecimal():
        best = min(int(newest[:9]), PROTOCOL)
        if best >= max(int(oldest[:9]), OLDEST_PROTOCOL):
            return best
    cause = (
        f"Kuntur {release[:40]} speaks protocols {oldest[:9]} to {newest[:9]}, and Kuntur "
        f"{__version__}, which it connected to, {OLDEST_PROTOCOL} to {PROTOCOL}"
    )
    raise KunturError(cause, "upgrade the older of the two, and run `kuntur up -restart` there")


def refusal(status: int, cause: str, fix: str) -> web.Response:
    """An error response in the API's format."""
    text = json.dumps({"cause": cause, "fix": fix})
    return web.json_response(text=text, status=status, headers={REFUSAL: text})


@web.middleware
async def explain_bugs(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answer an unexpected error with a 500 in the API's own format."""
    try:
        return await handler(request)
    except (web.HTTPException, ConnectionError):
        raise
    except Exception as error:
        log.exception("%r failed", request.path[:80])
        fix = "please report it, with the end of the daemons' logs"
        return refusal(500, f"a bug in Kuntur: {error!a:.200}", fix)


def refusal_in(error: BaseException) -> KunturError | None:
    """The error with which the other side refused a WebSocket, if it did."""
    if isinstance(error, aiohttp.WSServerHandshakeError) and REFUSAL in (error.headers or ()):
        assert error.headers
        return KunturError(**json.loads(error.headers[REFUSAL]))
    return None


async def dial(path: str, incoming: Any, serve: Serve) -> None:
    """Stay connected to the Unix socket at `path`, and call `serve` for each connection."""
    delay = FIRST_RETRY_SECONDS
    async with aiohttp.ClientSession(connector=peers.connector(path)) as session:
        while True:
            try:
                socket = await session.ws_connect(
                    "http://pool/link", headers=greeting(), max_msg_size=MAX_BATCH_BYTES
                )
            except (aiohttp.ClientError, OSError) as error:
                if refused := refusal_in(error):
                    raise refused from None
                delay = min(delay * 1.2, LAST_RETRY_SECONDS)
            else:
                delay = FIRST_RETRY_SECONDS
                async with socket:
                    await serve(Link(socket, incoming))
            await asyncio.sleep(delay)


async def accept(
    request: web.Request, incoming: Any, serve: Serve, name: str = "", most: int = MAX_BATCH_BYTES
) -> web.WebSocketResponse:
    """Serve a request as a link. `name` is the connecting host's, or empty over a Unix socket."""
    protocol = agreed_protocol(request.headers.get(SPEAKS, ""))
    heartbeat = LISTENER_SILENCE_SECONDS if name else None
    socket = web.WebSocketResponse(
        max_msg_size=most, compress=False, heartbeat=heartbeat, timeout=2
    )
    process = None if name else peer_process(request.get_extra_info("socket"))
    await socket.prepare(request)
    link: Link[Any] = Link(socket, incoming, name)
    link.protocol, link.process = protocol, process
    await serve(link)
    return socket


def listen(
    path: str, incoming: Any, serve: Serve, *, public: bool = False, most: int = MAX_BATCH_BYTES
) -> contextlib.AbstractAsyncContextManager[None]:
    """Accept links on the Unix socket at `path`, and call `serve` for each."""

    async def greet(request: web.Request) -> web.StreamResponse:
        try:
            return await accept(request, incoming, serve, most=most)
        except KunturError as error:
            log.error("refused a link: %s", error.cause)
            return refusal(400, error.cause, error.fix)

    application = web.Application()
    application.router.add_get("/link", greet)
    return serve_http(unix_listener(path, public=public), application)


def unix_listener(path: str, *, public: bool) -> socket.socket:
    """Listen on a Unix socket. The server of a `public` one must check who has connected."""
    return peers.listener(path, public=public)


@contextlib.asynccontextmanager
async def serve_http(
    listener: socket.socket, application: web.Application, context: ssl.SSLContext | None = None
) -> AsyncIterator[None]:
    application.middlewares.insert(0, explain_bugs)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.05)
    await runner.setup()
    try:
        if context:
            assert runner.server
            async with serve_tls(listener, context, runner.server):
                yield
        else:
            await web.SockSite(runner, listener, backlog=4096).start()
            yield
    finally:
        await runner.cleanup()
