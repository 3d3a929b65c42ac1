"""A job stays inside what it asked for, and nothing of it is left when it ends."""

import re
import shlex
import sys
from pathlib import Path

import psutil
import pytest
from pools import until

HELD = 5


def python(code):
    return f"{shlex.quote(sys.executable)} -c {shlex.quote(code)}"


def eat(mib):
    """Hold this much memory until the file `go` appears."""
    wait = "while not os.path.exists(sys.argv[1]): time.sleep(0.05)"
    return python(f"import os, sys, time; x = b'x' * ({mib} << 20)\n{wait}") + ' "$WORK/go"'


def is_gone(pid):
    return not psutil.pid_exists(pid)


def test_a_job_over_its_memory_is_held_and_the_command_in_the_reason_mends_it(machine):
    machine.script("job.sh", f"echo started; echo warned >&2; {eat(170)}")
    job = machine.submit(
        "executable = job.sh\nrequest_memory = 128\noutput = out\nerror = err\n"
        "should_transfer_files = YES\nqueue"
    )
    ad = machine.wait_status(job, HELD)
    assert ad["HoldReasonCode"] == 34
    peak, allowed = map(int, re.findall(r"(\d+) MiB", ad["HoldReason"]))
    assert peak >= allowed == 128
    assert (machine.read("out"), machine.read("err")[:7]) == ("started\n", "warned\n")
    machine.write("go")
    machine.run("sh", "-c", ad["HoldReason"].partition("more: ")[2])
    assert machine.wait_gone(job)[0]["ExitCode"] == 0


def test_the_memory_of_all_a_jobs_processes_counts(machine):
    machine.script("job.sh", f"for n in 1 2 3; do {eat(60)} & done; wait")
    job = machine.submit("executable = job.sh\nrequest_memory = 128\nqueue")
    assert machine.wait_status(job, HELD)["HoldReasonCode"] == 34


def test_a_job_that_asked_for_no_memory_is_measured_and_not_held(machine):
    machine.script("job.sh", eat(300))
    job = machine.submit("executable = job.sh\nlog = log\nqueue")
    until(lambda: machine.ads("condor_q", job)[0].get("ResidentSetSize", 0) > 300 << 10)
    machine.write("go")
    machine.run("condor_wait", "log")
    assert 300 <= int(machine.run("condor_history", job, "-af", "MemoryUsage")) < 400
    assert re.search(r"Memory \(MB\) +: +3\d\d ", machine.read("log"))


def test_the_page_cache_is_not_counted(machine):
    machine.script("job.sh", "head -c 300000000 /dev/zero > big; cat big > /dev/null; rm big")
    job = machine.submit("executable = job.sh\nrequest_memory = 128\nqueue")
    assert machine.wait_gone(job)[0]["ExitCode"] == 0


def test_a_job_over_its_disk_is_held(machine):
    machine.script("job.sh", "echo so far; head -c 9000000 /dev/urandom > big; await never")
    job = machine.submit(
        "executable = job.sh\nrequest_disk = 2M\noutput = out\nshould_transfer_files = YES\nqueue"
    )
    ad = machine.wait_status(job, HELD)
    assert ad["HoldReasonCode"] == 34
    assert "request_disk" in ad["HoldReason"]
    assert machine.read("out") == "so far\n"


def test_output_and_error_come_back_however_the_job_ends(machine):
    machine.script(
        "job.sh",
        """
        trap '' TERM; echo out $1; echo err $1 >&2; echo > "$WORK/up.$1"
        case $1 in crash) kill -SEGV $$;; checkpoint) exit 85;; esac; await never
        """,
    )
    job = machine.submit(
        """
        executable = job.sh
        arguments = $(how)
        output = out.$(how)
        error = err.$(how)
        log = log
        should_transfer_files = YES
        job_max_vacate_time = 1
        checkpoint_exit_code = 85
        transfer_checkpoint_files = never_made
        requirements = NumJobStarts == 0
        periodic_hold = Stop =?= true
        queue how in policy, vacate, suspended, crash, checkpoint
        """
    )
    ways = ("policy", "vacate", "suspended", "crash", "checkpoint")
    until(lambda: all(machine.read(f"up.{how}") for how in ways[:3]))
    machine.run("condor_qedit", f"{job}.0", "Stop", "true")
    machine.run("condor_vacate_job", "-fast", f"{job}.1")
    machine.run("condor_suspend", f"{job}.2")
    until(lambda: (10, job, 2) in machine.events("log"))
    machine.run("condor_rm", f"{job}.2")
    until(lambda: len({proc for code, _, proc in machine.events("log") if code in (4, 5)}) == 5)
    for how in ways:
        assert machine.read(f"out.{how}") + machine.read(f"err.{how}") == f"out {how}\nerr {how}\n"


