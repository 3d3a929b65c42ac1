"""Idle machines sleep, and are woken when they are wanted."""

import json
from datetime import datetime

import pytest
from simulator.desktops import Desktop

from kuntur.cli.commands.energy import report

SLEEPY = """
HIBERNATE = $(StateTimer) > 600 ? "RAM" : "NONE"
HIBERNATE_COMMAND = /bin/false
UPDATE_INTERVAL = 600
"""


def lab(world, count=3, text=""):
    head = Desktop(world, "NUM_CPUS = 0", "head")
    pcs = [Desktop(world, SLEEPY + text, f"pc{n}") for n in range(count)]
    world.wait(700)
    return head, pcs


def awake(pcs):
    return [pc.name for pc in pcs if not pc.asleep]


def test_a_sleeper_stays_listed_through_restarts_and_its_saving_is_counted(world):
    _, [pc] = lab(world, 1, "IDLE_WATTS = 102\n")
    assert pc.asleep == "suspend"
    began = world.slots("EnteredCurrentState")["slot1@pc0"]
    world.restart_manager()
    world.tick(began + 36000 - world.now)
    world.settle()
    assert world.slots("State", "Offline", "Cpus")["slot1@pc0"] == ("Asleep", True, 4)
    world.manage("on", "pc0")
    world.wait(100)
    lines = report(world.call("energy")).splitlines()
    assert lines[1].split() == ["pc0", "awake", "1", "10.0", "1.00", "0.54"]


def test_only_as_many_wake_as_the_jobs_need(world):
    head, pcs = lab(world)
    assert world.submit("queue 5") == []
    world.wait(300)
    assert len(awake(pcs)) == len(head.calls) + sum(len(pc.calls) for pc in pcs) == 2
    assert len(world.running()) == 5


@pytest.mark.parametrize(
    ("job", "woken"),
    [
        ('requirements = Machine == "pc2"\nqueue 9', ["pc2"]),
        ("request_memory = 1T\nqueue", []),
        ("hold = true\nqueue", []),
        ("concurrency_limits = solver\nqueue 20", ["pc0"]),
    ],
)
def test_jobs_wake_only_machines_on_which_they_can_start(world, job, woken):
    world.configure("FULL_HOSTNAME = head\nSOLVER_LIMIT = 3")
    _, pcs = lab(world)
    world.submit(job)
    world.wait(300)
    assert awake(pcs) == woken


def test_a_schedule_wakes_them_and_they_sleep_again(world):
    due = datetime.fromtimestamp(world.now + 2000).replace(second=0)
    schedule = f"WAKE_SCHEDULE = 0 0 29 2 *; {due.minute} {due.hour} * * *\nWAKE_ON_DEMAND = no"
    _, pcs = lab(world, 2, schedule)
    world.wait(due.timestamp() - world.now - 1)
    assert awake(pcs) == []
    world.wait(5)
    assert awake(pcs) == ["pc0", "pc1"]
    world.wait(700)
    assert awake(pcs) == []


def test_one_that_fails_to_wake_is_reported_and_another_takes_its_place(world, caplog):
    _, pcs = lab(world, 2)
    pcs[0].deaf = True
    world.submit()
    world.wait(170)
    assert world.slots("Activity")["slot1@pc0"] == "Waking"
    world.wait(30)
    assert world.running() == {"1.0": "pc1"}
    assert "pc0 failed to wake" in caplog.text
    assert "wake-on-LAN is on" in world.slots("WakeFailure")["slot1@pc0"]
    assert "pc0: failed to wake" in report(world.call("energy"))


def test_the_last_machine_of_a_subnet_stays_awake_to_wake_the_others(world):
    head, _ = lab(world, 0)
    far = [Desktop(world, SLEEPY, f"far{n}", "10.9.0.0/24") for n in range(3)]
    world.wait(700)
    [sentry] = awake(far)
    assert f"{sentry}: stays awake: no other machine" in report(world.call("energy"))
    world.submit("queue 12")
    world.wait(30)
    assert (len(world.running()), head.calls) == (12, [])


def test_busy_machines_and_the_managers_host_do_not_sleep(world):
    head, pcs = Desktop(world, SLEEPY + "START = false", "head"), [Desktop(world, SLEEPY, "pc0")]
    world.submit()
    world.wait(2000)
    world.finish("1.0")
    world.wait(500)
    assert awake([head, *pcs]) == ["head", "pc0"]
    world.wait(200)
    assert awake([head, *pcs]) == ["head"]


def test_a_sleeper_that_is_turned_off_is_forgotten(world):
    lab(world, 1)
    world.manage("off", "pc0")
    world.restart_manager()
    assert list(world.slots("State")) == ["slot1@head"]


def test_a_waiting_job_is_told_of_the_sleepers(world):
    lab(world, 2, "WAKE_ON_DEMAND = false")
    world.submit()
    why = json.dumps(world.call("why", {"select": {"ids": ["1.0"]}, "analyze": False}))
    assert "pc0 is asleep. Likewise pc1" in why
    assert "condor_on pc0" in why


def test_a_machine_that_keeps_hours_is_woken_when_they_begin(world):
    soon = datetime.fromtimestamp(world.now + 3000)
    _, pcs = lab(world, 1, f"START = ClockMin == {soon.hour * 60 + soon.minute}")
    world.submit()
    world.wait(2200)
    assert awake(pcs) == []
    world.wait(150)
    assert awake(pcs) == ["pc0"]
