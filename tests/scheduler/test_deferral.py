import time
from datetime import datetime
from itertools import pairwise

import pytest
from simulator.world import START

from kuntur.errors import KunturError
from kuntur.model import crontab
from kuntur.model.codes import Status

assert START % 1800 == 0  # So it is on a quarter of an hour in every time zone.


def starts(world, job="1.0"):
    return [round(event.time - START) for event in world.events[job] if event.code == 1]


@pytest.mark.parametrize("when", [int(START) + 100, "time() + 100", "QDate + 100"])
def test_a_job_starts_at_its_time_and_holds_no_slot_until_then(world, when):
    world.submit(f"deferral_time = {when}\nrequest_cpus = 4\nqueue")
    world.submit("request_cpus = 4\nqueue")
    world.wait(50)
    world.finish("2.0")
    world.restart_manager()
    world.wait(100)
    assert starts(world) == [100]


def test_a_job_that_started_in_time_is_rerun_at_once(world):
    world.submit(f"deferral_time = {START + 10:.0f}\nmax_retries = 1\nqueue")
    world.wait(100)
    world.finish("1.0", 1)
    assert starts(world) == [10, 100]


def test_a_job_that_finds_no_machine_in_its_window_is_held_with_a_fix_that_works(world):
    world.submit("request_cpus = 4\nqueue")
    world.submit("deferral_time = QDate + 10\ndeferral_window = $(w)\nqueue w in 30 300")
    world.wait(100)
    world.finish("1.0")
    assert world.queue() == {"2.0": Status.HELD, "2.1": Status.RUNNING}
    code, reason = world.get("2.0", "HoldReasonCode", "HoldReason")
    assert code == 20
    assert "condor_qedit 2.0 DeferralWindow 3635" in reason
    world.edit("2.0", DeferralWindow="3635")
    world.act("release", "2.0")
    assert starts(world, "2.0") == [100]


def test_a_cron_job_runs_at_each_time_that_it_is_free_for(world):
    world.submit("cron_minute = */5\non_exit_remove = false\nqueue")
    for seconds in (300, 700, 200):
        world.wait(seconds)
        world.finish("1.0")
    assert starts(world) == [300, 600, 1200]
    assert world.get("1.0", "DeferralTime") == START + 1500


def test_an_edit_or_a_release_works_out_the_next_time_anew(world):
    world.submit("cron_minute = */5\nqueue 2")
    world.edit("1.0", CronMinute='"*"')
    world.act("hold", "1.1")
    world.wait(400)
    world.act("release", "1.1")
    world.wait(400)
    assert (starts(world, "1.0"), starts(world, "1.1")) == ([60], [600])


def test_a_date_that_never_comes_holds_the_job(world):
    world.submit("cron_month = 2\ncron_day_of_month = 30\nqueue")
    assert world.get("1.0", "HoldReasonCode") == 25


@pytest.fixture
def berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def stamp(text):
    return datetime.fromisoformat(f"2027-{text}").timestamp()


@pytest.mark.parametrize(
    ("line", "times"),
    [
        ("0 9 15 1,7 *", "01-01T00:00+01 01-15T09:00+01 07-15T09:00+02"),
        ("0 9 15 11 *", "07-01T00:00+02 11-15T09:00+01"),
        ("*/30 9 15 7 *", "01-01T00:00+01 07-15T09:00+02 07-15T09:30+02"),
        ("30 2 * * *", "03-27T02:30+01 03-28T03:00+02 03-29T02:30+02"),
        ("30 2 * * *", "10-30T02:30+02 10-31T02:30+02 11-01T02:30+01"),
        ("30 2 * * *", "10-31T02:10+01 11-01T02:30+01"),
        ("30 * * * *", "03-28T01:30+01 03-28T03:30+02"),
        ("30 * * * *", "10-31T01:30+02 10-31T02:30+02 10-31T02:30+01 10-31T03:30+01"),
    ],
)
def test_cron_times_hold_across_daylight_saving(berlin, line, times):
    for before, after in pairwise(map(stamp, times.split())):
        assert crontab.next_time(line, before) == after


@pytest.mark.parametrize(
    "lines",
    [
        "deferral_time = 2027-07-15 09:00",
        "cron_minute = 0\ncron_hour = 9\ncron_day_of_month = 15\ncron_month = 7",
    ],
)
def test_a_job_submitted_in_winter_is_due_at_its_hour_in_summer(berlin, world, lines):
    world.submit(f"{lines}\nqueue")
    assert world.get("1.0", "DeferralTime") == stamp("07-15T09:00+02")


@pytest.mark.parametrize(
    "command",
    ["deferral_time", "allowed_job_duration", "allowed_execute_duration", "batch_runtime"],
)
def test_a_time_that_names_nothing_is_refused(world, command):
    grid = "universe = grid\ngrid_resource = batch slurm\n" * (command == "batch_runtime")
    with pytest.raises(KunturError, match="has no attribute limit"):
        world.submit(f"{grid}limit = 60\n{command} = 2 * limit\nqueue")
    world.submit(f"{grid}+Limit = 60\n{command} = (Other ?: limit) * (NumJobStarts + 1)\nqueue")


@pytest.mark.parametrize("line", ["priority = 2026-12-24", "allowed_job_duration = 12/24/2026"])
def test_a_date_is_not_taken_for_arithmetic(world, line):
    with pytest.raises(KunturError, match="looks like a date"):
        world.submit(f"{line}\nqueue")


def test_a_start_time_that_is_edited_into_no_number_holds_the_job(world):
    world.submit("deferral_time = time() + 100\nqueue 2")
    world.edit("1.0", DeferralTime='strcat("2027-12-", ProcId)')
    world.edit("1.1", DeferralTime="undefined")
    assert world.queue() == {"1.0": Status.HELD, "1.1": Status.RUNNING}
