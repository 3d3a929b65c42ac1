"""What is under way among the machines. All that must outlive the manager is in the ledger."""

import math
from collections import deque
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Struct

from kuntur.model.borrowing import AskDemand
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.machines import Machine
from kuntur.scheduler.waiting import JobClass

Batch = tuple[int, str]  # A cluster or a DAG, and a program.


class Tally(Struct, gc=False):
    good: int = 0
    bad: int = 0


class Failure(Struct):
    job: Job
    run: int  # 0 once it has been made good.
    batch: Batch
    hold_code: int  # 0 if it exited.


class Waking(Struct):
    since: float
    why: str
    calls: int = 0
    caller: str = ""  # The last machine that was asked to send the packet.


class Prospect(NamedTuple):
    """Machines that could be borrowed."""

    asked: AskDemand
    copies: list[Machine]


class Fleet:
    def __init__(self) -> None:
        self.due = math.inf  # When to look at them again, if nothing happens before.
        self.emptying: dict[str, float] = {}  # Unfinished drains, and when each next evicts.
        self.tallies: dict[Batch, dict[str, Tally]] = {}  # By machine; the latest batch last.
        self.streaks: dict[str, deque[Failure]] = {}  # Each machine's quick failures in a row.
        self.next_rest_look = 0.0
        self.alarms: dict[str, float] = {}  # When a sleeper's schedule next wakes it.
        self.waking: dict[str, Waking] = {}
        self.woken: dict[str, float] = {}  # Until when each counts as room that is on its way.
        self.misfits: WeakKeyDictionary[JobClass, dict[str, object]] = WeakKeyDictionary()
        self.prospects: dict[str, Prospect] = {}  # By the domain of their names.
        self.last_sleep_look = -math.inf
        self.warnings: list[str] = []  # For the manager's log.

    def look_by(self, time: float) -> None:
        self.due = min(self.due, time)

    def take_warnings(self) -> list[str]:
        warnings, self.warnings = self.warnings, []
        return warnings
