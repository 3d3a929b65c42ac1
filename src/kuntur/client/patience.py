"""Waiting for a daemon: saying what is waited for, and giving up when nothing moves.

Every command loads this module, so it imports `threading` only once it has to wait.
"""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")

LOOK_SECONDS = 0.25
FIRST_PROBE_SECONDS = 2
PROBE_SECONDS = 5
NOTICE_SECONDS = 4


class GaveUpError(Exception):
    """Its text names what did not answer, and for how long."""


class Patience:
    """One wait, which ends after `seconds` without progress. With no `what`, it prints nothing.

    `probe` asks a silent daemon a simple question, on another connection. It runs in a thread,
    and calls `progress` if the daemon is well and only has much to do. It may also set `what`.
    """

    def __init__(
        self, what: str, seconds: float, probe: "Callable[[Patience], None] | None" = None
    ) -> None:
        self.what = what
        self.seconds = seconds
        self.probe = probe
        self._began = self._moved = self._looked = time.monotonic()
        self._next_probe = self._began + FIRST_PROBE_SECONDS
        self._has_told = False

    @property
    def waited(self) -> float:
        return time.monotonic() - self._began

    def progress(self) -> None:
        self._moved = time.monotonic()

    def check(self) -> None:
        """Call this every LOOK_SECONDS. It says once what is waited for, or raises GaveUpError."""
        now = time.monotonic()
        if now - self._looked > PROBE_SECONDS:  # This process was stopped, as by Ctrl-Z.
            self._moved = now
        self._looked = now
        if now - self._moved > self.seconds:
            raise GaveUpError(f"gave up after {self.seconds:g} seconds of waiting for {self.what}")
        if self.probe and now > self._next_probe:
            import threading

            self._next_probe = now + PROBE_SECONDS
            threading.Thread(target=self.probe, args=(self,), daemon=True).start()
        if now - self._began > NOTICE_SECONDS and self.what and not self._has_told:
            self._has_told = True
            with suppress(OSError, AttributeError):  # Standard error may be broken, or closed.
                sys.stderr.write(f"Waiting for {self.what}...\n")
                sys.stderr.flush()

    def retry(self, step: Callable[[], Result]) -> Result:
        """Repeat an operation on a socket whose timeout is LOOK_SECONDS, until it succeeds."""
        while True:
            try:
                return step()
            except TimeoutError:
                self.check()

    def call(self, work: Callable[[], Result]) -> Result:
        """Wait for a call that may block. Its thread is left behind on giving up."""
        import threading

        results: list[Result] = []
        errors: list[Exception] = []

        def run() -> None:
            try:
                results.append(work())
            except Exception as error:
                errors.append(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join(LOOK_SECONDS)
        while thread.is_alive():
            self.check()
            thread.join(LOOK_SECONDS)
        if errors:
            raise errors[0]
        return results[0]
