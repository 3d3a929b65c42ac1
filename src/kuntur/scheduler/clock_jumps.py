"""Corrects timers when the system clock is set, so that no lease expires and no wait grows."""

import math

from kuntur.classad.lookup import number
from kuntur.scheduler.fleet import black_holes
from kuntur.scheduler.state.state import State

# The dates from which a run's limits are counted.
STARTS = ("JobCurrentStartDate", "JobCurrentStartExecutingDate", "LastSuspensionTime")


def follow(state: State, seconds: float) -> None:
    """Shift timers after `state.now` has jumped by `seconds`. Dates such as deferral_time stay."""
    for machine in state.machines.values():
        machine.heard += seconds
    state.next_lease_check = state.budget_free_at = state.now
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
    """Shift the start or the end of each wait by `seconds`, so that its length stays the same."""
    matchmaker, fleet = state.matchmaker, state.fleet
    for account in matchmaker.accounts.named.values():
        account.record.at += seconds
        matchmaker.accounts.change(account, state.now)
    for autocluster in matchmaker.autoclusters.values():
        autocluster.since += seconds
        autocluster.last_start += seconds
        autocluster.search_at = 0
    for kept in matchmaker.reservations.for_large.values():
        kept.since += seconds
    for preemption in matchmaker.reservations.preemptions.values():
        preemption.due += seconds
    for waking in fleet.waking.values():
        waking.since += seconds
    streaks = (failure for streak in fleet.streaks.values() for failure in streak)
    for failure in {one.run: one for one in (*streaks, *fleet.undecided.values())}.values():
        failure.at += seconds
    for by_machine in fleet.tallies.values():
        for tally in by_machine.values():
            tally.failed_at += seconds
    fleet.next_decision += seconds
    for name, entry in list(state.kv_table[black_holes.QUARANTINE].items()):
        state.kv_table.put(
            black_holes.QUARANTINE, name, entry | {"until": entry["until"] + seconds}
        )
    state.cooldowns = {pair: end + seconds for pair, end in state.cooldowns.items()}
    fleet.woken = {name: end + seconds for name, end in fleet.woken.items()}
    fleet.emptying = dict.fromkeys(fleet.emptying, 0)
    fleet.last_sleep_check = fleet.next_quarantine_check = -math.inf
    matchmaker.retry_at += seconds
    matchmaker.try_all_again()
