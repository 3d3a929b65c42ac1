"""For jobs that find no free slot: look among the running ones, to preempt or to reserve."""

import heapq
import math
from collections.abc import Iterator

from kuntur.model.records import Claim
from kuntur.scheduler import preemption
from kuntur.scheduler.accounts import lead
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.reservations import CLEAR_LEAD, Reservation, claim_of, free_by
from kuntur.scheduler.slots import Partition
from kuntur.scheduler.state import State
from kuntur.scheduler.waiting import JobClass, turn_of

# In a large pool, one look takes in a part of the slots, and the next goes on from there.
SLOTS_PER_LOOK = 500
CHOICES_PER_LOOK = 32
# Work is counted in slots passed over. A pool that keeps asking for more gets it at this rate.
WORK_PER_SECOND = 50_000
WORK_AT_ONCE = 20_000
WORK_OF_A_TRY = 40
CLASSES_AT_ONCE = 100
PATIENCE_SECONDS = 86400  # Room is kept no longer, and then for as long not at all.


def next_wake(state: State) -> float:
    pool = state.matchmaker
    while pool.looks and not _is_wanted(*pool.looks[0]):
        heapq.heappop(pool.looks)
    half_rested = state.rested_at - WORK_AT_ONCE / 2 / WORK_PER_SECOND
    look = max(pool.looks[0][0], half_rested) if pool.looks else math.inf
    return min([look, *(handover.due for handover in pool.reservations.handovers.values())])


def _is_wanted(at: float, group: JobClass) -> bool:
    return group.size > 0 and group.look_at == at


def _spend(state: State, work: float) -> None:
    state.rested_at = max(state.rested_at, state.now) + work / WORK_PER_SECOND


def _is_tired(state: State) -> bool:
    return state.rested_at > state.now + WORK_AT_ONCE / WORK_PER_SECOND


def make_room(state: State) -> None:
    """Call this once all jobs that can start have started."""
    pool = state.matchmaker
    if pool.reservations.handovers:
        _review_handovers(state)
    if not pool.looks or pool.looks[0][0] > state.now or _is_tired(state):
        return
    due: list[JobClass] = []
    while pool.looks and pool.looks[0][0] <= state.now and len(due) < CLASSES_AT_ONCE:
        at, group = heapq.heappop(pool.looks)
        if _is_wanted(at, group):
            group.look_at = None
            due.append(group)
    line = sorted((_order(state, group), group) for group in due)
    while line and not _is_tired(state):
        _, group = heapq.heappop(line)
        job = group.first(pool.clusters)
        if _preempt(state, job, group):
            heapq.heappush(line, (_order(state, group), group))
            continue
        _reserve(state, job, group)
        _spend(state, WORK_OF_A_TRY)
        patience = group.since + state.site.sharing.reserve_after - state.now
        pause = state.site.periodic_seconds
        pool.look(group, state.now + (min(patience, pause) if patience > 0 else pause))
    for _, group in line:
        pool.look(group, state.now)


def _order(state: State, group: JobClass) -> tuple[tuple[float, ...], int]:
    account = group.account
    return account.standing(state.now, account.promised), group.turns[0]


def _review_handovers(state: State) -> None:
    """Plan again where retirement is over or may be needless, and where the heirs did not come."""
    pool = state.matchmaker
    for partition, handover in list(pool.reservations.handovers.items()):
        heirs, retiring = handover.heirs[:], handover.due < math.inf
        changed = handover.makeup != (len(heirs), len(partition.runs))
        if handover.victims and not (retiring and (changed or handover.due <= state.now)):
            continue
        for heir in heirs:
            pool.reservations.drop(heir)
        for heir in heirs if retiring else ():
            job = heir.group.first(pool.clusters)
            if plan := preemption.plan(state, job, partition):
                preemption.carry_out(state, job, plan)


def _some_partitions(state: State, group: JobClass, among: list[Partition]) -> Iterator[Partition]:
    count = min(len(among), SLOTS_PER_LOOK)
    _spend(state, count)
    for _ in range(count):
        group.look_from += 1
        yield among[group.look_from % len(among)]


