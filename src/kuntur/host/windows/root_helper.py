"""What Linux's root helper does. The agent has the rights for it here, and does it in a thread."""

import asyncio
import contextlib
import json
import os
import subprocess
import time
from typing import Any

from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.host.windows import (
    accounts,
    daemons,
    directories,
    logons,
    processes,
    profile_holder,
    users,
)
from kuntur.host.windows.calls import as_os_error, python
from kuntur.host.windows.process_tree import POLL_SECONDS, kill_until_gone

UNLOAD_SECONDS = 30
FIX = "let local users log on locally or as a batch job; see docs/admin/windows.md"


async def ask(verb: str, account: str, word: str, number: int = 0) -> Any:
    """Start or sweep an account. Each runner has its own account here, so `number` is always 0."""
    work = {"start": _start, "sweep": _sweep}[verb]
    try:
        return await asyncio.to_thread(work, Home.locate(), accounts.for_jobs(account).name, word)
    except OSError as error:
        cause = f"cannot {verb} the account {users.PREFIX}{account}: {error.strerror}"
        raise KunturError(cause, "see the agent's log on that machine") from None


def _start(home: Home, account: str, role: str) -> int:
    command, needed = python(profile_holder.__name__, account)
    child = subprocess.Popen(
        command,
        env={**os.environ, **needed},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        creationflags=subprocess.CREATE_NO_WINDOW,
    )
    assert child.stdout
    with child.stdout:
        if said := child.stdout.readline().decode(errors="replace").strip():
            raise KunturError(said, FIX)
    return child.pid


def _sweep(home: Home, account: str, order: str) -> int:
    """Kill a dedicated account's processes, and delete its files and the account."""
    uid, holder_name = int(account), home.daemon_name(profile_holder.ROLE, account)
    kill_until_gone(lambda: [pid for pid in processes.everyone() if users.of_process(pid) == uid])
    deadline = time.monotonic() + UNLOAD_SECONDS
    while daemons.holder(home, holder_name) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    processes.send(filter(None, [daemons.holder(home, holder_name)]))
    own = json.loads(order)["terms"]["execute"], home.of(account).root
    for directory in own:
        directories.remove(directory)
    with contextlib.suppress(OSError):
        os.unlink(home.log(home.daemon_name("runner", account)))
    with as_os_error():
        logons.delete(users.PREFIX + account)
    for left in filter(os.path.lexists, own):  # The next account would be given what is in it.
        cause = f"cannot delete {left}, which an earlier job has used"
        raise KunturError(cause, "delete it as an administrator")
    return 0
