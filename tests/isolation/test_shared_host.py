"""A job on a shared host with default settings has only what it was given."""

import contextlib
import os
import re
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from campus import UIDS, Campus
from pools import BIN, need, until

from kuntur.host.linux import cgroups

PLACES = ("/tmp", "/var/tmp", "/dev/shm")
# Stand-ins for two GPUs: the numbers of /dev/full and /dev/random, under other names.
GPUS = {"one": "1 7", "two": "1 8"}
INVENTORY = """#!/bin/sh
echo 'DetectedGPUs = "one, two"'
echo 'one = [DeviceNodes = "/dev/standins/one"]'
echo 'two = [DeviceNodes = "/dev/standins/two"]'
"""
CONFIG = "NUM_CPUS = 8\nMAX_PROCESSES_PER_CPU = 40\nMACHINE_RESOURCE_INVENTORY_GPUs = /etc/gpus"
BUS = f"/run/user/{UIDS['alice']}/bus"


@pytest.fixture(scope="module")
def campus():
    with Campus() as campus:
        host = campus.host("head", CONFIG)
        nodes = (f"mknod -m 666 /dev/standins/{name} c {ids}" for name, ids in GPUS.items())
        host.spaces.sh(f"""
            mkdir /etc/dev; mount -t tmpfs -o mode=755 none /etc/dev
            cp -a /dev/null /dev/zero /dev/urandom /dev/ptmx /dev/fd /dev/std* /etc/dev
            mkdir /etc/dev/mqueue; unshare --ipc mount -t mqueue none /etc/dev/mqueue
            mkdir /etc/dev/pts /etc/dev/standins; mount --bind /dev/pts /etc/dev/pts
            mkdir -m 1777 /etc/dev/shm; mount --rbind /etc/dev /dev; {"; ".join(nodes)}
            mount -t tmpfs -o mode=755 none /run; mkdir -p {os.path.dirname(BUS)}; touch {BUS}
            mount -t tmpfs -o mode=755 none /mnt; mount --make-shared /mnt
            cat > /etc/gpus <<'END'\n{INVENTORY}END\nchmod 755 /etc/gpus
        """)
        host.kuntur("init", "--address", host.address)
        host.kuntur("up")
        yield campus
        campus.check_logs()


@pytest.fixture(scope="module")
def head(campus):
    return campus.hosts[0]


@pytest.fixture
def alice(head):
    return head.login("alice")


@pytest.fixture
def bob(head):
    return head.login("bob")


@pytest.fixture
def outside():
    """A directory in the host's /tmp, which a job's environment does not name."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.chown(directory, UIDS["alice"], UIDS["alice"])
        yield Path(directory)


class Job:
    """A script that has been submitted. Both of its streams go to one file."""

    count = 0

    def __init__(self, user, body, more=""):
        Job.count += 1
        self.user, self.name = user, f"job{Job.count}"
        user.script(self.name, f"exec 2>&1\n{body}")
        files = f"executable = {self.name}\noutput = {self.name}.out\nlog = {self.name}.log"
        self.id = user.submit(f"{files}\n{more}\nqueue")

    def said(self, text="ready"):
        until(lambda: text in self.user.read(f"{self.name}.out"), f"{self.name} to say {text}")
        return self.user.read(f"{self.name}.out")

    def log(self):
        return self.user.read(f"{self.name}.log")

    def output(self):
        until(lambda: re.search("Job terminated|was held", self.log()), f"{self.name} to end")
        assert "was held" not in self.log(), self.log()
        return self.user.read(f"{self.name}.out")

    def hold_reason(self):
        return self.user.wait_status(self.id, 5)["HoldReason"]

    def remove(self):
        self.user.run("condor_rm", self.id)
        self.user.wait_gone(self.id)


def running(head, *command):
    """The host's processes that have this command line."""
    space, found = os.readlink(f"/proc/{head.spaces.first.pid}/ns/pid"), []
    for process in psutil.process_iter():
        with contextlib.suppress(OSError, psutil.Error):
            is_inside = os.readlink(f"/proc/{process.pid}/ns/pid") == space
            found += [process] * (is_inside and process.cmdline() == list(command))
    return found


