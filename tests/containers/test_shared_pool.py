"""Real runtimes on a worker of a shared pool, whose settings for them are the defaults."""

import shlex
from types import SimpleNamespace

import pytest
from campus import UIDS, Campus
from containers.machines import BOX, DOCKER, REGISTRY, gpu_inventory
from pools import need, remove_empty_cgroups, until

pytestmark = pytest.mark.timeout(400)

SAME_USERS = "UID_DOMAIN = campus\n"
DEDICATED = "run_as_owner = false"
# As on a usual host, all users may make a network. Bob is like a user from LDAP, with no range.
# Harmless devices stand in for AMD's.
SET_UP = """
sed -i '/^SINGULARITY =$/d; /^DOCKER =$/d' /etc/kuntur/kuntur.conf
mount -t tmpfs none /run; mount -t tmpfs -o mode=755 none /dev; cd /dev
mkdir -m 1777 shm; mkdir pts net dri; mount -t devpts -o newinstance,ptmxmode=666 none pts
ln -s pts/ptmx /proc/self/fd .; ln -s fd/0 stdin; ln -s fd/1 stdout; ln -s fd/2 stderr
for node in null:1:3 zero:1:5 full:1:7 random:1:8 urandom:1:9 tty:5:0 net/tun:10:200 \\
    kfd:1:3 dri/renderD128:1:7 dri/renderD129:1:8
do mknod -m 666 $(echo $node | sed 's/:/ c /; s/:/ /'); done
groupadd -f render; chgrp render kfd dri/*; chmod 660 kfd dri/*
for file in /etc/subuid /etc/subgid; do echo alice:200000:65536 > $file; done
cp {root}/registries.conf /etc/containers/registries.conf.d/tests.conf
setsid -f docker-registry serve {root}/registry.yml >/dev/null 2>&1
"""
RUNTIMES = pytest.mark.parametrize("runtime", ["apptainer", "podman"])


@pytest.fixture(scope="module")
def shared(site):
    with Campus() as campus:
        campus.callback(remove_empty_cgroups, campus.folder.name)  # Docker's.
        head = campus.found("head", f"{SAME_USERS}START = false")
        nodes = {"GPU-a": "/dev/dri/renderD128", "GPU-b": "/dev/dri/renderD129"}
        settings = [SAME_USERS, gpu_inventory(campus.folder, "AMD", nodes)]
        settings += [f"CONTAINER_FOLDERS = {campus.board}", "MAX_PROCESSES_PER_CPU = 150"]
        worker = campus.host("worker", "\n".join(settings))
        worker.spaces.sh(SET_UP.format(root=site.root))
        worker.root.env["PATH"] += ":/usr/local/bin"
        for user in UIDS:
            worker.login(user)
        worker.kuntur(*shlex.split(head.kuntur("invite"))[1:])
        worker.spaces.sh("usermod -aG render kuntur")
        worker.kuntur("up")
        images = {"apptainer": site.root / "box.sif", "podman": f"docker://{BOX}"}
        shared = SimpleNamespace(campus=campus, head=head, worker=worker, images=images)
        shared.ad = probed(shared, lambda ad: True)
        yield shared
        campus.check_logs()


def probed(shared, is_new):
    ours = ("-constraint", 'Machine == "worker" && ProbingContainers =!= true')
    return until(lambda: [*filter(is_new, shared.head.root.ads("condor_status", *ours))])[0]


def start(shared, user, runtime, script, more=""):
    login = shared.head.login(user)
    login.script("job.sh", script)
    lines = f"container_image = {shared.images[runtime]}\n" if runtime else ""
    lines += (
        "executable = job.sh\nshould_transfer_files = YES\nlog = log\noutput = out\nerror = err"
    )
    return login, login.submit(f"{lines}\n{more}\nqueue")


def outcome(login, job):
    until(lambda: {(5, job, 0), (12, job, 0)} & set(login.events("log")), "its end")
    return (login.ads("condor_q", job, "-constraint", "JobStatus == 5") or ended(login, job))[0]


