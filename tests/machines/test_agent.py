"""A real agent: its owner's terminal, its hooks, and its configuration."""

import os
import pty
import signal
import subprocess
import sys
import time

import psutil
import pytest
from pools import Pool, until

from kuntur.agent.policy import sensors
from kuntur.config import Config
from kuntur.host import presence

POLICY = """
    use POLICY : Desktop
    StartIdleTime = 600
    HighLoad = 1000
    BackgroundLoad = 1000
    POLLING_INTERVAL = 0.3
    CONSOLE_DEVICES =
"""
WAITS_FOR_A_FILE = """
    import os, sys, time
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.05)
"""


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("desk"))
    pool.base = pool.config.read_text()
    yield pool
    pool.close()


def reconfigure(pool, text):
    pool.config.write_text(pool.base)
    pool.configure(text)
    pool.run("condor_reconfig")


def shown(pool, *names):
    return pool.run("condor_status", "-constraint", "DynamicSlot =!= true", "-af", *names).split()


def test_a_key_on_a_real_terminal_stops_the_jobs_processes(tmp_path):
    keyboard, terminal = pty.openpty()
    os.utime(os.ttyname(terminal), (0, 0))
    pool = Pool(tmp_path)
    pool.configure(POLICY)
    pool.configure(f"KEYBOARD_DEVICES = {os.ttyname(terminal)}\nStartIdleTime = 2")
    try:
        # It starts no child: a shell whose child is stopped during vfork never shows as stopped.
        pool.write("wait.py", WAITS_FOR_A_FILE)
        pool.script("job.sh", f'cd "$WORK"; echo $$ > pid; exec "{sys.executable}" wait.py go')
        job = pool.submit("executable = job.sh\nlog = log\nqueue")
        process = psutil.Process(int(until(lambda: pool.read("pid"))))

        def type_a_line():
            os.write(keyboard, b"ls\n")
            os.read(terminal, 100)
            return process.status() == psutil.STATUS_STOPPED

        until(type_a_line, "the job to stop")
        pool.wait_status(job, 7)
        assert int(shown(pool, "ConsoleIdle")[0]) > int(shown(pool, "KeyboardIdle")[0])
        pool.configure("ContinueIdleTime = 1")
        pool.run("condor_reconfig")
        pool.write("go")
        assert pool.wait_gone(job)[0]["NumJobStarts"] == 1
    finally:
        pool.close()
        os.close(keyboard)
        os.close(terminal)


def test_hooks_put_attributes_in_the_slots_that_they_name(desk):
    desk.script("health.sh", 'cat "$WORK/health"')
    desk.script(
        "feed.sh", "printf 'SlotId = 2\\nLane = %s\\n- two\\n' $1; echo $$ > $WORK/pid; await no"
    )
    desk.write("health", b"\xef\xbb\xbfOk = false\r\n\r\nOld = 1\r\n")
    reconfigure(
        desk,
        f"""
        NUM_SLOTS = 2
        START = HealthOk
        use FEATURE : StartdCronPeriodic(health, 1s, {desk.work}/health.sh)
        STARTD_CRON_HEALTH_PREFIX = Health
        use FEATURE : StartdCronContinuous(feed, {desk.work}/feed.sh, 7)
        """,
    )
    until(lambda: shown(desk, "HealthOld", "Lane") == ["1", "undefined", "1", "7"])
    job = desk.submit("executable = /bin/true\nqueue")
    desk.write("health", "this is no ad")
    until(lambda: "health" in shown(desk, "MachineProblems"))
    desk.write("health", "Ok = true")
    desk.wait_gone(job)
    until(lambda: set(shown(desk, "HealthOld", "MachineProblems")) == {"undefined"})
    feed = psutil.Process(int(desk.read("pid")))
    reconfigure(desk, "")
    until(lambda: shown(desk, "Lane") == ["undefined"] and not feed.is_running())


