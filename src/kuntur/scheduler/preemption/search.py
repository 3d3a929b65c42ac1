"""For jobs that find no free slot: look among the running ones, to preempt or to reserve."""

import heapq
import math

from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.reservations import claim_of
from kuntur.scheduler.preemption import gang_reservation, starvation, victims
from kuntur.scheduler.preemption.work_budget import (
    CHOICES_PER_LOOK,
    WORK_OF_A_TRY,
    busy_accounts,
    is_tired,
    rested_at,
    some_partitions,
    spend,
)
from kuntur.scheduler.state.state import State

CLASSES_AT_ONCE = 100
MOST_PERIODS = 5  # The longer a class has waited, the less a minute changes.


def next_wake(state: State) -> float:
    pool = state.matchmaker
    while pool.looks and not _is_wanted(*pool.looks[0]):
        heapq.heappop(pool.looks)
    look = max(pool.looks[0][0], rested_at(state)) if pool.looks else math.inf
    return min([look, *(handover.due for handover in pool.reservations.handovers.values())])


def _is_wanted(at: float, group: Autocluster) -> bool:
    return group.size > 0 and group.look_at == at


def make_room(state: State) -> None:
    """Call this once all jobs that can start have started."""
    pool = state.matchmaker
    if pool.is_behind:
        return
    if pool.reservations.handovers:
        _review_handovers(state)
    if not pool.looks or pool.looks[0][0] > state.now or is_tired(state):
        return
    due: list[Autocluster] = []
    while pool.looks and pool.looks[0][0] <= state.now and len(due) < CLASSES_AT_ONCE:
        at, group = heapq.heappop(pool.looks)
        if _is_wanted(at, group):
            group.look_at = None
            due.append(group)
    line = sorted((_order(state, group), group) for group in due)
    while line and not is_tired(state):
        _, group = heapq.heappop(line)
        job = group.first(pool.clusters)
        if not group.is_parallel and _preempt(state, job, group):
            heapq.heappush(line, (_order(state, group), group))
            continue
        (gang_reservation if group.is_parallel else starvation).reserve(state, job, group)
        spend(state, WORK_OF_A_TRY)
        pool.look(group, state.now + _pause(state, group))
    for _, group in line:
        pool.look(group, state.now)


def _pause(state: State, group: Autocluster) -> float:
    period, waited = state.site.periodic_seconds, state.now - group.since
    pause = min(max(waited / 20, period), MOST_PERIODS * period)
    patience = state.site.sharing.reserve_after - waited
    return min(patience, pause) if patience > 0 else pause


def _order(state: State, group: Autocluster) -> tuple[tuple[float, ...], int]:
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
            if plan := victims.plan(state, job, partition):
                victims.carry_out(state, job, plan)


def _preempt(state: State, job: Job, group: Autocluster) -> bool:
    pool, sharing = state.matchmaker, state.site.sharing
    heirs = sum(not pool.reservations.is_for_large(one) for one in group.reservations)
    if not sharing.preempts or heirs >= group.size:
        return False
    rivals = _outranked(state, group) if sharing.preemption_requirements is not None else set()
    among = pool.offers.partitions if rivals else list(pool.offers.choosy)
    plans: list[victims.Plan] = []
    for partition in some_partitions(state, group, among):
        held = rivals and any(claim_of(one).account in rivals for one in partition.runs.values())
        emptying = rivals and partition in pool.reservations.handovers
        if held or emptying or pool.placer.prefers(group, partition):
            spend(state, WORK_OF_A_TRY)
            plans += filter(None, [victims.plan(state, job, partition)])
        if len(plans) >= CHOICES_PER_LOOK:
            break
    if plans:
        victims.carry_out(state, job, min(plans, key=lambda plan: plan.cost))
    return bool(plans)


def _outranked(state: State, group: Autocluster) -> set[str]:
    """The accounts that may lose a run to the class, if the run is small enough."""
    gain, loss = (0, 0) if state.matchmaker.offers.weighted else (group.cpus, 1)
    return {
        other.name
        for other in busy_accounts(state)
        if victims.outranks(state, group.account, other, gain, loss)
    }
