"""The shim: the parent of a job's processes, inside the job's cgroup and namespaces.

It is a fork of the launcher, and gives up root's rights before it reads any request. It then starts
what the runner sends, and reports how each process ended. Short jobs use one shim in turn.
"""

import contextlib
import os
import select
import signal
import socket

from kuntur.host import priority, small_files
from kuntur.host.linux import frames, namespaces, processes, spawn
from kuntur.host.linux.cgroups import write_control
from kuntur.host.linux.isolation import Plan
from kuntur.host.program import SHARED_MEMORY, Isolation, Launch, Process

SIGNAL_BYTES = 4096
IPC_LISTS = ("/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg")


def become(plan: Plan) -> None:
    """Give up root's rights for good. The account's other processes cannot trace this one."""
    os.setgroups(plan.groups)
    os.setresgid(plan.gid, plan.gid, plan.gid)
    os.setresuid(plan.uid, plan.uid, plan.uid)
    processes.forbid_tracing()


def run(
    line: socket.socket, plan: Plan, cgroups: dict[str, str], isolation: Isolation, storage: str
) -> None:
    """Set the job's surroundings up, tell the runner whether that worked, and serve it."""
    try:
        os.setsid()
        for directory in cgroups.values():
            # Under version 1, moving a thread is quick, and moving a process is not.
            file = "cgroup.procs" if "" in cgroups else "tasks"
            write_control(f"{directory}/{file}", 0)
        if not isolation.memory_mib:
            priority.kill_first(["self"])
        private = namespaces.enter(plan, isolation, storage)
        if plan.uid and not isolation.reaches_own_account:
            namespaces.confine()
        become(plan)
        os.chdir("/")
    except OSError as error:
        frames.send(line, f"{error.strerror}: {error.filename}" if error.filename else str(error))
        return
    processes.set_name("kuntur-shim")
    processes.adopt_orphans()
    spawn.prepare_to_spawn()
    shim = Shim(private)
    frames.send(line, "")
    with contextlib.suppress(EOFError):
        shim.serve(line)


class Shim:
    """Starts and reaps processes. Each has a socket on which its id and its end are reported."""

    def __init__(self, private: list[str]) -> None:
        self._private = private  # The job's own directories.
        self._ipc_lists = IPC_LISTS if SHARED_MEMORY in private else ()
        self._at_first = self._contents()
        self._children: dict[int, tuple[Process, socket.socket]] = {}

    def serve(self, line: socket.socket) -> None:
        signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT):
            signal.signal(number, lambda *_: None)
        while True:
            if signals in select.select([line.fileno(), signals], [], [])[0]:
                os.read(signals, SIGNAL_BYTES)
                self._reap()
            else:
                (fields, streams), (reply, *opened) = frames.receive(line)
                self._start(Launch(**fields), streams, opened, socket.socket(fileno=reply))

    def _start(
        self, launch: Launch, streams: list[int], opened: list[int], reply: socket.socket
    ) -> None:
        """`streams` has the runner's descriptors, and `opened` ours for those that are files."""
        ours = iter(opened)
        stdin, stdout, stderr = (next(ours) if stream >= 0 else stream for stream in streams)
        try:
            child = spawn.spawn(launch, (stdin, stdout, stderr), None)
        except (OSError, ValueError) as error:
            text = getattr(error, "strerror", None) or str(error)
            with reply:
                _tell(reply, [0, getattr(error, "errno", 0), text])
        else:
            self._children[child.pid] = child, reply
            _tell(reply, [child.pid, 0, ""])
        for descriptor in opened:
            os.close(descriptor)

    def _reap(self) -> None:
        """Reap all that have ended, orphans too, and report those that the runner asked for."""
        ended, has_children = [], True
        try:
            while (reaped := os.wait4(-1, os.WNOHANG))[0]:
                if reaped[0] in self._children:
                    ended.append(reaped)
        except ChildProcessError:
            has_children = False
        for pid, status, usage in ended:
            child, reply = self._children.pop(pid)
            child.returncode = os.waitstatus_to_exitcode(status)
            has_files = has_children or self._contents() != self._at_first
            with reply:
                _tell(reply, [child.returncode, usage, has_children, has_files])

    def _contents(self) -> list[object]:
        """What a job could leave for the next one."""
        try:
            files = [(os.stat(path).st_mode, os.listdir(path)) for path in self._private]
            return [files, *map(small_files.read, self._ipc_lists)]
        except OSError:
            return []


def _tell(reply: socket.socket, message: object) -> None:
    with contextlib.suppress(OSError):
        frames.send(reply, message)
