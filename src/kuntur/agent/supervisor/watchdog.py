"""Continues a runner that was stopped, and replaces one that is frozen."""

import asyncio
import logging
from collections.abc import Callable

from kuntur.agent.supervisor.runner_handle import RunnerHandle
from kuntur.errors import KunturError
from kuntur.host import daemons, stalls

STEP_SECONDS = 1  # While all is idle, a step lasts until the daemons' next heartbeat.
PING_SECONDS = 2.5  # After so long without a message, the runner is asked for one.
STALLED_SECONDS = 2  # Without an answer. `kuntur why` says so from then on.
FROZEN_SECONDS = 20
STARTING_SECONDS = 120  # Its first answer may take long, if it is installed on a slow mount.
MOST_STOPS = 5  # At steps in a row. Such a runner gets nothing done.
DYING_STEPS = 3

log = logging.getLogger(__name__)


class Watchdog:
    """Pings one runner. Only its main thread has to answer, and that touches no job's files."""

    def __init__(self, handle: RunnerHandle, on_change: Callable[[], None]) -> None:
        """`on_change` is called when `handle.is_stalled` has changed."""
        self._handle = handle
        self._on_change = on_change
        self._silence = stalls.Silence()
        self._pid = self._stops = 0
        self._quiet_seconds = 0.0

    async def run_forever(self) -> None:
        while True:
            is_idle = not (self._handle.runs or self._stops or self._silence.seconds)
            await asyncio.sleep(step := daemons.until_next_heartbeat() if is_idle else STEP_SECONDS)
            if how := await self._check(step):
                await self._replace(how)
            is_stalled = self._silence.seconds >= STALLED_SECONDS
            if is_stalled != self._handle.is_stalled:
                self._handle.is_stalled = is_stalled
                self._on_change()

    async def _check(self, step: float) -> str:
        """Return why the runner must be replaced, or an empty string."""
        handle = self._handle
        sent_message, handle.sent_message = handle.sent_message, False
        pid = 0 if handle.is_being_swept else handle.child.pid or handle.child.starting_pid or 0
        if pid != self._pid:
            self._pid, self._stops, sent_message = pid, 0, True
        was_pinged = self._quiet_seconds >= PING_SECONDS
        self._quiet_seconds += step
        if sent_message or not pid:
            self._quiet_seconds, was_pinged = 0.0, False
            self._silence.end()
        if not pid:
            return ""
        activity = stalls.activity(pid)
        self._stops = self._stops + 1 if activity.is_stopped else 0
        if self._stops >= MOST_STOPS:
            return "was stopped again and again"
        if activity.is_stopped:
            await self._continue()
        if was_pinged:
            self._silence.add(activity, step)
        elif self._quiet_seconds >= PING_SECONDS:
            handle.ping()
        limit = (
            FROZEN_SECONDS if handle.has_connected or handle.child.is_adopted else STARTING_SECONDS
        )
        return f"gave no answer for {limit} seconds" if self._silence.seconds >= limit else ""

    async def _continue(self) -> None:
        log.warning("continuing the runner of %s, which was stopped", self._handle.child.account)
        try:
            await self._handle.child.signal("CONT")
        except KunturError as error:
            log.error("%s", error.cause)

    async def _replace(self, how: str) -> None:
        """Kill the runner. In a hung system call it cannot die, and new runs then go to another."""
        handle, pid = self._handle, self._pid
        if not await handle.kill(how, is_suspect=True):
            return
        self._silence.end()
        handle.is_stalled = False
        self._on_change()
        waited = 0
        while handle.child.pid == pid:
            if (waited := waited + 1) == DYING_STEPS:
                log.error("the runner of %s, process %d, does not die", handle.child.account, pid)
                handle.mark_stuck()
            await asyncio.sleep(STEP_SECONDS)
        handle.is_stuck = False
