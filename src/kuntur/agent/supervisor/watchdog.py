"""Noticing that a runner is stopped or frozen, and healing that."""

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
    """Only the runner's main thread has to answer, and it does not touch a job's files."""

    def __init__(self, seat: RunnerHandle, on_change: Callable[[], None]) -> None:
        """`on_change` is called when `seat.is_stalled` has changed."""
        self._seat = seat
        self._on_change = on_change
        self._silence = stalls.Silence()
        self._pid = self._stops = 0
        self._quiet_seconds = 0.0

    async def run_forever(self) -> None:
        while True:
            is_idle = not (self._seat.runs or self._stops or self._silence.seconds)
            await asyncio.sleep(step := daemons.until_next_beat() if is_idle else STEP_SECONDS)
            if how := await self._check(step):
                await self._replace(how)
            is_stalled = self._silence.seconds >= STALLED_SECONDS
            if is_stalled != self._seat.is_stalled:
                self._seat.is_stalled = is_stalled
                self._on_change()

    async def _check(self, step: float) -> str:
        """What has happened to the runner, if it must be replaced."""
        seat = self._seat
        has_spoken, seat.has_spoken = seat.has_spoken, False
        pid = 0 if seat.is_being_swept else seat.child.pid or seat.child.starting_pid or 0
        if pid != self._pid:
            self._pid, self._stops, has_spoken = pid, 0, True
        was_pinged = self._quiet_seconds >= PING_SECONDS
        self._quiet_seconds += step
        if has_spoken or not pid:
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
            seat.ping()
        limit = FROZEN_SECONDS if seat.has_greeted or seat.child.is_adopted else STARTING_SECONDS
        return f"gave no answer for {limit} seconds" if self._silence.seconds >= limit else ""

    async def _continue(self) -> None:
        log.warning("continuing the runner of %s, which was stopped", self._seat.child.account)
        try:
            await self._seat.child.signal("CONT")
        except KunturError as error:
            log.error("%s", error.cause)

    async def _replace(self, how: str) -> None:
        """A process in a hung system call cannot die. New runs then go to another runner."""
        seat, pid = self._seat, self._pid
        if not await seat.kill(how, is_suspect=True):
            return
        self._silence.end()
        seat.is_stalled = False
        self._on_change()
        waited = 0
        while seat.child.pid == pid:
            if (waited := waited + 1) == DYING_STEPS:
                log.error("the runner of %s, process %d, does not die", seat.child.account, pid)
                seat.set_aside()
            await asyncio.sleep(STEP_SECONDS)
        seat.is_stuck = False