def test_each_job_has_its_own_temporary_directories_which_go_with_it(campus, head, alice, bob):
    files = " ".join(f"{place}/{campus.folder.name}.dat" for place in PLACES)
    writer = Job(
        alice, f"echo secret | tee {files} >/dev/null; echo ready; await read; cat {files}"
    )
    writer.said()
    for user in (bob, alice):
        assert Job(user, f"cat {files}").output().count("No such file") == 3
    assert head.spaces.sh(f"ls {files} 2>/dev/null || true") == ""
    campus.post("read")
    assert writer.output().count("secret") == 3
    until(lambda: not list(head.path("execute").glob("*/dir_*")), "the directories to go")


def test_short_jobs_share_a_shim_and_see_nothing_of_each_other(alice):
    look = "echo $PPID $(ls -A /var/tmp /dev/shm /dev/mqueue /tmp | grep -c left)"
    look += "$(ipcs | grep ^0x | head -c2)"
    leave = """case $1 in
        3) touch /tmp/left;; 13) touch /dev/shm/left;; 23) touch /dev/mqueue/left;;
        33) ipcmk -M 4096 > /dev/null;;
    esac"""
    alice.script("short", f"{look}\n{leave}")
    alice.wait_gone(
        alice.submit("executable = short\narguments = $(Step)\noutput = s.$(Step)\nqueue 60")
    )
    parents, counts = zip(*(alice.read(f"s.{n}").split() for n in range(60)), strict=True)
    assert set(counts) == {"0"} and len(set(parents)) < 50


def test_tmp_counts_as_disk_and_shared_memory_as_memory(alice):
    fill = "head -c 200M /dev/zero > {}/big; sleep 60"
    disk = Job(alice, fill.format("/var/tmp"), "request_disk = 10M")
    memory = Job(alice, fill.format("/dev/shm"), "request_memory = 64M")
    assert "request_disk" in disk.hold_reason() and "request_memory" in memory.hold_reason()


def test_a_job_in_place_keeps_its_directory_program_and_files_under_tmp(alice, outside):
    (outside / "work").mkdir(mode=0o777)
    (outside / "work").chmod(0o777)
    (outside / "in").write_text("data\n")
    body = f"cat ../in > made; touch {outside}.junk"
    assert Job(alice, body, f"initialdir = {outside}/work\nlog = /home/alice/place.log").id
    until(lambda: "Job terminated" in alice.read("place.log"))
    assert (outside / "work/made").read_text() == "data\n"
    assert not os.path.exists(f"{outside}.junk")
    assert f"is deleted with it, including '{outside}.junk'" in alice.read("place.log")

    assert Job(alice, f"cat {outside}/in").output() == "data\n"
    assert "No such" in Job(alice, f"cat {outside}/in", "should_transfer_files = YES").output()

    assert Job(alice, 'cp "$1" "$2"', f"arguments = {outside}/in {outside}/copy").output() == ""
    assert (outside / "copy").read_text() == "data\n"

    (alice.work / "link").symlink_to(outside)
    assert Job(alice, 'cat "$1"', "arguments = link/in").output() == "data\n"

    (outside / "program").write_text("#!/bin/sh\necho ran")
    (outside / "program").chmod(0o755)
    more = f"executable = {outside}/program\ntransfer_executable = false"
    assert Job(alice, "", f"{more}\nshould_transfer_files = YES").output() == "ran\n"


def test_a_result_that_a_job_names_at_the_top_of_tmp_is_not_lost(alice, outside):
    result = Path(f"{outside}.result")
    try:
        Job(alice, 'echo made > "${1#*=}"', f"arguments = --out={result}").output()
        assert result.read_text() == "made\n"
        more = f"should_transfer_files = YES\ntransfer_output_files = {result}"
        Job(alice, f"echo sent > {result}", more).output()
        assert alice.read(result.name) == "sent\n"
    finally:
        result.unlink(missing_ok=True)


