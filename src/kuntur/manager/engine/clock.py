"""The manager's clock, which follows a change of the system's date only between steps."""

from collections.abc import Callable

LEAST_JUMP_SECONDS = 0.01


class SteadyClock:
    """A wall clock that advances with uptime, so the scheduler is told of every jump."""

    def __init__(self, date: Callable[[], float], uptime: Callable[[], float]) -> None:
        self._date, self._uptime = date, uptime
        self._offset = -uptime() + date()

    def now(self) -> float:
        return self._uptime() + self._offset

    def catch_up(self) -> float:
        """Follow the system's date, and return the size of the jump in seconds.

        A delay between two readings does not count as a jump.
        """
        before, date, after = self.now(), self._date(), self.now()
        jump = date - min(max(date, before), after)
        if abs(jump) < LEAST_JUMP_SECONDS:
            return 0
        self._offset += jump
        return jump
