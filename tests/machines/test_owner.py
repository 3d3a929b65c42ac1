"""The owner comes first."""

import pytest
from simulator.desktops import Desktop

from kuntur.model.codes import Hold, Status

DESKTOP = "use POLICY : Desktop\n"
EVICTS = "START = KeyboardIdle > 60\nPREEMPT = KeyboardIdle < 5\n"


def busy(world, text=DESKTOP, job="queue"):
    pc = Desktop(world, text)
    world.submit(job)
    assert world.running()
    return pc


def types(world, pc, seconds=2):
    pc.typing = True
    world.wait(seconds)
    pc.typing = False


def test_jobs_freeze_at_the_first_look_and_go_on_when_the_owner_has_left(world):
    pc = busy(world)
    types(world, pc)
    assert world.slots("State", "Activity") == {
        "slot1@node": ("Owner", "Idle"),
        "slot1_1@node": ("Claimed", "Suspended"),
    }
    assert world.submit() == []
    world.wait(290)
    assert world.queue() == {"1.0": Status.SUSPENDED, "2.0": Status.IDLE}
    world.wait(20)
    assert world.queue() == {"1.0": Status.RUNNING, "2.0": Status.IDLE}
    world.wait(600)
    assert world.story("1.0") == "submit execute suspended unsuspended"
    assert world.queue()["2.0"] == Status.RUNNING


def test_an_owner_who_stays_has_the_job_evicted_and_the_log_says_why(world):
    pc = busy(world)
    types(world, pc, 660)
    assert world.story("1.0") == "submit execute suspended evicted"
    reason = world.events["1.0"][-1].details["Reason"]
    assert "policy on node evicted the job, with its keyboard idle for 0 s" in reason


def test_the_owners_own_load_counts_too(world):
    pc = busy(world)
    pc.load = 1.0
    world.wait(100)
    assert (world.queue()["1.0"], world.slots("State")["slot1@node"]) == (Status.RUNNING, "Owner")
    world.wait(60)
    assert world.queue()["1.0"] == Status.SUSPENDED


def test_the_policy_needs_no_manager_and_its_reason_arrives_later(world):
    pc = busy(world, EVICTS)
    _, run = world.run_of("1.0")
    world.kill_manager()
    pc.typing = True
    world.tick(2)
    assert run.stop.signal == "SIGTERM"
    pc.advance(run)
    world.restart_manager()
    assert "PREEMPT = KeyboardIdle < 5" in world.events["1.0"][-1].details["Reason"]


def test_a_restarted_agent_keeps_jobs_frozen_and_knows_whose_they_are(world):
    pc = busy(world, DESKTOP + 'SUSPEND = $(SUSPEND) && Owner != "ben"')
    world.submit(user="ben")
    types(world, pc)
    world.manage("restart", "node")
    types(world, pc, 20)
    assert world.story("1.0") == "submit execute suspended"
    assert world.story("2.0") == "submit execute"


def test_a_user_cannot_thaw_what_the_owner_froze_nor_the_owner_what_the_user_did(world):
    pc = busy(world, job="queue 2")
    world.act("suspend", "1")
    types(world, pc)
    world.act("continue", "1.0")
    assert set(world.queue().values()) == {Status.SUSPENDED}
    world.wait(320)
    assert world.queue() == {"1.0": Status.RUNNING, "1.1": Status.SUSPENDED}


def test_retirement_comes_before_the_soft_kill_and_kill_after_it(world):
    pc = busy(world, EVICTS + "MaxJobRetirementTime = 100\nKILL = $(ActivityTimer) > 30")
    pc.obedient = False
    _, run = world.run_of("1.0")
    types(world, pc)
    world.wait(90)
    assert not run.stop
    world.wait(10)
    assert world.slots("State")["slot1_1@node"] == "Preempting"
    world.wait(20)
    assert run.alive
    world.wait(20)
    assert not run.alive


def test_a_machine_can_hold_jobs_and_a_slot_can_have_its_own_rule(world):
    text = """
        NUM_SLOTS = 2
        Greedy = TARGET.Colour =?= "red" && SlotID == 1
        use POLICY : Want_Hold_If(Greedy, 7, no red jobs)
        SLOT2_SUSPEND = true
        SLOT2_WANT_SUSPEND = true
    """
    busy(world, text, "queue 2")
    world.wait(2)
    world.act("edit", "1", attributes={"Colour": '"red"'})
    world.wait(2)
    first, second = sorted(("1.0", "1.1"), key=lambda job: world.get(job, "JobStatus"))
    why = world.get(first, "HoldReasonCode", "HoldReasonSubCode", "HoldReason")
    assert why == (Hold.STARTD_HELD_JOB, 7, "no red jobs")
    assert world.get(second, "JobStatus", "RemoteHost") == (Status.SUSPENDED, "slot2@node")


def test_local_jobs_are_the_hosts_own_and_do_not_yield(world):
    pc = Desktop(world, DESKTOP, "head")
    world.submit("universe = scheduler\nqueue")
    types(world, pc, 700)
    assert world.story("1.0") == "submit execute"


def test_an_expression_in_error_is_reported_once_and_stops_nothing_else(world, caplog):
    pc = busy(world, EVICTS + 'SUSPEND = KeyboardIdle < "soon"')
    world.wait(100)
    assert "node.conf:8: SUSPEND = " in world.slots("MachineProblems")["slot1@node"]
    assert len(caplog.records) == 1
    types(world, pc)
    assert not world.running()


@pytest.mark.parametrize(
    ("text", "watchful"),
    [
        ("", False),
        ('START = Owner == "ana"', False),
        ("START = ClockDay > 0", True),
        (DESKTOP, True),
    ],
)
def test_only_a_machine_with_a_policy_is_watched(world, text, watchful):
    assert Desktop(world, text).owner_policy.is_active == watchful


def test_is_owner_keeps_jobs_away(world):
    pc = Desktop(world, "IS_OWNER = KeyboardIdle < 100")
    types(world, pc)
    world.submit()
    assert (world.running(), world.slots("State")) == ({}, {"slot1@node": "Owner"})
    world.wait(120)
    assert world.running()


def test_an_eviction_has_a_reason_though_the_agent_restarts_before_it_can_give_it(world):
    pc = busy(world, EVICTS)
    pc.wire.cut()
    pc.typing = True
    world.tick(1)
    pc.advance(world.run_of("1.0")[1])
    pc.restart_agent()
    world.settle()
    assert world.story("1.0") == "submit execute evicted"
    assert "owner's policy" in world.events["1.0"][-1].details["Reason"]
