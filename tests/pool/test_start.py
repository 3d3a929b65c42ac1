"""A personal pool starts by itself, stops when told, and costs nothing meanwhile."""

import contextlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
from pools import until

ROLES = {"manager", "access", "courier", "agent", "runner"}
ECHO = "executable = /bin/echo\narguments = hello\noutput = out\nlog = log\nqueue"


def processes_in(home):
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.cwd().startswith(str(home)):
                found.add(process.pid)
    return found


def test_the_first_command_starts_a_private_pool_with_no_port(pool):
    assert pool.daemons() == {}
    pool.submit(ECHO)
    pool.run("condor_wait", "log")
    assert pool.read("out") == "hello\n"
    assert pool.daemons().keys() == ROLES
    assert pool.home.stat().st_mode & 0o077 == 0
    for pid in pool.daemons().values():
        assert psutil.Process(pid).net_connections("inet") == []


def test_ten_first_commands_at_once_start_one_pool(pool):
    pool.write("job.sub", ECHO)
    with ThreadPoolExecutor(10) as threads:
        answers = threads.map(lambda _: pool.run("condor_submit", "-terse", "job.sub"), range(10))
        clusters = sorted(int(answer.split(".")[0]) for answer in answers)
    assert clusters == list(range(1, 11))
    pool.run("condor_wait", "log")
    assert processes_in(pool.home) == set(pool.daemons().values())
    for role in ROLES:
        assert (pool.home / "log" / f"{role}.log").read_text().count("started as") == 1


def test_up_brings_back_only_the_daemon_that_died(pool):
    pool.run("kuntur", "up")
    for role in ("manager", "access", "agent"):
        before = pool.daemons()
        pool.kill(role)
        assert role not in pool.daemons()
        pool.run("kuntur", "up")
        after = pool.daemons()
        assert {name for name in ROLES if before[name] != after[name]} == {role}


def test_down_leaves_nothing_running_and_keeps_the_queue(pool):
    pool.script("job.sh", 'echo run >> "$WORK/runs"; await go')
    job = pool.submit("executable = job.sh\nlog = log\nqueue")
    until(lambda: pool.read("runs"))
    pool.run("kuntur", "down")
    assert pool.daemons() == {}
    until(lambda: not processes_in(pool.home), "the daemons to exit")
    assert list((pool.home / "execute").iterdir()) == []
    assert (4, job, 0) in pool.events("log")
    pool.write("go")
    assert pool.wait_gone(job)[0]["ExitCode"] == 0
    assert pool.read("runs") == "run\nrun\n"


def test_an_idle_pool_uses_next_to_no_cpu(pool):
    pool.wait_gone(pool.submit(ECHO))
    daemons = [psutil.Process(pid) for pid in pool.daemons().values()]

    def wakings_in_a_second():
        before = sum(daemon.num_ctx_switches().voluntary for daemon in daemons)
        time.sleep(1)
        return sum(daemon.num_ctx_switches().voluntary for daemon in daemons) - before

    until(lambda: wakings_in_a_second() == 0, "a second in which no daemon wakes")


def test_a_pool_works_in_a_folder_with_a_long_and_accented_name(pool):
    pool.home = pool.home / ("año nuevo " * 12)
    pool.env["KUNTUR_HOME"] = str(pool.home)
    assert pool.wait_gone(pool.submit(ECHO))[0]["ExitCode"] == 0


def test_without_kuntur_home_the_pool_is_kept_in_the_users_state_folder(pool):
    del pool.env["KUNTUR_HOME"]
    pool.env["XDG_STATE_HOME"] = str(pool.home)
    pool.run("condor_q")
    assert (pool.home / "kuntur" / os.uname().nodename / "queue.sqlite").exists()


def test_deleting_the_pools_folder_ends_its_daemons(pool):
    pool.run("kuntur", "up")
    pool.delete()
    until(lambda: not processes_in(pool.home), "the daemons to exit")


def test_a_home_that_cannot_be_made_is_an_error_with_a_fix(pool):
    result = pool.attempt("condor_q", env={"KUNTUR_HOME": str(pool.write("file") / "pool")})
    assert result.returncode == 1
    assert "cannot keep the pool" in result.stderr
    assert "KUNTUR_HOME" in result.stderr


def test_a_daemon_that_cannot_start_says_why(pool):
    pool.configure("MACHINE_RESOURCE_INVENTORY_Dongles = /bin/false")
    result = pool.attempt("kuntur", "up")
    assert result.returncode == 1
    assert "MACHINE_RESOURCE_INVENTORY_Dongles failed" in result.stderr
    until(lambda: not processes_in(pool.home), "the other daemons to exit")


def test_a_configured_pool_out_of_reach_never_becomes_a_personal_one(pool):
    pool.configure("CONDOR_HOST = manager.invalid")
    result = pool.attempt("condor_q")
    assert (result.returncode, result.stdout) == (1, "")
    assert "manager.invalid" in result.stderr
    assert pool.daemons() == {}


def test_a_running_pool_keeps_the_configuration_file_that_it_started_with(pool):
    pool.run("kuntur", "up")
    other = {"KUNTUR_CONFIG": str(pool.write("other.conf", "NUM_CPUS = 1"))}
    pool.kill("agent")
    assert "kuntur down" in pool.attempt("kuntur", "up", env=other).stderr
    assert "kuntur down" in pool.attempt("condor_reconfig", env=other).stderr
    assert pool.run("condor_status", "-af", "TotalCpus").split() in (["4"], ["4.0"])


def test_reconfig_changes_the_machine_under_a_running_job(pool):
    pool.script("job.sh", "await go")
    job = pool.submit("executable = job.sh\nqueue")
    pool.wait_status(job, 2)
    pool.configure('Room = "attic"\nSTARTD_ATTRS = Room')
    pool.run("condor_reconfig")
    until(lambda: "attic" in pool.run("condor_status", "-af", "Room"))
    pool.write("go")
    assert pool.wait_gone(job)[0]["NumJobStarts"] == 1
