"""Reserves capacity for a parallel job that has waited, on as many machines as it needs.

Only one parallel job has reservations at a time, and for all of its nodes. So two jobs cannot
deadlock, each holding what the other lacks.
"""

from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Partition
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.gang_placement import GangPlacement, is_ready
from kuntur.scheduler.matching.reservations import Reservation
from kuntur.scheduler.preemption.starvation import PATIENCE_SECONDS
from kuntur.scheduler.preemption.work_budget import WORK_OF_A_TRY, spend
from kuntur.scheduler.state.state import State


def reserve(state: State, job: Job, autocluster: Autocluster) -> None:
    """Make, renew or drop the reservations of a parallel job."""
    matchmaker, sharing, now = state.matchmaker, state.settings.sharing, state.now
    reservations = matchmaker.reservations
    since = min((kept.since for kept in matchmaker.reservations.of(autocluster)), default=now)
    if now > since + PATIENCE_SECONDS:
        autocluster.since = now + PATIENCE_SECONDS
    before = {kept.partition: kept for kept in matchmaker.reservations.of(autocluster)}
    due = sharing.reserve_at_most and now >= autocluster.since + sharing.reserve_after
    gang = _plan(state, job, autocluster) if due and is_ready(job) else None
    shares = gang.shares if gang else {}
    for kept in list(reservations.for_large.values()) if shares else before.values():
        if kept.autocluster.is_parallel or kept.partition in shares:
            reservations.drop(kept)
    stake = sum(claim.weight for claim in shares.values())
    for partition, claim in shares.items():
        kept = Reservation(autocluster, partition, claim, now)
        kept.stake, kept.since = stake, before[partition].since if partition in before else now
        reservations.reserve_for_large(kept)


def _plan(state: State, job: Job, autocluster: Autocluster) -> GangPlacement | None:
    """Choose the partitions to reserve. Another job loses its reservation only if it is newer."""
    matchmaker = state.matchmaker
    large = matchmaker.reservations.for_large
    older = {
        partition: kept
        for partition, kept in large.items()
        if kept.autocluster is not autocluster
        and kept.autocluster.first(matchmaker.clusters).cluster.id <= job.cluster.id
    }
    if any(kept.autocluster.is_parallel for kept in older.values()):
        return None

    def is_to_be_had(one: Partition) -> bool:
        return one.open and one not in older and one not in matchmaker.reservations.preemptions

    gang = GangPlacement(matchmaker.placer, job, autocluster.account.name)
    found = gang.once_empty(list(filter(is_to_be_had, matchmaker.summary.partitions)))
    spend(state, WORK_OF_A_TRY + gang.tries)
    if not found:
        return None
    # Other jobs' reservations count, or each could wait for the other's part of a quota.
    total, own = gang.total, [kept.claim for kept in matchmaker.reservations.of(autocluster)]
    weight = total.weight - sum(claim.weight for claim in own)
    limits = {
        name: wanted - sum(claim.limits.get(name, 0) for claim in own)
        for name, wanted in total.limits.items()
    }
    short = matchmaker.limits.shortage_when_idle(
        autocluster.account, limits, weight, with_reserved=True
    )
    return None if short else gang
