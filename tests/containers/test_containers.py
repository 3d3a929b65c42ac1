"""Jobs in real containers. They are in one file so that they share their pools."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
from containers.machines import ALL, BOTH, BOX, REGISTRY, USER, on
from pools import until

EXAMPLE = Path(__file__).parents[2] / "examples/container"
SENT = "should_transfer_files = YES"
SHARED = "should_transfer_files = NO\ntransfer_container = false"
WAIT = "until [ -e go ]; do sleep 0.1; done"


def sleepers(machine):
    """The processes that a script started with `sleep 300 "$TAG"`."""
    everyone = psutil.process_iter(["cmdline", "status"])
    return [one for one in everyone if one.info["cmdline"] == ["sleep", "300", tag(machine)]]


def tag(machine):
    return str(machine.work.stat().st_ino)


@on(*ALL)
def test_a_machine_advertises_the_runtime_that_it_has_and_no_other(machine):
    has = {name for name in machine.ad if name.startswith("Has") and machine.ad[name] is True}
    apptainer, engine = {"HasSingularity", "HasSIF", "HasSandboxImage"}, {"HasDocker"}
    assert has & (apptainer | engine) == (engine if machine.engine else apptainer)
    assert "HasDockerURL" in has


def test_a_runtime_that_is_installed_and_broken_is_not_advertised(site, pool):
    pool.configure(
        f"""
        SINGULARITY = apptainer
        SINGULARITY_EXTRA_ARGUMENTS = --bind /no/such/folder
        DOCKER = {" ".join(site.podman(site.root / "broken"))} --storage-driver=nonsense
        """
    )
    pool.run("kuntur", "up")
    until(lambda: "container runtimes" in (pool.home / "log/agent.log").read_text())
    ad = until(lambda: [one for one in pool.ads("condor_status") if "DockerOfflineReason" in one])[
        0
    ]
    assert not {"HasContainer", "HasDocker", "HasSingularity"} & ad.keys()
    assert "/no/such/folder" in ad["SingularityOfflineReason"]
    assert "nonsense" in ad["DockerOfflineReason"]
    pool.write("job.sub", f"universe = docker\ndocker_image = {BOX}\nqueue")
    assert "HasDocker" in pool.attempt("condor_submit", "job.sub").stderr


@on(*ALL)
def test_a_job_sees_the_image_and_its_own_files_and_its_results_come_back(machine):
    machine.write("data", "sent\n")
    machine.write("in", "typed\n")
    script = f"""
        cat /etc/edition data -; id -u; pwd; echo warned >&2; echo made > "$HOME/result"
        grep -c '^ClusterId' "$_CONDOR_JOB_AD"; echo x > /tmp/x
        grep CapEff /proc/self/status; ls {machine.config} 2>/dev/null; exit 3"""
    more = f"{SENT}\ntransfer_input_files = data\ninput = in\ncontainer_target_dir = /work/here"
    ad = machine.outcome(machine.start(script, more))
    assert ad.get("ExitCode") == 3, ad.get("HoldReason")
    uid = str(USER.pw_uid * machine.ordinary)
    seen = ["first", "sent", "typed", uid, "/work/here", "1", "CapEff:", "0" * 16]
    assert machine.read("out").split() == seen
    assert (machine.read("err"), machine.read("result")) == ("warned\n", "made\n")
    files = {"data", "in", "job.sh", "job.sub", "log", "out", "err", "result"}
    assert set(os.listdir(machine.work)) == files
    assert machine.leftovers() == []


@on(*BOTH)
def test_without_transfer_a_job_works_in_its_own_folder(machine):
    machine.write("data", "here\n")
    script = "pwd; cat data; echo x > /kept/x; ls $_CONDOR_SCRATCH_DIR/.kuntur.container/0"
    shown = machine.output(script, f"{SHARED}\nmount_under_scratch = /kept")
    assert shown.split() == [str(machine.work), "here", "x"]


@on(*BOTH, "docker")
def test_a_users_text_stays_text(machine):
    words = [
        "--rm",
        "$(id)",
        "`id`",
        "a b",
        "a\tb",
        "it's",
        '"',
        "\\n",
        "; id",
        "*",
        "",
        "$HOME",
        "é,=:",
    ]
    quoted = [
        word.replace("'", "''").replace('"', '""').replace("$", "$(DOLLAR)") for word in words
    ]
    arguments = " ".join(f"'{word}'" for word in quoted)
    variables = " ".join(f"V{n}='{word}'" for n, word in enumerate(quoted))
    values = " ".join(f'"$V{n}"' for n in range(len(words)))
    folder = "/a b,readonly:c/`id`'$HOME"
    more = f'arguments = "{arguments}"\nenvironment = "{variables}"\n'
    more += f"container_target_dir = {folder}\n{SENT}"
    shown = machine.output(f"""printf '%s\\n' "$@" {values} "$(pwd)" """, more)
    assert shown.splitlines() == [*words, *words, folder]


@on(*BOTH)
def test_an_image_that_cannot_be_had_holds_the_job_and_is_named(machine):
    for image in (f"{REGISTRY}/none:1", f"{REGISTRY}/box --privileged"):
        ad = machine.outcome(machine.start("true", image=f"docker://{image}"))
        assert ad["HoldReasonCode"] == 35
        assert image in ad["HoldReason"]
    assert machine.leftovers() == []


@on(*BOTH)
def test_a_program_that_cannot_start_in_the_image_says_why(machine):
    machine.write("job.py", "#!/usr/bin/python3\n").chmod(0o755)
    for more, said in {
        "executable = job.py": "the interpreter /usr/bin/python3, which the image lacks",
        "executable = /opt/tool\ntransfer_executable = false": "no program /opt/tool",
    }.items():
        ad = machine.outcome(machine.start(more=more))
        assert ad["HoldReasonCode"] == 6
        assert said in ad["HoldReason"]


@on(*BOTH)
def test_an_exit_code_that_the_runtime_also_uses_is_the_jobs(machine):
    for code in {"podman": (125, 127), "apptainer": (255,)}[machine.runtime]:
        assert machine.outcome(machine.start(f"exit {code}"))["ExitCode"] == code


@on(*BOTH)
def test_death_by_a_signal(machine):
    ad = machine.outcome(machine.start("kill -SEGV $$"))
    told = {"apptainer": (None, 11), "podman": (139, None)}[machine.runtime]
    assert (ad.get("ExitCode"), ad.get("ExitSignal")) == told


@on(*ALL)
def test_a_job_over_its_memory_is_held_with_its_output(machine):
    script = "echo started; dd if=/dev/zero bs=200M count=1 | sleep 300"
    ad = machine.outcome(machine.start(script, f"request_memory = 128\n{SENT}"))
    assert (ad["HoldReasonCode"], machine.read("out")) == (34, "started\n")
    assert "request_memory allows 128 MiB" in ad["HoldReason"]


@on(*BOTH)
def test_what_a_job_writes_to_tmp_counts_as_its_disk(machine):
    script = "head -c 9000000 /dev/urandom > /tmp/big; sleep 300"
    ad = machine.outcome(machine.start(script, f"request_disk = 5M\n{SHARED}"))
    assert ad["HoldReasonCode"] == 34
    assert "request_disk" in ad["HoldReason"]


@on(*BOTH)
def test_limits_reach_the_job_and_its_use_reaches_the_ad(machine):
    script = """
        ulimit -s; ulimit -c; dd if=/dev/zero bs=60M count=1 2>/dev/null | sleep 300 &
        until [ $(cut -d' ' -f14 /proc/$$/stat) -ge 60 ]; do
            n=0; while [ $n -lt 9999 ]; do n=$((n + 1)); done
        done; """
    job = machine.start(script + WAIT, f"stack_size = 4096\ncore_size = 51200\n{SHARED}")
    sampled = "RemoteUserCpu >= 0.6 && MemoryUsage >= 60"
    until(lambda: machine.ads("condor_q", job, "-constraint", sampled), "a sample of its use")
    machine.write("go")
    ad = machine.outcome(job)
    assert machine.read("out").split() == ["4096", "100"]
    assert 60 <= ad["MemoryUsage"] < 128
    assert ad["RemoteUserCpu"] >= 0.6


@on(*ALL)
def test_a_job_is_suspended_continued_and_asked_to_stop_and_leaves_nothing(machine):
    # With neither a cgroup nor an engine, a stray process is known by its environment.
    hide = "" if machine.ordinary and machine.runtime == "apptainer" else "env -i"
    script = f"""
        trap 'echo asked; exit' USR1
        (trap '' TERM USR1; {hide} setsid sleep 300 {tag(machine)} &)
        echo up; while :; do sleep 0.1; done"""
    job = machine.start(script, f"kill_sig = SIGUSR1\n{SENT}")
    [child] = until(lambda: sleepers(machine))
    machine.run("condor_suspend", job)
    until(lambda: child.status() == psutil.STATUS_STOPPED)
    machine.run("condor_continue", job)
    until(lambda: child.status() == psutil.STATUS_SLEEPING)
    machine.run("condor_rm", job)
    machine.outcome(job)
    assert machine.read("out") == "up\nasked\n"
    assert sleepers(machine) == machine.leftovers() == []


@on(*BOTH)
def test_a_job_that_ignores_its_signal_is_killed_after_its_grace(machine):
    script = f"trap '' TERM; echo up; sleep 300 {tag(machine)}"
    job = machine.start(script, f"job_max_vacate_time = 1\n{SENT}")
    until(lambda: sleepers(machine))
    machine.run("condor_hold", job)
    machine.outcome(job)
    assert machine.read("out") == "up\n"
    assert sleepers(machine) == machine.leftovers() == []


@on(*BOTH)
def test_a_lost_runners_containers_are_removed_and_its_jobs_run_again(machine):
    script = f"[ -e ran ] && exit; : > ran; sleep 300 {tag(machine)}"
    job = machine.start(script, SHARED)
    until(lambda: sleepers(machine) and (1, job, 0) in machine.events("log"))
    os.kill(machine.daemons()["runner"], signal.SIGKILL)
    ad = machine.outcome(job)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 2)
    assert sleepers(machine) == machine.leftovers() == []


@on(*BOTH)
def test_a_registry_that_hangs_does_not_keep_a_removed_job(machine):
    serve = "import socket, sys; s = socket.create_server(('127.0.0.1', 5001)); print(flush=True)"
    hang = "c = s.accept(); print(flush=True); sys.stdin.read()"
    command = [*machine.site.enter, sys.executable, "-c", f"{serve}; {hang}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        job = machine.start("true", image="docker://127.0.0.1:5001/slow")
        server.stdout.readline()
        machine.run("condor_rm", job)
        assert machine.outcome(job)["JobStatus"] == 3
        until(lambda: not machine.leftovers(containers=False))


@on("podman")
def test_stopping_the_pool_removes_its_containers(machine):
    job = machine.start(f"sleep 300 {tag(machine)}")
    [child] = until(lambda: sleepers(machine))
    groups = Path(f"/proc/{child.pid}/cgroup").read_text()
    group = Path("/sys/fs/cgroup/memory" + re.search(r":memory:(.*)", groups)[1])
    assert group.exists()
    machine.run("kuntur", "down", "-fast")
    assert sleepers(machine) == machine.leftovers() == []
    assert not group.exists()
    machine.run("condor_rm", job)


@on(*BOTH)
def test_a_job_goes_on_from_its_checkpoint(machine):
    script = "echo step; [ -e state ] || { : > state; exit 85; }"
    assert machine.output(script, f"checkpoint_exit_code = 85\n{SENT}") == "step\nstep\n"


@on(*BOTH)
def test_the_network_can_be_the_hosts_or_none(machine):
    script = f"wget -qO- http://{REGISTRY}/v2/ || echo cut off"
    assert machine.output(script, "docker_network_type = host") == "{}"
    assert machine.output(script, "docker_network_type = none") == "cut off\n"


@on("apptainer")
def test_the_example_reports_from_inside_its_image(machine):
    shutil.copytree(EXAMPLE, machine.work, dirs_exist_ok=True)
    machine.run("condor_submit", "words.sub", f"image=docker://{BOX}")
    machine.run("condor_wait", "words.log")
    assert machine.read("counts.txt").split()[:4] == ["6", "the", "3", "a"]


@on("apptainer", "apptainer-rootless")
def test_each_kind_of_image_runs_on_apptainer(machine):
    site, oras = machine.site, f"oras://{REGISTRY}/sif:1"
    site.run("apptainer", "push", "--no-https", "box.sif", oras)
    for image, more in [
        (f"{site.root}/box/", SENT),
        (f"{site.root}/box.sif", f"transfer_container = false\n{SENT}"),
        (oras, "universe = container"),
        (f"docker://{BOX}", ""),
    ]:
        assert machine.output("cat /etc/edition; ls", more, image).split()[:1] == ["first"]
        assert ("box.sif" not in machine.read("out")) and not (machine.work / "box").exists()


@on("apptainer")
def test_a_file_that_is_no_image_holds_the_job(machine):
    machine.write("torn.sif", "not an image")
    ad = machine.outcome(machine.start("true", SENT, "torn.sif"))
    assert ad["HoldReasonCode"] == 35
    assert "torn.sif" in ad["HoldReason"]


@on("apptainer")
def test_jobs_that_need_an_engine_wait_for_one(machine):
    for more in (
        f"universe = docker\ndocker_image = {BOX}",
        f"docker_image = {BOX}\ncontainer_service_names = web\nweb_container_port = 80",
    ):
        machine.write("job.sub", f"{more}\nqueue")
        assert "HasDocker" in machine.attempt("condor_submit", "job.sub").stderr
    machine.run("condor_rm", "-all")


@on("podman", "docker")
def test_the_docker_universe_runs_the_images_command_or_entry_point(machine):
    docker = "universe = docker\ndocker_image"
    machine.site.publish(f"{REGISTRY}/entry", 'ENTRYPOINT ["/bin/echo", "entry"]')
    more = f"{docker} = {REGISTRY}/entry\nexecutable = /bin/echo\ntransfer_executable = false\n"
    if machine.runtime == "podman":  # Docker is given the same words for these two.
        assert machine.output(more=f"{docker} = {BOX}") == "the image's own\n"
        assert machine.output(more=more + "arguments = a") == "entry /bin/echo a\n"
    assert machine.output(more=more + "arguments = a\ndocker_override_entrypoint = true") == "a\n"


@on("podman")
def test_an_image_is_pulled_again_if_the_job_says_always(machine):
    name = f"{REGISTRY}/moving"
    machine.site.publish(name, "ENV EDITION=1")
    assert machine.output("echo $EDITION", image=f"docker://{name}") == "1\n"
    machine.site.publish(name, "ENV EDITION=2")
    assert machine.output("echo $EDITION", image=f"docker://{name}") == "1\n"
    always = "docker_pull_policy = always"
    assert machine.output("echo $EDITION", always, image=f"docker://{name}") == "2\n"


@on("podman")
def test_a_service_on_the_sites_own_network_is_reached_through_the_port_in_the_ad(machine):
    machine.run(*machine.engine, "network", "create", "--subnet=10.77.0.0/24", "lab")
    machine.configure("DOCKER_NETWORKS = lab")
    machine.probed()
    machine.write("index.html", "served")
    more = f"docker_image = {BOX}\ndocker_network_type = lab\n"
    more += "container_service_names = web\nweb_container_port = 8080"
    job = machine.start(f"httpd -p 8080; ip -4 address; {WAIT}", more)
    until(lambda: "10.77.0." in machine.read("out") and (1, job, 0) in machine.events("log"))
    port = machine.ads("condor_q", job)[0]["web_HostPort"]
    assert machine.run("busybox", "wget", "-qO-", f"http://127.0.0.1:{port}/") == "served"
    machine.write("go")
    assert machine.outcome(job)["ExitCode"] == 0


@on("podman")
def test_a_job_gets_the_gpu_that_it_was_assigned_and_no_other(machine):
    def device(id):
        return {"name": id, "containerEdits": {"env": [f"GIVEN_{id[-1]}=yes"]}}

    devices = [device("GPU-a"), device("GPU-b")]
    spec = {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}
    machine.run("mkdir", "-p", "/run/cdi")
    machine.run("tee", "/run/cdi/nvidia.json", stdin=json.dumps(spec))
    script = "env | grep -e GIVEN -e VISIBLE_DEVICES | sort"
    shown = machine.output(script, 'request_gpus = 1\nrequire_gpus = Id == "GPU-b"').split()
    assert shown == ["CUDA_VISIBLE_DEVICES=0", "GIVEN_b=yes", "NVIDIA_VISIBLE_DEVICES=GPU-b"]


@on("podman")
def test_a_cdi_file_with_only_numbers_gives_the_job_the_gpu_that_has_its_device_node(machine):
    device = """
