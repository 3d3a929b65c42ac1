"""The life of a head and a worker under real systemd, by the commands of the manual alone.

The tests are one story, and run in order: the hosts begin with the last release and are upgraded.
"""

import re

import pytest
from nspawn import Lab
from pools import until

RELEASE = "696319a"
ENABLE = "systemctl enable /var/lib/kuntur/systemd/*.service"
JOBS_UNIT = "/kuntur.slice/kuntur-jobs.service/"
IDLE, RUNNING = 1, 2
# It saves its work slowly at its signal, and ends at once when it finds that work again.
SAVER = """
[ ! -e state ] || { echo "resumed from $(cat state)"; exit; }
trap "sleep 2; echo saved > state; touch $WORK/$1.saved; exit 1" USR2
touch "$WORK/$1.started"
await never
"""
SAVES = "kill_sig = SIGUSR2\nwhen_to_transfer_output = ON_EXIT_OR_EVICT"

pytestmark = pytest.mark.timeout(300)


class Site:
    def __init__(self, lab):
        self.lab = lab
        self.head, self.worker = lab.add("head"), lab.add("worker")

    def start(self, user, name, machine, body='touch "$WORK/$1.started"; await $1.go', more=""):
        """Submit a job in a login of its own, and return when it runs."""
        user.script(f"{name}.sh", body)
        user.write(
            f"{name}.sub",
            f"executable = {name}.sh\narguments = {name}\noutput = {name}.out\nlog = {name}.log\n"
            f'should_transfer_files = YES\nrequirements = Machine == "{machine}"\n{more}\nqueue\n',
        )
        job = int(user.type(f"condor_submit -terse {name}.sub").split(".")[0])
        until((self.lab.board / f"{name}.started").exists, f"{name} to start")
        user.wait_status(job, RUNNING)
        return job

    def finish(self, user, name, job):
        (self.lab.board / f"{name}.go").touch()
        [ad] = user.wait_gone(job)
        return ad["NumJobStarts"], ad["ExitCode"]


@pytest.fixture(scope="module")
def site():
    with Lab() as lab:
        site = Site(lab)
        for host in lab.hosts:
            host.await_boot().install(RELEASE)
        site.head.root.type(f"kuntur init -address head; {ENABLE}; kuntur up")
        site.worker.root.type(f"{site.head.root.type('kuntur invite')}\nkuntur up; {ENABLE}")
        yield site


@pytest.fixture(autouse=True)
def logs_of_a_failure(site):
    yield
    print(*(host.logs() for host in site.lab.hosts), sep="\n")


def cgroup_of(host, pid):
    return host.root.run("cat", f"/proc/{pid}/cgroup").partition("0::")[2].strip()


def inhibitors(host):
    listed = host.root.run("systemd-inhibit", "--list", "--no-legend")
    return set(re.findall(r"^Kuntur .* (idle|sleep) .* block *$", listed, re.MULTILINE))


def test_an_upgrade_disturbs_no_job_and_brings_the_units_up_to_date(site):
    head, worker = site.head, site.worker
    here, there = site.start(head.alice, "old", "head"), site.start(head.bob, "far", "worker")
    for host in (head, worker):
        host.install()
        host.root.type("kuntur up -restart")
        for role, pid in host.root.daemons().items():
            assert "." in role or cgroup_of(host, pid) == f"/system.slice/kuntur-{role}.service"
        assert "/var/" not in host.root.sh("readlink -m /etc/systemd/system/*/kuntur-*")
        host.root.type(ENABLE)
        assert host.root.sh("systemd-analyze verify /etc/systemd/system/kuntur-* 2>&1") == ""
    assert site.finish(head.alice, "old", here) == site.finish(head.bob, "far", there) == (1, 0)
    in_root = lambda host: host.root.sh("ls -d /sys/fs/cgroup/kuntur*").split()  # noqa: E731
    until(lambda: in_root(head) == in_root(worker) == ["/sys/fs/cgroup/kuntur.slice"])