def test_tmpdir_chirp_shells_and_checkpoints_work(campus, alice):
    body = f"""
        [ -e state ] || {{ touch state /tmp/mine; (setsid sleep 300 &); exit 85; }}
        touch "$TMPDIR/file" && ls "$_CONDOR_SCRATCH_DIR/.kuntur-tmp"
        {BIN}/condor_chirp get_job_attr Owner; touch $WORK/restarted; await looked
    """
    more = "checkpoint_exit_code = 85\nwant_io_proxy = true\nshould_transfer_files = YES"
    job = Job(alice, body, more)
    until(lambda: campus.notices("restarted"))
    assert alice.run("condor_ssh_to_job", job.id, "ls /tmp/mine") == "/tmp/mine\n"
    campus.post("looked")
    assert job.output().split() == ["file", '"alice"']


def test_a_job_cannot_see_or_signal_another_users_processes(alice, bob):
    other = Job(bob, "echo $$ ready; exec sleep 301")
    pid = other.said().split()[0]
    said = Job(alice, f"ls /proc/{pid}/cmdline; kill {pid}; stat -c %U /proc/[0-9]*/").output()
    assert "No such file" in said and "not permitted" in said
    assert not {"bob", "root", "kuntur"} & set(said.split())
    other.remove()


def test_a_job_opens_only_its_own_gpu(alice):
    body = """
        echo $_CONDOR_AssignedGPUs
        for gpu in one two; do head -c0 /dev/standins/$gpu 2>/dev/null && echo $gpu; done; true
    """
    given, *opened = Job(alice, body, "request_gpus = 1").output().split()
    assert opened == [given]
    assert Job(alice, body).output().split() == ["-1"]
    assert "GPU that it was not given" in Job(alice, "", "input = /dev/standins/one").hold_reason()


def test_a_transfer_plugin_has_the_jobs_limits_and_ends_with_its_transfer(head, alice):
    alice.script(
        "plugin",
        """
        (setsid sleep 306 &)
        { cat /proc/self/cgroup; head -c0 /dev/standins/one; } > data 2>&1
        echo '[TransferSuccess = true]' > $4
    """,
    )
    more = "transfer_plugins = own=plugin\ntransfer_input_files = own://host/data"
    said = Job(alice, "cat data", f"{more}\nshould_transfer_files = YES").output()
    assert "/job.alice." in said and "cannot open" in said
    assert running(head, "sleep", "306") == []


def test_a_job_is_removed_while_its_plugin_hangs(campus, head, alice):
    alice.script("hangs", "touch $WORK/hanging; exec sleep 307")
    more = "transfer_plugins = own=hangs\ntransfer_input_files = own://host/data"
    job = Job(alice, "", f"{more}\nshould_transfer_files = YES")
    until(lambda: campus.notices("hanging"))
    job.remove()
    until(lambda: not running(head, "sleep", "307"))


def test_how_a_job_ends_and_what_it_used_are_reported(alice):
    pool = "import multiprocessing as m; print(m.get_context('fork').Pool(2).map(abs, [-1]))"
    busy = "import time\nkept = b'x' * (90 << 20)\nwhile time.process_time() < 0.5: pass"
    codes, signalled = Job(alice, "exit 7"), Job(alice, "kill -SEGV $$")
    python = Job(alice, f'{sys.executable} -c "{pool}"; {sys.executable} -c "{busy}"')
    url = Job(alice, "cat hostname", "transfer_input_files = file:///etc/hostname")
    broken = Job(alice, "", "executable = /etc/passwd\ntransfer_executable = false")
    assert alice.wait_gone(codes.id)[0]["ExitCode"] == 7
    assert alice.wait_gone(signalled.id)[0]["ExitSignal"] == 11
    [ad] = alice.wait_gone(python.id)
    assert python.output() == "[1]\n" and ad["ResidentSetSize"] > 90 << 10
    assert ad["RemoteUserCpu"] + ad["RemoteSysCpu"] >= 0.5
    assert url.output() == alice.run("cat", "/etc/hostname")
    assert "chmod +x" in broken.hold_reason()


