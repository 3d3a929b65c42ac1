"""Detects the owner's activity.

Windows reports a session's keyboard and mouse only inside that session. So the service runs this
module in each, where it stamps a file with the time of the last input.
"""

import contextlib
import os
import time

import psutil
import win32api
import win32ts

from kuntur.host.home import Home
from kuntur.host.windows import daemons

LOGIND = "logind"  # In CONSOLE_DEVICES, it stands for every session here.
STAMP = "run/input"
POLL_SECONDS = 1
TICKS = 1 << 32  # Both counts of milliseconds wrap around.
AHEAD_TICKS = 1 << 16  # By which an input's count may seem to lie in the future.


def last_typing(patterns: object, jobs_terminals: object) -> float:
    return 0


def last_graphical_use() -> float:
    home = Home.locate()
    with contextlib.suppress(OSError):
        return os.stat(home.path(STAMP)).st_mtime if home.is_shared else _last_input()
    return 0


def _last_input() -> float:
    if win32ts.ProcessIdToSessionId(os.getpid()) == 0:  # That of services, where nobody types.
        return 0
    idle = (win32api.GetTickCount() - win32api.GetLastInputInfo()) % TICKS
    return time.time() - (0 if idle > TICKS - AHEAD_TICKS else idle / 1000)


def stamp(home: Home, when: float) -> None:
    """Record the time of an input, unless another session has recorded a later one."""
    with contextlib.suppress(OSError), open(path := home.path(STAMP), "a"):
        last = os.stat(path).st_mtime
        if not when - POLL_SECONDS / 2 < last <= time.time():
            os.utime(path, (when, when))


def busy_seconds() -> float:
    """The CPU time of all cores since the machine started, without interrupts."""
    times = psutil.cpu_times()
    return times.user + times.system - times.interrupt - times.dpc


def main() -> None:
    home = Home.locate()
    service = daemons.holder(home, "helper")
    while service and daemons.holder(home, "helper") == service:
        stamp(home, _last_input())
        time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    main()
