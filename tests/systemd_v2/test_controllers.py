"""A shared head under real systemd with cgroup v2's controllers, with no setting but its size.

The tests share one boot, and run in order. Two jobs run throughout, and the last test ends them.
"""

import json
import os
from pathlib import PurePosixPath

import pytest
from nspawn import Lab
from pools import until
from virtual_host import COMMAND_SECONDS, VirtualHost

UNIT = PurePosixPath("/sys/fs/cgroup/kuntur.slice/kuntur-jobs.service")
DAEMONS = [f"kuntur-{role}" for role in ("helper", "manager", "access", "agent")]
HELD, MIB = 5, 1 << 20
# It says where it is, and then runs each script that it is given, until its signal.
RESIDENT = """
trap 'sleep 2; echo saved > $WORK/$1.saved; exit 1' USR2
[ ! -e $WORK/$1.saved ] || { echo resumed; exit; }
cut -d: -f3 /proc/self/cgroup > $WORK/$1.group
while :; do
    until [ -e $WORK/$1.do ]; do sleep 2; done
    sh $WORK/$1.do > $WORK/$1.part 2>&1
    rm $WORK/$1.do; mv $WORK/$1.part $WORK/$1.done
done
"""
STORM = """
import os, signal
children = []
try:
    while len(children) < 100:
        children.append(os.fork() or signal.pause())
except BlockingIOError:
    pass
for child in children:
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
print(len(children))
"""

pytestmark = pytest.mark.timeout(900)


class Resident:
    """A running job, in which a test can run scripts."""

    def __init__(self, user, cpus):
        self.user, self.board = user, user.host.lab.board
        user.script("resident.sh", RESIDENT)
        self.id = user.submit(f"""
            executable = resident.sh
            arguments = {user.user}
            output = resident.out
            log = resident.log
            request_cpus = {cpus}
            request_memory = 100
            kill_sig = SIGUSR2
            queue
        """)
        said = self._file("group")
        found = until(lambda: said.exists() and said.read_text().strip(), "the job to start")
        self.group = PurePosixPath(f"/sys/fs/cgroup{found}")

    def _file(self, kind):
        return self.board / f"{self.user.user}.{kind}"

    def begin(self, script):
        self._file("done").unlink(missing_ok=True)
        self._file("new").write_text(script)
        os.chown(self._file("new"), self.user.uid, -1)
        self._file("new").rename(self._file("do"))

    def end(self):
        until(self._file("done").exists, "the script to end")
        return self._file("done").read_text()

    def sh(self, script):
        self.begin(script)
        return self.end()


@pytest.fixture(scope="module")
def head():
    with Lab() as lab, pytest.MonkeyPatch.context() as patch:
        patch.setattr("pools.PATIENCE", COMMAND_SECONDS)
        head = VirtualHost(lab, "head").boot()
        head.root.sh("""
            kuntur init -address head
            systemctl enable /var/lib/kuntur/systemd/*.service
            kuntur up
        """)
        yield head


@pytest.fixture(scope="module")
def jobs(head):
    return Resident(head.alice, 1), Resident(head.bob, 2)


@pytest.fixture(autouse=True)
def logs_of_a_failure(head):
    yield
    print(head.logs())


def read(head, *paths):
    return head.root.run("cat", *paths).split()


def limits(head, jobs):
    groups = [jobs[0].group.parent, *(job.group for job in jobs)]
    names = "memory.max", "cpu.weight", "pids.max"
    return read(head, UNIT.parent / "cpu.weight", *(g / name for g in groups for name in names))


def test_jobs_are_in_the_unit_to_which_the_controllers_are_delegated(head, jobs):
    assert {"memory", "cpu", "pids"} <= {*read(head, UNIT / "cgroup.subtree_control")}
    for job in jobs:
        assert job.group.parent.parent == UNIT
        assert 100 * MIB <= int(*read(head, job.group / "memory.max")) <= 128 * MIB


def test_all_jobs_together_have_the_hosts_memory_setting_and_a_low_weight(head, jobs):
    weight, memory = read(head, UNIT.parent / "cpu.weight", jobs[0].group.parent / "memory.max")
    assert (int(weight), int(memory)) == (11, (2048 + 2 * 64) * MIB)  # With two runners.


def test_a_job_can_neither_lift_its_limits_nor_leave_them(head, jobs):
    job, before = jobs[0], limits(head, jobs)
    said = job.sh(f"""
        echo max > {job.group}/memory.max; echo max > {job.group}/pids.max
        echo max > {job.group.parent}/memory.max; echo 0 > {UNIT}/keeper/cgroup.procs
    """)
    assert said.count("Permission denied") == 4, said
    assert limits(head, jobs) == before


