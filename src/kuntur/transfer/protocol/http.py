"""Reads the head of a request or an answer between a runner and a courier.

Only two lengths matter in one. The standard library's parser, made for mail, took a tenth of all
that a job with small files costs.
"""

import errno
from io import BufferedIOBase

from kuntur.transfer.protocol.messages import MESSAGE_LENGTH

MAX_LINE_BYTES = 4096
MAX_LINES = 32
_TOTAL, _MESSAGE = b"content-length", MESSAGE_LENGTH.lower().encode()


def read_head(file: BufferedIOBase) -> tuple[str, int, int]:
    """The path or the status, the length of the body, and that of the message which begins it."""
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
    raise ConnectionAbortedError(errno.EPROTO, "the other side hung up, or speaks no HTTP")


class Answer:
    def __init__(self, file: BufferedIOBase) -> None:
        self.status, self.length, _ = read_head(file)
        self.read = file.read

    def whole(self) -> bytes:
        if len(body := self.read(self.length)) < self.length:
            raise ConnectionAbortedError(errno.EPROTO, "the answer broke off")
        return body
