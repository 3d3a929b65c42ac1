"""Joins a node of a parallel job to another one's runner, by way of their owner's courier."""

import contextlib
import secrets
import socket
from collections.abc import Callable

from kuntur.host.home import Home
from kuntur.model.attach import Kind
from kuntur.model.runs import NodeAttach
from kuntur.net.line import Line
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.protocol.messages import TransferError

MEET_SECONDS = 50
LOOK_SECONDS = 0.1


def call(home: Home, tell: Callable[[NodeAttach], None], node: int, peer: socket.socket) -> None:
    """From the caller's first frame on, the connection is that of a visit."""
    near = Line(peer)
    tell(request := NodeAttach(node, secrets.token_hex(16)))
    try:
        with Client(home, Cancellation(), MEET_SECONDS).meet(request.key) as connection:
            _relay(near, Line(connection), connection.fileno())
    except TransferError as error:
        near.send(Kind.FAILURE, error.fault.reason.encode(errors="replace"))
    with contextlib.suppress(OSError):
        near.finish()


def _relay(near: Line, far: Line, descriptor: int) -> None:
    while near.is_open:
        for kind, data in near.frames():
            far.send(Kind(kind), data)
        far.wait([], [], 0, listen=near.has_room)
        for kind, data in far.frames():
            near.send(Kind(kind), data)
            if kind in (Kind.EXIT, Kind.FAILURE):
                return
        if not far.is_open:
            near.send(Kind.FAILURE, b"the connection to its machine broke")
            return
        reads, writes = [descriptor] * near.has_room, [descriptor] * (not far.has_room)
        near.wait(reads, writes, LOOK_SECONDS, listen=far.has_room)