def test_jobs_live_in_the_delegated_unit_and_outlive_restarts(site):
    head, worker = site.head, site.worker
    body = 'ulimit -n; ulimit -l; cat /proc/self/cgroup; touch "$WORK/$1.started"; await $1.go'
    job = site.start(head.alice, "kept", "worker", body)
    assert JOBS_UNIT in cgroup_of(head, head.root.daemons()["courier.alice"])
    for host in (head, worker):
        host.root.ssh("systemctl restart 'kuntur-*'")
        assert host.root.sh("ls -d /sys/fs/cgroup/kuntur*") == "/sys/fs/cgroup/kuntur.slice\n"
    worker.root.type("systemctl stop kuntur-agent kuntur-helper kuntur-shutdown; kuntur up")
    assert worker.show("kuntur-shutdown", "ActiveState") == "active"
    assert 0 < int(worker.show("kuntur.slice", "CPUWeight")) < 100  # The owner comes first.
    assert site.finish(head.alice, "kept", job) == (1, 0)
    files, locked, groups = head.alice.read("kept.out").split("\n", 2)
    hard_files, hard_locked = worker.root.sh("ulimit -Hn; ulimit -Hl").split()
    assert int(files) >= min(int(hard_files), 65536)
    assert locked in ("unlimited", hard_locked)
    assert f"0::{JOBS_UNIT}" in groups


def test_a_logout_deletes_nothing_of_a_running_job(site):
    head = site.head
    body = """
        echo kept > /dev/shm/data; ipcmk -M 64 -S 1 -Q > /dev/null
        touch "$WORK/$1.started"; await $1.go
        cat /dev/shm/data; ipcs | grep -c ^0x
    """
    job = site.start(head.alice, "shm", "head", body)
    # Containers, and jobs without private directories, use the host's own.
    head.alice.type("touch /dev/shm/hosts")
    user = f"user-runtime-dir@{head.alice.uid}"
    until(lambda: head.show(user, "ActiveState") == "inactive", "the logout")
    until(lambda: "alice" not in head.root.run("loginctl", "list-users"), "logind to forget her")
    assert site.finish(head.alice, "shm", job) == (1, 0)
    assert head.alice.read("shm.out") == "kept\n3\n"
    head.alice.run("rm", "/dev/shm/hosts")


def test_a_job_cannot_have_its_users_systemd_start_a_process(site):
    head = site.head
    start = "XDG_RUNTIME_DIR=/run/user/$(id -u) systemd-run -q --user true"
    head.root.run("loginctl", "enable-linger", "alice")
    head.alice.type(start)
    body = f'{start} || echo refused; touch "$WORK/$1.started"; await $1.go'
    assert site.finish(head.alice, "unit", site.start(head.alice, "unit", "head", body)) == (1, 0)
    head.root.run("loginctl", "disable-linger", "alice")
    assert head.alice.read("unit.out") == "refused\n"


def test_a_personal_pool_that_a_logout_will_end_says_so(site):
    bob = site.worker.bob
    start = "KUNTUR_HOME=$HOME/own systemd-run -q --user --scope"
    done = bob.ssh(f"{start} condor_q; KUNTUR_HOME=$HOME/own kuntur uninstall -delete-queue -yes")
    assert "will stop when you log out" in done.stderr
    assert (done.returncode, list((bob.work / "own").iterdir())) == (0, [])


def test_a_host_stays_awake_only_while_jobs_run_and_nobody_is_at_its_console(site):
    head, worker = site.head, site.worker
    job = site.start(head.bob, "awake", "worker")
    until(lambda: inhibitors(worker) == {"idle", "sleep"}, "both locks")
    worker.root.run("touch", "/dev/tty9")  # As typing does.
    until(lambda: inhibitors(worker) == {"idle"}, "the owner to be allowed to suspend")
    site.finish(head.bob, "awake", job)
    until(lambda: not inhibitors(worker), "the locks to go")


def test_a_wrong_setting_stops_the_unit_and_is_in_its_status(site):
    worker = site.worker
    worker.configure("UPDATE_INTERVAL = soon(")
    worker.root.type("systemctl restart kuntur-agent")
    until(lambda: worker.show("kuntur-agent", "ActiveState") == "failed", "the unit to fail")
    status = lambda: worker.root.attempt("systemctl", "status", "-l", "kuntur-agent").stdout  # noqa: E731
    until(lambda: re.search(r"kuntur.conf:\d+: .*UPDATE_INTERVAL", status()), "the cause")
    worker.root.type("sed -i /soon/d /etc/kuntur/kuntur.conf; kuntur up")


