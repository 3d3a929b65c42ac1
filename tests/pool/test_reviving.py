"""After a reboot, a wait on one of the pool's logs starts the pool."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from pools import PATIENCE, Pool, until

FOLLOW = """
import kuntur
next(e for e in kuntur.EventLog("log.0").follow() if e.type == kuntur.EventType.TERMINATED)
"""
BINDINGS = """
from kuntur.compat import htcondor2
next(e for e in htcondor2.JobEventLog("log.0").events() if e.type == 5)
"""


def start_job(pool):
    pool.script("job.sh", 'echo $$ >> "$WORK/pids"; await go')
    pool.submit("executable = job.sh\nlog = log.$(Process)\nqueue")
    return int(until(lambda: pool.read("pids")))


def reboot(pool, job):
    processes = [psutil.Process(pid) for pid in (*pool.daemons().values(), job)]
    for step in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            step(process)
    until(lambda: not pool.daemons(), "the daemons to die")
    pool.write("go")


@pytest.mark.parametrize(
    "wait",
    [
        ("condor_wait", "log.0"),
        ("condor_watch_q", "-files", "log.0"),
        (sys.executable, "-c", FOLLOW),
        (sys.executable, "-c", BINDINGS),
    ],
    ids=["condor_wait", "condor_watch_q", "library", "bindings"],
)
def test_a_wait_starts_the_pool(pool, wait):
    reboot(pool, start_job(pool))
    pool.run(*wait)
    until(lambda: (5, 1, 0) in pool.events("log.0"), "the job's last event")


def test_a_finished_log_or_another_pools_starts_nothing(pool, tmp_path):
    (tmp_path / "other").mkdir()
    other = Pool(tmp_path / "other")
    other.submit("executable = /bin/true\nhold = true\nlog = log.0\nqueue")
    other.close()
    job = start_job(pool)
    pool.submit("executable = /bin/true\nlog = done\nqueue")
    pool.run("condor_wait", "done")
    reboot(pool, job)
    for words in (["-allevents", "done"], [other.work / "log.0"]):
        waited = pool.attempt("condor_wait", "-wait", "3", *words)
        assert (waited.stdout, waited.stderr, pool.daemons()) == ("Time expired.\n", "", {})


def test_a_wait_after_down_says_so_and_starts_nothing(pool):
    start_job(pool)
    pool.run("kuntur", "down", "-fast")
    waited = pool.attempt("condor_wait", "-wait", "3", "log.0")
    assert waited.stderr.count("the pool has been stopped") == 1
    assert (waited.returncode, pool.daemons()) == (1, {})


def test_an_executor_outlasts_the_death_of_every_daemon(pool):
    pool.write(
        "main.py",
        """
        import os, kuntur
        with kuntur.Executor() as executor:
            job = "cd WORK; echo $PPID >> pids; until [ -e go ]; do sleep .1; done"
            print(executor.submit(os.system, job).result())
        """.replace("WORK", str(pool.work)),
    )
    with ThreadPoolExecutor(1) as thread:
        output = thread.submit(pool.run, sys.executable, "main.py")
        reboot(pool, int(until(lambda: pool.read("pids"))))
        assert output.result() == "0\n"


@pytest.mark.parametrize(
    "wait",
    [("kuntur", "run", "--wait", "--", "./job.sh"), ("condor_watch_q",)],
    ids=["run", "condor_watch_q"],
)
def test_a_command_that_follows_jobs_does_not_undo_down(pool, wait):
    start_job(pool)
    with (pool.work / "said").open("w") as said:
        options = {"cwd": pool.work, "stdout": said, "stderr": said}
        waiter = subprocess.Popen(wait, env=pool.env | {"PYTHONUNBUFFERED": "1"}, **options)
    try:
        until(lambda: pool.read("pids").count("\n") == 2 or "running" in pool.read("said"))
        pool.run("kuntur", "down", "-fast")
        until(lambda: "the pool has been stopped" in pool.read("said") or pool.daemons())
        assert pool.daemons() == {}
        pool.write("go")
        pool.run("kuntur", "up")
        assert waiter.wait(PATIENCE) == 0
    finally:
        waiter.kill()
        waiter.wait()


def test_a_batch_that_is_followed_does_not_undo_down(pool):
    pool.write(
        "main.py",
        """
        import subprocess, kuntur
        events = kuntur.Pool().submit(executable="/bin/true", hold=True, log="log").events(2)
        next(events)
        subprocess.run(["kuntur", "down"])
        list(events)
        """,
    )
    said = pool.attempt(sys.executable, "main.py").stderr
    assert pool.daemons() == {}
    assert "TimeoutError" in said and "the pool has been stopped" in said
