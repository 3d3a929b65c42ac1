"""A runner's side of isolation: jobs that are started by a shim, which the launcher has made."""

import contextlib
import errno
import logging
import os
import resource
import select
import socket
import subprocess
import sys
import threading
from typing import Any, NamedTuple

from kuntur.host import gil_gate
from kuntur.host.linux import device_access, frames, processes
from kuntur.host.linux.cgroups import UNIFIED, Group, read_control
from kuntur.host.program import Isolation, Launch, SetUpError
from kuntur.host.small_files import Control

LAUNCHER_MODULE = "kuntur.host.linux.launcher"
CAP_SYS_ADMIN = 21
CLOSE_SECONDS = 3
NO_USAGE = (0,) * 16

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """What a launcher is told by whoever starts it: its one account, and where its cgroups go."""

    uid: int
    gid: int
    groups: list[int]
    bases: dict[str, str]  # By controller.
    name: str  # The cgroups are `name`.N.


def why_no_mounts(*, is_shared: bool) -> str:
    """Why this pool cannot give a job directories of its own. Empty if it can."""
    if not is_shared and os.geteuid():
        return "only a pool that root runs can do that"
    allowed = read_control("/proc/self/status").partition("CapBnd:")[2].split()[0]
    return "" if int(allowed, 16) >> CAP_SYS_ADMIN & 1 else "root may not mount anything here"


class Launcher:
    """A runner's connection to its launcher."""

    inherited: "Launcher | None" = None  # On a shared host, the runner is started with one.

    def __init__(self, line: socket.socket) -> None:
        self._line = line
        self._lock = threading.Lock()

    @classmethod
    def start(cls, bases: dict[str, str], name: str) -> "Launcher":
        """Start a launcher for a runner that is root itself. The main thread must not call this."""
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", LAUNCHER_MODULE, str(theirs.fileno())]
            subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        frames.send(ours, Plan(os.getuid(), os.getgid(), os.getgroups(), bases, name))
        return cls(ours)

    def ask(self, *request: object, descriptor: int | None = None) -> Any:
        with gil_gate.aside(), self._lock:
            try:
                frames.send(self._line, request, [] if descriptor is None else [descriptor])
                (error, answer), _ = frames.receive(self._line)
            except (OSError, EOFError):
                if request[0] in ("kill", "remove"):  # A job can end without it.
                    raise SetUpError("the launcher has died") from None
                # Nothing else can start a job. The agent has those that are left run again.
                log.critical("the launcher has died, so this runner ends")
                os._exit(1)
        if error:
            raise SetUpError(error)
        return answer

    def close(self) -> None:
        """Have the launcher kill what is left and remove its cgroups, and wait for that."""
        self._lock.acquire(timeout=CLOSE_SECONDS)  # For good.
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
            self._line.settimeout(CLOSE_SECONDS)
            self._line.recv(1)