def test_a_suspended_job_goes_on_and_sees_a_later_mount(campus, head, alice):
    job = Job(alice, "echo $$ ready; await mounted; cat /mnt/late/file")
    stat = f"/proc/{job.said().split()[0]}/stat"
    alice.run("condor_suspend", job.id)
    until(lambda: "was suspended" in job.log())
    if head.cgroups:  # Version 2 freezes it. A shell shows D if its new child was stopped.
        until(lambda: head.spaces.sh(f"cat {stat}").split()[2] in "TD", "the job to stop")
    head.spaces.sh("cd /mnt; mkdir late; mount -t tmpfs none late; echo late > late/file")
    campus.post("mounted")
    alice.run("condor_continue", job.id)
    assert job.output().endswith("late\n")


def test_a_job_cannot_lift_its_limits_or_leave_its_cgroup(head, alice):
    own = " ".join(head.cgroups.values()) or "/sys/fs/cgroup/kuntur-*-users"
    body = f"""
        find {own} -user alice
        before=$(cat /proc/self/cgroup)
        for file in $(find {own} -name cgroup.procs); do
            (echo $$ > $file) 2>/dev/null
        done
        [ "$before" = "$(cat /proc/self/cgroup)" ] && echo stayed
        dd if=/dev/zero of=/dev/null bs=300M count=1
    """
    job = Job(alice, body, "request_memory = 64M")
    assert "request_memory" in job.hold_reason()
    assert job.said("stayed").startswith("stayed")


def test_an_account_cannot_trace_its_runner_or_a_shim(head, alice):
    job = Job(alice, "echo $PPID ready; sleep 300")
    for pid in (job.said().split()[0], head.root.daemons()["runner.alice"]):
        assert "Permission denied" in alice.attempt("head", "-c0", f"/proc/{pid}/mem").stderr
    job.remove()


def test_a_job_cannot_signal_its_runner(head, alice):
    kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if kernel < (6, 12):
        pytest.skip("this takes Linux 6.12")
    Job(alice, "").output()
    runner = head.root.daemons()["runner.alice"]
    assert "not permitted" in Job(alice, f"kill -0 {runner}").output()


def test_nothing_outlives_a_job(head, alice):
    neighbour = Job(alice, "echo ready; exec sleep 300")  # An idle runner kills all orphans anyway.
    neighbour.said()
    leave = "env -i setsid sh -c 'touch $0/up; exec sleep 302' $TMPDIR &"
    Job(alice, f"({leave}); until [ -e $TMPDIR/up ]; do sleep 0.1; done").output()
    assert running(head, "sleep", "302") == []
    neighbour.remove()


def test_a_job_whose_shim_is_killed_runs_again(head, alice):
    job = Job(alice, "[ -e ran ] && exit; touch ran; echo $PPID ready; exec sleep 308")
    head.spaces.sh(f"kill -9 {job.said().split()[0]}")
    [ad] = alice.wait_gone(job.id)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 2) and "shim, was killed" in job.log()
    assert running(head, "sleep", "308") == []


def test_a_job_that_always_kills_its_shim_is_held(head, alice):
    assert "$PPID" in Job(alice, "(setsid sleep 309 &); kill -9 $PPID; sleep 300").hold_reason()
    assert running(head, "sleep", "309") == []


def test_a_job_that_stops_its_shim_can_be_removed(head, alice):
    job = Job(alice, "kill -STOP $PPID; echo ready; exec sleep 305", "job_max_vacate_time = 1")
    job.said()
    job.remove()
    until(lambda: not running(head, "sleep", "305"))


def test_a_job_cannot_reach_its_users_service_manager(alice):
    more = f"environment = DBUS_SESSION_BUS_ADDRESS=unix:path={BUS}"
    assert alice.run("ls", BUS) and "No such file" in Job(alice, f"ls {BUS}", more).output()


