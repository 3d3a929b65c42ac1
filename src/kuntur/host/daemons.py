"""Starting a daemon and finding it again. A daemon holds its role's lock while it lives."""

import fcntl
import os
import struct
import subprocess
import sys

from kuntur.host.home import Home

CONFIG_VARIABLES = ("KUNTUR_CONFIG", "CONDOR_CONFIG")
_FLOCK = "hhqqi4x"  # Linux's struct flock: type, whence, start, length, pid.


def claim(home: Home, role: str) -> bool:
    """Take the role's lock until this process ends. False if another process has it."""
    descriptor = os.open(home.lock(role), os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return False
    return True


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


def own_environment() -> dict[str, str]:
    """This process's variables, made fit for a daemon, which works in another folder."""
    files = {name: os.environ.get(name, "") for name in CONFIG_VARIABLES}
    absolute = {name: os.path.abspath(path) for name, path in files.items() if os.path.exists(path)}
    return {**os.environ, **absolute}


def start(
    home: Home, role: str, module: str, environment: dict[str, str] | None = None
) -> subprocess.Popen[bytes]:
    """Run `module` in a session of its own, so that it outlives whoever started it."""
    with open(home.log(role), "ab") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            cwd=home.root,
            env={**(environment or own_environment()), "KUNTUR_HOME": home.root},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )


def start_afresh() -> None:
    """Run this daemon's program again in this process, so that whoever watches it sees no end."""
    os.execv(sys.executable, sys.orig_argv)
