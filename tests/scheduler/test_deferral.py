import pytest
from simulator.world import START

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
