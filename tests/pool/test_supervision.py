"""A pool replaces its dead and frozen daemons, with no command from the user."""

import asyncio
import itertools
import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from pools import until
from waiting_jobs import has_ended

from kuntur.host import daemons, processes
from kuntur.host.home import Home
from kuntur.host.linux.supervisor import (
    FROZEN_LOOKS,
    LOOPING_LOOKS,
    FreezeDetector,
    HealthSample,
    pause_after,
)
from kuntur.host.supervision import Restarts
from kuntur.net.children import Child

ROLES = {"manager", "access", "courier", "agent", "runner"}


def start_jobs(pool):
    """Four run and four wait, until the file `go` appears."""
    pool.script("job.sh", 'echo $1 >> "$WORK/runs"; await go')
    pool.submit("executable = job.sh\narguments = $(Process)\nlog = log\nqueue 8")
    until(lambda: len(pool.read("runs").split()) == 4, "the slots to fill")


def finish_jobs(pool):
    pool.write("go")
    until(lambda: [code for code, *_ in pool.events("log")].count(5) == 8, "the jobs to end")
    return sorted(pool.read("runs").split())


def await_replacement(pool, before, roles):
    def replaced():
        now = pool.daemons()
        return now.keys() == ROLES and all(now[role] != before[role] for role in roles) and now

    return until(replaced, f"a new {' and '.join(roles)}")


def test_any_one_survivor_brings_back_the_others(pool):
    start_jobs(pool)
    for survivor in ("runner", "courier", "manager", "access", "agent"):
        before, victims = pool.daemons(), ROLES - {survivor, "runner"}
        for role in victims:
            os.kill(before[role], signal.SIGKILL)
        after = await_replacement(pool, before, victims)
        assert (after[survivor], after["runner"]) == (before[survivor], before["runner"])
        assert psutil.Process(after["runner"]).pid not in {
            parent.pid for role in victims for parent in psutil.Process(after[role]).parents()
        }
    assert finish_jobs(pool) == list("01234567")


def test_frozen_daemons_are_replaced_and_no_job_runs_twice(pool):
    start_jobs(pool)
    before, victims = pool.daemons(), ROLES - {"runner"}
    for role in victims:
        os.kill(before[role], signal.SIGSTOP)
    await_replacement(pool, before, victims)
    assert finish_jobs(pool) == list("01234567")
    assert "is frozen, so it is killed" in (pool.home / "log" / "runner.log").read_text()


def test_down_works_when_every_daemon_is_stopped(pool):
    pool.run("kuntur", "up")
    for pid in pool.daemons().values():
        os.kill(pid, signal.SIGSTOP)
    pool.run("kuntur", "down")
    assert pool.daemons() == {}


def test_a_daemon_that_dies_at_every_start_is_retried_ever_more_slowly_and_reported(pool):
    pool.run("kuntur", "up")
    sound, home = pool.config.read_text(), Home(str(pool.home))
    pool.configure("MACHINE_RESOURCE_INVENTORY_Dongles = /bin/false")
    pool.kill("agent", restarts=True)
    until(lambda: Restarts.load(home, "agent").failures >= 6, "six attempts")
    times = Restarts.load(home, "agent").times
    for failures, (earlier, later) in enumerate(itertools.pairwise(times), 1):
        assert later - earlier >= pause_after(failures)
    assert [pause_after(failures) for failures in (1, 3, 4, 5, 1000)] == [0, 1, 2, 4, 60]

    def errors():
        found = json.loads(pool.attempt("kuntur", "doctor", "-json").stdout)
        return "".join(one["text"] for one in found if one["level"] == "error")

    until(lambda: "attempts to start it: MACHINE_RESOURCE_INVENTORY_Dongles" in errors())
    pool.config.write_text(sound)
    until(lambda: daemons.last_heartbeat(home, "agent"), "an agent that works")
    until(lambda: Restarts.load(home, "agent").failures == 0, "the pauses to be forgotten")


def test_a_deleted_pool_is_not_restarted(pool):
    pool.run("kuntur", "up")
    running = {role: psutil.Process(pid) for role, pid in pool.daemons().items()}
    pool.delete()
    running["manager"].kill()
    until(lambda: all(map(has_ended, running.values())), "the daemons to exit")
    assert not pool.home.exists()


@pytest.mark.parametrize(
    ("look", "frozen_at"),
    [
        pytest.param(lambda n: HealthSample(7, 5, "T", 9), FROZEN_LOOKS, id="stopped"),
        pytest.param(lambda n: HealthSample(7, 0, "T", 9), FROZEN_LOOKS, id="stopped as it starts"),
        pytest.param(lambda n: HealthSample(7, 5, "S", 9), FROZEN_LOOKS, id="deadlocked"),
        pytest.param(lambda n: HealthSample(7, 5, "R", n), LOOPING_LOOKS, id="computes"),
        pytest.param(lambda n: HealthSample(7, 5, "R", 9), LOOPING_LOOKS, id="waits for a CPU"),
        pytest.param(lambda n: HealthSample(7, 5, "D", 9), LOOPING_LOOKS, id="waits for the disk"),
        pytest.param(lambda n: HealthSample(7, 5, "S", n), LOOPING_LOOKS, id="polls the database"),
        pytest.param(lambda n: HealthSample(7, 0, "R", n), None, id="loads a large queue"),
        pytest.param(lambda n: HealthSample(7, 5 + n, "S", n), None, id="idle"),
        pytest.param(
            lambda n: HealthSample(7 + n, 0, "T", 9), None, id="another process each time"
        ),
    ],
)
def test_a_busy_daemon_is_not_taken_for_a_frozen_one(look, frozen_at):
    detector = FreezeDetector()
    assert next((n for n in range(1000) if detector.is_frozen(look(n))), None) == frozen_at


