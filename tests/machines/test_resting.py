"""Bad machines rest."""

import random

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
    *lost, witness = fail(world)
    assert "rests for 600 s" in why(world)
    assert "exit code 127" in caplog.text
    assert [world.get(job, "ExitCode") for job in lost] == [127, 127]
    assert "not counted" in world.events[witness][-1].details["Reason"]
    world.finish(on(world, "good"))
    world.finish(witness)
    world.restart_manager()
    world.wait(590)
    assert why(world)
    world.wait(20)
    world.finish(on(world, "good"))
    fail(world)
    assert "rests for 1200 s" in why(world)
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
    jobs = fail(world, exit=None, fault=Fault(int(Hold.IWD_ERROR), 2, "No such folder"))
    assert "No such folder" in why(world)
    assert [world.get(job, "JobStatus") for job in jobs] == [Status.IDLE] * 3


def test_it_does_not_eat_the_queue_while_the_first_good_jobs_still_run(world):
    pool(world)
    fail(world)
    assert "pauses" in why(world)
    world.wait(6)
    fail(world, times=1)
    assert "rests" in why(world)


def test_a_batch_that_fails_everywhere_blames_no_machine(world, caplog):
    pool(world)
    fail(world)
    while jobs := list(world.running()):
        world.finish(jobs[-1], 1)
    assert [world.get(f"1.{proc}", "NumJobStarts") for proc in range(30)] == [1] * 30
    assert "rests" not in caplog.text


def test_a_witness_that_fails_elsewhere_too_ends_the_rest(world):
    pool(world)
    world.finish(on(world, "good"))
    witness = fail(world)[-1]
    world.finish(on(world, "good"))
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
    assert "rests" not in caplog.text
    assert world.queue() == {}
