"""Notices that this machine has slept, and lets its runs go on if the manager slept too."""

from collections.abc import Callable

from kuntur.host import membership
from kuntur.host.clock import uptime
from kuntur.host.home import Home

SHORTEST_SLEEP_SECONDS = 2
RENEWAL_SECONDS = 7  # After waking. The manager waits longer: see `scheduler/host_sleep.py`.


class SleepWatch:
    """Detects sleep, for a loop that polls every `poll_seconds`. A late poll means that the process
    stood still, as in a laptop that sleeps or a virtual machine that is paused."""

    def __init__(
        self, home: Home, poll_seconds: float, clock: Callable[[], float] = uptime
    ) -> None:
        self._home = home
        self._longest_gap = poll_seconds + SHORTEST_SLEEP_SECONDS
        self._clock = clock
        self._polled_at = clock()
        self._renewal_due = 0.0

    def has_slept(self) -> bool:
        """Whether the machine has slept since the last poll."""
        before, self._polled_at = self._polled_at, self._clock()
        return self._polled_at - before > self._longest_gap

    def lease_end(self, granted: float) -> float:
        """When the runs must end, for a lease that was granted until `granted`.

        A manager on this machine gave no job away while it slept, so there is time to ask it
        for a renewal. A manager on any other machine may have, and so may a standby."""
        was_valid = self._polled_at <= max(granted, self._renewal_due)
        if self.has_slept() and was_valid and self._has_the_only_manager():
            self._renewal_due = self._polled_at + RENEWAL_SECONDS
        return max(granted, self._renewal_due)

    def _has_the_only_manager(self) -> bool:
        own = membership.load(self._home)
        return not own or (own.role == "manager" and len(own.managers) == 1)
