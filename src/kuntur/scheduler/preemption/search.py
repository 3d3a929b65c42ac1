"""Searches the busy slots, to preempt or to reserve for jobs that find no free slot."""

import heapq
import math

from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.reservations import claim_of
from kuntur.scheduler.preemption import gang_reservation, starvation, victims
from kuntur.scheduler.preemption.work_budget import (
    CHOICES_PER_SEARCH,
    WORK_OF_A_TRY,
    budget_free_at,
    busy_accounts,
    is_over_budget,
    some_partitions,
    spend,
)
from kuntur.scheduler.state.state import State

AUTOCLUSTERS_AT_ONCE = 100  # Autoclusters that one step searches for.
MOST_PERIODS = 5  # Searches get rarer as an autocluster waits, down to one in so many periods.


def next_wake(state: State) -> float:
    matchmaker = state.matchmaker
    while matchmaker.busy_searches and not _is_wanted(*matchmaker.busy_searches[0]):
        heapq.heappop(matchmaker.busy_searches)
    search = (
        max(matchmaker.busy_searches[0][0], budget_free_at(state))
        if matchmaker.busy_searches
        else math.inf
    )
    return min(
        [search, *(preemption.due for preemption in matchmaker.reservations.preemptions.values())]
    )


def _is_wanted(at: float, autocluster: Autocluster) -> bool:
    """Whether an entry in the heap of searches is still current."""
    return autocluster.size > 0 and autocluster.busy_search_at == at


def run_searches(state: State) -> None:
    """Run the searches that are due. Call this once all jobs that can start have started."""
    matchmaker = state.matchmaker
    if matchmaker.is_behind:
        return
    if matchmaker.reservations.preemptions:
        _review_preemptions(state)
    if (
        not matchmaker.busy_searches
        or matchmaker.busy_searches[0][0] > state.now
        or is_over_budget(state)
    ):
        return
    due: list[Autocluster] = []
    while (
        matchmaker.busy_searches
        and matchmaker.busy_searches[0][0] <= state.now
        and len(due) < AUTOCLUSTERS_AT_ONCE
    ):
        at, autocluster = heapq.heappop(matchmaker.busy_searches)
        if _is_wanted(at, autocluster):
            autocluster.busy_search_at = None
            due.append(autocluster)
    heap = sorted((_order(state, autocluster), autocluster) for autocluster in due)
    while heap and not is_over_budget(state):
        _, autocluster = heapq.heappop(heap)
        job = autocluster.first(matchmaker.clusters)
        if not autocluster.is_parallel and _preempt(state, job, autocluster):
            heapq.heappush(heap, (_order(state, autocluster), autocluster))
            continue
        (gang_reservation if autocluster.is_parallel else starvation).reserve(
            state, job, autocluster
        )
        spend(state, WORK_OF_A_TRY)
        matchmaker.schedule_busy_search(autocluster, state.now + _pause(state, autocluster))
    for _, autocluster in heap:
        matchmaker.schedule_busy_search(autocluster, state.now)


def _pause(state: State, autocluster: Autocluster) -> float:
    """Return the seconds until the autocluster's next search."""
    period, waited = state.settings.periodic_seconds, state.now - autocluster.since
    pause = min(max(waited / 20, period), MOST_PERIODS * period)
    patience = state.settings.sharing.reserve_after - waited
    return min(patience, pause) if patience > 0 else pause


def _order(state: State, autocluster: Autocluster) -> tuple[tuple[float, ...], int]:
    account = autocluster.account
    return account.standing(state.now, account.reserved), autocluster.sort_keys[0]


def _review_preemptions(state: State) -> None:
    """Review the pending preemptions.

    Plan again where a retirement is over or may be needless. Drop a preemption whose victims have
    left but whose preempting jobs did not start.
    """
    matchmaker = state.matchmaker
    for partition, preemption in list(matchmaker.reservations.preemptions.items()):
        preemptors, retiring = preemption.preemptors[:], preemption.due < math.inf
        changed = preemption.counts != (len(preemptors), len(partition.runs))
        if preemption.victims and not (retiring and (changed or preemption.due <= state.now)):
            continue
        for preemptor in preemptors:
            matchmaker.reservations.drop(preemptor)
        for preemptor in preemptors if retiring else ():
            job = preemptor.autocluster.first(matchmaker.clusters)
            if plan := victims.plan(state, job, partition):
                victims.carry_out(state, job, plan)


def _preempt(state: State, job: Job, autocluster: Autocluster) -> bool:
    """Begin the cheapest preemption that is found for the job. Return whether there was one."""
    matchmaker, sharing = state.matchmaker, state.settings.sharing
    preemptors = sum(
        not matchmaker.reservations.is_for_large(one)
        for one in state.matchmaker.reservations.of(autocluster)
    )
    if not sharing.preempts or preemptors >= autocluster.size:
        return False
    competitors = (
        _outranked(state, autocluster) if sharing.preemption_requirements is not None else set()
    )
    among = matchmaker.summary.partitions if competitors else list(matchmaker.summary.ranking)
    plans: list[victims.Plan] = []
    for partition in some_partitions(state, autocluster, among):
        held = competitors and any(
            claim_of(one).account in competitors for one in partition.runs.values()
        )
        emptying = competitors and partition in matchmaker.reservations.preemptions
        if held or emptying or matchmaker.placer.prefers(autocluster, partition):
            spend(state, WORK_OF_A_TRY)
            plans += filter(None, [victims.plan(state, job, partition)])
        if len(plans) >= CHOICES_PER_SEARCH:
            break
    if plans:
        victims.carry_out(state, job, min(plans, key=lambda plan: plan.cost))
    return bool(plans)


def _outranked(state: State, autocluster: Autocluster) -> set[str]:
    """Return the accounts that may lose a run to the autocluster, if the run is small enough."""
    gain, loss = (0, 0) if state.matchmaker.summary.weighted else (autocluster.cpus, 1)
    return {
        other.name
        for other in busy_accounts(state)
        if victims.outranks(state, autocluster.account, other, gain, loss)
    }
