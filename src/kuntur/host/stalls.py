"""Telling a frozen process from one that is only slow, because its machine is busy."""

import sys
from typing import NamedTuple

from kuntur.host import processes


class Activity(NamedTuple):
    """What a process is doing, and what it has used so far."""

    is_stopped: bool = False  # By a signal, so SIGCONT undoes it.
    wants_cpu: bool = False
    cpu_seconds: float = 0.0
    pages_read: int = 0


if sys.platform == "win32":

    def activity(pid: int) -> Activity:
        return Activity()

else:

    def activity(pid: int) -> Activity:
        """A process's activity. All is zero if it has ended or /proc hides it."""
        if not (fields := processes.status_fields(pid)):
            return Activity()
        cpu = (int(fields[11]) + int(fields[12])) / processes.TICKS_PER_SECOND
        if fields[0] == b"T":
            return Activity(True, False, cpu, int(fields[9]))
        return Activity(False, processes.has_runnable_thread(pid), cpu, int(fields[9]))


class Silence:
    """For how long a process could have answered, and has not.

    The watcher adds a step at each poll, and reads no clock. So the time in which the machine
    slept, or the watcher itself could not run, does not count.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._last: Activity | None = None

    def end(self) -> None:
        self.seconds, self._last = 0.0, None

    def add(self, now: Activity, step: float) -> None:
        """Count a step of silence, unless the process waited for a CPU or for pages from swap."""
        last, self._last = self._last or now, now
        if now.wants_cpu:
            self.seconds += min(step, max(0.0, now.cpu_seconds - last.cpu_seconds))
        elif now.pages_read == last.pages_read:
            self.seconds += step
