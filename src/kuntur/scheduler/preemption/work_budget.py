"""Bounds on the search among running jobs, which must not slow the start of any job."""

from collections.abc import Iterator

from kuntur.scheduler.fairshare.accounts import Account
from kuntur.scheduler.machines.machine import Partition
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.state.state import State

# In a large pool, one search covers a part of the slots, and the next continues from there.
SLOTS_PER_SEARCH = 500
CHOICES_PER_SEARCH = 32
# Work is counted in slots visited. A pool that keeps asking for more gets it at this rate.
WORK_PER_SECOND = 20_000
WORK_AT_ONCE = 20_000
WORK_OF_A_TRY = 40


def spend(state: State, work: float) -> None:
    """Charge work to the budget."""
    state.budget_free_at = max(state.budget_free_at, state.now) + work / WORK_PER_SECOND


def is_over_budget(state: State) -> bool:
    return state.budget_free_at > state.now + WORK_AT_ONCE / WORK_PER_SECOND


def budget_free_at(state: State) -> float:
    """Return the time at which the budget allows searching again."""
    return state.budget_free_at - 0.9 * WORK_AT_ONCE / WORK_PER_SECOND


def busy_accounts(state: State) -> list[Account]:
    busy = [account for account in state.matchmaker.accounts.named.values() if account.jobs]
    spend(state, 2 * len(busy))
    return busy


def some_partitions(
    state: State, autocluster: Autocluster, among: list[Partition]
) -> Iterator[Partition]:
    """Yield the next batch of partitions that have runs and may be large enough for the jobs."""
    count = min(len(among), SLOTS_PER_SEARCH)
    spend(state, count)
    for _ in range(count):
        autocluster.busy_search_from += 1
        one = among[autocluster.busy_search_from % len(among)]
        whole = one.whole.amounts
        if one.runs and whole["cpus"] >= autocluster.cpus and whole["memory"] >= autocluster.memory:
            yield one
