"""Prevents starvation: reserves capacity for a large job that smaller jobs have overtaken."""

import math

from kuntur.model.records import Claim
from kuntur.scheduler.fairshare.accounts import Account, competing_groups, lead
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Partition
from kuntur.scheduler.matching.autoclusters import Autocluster, sort_key_of
from kuntur.scheduler.matching.reservations import CLEAR_LEAD, Reservation, claim_of, free_by
from kuntur.scheduler.preemption.work_budget import (
    CHOICES_PER_SEARCH,
    WORK_OF_A_TRY,
    busy_accounts,
    some_partitions,
    spend,
)
from kuntur.scheduler.state.state import State

PATIENCE_SECONDS = 86400  # The longest reservation, and also the pause after one that expires.


def reserve(state: State, job: Job, autocluster: Autocluster) -> None:
    """Reserve one more partition for the autocluster, if it has waited long enough."""
    matchmaker, sharing, now = state.matchmaker, state.settings.sharing, state.now
    _review(state, job, autocluster)
    most = math.ceil(sharing.reserve_at_most * len(state.machines))
    enough = (
        len(matchmaker.reservations.for_large) >= most
        or len(matchmaker.reservations.of(autocluster)) >= autocluster.size
    )
    if enough or now < autocluster.since + sharing.reserve_after:
        return
    if choices := _choices(state, job, autocluster):
        matchmaker.reservations.reserve_for_large(min(choices, key=lambda one: _distance(one, now)))


def _review(state: State, job: Job, autocluster: Autocluster) -> None:
    """Drop the autocluster's reservations that have expired, or where the job no longer fits."""
    matchmaker = state.matchmaker
    for kept in [
        one
        for one in matchmaker.reservations.of(autocluster)
        if matchmaker.reservations.is_for_large(one)
    ]:
        if state.now > kept.since + PATIENCE_SECONDS:
            autocluster.since = state.now + PATIENCE_SECONDS
        if autocluster.since > state.now or not matchmaker.placer.claim_when_empty(
            job, kept.partition
        ):
            matchmaker.reservations.drop(kept)


def _distance(choice: Reservation, now: float) -> tuple[float, float]:
    """Return a sort key: when the claim is sure to fit, and then how much it still lacks."""
    partition, claim = choice.partition, choice.claim
    free = partition.free.amounts
    lacking = sum(max(1 - free[kind] / n, 0) for kind, n in claim.amounts.items() if n)
    return free_by(partition, claim, partition.runs.values(), now), lacking


def _is_ahead(autocluster: Autocluster, other: Account, now: float) -> bool:
    """Whether fair share puts the autocluster ahead of another account.

    A job that is larger than its user's share can get that share only on average, by taking turns.
    """
    mine = autocluster.account
    if lead(mine, autocluster.cpus, other, 1, now) > CLEAR_LEAD:
        return True
    if mine.in_use or mine.reserved or competing_groups(mine, other):
        return False
    return mine.lasting_load(now) < other.lasting_load(now)


def _choices(state: State, job: Job, autocluster: Autocluster) -> list[Reservation]:
    """Return possible reservations, on partitions where a smaller job has overtaken this one."""
    matchmaker, now, mine = state.matchmaker, state.now, autocluster.account
    others = (one for one in busy_accounts(state) if one is not mine)
    behind = {one.name for one in others if _is_ahead(autocluster, one, now)}
    stalled = (
        not matchmaker.reservations.of(autocluster)
        and now >= autocluster.last_start + state.settings.sharing.reserve_after
    )

    def has_passed(other: Job) -> bool:
        assert other.run
        account = other.run.claim.account
        own = stalled and account == mine.name and sort_key_of(other) > job.sort_key
        return other.run.since >= autocluster.since and (own or account in behind)

    choices: list[Reservation] = []
    claim = None  # Nearly always the same everywhere, so the last one saves most tries.
    for one in some_partitions(
        state, autocluster, matchmaker.summary.partitions if behind or stalled else []
    ):
        if (
            one in matchmaker.reservations.for_large
            or one in matchmaker.reservations.preemptions
            or not one.open
        ):
            continue
        spend(state, len(one.runs))
        passed = [claim_of(other) for other in one.runs.values() if has_passed(other)]
        if not passed or (claim and not _is_larger(state, autocluster, claim, one, passed)):
            continue
        spend(state, WORK_OF_A_TRY)
        if found := matchmaker.placer.claim_when_empty(job, one):
            claim = None if one.static else found
            if _is_larger(state, autocluster, found, one, passed):
                choices.append(Reservation(autocluster, one, found, now))
        if len(choices) >= CHOICES_PER_SEARCH:
            break
    return choices


def _is_larger(
    state: State, autocluster: Autocluster, claim: Claim, partition: Partition, passed: list[Claim]
) -> bool:
    """Whether the claim is too large to have started in place of a job that overtook it."""
    pool_limits, account, free = (
        state.matchmaker.limits,
        autocluster.account,
        partition.free.amounts,
    )
    if pool_limits.shortage_when_idle(account, claim.limits, claim.weight, with_reserved=True):
        return False
    if short := pool_limits.shortage(account, claim.limits, claim.weight):
        parts = (pool_limits.counts_in(other, short.of) for other in passed)
        return any(0 < part < short.taken + short.wanted - short.size for part in parts)
    return any(
        amount > free.get(kind, 0) + other.amounts.get(kind, 0)
        for other in passed
        for kind, amount in claim.amounts.items()
    )
