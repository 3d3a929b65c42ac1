"""Starting a daemon and finding it again. A daemon holds its role's lock while it lives."""

import contextlib
import fcntl
import os
import signal
import struct
import subprocess
import sys

from kuntur.host.home import Home
from kuntur.host.inherited import own_environment
from kuntur.host.linux.accounts import Account

_FLOCK = "hhqqi4x"  # Linux's struct flock: type, whence, start, length, pid.
_locks: list[int] = []


def claim(home: Home, role: str) -> bool:
    """Take the role's lock until this process ends. False if another process has it."""
    # A user's daemon on a shared host may not open its lock, and is handed it as standard input.
    descriptor = 0 if "." in role else open_own(home.lock(role), os.O_RDWR)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return False
    _locks.append(descriptor)
    return True


def open_own(path: str, flags: int) -> int:
    """Root opens these too, in folders where the service account could have put a link. Those
    are sticky, so fs.protected_regular refuses even root an O_CREAT of another's file there."""
    with contextlib.suppress(FileNotFoundError):
        return os.open(path, flags & ~os.O_CREAT | os.O_NOFOLLOW)
    return os.open(path, flags | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def wait_for_turn(descriptor: int) -> None:
    """Lock a file until it is closed."""
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def holder(home: Home, role: str) -> int | None:
    """The id of the other process that has this role. The kernel's word is never stale."""
    try:
        with open(home.lock(role), "rb") as lock:
            answer = fcntl.fcntl(
                lock, fcntl.F_GETLK, struct.pack(_FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0)
            )
    except (FileNotFoundError, NotADirectoryError):
        return None
    kind, *_, pid = struct.unpack(_FLOCK, answer)
    return None if kind == fcntl.F_UNLCK else int(pid)


def tuning(role: str) -> dict[str, str]:
    """A runner has a thread for each job, and glibc would keep a cache of memory for each."""
    return {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"} if role == "runner" else {}


def start(
    home: Home,
    role: str,
    module: str,
    environment: dict[str, str] | None = None,
    account: Account | None = None,
) -> subprocess.Popen[bytes]:
    """Run `module` in a session of its own, so that it outlives whoever started it."""
    with open(home.log(role), "ab", opener=open_own) as log:
        if account:  # It stays root's, since systemd would open it with O_CREAT.
            os.fchown(log.fileno(), 0, account.gid)
            os.fchmod(log.fileno(), 0o660)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            cwd=home.root,
            env={**tuning(role), **(environment or own_environment()), "KUNTUR_HOME": home.root},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            **(account.becoming() if account else {}),
        )


def start_from_shell(
    home: Home, role: str, environment: dict[str, str], account: Account | None
) -> subprocess.Popen[bytes]:
    """Start a role's daemon without the priority and the CPU affinity of the calling command."""
    from kuntur.host.linux.scheduling import start_plainly

    return start_plainly(lambda: start(home, role, f"kuntur.{role}", environment, account))


def low_priority(pid: int) -> str:
    """Names the low priority that a daemon could not shed. Empty if it has none."""
    from kuntur.host.linux.scheduling import is_in_allocation

    if is_in_allocation():
        return ""
    with contextlib.suppress(OSError):
        if os.sched_getscheduler(pid) == os.SCHED_IDLE:
            return "the idle scheduling policy"
        if (nice := os.getpriority(os.PRIO_PROCESS, pid)) > 0:
            return f"nice {nice}"
    return ""


def start_afresh() -> None:
    """Run this daemon's program again in this process, so that whoever watches it sees no end."""
    for descriptor in _locks:
        os.set_inheritable(descriptor, True)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Unlike a handler, this lasts until it is ready.
    os.execv(sys.executable, sys.orig_argv)
