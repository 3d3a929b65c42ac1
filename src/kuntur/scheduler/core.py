"""The scheduler's interface: give it events with `handle`, then call `step`.

The caller commits a step's changes, and only then sends its messages and its own answers.
"""

import heapq
from collections.abc import Callable
from enum import Enum

from msgspec import Struct

from kuntur.model.access_protocol import (
    CourierReady,
    CourierTasks,
    CourierTasksDone,
    FromCourier,
    Stalled,
)
from kuntur.model.records import Changes, Snapshot
from kuntur.model.runs import Order, WorkerMessage
from kuntur.scheduler import agents, clock_jumps
from kuntur.scheduler.actions import job_actions, queue_limits, result_notes
from kuntur.scheduler.fleet import power, quick_failures
from kuntur.scheduler.host_sleep import HostSleep
from kuntur.scheduler.jobs.job import autocluster_of
from kuntur.scheduler.lifecycle import bulk, finish, isolation, prefetch, start
from kuntur.scheduler.preemption import search
from kuntur.scheduler.settings import Settings
from kuntur.scheduler.state.state import State

MAX_REVIEWS_PER_STEP = 20_000
REVIEWS_AT_ONCE = 4096
SUSPENDED_POLL_SECONDS = 0.5


class Part(Enum):
    """The parts of a step. One that keeps raising errors is suspended, and the rest go on."""

    LEASES = "ending leases"
    FAILURES = "judging quick failures"
    MATCHING = "matching"
    PREEMPTION = "preempting and reserving"
    MACHINES = "draining, quarantining and waking machines"
    PREFETCH = "prefetching runs"


class FromMachine(Struct, gc=False):
    """An event: a message has come from a machine's agent."""

    name: str
    message: WorkerMessage


class Disconnected(Struct):
    """An event: the connection to a machine's agent has closed."""

    name: str


class Step(Struct):
    """The result of one step: changes to commit, and messages to send after the commit."""

    changes: Changes
    orders: list[tuple[str, Order]]  # For each, the machine's name.
    courier_tasks: list[CourierTasks]
    wake_at: float  # When another step is due, if no event comes first.
    warnings: list[str]  # For the manager's log.


