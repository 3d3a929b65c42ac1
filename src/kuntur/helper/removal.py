"""Deletes what the pool keeps for a user who has left, and who may no longer have an account."""

import contextlib
import os
import shutil
import signal
import time

from kuntur.errors import KunturError
from kuntur.host import daemons
from kuntur.host.home import Home

DIRECTORIES = ("spool", "tokens")
EXIT_SECONDS = 5


def remove_user(home: Home, name: str) -> int:
    """Kill the user's courier, and delete their spool and credentials. No link is followed."""
    if name not in os.listdir(home.path("users")):
        return 0
    own, courier = home.of(name), home.daemon_name("courier", name)
    deadline = time.monotonic() + EXIT_SECONDS
    while (pid := daemons.holder(home, courier) or 0) > 0:
        if time.monotonic() > deadline:
            raise KunturError(f"the courier of {name} does not end", "run `kuntur doctor`")
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            if os.stat(f"/proc/{pid}").st_uid == os.lstat(own.root).st_uid:
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)
    top = os.open(own.root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        for directory in DIRECTORIES:
            with contextlib.suppress(FileNotFoundError):
                try:
                    os.unlink(directory, dir_fd=top)  # The user may have put a link there.
                except IsADirectoryError:
                    shutil.rmtree(directory, dir_fd=top)
    finally:
        os.close(top)
    return 0
