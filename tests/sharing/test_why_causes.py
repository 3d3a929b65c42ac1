"""`kuntur why` reads the causes of holds and evictions from data, not from their wording."""

from kuntur.model.runs import RunLost
from kuntur.scheduler.core import FromMachine


def test_the_fix_of_a_hold_comes_apart_from_its_problem(pool):
    pool.add_machine("node", cpus=1)
    pool.submit("allowed_job_duration = 10\nqueue")
    pool.wait(20)
    [why] = pool.whys("1.0")
    assert why["lines"][1] == "The job ran longer than its allowed_job_duration of 10 seconds."
    assert why["fix"].startswith("to give it longer: condor_qedit 1.0 AllowedJobDuration 20")


def test_a_hold_from_an_earlier_release_is_shown_with_its_whole_reason(pool):
    pool.add_machine("node", cpus=1)
    pool.submit("allowed_job_duration = 10\nqueue")
    pool.wait(20)
    pool.state.set(pool.state.find(1, 0), KunturHoldFix=None)
    assert "10 seconds. To give it longer: condor_qedit 1.0" in pool.why("1.0")[1]


def test_a_hold_is_not_also_reported_as_an_eviction(pool):
    pool.add_machine("node", cpus=1)
    pool.submit("queue")
    pool.act("hold", "1")
    pool.wait(700)
    assert pool.get("1.0", "KunturVacateCause") == "command"
    assert "evicted" not in pool.why("1.0")[1]


def test_a_run_that_got_no_runner_keeps_that_as_its_cause(pool):
    pool.add_machine("node", cpus=1)
    pool.submit("queue")
    lost = RunLost(pool.state.find(1, 0).run.id, "Any words.", has_no_runner=True)
    pool.manager.engine.handle(FromMachine("node", lost))
    pool.settle()
    assert pool.get("1.0", "KunturVacateCause") == "no runner"


def test_a_hold_on_request_is_worded_by_its_code_and_not_by_its_reason(pool):
    pool.submit("queue 3")
    pool.submit("hold = true\nqueue")
    for job, reason in {"1.0": "", "1.1": "bad input.", "1.2": "via is misspelt"}.items():
        pool.call("act", {"action": "hold", "select": {"ids": [job]}, "reason": reason})
    assert "It was held on request: via condor_hold (by user " in pool.why("1.0")[1]
    assert "It was held on request: bad input. (by user " in pool.why("1.1")[1]
    assert "It was held on request: via is misspelt (by user " in pool.why("1.2")[1]
    assert "It was held from the start: submitted on hold" in pool.why("2.0")[1]
