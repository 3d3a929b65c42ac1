"""Waits for a daemon: prints what is waited for, and gives up when there is no progress.

Every command loads this module, so it imports `threading` only once it has to wait.
"""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

Result = TypeVar("Result")

POLL_SECONDS = 0.25
FIRST_PROBE_SECONDS = 2
PROBE_SECONDS = 5
NOTICE_SECONDS = 4
NOTICE = "Waiting for "


class GaveUpError(Exception):
    """A wait has timed out. The message says what did not answer, and for how long."""


class ProgressTimeout:
    """A time limit for one wait, which ends after `seconds` without progress.

    `what` names the awaited thing in messages; if it is empty, nothing is printed. `probe` sends a
    silent daemon a simple request on another connection. It runs in a thread, and calls `progress`
    if the daemon is only busy. It may also set `what`.
    """

    def __init__(
        self, what: str, seconds: float, probe: "Callable[[ProgressTimeout], None] | None" = None
    ) -> None:
        self.what = what
        self.seconds = seconds
        self.probe = probe
        self._began = self._progress_at = self._checked_at = time.monotonic()
        self._next_probe = self._began + FIRST_PROBE_SECONDS
        self._has_printed = False

    @property
    def waited(self) -> float:
        return time.monotonic() - self._began

    def progress(self) -> None:
        self._progress_at = time.monotonic()

    def check(self) -> None:
        """Print the notice once, or raise GaveUpError. Call this regularly while waiting."""
        now = time.monotonic()
        if now - self._checked_at > PROBE_SECONDS:  # This process was stopped, as by Ctrl-Z.
            self._progress_at = now
        self._checked_at = now
        if now - self._progress_at > self.seconds:
            raise GaveUpError(f"gave up after {self.seconds:g} seconds of waiting for {self.what}")
        if self.probe and now > self._next_probe:
            import threading

            self._next_probe = now + PROBE_SECONDS
            threading.Thread(target=self.probe, args=(self,), daemon=True).start()
        if now - self._began > NOTICE_SECONDS and self.what and not self._has_printed:
            self._has_printed = True
            with suppress(OSError, AttributeError):  # Standard error may be broken, or closed.
                sys.stderr.write(f"{NOTICE}{self.what}...\n")
                sys.stderr.flush()

    def retry(self, step: Callable[[], Result]) -> Result:
        """Repeat an operation on a socket whose timeout is POLL_SECONDS, until it succeeds."""
        while True:
            try:
                return step()
            except TimeoutError:
                self.check()

    def call(self, work: Callable[[], Result]) -> Result:
        """Run a blocking call in a thread, and wait for it.

        On a timeout the thread is left running.
        """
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
        thread.join(POLL_SECONDS)
        while thread.is_alive():
            self.check()
            thread.join(POLL_SECONDS)
        if errors:
            raise errors[0]
        return results[0]