def ended(login, job):
    return until(lambda: login.ads("condor_history", job))


def output(shared, *how):
    login, job = start(shared, *how)
    ad = outcome(login, job)
    assert (ad.get("ExitCode"), login.read("err")) == (0, ""), ad.get("HoldReason")
    return login.read("out")


def sleeper(shared, seconds):
    """The process that a job started with `sleep SECONDS`, or nothing."""
    return shared.worker.spaces.sh(f"pgrep -fx 'sleep {seconds}' || true").strip()


def test_both_runtimes_are_offered_and_the_probe_leaves_nothing(shared):
    assert not {name: text for name, text in shared.ad.items() if "Offline" in name}
    assert shared.ad["HasDocker"] is shared.ad["HasSIF"] is True
    assert shared.ad["DockerSharesNetwork"] is False
    files = "find /var/lib /dev/shm -uid 61183 -type f ! -name '*.log'"
    assert shared.worker.spaces.sh(f"pgrep -cu 61183 || true; {files}") == "0\n"
    assert "podman has run a job" in shared.worker.root.attempt("kuntur", "doctor").stdout


@RUNTIMES
@pytest.mark.parametrize(
    ("user", "more", "uid"), [("alice", "", 52001), ("bob", "", 52002), ("alice", DEDICATED, 60600)]
)
def test_a_job_runs_under_each_kind_of_account(shared, runtime, user, more, uid):
    name = f"{runtime}.{uid}"
    script = f'cat /etc/edition; echo $X; grep CapEff /proc/self/status; id -u; : > "$WORK/{name}"'
    shown = output(shared, user, runtime, script, f"environment = X=set\n{more}").split()
    inside = 0 if runtime == "podman" and uid != UIDS["alice"] else uid
    assert shown == ["first", "set", "CapEff:", "0" * 16, str(inside)]
    assert (shared.campus.board / name).stat().st_uid == uid


def test_a_dedicated_account_has_a_name_and_cannot_log_in_or_submit(shared):
    script = "id -un; id -gn; echo $USER; condor_q 2>&1 | grep -c 'keeps for jobs'"
    assert output(shared, "alice", "", script, DEDICATED).split() == ["kuntur-60600"] * 3 + ["1"]
    refused = shared.worker.root.attempt("su", "-s", "/bin/true", "kuntur-60600")
    assert refused.returncode and "expired" in refused.stdout + refused.stderr
    assert "kuntur" not in shared.worker.spaces.sh("cat /etc/subuid /etc/subgid")


@RUNTIMES
def test_a_container_has_the_jobs_memory_limit(shared, runtime):
    script = "dd if=/dev/zero of=/dev/shm/fits bs=1M count=100 2>&- && echo fits"
    script += "; dd if=/dev/zero of=/dev/null bs=400M count=1"  # Too brief for any poll.
    login, job = start(shared, "alice", runtime, script, f"request_memory = 256\n{DEDICATED}")
    assert (outcome(login, job).get("HoldReasonCode"), login.read("out")) == (34, "fits\n")


@RUNTIMES
def test_a_container_is_in_a_jobs_cgroup_has_its_own_tmp_and_leaves_nothing(shared, runtime):
    worker, name = shared.worker, f"{shared.campus.folder.name}.{runtime}"
    script = f": > /tmp/{name}; : > /dev/shm/{name}; (env -i setsid sleep 301 &); await {name}"
    login, job = start(shared, "alice", runtime, script)
    pid = until(lambda: sleeper(shared, 301))
    assert worker.spaces.sh(f"find /tmp /dev/shm -maxdepth 1 -name {name}") == ""
    group = worker.spaces.sh(f"sed -n 's/.*:memory://p' /proc/{pid}/cgroup").strip()
    assert ".alice" in group
    assert login.run("condor_ssh_to_job", job, "cat /etc/edition") == "first\n"
    shared.campus.post(name)
    assert outcome(login, job)["ExitCode"] == 0
    assert not sleeper(shared, 301)
    until(lambda: worker.spaces.sh("pgrep -cx 'conmon|slirp4netns|catatonit' || true") == "0\n")


