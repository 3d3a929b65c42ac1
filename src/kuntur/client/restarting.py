"""Restarts a pool that a reboot has stopped, while a user waits on one of its event logs."""

import contextlib
import os
import re
import time
from collections.abc import Callable

from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.eventlog.reader import LogReader
from kuntur.host import daemons, membership, supervision, system
from kuntur.host.home import Home
from kuntur.model.codes import Event

POLL_SECONDS = 2
RETRY_SECONDS = 30  # Between checks of a pool that stays down.
OPENS = (Event.SUBMIT, Event.CLUSTER_SUBMIT)
CLOSES = (Event.TERMINATED, Event.ABORTED, Event.CLUSTER_REMOVE)


class PoolRestarter:
    """Restarts the pool if it is down and an event log has unfinished jobs in it.

    Call `check` while waiting, as often as is convenient. `warn` gets each message once.
    """

    def __init__(self, path: str, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn
        self._last_warning = ""
        self._due = 0.0

    def check(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, text = time.monotonic() + POLL_SECONDS, ""
        with contextlib.suppress(KunturError, OSError):  # A log can be read without any pool.
            if _is_down(home := Home.locate()):
                self._due = time.monotonic() + RETRY_SECONDS
                text = self._restart(home) if _has_jobs_of_pool(home, self._path) else ""
        if text and text != self._last_warning:
            self._warn(text)
        self._last_warning = text

    def _restart(self, home: Home) -> str:
        """Start the pool unless it was stopped on purpose. Returns a warning, or "" on success."""
        if not supervision.is_wanted(home):
            return f"the pool has been stopped, so the jobs in {self._path} wait; run `kuntur up`"
        try:
            Pool(home).site()
        except KunturError as error:
            return f"the pool is not running, and could not be started: {error.cause}"
        self._due = time.monotonic() + POLL_SECONDS
        return ""


def _is_down(home: Home) -> bool:
    """Whether all daemons of a user's own pool are dead.

    Only root starts a shared host's daemons. Elsewhere, any daemon that lives restarts the others.
    """
    if home.is_shared or not os.path.exists(home.lock("access")):
        return False
    return not any(daemons.holder(home, role) for role in ("manager", "access", "agent"))


def _has_jobs_of_pool(home: Home, path: str) -> bool:
    """Whether the log has unfinished jobs of this pool."""
    from kuntur.store import peeking  # Few waits come this far.

    if not os.path.isfile(path):  # To read a pipe would take events from whoever waits.
        return False
    jobs = _unfinished(path)
    stored = peeking.unfinished(home, {cluster for cluster, _ in jobs})
    if stored is not None:
        return any(_mentions_log(description, path) for description in stored)
    own = membership.load(home)  # The store is on another host, in PostgreSQL, or damaged.
    host = f"host: <{own.name if own else system.name_in_pool()}:".encode()
    return any(host in event for event in jobs.values())


def _unfinished(path: str) -> dict[tuple[int, int], bytes]:
    """Return the submit events of the jobs that have not ended."""
    jobs = {}
    with contextlib.closing(LogReader(path)) as reader:
        for code, cluster, proc, text in reader.events():
            if code in OPENS:
                jobs[cluster, proc] = text
            elif code in CLOSES:
                jobs.pop((cluster, proc), None)
    return jobs


def _mentions_log(description: bytes, path: str) -> bool:
    """Whether a stored cluster has this log. Numbers in the name may come from `$(Process)`."""
    typed = os.path.normpath(os.path.join(os.environ.get("PWD", ""), path))
    return any(
        all(part in description for part in re.split(rb"\d+", os.fsencode(spelling)))
        for spelling in (typed, os.path.abspath(path), os.path.realpath(path))
    )
