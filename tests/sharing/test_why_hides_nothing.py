"""`kuntur why` hides no hold behind a removal, and no job's trouble behind another job."""

import pytest

from kuntur.classad import load
from kuntur.model.codes import Hold
from kuntur.model.runs import Fault


@pytest.fixture(autouse=True)
def machine(pool):
    pool.add_machine(cpus=32, memory=16000)


def hold(pool, job, reason):
    pool.finish(job, exit=None, fault=Fault(Hold.TRANSFER_INPUT_ERROR.value, 2, reason))


def told(pool, *ids):
    return {why["job"]: (why["alike"], " ".join(why["lines"])) for why in pool.whys(*ids)}


@pytest.mark.parametrize("by", ["user", "periodic_remove", "max_failures", "leader"])
def test_a_removed_job_tells_of_its_hold(pool, by):
    pool.submit('+OtherJobRemoveRequirements = "DAGManJobId =?= 1"\nqueue')
    policy = "periodic_remove = JobStatus == 5\n" * (by == "periodic_remove")
    pool.submit(f"{policy}+MaxFailures = 1\n+DAGManJobId = 1\nqueue 2")
    hold(pool, "2.0", "There is no file a.csv")
    if by == "max_failures":
        pool.finish("2.1", 1)
    elif not policy:
        pool.act("remove", "2" if by == "user" else "1")
    cause, words = pool.why("2.0")
    assert cause == "removed"
    assert "held when it was removed: There is no file a.csv." in words
    assert "fix the cause of the hold" in words
    assert "a.csv" in told(pool, "2")["2.0"][1]
    assert "a.csv" not in told(pool, "2")["2.1"][1]


def test_a_release_does_not_hide_the_hold_either(pool):
    pool.submit("queue 3")
    hold(pool, "1.1", "There is no file a.csv")
    pool.act("release", "1.1")
    assert "held earlier, and released: There is no file a.csv" in told(pool, "1")["1.1"][1]
    pool.act("remove", "1")
    assert "a.csv" in told(pool, "1")["1.1"][1]


def test_a_removal_does_not_hide_the_exit_before_it(pool):
    pool.submit("periodic_remove = ExitCode =?= 3\nqueue")
    pool.finish("1.0", 3)
    assert "ended with status 3" in pool.why("1.0")[1]


def test_jobs_that_are_held_or_removed_for_different_reasons_are_told_apart(pool):
    pool.submit("queue 6")
    for proc, reason in enumerate(["No file a.csv", "No file b.csv", "No file a.csv", "Refused"]):
        hold(pool, f"1.{proc}", reason)
    pool.act("remove", "1.4", reason="one")
    pool.act("remove", "1.5", reason="another")
    alike = {job: count for job, (count, _) in told(pool, "1").items()}
    assert alike == {"1.0": 1, "1.1": 0, "1.3": 0, "1.4": 0, "1.5": 0}


def test_jobs_on_a_silent_machine_are_not_like_those_that_run_well(pool):
    pool.submit("request_cpus = $(n)\nqueue n in 32 1 1 1")
    pool.add_machine("other", cpus=3)
    pool.workers["other"].lose_power()
    pool.workers["other"].wire.hang_up()
    pool.wait(1)
    assert [(why["cause"], why["alike"]) for why in pool.whys("1")] == [
        ("running", 0),
        ("silent", 2),
    ]


def test_an_evicted_job_is_not_like_those_that_never_ran(pool):
    pool.submit("request_cpus = 32\nqueue 4")
    pool.edit("1.1", JobPrio="1")
    pool.act("vacate", "1.0")
    found = told(pool, "1")
    assert "evicted" in found["1.0"][1]
    assert (found["1.0"][0], found["1.2"][0]) == (0, 1)


def test_many_jobs_of_one_kind_leave_room_for_each_other_kind(pool):
    for _ in range(12):
        pool.submit()
    pool.submit("queue 15")
    for proc in range(14):
        hold(pool, f"13.{proc}", f"There is no file /in/{proc}.csv")
    hold(pool, "13.14", "Permission denied")
    pool.submit("request_cpus = 32\nrequest_memory = $(Process)000\nqueue 12")
    pool.submit("request_cpus = 99\nqueue")
    answer = pool.call("why", {"select": {}, "analyze": False})
    assert {"1.0", "13.0", "13.14", "14.0", "15.0"} <= {why["job"] for why in answer["whys"]}
    assert (len(answer["whys"]), answer["untold"]) == (10, 30)


def test_notes_on_results_are_shown_and_not_hidden_behind_a_plain_success(pool):
    pool.submit("queue 3")
    for proc in (1, 2):
        notes = load(f'{{"Its result is /w/model.1.{proc}.pkl."}}')
        pool.state.set(pool.state.find(1, proc), KunturResultNotes=notes)
    for proc in range(3):
        pool.finish(f"1.{proc}")
    plain, noted = pool.whys("1")
    assert (plain["alike"], noted["alike"]) == (0, 1)
    assert "Its result is /w/model.1." in noted["lines"][2]
    assert "have such notes too" in noted["lines"][3]
