"""A link in memory. Messages wait in it, encoded, until the simulation delivers or loses them."""

import asyncio

from msgspec import msgpack


class Wire:
    """To the manager this is a `Link`. A peer uses `post` and `fetch`."""

    def __init__(self, inward, outward):
        self.inward, self.outward = [], []
        self.open = True  # As the peer sees it. The manager may learn of a break much later.
        self.closing = False
        self._read_inward = msgpack.Decoder(inward).decode
        self._read_outward = msgpack.Decoder(outward).decode
        self._arrived = asyncio.Queue()

    def send(self, message):
        if self.open:
            self.outward.append(msgpack.encode(message))

    async def batches(self):
        while (batch := await self._arrived.get()) is not None:
            if not self.closing:
                yield batch

    def close_soon(self):
        self.closing = True

    def post(self, message):
        if self.open:
            self.inward.append(msgpack.encode(message))

    def fetch(self, most=None):
        return [self._read_outward(data) for data in _take(self.outward, most)]

    def deliver(self, most=None):
        if batch := _take(self.inward, most):
            self._arrived.put_nowait([self._read_inward(data) for data in batch])

    def cut(self):
        """What the peer sent before may still arrive."""
        self.open = False
        self.outward.clear()

    def hang_up(self):
        """Cut the wire, and let the manager know."""
        self.cut()
        self.inward.clear()
        self._arrived.put_nowait(None)


def _take(messages, most):
    taken = messages[:most]
    del messages[:most]
    return taken
