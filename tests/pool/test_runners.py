"""Jobs that kill or stop their runner, and runners that freeze."""

import ctypes
import os

import psutil
import pytest
from pools import need, until
from waiting_jobs import has_ended, runners, start_waiting

from kuntur.host.stalls import Activity, Silence

PTRACE_ATTACH, PTRACE_DETACH = 16, 17


@pytest.mark.parametrize(
    "deed",
    ["kill -9 $PPID", "kill $PPID; sleep 60", "while kill -STOP $PPID; do sleep 0.05; done"],
    ids=["kills", "terminates", "stops"],
)
def test_a_job_that_attacks_its_parent_is_held_and_its_neighbour_finishes(pool, deed):
    innocent, *_ = start_waiting(pool, "innocent")
    pool.script("guilty.sh", deed)
    guilty = pool.submit("executable = guilty.sh\nqueue")
    held = pool.wait_status(guilty, 5)
    assert "has lost a runner of its own 3 times" in held["HoldReason"]
    assert "$PPID" in pool.run("kuntur", "why", guilty)
    pool.write("go")
    (done,) = pool.wait_gone(innocent)
    assert (done["ExitCode"], done["NumVacates"], done.get("NumHolds", 0)) == (0, 1, 0)
    until(lambda: list(runners(pool)) == ["runner"], "the other runners to end")
    assert not list(pool.home.glob("execute/*"))

    pool.script("guilty.sh", "true")
    pool.run("condor_release", guilty)
    assert pool.wait_gone(guilty)[0]["ExitCode"] == 0


def test_short_jobs_all_run_once_they_have_lost_a_runner(pool):
    pool.script("job.sh", '[ "$1" != 60 ] || kill -9 $PPID; echo $1 >> "$WORK/ran"')
    job = pool.submit("executable = job.sh\narguments = $(ProcId)\nqueue 200")
    assert pool.wait_status(job, 5)["ProcId"] == 60
    until(lambda: pool.run("condor_q", "-af", "ProcId").split() == ["60"])
    assert set(map(int, pool.read("ran").split())) >= set(range(200)) - {60}


def test_a_stopped_runner_is_continued_and_loses_nothing(pool):
    kept, _, runner = start_waiting(pool, "kept")
    removed, process, _ = start_waiting(pool, "removed", "job_max_vacate_time = 1")
    runner.suspend()
    pool.run("condor_rm", removed)
    until(lambda: has_ended(process), "the removed job to end")
    pool.write("go")
    assert pool.wait_gone(kept)[0]["NumJobStarts"] == 1
    assert runners(pool) == {"runner": runner.pid}


def test_a_frozen_runner_is_named_by_why_and_replaced(pool):
    kept, first, runner = start_waiting(pool, "kept")
    removed, process, _ = start_waiting(pool, "removed")
    ptrace = ctypes.CDLL(None).ptrace  # It stops the main thread, and SIGCONT does not undo that.
    need(ptrace(PTRACE_ATTACH, runner.pid, 0, 0) == 0, "this process may not trace another")
    try:
        pool.run("condor_rm", removed)
        for job in (kept, removed):
            until(lambda job=job: "does not answer" in pool.run("kuntur", "why", f"{job}.0"))
        until(lambda: has_ended(process) and has_ended(first), "the jobs to be killed")
    finally:
        if ptrace(PTRACE_DETACH, runner.pid, 0, 0):
            os.waitpid(runner.pid, 0)
    pool.write("go")
    pool.wait_gone(removed)
    assert pool.wait_gone(kept)[0]["ExitCode"] == 0
    assert "gave no answer for 20 seconds" in pool.read("kept.log")


@pytest.mark.parametrize(
    ("step", "seconds"),
    [
        (lambda n: Activity(), 30),
        (lambda n: Activity(wants_cpu=True, cpu_seconds=n), 29),
        (lambda n: Activity(wants_cpu=True, cpu_seconds=n / 100), 0.29),
        (lambda n: Activity(pages_read=n), 1),
    ],
    ids=["blocked", "spinning", "starved", "swapping"],
)
def test_silence_counts_only_while_a_process_could_answer(step, seconds):
    silence = Silence()
    for n in range(30):
        silence.add(step(n), 1)
    assert silence.seconds == pytest.approx(seconds)


def test_an_idle_runner_that_is_stopped_is_continued(pool):
    pool.run("kuntur", "up")
    runner = psutil.Process(pool.daemons()["runner"])
    runner.suspend()
    until(lambda: "continuing the runner" in (pool.home / "log" / "agent.log").read_text())
    until(lambda: runner.status() != psutil.STATUS_STOPPED)
    assert runners(pool) == {"runner": runner.pid}
