"""All of one job's processes: those in its cgroup, or without one, found by descent and by MARK."""

import contextlib
import os
import resource
import signal
import threading
import time
from collections.abc import Callable

from kuntur.host import gil_gate
from kuntur.host.linux import processes
from kuntur.host.linux.cgroups import Group
from kuntur.host.linux.isolation import ShimChild
from kuntur.host.program import Process

KILL_SECONDS = 10  # A process in a hung system call cannot die, and is then left behind.
POLL_SECONDS = 0.002
FREEZE_PASSES = 100

Reaped = resource.struct_rusage


class ProcessTree:
    """A job's first process (the leader) and all that it has started. One thread calls `wait`.
    Others may signal and measure meanwhile."""

    def __init__(self, leader: Process, group: Group | None, mark: str) -> None:
        self.leader = leader
        self.attached_shells: list[Process] = []  # From condor_ssh_to_job.
        self._group = group
        self._mark = mark
        self._seen: set[tuple[int, int]] = set()
        self._lock = threading.Lock()  # Once the leader is reaped, its id may be another's.

    def members(self) -> list[int]:
        leader = [one.pid for one in (self.leader, *self.attached_shells) if one.returncode is None]
        if self._group:  # The leader may have left it.
            return list(dict.fromkeys([*leader, *self._group.members()]))
        roots = [*filter(self._is_ours, processes.orphans()), *leader]
        found = [pid for pid in processes.with_descendants(roots) if processes.is_alive(pid)]
        self._seen = set(map(processes.identity, found))
        return found

    def _is_ours(self, pid: int) -> bool:
        return (
            processes.session(pid) == self.leader.pid
            or processes.identity(pid) in self._seen
            or processes.mark(pid) == self._mark
        )

    def signal_leader(self, number: int) -> None:
        with self._lock:
            if self.leader.returncode is None:
                processes.send([self.leader.pid], number)

    def signal_all(self, number: int) -> int:
        """Signal every process, also those that start meanwhile. Returns how many there are."""
        reached: set[int] = set()
        with self._lock:
            if self._group and number == signal.SIGKILL and self.leader.returncode is None:
                self._group.kill()
            for _ in range(FREEZE_PASSES):
                members = self.members() if self.leader.returncode is None else ()
                if not (new := [pid for pid in members if pid not in reached]):
                    break
                processes.send(new, number)  # Parents first, or a shell would remark on it.
                reached.update(new)
        return len(reached)

    def pause(self, paused: bool) -> int:
        """Suspend or continue the job. Returns how many processes there are."""
        if self._group and self._group.freeze(paused):
            return len(self.members())
        return self.signal_all(signal.SIGSTOP if paused else signal.SIGCONT)

    def memory_kib(self, members: list[int]) -> int:
        if self._group and self._group.counts_memory:
            return self._group.memory_kib()
        return processes.memory_kib(members)

    def wait(self) -> tuple[int, Reaped]:
        """Wait for the leader, and kill the rest. Returns its exit code or minus its signal, and
        usage."""
        if isinstance(self.leader, ShimChild):
            return self._wait_for_shim(self.leader)
        pid = self.leader.pid
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        gil_gate.take()
        with self._lock:
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            _, status, usage = os.wait4(pid, 0)
            self.leader.returncode = os.waitstatus_to_exitcode(status)
        # Whatever outlives the leader descends from one.
        if processes.orphans() or self.attached_shells:
            if self._group:
                self._group.kill()
            kill_until_gone(self.members)
            processes.orphans()
        return self.leader.returncode, usage

    def _wait_for_shim(self, leader: ShimChild) -> tuple[int, Reaped]:
        status = leader.wait()
        gil_gate.take()
        if leader.left_processes and self._group:
            self._group.kill()
            kill_until_gone(self._group.members)
        return status, leader.usage


def inherited_peak_kib() -> int:
    """The peak memory that a process inherits if it is started now."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def kill_until_gone(find: Callable[[], list[int]]) -> None:
    deadline = time.monotonic() + KILL_SECONDS
    while (pids := find()) and time.monotonic() < deadline:
        processes.send(pids)
        time.sleep(POLL_SECONDS)
