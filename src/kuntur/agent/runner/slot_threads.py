"""Runs each slot's jobs one after the other, in one thread.

The manager sends short jobs early (prefetch), so that a slot need not wait for its next one. A run
that waits too long is declined, and the manager starts it elsewhere.
"""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NamedTuple

from kuntur.agent.runner.run import Run
from kuntur.host import gil_gate
from kuntur.host.clock import uptime
from kuntur.model.runs import MAX_PREFETCHED, Ended, Exit, Usage

SUPPLY_SECONDS = 0.08  # The manager is asked for as many prefetched runs as would take this long.
MAX_WAIT_SECONDS = 0.2  # A run that has waited this long is given back, to start elsewhere.
DECLINED = "The job was prefetched for a slot that did not come free in time."


class Entry(NamedTuple):
    """A run with its number."""

    id: int
    run: Run


class SlotThreads:
    """The thread and the queue of waiting runs of each busy slot."""

    def __init__(self, threads: Executor, end: Callable[[int, Ended, bool], None]) -> None:
        """`end` takes a run's last report, and whether its slot has another to go on with."""
        self._threads = threads
        self._end = end
        self._is_timed = False
        self._lock = threading.Lock()  # Guards `_waiting`, and keeps reports in order.
        self._waiting: dict[str, deque[Entry]] = {}  # By the name of a slot that is busy.

    def start(self, entry: Entry, slot: str, *, is_prefetched: bool) -> None:
        with self._lock:
            if is_prefetched and slot in self._waiting:
                self._waiting[slot].append(entry)
                self._schedule_check()
                return
            self._decline(self._waiting.get(slot, deque()))  # Those behind a run that is stuck.
            waiting = self._waiting[slot] = deque[Entry]()
        self._threads.submit(self._work, entry, slot, waiting)

    def decline(self, id: int) -> bool:
        """Return a waiting run to the manager. False if the run is not waiting."""
        with self._lock:
            for waiting in self._waiting.values():
                for entry in [entry for entry in waiting if entry.id == id]:
                    waiting.remove(entry)
                    self._decline(deque([entry]))
                    return True
        return False

    def decline_all(self, before: float = math.inf) -> None:
        with self._lock:
            for waiting in self._waiting.values():
                self._decline(waiting, before)

    def _decline(self, waiting: deque[Entry], before: float = math.inf) -> None:
        while waiting and waiting[0].run.since <= before:
            self._end(waiting.popleft().id, Ended(Usage(), lost=DECLINED, declined=True), False)

    def _schedule_check(self) -> None:
        if not self._is_timed:
            self._is_timed = True
            asyncio.get_running_loop().call_later(MAX_WAIT_SECONDS / 4, self._decline_overdue)

    def _decline_overdue(self) -> None:
        self._is_timed = False
        self.decline_all(uptime() - MAX_WAIT_SECONDS)
        with self._lock:
            if any(self._waiting.values()):
                self._schedule_check()

    def _work(self, entry: Entry, slot: str, waiting: deque[Entry]) -> None:
        """Run `entry` and then the waiting runs, and say how many more the slot can take."""
        while True:
            began = uptime()
            ended, now = entry.run.run(waiting), uptime()
            # After anything but success, the manager may have other plans for the machine.
            is_good = ended.exit == Exit(0) and not ended.fault
            if is_good and now - began < SUPPLY_SECONDS:
                ended.prefetch_limit = min(
                    MAX_PREFETCHED, math.ceil(SUPPLY_SECONDS / max(now - began, 1e-4))
                )
            with self._lock:
                self._decline(waiting, now - MAX_WAIT_SECONDS if is_good else math.inf)
                self._end(entry.id, ended, bool(waiting))
                if not waiting:
                    if self._waiting.get(slot) is waiting:
                        del self._waiting[slot]
                    return gil_gate.release()
                entry = waiting.popleft()
