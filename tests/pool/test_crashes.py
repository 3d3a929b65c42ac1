"""The promises that hold across `kill -9` of a real daemon in the middle of a batch."""

import random
import threading
from collections import Counter, defaultdict

import psutil
import pytest
from pools import until

from kuntur.agent.supervisor.run_registry import RunRegistry
from kuntur.host.home import Home

SUBMITTED, EXECUTING, TERMINATED = 0, 1, 5


def stories(pool):
    by_job = defaultdict(list)
    for code, *job in pool.events("log"):
        if code in (SUBMITTED, EXECUTING, TERMINATED):
            by_job[tuple(job)].append(code)
    return by_job


def ended(pool):
    return [proc for code, _, proc in pool.events("log") if code == TERMINATED]


def test_acknowledged_submits_and_edits_survive_and_apply_once(pool):
    pool.write("held.sub", "executable = /bin/true\nhold = true\n+Tag = $(tag)\nqueue 50")
    pool.run("kuntur", "up")
    acknowledged, stop = [], threading.Event()

    def keep_submitting():
        while not stop.is_set():
            tag = len(acknowledged)
            cluster = pool.run("condor_submit", "-terse", "held.sub", f"tag={tag}").split(".")[0]
            pool.run("condor_qedit", cluster, "Edited", "true")
            acknowledged.append(tag)

    submitter = threading.Thread(target=keep_submitting)
    submitter.start()
    try:
        for _ in range(3):
            goal = len(acknowledged) + 2
            until(lambda goal=goal: len(acknowledged) >= goal, "more submits")
            pool.kill("manager")
    finally:
        stop.set()
        submitter.join()
    rows = pool.run("condor_q", "-af", "Tag", "Edited").splitlines()
    assert Counter(rows) == {f"{tag} true": 50 for tag in acknowledged}


@pytest.mark.parametrize("role", ["manager", "access", "agent", "courier"])
def test_a_restart_disturbs_no_running_job(pool, role):
    pool.script("job.sh", 'echo $1 >> "$WORK/runs"; await go.$(($1 % 2)); echo done $1')
    job = pool.submit(
        "executable = job.sh\narguments = $(Process)\noutput = out.$(Process)\nlog = log\n"
        "should_transfer_files = YES\nqueue 8"
    )
    until(lambda: len(pool.read("runs").split()) == 4, "the slots to fill")
    pool.kill(role)
    pool.write("go.0")  # Some end while the daemon is away, and some after it is back.
    pool.run("kuntur", "up")
    pool.write("go.1")
    assert [ad["NumJobStarts"] for ad in pool.wait_gone(job)] == [1] * 8
    assert sorted(pool.read("runs").split()) == list("01234567")
    assert [pool.read(f"out.{n}") for n in range(8)] == [f"done {n}\n" for n in range(8)]


@pytest.mark.parametrize("roles", [["manager"], ["manager", "access", "courier", "agent"]])
def test_each_event_is_logged_once_and_in_order_across_crashes(pool, roles):
    chance, count = random.Random(5), 300
    pool.script("job.sh", 'echo $1 >> "$WORK/runs"; await go.$(($1 / 75)); echo $1')
    job = pool.submit(
        "executable = job.sh\narguments = $(Process)\noutput = out.$(Process)\nlog = log\n"
        f"should_transfer_files = YES\nqueue {count}"
    )
    for wave in range(4):
        goal = wave * 75 + chance.randrange(1, 30)
        daemons = pool.daemons()
        pool.write(f"go.{wave}")
        until(lambda goal=goal: len(ended(pool)) >= goal, "the batch to get on")
        psutil.Process(daemons[roles[wave % len(roles)]]).kill()
        told = ended(pool)
        assert all(pool.read(f"out.{proc}") == f"{proc}\n" for proc in told)
        assert not set(told) & {int(n) for n in pool.run("condor_q", "-af", "ProcId").split()}
        assert set(told) <= {int(n) for n in pool.run("condor_history", "-af", "ProcId").split()}
        pool.run("kuntur", "up")
    pool.run("condor_wait", "log")
    assert stories(pool) == {(job, n): [SUBMITTED, EXECUTING, TERMINATED] for n in range(count)}
    assert sorted(map(int, pool.read("runs").split())) == list(range(count))


