"""Writes and reads the HTTP that couriers, their clients and the access point's relay exchange.

Only two lengths matter in the headers. The standard library's parser, which was made for mail,
took a tenth of the time that a job with small files costs.
"""

import errno
import re
from http import HTTPStatus
from io import BufferedIOBase

MAX_LINE_BYTES = 4096
MAX_LINES = 32
MESSAGE_LENGTH = "Kuntur-Message-Length"  # Where a request's JSON ends, and files' contents begin.
JOINED = b"HTTP/1.1 101 Switching Protocols\r\n\r\n"  # The response to /meet.
_TOTAL, _MESSAGE = b"content-length", MESSAGE_LENGTH.lower().encode()
_CONNECT = re.compile(
    rb"CONNECT courier HTTP/1\.1\r\nAuthorization: Bearer ([!-~]{1,1500})\r\n\r\n"
)


def post_request(path: str, message: bytes, file_bytes: int = 0) -> bytes:
    """A request to a courier. The caller sends `file_bytes` more bytes after it."""
    lengths = f"Content-Length: {len(message) + file_bytes}\r\n{MESSAGE_LENGTH}: {len(message)}"
    return f"POST {path} HTTP/1.1\r\nHost: courier\r\n{lengths}\r\n\r\n".encode() + message


def connect_request(ticket: str) -> bytes:
    """The request that asks an access point for a connection to a courier."""
    return f"CONNECT courier HTTP/1.1\r\nAuthorization: Bearer {ticket}\r\n\r\n".encode()


def ticket_in(request: bytes) -> str:
    """The ticket of a `connect_request`. Empty for any other request."""
    found = _CONNECT.fullmatch(request)
    return found[1].decode() if found else ""


def response_head(status: HTTPStatus, length: int = 0) -> bytes:
    return f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {length}\r\n\r\n".encode()


def read_head(file: BufferedIOBase) -> tuple[str, int, int]:
    """Read the first line and the headers. Returns the path or the status, the length of the body,
    and the length of the message at its start."""
    words, lengths = file.readline(MAX_LINE_BYTES).split(), {_TOTAL: 0, _MESSAGE: 0}
    for _ in range(MAX_LINES if len(words) > 1 else 0):
        line = file.readline(MAX_LINE_BYTES)
        if line == b"\r\n":
            return words[1].decode("latin-1"), lengths[_TOTAL], lengths[_MESSAGE]
        name, _colon, value = line.lower().partition(b":")
        if name in lengths:
            if not value.strip().isdigit():
                break
            lengths[name] = int(value)
    raise ConnectionAbortedError(
        errno.EPROTO, "the other side closed the connection, or does not speak HTTP"
    )


class Response:
    """A response whose headers have been read, and whose body has not."""

    def __init__(self, file: BufferedIOBase) -> None:
        self.status, self.length, _ = read_head(file)
        self.read = file.read

    def body(self) -> bytes:
        if len(body := self.read(self.length)) < self.length:
            raise ConnectionAbortedError(errno.EPROTO, "the response was cut short")
        return body
