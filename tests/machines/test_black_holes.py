"""Jobs that a bad machine fails run again elsewhere, and the machine is put in quarantine."""

import random

import pytest

from kuntur.model.codes import Hold, Status
from kuntur.model.runs import Fault


def pool(world, job="queue 30", **bad):
    world.add_machine("good", cpus=1)
    world.submit(job)
    world.add_machine("bad", cpus=1, **bad)


def on(world, machine):
    return next((job for job, name in world.running().items() if name == machine), None)


def fail(world, machine="bad", times=3, **how):
    jobs = []
    for _ in range(times):
        jobs.append(on(world, machine))
        world.finish(jobs[-1], 127, **how)
    return jobs


def why(world):
    return world.slots("ClosedReason")["slot1@bad"] if not on(world, "bad") else None


def test_a_machine_that_fails_what_succeeds_elsewhere_rests_for_longer_each_time(world, caplog):
    pool(world)
    world.finish(on(world, "good"))
    jobs = fail(world)
    assert "is in quarantine for 600 s" in why(world)
    assert "exit code 127" in caplog.text
    world.finish(on(world, "good"))
    for job in jobs:
        assert "not counted: bad fails jobs" in world.events[job][2].details["Reason"]
        world.finish(job)
        assert world.story(job) == "submit execute evicted execute terminated"
    world.restart_manager()
    world.wait(590)
    assert why(world)
    world.wait(20)
    world.finish(on(world, "good"))
    fail(world)
    assert "is in quarantine for 1200 s" in why(world)
    world.manage("on", "bad")
    assert on(world, "bad")


def test_its_failures_use_up_no_retry(world):
    pool(world, "max_retries = 3\nqueue 30")
    world.finish(on(world, "good"))
    for job in fail(world):
        assert world.get(job, "JobStatus", "NumJobCompletions") == (Status.IDLE, 0)


def test_jobs_that_it_could_not_start_are_released(world):
    pool(world)
    world.finish(on(world, "good"))
    jobs = fail(world, exit=None, fault=Fault(int(Hold.IWD_ERROR), 2, "No such directory"))
    assert "No such directory" in why(world)
    assert [world.get(job, "JobStatus") for job in jobs] == [Status.IDLE] * 3


def test_it_does_not_eat_the_queue_while_the_first_good_jobs_still_run(world):
    pool(world)
    fail(world)
    assert "pauses" in why(world)
    world.wait(6)
    assert "is in quarantine" in why(world)
    assert world.ads("history") == []


def test_a_batch_that_fails_everywhere_blames_no_machine(world, caplog):
    pool(world)
    fail(world)
    while jobs := list(world.running()):
        world.finish(jobs[-1], 1)
    world.wait(1)
    assert [ad["NumJobStarts"] for ad in world.ads("history")] == [1] * 30
    assert "is in quarantine" not in caplog.text


def test_a_witness_that_fails_elsewhere_too_ends_the_rest(world):
    pool(world)
    world.finish(on(world, "good"))
    *others, witness = fail(world)
    for job in (on(world, "good"), *others):
        world.finish(job)
    world.finish(witness, 127)
    assert world.get(witness, "JobStatus") == Status.COMPLETED
    assert on(world, "bad")


def test_slow_failures_and_jobs_that_can_run_nowhere_else_blame_nobody(world):
    pool(world, 'queue 5\nrequirements = Machine == "bad"\nqueue 9')
    world.finish(on(world, "good"))
    for _ in range(3):
        world.wait(61)
        fail(world, times=1)
    fail(world, times=8)
    assert on(world, "bad")


def test_jobs_that_fail_at_random_blame_nobody(world, caplog):
    rng = random.Random(1)
    for name in "abcd":
        world.add_machine(name, cpus=1)
    world.submit("queue 120")
    while jobs := list(world.running()):
        world.finish(rng.choice(jobs), int(rng.random() < 0.3))
        world.wait(0.5 if len(world.running()) > 1 else 10)
    assert "is in quarantine" not in caplog.text
    assert world.queue() == {}


def live(world, seconds, exit_code, length=1):
    """For so many seconds, fail jobs at once by `exit_code`, and end the others after `length`."""
    for _ in range(int(seconds * 4)):
        for worker, run in world.runs():
            code = exit_code(worker.name, run.job)
            if run.alive and (code or world.now >= run.since + length):
                world.finish(run.job, code)
        world.wait(0.25)


def broken(*names, code=1):
    return lambda machine, job: code if machine in names else 0


def ended(world, name="ExitCode"):
    assert world.queue() == {}
    return [ad[name] for ad in world.ads("history")]


def explained(world, job):
    return " ".join(
        world.call("why", {"select": {"ids": [job]}, "analyze": False})["whys"][0]["lines"]
    )


PREFERS_BAD = 'rank = Machine == "bad"\n'


@pytest.mark.parametrize("rank", ["", PREFERS_BAD])
@pytest.mark.parametrize("length", [1, 20])
@pytest.mark.parametrize("gap", [0, 0.25, 1])
@pytest.mark.parametrize(
    "job", ["", "executable = /bin/job{n}", "+DAGManJobId = 99\nexecutable = /bin/node{n}"]
)
def test_no_job_stays_failed_when_each_is_its_own_cluster(world, job, gap, length, rank):
    world.add_machine("good", cpus=2)
    world.add_machine("bad", cpus=2)
    for n in range(8):
        world.submit(f"{rank}{job.format(n=n)}\nqueue")
        live(world, gap, broken("bad"), length)
    live(world, 15 + 4 * length, broken("bad"), length)
    assert ended(world) == [0] * 8


