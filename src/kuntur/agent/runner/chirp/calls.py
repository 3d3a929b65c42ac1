"""Connects a node of a parallel job to another node's runner, through their owner's courier."""

import contextlib
import secrets
import socket
from collections.abc import Callable

from kuntur.host.home import Home
from kuntur.model.attach import Kind
from kuntur.model.runs import NodeAttach
from kuntur.net.frame_channel import FrameChannel
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.protocol.messages import TransferError

MEET_SECONDS = 50
POLL_SECONDS = 0.1


def call(
    home: Home, send_report: Callable[[NodeAttach], None], node: int, peer: socket.socket
) -> None:
    """Relay `peer` to the node. From its first frame on, the connection is an attach session."""
    local = FrameChannel(peer)
    send_report(request := NodeAttach(node, secrets.token_hex(16)))
    try:
        with Client(home, Cancellation(), MEET_SECONDS).meet(request.key) as connection:
            _relay(local, FrameChannel(connection), connection.fileno())
    except TransferError as error:
        local.send(Kind.FAILURE, error.fault.reason.encode(errors="replace"))
    with contextlib.suppress(OSError):
        local.finish()


def _relay(local: FrameChannel, remote: FrameChannel, descriptor: int) -> None:
    while local.is_open:
        for kind, data in local.frames():
            remote.send(Kind(kind), data)
        remote.wait([], [], 0, listen=local.can_send)
        for kind, data in remote.frames():
            local.send(Kind(kind), data)
            if kind in (Kind.EXIT, Kind.FAILURE):
                return
        if not remote.is_open:
            local.send(Kind.FAILURE, b"the connection to its machine broke")
            return
        reads, writes = [descriptor] * local.can_send, [descriptor] * (not remote.can_send)
        local.wait(reads, writes, POLL_SECONDS, listen=remote.can_send)
