"""Job Objects: they hold all of a job's processes, limit them, and kill them when closed."""

import contextlib
import ctypes
from ctypes import wintypes
from typing import Any

import pywintypes
import win32file
import win32job
import win32process

from kuntur.host.windows import rights
from kuntur.host.windows.calls import as_os_error, kernel

TICKS_PER_SECOND = 10_000_000
LIMITS = win32job.JobObjectExtendedLimitInformation
ACCOUNT = win32job.JobObjectBasicAccountingInformation
# The second keeps a crashed program from waiting for a click that never comes.
ALWAYS = (
    win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
    | win32job.JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION
)
KILLED_STATUS = 1


class Group:
    """One job's Job Object. Its handle is not inherited, so it closes at the latest with the
    runner."""

    counted = 0.0, 0.0  # The seconds of its usage that have been reported.

    def __init__(self, name: str = "") -> None:
        self._port: Any = None
        self._ran_out = False
        with as_os_error():
            attributes = rights.for_object() if name else None
            self._job: Any = win32job.CreateJobObject(attributes, name)
            self._set(ALWAYS)

    def _set(self, flags: int, memory_bytes: int = 0) -> None:
        limits = win32job.QueryInformationJobObject(self._job, LIMITS)
        limits["BasicLimitInformation"]["LimitFlags"] = flags
        limits["BasicLimitInformation"]["PriorityClass"] = win32process.IDLE_PRIORITY_CLASS
        limits["JobMemoryLimit"] = memory_bytes
        win32job.SetInformationJobObject(self._job, LIMITS, limits)

    def limit(self, memory_mib: int, cpus: int) -> None:
        """Set the memory limit and the priority. A `memory_mib` of 0 means no limit."""
        flags = ALWAYS | (win32job.JOB_OBJECT_LIMIT_JOB_MEMORY if memory_mib else 0)
        with as_os_error():
            self._set(flags, memory_mib << 20)
            if memory_mib:
                self._listen()
        # This keeps a job from raising its priority, but may need a privilege that we lack.
        with contextlib.suppress(pywintypes.error):
            self._set(flags | win32job.JOB_OBJECT_LIMIT_PRIORITY_CLASS, memory_mib << 20)

    def _listen(self) -> None:
        """Open a port for the job's messages. At the limit an allocation only fails; they say
        why."""
        self._port = win32file.CreateIoCompletionPort(win32file.INVALID_HANDLE_VALUE, None, 0, 1)
        key_and_port = (wintypes.HANDLE * 2)(0, int(self._port))
        kind = win32job.JobObjectAssociateCompletionPortInformation
        job, size = wintypes.HANDLE(int(self._job)), ctypes.sizeof(key_and_port)
        if not kernel.SetInformationJobObject(job, kind, key_and_port, size):
            raise ctypes.WinError(ctypes.get_last_error())

    def ran_out(self) -> bool:
        """Whether the job has reached its memory limit. It avoids pywin32, which would take the
        process id in a message for a pointer."""
        message, key, pid = wintypes.DWORD(), wintypes.HANDLE(), wintypes.HANDLE()
        parts = [ctypes.byref(part) for part in (message, key, pid)]
        while (port := self._port) and not self._ran_out:
            if not kernel.GetQueuedCompletionStatus(wintypes.HANDLE(int(port)), *parts, 0):
                break
            self._ran_out |= message.value == win32job.JOB_OBJECT_MSG_JOB_MEMORY_LIMIT
        return self._ran_out

    def renice(self, nice: int, cpus: int) -> None:
        """There is nothing to do, since every job has the lowest priority class."""

    def reached_limit(self) -> bool:
        return self.ran_out()

    def admit(self, process: int) -> None:
        with as_os_error():
            win32job.AssignProcessToJobObject(self._job, process)

    def members(self) -> list[int]:
        with contextlib.suppress(pywintypes.error):
            kind = win32job.JobObjectBasicProcessIdList
            return list(win32job.QueryInformationJobObject(self._job, kind))
        return []

    def usage(self) -> tuple[float, float, int]:
        """User and system seconds, and peak KiB, of all that has ever been in it."""
        peak = win32job.QueryInformationJobObject(self._job, LIMITS)["PeakJobMemoryUsed"]
        return *_cpu_seconds(self._job), peak >> 10

    def kill(self) -> None:
        with contextlib.suppress(pywintypes.error):
            win32job.TerminateJobObject(self._job, KILLED_STATUS)

    def remove(self) -> None:
        self._port = None
        self._job.Close()


def _cpu_seconds(job: Any) -> tuple[float, float]:
    ticks = win32job.QueryInformationJobObject(job, ACCOUNT)
    return ticks["TotalUserTime"] / TICKS_PER_SECOND, ticks["TotalKernelTime"] / TICKS_PER_SECOND


def cpu_seconds_in(name: str) -> float:
    """The CPU time of the Job Object with this name, or 0 if there is none."""
    with contextlib.suppress(pywintypes.error):
        return sum(_cpu_seconds(win32job.OpenJobObject(win32job.JOB_OBJECT_QUERY, False, name)))
    return 0


class Groups:
    """Makes a new Job Object for each job, whatever BASE_CGROUP says. None outlives its runner."""

    def __init__(self, base: str, name: str, maker: int | str = "self") -> None:
        pass

    def can_limit(self, pool_directory: str) -> bool:
        return True

    def take(self) -> Group | None:
        return Group()

    def give_back(self, group: Group) -> None:
        group.remove()

    def lend(self) -> tuple[dict[str, str], str]:
        return {}, ""

    def existing(self) -> list[Group]:
        return []
