"""Starts and stops a daemon: its lock, its log, its heartbeat and its response to SIGTERM."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine

from kuntur.errors import KunturError
from kuntur.host import daemons, installation, loops, memory, processes, supervision, system
from kuntur.host.home import Home
from kuntur.host.inherited import BAD_SETTING, numbered
from kuntur.host.logs import DaemonLog

HOME_CHECK_SECONDS = 10
YOUNG_OBJECTS = 10_000  # Between two searches for cycles. A batch of jobs has fewer, and soon goes.
STARTED_BY = {"courier": "access", "runner": "agent"}
# Libraries that a daemon would import on first use, by when they may have been upgraded.
LIBRARIES = {
    "manager": ("pcre2", "psutil", "cronsim"),
    "agent": ("pcre2", "psutil", "cronsim"),
    "access": ("pcre2",),
    "courier": ("pcre2",),
    "runner": ("pcre2",),
}

log = logging.getLogger(__name__)


def run_daemon(
    role: str, serve: Callable[[Home], Coroutine[None, None, None]], number: int = 0
) -> None:
    """Run `serve` until SIGTERM, or the deletion of the pool's directory, cancels it.

    An account's runners differ by `number`. Each has a lock of its own, and they share a log.
    """
    home = Home.locate()
    os.chdir(home.root)
    memory.share_one_heap()
    if home.is_shared and role not in STARTED_BY:
        os.umask(0o077)
    journal = daemons.leave_journal(home.log(role))
    own, name, libraries = home, numbered(role, number), LIBRARIES[role]
    if (is_users := role in STARTED_BY) and home.is_shared:
        account = system.user_name()
        own, role = home.of(account), home.daemon_name(role, account)
        name = home.daemon_name(name, account)
        own.create()
    installation.pin()  # Once it has its lock, the installation may be moved or upgraded.
    if not daemons.claim(home, name):
        return
    if role in STARTED_BY and not daemons.holder(home, STARTED_BY[role]):
        return  # The pool was stopped before this process had a lock to be found by.
    loops.survive(processes.HANG_UP)  # Until the daemon asks for it, to reconfigure.
    installation.pin(libraries)
    if not is_users:
        installation.record(home, role)
    handler = DaemonLog(role, f"{own.log(role)}.old")
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
    gc.set_threshold(YOUNG_OBJECTS)
    log.info("%s %s %d", role, supervision.STARTED, os.getpid())
    try:
        ending = supervision.supervise(home, name)
        loops.run(_until_stopped(serve(own), home.lock(name), ending))
    except* KunturError as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        with contextlib.suppress(OSError):  # Whoever started it looks for a full disk too.
            sys.stderr.write(f"ERROR: {first}\n")
        if journal:
            with contextlib.suppress(OSError):
                os.write(journal, f"ERROR: {first}\n".encode(errors="replace"))
        os._exit(BAD_SETTING if journal and isinstance(first, KunturError) and first.where else 1)
    log.info("%s stopped", role)


async def _until_stopped(
    work: Coroutine[None, None, None], lock: str, ending: threading.Event
) -> None:
    """Run `work`, with heartbeats, until SIGTERM comes or the file `lock` is deleted."""
    loop = asyncio.get_running_loop()
    task = loop.create_task(work)

    def end() -> None:
        ending.set()  # At a shutdown, the slowest daemon would start the others again.
        task.cancel()

    def check_home() -> None:
        if os.path.exists(lock):
            memory.give_back()
            loop.call_later(HOME_CHECK_SECONDS, check_home)
        else:
            task.cancel()

    def heartbeat() -> None:
        daemons.heartbeat()
        loop.call_later(daemons.until_next_heartbeat(), heartbeat)

    loops.on_signal(signal.SIGTERM, end)
    loop.call_later(HOME_CHECK_SECONDS, check_home)
    loop.call_later(daemons.until_next_heartbeat(), heartbeat)
    with contextlib.suppress(asyncio.CancelledError):
        await task