def test_a_fork_storm_harms_only_its_own_job_whose_owner_is_told(head, alice, bob):
    storm = "(for n in $(seq 200); do sleep 303 & done) 2>/dev/null; echo ready; exec sleep 300"
    job = Job(alice, storm)
    job.said()
    assert 30 < len(running(head, "sleep", "303")) < 40
    for user in (alice, bob):
        other = Job(user, "echo a | cat | cat")
        assert other.output() == "a\n" and "limit" not in other.log()
    until(lambda: "reached its limit of 40 processes" in job.log())
    job.remove()
    assert running(head, "sleep", "303") == []


def test_cpu_follows_request_cpus_across_users(head, alice, bob):
    need(
        "cpu" in cgroups.directories_of(".") or os.path.exists("/sys/fs/cgroup/cpu.stat"), "no cpu"
    )
    core = min(os.sched_getaffinity(0))
    spin = "exec taskset -c {} sh -c 'echo ready; while :; do :; done' {}"
    jobs = [
        Job(user, spin.format(core, user.user), f"request_cpus = {cpus}")
        for user, cpus in ((alice, 1), (bob, 4))
    ]
    assert all(job.said() for job in jobs)
    loops = [
        running(head, "sh", "-c", "echo ready; while :; do :; done", name)[0]
        for name in ("alice", "bob")
    ]
    before = [loop.cpu_times().user for loop in loops]

    def used():
        return [loop.cpu_times().user - was for loop, was in zip(loops, before, strict=True)]

    until(lambda: sum(used()) > 1)
    light, heavy = used()
    for job in jobs:
        job.remove()
    assert 2.5 < heavy / light < 6


def test_a_dag_runs(alice):
    alice.write("node.sub", "executable = /bin/true\nqueue")
    alice.write("local.sub", "universe = local\nexecutable = /bin/test\narguments = -e pre\nqueue")
    nodes = "JOB a node.sub\nJOB b local.sub\nPARENT a CHILD b"
    alice.write("flow.dag", f"{nodes}\nSCRIPT PRE a /bin/touch pre\n")
    alice.run("condor_submit_dag", "flow.dag")
    alice.run("condor_wait", "flow.dag.dagman.log")
    assert "(return value 0)" in alice.read("flow.dag.dagman.log")


def test_a_restart_of_the_root_helper_disturbs_no_job(campus, head, alice):
    job = Job(alice, "echo kept > /tmp/file; echo ready; await restart; cat /tmp/file")
    job.said()
    head.kill("helper")
    assert Job(alice, "echo meanwhile").output() == "meanwhile\n"
    head.kuntur("up")
    campus.post("restart")
    assert job.output().split() == ["ready", "kept"] and job.log().count("Job executing") == 1


def test_a_restart_of_the_agent_disturbs_no_job(campus, head, alice):
    job = Job(alice, "echo ready; await agent")
    job.said()
    head.kill("agent")
    head.kuntur("up")
    campus.post("agent")
    assert alice.wait_gone(job.id)[0]["NumJobStarts"] == 1


def test_a_job_outlives_its_launcher_and_the_next_job_gets_a_new_one(campus, head, alice):
    job = Job(alice, "(sleep 310 &); echo ready; await launcher")
    job.said()
    [left] = running(head, "sleep", "310")
    next(one for one in left.parents() if one.name() == "kuntur-launcher").kill()
    campus.post("launcher")
    [ad] = alice.wait_gone(job.id)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 1) and running(head, "sleep", "310") == []
    assert Job(alice, "echo next").output() == "next\n"


def test_the_jobs_of_a_lost_runner_are_killed_and_run_again(head, alice):
    job = Job(alice, "[ -e again ] && exit; touch again; echo ready; exec sleep 304")
    job.said()
    head.spaces.sh(f"kill -9 {head.root.daemons()['runner.alice']}")
    job.output()
    assert running(head, "sleep", "304") == []
