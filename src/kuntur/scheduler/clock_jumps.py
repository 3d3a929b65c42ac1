"""When the date is set, no time has passed: no lease may end for it, and no wait grow longer."""

import math

from kuntur.scheduler.fleet import black_holes
from kuntur.scheduler.jobs.job import number
from kuntur.scheduler.state.state import State

# The dates from which a run's limits are counted.
STARTS = ("JobCurrentStartDate", "JobCurrentStartExecutingDate", "LastSuspensionTime")


def follow(state: State, seconds: float) -> None:
    """`state.now` has jumped. What waits for a date, as a deferred job does, is left alone."""
    for machine in state.machines.values():
        machine.heard += seconds
    state.next_lease_check = state.rested_at = state.now
    _move_runs(state, seconds)
    _move_waits(state, seconds)
    if seconds < 0:
        for cluster in state.clusters.values():
            state.to_review += (job for job in cluster.jobs.values() if job.wake_at)


def _move_runs(state: State, seconds: float) -> None:
    for job in state.runs.values():
        assert job.run
        job.run.since += seconds
        state.save(job)
        for name in STARTS if job.whole is job and job.own else ():
            if date := number(job, name.lower()):
                state.set(job, **{name: int(date) + round(seconds)})


def _move_waits(state: State, seconds: float) -> None:
    pool, fleet = state.matchmaker, state.fleet
    for account in pool.accounts.named.values():
        account.past.at += seconds
        pool.accounts.change(account, state.now)
    for group in pool.classes.values():
        group.since += seconds
        group.last_start += seconds
        group.search_at = 0
    for kept in pool.reservations.for_large.values():
        kept.since += seconds
    for handover in pool.reservations.handovers.values():
        handover.due += seconds
    for waking in fleet.waking.values():
        waking.since += seconds
    streaks = (failure for streak in fleet.streaks.values() for failure in streak)
    for failure in {one.run: one for one in (*streaks, *fleet.undecided.values())}.values():
        failure.at += seconds
    for by_machine in fleet.tallies.values():
        for tally in by_machine.values():
            tally.failed_at += seconds
    fleet.next_decision += seconds
    for name, rest in list(state.ledger[black_holes.REST].items()):
        state.ledger.put(black_holes.REST, name, rest | {"until": rest["until"] + seconds})
    state.truces = {parties: end + seconds for parties, end in state.truces.items()}
    fleet.woken = {name: end + seconds for name, end in fleet.woken.items()}
    fleet.emptying = dict.fromkeys(fleet.emptying, 0)
    fleet.last_sleep_look = fleet.next_rest_look = -math.inf
    pool.retry_at += seconds
    pool.try_all_again()
