"""The launcher: a runner's child that keeps root's rights, and makes each job's cgroup and shim.

It serves one runner, which it does not trust. It acts only on cgroups that it has made, starts
nothing but shims of the runner's account, and never sees a job's command. It uses nothing but the
standard library, and does not need the root helper, whose restart therefore disturbs no job.
"""

import contextlib
import gc
import itertools
import os
import runpy
import select
import signal
import socket
import sys
import time
import traceback
from typing import Any

from kuntur.host.linux import device_access, frames, processes, shim
from kuntur.host.linux.cgroups import UNIFIED, Group, write_control
from kuntur.host.linux.isolation import Launcher, Plan
from kuntur.host.program import Isolation

KILL_PASSES = 100
POLL_SECONDS = 0.01
END_SECONDS = 10
MOST_PIDS = 1 << 22  # Linux refuses a higher cap.


class Job:
    """One shim, and the cgroup in which it starts jobs."""

    def __init__(self, directories: dict[str, str], isolation: Isolation) -> None:
        self.directories = directories
        self.group = Group(directories, {}) if directories else None
        self.shim = 0  # It is not reaped until the end, so that its id stays its own.
        self._isolation = isolation

    def make_cgroup(self) -> None:
        for directory in self.directories.values():
            os.makedirs(directory, exist_ok=True)
        if self.group:
            self.group.limit(int(self._isolation.memory_mib), int(self._isolation.cpus))
        self._cap()

    def deny_devices(self) -> bool:
        """False if the cgroup cannot do that."""
        return device_access.deny(self.directories, self._isolation.denied_devices)

    def _cap(self, *, is_closed: bool = False) -> None:
        """Set the cap on processes, of which the shim takes one."""
        most = min(int(self._isolation.processes), MOST_PIDS - 1)
        if directory := self.directories.get("pids") or self.directories.get(UNIFIED):
            with contextlib.suppress(FileNotFoundError):
                write_control(
                    f"{directory}/pids.max", 0 if is_closed else (most and most + 1) or "max"
                )

    def kill(self) -> None:
        """Kill all but the shim, which then reaps them."""
        self._cap(is_closed=True)
        killed = {self.shim}
        for _ in range(KILL_PASSES):
            found = self.group.members() if self.group else processes.with_descendants([self.shim])
            if not (new := [pid for pid in found if pid not in killed]):
                break
            processes.send(new)
            killed.update(new)
        self._cap()
        self.freeze(False)
        processes.send([self.shim], signal.SIGCONT)

    def freeze(self, frozen: bool) -> bool:
        return bool(self.group and self.group.freeze(frozen))

    def end(self) -> bool:
        """Kill everything and remove the cgroup. False until that is done."""
        if self.shim:
            self.kill()
            processes.send([self.shim])
            if os.waitid(os.P_PID, self.shim, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
                return False
        if self.group:
            self.group.remove()
        if any(map(os.path.exists, self.directories.values())):
            return False
        if self.shim:
            os.waitpid(self.shim, 0)
        return True


class Server:
    """Serves the runner's requests, until the runner has gone."""

    def __init__(self, plan: Plan, line: socket.socket) -> None:
        self._plan, self._line = plan, line
        self._numbers = itertools.count()
        self._jobs: dict[int, Job] = {}
        self._ending: list[Job] = []

    def serve(self) -> None:
        try:
            while True:
                self._ending = [job for job in self._ending if not job.end()]
                if select.select([self._line], [], [], POLL_SECONDS if self._ending else None)[0]:
                    frames.send(self._line, self._answer(*frames.receive(self._line)))
        except (EOFError, OSError):
            pass
        finally:
            left, deadline = [*self._ending, *self._jobs.values()], time.monotonic() + END_SECONDS
            while (left := [job for job in left if not job.end()]) and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)

    def _answer(self, request: Any, descriptors: list[int]) -> tuple[str, object]:
        """Carry out a request. Returns why that failed, if it did, and the result."""
        try:
            match request:
                case ["make", list(isolation), str(storage)]:
                    return "", self._make(Isolation(*isolation), storage, descriptors[0])
                case ["freeze", int(pid), bool(frozen)]:
                    return "", self._jobs[pid].freeze(frozen)
                case ["kill", int(pid)]:
                    self._jobs[pid].kill()
                case ["remove", int(pid)]:
                    self._ending.append(self._jobs.pop(pid))
                case _:
                    return "the launcher does not know this request", None
        except (OSError, ValueError, LookupError, TypeError, OverflowError) as error:
            return f"the launcher failed: {error}", None
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        return "", None

    def _new_cgroup(self) -> dict[str, str]:
        """Paths that are free. A process that cannot die keeps an earlier runner's cgroup."""
        while True:
            name = f"{self._plan.name}.{next(self._numbers)}"
            paths = {kind: f"{base}/{name}" for kind, base in self._plan.bases.items()}
            if not any(map(os.path.exists, paths.values())):
                return paths

    def _make(self, isolation: Isolation, storage: str, line: int) -> tuple[int, dict[str, str]]:
        job = Job(self._new_cgroup() if isolation.has_cgroup else {}, isolation)
        try:
            job.make_cgroup()
            if job.deny_devices():
                isolation = isolation._replace(denied_devices=())
            job.shim = os.fork()
        except Exception:
            self._ending.append(job)
            raise
        if not job.shim:
            try:
                self._line.close()
                shim.run(
                    socket.socket(fileno=line), self._plan, job.directories, isolation, storage
                )
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        self._jobs[job.shim] = job
        return job.shim, job.directories


def serve(plan: Plan, line: socket.socket) -> None:
    """Be the launcher. Only the runner's end, or SIGKILL, ends this."""
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # It was the runner's lock.
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        processes.set_name("kuntur-launcher")
        gc.freeze()  # Shims then share more of this process's memory.
        Server(plan, line).serve()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def fork(plan: Plan) -> None:
    """Leave root's rights to a new launcher, and go on as the account."""
    ours, theirs = socket.socketpair()
    if not (pid := os.fork()):
        ours.close()
        serve(plan, theirs)
    theirs.close()
    shim.become(plan)
    processes.NOT_ORPHANS.add(pid)
    Launcher.inherited = Launcher(ours)


def main() -> None:
    """Read the plan from the socket whose descriptor is the first argument, and serve there. If the
    runner's module follows, fork the launcher instead, and become the runner.

    The runner is not a new program, so there is no moment at which its account could trace it.
    """
    line = socket.socket(fileno=int(sys.argv[1]))
    plan = Plan(*frames.receive(line)[0])
    if len(sys.argv) == 2:
        serve(plan, line)
    line.close()
    fork(plan)
    runpy.run_module(sys.argv[2], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
