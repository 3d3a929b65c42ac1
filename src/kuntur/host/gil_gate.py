"""Lets threads take turns at stretches of quick system calls.

Python hands the interpreter to a waiting thread at every system call, which costs more than most
calls do. A thread that waits here asks for nothing. This guards no data, so whoever has waited a
moment just goes on: a holder that blocks delays the others once, by that moment.
"""

import contextlib
import threading
from collections.abc import Iterator

PATIENCE_SECONDS = 0.005

_lock = threading.Lock()
_holder = 0


def take() -> None:
    global _holder
    if _holder != threading.get_ident():
        _lock.acquire(timeout=PATIENCE_SECONDS)
        _holder = threading.get_ident()


def pass_on() -> None:
    global _holder
    if _holder == threading.get_ident():
        _holder = 0
        with contextlib.suppress(RuntimeError):
            _lock.release()


@contextlib.contextmanager
def aside() -> Iterator[None]:
    """For a call that is known to wait."""
    had_it = _holder == threading.get_ident()
    pass_on()
    try:
        yield
    finally:
        if had_it:
            take()
