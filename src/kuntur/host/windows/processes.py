"""Inspects and signals other processes. Windows has no signals, so named events replace them."""

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import psutil
import pywintypes
import win32api
import win32event
import winerror

from kuntur.host.windows import cgroups, rights

Fact = TypeVar("Fact")

MARK = "_CONDOR_SCRATCH_DIR"
KILL, HANG_UP = 9, 1  # Linux's numbers, which orders from the manager may carry.

_own_jobs: list[cgroups.Group] = []  # Closing it would end this process.


def _each(pids: Iterable[int], ask: Callable[[psutil.Process], Fact]) -> Iterator[Fact]:
    for pid in pids:
        with contextlib.suppress(psutil.Error, OSError):
            yield ask(psutil.Process(pid))


def _name(pid: int, purpose: object) -> str:
    return "Global\\kuntur-{}-{}-{}".format(*identity(pid), purpose)


def adopt_orphans() -> None:
    """Put this process in a Job Object, so that all that it starts ends and is counted with it."""
    _own_jobs.append(job := cgroups.Group(_name(os.getpid(), "job")))
    job.admit(win32api.GetCurrentProcess())


def orphans() -> list[int]:
    """Return no processes, since none leaves its Job Object."""
    return []


def most() -> int:
    """Windows has no such limit."""
    return 1 << 22


def everyone() -> list[int]:
    return psutil.pids()


def with_descendants(pids: Iterable[int]) -> list[int]:
    found = list(pids)
    below = _each(found, lambda process: process.children(recursive=True))
    return list(dict.fromkeys([*found, *(one.pid for children in below for one in children)]))


def identity(pid: int) -> tuple[int, int]:
    """A process's id and start time. Together they never name another process."""
    times = _each([pid] * is_alive(pid), psutil.Process.create_time)
    return pid, round(next(times, 0) * 1000)


def is_alive(pid: int) -> bool:
    return pid > 0 and psutil.pid_exists(pid)


def session(pid: int) -> int:
    return 0


def environment(pid: int) -> dict[str, str]:
    return next(_each([pid], psutil.Process.environ), {})


def mark(pid: int) -> str:
    """Do nothing. No job's process outlives its runner, so none needs to be found by a mark."""
    return ""


def send(pids: Iterable[int], number: int = KILL) -> None:
    """Signal the processes. As on Linux, SIGTERM kills one that has no handler for it."""
    for pid in pids:
        if number == KILL or not (_set_event(pid, number) or number != signal.SIGTERM):
            list(_each([pid], psutil.Process.kill))


def _set_event(pid: int, number: int) -> bool:
    with contextlib.suppress(pywintypes.error):
        name = _name(pid, int(number))
        win32event.SetEvent(win32event.OpenEvent(win32event.EVENT_MODIFY_STATE, False, name))
        return True
    return False


def on_signal(number: int, act: Callable[[], object]) -> None:
    """Call `act`, in another thread, whenever this process is sent `number`."""
    event = win32event.CreateEvent(
        rights.for_object(), False, False, _name(os.getpid(), int(number))
    )
    if win32api.GetLastError() == winerror.ERROR_ALREADY_EXISTS:
        return  # It is somebody else's, who must not steer us.

    def wait() -> None:
        while win32event.WaitForSingleObject(event, win32event.INFINITE) == 0:
            act()

    threading.Thread(target=wait, daemon=True).start()


def kill_group(leader: int) -> None:
    """Kill a process and its descendants. Those whose parent has ended are missed."""
    send(with_descendants([leader]))


def pause(pids: Iterable[int], paused: bool) -> None:
    list(_each(pids, psutil.Process.suspend if paused else psutil.Process.resume))


def cpu_seconds(pids: Iterable[int]) -> tuple[float, float]:
    """User and system time. Windows adds nothing to it for children that have ended."""
    times = list(_each(pids, psutil.Process.cpu_times))
    return sum(one.user for one in times), sum(one.system for one in times)


def tree_cpu_seconds(roots: list[int]) -> float:
    """The CPU time of these processes and their descendants, which a runner's Job Object counts."""
    return sum(
        cgroups.cpu_seconds_in(_name(pid, "job")) or sum(cpu_seconds([pid])) for pid in roots
    )


def memory_kib(pids: list[int]) -> int:
    """Committed memory, which is what a Job Object limits."""
    return sum(_each(pids, lambda process: process.memory_info().private)) >> 10


def terminals(pids: Iterable[int]) -> set[int]:
    return set()