@pytest.mark.parametrize("shared", ["cgroups"], indirect=True)
def test_a_job_has_its_share_of_cpu_and_cannot_hide_in_a_group_of_its_own(machine):
    machine.script(
        "job.sh",
        """
        own() { echo /sys/fs/cgroup/$1$(grep -E "[:,]$1[:,]" /proc/self/cgroup | cut -d: -f3); }
        inner=$(own memory)/inner; mkdir $inner
        env -i setsid sleep 300 & echo $! > $inner/cgroup.procs
        echo $(cat $(own cpu)/cpu.shares) $! $inner; await go
        """,
    )
    job = machine.submit("executable = job.sh\nrequest_cpus = 3\noutput = out\nqueue")
    shares, child, inner = until(lambda: machine.read("out")).split()
    assert (shares, Path(inner).exists()) == ("3072", True)
    machine.run("condor_rm", job)
    machine.wait_gone(job)
    assert is_gone(int(child)) and not Path(inner).parent.exists()


def test_cpu_time_and_disk_reach_the_ad(machine):
    burn = python("import time\nwhile time.process_time() < 1.1: sum(range(99999))")
    machine.script("job.sh", f"{burn}; head -c 3000000 /dev/urandom > made")
    job = machine.submit("executable = job.sh\nshould_transfer_files = YES\nqueue")
    ad = machine.wait_gone(job)[0]
    assert 1 <= ad["RemoteUserCpu"] + ad["RemoteSysCpu"] < 3
    assert 2900 <= ad["DiskUsage"] < 4000


def test_stack_size_and_core_size_are_set(machine):
    machine.script("job.sh", "ulimit -s; ulimit -c")
    job = machine.submit(
        "executable = job.sh\noutput = out\nstack_size = 4096\ncore_size = 51200\nqueue"
    )
    machine.wait_gone(job)
    assert machine.read("out").split() == ["4096", "100"]


@pytest.mark.parametrize("ending", ["exit", "condor_rm", "condor_hold"])
def test_daemonized_children_and_the_scratch_folder_go_with_the_job(machine, ending):
    hide = "env -i" if machine.has_cgroups else ""
    machine.script(
        "job.sh",
        f"""
        mkdir -p "$_CONDOR_SCRATCH_DIR/locked/inner" && chmod 0 "$_CONDOR_SCRATCH_DIR/locked"
        echo "$_CONDOR_SCRATCH_DIR" > "$WORK/scratch"
        ({hide} setsid sh -c 'trap "" TERM HUP; echo $$ > "$0"; exec sleep 300' "$WORK/pid" &)
        await go
        """,
    )
    job = machine.submit("executable = job.sh\nlog = log\nqueue")
    child = int(until(lambda: machine.read("pid")))
    if ending == "exit":
        machine.write("go")
    else:
        machine.run(ending, job)
    until(lambda: {5, 9, 12} & {code for code, *_ in machine.events("log")}, "the job to end")
    assert is_gone(child)
    assert not Path(machine.read("scratch").strip()).exists()


def test_one_jobs_end_spares_the_daemonized_children_of_another(machine):
    machine.script(
        "job.sh",
        """(setsid sh -c 'echo $$ > "$0"; exec sleep 300' "$WORK/pid.$1" &); await go.$1""",
    )
    machine.submit("executable = job.sh\narguments = $(Process)\nqueue 2")
    first, second = (int(until(lambda n=n: machine.read(f"pid.{n}"))) for n in range(2))
    machine.write("go.0")
    until(lambda: is_gone(first))
    assert not is_gone(second)


def test_a_job_that_ignores_its_soft_kill_is_killed_after_its_grace(machine):
    machine.script("job.sh", """trap 'echo asked > "$WORK/asked"' USR1; echo > up; await never""")
    job = machine.submit("executable = job.sh\nkill_sig = SIGUSR1\njob_max_vacate_time = 2\nqueue")
    until(lambda: machine.read("up"))
    machine.run("condor_rm", job)
    machine.wait_gone(job)
    assert machine.read("asked") == "asked\n"


def test_suspending_freezes_every_process_of_the_job(machine):
    machine.script("job.sh", """setsid sleep 300 & echo $$ $! > "$WORK/pids"; wait""")
    job = machine.submit("executable = job.sh\nqueue")
    family = [psutil.Process(int(pid)) for pid in until(lambda: machine.read("pids")).split()]
    machine.run("condor_suspend", job)
    until(lambda: {member.status() for member in family} == {psutil.STATUS_STOPPED})
    machine.run("condor_continue", job)
    until(lambda: {member.status() for member in family} == {psutil.STATUS_SLEEPING})


def test_short_jobs_find_nothing_of_each_other_in_scratch(machine):
    machine.script(
        "job.sh",
        """
        cd "$_CONDOR_SCRATCH_DIR"; echo $(stat -c %a .) $(ls -A) >> "$WORK/found"
        case $(($1 % 4)) in
            0) touch file .hidden;; 1) mkdir -p a/b;; 2) chmod 755 .;; 3) ln -s "$WORK" link;;
        esac
        """,
    )
    machine.wait_gone(machine.submit("executable = job.sh\narguments = $(Process)\nqueue 24"))
    assert machine.read("found").splitlines() == ["700 .job.ad .kuntur-tmp .machine.ad"] * 24
    until(lambda: not list((machine.home / "execute").iterdir()), "the scratch directories to go")