class Scheduler:
    """Makes the decisions of HTCondor's schedd and negotiator, with no I/O and no clock."""

    def __init__(self, settings: Settings, snapshot: Snapshot, now: float, seed: int = 0) -> None:
        self.state = State(settings, snapshot, now, seed)
        self.closed = False
        self._host_sleep = HostSleep()
        self.suspended: dict[str | Part, float] = {}  # Until when.
        power.restore_all(self.state)
        quick_failures.restore(self.state)

    def at(self, now: float) -> State:
        """Set the time, and return the state for a user's request to read or change."""
        self.state.now = self.state.matchmaker.now = now
        return self.state

    def handle(self, event: FromMachine | Disconnected | FromCourier, now: float) -> None:
        state = self.at(now)
        match event:
            case FromMachine(name, message):
                agents.on_message(state, name, message)
            case Disconnected(name):
                agents.on_disconnect(state, name)
            case CourierTasksDone(owner, ids, fault, notes):
                for id in ids:
                    if state.outbox.finish(owner, id) and (job := state.publishing.pop(id, None)):
                        result_notes.add(state, job, notes)
                        finish.on_published(state, job, fault)
            case CourierReady(owner):
                state.outbox.send_again(owner)
            case Stalled(owner, id, reason) if id in state.outbox.pending[owner]:
                state.outbox.stalled[id] = reason

    def reconfigure(self, settings: Settings, now: float) -> None:
        state = self.at(now)
        state.settings = settings
        state.next_lease_check = state.now
        for machine in state.machines.values():
            if machine.slot_constraint is not settings.sharing.slot_constraint:
                machine.slot_constraint = settings.sharing.slot_constraint
                state.matchmaker.machine_changed(machine, machine.update({}))
        state.matchmaker.reconfigure(settings)
        for cluster in state.clusters.values():
            state.to_review += cluster.jobs.values()
            state.to_fill[cluster] = None

    def follow_clock(self, jump: float, now: float) -> None:
        """Adjust to a system clock that has jumped by `jump` seconds."""
        clock_jumps.follow(self.at(now), jump)

    def take_over_from(self, before: "Scheduler") -> None:
        """Keep what the store does not hold of the scheduler that this one replaces."""
        self.closed = before.closed

    def needs_no_commit(self, machine: str, order: Order) -> bool:
        """Whether an order may be sent although the commit of its step has failed."""
        return agents.needs_no_commit(self.state, machine, order)

    def open(self) -> None:
        """Start jobs again, after `close`."""
        self.closed = False

    def close(self, grace: float, now: float) -> None:
        """Start nothing more, and evict what runs."""
        self.closed = True
        state = self.at(now)
        for job in list(state.runs.values()):
            job_actions.stop(state, job, "The pool was shut down.", "killsig", grace)

    def step(self, now: float) -> Step:
        """Do all the work that is due, and return what to commit and send."""
        state = self.at(now)
        self._do(Part.LEASES, self._host_sleep.extend_own_lease)
        self._do(Part.LEASES, agents.expire_leases)
        self._fire_timers()
        self._do(Part.FAILURES, finish.settle_failures)
        self._do(Part.MATCHING, lambda state: state.matchmaker.begin_step())
        self._settle()
        self._do(Part.MACHINES, agents.update_fleet)
        if not (state.to_review or self.closed or state.matchmaker.is_behind):
            self._do(Part.PREFETCH, prefetch.send)
        orders, state.orders = state.orders, []
        changes = state.take_changes()
        warnings = state.matchmaker.expression_errors.take_fresh() + state.fleet.take_warnings()
        return Step(changes, orders, state.outbox.take_messages(), self._next_wake(), warnings)

    def _do(self, part: Part, work: Callable[[State], None]) -> None:
        if not self.suspended or self.suspended.get(part, 0) <= self.state.now:
            work(self.state)

    def _fire_timers(self) -> None:
        state = self.state
        while state.timers and state.timers[0][0] <= state.now:
            at, cluster_id, first, last = heapq.heappop(state.timers)
            jobs = cluster.jobs if (cluster := state.clusters.get(cluster_id)) else {}
            for job in filter(None, map(jobs.get, range(first, last + 1))):
                if job.wake_at == at:
                    job.wake_at = None
                    state.to_review.append(job)

    def _settle(self) -> None:
        """Review, materialize and match, until none of them has more to do or the step is full."""
        state, budget = self.state, MAX_REVIEWS_PER_STEP
        while budget > 0:
            jobs = state.to_review[-REVIEWS_AT_ONCE:]
            del state.to_review[-REVIEWS_AT_ONCE:]
            budget -= bulk.review(state, isolation.for_review(state, jobs))
            queue_limits.wake_waiting(state)
            while state.to_fill:
                isolation.fill(state, state.to_fill.popitem()[0])
                queue_limits.wake_waiting(state)
            # Priorities hold only if every job that waits is in its autocluster.
            if not state.to_review and not self.closed:
                self._do(Part.MATCHING, self._match)
            if not state.to_review:
                return

    def _match(self, state: State) -> None:
        for job, claim in state.local.matches(state.settings, state.now):
            start.start(state, job, claim)
        again = True
        while again:
            for job, claim in state.matchmaker.matches():
                autocluster = autocluster_of(job)
                start.start(state, job, claim)
                prefetch.open_queue(state, job, claim, autocluster)
            self._do(Part.PREEMPTION, search.run_searches)
            again = bool(state.matchmaker.reservations.released)

    def _next_wake(self) -> float:
        state = self.state
        if state.to_review:
            return state.now
        if any(isinstance(part, Part) and at > state.now for part, at in self.suspended.items()):
            return state.now + SUSPENDED_POLL_SECONDS  # Its work stays due.
        times = [state.next_lease_check, state.fleet.due, *(timer[0] for timer in state.timers[:1])]
        times.append(state.fleet.next_decision)
        if not self.closed:
            times += state.matchmaker.next_wake(), search.next_wake(state)
        return min(times)
