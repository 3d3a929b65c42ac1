"""The operations that sum a pool up, on a simulated one."""

import pytest
from simulator.desktops import Desktop
from simulator.world import World

from kuntur.client.pool import Pool
from kuntur.manager.engine import metrics
from kuntur.manager.operations import queries

SLEEPY = 'HIBERNATE = $(StateTimer) > 600 ? "RAM" : "NONE"\nHIBERNATE_COMMAND = /bin/false\n'


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path, "FULL_HOSTNAME = head\n")
    yield world
    world.kill_manager()


def store_sample(world):
    engine = world.manager.engine
    return engine.collector.store_sample(engine.state)


def test_each_machine_has_one_state(world):
    world.add_machine("full", cpus=2)
    world.submit("request_cpus = 2\nqueue")
    world.add_machine("spare")
    world.add_machine("desk", IsOwner="true")
    world.add_machine("old")
    world.manage("drain", "old")
    Desktop(world, SLEEPY + "UPDATE_INTERVAL = 600\nIDLE_WATTS = 100\n", "pc")
    Desktop(world, "NUM_CPUS = 0", "head")  # To wake it.
    world.wait(700)
    found = {one["name"]: one for one in world.call("machines")["machines"]}
    states = {"full": "busy", "spare": "free", "desk": "owner", "old": "draining", "pc": "asleep"}
    del found["head"]
    assert {name: one["state"] for name, one in found.items()} == states
    assert (found["full"]["cores"], found["full"]["cores_used"], found["full"]["jobs"]) == (2, 2, 1)
    assert world.call("metrics")["cores"]["free"] == 4
    assert world.call("samples")["samples"][-1]["kwh"] == pytest.approx(
        world.call("energy")["machines"][0]["kwh"], abs=1e-6
    )


def test_held_jobs_are_grouped_by_owner_and_cause(world):
    for user in ("ana", "ana", "ben"):
        world.submit("queue 3", user)
    world.act("hold", "1", "2.1", reason="too big")
    world.act("hold", "2.2", subcode=7)
    groups = world.call("holds")["groups"]
    found = [(one["subcode"], one["count"], one["clusters"], one["job"]) for one in groups]
    assert found == [(0, 4, [1, 2], "1.0"), (7, 1, [2], "2.2")]
    assert "too big" in groups[0]["reason"]
    assert world.call("holds", {"mine": True}, "ben")["groups"] == []


def test_samples_count_short_jobs_outlive_the_manager_and_are_bounded(world):
    world.add_machine()
    world.wait(300)
    assert not store_sample(world)
    world.submit("request_cpus = 4\nqueue")
    world.wait(30)
    world.finish("1.0")
    world.wait(270)
    assert store_sample(world)
    world.call("whoami")
    world.restart_manager()
    kept, present = world.call("samples")["samples"]
    assert kept["cores"] == {"ana@pool": pytest.approx(0.4, rel=0.05)} and not present["cores"]
    world.tick(metrics.KEPT_SECONDS)
    world.wait(60)
    world.submit()
    world.wait(10)
    assert store_sample(world)
    assert [one["end"] for one in world.call("samples")["samples"]] == [world.now] * 2


def test_slots_come_in_pages(world, monkeypatch):
    for name in "cab":
        world.add_machine(name)
    monkeypatch.setattr(queries, "PAGE_BYTES", 1)
    assert world.call("slots")["next"] == "b"
    pool = Pool()
    pool.call = world.call
    assert [ad["Machine"] for ad in pool.slots()] == ['"a"', '"b"', '"c"']
