"""Choosy jobs on machines that keep changing, and a small pool that has to act like a large one."""

import re
from unittest.mock import patch

from simulator.kinds import AT_A_START, Kind, rule

from kuntur.classad import parse
from kuntur.manager.operations import queries
from kuntur.manager.server import usage_batching
from kuntur.scheduler import core
from kuntur.scheduler.jobs import item_tables
from kuntur.scheduler.jobs import ranges as stretching
from kuntur.scheduler.matching import gang_placement, matchmaker
from kuntur.scheduler.matching.index import candidate_filter, free_slots
from kuntur.scheduler.preemption import search, work_budget
from kuntur.scheduler.state import state
from kuntur.store import store

# Each bounds the work of one step or the size of a cache, and only a large pool would meet it.
BOUNDS = (
    (core, "MAX_REVIEWS_PER_STEP", 4),
    (core, "REVIEWS_AT_ONCE", 3),
    (matchmaker, "MATCHES_PER_STEP", 2),
    (matchmaker, "RETRIES_PER_STEP", 1),
    (search, "AUTOCLUSTERS_AT_ONCE", 2),
    (work_budget, "SLOTS_PER_SEARCH", 1),
    (work_budget, "WORK_AT_ONCE", 100),
    (gang_placement, "CHEAP_TRIES", 2),
    (item_tables, "LONG", 2),
    (free_slots, "COLUMNS_KEPT", 1),
    (candidate_filter, "MAX_SHARED", 1),
    (state, "SPARE_TIMERS", 1),
    (stretching, "LONGEST", 8),
    (usage_batching, "FEW_RUNS", 1),
    (queries, "PAGE_BYTES", 2000),
    (queries, "HISTORY_PER_READ", 8),
    (store, "ROWS_PER_LOAD", 3),
    (store, "RANGES_PER_READ", 1),
)
TRAITS = {
    "Speed": ("1", "2", "3", "undefined", "Cpus", "TARGET.RequestCpus"),
    "Colour": ('"red"', '"blue"', "undefined"),
    "Start": ("true", "true", 'TARGET.Owner != "ben" || Speed > 1', "TARGET.RequestCpus < Speed"),
}
PLAIN = {"Speed": 2, "Colour": "red", "Start": True}  # Every job here runs on such a machine.

tight = Kind("tight bounds", disturbs=False)
choosy = Kind(
    "choosy jobs",
    jobs=(
        "requirements = Speed >= 2\nqueue 2",
        'requirements = Speed < 3 && Colour =!= "blue"\nrank = Speed\nqueue 3',
        'requirements = (Colour == "red" && Speed > 1) || (Speed > 2 && Cpus > 1)\nqueue 2',
        "+Least = $(n)\nrequirements = Speed >= Least\nrank = -Memory\nqueue n in 1 2 2 1",
        'requirements = regexp("^r", Colour)\nqueue',
        "arguments = $(word)\nrequest_cpus = 2\nqueue word in a b c d e f g h",
    ),
    disturbs=False,
)


@tight.prepares
def bounds_are_lowered(sim):
    for module, name, bound in BOUNDS:
        if sim.rng.random() < 0.6:
            sim.patches.enter_context(patch.object(module, name, bound))
    sim.restart_manager()


@choosy.prepares
def more_machines_join(sim):
    for name in ("red", "blue"):
        sim.add_machine(name, cpus=2, Speed="2", Colour=f'"{name}"')


@choosy.move(2.5)
def a_machines_trait_changes(sim):
    trait = sim.rng.choice(list(TRAITS))
    worker = sim.workers[sim.rng.choice(("red", "blue", "small"))]
    worker.readvertise(**{trait: parse(sim.rng.choice(TRAITS[trait]))})


@choosy.calms
def machines_become_plain(sim):
    if sim.now == sim.calm_since or sim.rng.random() < 0.1:
        for name in ("red", "small"):
            sim.workers[name].readvertise(**PLAIN)


@rule(AT_A_START)
def a_job_runs_only_on_the_machine_that_it_names(sim, run):
    named = re.search(r'Machine == "(\w+)"', run.ad["Requirements"])
    assert not named or named[1] == run.worker.name, run.job
