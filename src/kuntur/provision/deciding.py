"""Decides which Slurm allocations to start, withdraw, drain or cancel. It does no I/O."""

from typing import NamedTuple

from msgspec import Struct

from kuntur.model.provisioning import MachineState
from kuntur.provision.slurm import Allocation

JOIN_SECONDS = 600
FIRST_PAUSE_POLLS = 2
LONGEST_PAUSE_SECONDS = 3600
REMEMBERED_SECONDS = 86400  # For a failure that nothing has been tried since.
MAX_STARTS_PER_POLL = 20


class DecisionState(Struct):
    """What is kept from one poll to the next. If it is lost, only some failures go uncounted."""

    watched: set[int] = set()  # Allocations whose result is not counted yet.
    wanted: int = 0
    failures: int = 0  # Polls that found a failure, since an allocation last worked.
    failed_at: float = 0
    retry_at: float = 0

    def fail(self, now: float, interval: float) -> None:
        """Count a failure, and double the pause before the next try."""
        pause = FIRST_PAUSE_POLLS * interval * 2 ** min(self.failures, 32)
        self.failures += 1
        self.failed_at, self.retry_at = now, now + min(pause, LONGEST_PAUSE_SECONDS)


class Snapshot(NamedTuple):
    """What one poll found in Slurm and in the pool."""

    now: float
    interval: float
    ceiling: int
    wanted: int  # Machines that the waiting jobs would fill.
    allocations: list[Allocation]
    standings: dict[int, MachineState]  # Of those that have joined the pool.


class Actions(NamedTuple):
    """What to do after a poll: how many allocations to start, and which ones to end."""

    start: int
    withdraw: list[int]
    drain: list[int]
    cancel: list[int]  # Allocations that started, and never joined the pool.
    failed: list[Allocation]


def decide(state: DecisionState, snapshot: Snapshot) -> Actions:
    """Compare the allocations with the demand, update `state`, and return what to do."""
    alive = [one for one in snapshot.allocations if one.is_alive]
    pending = [one.id for one in alive if one.is_pending]
    unjoined = [one for one in alive if one.state == "RUNNING" and one.id not in snapshot.standings]
    hung = [one for one in unjoined if snapshot.now - one.start > JOIN_SECONDS]
    failed = _count_failures(state, snapshot, hung)
    coming = len(pending) + sum(_is_arriving(one, snapshot) for one in alive)
    # Demand must last for two polls, so that a brief change neither starts nor ends an allocation.
    least, most = sorted((state.wanted, snapshot.wanted))
    state.wanted = snapshot.wanted
    surplus = max(coming - most, len(alive) - snapshot.ceiling, 0)
    withdraw = pending[::-1][:surplus]
    start = min(least - coming, snapshot.ceiling - len(alive), MAX_STARTS_PER_POLL)
    if state.failures:
        start = min(start, 1 - coming) if snapshot.now >= state.retry_at else 0
    if "idle" in snapshot.standings.values():  # The jobs do not use it, nor would they another.
        start = 0
    cancel = [one.id for one in hung]
    state.watched = {one.id for one in alive} - {*withdraw, *cancel}
    return Actions(max(start, 0), withdraw, _over_the_ceiling(snapshot), cancel, failed)


def _is_arriving(one: Allocation, snapshot: Snapshot) -> bool:
    """Whether an allocation has started, and its worker is still expected to join the pool."""
    if one.state == "CONFIGURING":  # Its node is being switched on.
        return True
    is_new = one.state == "RUNNING" and snapshot.now - one.start <= JOIN_SECONDS
    return is_new and snapshot.standings.get(one.id, "away") == "away"


def _count_failures(
    state: DecisionState, snapshot: Snapshot, hung: list[Allocation]
) -> list[Allocation]:
    """Return the allocations that have newly failed, and update the count of failures.

    Only the success of an allocation that began after the last failure resets the count.
    """
    watched = [one for one in snapshot.allocations if one.id in state.watched]
    failed = [one for one in watched if one in hung or not (one.is_alive or _ended_well(one))]
    worked = [
        one for one in watched if _ended_well(one) or snapshot.standings.get(one.id) == "busy"
    ]
    is_stale = snapshot.now > state.retry_at + REMEMBERED_SECONDS
    if failed:
        state.fail(snapshot.now, snapshot.interval)
    elif is_stale or any(one.start >= int(state.failed_at) for one in worked):
        state.failures = 0
    return failed


def _ended_well(one: Allocation) -> bool:
    return one.state == "COMPLETED"


def _over_the_ceiling(snapshot: Snapshot) -> list[int]:
    """Return the allocations above the limit: the oldest, which have the least time left."""
    working = sorted(
        id for id, standing in snapshot.standings.items() if standing in ("idle", "busy")
    )
    return working[: max(len(working) - snapshot.ceiling, 0)]
