"""The in-memory state of drains, sleeping machines and black hole detection.

What must survive a restart of the manager is in the key-value table.
"""

import math
from collections import deque
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Struct

from kuntur.classad.lookup import string
from kuntur.model.provisioning import AskDemand
from kuntur.model.runs import Ended
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.matching.autoclusters import Autocluster

Batch = tuple[int, str]  # A cluster or a DAG, and its owner with a program or without.
PROOF_FACTOR, LEAST_PROOF_SECONDS = 3, 5


class Tally(Struct, gc=False):
    """The successes and the quick failures of one batch on one machine."""

    good: float = 0
    bad: float = 0
    in_a_row: int = 0  # Failures since the last success.
    failed_at: float = 0


class Failure(Struct):
    """A run that failed quickly, in a pool of several machines."""

    job: Job
    run: int
    machine: str
    batch: Batch
    ended: Ended
    at: float
    seconds: float
    chance: float = 1  # That such a job fails on a sound machine, as far as that is known.
    is_restored: bool = False  # It happened before the manager was restarted.
    is_jobs_fault: bool = False
    was_counted: bool = False

    @property
    def began(self) -> float:
        return self.at - self.seconds

    @property
    def proof_seconds(self) -> float:
        """How long a run of the same batch must last to show that it did not fail this way."""
        return max(LEAST_PROOF_SECONDS, PROOF_FACTOR * self.seconds)

    @property
    def name(self) -> str:
        """The job's name, which is the same for each retry, of a DAG's node too."""
        return string(self.job, "dagnodename") or repr(self.job)

    @property
    def words(self) -> str:
        """How the run failed, for a message."""
        if self.ended.fault:
            return self.ended.fault.reason[:300]
        assert self.ended.exit
        return f"{'signal' if self.ended.exit.by_signal else 'exit code'} {self.ended.exit.number}"


class Waking(Struct):
    """An attempt to wake a sleeping machine with wake-on-LAN."""

    since: float
    why: str
    calls: int = 0
    caller: str = ""  # The last machine that was asked to send the packet.


class ProvisionerOffer(NamedTuple):
    """Machines that a provisioner could add to the pool, for example from Slurm."""

    asked: AskDemand
    copies: list[Machine]


class Fleet:
    """What the modules of `scheduler.fleet` remember between steps."""

    def __init__(self) -> None:
        self.due = math.inf  # When to look at them again, if nothing happens before.
        self.emptying: dict[str, float] = {}  # Unfinished drains, and when each next evicts.
        self.tallies: dict[Batch, dict[str, Tally]] = {}  # By machine; the latest batch last.
        self.streaks: dict[str, deque[Failure]] = {}  # Each machine's quick failures in a row.
        # Machines, each with a user whose job has succeeded there, or failed elsewhere too.
        self.trusted: set[tuple[str, str]] = set()
        self.undecided: dict[int, Failure] = {}  # By run.
        self.to_decide: list[Failure] = []  # In this step. The others wait for `next_decision`.
        self.next_decision = math.inf
        self.trials: dict[Batch, Job] = {}  # The job that was sent to try a batch elsewhere.
        self.next_quarantine_check = 0.0
        self.alarms: dict[str, float] = {}  # When WakeSchedule next wakes each machine.
        self.waking: dict[str, Waking] = {}
        self.woken: dict[str, float] = {}  # Until when each counts as capacity that is coming.
        self.misfits: WeakKeyDictionary[Autocluster, dict[str, object]] = WeakKeyDictionary()
        self.provisioner_offers: dict[str, ProvisionerOffer] = {}  # By the domain of their names.
        self.last_sleep_check = -math.inf
        self.warnings: list[str] = []  # For the manager's log.

    def update_by(self, time: float) -> None:
        self.due = min(self.due, time)

    def take_warnings(self) -> list[str]:
        warnings, self.warnings = self.warnings, []
        return warnings
