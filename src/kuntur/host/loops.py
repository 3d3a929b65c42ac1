"""Runs a daemon's event loop, and installs its signal handlers."""

import asyncio
import signal
import sys
from collections.abc import Callable, Coroutine

if sys.platform == "win32":
    from kuntur.host.windows import processes

    def run(work: Coroutine[None, None, None]) -> None:
        asyncio.run(work)

    def on_signal(number: int, act: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()
        processes.on_signal(number, lambda: loop.call_soon_threadsafe(act))

    def survive(number: int) -> None:
        """Do nothing: a signal without a handler never reaches a process here."""

else:
    import uvloop

    def run(work: Coroutine[None, None, None]) -> None:
        uvloop.run(work)

    def on_signal(number: int, act: Callable[[], object]) -> None:
        asyncio.get_running_loop().add_signal_handler(number, act)

    def survive(number: int) -> None:
        """Ignore the signal until a handler is installed for it."""
        signal.signal(number, lambda *_: None)
