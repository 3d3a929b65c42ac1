"""Starting a daemon and finding it again. It keeps its role's file open, with its name inside."""

import contextlib
import msvcrt
import os
import subprocess
import sys
import time
from typing import Any

import pywintypes
import win32con
import win32file
import winerror

from kuntur.host.home import Home
from kuntur.host.inherited import own_environment
from kuntur.host.windows import processes, users
from kuntur.host.windows.accounts import Account
from kuntur.host.windows.calls import as_os_error, python

RESTART_STATUS = 75  # Like any but 0, it has the service start the daemon again.
POLL_SECONDS = 0.05
HEARTBEAT_SECONDS = 3
_locks: list[Any] = []


def claim(home: Home, role: str) -> bool:
    """Take the role's lock until this process ends. False if another process has it."""
    with as_os_error():
        try:
            lock = win32file.CreateFile(
                home.lock(role),
                win32con.GENERIC_WRITE,
                win32con.FILE_SHARE_READ,
                None,
                win32con.OPEN_ALWAYS,
                0,
                None,
            )
        except pywintypes.error as error:
            if error.winerror == winerror.ERROR_SHARING_VIOLATION:
                return False
            raise
        _locks.append(lock)
        win32file.WriteFile(int(lock), b"%12d %20d" % processes.identity(os.getpid()))
    return True


def heartbeat() -> None:
    """Do nothing. Heartbeats are not implemented on Windows, so no daemon counts as frozen."""


def expect_silence() -> None:
    pass


def until_next_heartbeat() -> float:
    return HEARTBEAT_SECONDS


def silence(home: Home, role: str) -> float:
    return 0


def is_stopped(pid: int) -> bool:
    return False


def resume(pid: int) -> None:
    """Do nothing, since no signal stops a process on Windows."""


def open_own(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT | os.O_BINARY)


def wait_for_turn(descriptor: int) -> None:
    """Lock a file until it is closed."""
    while True:
        with contextlib.suppress(PermissionError):
            return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        time.sleep(POLL_SECONDS)


def holder(home: Home, role: str) -> int | None:
    """The id of the other process that has this role."""
    with contextlib.suppress(FileNotFoundError, ValueError), open(home.lock(role), "rb") as lock:
        pid, start_time = map(int, lock.read(64).split())
        kind, _, account = role.partition(".")
        if kind == "runner" and account and account != str(users.of_process(pid)):
            return None  # Its jobs can write there, and must not name another's process.
        return (
            pid
            if pid != os.getpid() and start_time and processes.identity(pid)[1] == start_time
            else None
        )
    return None


def start(
    home: Home,
    role: str,
    module: str,
    environment: dict[str, str] | None = None,
    account: Account | None = None,
) -> subprocess.Popen[bytes]:
    """Run `module` on a hidden console of its own, so that it outlives whoever started it."""
    command, needed = python(module)
    with open(home.log(role), "ab") as log:
        return subprocess.Popen(
            command,
            cwd=home.root,
            env={**(environment or own_environment()), **needed, "KUNTUR_HOME": home.root},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )


def start_from_shell(
    home: Home, role: str, environment: dict[str, str], account: Account | None
) -> subprocess.Popen[bytes]:
    """Start a role's daemon without the CPU affinity of the calling command."""
    import psutil

    process = start(home, role, f"kuntur.{role}", environment, account)
    with contextlib.suppress(psutil.Error, OSError):
        psutil.Process(process.pid).cpu_affinity([])
    return process


def low_priority(pid: int) -> str:
    """Return no name, since the runner gives each job a priority class of its own."""
    return ""


def restart_self() -> None:
    """Restart this daemon. Windows has no exec, so it ends and a new process takes over."""
    home, module = Home.locate(), sys.orig_argv[sys.orig_argv.index("-m") + 1]
    if not home.is_shared:
        while _locks:
            _locks.pop().Close()
        start(home, module.rpartition(".")[2], module)
    os._exit(RESTART_STATUS)


def leave_journal(log: str) -> int | None:
    """None: the service opens each daemon's log."""
    return None