class ShimChild:
    """A process that a shim has started, with the methods of `Popen` that the runner uses."""

    def __init__(self, pid: int, line: socket.socket) -> None:
        self.pid = pid
        self.returncode: int | None = None
        self.usage = resource.struct_rusage(NO_USAGE)
        self.left_processes = self.left_files = True  # In the job as a whole, when it ended.
        self.is_lost = False  # Its shim was killed first.
        self._line = line

    def poll(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            if timeout is not None:
                poller = select.poll()
                poller.register(self._line, select.POLLIN)
                if not poller.poll(timeout * 1000):
                    raise subprocess.TimeoutExpired("", timeout)
            try:
                with self._line:
                    ending, _ = frames.receive(self._line)
            except EOFError:
                status, self.is_lost = -int(processes.KILL), True
            else:
                status, usage, self.left_processes, self.left_files = ending
                self.usage = resource.struct_rusage(usage)
            self.returncode = status
        return self.returncode


class IsolatedGroup(Group):
    """A job's cgroup and namespaces, with the shim that lives in them. The cgroup is root's, so the
    runner only reads it, and asks the launcher for the rest."""

    def __init__(self, launcher: Launcher, isolation: Isolation, storage: str) -> None:
        """`storage` has a directory 0, 1, ... for each of the job's own directories."""
        self._launcher, self._sending = launcher, threading.Lock()
        self._line, theirs = socket.socketpair()
        with theirs:
            made = launcher.ask("make", isolation, storage, descriptor=theirs.fileno())
        self._shim, directories = made
        super().__init__(directories or {UNIFIED: os.devnull}, {})
        self._has_cgroup = bool(directories)
        self._refusals = Control(f"{directories.get('pids', self._main)}/pids.events", "r")
        self._was_at_cap = False
        self._denied = device_access.numbers_of(isolation.denied_devices)
        self._children: list[ShimChild] = []
        try:
            with gil_gate.aside():
                error = frames.receive(self._line)[0]
        except EOFError:
            error = "its shim was killed, perhaps for lack of memory"
        if error:
            self.remove()
            raise SetUpError(error)

    def reset(self) -> bool:
        """Forget the last job. False if it has left something that the next one could notice."""
        children, self._children = self._children, []
        is_used = any(child.left_processes or child.left_files for child in children)
        return not (is_used or self.was_killed or self._was_at_cap)

    @property
    def has_files(self) -> bool:
        """Whether the job may have left files in its own directories."""
        return any(child.left_files for child in self._children)

    @property
    def has_lost_child(self) -> bool:
        return any(child.is_lost for child in self._children)

    @property
    def has_shim(self) -> bool:
        poller = select.poll()
        poller.register(self._line, select.POLLIN)
        return not poller.poll(0)

    def spawn(self, launch: Launch, streams: tuple[int, int, int]) -> ShimChild:
        opened = [stream for stream in streams if stream >= 0]
        # The runner has opened these, and a device is checked only when it is opened.
        if self._denied and self._denied & device_access.numbers_of(opened):
            raise OSError(errno.EPERM, "its input or output is a GPU that it was not given")
        ours, theirs = socket.socketpair()
        gil_gate.release()
        try:
            with theirs, self._sending:
                frames.send(self._line, [vars(launch), streams], [theirs.fileno(), *opened])
            pid, number, text = frames.receive(ours)[0]
        except EOFError:  # The process may be what killed the shim. It counts as killed too.
            pid, number, text = self._shim, 0, ""
        except OSError:
            pid, number, text = 0, 0, "its shim was killed"
        if not pid:
            ours.close()
            raise OSError(number, text) if number else SetUpError(text)
        child = ShimChild(pid, ours)
        self._children.append(child)
        return child

    def keep_open(self) -> None:
        super().keep_open()
        self._refusals.is_kept = True

    def members(self) -> list[int]:
        if self._has_cgroup:
            return [pid for pid in super().members() if pid != self._shim]
        return list(filter(processes.is_alive, processes.with_descendants([self._shim])[1:]))

    def freeze(self, frozen: bool) -> bool:
        return self._unified and self._has_cgroup and self._ask("freeze", frozen)

    def kill(self) -> None:
        """Kill all processes but the shim, so that no fork escapes."""
        self.reached_process_cap()  # The launcher lowers the cap for this.
        self.was_killed = True
        self._ask("kill")

    def reached_process_cap(self) -> bool:
        """Whether the kernel has refused the job a process or thread."""
        if not (self.was_killed or self._was_at_cap):
            self._was_at_cap = self._refusals.read().split()[1:2] not in ([], [b"0"])
        return self._was_at_cap

    def remove(self) -> None:
        self._ask("remove")
        self._line.close()
        self._kills.close()
        self._refusals.close()

    def _ask(self, verb: str, *more: object) -> bool:
        with contextlib.suppress(SetUpError):
            return bool(self._launcher.ask(verb, self._shim, *more))
        return False
