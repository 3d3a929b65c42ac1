"""Keeps room for a parallel job that has waited, on as many machines as it needs.

One job at a time has room kept, and for all of its nodes. So no two can hold what the other lacks.
"""

from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.slots import Partition
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.gang_placement import GangPlacement, is_ready
from kuntur.scheduler.matching.reservations import Reservation
from kuntur.scheduler.preemption.starvation import PATIENCE_SECONDS
from kuntur.scheduler.preemption.work_budget import WORK_OF_A_TRY, spend
from kuntur.scheduler.state.state import State


def reserve(state: State, job: Job, group: Autocluster) -> None:
    pool, sharing, now = state.matchmaker, state.site.sharing, state.now
    reservations = pool.reservations
    since = min((kept.since for kept in group.reservations), default=now)
    if now > since + PATIENCE_SECONDS:
        group.since = now + PATIENCE_SECONDS
    before = {kept.partition: kept for kept in group.reservations}
    due = sharing.reserve_at_most and now >= group.since + sharing.reserve_after
    seating = _plan(state, job, group) if due and is_ready(job) else None
    shares = seating.shares if seating else {}
    for kept in list(reservations.for_large.values()) if shares else before.values():
        if kept.group.is_parallel or kept.partition in shares:
            reservations.drop(kept)
    stake = sum(claim.weight for claim in shares.values())
    for partition, claim in shares.items():
        kept = Reservation(group, partition, claim, now)
        kept.stake, kept.since = stake, before[partition].since if partition in before else now
        reservations.keep_for_large(kept)


def _plan(state: State, job: Job, group: Autocluster) -> GangPlacement | None:
    """Room that is kept for another job is taken over only if that job is the younger."""
    pool = state.matchmaker
    large = pool.reservations.for_large
    older = {
        partition: kept
        for partition, kept in large.items()
        if kept.group is not group and kept.group.first(pool.clusters).cluster.id <= job.cluster.id
    }
    if any(kept.group.is_parallel for kept in older.values()):
        return None

    def is_to_be_had(one: Partition) -> bool:
        return one.open and one not in older and one not in pool.reservations.handovers

    seating = GangPlacement(pool, job, group.account.name)
    found = seating.once_empty(list(filter(is_to_be_had, pool.offers.partitions)))
    spend(state, WORK_OF_A_TRY + seating.tries)
    if not found:
        return None
    # What is promised to other jobs counts, or each could wait for the other's part of a quota.
    total, own = seating.total, [kept.claim for kept in group.reservations]
    weight = total.weight - sum(claim.weight for claim in own)
    limits = {
        name: wanted - sum(claim.limits.get(name, 0) for claim in own)
        for name, wanted in total.limits.items()
    }
    short = pool.allowances.shortage_when_idle(group.account, limits, weight, promises=True)
    return None if short else seating
