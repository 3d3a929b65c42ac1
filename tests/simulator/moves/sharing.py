"""Priorities change, jobs preempt each other and reserve capacity, and what must hold then."""

from collections import Counter

from simulator.access import ROOT
from simulator.kinds import ALWAYS, Kind, rule
from simulator.moves.life import submit
from simulator.world import USERS

from kuntur.classad import parse

SETTINGS = """
    PRIORITY_HALFLIFE = 30
    RESERVE_AFTER = 1
    RESERVE_AT_MOST = 1
    PERIODIC_EXPR_INTERVAL = 2
"""
PREEMPTION = "PREEMPTION_REQUIREMENTS = RemoteUserPrio > SubmitterUserPrio * 1.2\n"
GROUPS = """
    GROUP_NAMES = ana, ben, ben.lab
    GROUP_QUOTA_ana = 4
    NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = true
    GROUP_QUOTA_DYNAMIC_ben = 0.5
    GROUP_QUOTA_DYNAMIC_ben.lab = 0.5
    GROUP_ACCEPT_SURPLUS_ben = true
    GROUP_ACCEPT_SURPLUS_ben.lab = true
"""
EDITS = (
    *(("setfactor", factor) for factor in (1, 10, 100, 1000)),
    *(("setprio", 20), ("setfloor", 2), ("setceiling", 4), ("setceiling", -1)),
    *(("resetusage", 0), ("resetall", 0), ("delete", 0)),
)
MINDS = (
    *({"Rank": rank} for rank in ("0", "TARGET.RequestCpus", 'TARGET.Owner == "cat"')),
    *({"SlotWeight": weight} for weight in ("Cpus", "Cpus / 2.0")),
    *({"Start": start} for start in ("true", "time() % 10 < 7")),
)

sharing = Kind(
    "sharing",
    jobs=(
        "queue 6",
        "request_cpus = 4\nqueue",
        "allowed_job_duration = 1000000\nqueue 3",
        "nice_user = true\nqueue 2",
        "accounting_group = ben.lab\nrank = Memory\nqueue 3",
        "concurrency_limits = solver:2\nqueue",
    ),
    settings=(
        *(SETTINGS + more for more in ("", PREEMPTION, GROUPS, PREEMPTION + GROUPS)),
        f"{SETTINGS}{PREEMPTION}{GROUPS}NEGOTIATOR_POST_JOB_RANK = -Cpus",
    ),
)


@sharing.prepares
def jobs_may_retire(sim):
    sim.workers["large"].readvertise(MaxJobRetirementTime=3)
    for description in sharing.jobs[:2]:
        submit(sim, description)


@sharing.move(1.2)
def an_account_is_edited(sim):
    action, value = sim.rng.choice(EDITS)
    name = f"{sim.rng.choice(USERS)}@pool"
    sim.ask(ROOT, "edit_account", {"action": action, "name": name, "value": value})


@sharing.move(0.7)
def a_machine_changes_its_mind(sim):
    sim.workers["large"].readvertise(**{k: parse(v) for k, v in sim.rng.choice(MINDS).items()})


@rule(ALWAYS)
def accounts_add_up(sim):
    pool, in_use, reserved, leaving = sim.state.matchmaker, Counter(), Counter(), Counter()
    for job in sim.state.runs.values():
        if not (job.run.result or job.run.gang or job.run.is_prefetched):
            in_use[job.run.claim.account] += job.run.claim.weight
    kept = list(pool.reservations.for_large.values())
    for partition, handover in pool.reservations.preemptions.items():
        kept += handover.preemptors
        for job, claim in handover.victims.items():
            assert job in partition.runs.values()
            leaving[claim.account] += claim.weight
    assert set(kept) == {
        one for group in pool.autoclusters.values() for one in pool.reservations.of(group)
    }
    for one in kept:
        assert (
            one.autocluster.is_parallel
            or len(pool.reservations.of(one.autocluster)) <= one.autocluster.size
        )
        reserved[one.autocluster.account.name] += one.claim.weight
    for name, account in pool.accounts.named.items():
        counts = in_use[name], reserved[name], leaving[name]
        assert (account.in_use, account.reserved, account.leaving) == counts, name
    if GROUPS in sim.settings.get("sharing", "") and "site" not in sim.kinds:
        assert in_use["ana@pool"] <= 4, "a quota is exceeded"


def is_at_rest(sim):
    return not sim.manager.engine.step_is_due and sim.manager.loop.next_timer() > sim.now + 0.002


@rule(ALWAYS)
def no_job_waits_beside_a_slot_that_would_take_it(sim):
    """The index of openings misses nothing, but for what is tried on a timer."""
    if sim.rng.random() < 0.75 or not is_at_rest(sim) or sim.manager.engine.scheduler.closed:
        return
    pool = sim.state.matchmaker
    later = (pool.reservations.for_large, pool.summary.timed)
    slots = [one for one in pool.summary.partitions if not any(one in some for some in later)]
    for group in (group for group in pool.autoclusters.values() if not group.reads_clock):
        job = group.first(pool.clusters)
        for one in slots:
            assert not one.open or pool.placer.offer(job, one)[1], f"{job} fits in {one.name}"
