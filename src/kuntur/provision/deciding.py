"""What to ask of Slurm, given what it and the pool have just said. No I/O."""

from typing import NamedTuple

from msgspec import Struct

from kuntur.model.provisioning import Standing
from kuntur.provision.slurm import Allocation

JOIN_SECONDS = 600
FIRST_PAUSE_POLLS = 2
LONGEST_PAUSE_SECONDS = 3600
REMEMBERED_SECONDS = 86400  # For a failure that nothing has been tried since.
MAX_STARTS_PER_POLL = 20


class DecisionState(Struct):
    """All that is kept from look to snapshot. Without it, only failures would go uncounted."""

    watched: set[int] = set()  # Those whose end is still to be judged.
    wanted: int = 0
    failures: int = 0  # Looks that found one, since an allocation last worked.
    failed_at: float = 0
    retry_at: float = 0

    def fail(self, now: float, interval: float) -> None:
        pause = FIRST_PAUSE_POLLS * interval * 2 ** min(self.failures, 32)
        self.failures += 1
        self.failed_at, self.retry_at = now, now + min(pause, LONGEST_PAUSE_SECONDS)


class Snapshot(NamedTuple):
    now: float
    interval: float
    ceiling: int
    wanted: int  # Machines that the waiting jobs would fill.
    allocations: list[Allocation]
    standings: dict[int, Standing]  # Of those that have joined the pool.


class Actions(NamedTuple):
    start: int
    withdraw: list[int]
    drain: list[int]
    cancel: list[int]  # They hang.
    failed: list[Allocation]


def decide(state: DecisionState, snapshot: Snapshot) -> Actions:
    alive = [one for one in snapshot.allocations if one.is_alive]
    pending = [one.id for one in alive if one.is_pending]
    unjoined = [one for one in alive if one.state == "RUNNING" and one.id not in snapshot.standings]
    hung = [one for one in unjoined if snapshot.now - one.start > JOIN_SECONDS]
    failed = _count_failures(state, snapshot, hung)
    coming = len(pending) + sum(_is_arriving(one, snapshot) for one in alive)
    # A job that waits for a moment, between two others, neither fetches a machine nor frees one.
    least, most = sorted((state.wanted, snapshot.wanted))
    state.wanted = snapshot.wanted
    surplus = max(coming - most, len(alive) - snapshot.ceiling, 0)
    withdraw = pending[::-1][:surplus]
    start = min(least - coming, snapshot.ceiling - len(alive), MAX_STARTS_PER_POLL)
    if state.failures:
        start = min(start, 1 - coming) if snapshot.now >= state.retry_at else 0
    if "idle" in snapshot.standings.values():  # The jobs pass it by, and would pass by another.
        start = 0
    cancel = [one.id for one in hung]
    state.watched = {one.id for one in alive} - {*withdraw, *cancel}
    return Actions(max(start, 0), withdraw, _over_the_ceiling(snapshot), cancel, failed)


def _is_arriving(one: Allocation, snapshot: Snapshot) -> bool:
    if one.state == "CONFIGURING":  # Its node is being switched on.
        return True
    is_new = one.state == "RUNNING" and snapshot.now - one.start <= JOIN_SECONDS
    return is_new and snapshot.standings.get(one.id, "away") == "away"


def _count_failures(
    state: DecisionState, snapshot: Snapshot, hung: list[Allocation]
) -> list[Allocation]:
    """Only one that began after the last failure shows that the fault is fixed."""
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
    """The oldest go first: they have the least time left."""
    working = sorted(
        id for id, standing in snapshot.standings.items() if standing in ("idle", "busy")
    )
    return working[: max(len(working) - snapshot.ceiling, 0)]
