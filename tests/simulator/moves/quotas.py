"""The site limits how many jobs may be queued, and how many may run, and removes a user."""

from collections import Counter

from simulator.access import DEPARTED, ROOT
from simulator.kinds import ALWAYS, Kind, rule

quotas = Kind(
    "quotas",
    settings=("", "", "MAX_JOBS_RUNNING = 3", "MAX_JOBS_PER_OWNER = 12\nMAX_JOBS_SUBMITTED = 25"),
)


@quotas.move(0.1)
def a_departed_user_is_removed(sim):
    sim.ask(ROOT, "remove_user", {"name": DEPARTED})


@rule(ALWAYS)
def the_counts_for_limits_are_those_of_the_queue(sim):
    state, use, jobs = sim.state, sim.state.queue_use, Counter()
    for cluster in state.clusters.values():
        jobs[cluster.owner] += len(cluster.jobs)
    assert Counter({owner: one.jobs for owner, one in use.by_owner.items()}) == jobs
    assert use.total.jobs == jobs.total()
    assert set(use.total.clusters) == set(state.clusters.values())
    assert all(one in use.total.clusters for some in use.waiting.values() for one in some)
    charged = sum(len(account.jobs) for account in state.matchmaker.accounts.named.values())
    assert state.matchmaker.limits.running.in_use == charged
