"""Priorities change, jobs preempt each other and room is kept, with what must hold meanwhile."""

from collections import Counter

from simulator.moves import MOVES, move
from simulator.promises import ALWAYS, SOMETIMES, promise, queued
from simulator.world import USERS

from kuntur.classad import parse
from kuntur.scheduler.core import Scheduler
from kuntur.scheduler.why import stories
from kuntur.scheduler.why.survey import survey

MOVES["sharing"] = {}

SETTINGS = """
PRIORITY_HALFLIFE = 30
PREEMPTION_REQUIREMENTS = RemoteUserPrio > SubmitterUserPrio * 1.2
RESERVE_AFTER = 1
RESERVE_AT_MOST = 1
PERIODIC_EXPR_INTERVAL = 2
GROUP_NAMES = ana, ben
GROUP_QUOTA_ana = 4
GROUP_QUOTA_DYNAMIC_ben = 0.5
GROUP_ACCEPT_SURPLUS_ben = true
"""


def prepare(sim):
    sim.workers["large"].readvertise(MaxJobRetirementTime=3)


@move("sharing", 1)
def a_factor_is_set(sim):
    edit = {
        "action": "setfactor",
        "name": sim.rng.choice(USERS),
        "value": 10 ** sim.rng.randrange(4),
    }
    sim.access.ask("ana", "edit_account", edit)


@move("sharing", 0.5)
def a_machine_changes_its_mind(sim):
    rank = sim.rng.choice(("0", "TARGET.RequestCpus", 'TARGET.Owner == "cat"'))
    sim.workers["large"].readvertise(Rank=parse(rank))


@promise(ALWAYS)
def accounts_add_up(sim):
    if not sim.manager:
        return
    pool, in_use, promised, leaving = sim.state.matchmaker, Counter(), Counter(), Counter()
    for job in sim.state.runs.values():
        in_use[job.run.claim.account] += 0 if job.run.result else job.run.claim.weight
    kept = list(pool.reservations.for_large.values())
    for partition, handover in pool.reservations.handovers.items():
        kept += handover.heirs
        for job, claim in handover.victims.items():
            assert job in partition.runs.values()
            leaving[claim.account] += claim.weight
    assert set(kept) == {one for group in pool.classes.values() for one in group.reservations}
    for one in kept:
        assert len(one.group.reservations) <= one.group.size
        promised[one.group.account.name] += one.claim.weight
    for name, account in pool.accounts.named.items():
        counts = in_use[name], promised[name], leaving[name]
        assert (account.in_use, account.promised, account.leaving) == counts, name
    if "sharing" in sim.kinds:
        assert in_use["ana@pool"] <= 4, "a quota is exceeded"


def is_at_rest(sim):
    manager = sim.manager
    return (
        manager and not manager.engine.step_is_due and manager.loop.next_timer() > sim.now + 0.002
    )


@promise(ALWAYS)
def no_job_waits_beside_a_slot_that_would_take_it(sim):
    """The index of openings misses nothing, but for a reservation that comes to yield."""
    if not is_at_rest(sim):
        return
    pool = sim.state.matchmaker
    slots = [one for one in pool.offers.partitions if one not in pool.reservations.for_large]
    for group in pool.classes.values():
        job = group.first(pool.clusters)
        for one in slots:
            assert not one.open or pool.placer.offer(job, one)[1], f"{job} fits in {one.name}"


@promise(SOMETIMES)
def every_job_can_be_explained(sim):
    for job in queued(sim.state):
        why = stories.tell(sim.state, job, list(survey(sim.state, job)) if job.place else [])
        assert why["fix"] and (why["lines"][1:] or why["cause"] == "running"), why


@promise(SOMETIMES)
def a_restart_would_change_no_priority(sim):
    if is_at_rest(sim):
        stored = Scheduler(sim.state.site, sim.manager.store.load(), sim.now).state.matchmaker
        for name, account in sim.state.matchmaker.accounts.named.items():
            kept = stored.accounts.get(name, sim.now).priority(sim.now)
            assert abs(kept / account.priority(sim.now) - 1) < 1e-3, name