def test_an_order_that_dies_with_the_agent_is_given_again_and_leaves_no_trace(pool):
    pool.run("kuntur", "up")
    runner, agent = (psutil.Process(pool.daemons()[role]) for role in ("runner", "agent"))
    agent.suspend()
    job = pool.submit("executable = /bin/true\nlog = log\nqueue")
    pool.wait_status(job, 2)
    RunRegistry(Home(str(pool.home))).add(1, runner.username(), runner.username())  # Its last act.
    pool.kill("agent")
    pool.run("kuntur", "up")
    pool.run("condor_wait", "log")
    assert [code for code, *_ in pool.events("log")] == [SUBMITTED, EXECUTING, TERMINATED]


def test_a_run_that_died_with_its_runner_is_known_as_lost_to_the_next_agent(pool):
    pool.script("job.sh", 'echo $$ >> "$WORK/pids"; await go')
    pool.submit("executable = job.sh\nlog = log\nqueue")
    until(lambda: pool.read("pids"))
    first = pool.daemons()["runner"]
    pool.kill("manager")
    pool.kill("runner")
    until(lambda: pool.daemons().get("runner", first) != first, "the next runner")
    pool.kill("agent")
    pool.write("go")
    pool.run("kuntur", "up")
    pool.run("condor_wait", "log")
    assert "died, so the job was killed" in pool.read("log")
    assert len(pool.read("pids").split()) == 2


def test_a_lost_runners_jobs_are_killed_and_rerun_with_the_reason(pool):
    pool.script("job.sh", 'echo $$ >> "$WORK/pids"; await go')
    job = pool.submit("executable = job.sh\nlog = log\nqueue")
    first = psutil.Process(int(until(lambda: pool.read("pids"))))
    pool.wait_status(job, 2)
    pool.kill("runner")
    until(lambda: len(pool.read("pids").split()) == 2, "the rerun")
    assert not first.is_running() or first.status() == psutil.STATUS_ZOMBIE
    pool.write("go")
    pool.run("condor_wait", "log")
    assert "runner" in pool.read("log")
    assert ended(pool) == [0]


def test_a_job_is_killed_when_its_lease_ends_and_rerun_with_the_reason(pool):
    pool.configure("JOB_DEFAULT_LEASE_DURATION = 4")
    pool.script("job.sh", 'echo $$ >> "$WORK/pids"; await go')
    pool.submit("executable = job.sh\nlog = log\nqueue")
    first = psutil.Process(int(until(lambda: pool.read("pids"))))
    pool.kill("manager")
    until(lambda: not first.is_running(), "the lease to end")
    pool.write("go")
    pool.run("kuntur", "up")
    pool.run("condor_wait", "log")
    assert "lease" in pool.read("log")
    assert len(pool.read("pids").split()) == 2
    assert ended(pool) == [0]


def test_the_batch_finishes_after_every_process_dies_at_once(pool):
    pool.script("job.sh", 'echo $$ >> "$WORK/pids"; await go; echo $1')
    job = pool.submit(
        "executable = job.sh\narguments = $(Process)\noutput = out.$(Process)\nlog = log\nqueue 6"
    )
    until(lambda: len(pool.read("pids").split()) == 4, "the slots to fill")
    for pid in (*pool.daemons().values(), *map(int, pool.read("pids").split())):
        psutil.Process(pid).kill()
    until(lambda: not pool.daemons(), "the daemons to die")
    pool.write("go")
    assert [ad["ExitCode"] for ad in pool.wait_gone(job)] == [0] * 6
    pool.run("condor_wait", "log")
    assert sorted(ended(pool)) == list(range(6))
    assert [pool.read(f"out.{n}") for n in range(6)] == [f"{n}\n" for n in range(6)]
