"""The provisioner's and the pilot's decisions, at time scales that real Slurm is too slow for."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from kuntur.model.provisioning import Occupancy
from kuntur.provision.deciding import JOIN_SECONDS, DecisionState, Snapshot, decide
from kuntur.provision.lifetime import Lifetime
from kuntur.provision.plan import Plan
from kuntur.provision.slurm import Allocation

STATES = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING", "COMPLETED", "FAILED", "A_NEW_ONE")


@given(st.lists(st.sampled_from(STATES)), st.integers(0, 30), st.integers(0, 50))
def test_it_asks_for_no_more_than_the_ceiling_and_the_demand_allow(states, ceiling, wanted):
    allocations = [Allocation(id, state) for id, state in enumerate(states)]
    steps = decide(DecisionState(wanted=wanted), Snapshot(0, 15, ceiling, wanted, allocations, {}))
    alive = len(states) - states.count("COMPLETED") - states.count("FAILED")
    assert steps.start <= min(wanted, max(ceiling - alive, 0))
    assert {states[id] for id in steps.withdraw} <= {"PENDING"}
    assert not (steps.start and steps.withdraw)
    assert steps.start or alive or not (ceiling and wanted)


def test_the_pause_after_a_failure_doubles_up_to_an_hour():
    memory, failed, tries = DecisionState(wanted=5), [], []
    for now in range(0, 12000, 15):
        if decide(memory, Snapshot(now, 15, 1, 5, failed, {})).start:
            tries.append(now)
            memory.watched.add(now)
            failed.append(Allocation(now, "FAILED", start=now))
    pauses = [later - earlier - 15 for earlier, later in pairwise(tries)]
    assert pauses == [30, 60, 120, 240, 480, 960, 1920, 3600, 3600]


def test_an_allocation_that_never_joins_is_cancelled_and_counts_as_a_failure():
    memory, silent = DecisionState(watched={7}), [Allocation(7, "RUNNING")]
    assert not decide(memory, Snapshot(JOIN_SECONDS, 15, 1, 1, silent, {})).cancel
    steps = decide(memory, Snapshot(JOIN_SECONDS + 1, 15, 1, 1, silent, {}))
    assert (steps.cancel, steps.failed, memory.failures) == ([7], silent, 1)


def test_a_pilot_that_is_cut_off_waits_out_its_jobs_lease_but_not_its_own_end():
    names = dict.fromkeys(("name", "partition", "directory", "job_name"), "main")
    plan = Plan(**names, cpus=1, memory=1, seconds=9000, drain=1800, idle=300, interval=15)
    busy = Occupancy(runs=1, idle_seconds=0, lease_seconds=2400)
    lifetime = Lifetime(plan, 9000, 0)
    assert [lifetime.next(now, None).kind for now in (300, 301)] == ["stay", "fail"]
    lifetime.next(1000, busy)
    assert [lifetime.next(now, None).kind for now in (3400, 3401)] == ["stay", "fail"]
    assert [lifetime.next(now, busy).kind for now in (7199, 7200)] == ["stay", "drain"]
    assert [lifetime.next(now, None).kind for now in (8399, 8400)] == ["stay", "leave"]