def test_a_worker_that_shuts_down_delivers_checkpoints_and_its_jobs_are_requeued(site):
    head, worker = site.head, site.worker
    users = head.alice, head.bob
    jobs = {user: site.start(user, f"w{user.user}", "worker", SAVER, SAVES) for user in users}
    worker.power_off()
    for user, job in jobs.items():
        assert user.run("condor_q", job, "-af", "JobStatus") == f"{IDLE}\n"
        assert "Kuntur was stopped on worker" in user.read(f"w{user.user}.log")
    worker.boot()
    for user, job in jobs.items():
        user.wait_gone(job)
        assert user.read(f"w{user.user}.out") == "resumed from saved\n"


def test_a_head_that_shuts_down_saves_its_own_jobs_and_leaves_the_workers_running(site):
    head = site.head
    here = site.start(head.alice, "h", "head", SAVER, SAVES)
    there = site.start(head.bob, "on", "worker")
    head.power_off()
    assert "Kuntur was stopped on head" in head.alice.read("h.log")
    head.boot()
    until(lambda: head.alice.attempt("condor_q").returncode == 0, "the head to answer")
    head.alice.wait_gone(here)
    assert head.alice.read("h.out") == "resumed from saved\n"
    assert site.finish(head.bob, "on", there) == (1, 0)


def test_a_new_head_is_restored_and_a_worker_without_one_still_signals_its_jobs(site):
    head, worker = site.head, site.worker
    head.configure("MAX_JOBS_PER_OWNER = 1234")
    worker.configure("SHUTDOWN_GRACEFUL_TIMEOUT = 6")
    job = site.start(head.alice, "alone", "worker", SAVER, SAVES)
    head.root.type("kuntur backup pool-backup.sqlite")
    head.power_off()
    site.head = head = site.lab.add("head", 1)
    worker.power_off()
    assert (site.lab.board / "alone.saved").exists()
    worker.power_on()
    head.await_boot().install()
    head.root.type(f"rm /etc/kuntur/*; kuntur restore pool-backup.sqlite; kuntur up; {ENABLE}")
    assert head.alice.run("condor_config_val", "MAX_JOBS_PER_OWNER") == "1234\n"
    assert head.show("kuntur-manager", "MainPID") == str(head.root.daemons()["manager"])
    worker.await_boot()
    starts = lambda: head.alice.run("condor_q", job, "-af", "NumJobStarts")  # noqa: E731
    until(lambda: starts() == "2\n", "the job to start again")
    head.alice.run("condor_rm", job)
    head.alice.wait_gone(job)


def test_uninstall_leaves_nothing_but_the_settings_and_the_host_can_join_again(site):
    head, worker = site.head, site.worker
    job = site.start(head.bob, "last", "worker")
    refused = worker.root.ssh("kuntur uninstall -yes")
    assert "/etc/systemd/system/kuntur-agent.service" in refused.stdout
    assert (refused.returncode, "jobs are running" in refused.stderr) == (1, True)
    assert "only copy of the queue" in head.root.ssh("kuntur uninstall -yes").stderr
    drained = "until condor_status worker -af Draining | grep -q true; do sleep 0.5; done"
    worker.root.type(f"({drained}; touch /home/board/last.go) & kuntur uninstall -drain -yes")
    assert site.finish(head.bob, "last", job) == (1, 0)
    assert "worker" not in head.root.run("kuntur", "members")
    left = """
        find /etc/systemd /run/systemd/system* /var/lib /sys/fs/cgroup -name '*kuntur*'
        systemctl list-units --no-legend 'kuntur*'
        grep kuntur /etc/passwd /etc/group || pgrep -af 'kuntu[r]\\.' || true
    """
    assert worker.root.sh(left) == ""
    assert "RemoveIPC=no" in worker.root.type(f"{head.root.type('kuntur invite')}\n{ENABLE}")
    worker.root.type("systemctl start kuntur-helper kuntur-access kuntur-agent; kuntur up")
    assert site.finish(head.bob, "again", site.start(head.bob, "again", "worker")) == (1, 0)
    own = "/etc/systemd/system/kuntur-agent.service.d", "/etc/systemd/system/kuntur.slice.d"
    head.root.sh("\n".join(f"mkdir -p {path}; echo '[Unit]' > {path}/own.conf" for path in own))
    head.root.type("kuntur uninstall -delete-queue -yes")
    assert sorted(head.root.sh(left).split()) == sorted(own)
    logind = "org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager"
    until(lambda: "true" in head.root.sh(f"busctl get-property {logind} RemoveIPC"), "RemoveIPC")
