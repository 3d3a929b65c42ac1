"""`select.poll`, for sockets."""

import select
import time

POLLIN, POLLOUT, POLLERR, POLLHUP = 1, 4, 8, 16


class Poll:
    """The interface of `select.poll`, on top of `select.select`."""

    def __init__(self) -> None:
        self._wanted: dict[int, int] = {}

    def register(self, descriptor: int, events: int) -> None:
        self._wanted[descriptor] = events

    def poll(self, milliseconds: float | None) -> list[tuple[int, int]]:
        seconds = None if milliseconds is None else milliseconds / 1000
        reads, writes = ([d for d, e in self._wanted.items() if e & k] for k in (POLLIN, POLLOUT))
        if not (reads or writes):  # Windows refuses to wait for nothing.
            time.sleep(seconds or 0)
            return []
        reads, writes, _ = select.select(reads, writes, [], seconds)
        return [(d, POLLIN * (d in reads) | POLLOUT * (d in writes)) for d in {*reads, *writes}]


poll = Poll
