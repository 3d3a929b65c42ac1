"""The messages between a runner, its launcher and its shims: JSON, with open files beside it."""

import json
import os
import socket
from typing import Any

LENGTH_BYTES = 4
MAX_BYTES = 1 << 25  # More than Linux allows for a program's arguments and variables.
MAX_DESCRIPTORS = 4


def send(line: socket.socket, message: object, descriptors: list[int] | None = None) -> None:
    body = json.dumps(message).encode()
    data = len(body).to_bytes(LENGTH_BYTES) + body
    sent = socket.send_fds(line, [data], descriptors) if descriptors else 0
    if sent < len(data):
        line.sendall(data[sent:])


def receive(line: socket.socket) -> tuple[Any, list[int]]:
    """The next message and its descriptors. Raises EOFError if the other end has gone."""
    try:
        head, descriptors, _, _ = socket.recv_fds(line, LENGTH_BYTES, MAX_DESCRIPTORS)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        size, body = int.from_bytes(head), bytearray()
        if not 0 < size <= MAX_BYTES:
            raise EOFError
        while len(body) < size:
            if not (part := line.recv(size - len(body))):
                raise EOFError
            body += part
    except OSError:
        raise EOFError from None
    return json.loads(body), descriptors
