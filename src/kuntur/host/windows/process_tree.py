"""All of one job's processes, which are those in its Job Object."""

import ctypes
import subprocess
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from kuntur.host.program import Process
from kuntur.host.windows import processes
from kuntur.host.windows.calls import kernel, python
from kuntur.host.windows.cgroups import Group

KILL_SECONDS = 10  # A process in a hung driver cannot die, and is then left behind.
POLL_SECONDS = 0.02
FREEZE_PASSES = 100
ES_CONTINUOUS, ES_SYSTEM_REQUIRED = 0x80000000, 1
# Only a process on the job's console can signal it, and the signal ends that process too.
# Where there is no break, as in Wine 8, Ctrl-C stands in.
BREAK = """
import ctypes, sys
kernel = ctypes.windll.kernel32
if kernel.AttachConsole(int(sys.argv[1])):
    kernel.GenerateConsoleCtrlEvent(1, 0) or kernel.GenerateConsoleCtrlEvent(0, 0)
"""


class Reaped(NamedTuple):
    """A job's usage, with the field names of Linux's rusage."""

    ru_utime: float
    ru_stime: float
    ru_maxrss: int


class ProcessTree:
    """A job's first process (the leader) and all that it has started. One thread calls `wait`.
    Others may signal and measure meanwhile."""

    def __init__(self, leader: Process, group: Group | None, mark: str) -> None:
        assert group
        self.leader = leader
        self.attached_shells: list[Process] = []
        self._group = group
        self._earlier = group.counted  # The job may have been started again from a checkpoint.
        self._frozen: set[int] = set()  # Windows counts how often each was suspended.
        self._lock = threading.Lock()

    def members(self) -> list[int]:
        return self._group.members()

    def signal_leader(self, number: int) -> None:
        """Kill the job, or for any other signal send a break to all processes on its console."""
        if number == processes.KILL:
            self._group.kill()
            return
        command = [python("")[0][0], "-I", "-S", "-c", BREAK, str(self.leader.pid)]
        quiet = subprocess.DEVNULL
        sender = subprocess.Popen(
            command,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            creationflags=subprocess.DETACHED_PROCESS,
        )
        threading.Thread(target=sender.wait, daemon=True).start()

    def signal_all(self, number: int) -> int:
        count = len(self.members())
        self.signal_leader(number)
        return count

    def pause(self, paused: bool) -> int:
        """Suspend or continue the job. Returns how many processes there are."""
        with self._lock:
            for _ in range(FREEZE_PASSES if paused else 0):  # Again for any started meanwhile.
                if not (new := {*self.members()} - self._frozen):
                    break
                processes.pause(new, True)
                self._frozen |= new
            if not paused:
                processes.pause(self._frozen & {*self.members()}, False)
                self._frozen.clear()
        return len(self.members())

    def memory_kib(self, members: list[int]) -> int:
        return processes.memory_kib(members)

    def wait(self) -> tuple[int, Reaped]:
        """Wait for the leader, and kill the rest. Returns its exit code, and the usage."""
        # Windows' own idle timer sees no user, and would put the machine to sleep under the job.
        kernel.SetThreadExecutionState(ctypes.c_uint32(ES_CONTINUOUS | ES_SYSTEM_REQUIRED))
        try:
            status = self.leader.wait()
        finally:
            kernel.SetThreadExecutionState(ctypes.c_uint32(ES_CONTINUOUS))
        self._group.kill()
        kill_until_gone(self.members)
        signed = status - (status >> 31 << 32)  # As %ERRORLEVEL% has it.
        user, system, peak = self._group.usage()
        self._group.counted = user, system
        return signed, Reaped(user - self._earlier[0], system - self._earlier[1], peak)


def inherited_peak_kib() -> int:
    return 0


def kill_until_gone(find: Callable[[], list[int]]) -> None:
    deadline = time.monotonic() + KILL_SECONDS
    while (pids := find()) and time.monotonic() < deadline:
        processes.send(pids)
        time.sleep(POLL_SECONDS)