def why(pool, job):
    return json.loads(pool.run("kuntur", "why", "-json", job))[0]


def test_why_and_doctor_name_a_frozen_courier(pool):
    start_jobs(pool)
    until(lambda: why(pool, "1.0")["cause"] == "running")
    pool.stop_restarts()
    os.kill(courier := pool.daemons()["courier"], signal.SIGSTOP)
    said = f"the courier (process {courier}) is frozen"
    assert (told := why(pool, "1.0"))["cause"] == "stalled" and said in told["lines"][-1]
    assert (done := pool.attempt("kuntur", "doctor")).returncode == 1 and said in done.stdout


def test_why_and_doctor_name_a_log_that_cannot_be_written(pool):
    start_jobs(pool)
    until(lambda: why(pool, "1.0")["cause"] == "running")
    (pool.work / "log").unlink()
    (pool.work / "log").mkdir()
    pool.run("condor_hold", "1.7")
    until(lambda: why(pool, "1.0")["cause"] == "stalled")
    done = pool.attempt("kuntur", "doctor")
    assert done.returncode == 1 and f"cannot write the event log {pool.work}/log" in done.stdout
    (pool.work / "log").rmdir()
    until(lambda: why(pool, "1.0")["cause"] == "running")


def test_a_damaged_ledger_disturbs_no_running_job(pool):
    start_jobs(pool)
    pool.kill("agent")
    ledger = pool.home / "run" / "runs"
    entry = next(ledger.iterdir())
    entry.unlink()
    entry.write_bytes(b"\xff garbage")
    (ledger / "no number").symlink_to("a/b")
    (pool.home / "run" / "agent.restarts").write_bytes(b"\xff garbage")
    pool.run("kuntur", "up")
    pool.kill("agent", restarts=True)
    assert finish_jobs(pool) == list("01234567")
    assert {path.name for path in ledger.glob("*.damaged")} == {
        f"{entry.name}.damaged",
        "no number.damaged",
    }


def test_the_container_probe_exits_without_a_word(pool):
    """Its standard error is the agent's log."""
    assert pool.attempt(sys.executable, "-c", "import kuntur.agent.containers.probe").stderr == ""


def test_a_daemon_that_is_slow_to_end_starts_no_other(pool):
    """As at a shutdown, which sends SIGTERM to all. The runner has much to clear away."""
    pool.script(
        "job.sh",
        'cd $_CONDOR_SCRATCH_DIR; seq 20000 | xargs mkdir; echo $$ > "$WORK/pid"; await go',
    )
    pool.submit("executable = job.sh\nqueue")
    job = psutil.Process(int(until(lambda: pool.read("pid"))))
    others = {role: psutil.Process(pid) for role, pid in pool.daemons().items()}
    runner = others.pop("runner")
    for daemon in others.values():
        daemon.suspend()
    runner.terminate()
    until(lambda: has_ended(job))
    for daemon in others.values():
        daemon.kill()
    until(lambda: all(map(has_ended, [runner, *others.values()])))
    assert "started again" not in (pool.home / "log" / "runner.log").read_text()
    assert pool.daemons() == {}


def test_daemons_that_wait_for_a_slow_setting_are_not_taken_for_frozen(pool):
    """Such a command may take longer than a frozen daemon is given."""
    pool.script("slow.sh", 'touch "$WORK/asked.$PPID"; [ $PPID != $1 ] || await go')
    pool.run("kuntur", "up")
    pids, home, sound = pool.daemons(), Home(str(pool.home)), pool.config.read_text()
    for role in ("manager", "agent"):
        until(lambda role=role: daemons.last_heartbeat(home, role))
        pool.config.write_text(f"{sound}include command : {pool.work}/slow.sh {pids[role]}\n")
        for name in ("go", f"asked.{pids[role]}"):
            (pool.work / name).unlink(missing_ok=True)
        with ThreadPoolExecutor(1) as thread:
            done = thread.submit(pool.run, "condor_reconfig")
            until((pool.work / f"asked.{pids[role]}").exists)
            beat = daemons.last_heartbeat(home, role)
            pool.write("go")
            done.result()
        assert beat == 0
        until(lambda role=role: daemons.last_heartbeat(home, role), "heartbeats to go on")
    assert pool.daemons() == pids


def test_a_runner_on_another_host_is_not_signalled(tmp_path, monkeypatch):
    """NFS gives its process id as a negative number, which `kill` takes for many processes."""
    signalled = []
    monkeypatch.setattr(daemons, "holder", lambda *_: -1)
    monkeypatch.setattr(processes, "send", lambda pids, _: signalled.extend(pids))
    asyncio.run(Child(Home(str(tmp_path)), "runner", "alice").signal("KILL"))
    assert signalled == []
