"""A lock that reduces switching between threads that make many quick system calls.

Python hands its global lock (GIL) to a waiting thread at every system call, which costs more than
most calls do. A thread that waits at this gate does not ask for the GIL. The gate guards no data,
so a thread goes on after a short timeout: a holder that blocks delays the others only once.
"""

import contextlib
import threading
from collections.abc import Iterator

MAX_WAIT_SECONDS = 0.005

_lock = threading.Lock()
_holder = 0


def take() -> None:
    global _holder
    if _holder != threading.get_ident():
        _lock.acquire(timeout=MAX_WAIT_SECONDS)
        _holder = threading.get_ident()


def release() -> None:
    global _holder
    if _holder == threading.get_ident():
        _holder = 0
        with contextlib.suppress(RuntimeError):
            _lock.release()


@contextlib.contextmanager
def aside() -> Iterator[None]:
    """Release the gate during a call that is known to wait."""
    had_it = _holder == threading.get_ident()
    release()
    try:
        yield
    finally:
        if had_it:
            take()
