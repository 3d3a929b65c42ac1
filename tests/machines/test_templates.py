"""What the `use POLICY` lines do in a machine's own configuration."""

import pytest
from simulator.desktops import Desktop, load

from kuntur.classad import Ad, evaluate
from kuntur.config.settings.machine import START
from kuntur.config.settings.owner import PREEMPT
from kuntur.model import runs
from kuntur.model.codes import Status


@pytest.mark.parametrize(
    ("use", "minute", "day", "idle", "starts", "evicts"),
    [
        ("Desktop_Hours", 7 * 60, 1, 0, True, False),
        ("Desktop_Hours", 7 * 60 + 40, 1, 9999, False, False),
        ("Desktop_Hours", 12 * 60, 0, 9999, False, True),
        ("Desktop_Hours", 17 * 60 + 1, 1, 0, True, False),
        ("Desktop_Hours(9, 12+6, 1, 5)", 17 * 60 + 1, 5, 0, False, True),
        ("Desktop_Hours(9, 18, 1, 5)", 12 * 60, 6, 0, True, False),
        ("Desktop_Idle", 0, 1, 0, False, True),
        ("Desktop_Idle", 12 * 60, 1, 9999, True, False),
        ("Desktop_Idle(8, 17)", 0, 1, 0, True, False),
        ("Desktop_Idle(8, 17)", 12 * 60, 1, 0, False, True),
    ],
)
def test_desktops_keep_their_hours(tmp_path, use, minute, day, idle, starts, evicts):
    config = load(tmp_path, f"use POLICY : {use}")
    facts = {"ClockMin": minute, "ClockDay": day, "KeyboardIdle": idle}
    ad = Ad(facts | dict.fromkeys(("LoadAvg", "CondorLoadAvg", "CpuBusyTime"), 0))
    assert (evaluate(config[START], ad), evaluate(config[PREEMPT], ad)) == (starts, evicts)


def test_the_desktop_s_values_can_be_used_one_by_one(world):
    pc = Desktop(world, "use FEATURE : UWCS_Desktop_Policy_Values\nSTART = $(UWCS_START)")
    pc.typing = True
    world.wait(2)
    world.submit("queue")
    assert not world.running()


@pytest.mark.parametrize(
    ("name", "event"),
    [
        ("Limit_Job_Runtimes", "evicted"),
        ("Preempt_If_Runtime_Exceeds", "evicted"),
        ("Hold_If_Runtime_Exceeds", "held"),
    ],
)
def test_a_worker_limits_run_time_without_the_manager_s_settings(world, name, event):
    Desktop(world, f"use POLICY : {name}(2 * $(MINUTE))")
    world.submit("queue")
    world.wait(100)
    assert world.story("1.0") == "submit execute"
    world.wait(60)
    assert event in world.story("1.0")


@pytest.mark.parametrize(
    ("name", "usage", "event"),
    [
        ("Hold_If_Cpus_Exceeded", {"user_cpu": 60}, "held"),
        ("Preempt_If_Cpus_Exceeded", {"system_cpu": 60}, "evicted"),
        ("Preempt_If_Memory_Exceeded", {"memory_kib": 1 << 30}, "evicted"),
        ("Preempt_If_Disk_Exceeded", {"disk_kib": 1 << 30}, "evicted"),
    ],
)
def test_a_job_that_exceeds_its_request_leaves(world, name, usage, event):
    pc = Desktop(world, f"use POLICY : {name}")
    world.submit("queue")
    [run] = pc.owner_policy.jobs.all
    for within in (runs.Usage(), runs.Usage(user_cpu=20, memory_kib=1, disk_kib=1)):
        pc.post(runs.Measured(run, within))
        world.wait(20)
    assert world.queue() == {"1.0": Status.RUNNING}
    pc.post(runs.Measured(run, runs.Usage(**{"user_cpu": 20} | usage)))
    world.wait(10)
    assert event in world.story("1.0")
