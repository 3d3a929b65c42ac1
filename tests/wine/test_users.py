"""A person at a Windows PC, with no service: as a remote user, and lending the PC."""

import functools
import shutil

import pytest
from pools import until


@pytest.fixture(scope="module")
def remote(pc, head):
    env = {"KUNTUR_HOME": r"C:\users\ana\kuntur", "_CONDOR_NETWORK_HOSTNAME": "anas-laptop"}
    pc.run(*head.invite("-role", "user"), env=env)
    return env


@pytest.fixture
def desk(pc, lab, tmp_path):
    folder = pc.drive / "users/ana/My Work" / tmp_path.name
    shutil.copytree(tmp_path, folder)
    lab.work = folder
    return folder


def test_a_remote_user_submits_to_linux_and_fetches(pc, lab, remote, desk):
    run = functools.partial(pc.run, env=remote, cwd=desk)
    lab.write("count.sh", "#!/bin/sh\ncat - a.txt sub/b.txt\nmkdir made; echo $1 >made/c.txt\n")
    for name, text in {"in/a.txt": "a\n", "in/sub/b.txt": "b\n", "in/x.dat": "x\n"}.items():
        lab.write(name, text)
    lines = [
        *("executable = count.sh", 'requirements = OpSys == "LINUX"', "input = $(item)"),
        rf"transfer_input_files = in\a.txt, C:\users\ana\My Work\{desk.name}\in\sub",
        *("arguments = seven", "transfer_output_files = made", r"output = in\job.out"),
        *("error = NUL", "log = job.log", r"queue item matching in\*.dat"),
    ]
    lab.write("job.sub", "\r\n".join(lines).encode("utf-8-sig"))
    job = run("condor_submit", "-terse", "job.sub").split(".")[0]
    assert lab.wait_status(job, 4)["Iwd"] == f"/C:/users/ana/My Work/{desk.name}"
    assert run("condor_q", job, "-af", "JobStatus") == "4\n"
    run("condor_transfer_data", job)
    assert (lab.read("in/job.out"), lab.read("made/c.txt")) == ("x\na\nb\n", "seven\n")
    assert run("condor_wait", "job.log") == "All jobs done.\n"


def test_a_remote_users_job_runs_on_windows_unless_it_says_otherwise(pc, lab, remote, desk):
    run = functools.partial(pc.run, env=remote, cwd=desk)
    lab.write("job.sub", "executable = hello.exe\noutput = job.out\nqueue\nhold = true\nqueue")
    job = run("condor_submit", "-terse", "job.sub").split(".")[0]
    assert lab.wait_status(job, 4)["LastRemoteHost"].endswith("@lab-pc")
    assert "lab-pc" in run("condor_status")
    assert "marked for removal" in run("condor_rm", f"{job}.1")
    run("condor_transfer_data", f"{job}.0")
    assert lab.read("job.out") == "Good morning from a compiled program\n"


@pytest.mark.parametrize(
    ("command", "what"),
    [
        (["condor_q"], "this host has joined no pool, and a pool of its own"),
        (["kuntur", "init"], "kuntur init"),
        (["kuntur", "join", "127.0.0.1", f"submit.shared.{'a' * 26}.b"], "a submit host"),
    ],
)
def test_what_needs_linux_is_refused_by_name(windows, command, what):
    said = windows.attempt(*command, env={"KUNTUR_HOME": r"C:\users\ana\none"})
    assert said.returncode == 1
    assert f"ERROR: {what} is not implemented for Windows" in said.stderr


def test_every_command_loads_or_is_refused(windows):
    program = """
from kuntur.cli.registry import COMMANDS
from kuntur.host.system import lacks
for name, (target, _) in COMMANDS.items():
    lacks(name) or __import__("kuntur.cli.commands." + target.partition(":")[0])
"""
    windows.run("python", "-c", program)


def test_the_python_api_loads(pc, remote):
    program = "import kuntur; print(kuntur.Pool().__class__.__name__)"
    assert pc.run("python", "-c", program, env=remote) == "Pool\n"


def test_a_person_lends_their_pc_without_a_service(pc, lab):
    env = {"KUNTUR_HOME": r"C:\users\ben\kuntur", "_CONDOR_NETWORK_HOSTNAME": "bens-pc"}
    pc.run(*lab.invite(), "-personal", env=env)
    pc.run("kuntur", "up", env=env)
    before = pc.daemons(env=env)
    assert before.keys() == {"access", "agent", "runner"}
    lab.run("condor_restart", "bens-pc")
    until(lambda: pc.daemons(env=env).get("agent", before["agent"]) != before["agent"])
    where = 'requirements = OpSys == "WINDOWS" && Machine == "bens-pc"'
    assert lab.wait_gone(lab.submit(f"executable = hello.exe\n{where}\nqueue"))[0]["ExitCode"] == 0
    pc.run("kuntur", "down", env=env)
    assert not pc.daemons(env=env)
    lab.run("kuntur", "revoke", "bens-pc")