def test_two_broken_machines_do_not_clear_each_other(world):
    for name in ("good", "bad", "worse"):
        world.add_machine(name, cpus=1)
    world.submit("queue 12")
    live(world, 50, broken("bad", "worse"), length=3)
    assert ended(world) == [0] * 12


def test_a_machine_that_breaks_during_a_batch_loses_no_job(world):
    pool(world, "queue 12")
    live(world, 2.5, broken())
    live(world, 20, broken("bad"))
    assert ended(world) == [0] * 12


def test_a_lone_job_that_finds_no_program_on_a_machine_is_tried_on_another(world):
    world.add_machine("good")
    world.add_machine("bad")
    world.submit(f"{PREFERS_BAD}queue")
    world.finish("1.0", 127)
    assert "whether bad is at fault" in explained(world, "1.0")
    live(world, 6, broken("bad", code=127))
    assert ended(world) == [0]
    assert "This failure (exit code 127) is not counted" in explained(world, "1.0")


@pytest.mark.parametrize("job", ["", "+DAGManJobId = 99\nexecutable = /bin/node{n}"])
def test_no_job_stays_failed_when_each_is_submitted_after_the_last_has_ended(world, job):
    world.add_machine("good")
    world.add_machine("bad")
    for n in range(5):
        world.submit(f"{PREFERS_BAD}{job.format(n=n)}\nqueue")
        live(world, 10, broken("bad"))
        assert ended(world) == [0] * (n + 1)


@pytest.mark.parametrize(("first", "starts"), [(0, [1, 1]), (1, [1, 2])])
def test_a_lone_failure_counts_on_a_machine_that_is_known_to_work(world, first, starts):
    world.add_machine("good")
    world.add_machine("bad")
    for code in (first, 1):
        world.submit(f"{PREFERS_BAD}queue")
        live(world, 20, broken("good", "bad", code=code))
    assert ended(world, "NumJobStarts") == starts


def test_failed_jobs_wait_for_a_machine_that_is_busy_with_other_work(world):
    world.add_machine("good", cpus=1)
    world.submit(user="ben")
    world.add_machine("bad", cpus=1)
    world.submit("queue 6")
    live(world, 10, broken("bad"), length=30)
    assert "bad has failed it and may be at fault" in explained(world, "2.2")
    live(world, 30, broken("bad"))
    assert ended(world) == [0] * 7


@pytest.mark.parametrize("code", [1, 127])
@pytest.mark.parametrize("count", [1, 2, 3, 9])
@pytest.mark.parametrize("rank", ["", PREFERS_BAD])
def test_jobs_that_fail_everywhere_end_soon_with_one_extra_run_at_most(world, code, count, rank):
    for name in ("good", "bad", "third"):
        world.add_machine(name, cpus=16)
    for _ in range(count):
        world.submit(f"{rank}queue")
    live(world, 5, lambda *_: code)
    assert ended(world) == [code] * count
    assert sum(ended(world, "NumJobStarts")) <= count + 1


def test_jobs_that_fail_everywhere_end_though_the_other_machine_stays_busy(world):
    world.add_machine("good", cpus=1)
    world.submit(user="ben")
    world.add_machine("bad", cpus=1)
    world.submit("queue 6")
    live(world, 70, broken("bad"), length=1000)
    assert world.queue() == {"1.0": Status.RUNNING}


def test_one_bad_job_among_good_ones_runs_once(world):
    pool(world, "queue 12")
    live(world, 10, lambda _, job: int(job == "1.6"))
    assert sorted(ended(world)) == [0] * 11 + [1]
    assert ended(world, "NumJobStarts") == [1] * 12


def test_a_pool_of_one_machine_tells_of_a_failure_at_once(world):
    world.add_machine()
    world.submit()
    world.finish("1.0", 127)
    assert ended(world) == [127]


def test_undecided_failures_outlive_the_manager(world):
    pool(world, "queue 3")
    jobs = fail(world, times=2)
    world.restart_manager()
    live(world, 15, broken("bad"))
    assert ended(world) == [0] * 3
    assert {world.story(job) for job in jobs} == {"submit execute evicted execute terminated"}


def test_an_undecided_job_can_be_removed(world):
    pool(world, "queue 2")
    [job] = fail(world, times=1)
    world.act("remove", job)
    world.wait(1)
    assert world.story(job) == "submit execute evicted aborted"
    assert job in world.published
    assert job not in world.queue()


def test_a_cron_job_does_not_miss_the_run_that_a_broken_machine_failed(world):
    world.add_machine("good")
    world.add_machine("bad")
    world.submit(f"{PREFERS_BAD}cron_minute = */5\nqueue")
    world.wait(300)
    live(world, 6, broken("bad", code=127))
    assert ended(world) == [0]


def busy_elsewhere(world, job):
    world.add_machine("good", cpus=1)
    world.submit("queue")
    world.add_machine("bad", cpus=1)
    world.submit(job)


def test_failures_typical_of_a_machine_wait_for_a_busy_one_to_show_whose_fault_they_are(world):
    busy_elsewhere(world, "queue 8")
    jobs = fail(world, times=8)
    world.wait(300)
    for _ in range(9):
        world.finish(on(world, "good"))
        world.wait(4)
    assert [world.story(job).split()[2:] for job in jobs] == [
        ["evicted", "execute", "terminated"]
    ] * 8


def test_max_failures_does_not_wait_for_a_busy_machine(world):
    busy_elsewhere(world, "+MaxFailures = 3\nqueue 40")
    failed = 0
    while job := on(world, "bad"):
        world.finish(job, 127)
        world.wait(0.2)
        failed += 1
    assert 3 <= failed < 10
