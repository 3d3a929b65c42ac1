"""Answers to users' requests. A client that stops reading soon loses its connection."""

import asyncio

from aiohttp import web

LOOK_SECONDS = 15
SMALL_BYTES = 1 << 14  # The kernel takes this much at once.


def answer(request: web.Request, status: int, body: bytes) -> web.Response:
    """A JSON response. If it is large, its progress is checked until it has been sent."""
    if request.transport and len(body) > SMALL_BYTES:
        asyncio.get_running_loop().call_later(LOOK_SECONDS, _check_progress, request.transport, 0)
    return web.Response(status=status, body=body, content_type="application/json")


def _check_progress(transport: asyncio.Transport, before: int) -> None:
    """Abort the connection if nothing was read since the last check. A command that was only
    suspended asks again when it continues."""
    if (unsent := transport.get_write_buffer_size()) and unsent == before:
        transport.abort()
    elif unsent:
        asyncio.get_running_loop().call_later(LOOK_SECONDS, _check_progress, transport, unsent)