def _preempt(state: State, job: Job, group: JobClass) -> bool:
    pool, sharing = state.matchmaker, state.site.sharing
    heirs = sum(not pool.reservations.is_for_large(one) for one in group.reservations)
    if not sharing.preempts or heirs >= group.size:
        return False
    rivals = _outranked(state, group) if sharing.preemption_requirements is not None else set()
    among = pool.offers.partitions if rivals else list(pool.offers.choosy)
    plans: list[preemption.Plan] = []
    for partition in _some_partitions(state, group, among):
        held = any(claim_of(other).account in rivals for other in partition.runs.values())
        emptying = rivals and partition in pool.reservations.handovers
        if held or emptying or _prefers(state, job, partition):
            _spend(state, WORK_OF_A_TRY)
            plans += filter(None, [preemption.plan(state, job, partition)])
        if len(plans) >= CHOICES_PER_LOOK:
            break
    if plans:
        preemption.carry_out(state, job, min(plans, key=lambda plan: plan.cost))
    return bool(plans)


def _prefers(state: State, job: Job, partition: Partition) -> bool:
    if partition not in state.matchmaker.offers.choosy:
        return False
    rank = state.matchmaker.placer.machine_rank
    mine = rank(job, partition)
    return any(mine > rank(other, partition) for other in partition.runs.values())


def _outranked(state: State, group: JobClass) -> set[str]:
    busy = [account for account in state.matchmaker.accounts.named.values() if account.jobs]
    _spend(state, len(busy))
    return {one.name for one in busy if preemption.outranks(state, group.account, one, 0, 0)}


def _reserve(state: State, job: Job, group: JobClass) -> None:
    """Keep room where a smaller job, which was behind this one, has started before it."""
    pool, sharing, now = state.matchmaker, state.site.sharing, state.now
    for kept in [one for one in group.reservations if pool.reservations.is_for_large(one)]:
        kept.job = job
        if now > kept.since + PATIENCE_SECONDS:
            group.since = now + PATIENCE_SECONDS
        if group.since > now or not pool.placer.claim_when_empty(job, kept.partition):
            pool.reservations.drop(kept)
    most = math.ceil(sharing.reserve_at_most * len(state.machines))
    enough = len(pool.reservations.for_large) >= most or len(group.reservations) >= group.size
    if enough or now < group.since + sharing.reserve_after:
        return
    choices = []
    for partition in _some_partitions(state, group, pool.offers.partitions):
        if claim := _overtaken_claim(state, job, partition):
            lacking = sum(
                max(1 - partition.free.amounts[kind] / n, 0)
                for kind, n in claim.amounts.items()
                if n
            )
            when = free_by(partition, claim, partition.runs.values(), now)
            choices.append(((when, lacking), Reservation(group, job, partition, claim, now)))
        if len(choices) >= CHOICES_PER_LOOK:
            break
    if choices:
        pool.reservations.keep_for_large(min(choices, key=lambda choice: choice[0])[1])


def _overtaken_claim(state: State, job: Job, partition: Partition) -> Claim | None:
    pool, group = state.matchmaker, job.place
    taken = partition in pool.reservations.for_large or partition in pool.reservations.handovers
    later = [one for one in partition.runs.values() if one.run and one.run.since >= group.since]
    if taken or not later or not partition.open:
        return None
    _spend(state, len(later))
    if not (later := [other for other in later if _is_behind(state, job, other)]):
        return None
    _spend(state, WORK_OF_A_TRY)
    if not (claim := pool.placer.claim_when_empty(job, partition)):
        return None
    allowances, account, free = pool.allowances, group.account, partition.free.amounts
    if allowances.shortage_when_idle(account, claim.limits, claim.weight, promises=True):
        return None
    short = allowances.shortage(account, claim.limits, claim.weight)
    for other in map(claim_of, later):
        if short:
            part = allowances.counts_in(other, short.of)
            if part and short.taken - part + short.wanted > short.size:
                return claim
        elif any(n > free[kind] + other.amounts.get(kind, 0) for kind, n in claim.amounts.items()):
            return claim
    return None


def _is_behind(state: State, job: Job, other: Job) -> bool:
    group, claim = job.place, claim_of(other)
    theirs = state.matchmaker.accounts.named[claim.account]
    if theirs is not group.account:
        return lead(group.account, group.cpus, theirs, claim.weight, state.now) > CLEAR_LEAD
    stalled = state.now >= group.last_start + state.site.sharing.reserve_after
    return stalled and not group.reservations and turn_of(other) > job.turn
