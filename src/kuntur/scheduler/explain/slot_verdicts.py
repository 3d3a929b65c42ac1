"""Finds, for each slot, why a job does not start on it."""

from collections.abc import Iterator
from typing import NamedTuple

from kuntur.classad import Expr, conjuncts, evaluate, is_true
from kuntur.classad.lookup import all_reads
from kuntur.model.api import Cause
from kuntur.scheduler.fairshare.accounts import account_name
from kuntur.scheduler.fairshare.limits import LimitExceeded
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Closed, Partition
from kuntur.scheduler.matching.fit import Fit, Obstacle, OverUserCap, Reason
from kuntur.scheduler.matching.reservations import Reserved
from kuntur.scheduler.state.state import State

CLOCKS = {"clockmin", "clockday"}


class Verdict(NamedTuple):
    """Why a job does not start on one slot, or that it is about to."""

    partition: Partition
    cause: Cause  # "no_machine" if it would not do even when empty.
    reason: Reason | None = None
    obstacles: tuple[Obstacle, ...] = ()


def survey(state: State, job: Job) -> Iterator[Verdict]:
    """Yield a verdict for each slot. The pool may change between two verdicts."""
    for partition in list(candidates(state)):
        yield when_empty(state, job, partition) or _now(state, job, partition)


def candidates(state: State) -> Iterator[Partition]:
    """Return the slots to consider. Closed ones are included, since they may open again."""
    return (
        one
        for one in state.matchmaker.summary.partitions
        if Closed.SUBMIT not in one.machine.closed_reasons
    )


def when_empty(state: State, job: Job, partition: Partition) -> Verdict | None:
    """Return what would stop the job if nothing ran and the machine's owner were away."""
    matchmaker = state.matchmaker
    fit, reason = matchmaker.placer.fit(job, partition.whole)
    if not reason:
        account = matchmaker.accounts.get(account_name(job, state.settings.uid_domain), state.now)
        short = matchmaker.limits.shortage_when_idle(account, fit.claim.limits, fit.claim.weight)
        return Verdict(partition, "too_large", short) if short else None
    obstacles = tuple(Fit(job, partition.whole, state.now, state.rng).obstacles())
    if not obstacles and fit.avoidance():
        return Verdict(partition, "closed", reason)
    if obstacles == (("start", ""),) and _start_depends_on_time(state, job, partition):
        return Verdict(partition, "hours", reason)
    return Verdict(partition, "no_machine", reason, obstacles)


def unmet_start(state: State, job: Job, partition: Partition) -> list[Expr]:
    start, slot = partition.ad.lookup("start"), partition.whole
    clauses = conjuncts(start) if isinstance(start, Expr) else []
    return [one for one in clauses if not is_true(evaluate(one, slot, job, now=state.now))]


def _start_depends_on_time(state: State, job: Job, partition: Partition) -> bool:
    """Whether all the clauses of START that reject the job depend on the time."""

    def is_timed(clause: Expr) -> bool:
        read, clock = all_reads(partition.whole, clause.references)
        return clause.reads_clock or clock or not read.isdisjoint(CLOCKS)

    unmet = unmet_start(state, job, partition)
    return bool(unmet) and all(map(is_timed, unmet))


def _now(state: State, job: Job, partition: Partition) -> Verdict:
    placer, machine = state.matchmaker.placer, partition.machine
    if closed := partition.why_closed():
        is_out = machine.closed_reasons or not machine.usable or partition.is_excluded
        cause: Cause = "closed" if is_out else "owner"
        return Verdict(partition, cause, lambda: closed)
    _, reason = placer.offer(job, partition) if job.autocluster else placer.fit(job, partition.free)
    match reason:
        case None:
            return Verdict(partition, "starting")
        case LimitExceeded():
            return Verdict(partition, "limit" if isinstance(reason.of, str) else "quota", reason)
        case Reserved():
            return Verdict(partition, "kept", reason)
        case OverUserCap():
            return Verdict(partition, "user_cap", reason)
    if partition.is_backfill and machine.runs:  # Jobs in any slot take its resources.
        return Verdict(partition, "busy", reason)
    # It fits the ideal slot. Only the owner's typing and load tell that from an empty one.
    if refusal := placer.when_empty(job, partition)[1]:
        return Verdict(partition, "owner", refusal)
    return Verdict(partition, "busy", reason)