def processes_started(shared, runtime, more):
    """How many of 300 processes a job could start."""
    script = "(for n in $(seq 300); do sleep 303 & echo $n; done) 2>&-; exit 0"
    login, job = start(shared, "alice", runtime, script, more)
    assert outcome(login, job).get("ExitCode") == 0
    assert not sleeper(shared, 303)
    return len(login.read("out").split())


@RUNTIMES
def test_a_container_has_the_jobs_process_cap(shared, runtime):
    assert 50 < processes_started(shared, runtime, DEDICATED) < 150


@pytest.mark.parametrize("more", ["", DEDICATED])
def test_a_job_can_open_a_gpu_that_only_the_group_render_may(shared, more):
    script = "for n in /dev/kfd /dev/dri/*; do (: <$n) 2>&- && echo $n; done; true"
    more = f'request_gpus = 1\nrequire_gpus = Id == "GPU-a"\n{more}'
    assert output(shared, "alice", "", script, more).split() == ["/dev/kfd", "/dev/dri/renderD128"]


def test_a_plain_podman_login_serves_the_users_jobs(shared, site):
    worker, private = shared.worker, "127.0.0.1:5001"
    secret = "$2b$05$c6fBzZOH6y37Cnnfd2ZC0eXlb46UNtEAjMzEg1fAbOcowpdfb3V9q"  # "secret"
    (site.root / "htpasswd").write_text(f"alice:{secret}\n")
    settings = (site.root / "registry.yml").read_text().replace(REGISTRY, private)
    settings += f"auth: {{htpasswd: {{realm: tests, path: '{site.root}/htpasswd'}}}}\n"
    (site.root / "private.yml").write_text(settings)
    worker.spaces.sh(f"""
        sed s/5000/5001/ {site.root}/registries.conf > /etc/containers/registries.conf.d/more.conf
        setsid -f docker-registry serve {site.root}/private.yml >/dev/null 2>&1
        until grep -q :1389 /proc/net/tcp; do sleep 0.2; done
        install -d -o root -m 755 /run/user; install -d -o alice -m 700 /run/user/52001""")
    more = f"container_image = docker://{private}/box"
    login, job = start(shared, "alice", "", "true", more)
    assert outcome(login, job).get("HoldReasonCode") == 35
    login.run("condor_rm", job)
    podman = ("env", "XDG_RUNTIME_DIR=/run/user/52001", "podman")
    worker.login("alice").run(*podman, "login", "-u", "alice", "-p", "secret", private)
    worker.spaces.sh("kill $(cat /run/user/52001/libpod/tmp/pause.pid)")
    assert output(shared, "alice", "", "cat /etc/edition", more) == "first\n"


@RUNTIMES
def test_a_container_can_open_only_its_own_amd_gpu(shared, runtime):
    script = "for n in /dev/kfd /dev/dri/*; do (: <$n) 2>&- && echo $n; done"
    script += "; echo $ROCR_VISIBLE_DEVICES"
    more = f'request_gpus = 1\nrequire_gpus = Id == "GPU-b"\n{DEDICATED}'
    shown = output(shared, "alice", runtime, script, more)
    assert shown.split() == ["/dev/kfd", "/dev/dri/renderD129", "GPU-b"]