- containerEdits:
    deviceNodes:
    - {{path: /dev/nvidia{minor}, hostPath: /dev/null}}
  name: "{index}"
"""
    devices = device.format(index=0, minor=1) + device.format(index=1, minor=0)
    spec = f"cdiVersion: 0.5.0\nkind: nvidia.com/gpu\ndevices:{devices}"
    machine.run("sh", "-c", "mkdir -p /run/cdi; rm -f /run/cdi/*; cat >/run/cdi/a.yaml", stdin=spec)
    more = 'request_gpus = 1\nrequire_gpus = Id == "GPU-b"'
    assert machine.output("ls /dev/nvidia*", more) == "/dev/nvidia0\n"
    machine.run("rm", "/run/cdi/a.yaml")


@on("podman")
def test_an_engine_with_no_cpu_controller_is_offered_and_still_limits_memory(machine):
    """The script refuses what Podman does where systemd gives users no such controller."""
    refusal = "Error: the requested cgroup controller cpu is not available"
    check = f'case "$*" in *--cpu-shares*) echo {refusal} >&2; exit 126; esac'
    script = machine.write("podman", f'#!/bin/sh\n{check}\nexec podman "$@"\n')
    script.chmod(0o755)
    machine.configure(f"DOCKER = {script} {' '.join(machine.engine[1:])}")
    try:
        assert machine.probed()["DockerLimits"] == "memory"
        limit = "cd /sys/fs/cgroup; cat memory.max || cat memory/memory.limit_in_bytes"
        assert machine.output(limit, "request_memory = 128") == f"{128 << 20}\n"
    finally:
        machine.configure(f"DOCKER = {' '.join(machine.engine)}")
        assert machine.probed()["DockerLimits"] == "cpu,memory"


@on("podman-rootless")
def test_podmans_pause_process_does_not_outlive_the_probe_or_the_pool(machine):
    for process in machine.pause_processes():
        process.kill()
    assert machine.probed()["HasDocker"] and not machine.pause_processes()
    job = machine.start(f"sleep 300 {tag(machine)}")
    until(lambda: sleepers(machine) and machine.pause_processes())
    machine.run("kuntur", "down", "-fast")
    assert sleepers(machine) == machine.pause_processes() == []
    machine.run("condor_rm", job)


@on("podman")
def test_the_engine_is_told_the_jobs_share_and_hides_its_environment_from_ps(machine):
    job = machine.start(WAIT, "request_cpus = 2\nenvironment = TOKEN=s3cret")
    until(lambda: (1, job, 0) in machine.events("log"))
    [found] = json.loads(machine.run(*machine.engine, "inspect", "--latest"))
    assert (found["HostConfig"]["CpuShares"], found["HostConfig"]["Memory"]) == (2048, 0)
    assert "TOKEN=s3cret" in found["Config"]["Env"]
    assert "s3cret" not in str(found["Config"]["CreateCommand"])
    machine.write("go")
    machine.outcome(job)


@on(*ALL)
def test_an_interactive_shell_is_inside_the_container(machine):
    machine.write("shell.sub", f"container_image = {machine.image}\n{SENT}\nqueue")
    typed = "cat /etc/edition; echo kept > by_hand"
    assert machine.run("condor_submit", "-i", "shell.sub", stdin=typed).endswith("first\n")
    assert machine.read("by_hand") == "kept\n"


def submitted_with(machine, variables, *how):
    """What a job prints that was submitted from a shell with these variables."""
    before, machine.env = machine.env, machine.env | variables
    try:
        return machine.output(*how)
    finally:
        machine.env = before


@on(*ALL)
def test_getenv_does_not_hide_the_image(machine):
    shell = {
        "PATH": f"/of/the/host:{machine.env['PATH']}",
        "HOME": "/home/somebody",
        "TMPDIR": "/var/lib",
        "JAVA_HOME": "/usr/lib/jvm",
        "PERL5LIB": f"/usr/share/perl:{machine.work}/lib",
        "R_HOME": "/opt/R",
    }
    script = """
        case $PATH in /of/the/host*) echo hidden;; esac; touch "$HOME/x" && mktemp >/dev/null &&
        echo $TMPDIR ${JAVA_HOME-none} $PERL5LIB $R_HOME"""
    shown = submitted_with(machine, shell, script, f"getenv = *, R_HOME\n{SHARED}")
    assert shown.split() == ["/tmp", "none", f"{machine.work}/lib", "/opt/R"]


@on(*BOTH)
def test_a_path_and_a_home_that_the_file_sets_are_obeyed(machine):
    more = 'getenv = true\nenvironment = "PATH=/mine:/bin HOME=/var/tmp"'
    assert machine.output("echo $PATH $HOME", more).split() == ["/mine:/bin", "/var/tmp"]


@on("apptainer")
def test_variables_that_apptainer_cannot_carry_are_named_and_harm_no_other(machine):
    shell = {"BASH_FUNC_f%%": "() { :\n}", "LATIN": "\udce9", "KEY": 'a\n"$(id)"'}
    shown = submitted_with(machine, shell, 'echo "$KEY"', "getenv = true")
    assert (shown, machine.read("err")) == (shell["KEY"] + "\n", "")
    warned = machine.attempt("condor_submit", "-dry-run", "-", "job.sub", env=shell).stderr
    assert "'BASH_FUNC_f%%'" in warned and "'LATIN'" in warned and "'KEY'" not in warned


@on("apptainer")
def test_singularity_gets_the_jobs_variables_under_its_own_prefix(machine):
    """The script makes Apptainer like SingularityCE, which reads no APPTAINERENV_ variable."""
    script = """#!/bin/sh
        [ "$1" = --version ] && exec echo singularity-ce version 4.1.1
        unset $(env | grep -o '^APPTAINERENV_[^=]*'); exec apptainer "$@"\n"""
    machine.write("singularity", script).chmod(0o755)
    machine.configure(f"SINGULARITY = {machine.work}/singularity")
    try:
        assert machine.probed()["SingularityVersion"].startswith("singularity-ce")
        assert machine.output("echo $X $CUDA_VISIBLE_DEVICES", "environment = X=1") == "1 -1\n"
    finally:
        machine.configure("SINGULARITY = apptainer")
        machine.probed()


@on("podman", "docker")
def test_functions_and_line_breaks_reach_a_container(machine):
    shell = {"BASH_FUNC_f%%": "() {  echo '$(id)'\n}", "my.setting": "1", "KEY": 'a\n"b"\n'}
    more = "getenv = true\nexecutable = /bin/env\narguments = -0\ntransfer_executable = false"
    shown = submitted_with(machine, shell, None, more)
    assert set(shown.split("\0")) >= set(map("=".join, shell.items()))


@on(*ALL)
def test_shared_memory_may_use_the_jobs_memory(machine):
    script = "dd if=/dev/zero of=/dev/shm/batch bs=1M count=100 && echo fits"
    assert machine.output(script, "request_memory = 256") == "fits\n"


@on(*BOTH)
def test_the_umask_reaches_a_container(machine):
    before = os.umask(0o007)
    try:
        job = machine.start("umask", SHARED)
    finally:
        os.umask(before)
    machine.outcome(job)
    assert machine.read("out") == "0007\n"


def edition(machine, lines, *edit):
    """The ad of a job that prints a file which only the image has."""
    machine.write("job.sh", "#!/bin/sh\ncat /etc/edition\n").chmod(0o755)
    job = machine.submit(f"executable = job.sh\noutput = out\nlog = log\n{lines}\nqueue")
    if edit:
        machine.run("condor_qedit", job, *edit)
    return machine.outcome(job)


@on("apptainer")
def test_singularity_image_is_used_however_it_is_written(machine):
    root = machine.site.root
    shutil.copy(root / "box.sif", machine.work)
    for lines, *edit in (
        [f'+SingularityImage = "{root}/box.sif"'],
        [f'my.singularityimage = "{root}/box/"\n{SENT}'],
        [f'+SingularityImage = "./box.sif"\ntransfer_input_files = box.sif\n{SENT}'],
        [f'+SingularityImage = TARGET.Cpus > 0 ? "{root}/box.sif" : "none"'],
        ["requirements = Go", "SingularityImage", f'"{root}/box.sif"', "Go", "true"],
    ):
        ad = edition(machine, lines, *edit)
        assert (ad.get("ExitCode"), machine.read("out")) == (0, "first\n"), ad.get("HoldReason")
    assert not (machine.work / "box").exists()


@on("podman")
def test_singularity_image_never_runs_on_the_bare_host(machine):
    assert edition(machine, f'+SingularityImage = "docker://{BOX}"')["ExitCode"] == 0
    for value, code in {'"/images/box.sif"': 6, "Unquoted": 35, "7": 35}.items():
        ad = edition(machine, "requirements = Go", "singularityIMAGE", value, "Go", "true")
        assert ad["HoldReasonCode"] == code


@on("apptainer")
def test_a_sites_transform_may_set_singularity_image(machine):
    machine.configure(
        f"""
        JOB_TRANSFORM_NAMES = Box
        JOB_TRANSFORM_Box @=end
            REQUIREMENTS WantBox =?= true
            SET SingularityImage "{machine.image}"
        @end
        """
    )
    machine.probed()
    edition(machine, "+WantBox = true")
    assert machine.read("out") == "first\n"


@on(*BOTH)
def test_the_sites_wrapper_starts_the_runtime_and_can_refuse_the_job(machine):
    body = (
        'echo wrapped; [ -e "$WORK/closed" ] || exec "$@"; echo shut >$_CONDOR_WRAPPER_ERROR_FILE'
    )
    machine.script("wrapper", body)
    before = machine.config.read_text()
    try:
        machine.configure(f"USER_JOB_WRAPPER = {machine.work}/wrapper")
        machine.probed()
        assert machine.output("echo inside") == "wrapped\ninside\n"
        machine.write("closed")
        job = machine.start("echo inside")
        until(lambda: "failed: shut" in machine.read("log"))
        machine.run("condor_rm", job)
    finally:
        machine.config.write_text(before)
        machine.probed()
