"""The manager's date, which follows a jump of the system's only when the scheduler is told."""

from collections.abc import Callable

LEAST_JUMP_SECONDS = 0.01


class SteadyClock:
    def __init__(self, date: Callable[[], float], uptime: Callable[[], float]) -> None:
        self._date, self._uptime = date, uptime
        self._offset = -uptime() + date()

    def now(self) -> float:
        return self._uptime() + self._offset

    def catch_up(self) -> float:
        """Returns the seconds by which it has jumped. A stall between two readings is no jump."""
        before, date, after = self.now(), self._date(), self.now()
        jump = date - min(max(date, before), after)
        if abs(jump) < LEAST_JUMP_SECONDS:
            return 0
        self._offset += jump
        return jump
