"""A pool whose installation is upgraded, moved or deleted while it runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from pools import need, until
from waiting_jobs import has_ended, runners, start_waiting

import kuntur


@pytest.fixture
def package(pool, tmp_path):
    """A copy of Kuntur, which the pool's commands and daemons run."""
    copy = shutil.copytree(Path(kuntur.__file__).parent, tmp_path / "site" / "kuntur")
    pool.env["PYTHONPATH"] = str(copy.parent)
    return copy


def upgrade(package):
    with (package / "errors.py").open("a") as file:
        file.write("# The next release.\n")


def test_running_jobs_keep_their_runner_and_new_jobs_get_a_new_one(pool, package):
    first, _, old = start_waiting(pool, "first")
    pool.run("kuntur", "up", "-restart")
    assert start_waiting(pool, "same")[2] == old
    upgrade(package)
    assert "kuntur up -restart" in pool.attempt("kuntur", "doctor").stdout
    pool.run("kuntur", "up", "-restart")
    second, _, new = start_waiting(pool, "second")
    assert runners(pool) == {"runner": old.pid, "runner-2": new.pid}
    assert "kuntur up -restart" not in pool.attempt("kuntur", "doctor").stdout
    pool.run("kuntur", "up", "-restart")
    pool.write("go")
    assert [pool.wait_gone(job)[0]["NumJobStarts"] for job in (first, second)] == [1, 1]
    until(lambda: has_ended(old) and list(runners(pool)) == ["runner"])


def test_new_jobs_get_the_groups_of_the_restart(pool):
    need(os.geteuid() == 0, "changing groups needs root")
    job, _, old = start_waiting(pool, "first")
    pool.run("setpriv", "--groups=4242", "kuntur", "up", "-restart")
    assert "4242" in pool.run("kuntur", "run", "--wait", "--", "id", "-G").split()
    assert not has_ended(old)
    pool.write("go")
    assert pool.wait_gone(job)[0]["NumJobStarts"] == 1


def test_a_courier_of_another_release_is_replaced(pool, package):
    pool.run("kuntur", "up")
    old = psutil.Process(pool.daemons()["courier"])
    upgrade(package)
    pool.kill("access")
    pool.run("kuntur", "up")
    until(lambda: has_ended(old) and "courier" in pool.daemons())


def test_no_old_process_imports_a_new_file(pool, package):
    """The jobs need modules that nothing has imported yet, and every file is broken."""
    pool.script("first.sh", 'touch "$WORK/begun"; await go')
    pool.write("first.sub", "executable = first.sh\nqueue")
    pool.write(
        "second.sub",
        """
        executable = /bin/echo
        +Word = "b"
        arguments = $$([toUpper(Word)]) $INT(ProcId)
        output = out
        requirements = stringListMember("a", "a, b") && regexp("(?<=a)b", "ab")
        want_io_proxy = true
        queue
        """,
    )
    pool.write("flow.dag", "JOB A first.sub\nJOB B second.sub\nPARENT A CHILD B\n")
    pool.run("condor_submit_dag", "flow.dag")
    until(lambda: (pool.work / "begun").exists())
    before = pool.daemons()
    whole = shutil.copytree(package, package.with_name("whole"))
    for number, file in enumerate(sorted(package.rglob("*.py"))):
        if number % 2 and file != package / "__init__.py":
            file.unlink()
        else:
            file.write_text("raise SystemError('a new file was imported')")
    try:
        pool.write("go")
        until(lambda: "Job terminated" in pool.read("flow.dag.dagman.log"))
    finally:
        shutil.rmtree(package)
        whole.rename(package)
    assert pool.read("out") == "B 0\n"
    assert "return value 0" in pool.read("flow.dag.dagman.log")
    assert pool.daemons() == before


@pytest.mark.parametrize("what", ["python", "package"])
def test_a_moved_installation_is_named_and_up_recovers(pool, package, tmp_path, what):
    environment = tmp_path / "old"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (site,) = environment.glob("lib/*/site-packages")
    (site / "all.pth").write_text("\n".join(filter(os.path.isabs, sys.path)))
    pool.run(environment / "bin" / "python", "-m", "kuntur", "up")
    running, _, old = start_waiting(pool, "running")
    gone = environment if what == "python" else package
    gone.rename(tmp_path / "moved")
    del pool.env["PYTHONPATH"]
    said = pool.attempt("kuntur", "doctor")
    assert said.returncode and f"moved or deleted: {gone}" in said.stdout
    pool.run("kuntur", "up")
    assert start_waiting(pool, "new")[2] != old
    pool.write("go")
    assert pool.wait_gone(running)[0]["NumJobStarts"] == 1
    assert "moved or deleted" not in pool.attempt("kuntur", "doctor").stdout


def test_a_machine_that_cannot_start_a_runner_takes_no_jobs_and_says_why(pool, package, tmp_path):
    pool.run("kuntur", "up")
    del pool.env["PYTHONPATH"]
    package.rename(tmp_path / "moved")
    pool.kill("runner")
    job = pool.submit("executable = /bin/true\nqueue")
    until(lambda: "can start no job: the installation" in pool.run("kuntur", "why", job))
    pool.run("kuntur", "up")
    assert pool.wait_gone(job)[0]["ExitCode"] == 0


def test_a_dag_whose_installation_is_gone_runs_with_the_pools(pool):
    pool.write("node.sub", "executable = /bin/true\nqueue")
    pool.write("flow.dag", "JOB A node.sub\n")
    pool.run("condor_submit_dag", "-append", "hold = true", "flow.dag")
    pool.run("condor_qedit", 1, "Cmd", f'"{pool.work}/deleted/bin/condor_dagman"')
    pool.run("condor_release", 1)
    until(lambda: not pool.run("condor_q", "-const", "JobStatus != 5", "-af", "ProcId"))
    assert "return value 0" in pool.read("flow.dag.dagman.log")
