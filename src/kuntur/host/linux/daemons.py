"""Starting a daemon and finding it again. A daemon holds its role's lock while it lives."""

import contextlib
import fcntl
import os
import re
import signal
import struct
import subprocess
import sys
import time

from kuntur.host import small_files
from kuntur.host.home import Home
from kuntur.host.inherited import own_environment
from kuntur.host.linux.accounts import Account

HEARTBEAT_SECONDS = 3
STOPPED = ("T", "t")  # A thread's state after SIGSTOP, and in a debugger.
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
    with contextlib.suppress(OSError):  # systemd-tmpfiles deletes nothing in a locked directory.
        fcntl.flock(os.open(home.root, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)
    return True


def is_claimed() -> bool:
    """Whether this process's lock file still exists."""
    return all(os.fstat(descriptor).st_nlink for descriptor in _locks)


def heartbeat() -> None:
    """Record a heartbeat, to show that this daemon's event loop runs. Its time is stored as the
    length of the lock: others can read that, and nothing is written to the disk."""
    now = int(time.monotonic()) + 1
    for descriptor in _locks:
        with contextlib.suppress(OSError):
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, now)
            fcntl.lockf(descriptor, fcntl.LOCK_UN, 0, now)


def expect_silence() -> None:
    """Announce work that may block for long. Until its next heartbeat, this daemon counts as
    starting."""
    for descriptor in _locks:
        with contextlib.suppress(OSError):
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def until_next_heartbeat() -> float:
    """Seconds until the next heartbeat. All daemons share it, so an idle machine wakes less
    often."""
    left = -time.monotonic() % HEARTBEAT_SECONDS
    return left if left > HEARTBEAT_SECONDS / 2 else left + HEARTBEAT_SECONDS


def open_own(path: str, flags: int) -> int:
    """Open or create a lock or log, and follow no symbolic link.

    Root opens these too, in directories where the service account could have put a link. Those are
    sticky, so fs.protected_regular refuses even root an O_CREAT of another's file there.
    """
    with contextlib.suppress(FileNotFoundError):
        return os.open(path, flags & ~os.O_CREAT | os.O_NOFOLLOW)
    return os.open(path, flags | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def leave_journal(log: str) -> int | None:
    """Send standard output and error to `log`, if they go to systemd's journal. Return a descriptor
    of the journal then. SELinux may not let systemd open the log itself."""
    status = os.fstat(2)
    if os.environ.pop("JOURNAL_STREAM", "") != f"{status.st_dev}:{status.st_ino}":
        return None
    journal = os.dup(2)
    with contextlib.suppress(OSError), open(log, "ab", opener=open_own) as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    return journal


def wait_for_turn(descriptor: int) -> None:
    """Lock a file until it is closed."""
    fcntl.flock(descriptor, fcntl.LOCK_EX)


def holder(home: Home, role: str) -> int | None:
    """The id of the other process that has this role. It comes from the kernel, so is never
    stale."""
    return _lock_of(home, role)[0]


def last_heartbeat(home: Home, role: str) -> int:
    """The time of the daemon's latest heartbeat on the monotonic clock, or 0 if it had none."""
    return _lock_of(home, role)[1]


def silence(home: Home, role: str) -> float:
    """Seconds since the daemon's latest heartbeat, without the machine's sleep."""
    return time.monotonic() - moment if (moment := last_heartbeat(home, role)) else 0


def activity(pid: int) -> tuple[str, int]:
    """The state of a process's main thread, and how often that thread has left a CPU."""
    status = small_files.read(f"/proc/{pid}/status").decode(errors="replace")
    switches = re.findall(r"ctxt_switches:\s+(\d+)", status)
    return status.partition("\nState:\t")[2][:1], sum(map(int, switches))


def is_stopped(pid: int) -> bool:
    return activity(pid)[0] in STOPPED


def resume(pid: int) -> None:
    with contextlib.suppress(OSError):
        if is_stopped(pid):
            os.kill(pid, signal.SIGCONT)


def _lock_of(home: Home, role: str) -> tuple[int | None, int]:
    try:
        with open(home.lock(role), "rb") as lock:
            answer = fcntl.fcntl(
                lock, fcntl.F_GETLK, struct.pack(_FLOCK, fcntl.F_WRLCK, 0, 0, 0, 0)
            )
    except (FileNotFoundError, NotADirectoryError):
        return None, 0
    kind, *_, length, pid = struct.unpack(_FLOCK, answer)
    return (None, 0) if kind == fcntl.F_UNLCK else (int(pid), int(length))


def tuning(role: str) -> dict[str, str]:
    """Extra variables for a daemon. A runner has a thread for each job, and glibc would keep a
    cache of memory for each."""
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
        if account:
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
    """Return the name of a low priority that a daemon could not raise, or an empty text."""
    from kuntur.host.linux.scheduling import is_in_allocation

    if is_in_allocation():
        return ""
    with contextlib.suppress(OSError):
        if os.sched_getscheduler(pid) == os.SCHED_IDLE:
            return "the idle scheduling policy"
        if (nice := os.getpriority(os.PRIO_PROCESS, pid)) > 0:
            return f"nice {nice}"
    return ""


def restart_self() -> None:
    """Run this daemon's program again in this process, so that whoever watches it sees no end."""
    for descriptor in _locks:
        os.set_inheritable(descriptor, True)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Unlike a handler, this lasts until it is ready.
    os.execv(sys.executable, sys.orig_argv)
