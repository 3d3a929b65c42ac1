"""A job gets its variables and umask from its submitter, and nothing from who started the pool."""

import os
import pwd
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from loopback import Machines
from overlays import closed_directories, overlay_script
from pools import Pool, need

AWKWARD = {
    "BASH_FUNC_module%%": '() {  echo "loaded $2"\n}',
    "LINES_OF": "a\nb\r\n\u2028",
    "my.setting-1 x'": 'it\'s "q" \\ \\n',
    "MACROS": "$(A) $$(Memory) $$([1+1]) $ENV(HOME) $$(",
    "$$(Cpus)": "",
    "LATIN": "caf\udce9 %41",
    "KUNTUR_ENCODED_A": "%41",
    "TEMP": "300",
    "EMPTY": "",
}
SHOW = "executable = /usr/bin/env\narguments = -0\ngetenv = true\noutput = out\nlog = log\nqueue"
BY_LIBRARY = "import kuntur; kuntur.Pool().submit(open(0).read())"
BY_BINDINGS = "from kuntur.compat.htcondor2 import *; Schedd().submit(Submit(open(0).read()))"
SCHEDULING = "nice; grep Cpus_allowed_list /proc/self/status; ionice; cat /proc/self/oom_score_adj"
HOBBLED = ("nice", "-n7", "ionice", "-c3", "choom", "-n500", "--", "taskset", "-c")


def variables(pool):
    entries = os.fsdecode((pool.work / "out").read_bytes()).split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


@pytest.mark.parametrize(
    "command",
    [
        ("condor_submit", "job.sub"),
        ("kuntur", "run", "--set", "output = out", "--set", "log = log", "--", "env", "-0"),
        (sys.executable, "-c", BY_BINDINGS),
        (sys.executable, "-c", BY_LIBRARY),
    ],
    ids=["submit", "run", "bindings", "library"],
)
def test_every_variable_arrives(user, command):
    user.write("job.sub", SHOW)
    user.run(*command, env=AWKWARD, stdin=SHOW)
    user.run("condor_wait", "log")
    assert variables(user).items() >= AWKWARD.items()


def test_a_dags_node_has_the_shells_variables_and_none_of_the_dags_own(user):
    user.write("job.sub", f"request_cpus = 2\n{SHOW}")
    user.write("flow.dag", "JOB A job.sub")
    user.run("condor_submit_dag", "flow.dag", env=AWKWARD)
    user.run("condor_wait", "flow.dag.dagman.log")
    found = variables(user)
    assert found.items() >= AWKWARD.items()
    assert found["OMP_NUM_THREADS"] == "2"
    assert os.path.basename(found["_CONDOR_SCRATCH_DIR"]) in found["TMP"].split("/")


def test_variables_and_umask_reach_another_machine(tmp_path):
    with Machines(tmp_path) as machines:
        head = machines.new("head", "NUM_CPUS = 0")
        head.found()
        machines.new("worker").join(head)
        head.write("job.sh", "#!/bin/bash\nmodule load it >&2; umask >&2; env -0").chmod(0o755)
        head.write("job.sub", SHOW.replace("/usr/bin/env", "job.sh\nerror = err"))
        head.run("bash", "-c", "umask 007; condor_submit job.sub", env=AWKWARD)
        head.run("condor_wait", "log")
        assert head.read("err") == "loaded it\n0007\n"
        assert variables(head).items() >= AWKWARD.items()


def test_the_jobs_ad_keeps_one_line_for_each_attribute(user):
    shown = user.run(
        *("kuntur", "run", "--wait", "--", "sh", "-c", 'cat "$_CONDOR_JOB_AD"\ntrue'), env=AWKWARD
    )
    assert "Environment = " in shown
    assert all(" = " in line for line in shown.splitlines())


@pytest.mark.parametrize("umask", ["0077", "0022", "0002"])
def test_a_job_has_its_submitters_umask(pool, umask):
    pool.run("sh", "-c", "umask 027; kuntur up")
    pool.write("job.sub", "shell = umask\noutput = out\nlog = log\nqueue")
    pool.write("flow.dag", "JOB A job.sub")
    pool.run("sh", "-c", f"umask {umask}; condor_submit_dag flow.dag")
    pool.run("condor_wait", "flow.dag.dagman.log")
    assert pool.read("out").strip() == umask


def scheduling_of_a_job(pool):
    return pool.run("kuntur", "run", "--wait", "--", "sh", "-c", SCHEDULING).split("\n")[:4]


def test_no_job_inherits_how_the_pools_shell_was_scheduled(pool):
    need(os.getuid() == 0, "lowering a nice value needs root")
    pool.run(*HOBBLED, min(os.sched_getaffinity(0)), "kuntur", "up")
    cores = pool.run("grep", "Cpus_allowed_list", "/proc/1/status").strip()
    nice, allowed, io, oom = scheduling_of_a_job(pool)
    assert (nice, allowed, io.split(":")[0], oom) == ("0", cores, "none", "0")


def test_a_pool_in_an_allocation_stays_within_it(pool):
    core = min(os.sched_getaffinity(0))
    pool.run("taskset", "-c", core, "kuntur", "up", env={"SLURM_JOB_ID": "1"})
    assert scheduling_of_a_job(pool)[1].split()[1] == str(core)


def test_an_ordinary_user_is_told_of_the_nice_value_that_stays(tmp_path):
    need(os.getuid() == 0, "changing user needs root")
    user = pwd.getpwnam("nobody")
    script = overlay_script(closed_directories(), tmp_path) + '\nexec "$@"'
    opened = ("unshare", "--mount", "sh", "-ec", script, "sh")
    become = ("setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups")
    with tempfile.TemporaryDirectory() as root:  # pytest's directories are closed to other users.
        pool = Pool(Path(root))
        pool.env["HOME"] = root
        for path in (root, pool.work):
            shutil.chown(path, user.pw_uid)
        kuntur = (*opened, *become, sys.executable, "-m", "kuntur")
        try:
            started = pool.attempt(*HOBBLED, min(os.sched_getaffinity(0)), *kuntur, "up")
            found = pool.run(*kuntur, "run", "--wait", "--", "sh", "-c", SCHEDULING).split("\n")
        finally:
            pool.run(*kuntur, "down", "-fast")
    assert f"started with nice {found[0]}" in started.stderr
    assert found[1] in Path("/proc/1/status").read_text().splitlines()
    assert found[2].startswith("none")
