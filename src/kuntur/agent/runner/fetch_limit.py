"""Limits how many runs fetch their inputs at once, when hundreds start together."""

import contextlib
import threading
import time
from collections.abc import Iterator

from kuntur.host import gil_gate

AT_ONCE = 16
LONG_SECONDS = 0.5  # One that has taken longer, or is stuck, lets the next one start.


class FetchLimit:
    """A semaphore in which a holder stops counting after LONG_SECONDS."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._began: dict[object, float] = {}

    def _is_full(self) -> bool:
        lately = time.monotonic() - LONG_SECONDS
        return sum(began > lately for began in self._began.values()) >= AT_ONCE

    @contextlib.contextmanager
    def acquire(self) -> Iterator[None]:
        with gil_gate.aside(), self._changed:
            while self._is_full():
                self._changed.wait(LONG_SECONDS)
            self._began[own := object()] = time.monotonic()
        try:
            yield
        finally:
            with self._changed:
                del self._began[own]
                self._changed.notify()