def test_a_job_over_its_memory_is_held_and_nothing_else_dies(head, jobs):
    before = head.root.daemons(), head.show("kuntur-jobs", "MainPID")
    head.alice.script("greedy.sh", "dd if=/dev/zero of=/dev/null bs=300M count=1")
    greedy = head.alice.submit("executable = greedy.sh\nrequest_memory = 64\nqueue")
    assert head.alice.wait_status(greedy, HELD)["HoldReasonCode"] == 34
    events = read(head, UNIT / "memory.events")
    assert int(events[events.index("oom_kill") + 1]) > 0  # So systemd has heard of it.
    assert (head.root.daemons(), head.show("kuntur-jobs", "MainPID")) == before
    assert [job.sh("echo alive") for job in jobs] == ["alive\n"] * 2
    head.alice.run("condor_rm", greedy)


def test_cpu_follows_request_cpus_across_users(head, jobs):
    assert read(head, *(job.group / "cpu.weight" for job in jobs)) == ["100", "200"]
    for job in jobs:
        job.begin("taskset 1 timeout 7 sh -c 'while :; do :; done'")
    usage = f"awk '/usage_usec/ {{print $2}}' {jobs[0].group}/cpu.stat {jobs[1].group}/cpu.stat"
    a, b, later_a, later_b = map(int, head.root.sh(f"sleep 2.5; {usage}; sleep 3; {usage}").split())
    for job in jobs:
        job.end()
    assert 1.5 < (later_b - b) / (later_a - a) < 2.7


def test_a_job_has_its_own_tmp_and_sees_only_its_users_processes(head, jobs):
    head.root.run("touch", "/tmp/hosts")
    for job in jobs:
        name = job.user.user
        seen = job.sh(f"touch /tmp/{name} /dev/shm/{name}; ls /tmp /dev/shm").split()
        assert [file for file in seen if file in ("hosts", "alice", "bob")] == [name] * 2
        assert set(job.sh("ps -eo user=").split()) == {name}
    assert head.root.sh("ls /tmp /dev/shm | grep -c 'alice\\|bob' || true") == "0\n"


def test_a_job_has_many_files_and_no_limit_on_locked_memory(jobs):
    said = jobs[0].sh("ulimit -n; ulimit -Hn; ulimit -l")
    assert said.split() == ["65536", "524288", "unlimited"]


def test_the_limits_outlive_a_reload_and_a_restart_of_each_unit(head, jobs):
    before = limits(head, jobs)
    restarts = (f"restart {unit}" for unit in (*DAEMONS, "kuntur-shutdown"))
    for verb in ("daemon-reload", "daemon-reexec", *restarts):
        head.root.sh(f"systemctl {verb}; kuntur up")
        assert limits(head, jobs) == before, verb
    assert head.root.attempt("systemctl", "restart", "kuntur-jobs").returncode != 0
    assert [job.sh("echo alive") for job in jobs] == ["alive\n"] * 2


def test_a_jobs_processes_are_capped(head, jobs):
    assert 512 <= int(*read(head, jobs[0].group / "pids.max")) <= 10_000
    head.configure("MAX_PROCESSES_PER_CPU = 20")
    head.root.run("condor_reconfig")
    head.bob.write("storm.py", f"#!/usr/bin/python3{STORM}").chmod(0o755)
    storm = head.bob.submit("executable = storm.py\noutput = storm.out\nlog = storm.log\nqueue")
    head.bob.wait_gone(storm)
    assert 10 < int(head.bob.read("storm.out")) <= 20
    assert "limit of 20 processes" in head.bob.read("storm.log")


def test_the_doctor_finds_nothing(head, jobs):
    findings = json.loads(head.root.run("kuntur", "doctor", "-json"))
    assert [one for one in findings if one["level"] not in ("ok", "skipped")] == []
    assert [one["level"] for one in findings if one["check"] == "cgroups"] == ["ok"]


def test_a_reboot_gives_jobs_their_signal_and_the_limits_come_back(head, jobs):
    head.reboot()
    assert [(head.lab.board / f"{job.user.user}.saved").exists() for job in jobs] == [True] * 2
    # Asking in the guest would take its one core from the jobs, which have a low weight.
    outputs = lambda: [job.user.read("resident.out") for job in jobs]  # noqa: E731
    until(lambda: outputs() == ["resumed\n"] * 2, "the jobs to run again")
    for job in jobs:
        assert "Kuntur was stopped on head" in job.user.read("resident.log")
    weight, memory = read(head, UNIT.parent / "cpu.weight", jobs[0].group.parent / "memory.max")
    assert (int(weight), int(memory)) == (11, (2048 + 2 * 64) * MIB)
