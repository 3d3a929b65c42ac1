"""Measures the attributes that change: KeyboardIdle, ConsoleIdle, the load, and the time of day."""

import math
import os
import time
from collections.abc import Iterable

from kuntur.classad import unparse
from kuntur.config import Config
from kuntur.config.settings import owner
from kuntur.host import presence, processes
from kuntur.host.clock import uptime
from kuntur.model.api import Attributes

LOAD_SECONDS = 4  # Between two measurements, which walk all the jobs' processes.
SMOOTHING_SECONDS = 15
LOGIND_SECONDS = 20  # Between two questions, while no job runs: each starts a process.


class Sensors:
    """Remembers the owner's latest input, and smooths the load."""

    def __init__(self) -> None:
        self._console = self._keyboard = time.time() - uptime()
        self._asked_logind = -math.inf
        self._sample: tuple[float, float, float] | None = None
        self._owners_load = self._jobs_load = 0.0
        self._busy_since = math.inf
        self._terminals: set[int] = set()

    def facts(
        self, config: Config, runners: Iterable[int], busy: bool, unseen: float
    ) -> Attributes:
        """Measure, and return the attributes. `unseen` is the load of jobs whose processes do not
        descend from `runners`."""
        now, ours = time.time(), [os.getpid(), *runners]
        if not self._sample or time.monotonic() >= self._sample[0] + LOAD_SECONDS:
            self._measure_load(ours, unseen)
        self._measure_idle_time(config, ours, busy)
        is_high = self._owners_load >= config[owner.HIGH_LOAD]
        self._busy_since = min(self._busy_since, now) if is_high else math.inf
        jobs, clock = round(self._jobs_load, 2), time.localtime(now)
        values = {
            "KeyboardIdle": max(int(now - max(self._keyboard, self._console)), 0),
            "ConsoleIdle": max(int(now - self._console), 0),
            **dict.fromkeys(("LoadAvg", "TotalLoadAvg"), round(jobs + self._owners_load, 2)),
            **dict.fromkeys(("CondorLoadAvg", "TotalCondorLoadAvg"), jobs),
            "CpuIsBusy": is_high,
            "CpuBusyTime": int(now - self._busy_since) if is_high else 0,
            "ClockMin": clock.tm_hour * 60 + clock.tm_min,
            "ClockDay": (clock.tm_wday + 1) % 7,
        }
        return {name: unparse(value) for name, value in values.items()}

    def _measure_idle_time(self, config: Config, ours: list[int], busy: bool) -> None:
        """Update the times of the latest input. They are kept, since a closed terminal has none."""
        consoles, others = config[owner.CONSOLE_DEVICES], config[owner.KEYBOARD_DEVICES]
        if presence.last_typing(others, self._terminals) > self._keyboard or self._terminals:
            self._terminals = processes.terminals(processes.with_descendants(ours))
            self._keyboard = max(self._keyboard, presence.last_typing(others, self._terminals))
        self._console = max(self._console, presence.last_typing(consoles, ()))
        is_due = busy or time.monotonic() >= self._asked_logind + LOGIND_SECONDS
        if presence.LOGIND in consoles and is_due:
            self._asked_logind = time.monotonic()
            self._console = max(self._console, presence.last_graphical_use())
        now = time.time()  # The clock may have been set back.
        self._console, self._keyboard = min(self._console, now), min(self._keyboard, now)

    def _measure_load(self, ours: list[int], unseen: float) -> None:
        """Measure the cores in use. Unlike the load average, they can be split by jobs and
        owner."""
        used = processes.tree_cpu_seconds(ours)
        before, self._sample = self._sample, (time.monotonic(), presence.busy_seconds(), used)
        if before:
            seconds, busy, used = (new - old for new, old in zip(self._sample, before, strict=True))
            total = max(busy / seconds, 0)
            jobs = total if used < 0 else min(used / seconds + unseen, total)  # A runner has gone.
            weight = 1 - math.exp(-seconds / SMOOTHING_SECONDS)
            self._jobs_load += (jobs - self._jobs_load) * weight
            self._owners_load += (total - jobs - self._owners_load) * weight