def test_a_faulty_policy_is_refused_and_the_running_one_stays(desk):
    reconfigure(desk, "START = Cpus > 0")
    until(lambda: "Cpus > 0" in desk.run("condor_status", "-long"))
    desk.configure("PREEMPT = KeyboardIdle <")
    line = f"pool.conf:{len(desk.config.read_text().splitlines())}:"
    assert f"{line} PREEMPT" in desk.attempt("condor_reconfig").stderr
    reconfigure(desk, "START = Cpus > 0")
    desk.config.write_text(desk.config.read_text().rstrip() + "\nSLOT_TYPE_1 = disk = 100000T\n")
    line, agent = f"pool.conf:{len(desk.config.read_text().splitlines())}:", desk.daemons()["agent"]
    for command in (["condor_reconfig"], ["kuntur", "up", "-restart"]):
        assert f"{line} the slots need" in desk.attempt(*command).stderr
    assert desk.daemons()["agent"] == agent
    psutil.Process(agent).send_signal(signal.SIGHUP)
    until(lambda: f"{line} the slots need" in " ".join(shown(desk, "MachineProblems")))
    assert shown(desk, "Cpus", "Start") == ["4", "true"]
    reconfigure(desk, "")


def test_a_static_slot_limits_a_job_that_asked_for_no_memory(desk):
    reconfigure(desk, "SLOT_TYPE_1 = cpus=1, memory=128\nSLOT_TYPE_1_PARTITIONABLE = false")
    until(lambda: shown(desk, "Memory") == ["128"])
    desk.script("job.sh", "exec python -c 'import time; x = b\"x\" * (200 << 20); time.sleep(60)'")
    job = desk.submit("executable = job.sh\ngetenv = true\nqueue")
    assert desk.wait_status(job, 5)["HoldReasonCode"] == 34
    desk.run("condor_rm", job)


def test_a_sleep_command_that_fails_is_reported_and_saves_nothing(desk):
    desk.script("sleep.sh", 'echo "$1" > "$WORK/asked"; exit 3')
    reconfigure(
        desk, f'HIBERNATE = "S4"\nHIBERNATE_COMMAND = {desk.work}/sleep.sh\nPOLLING_INTERVAL = 0.3'
    )
    until(lambda: "HIBERNATE_COMMAND ended with status 3" in desk.run("kuntur", "energy"))
    assert desk.read("asked") == "hibernate\n"
    assert desk.run("kuntur", "energy").splitlines()[1].split()[1:3] == ["awake", "0"]
    reconfigure(desk, "")


@pytest.mark.parametrize(
    ("session", "idle"),
    [
        ("Type=wayland Class=user Active=yes IdleHint=no IdleSinceHint=0", 0),
        ("Type=x11 Class=user Active=yes IdleHint=yes IdleSinceHint={then}", 500),
        ("Type=x11 Class=user Active=no IdleHint=no IdleSinceHint=0", None),
        ("Type=x11 Class=greeter Active=yes IdleHint=no IdleSinceHint=0", None),
        ("Type=tty Class=user Active=yes IdleHint=no IdleSinceHint=0", None),
    ],
)
def test_logind_tells_of_graphical_sessions(tmp_path, monkeypatch, session, idle):
    lines = session.format(then=int((time.time() - 500) * 1e6))
    (tmp_path / "loginctl").write_text(f"#!/bin/sh\nprintf '%s\\n' Type=tty '' {lines}\n")
    (tmp_path / "loginctl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    used = presence.last_graphical_use(str(tmp_path))
    assert used == 0 if idle is None else time.time() - used == pytest.approx(idle, abs=60)


def test_a_jobs_cores_and_its_terminal_are_not_the_owners(monkeypatch):
    monkeypatch.setattr(sensors, "LOAD_SECONDS", 0.2)
    keyboard, terminal = pty.openpty()
    os.utime(terminal, (0, 0))
    config, feeler = Config(), sensors.Sensors()
    config.table.define("CONSOLE_DEVICES", "", "")
    config.table.define("KEYBOARD_DEVICES", os.ttyname(terminal), "")
    spin = f'exec < {os.ttyname(terminal)}; read line; while [ "$SECONDS" -lt 60 ]; do :; done'
    with subprocess.Popen(["bash", "-c", spin], start_new_session=True) as job:
        try:
            os.write(keyboard, b"typed by the job's own user\n")
            until(lambda: os.stat(terminal).st_atime)
            until(lambda: float(feeler.facts(config, (), True, 0)["CondorLoadAvg"]) > 0)
            assert int(feeler.facts(config, (), True, 0)["KeyboardIdle"]) > 5
        finally:
            job.kill()
    os.close(keyboard)
    os.close(terminal)