def test_podman_works_on_after_all_of_a_jobs_processes_were_killed_at_once(shared):
    """Under cgroup v2 the kernel does that to a job that exceeds its memory."""
    worker = shared.worker
    login, job = start(shared, "alice", "podman", "sleep 304", DEDICATED)
    pid = until(lambda: (1, job, 0) in login.events("log") and sleeper(shared, 304))
    group = worker.spaces.sh(f"sed -n 's/.*:memory://p' /proc/{pid}/cgroup").strip()
    members = f"$(cat /sys/fs/cgroup/memory{group}/cgroup.procs)"
    worker.spaces.sh(f"kill -STOP {members}; kill -9 {members} || true")
    until(lambda: login.events("log").count((1, job, 0)) == 2, "its next run")  # Its shim died too.
    until(lambda: sleeper(shared, 304))
    login.run("condor_rm", job)
    until(lambda: not sleeper(shared, 304))
    assert output(shared, "alice", "podman", "echo next", DEDICATED) == "next\n"


@pytest.mark.parametrize(("more", "account"), [(DEDICATED, "60600"), ("", "alice")])
def test_images_and_processes_go_with_their_runner(shared, more, account):
    worker = shared.worker
    login, job = start(shared, "alice", "podman", "sleep 302", more)
    pid = until(lambda: sleeper(shared, 302))
    uid = worker.spaces.sh(f"stat -c %u /proc/{pid}").strip()
    [store] = [
        one for one in worker.path().glob("execute/*/podman") if one.stat().st_uid == int(uid)
    ]
    assert list(store.glob("**/edition"))
    runner = worker.root.daemons()[f"runner.{account}"]
    worker.spaces.sh(f"kill -STOP {runner}")  # So that only a sweep can clean up.
    login.run("condor_rm", job)
    worker.spaces.sh(f"kill -9 {runner}")
    until(lambda: not store.exists(), "the store's removal")
    assert worker.spaces.sh("pgrep -cx 'conmon|slirp4netns|catatonit' || true") == "0\n"
    assert not sleeper(shared, 302)


def test_docker_is_offered_only_to_the_members_of_its_group(shared):
    need(DOCKER.exists(), ".ci/components unpacks Docker")
    worker, path = shared.worker, f"{DOCKER}/bin:{DOCKER}/sbin:$PATH"
    worker.spaces.sh(f"""
        groupadd -f docker; echo 'DOCKER = {DOCKER}/bin/docker' >> /etc/kuntur/kuntur.conf
        PATH={path} setsid -f dockerd --cgroup-parent={shared.campus.folder.name} >/dev/null 2>&1
        until {DOCKER}/bin/docker ps; do sleep 0.2; done""")
    worker.root.run("condor_reconfig")
    ad = probed(shared, lambda ad: "DockerOfflineReason" in ad)
    assert "HasDocker" not in ad and "permission denied" in ad["DockerOfflineReason"]
    assert "permission denied" in worker.root.attempt("kuntur", "doctor").stdout

    worker.spaces.sh("usermod -aG docker alice")
    worker.root.run("condor_reconfig")
    assert probed(shared, lambda ad: "DockerUsers" in ad)["DockerUsers"] == "alice"
    docker = f"universe = docker\ndocker_image = {BOX}"
    assert output(shared, "alice", "", "cat /etc/edition; id -u", docker) == "first\n52001\n"
    assert 50 < processes_started(shared, "", docker) < 150
    for user, more in (("bob", ""), ("alice", DEDICATED)):
        login, job = start(shared, user, "", "true", f"{docker}\n{more}")
        assert "HasDocker" in login.run("kuntur", "why", job)
        login.run("condor_rm", job)
    assert worker.spaces.sh("getent group docker").endswith(":alice\n")


def test_nothing_stays_after_a_stop_and_an_uninstall(shared):
    worker = shared.worker
    worker.kuntur("down", "-fast")
    assert worker.spaces.sh("pgrep -cx catatonit || true") == "0\n"
    assert not list(worker.path().glob("execute/*/podman"))
    assert "kuntur-61183" in worker.spaces.sh("cat /etc/passwd")
    worker.kuntur("uninstall", "-yes")
    assert "kuntur-" not in worker.spaces.sh("cut -d: -f1 /etc/passwd /etc/shadow /etc/group")
