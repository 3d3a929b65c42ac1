"""A timeout for the main thread's work."""

import contextlib
import signal
import sys
from collections.abc import Iterator

from kuntur.errors import KunturError


@contextlib.contextmanager
def after(seconds: int, cause: str) -> Iterator[None]:
    """Raise KunturError in the block after `seconds`. Windows has no alarm, so there each call
    needs its own timeout."""

    def give_up(*_: object) -> None:
        raise KunturError(cause)

    if sys.platform == "win32":
        yield
    else:
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(seconds)
        try:
            yield
        finally:
            signal.alarm(0)
