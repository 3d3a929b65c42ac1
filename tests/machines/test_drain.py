"""Draining machines, vacating them, and turning them off and on."""

import pytest
from pools import until

from kuntur.errors import KunturError
from kuntur.host import daemons
from kuntur.host.home import Home
from kuntur.model.runs import Restart


def test_a_drain_empties_one_machine_and_outlives_the_manager(world):
    world.add_machine("a.lab", cpus=2)
    world.submit("queue 2")
    world.add_machine("b.lab", cpus=1)
    assert world.manage("drain", "A", reason="new disk") == ["a.lab"]
    assert world.running() == {"1.0": "b.lab"}
    assert world.events["1.1"][-1].details["Reason"] == "a.lab was drained by ana: new disk"
    world.restart_manager()
    assert world.slots("State", "DrainReason")["slot1@a.lab"] == ("Drained", "new disk")
    assert "condor_drain -cancel a.lab" in world.slots("ClosedReason")["slot1@a.lab"]
    assert len(world.running()) == 1
    world.manage("cancel", "slot1@a.lab")
    assert world.running() == {"1.0": "b.lab", "1.1": "a.lab"}


@pytest.mark.parametrize(
    ("pace", "lasts"), [("peaceful", 1000), ("graceful", 100), ("quick", 0), ("fast", 0)]
)
def test_each_pace_gives_jobs_their_time(world, pace, lasts):
    world.add_machine(MaxJobRetirementTime="100").obedient = pace != "fast"
    world.submit()
    world.manage("drain", "node", pace=pace)
    if lasts:
        world.wait(lasts - 1)
        assert world.slots("State", "Activity") == {
            "slot1@node": ("Drained", "Retiring"),
            "slot1_1@node": ("Claimed", "Retiring"),
        }
        world.wait(1)
    assert bool(world.running()) == (pace == "peaceful")


def test_a_drain_may_end_by_itself_and_restart_the_agent(world):
    node = world.add_machine()
    world.submit("queue 5")
    world.manage("restart", "node", pace="peaceful")
    for proc in range(4):
        assert node.own_orders == []
        world.finish(f"1.{proc}")
    world.wait(1)
    assert node.own_orders == [Restart()]
    assert world.running() == {"1.4": "node"}


def test_a_machine_that_is_off_is_not_listed_but_runs_its_local_jobs(world):
    world.add_machine("head")
    world.submit("queue\nuniverse = local\nqueue")
    world.manage("off")
    world.restart_manager()
    assert (world.slots("State"), list(world.running())) == ({}, ["1.1"])
    with pytest.raises(KunturError, match="condor_on head"):
        world.manage("cancel", "head")
    world.manage("on")
    assert len(world.running()) == 2


def test_vacate_takes_slots_and_constraints(world):
    world.add_machine()
    world.submit("queue 2\nrequest_cpus = 2\nqueue")
    starts = lambda: [world.get(f"1.{proc}", "NumJobStarts") for proc in range(3)]  # noqa: E731
    world.manage("vacate", world.get("1.0", "RemoteHost"))
    assert starts() == [2, 1, 1]
    world.manage("vacate", constraint="Cpus == 2")
    assert starts() == [2, 1, 2]
    world.manage("vacate", "slot1@node")
    assert starts() == [3, 2, 3]


@pytest.mark.parametrize(
    ("names", "more", "message"),
    [
        (["pc1.east", "pc1.eats"], {}, "did you mean pc1.east"),
        (["pc1"], {}, "pc1.east or pc1.west"),
        (["pc1.east"], {"check": "Cpus > 9"}, "not true of slot1@pc1.east"),
        (["pc1.east"], {"reason": "x" * 201}, "shorten"),
    ],
)
def test_a_faulty_request_changes_nothing(world, names, more, message):
    for name in ("pc1.east", "pc1.west"):
        world.add_machine(name)
    with pytest.raises(KunturError, match=message):
        world.manage("drain", *names, **more)
    assert set(world.slots("State").values()) == {"Unclaimed"}


def test_the_commands_and_a_restart_that_disturbs_no_job(pool):
    pool.script("job.sh", "touch up; await go")
    job = pool.submit("executable = job.sh\nlog = log\nqueue")
    until((pool.work / "up").exists)
    name = pool.ads("condor_status")[0]["Machine"]
    agent, log = pool.daemons()["agent"], pool.home / "log" / "agent.log"
    assert name in pool.run("condor_restart")

    def has_restarted():
        assert daemons.holder(Home(str(pool.home)), "agent") == agent, "kuntur down would miss it"
        return log.read_text().count("agent started") == 2

    until(has_restarted)
    until(lambda: "Claimed" in pool.run("condor_status", "-af", "State"))
    pool.run("condor_drain", "-peaceful", "-reason", "fan", name)
    assert pool.run("condor_status", "-af", "State").split() == ["Drained", "Claimed"]
    pool.write("go")
    assert pool.wait_gone(job)[0]["NumJobStarts"] == 1
    pool.run("condor_off", "-startd")
    assert pool.ads("condor_status") == []
    pool.run("condor_on", name)
    assert pool.run("condor_status", "-af", "State").split() == ["Unclaimed"]
    assert "exclude each other" in pool.attempt("condor_off", "-fast", "-peaceful").stderr
