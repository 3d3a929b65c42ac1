"""Backfill slots, and NEGOTIATOR_SLOT_CONSTRAINT."""

from hypothesis import given
from hypothesis import strategies as st
from simulator.desktops import Desktop

from kuntur.model.codes import Status
from kuntur.scheduler.machines.backfill import Use, conflicts

SLOTS = """
use FEATURE : PartitionableSlot(1)
use FEATURE : PartitionableSlot(2)
SLOT_TYPE_2_BACKFILL = true
"""
APART = SLOTS + "START = (BackfillSlot ?: false) == (TARGET.Filler ?: false)\n"
FILLER = "+Filler = true\n"


def why(world, job):
    return world.call("why", {"select": {"ids": [job]}, "analyze": False})


def test_a_backfill_slot_offers_only_what_is_unused(world):
    Desktop(world, SLOTS)
    world.submit("request_cpus = 3\nqueue 2")
    assert set(world.running()) == {"1.0"}
    slots = world.slots("Cpus", "BackfillSlot")
    assert (slots["slot1_1@node"][0], slots["slot2@node"]) == (3, (1, True))
    world.finish("1.0")
    world.finish("1.1")
    assert world.slots("Cpus") == {"slot1@node": 4, "slot2@node": 4}


def test_a_primary_job_evicts_no_more_backfill_jobs_than_it_must(world):
    Desktop(world, APART)
    world.submit(FILLER + "queue 4")
    world.restart_manager()
    world.submit("request_cpus = 2\nqueue")
    world.wait(10)
    assert set(world.running()) == {"1.0", "1.1", "2.0"}
    assert "primary slot needs its Cpus" in world.events["1.3"][-1].details["Reason"]
    world.finish("2.0")
    assert len(world.running()) == 4


def test_a_site_s_own_rule_decides_about_a_conflict(world):
    rule = 'SLOT_TYPE_2_PREEMPT = size(ResourceConflict ?: "") > 0 && time() - JobStart > 100'
    Desktop(world, f"{APART}MACHINE_RESOURCE_GPUs = g0, g1\n{rule}")
    world.submit(FILLER + "request_gpus = 1\nqueue")
    world.submit("request_gpus = 2\nqueue")
    world.wait(50)
    assert world.slots("ResourceConflict")["slot2_1@node"] == "g1"
    world.wait(60)
    assert world.queue() == {"1.0": Status.IDLE, "2.0": Status.RUNNING}


def test_a_static_backfill_slot_waits_until_all_of_it_is_unused(world):
    Desktop(world, APART + "use FEATURE : StaticSlots(2, 2)")
    world.submit("queue")
    world.submit(FILLER + "queue 2")
    assert set(world.running()) == {"1.0", "2.0"}


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 4)), max_size=8))
def test_what_has_no_conflict_fits_the_machine(runs):
    uses = [Use(n, backfill, {"cpus": cpus}, {}) for n, (backfill, cpus) in enumerate(runs)]
    found = conflicts({"Cpus": 8}, uses)
    assert all(uses[run].is_backfill for run in found)
    kept = [use for use in uses if use.run not in found]
    used = sum(use.amounts["cpus"] for use in kept)
    assert used <= 8 or not any(use.is_backfill for use in kept)
    assert all(used + uses[run].amounts["cpus"] > 8 for run in found)


def test_jobs_start_only_in_slots_that_meet_the_pool_s_constraint(world):
    world.configure('NEGOTIATOR_SLOT_CONSTRAINT = Machine != "a" && PartitionableSlot && Cpus > 2')
    for name in "ab":
        world.add_machine(name)
    world.submit("queue 3")
    assert world.running() == {"1.0": "b", "1.1": "b"}
    world.restart_manager()
    assert "NEGOTIATOR_SLOT_CONSTRAINT, Machine !=" in str(why(world, "1.2"))
    world.finish("1.0")
    assert world.running() == {"1.1": "b", "1.2": "b"}
    world.submit("request_cpus = 4\nqueue")
    world.configure("NEGOTIATOR_SLOT_CONSTRAINT =")
    world.settle()
    assert world.running()["2.0"] == "a"


def test_a_backfill_job_is_told_whose_jobs_have_the_resources(world):
    Desktop(world, APART)
    world.submit("queue 4", user="ben")
    world.submit(FILLER + "queue")
    assert "busy with jobs of ben" in str(why(world, "2.0"))
