"""kuntur run and rerun, job sets and condor_watch_q, in a real pool."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from pools import PATIENCE, until


def run(user, *words):
    return user.run("kuntur", "run", "--terse", *words).strip()


def start(user, *command, **options):
    options = {"stdout": subprocess.PIPE, "text": True, **options}
    return subprocess.Popen(command, cwd=user.work, env=user.env, **options)


def on_a_terminal(user, *command):
    """Its exit status, and what it showed."""
    ours, theirs = pty.openpty()
    process = start(
        user, "env", "-u", "NO_COLOR", "TERM=xterm", *command, stdout=theirs, stderr=theirs
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while piece := os.read(ours, 4096):
            shown += piece
    os.close(ours)
    return process.wait(), shown.decode()


def test_one_command_runs_here_streams_its_output_and_passes_on_its_status(user):
    user.script("say.sh", 'echo "$1|$PWD|$KUNTUR_DEBUG"; await go; echo late >&2; exit 7')
    with start(
        user, "kuntur", "run", "--wait", "--", "say.sh", "it's $(x)", stderr=subprocess.PIPE
    ) as waiter:
        first = waiter.stdout.readline()
        user.write("go")
        _, errors = waiter.communicate(timeout=PATIENCE)
    assert first == f"it's $(x)|{user.work}|1\n"
    assert (waiter.returncode, errors.splitlines()[1:]) == (7, ["late"])
    assert user.attempt("kuntur", "run", "--wait", "--", "sh", "-c", "kill -9 $$").returncode == 137


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run wc -c list", "-c could be meant for kuntur run or for wc"),
        ("run true --wait", "put -- before the command"),
        ("run --memory lots -- true", "write --memory 2G"),
        ("run -- A=1 env", "put the shell's syntax in a shell"),
        ("run -t 1-2 --set Environment=A=1 -- true", "set the variable in the shell"),
        ("run --set max_retries -- true", "is not a submit command"),
        ("run --logs f.dag.dagman.log -- true", "name another with --logs"),
        ("rerun f.dag", "htcondor dag rerun f.dag"),
    ],
)
def test_slips_on_the_command_line_are_refused(user, words, message):
    user.write("f.dag.dagman.log")
    result = user.attempt("kuntur", *words.split())
    assert result.returncode == 1 and message in result.stderr, result.stderr
    assert not list(user.work.glob("*.logs"))


def test_tasks_that_fail_are_rerun_with_their_own_numbers_and_more_memory(user):
    user.script("task.sh", "echo $1 $KUNTUR_TASK >> trace; [ $1 -lt 10 ] || [ -e fixed ] || exit 3")
    result = user.attempt("kuntur", "run", "-t", "1-2,10-11", "--wait", "--", "./task.sh", "{}")
    cluster = result.stderr.split()[5].rstrip(".")
    assert result.returncode == 3
    assert "task.sh: 4/4 ended; 2 succeeded, 2 failed" in result.stderr
    assert f"Job {cluster}.2 exited with code 3; see task.sh.logs/{cluster}.10.err" in result.stderr
    assert user.run("kuntur", "rerun", cluster, "--dry-run") == f"{cluster}.2\n{cluster}.3\n"
    user.write("fixed")
    user.write("trace")
    said = user.attempt("kuntur", "rerun", "task.sh", "--memory", "1G", "--wait")
    assert said.returncode == 0, said.stderr
    assert sorted(user.read("trace").splitlines()) == ["10 10", "11 11"]
    again = user.wait_gone(said.stderr.split()[5].rstrip("."))
    assert [(ad["RequestMemory"], ad["RerunOfProc"]) for ad in again] == [(1024, 2), (1024, 3)]
    assert "no failed job" in user.attempt("kuntur", "rerun", cluster).stderr


def test_a_job_that_overran_ends_the_wait_and_is_rerun_with_more_time(user):
    user.script("slow.sh", "await go")
    result = user.attempt("kuntur", "run", "--time", "1s", "--wait", "--", "./slow.sh")
    assert result.returncode == 1 and "is held" in result.stderr
    user.write("go")
    user.run("kuntur", "rerun", "slow.sh", "--time", "1h", "--wait")
    assert user.run("condor_q", "-af", "ClusterId") == ""


def test_the_printed_file_makes_a_job_for_each_line(user):
    user.write("list", b"\xef\xbb\xbfa b.txt\r\n\r\n# $(c), 'd'\r\n")
    text = user.run("kuntur", "run", "--lines", "list", "--print", "--", "printf", "[%s]\n")
    cluster = user.submit(text)
    user.wait_gone(cluster)
    outputs = [user.read(f"printf.logs/{cluster}.{line}.out") for line in (1, 3)]
    assert outputs == ["[a b.txt]\n", "[# $(c), 'd']\n"]


def test_a_doomed_batch_stops_and_what_runs_after_it_is_removed(user):
    user.script("bad.sh", "await go; exit 1")
    batch = run(user, "-t", "1-30", "--max-failures", "3", "--", "./bad.sh")
    second = run(user, "--after", batch, "--", "true")
    third = run(user, "--after", f"{second}.0", "--", "true")
    user.write("go")
    ends = [ad["JobStatus"] for ad in user.wait_gone(batch)]
    assert len(ends) == 30 and ends.count(4) in (3, 4)
    assert "which failed" in user.wait_gone(second)[0]["RemoveReason"]
    assert f"after job {second}.0, which was removed" in user.wait_gone(third)[0]["RemoveReason"]
    for job, message in ((batch, "has failed"), ("999", "there is no job 999"), ("x", "not a job")):
        assert message in user.attempt("kuntur", "run", "--after", job, "--", "true").stderr


def test_a_dependency_outlasts_the_manager(user):
    user.script("step.sh", "await go.$1; echo $1 >> trace")
    first = run(user, "-t", "1-2", "--", "./step.sh", "{}")
    user.write("go.last")
    last = run(user, "--after", first, "--", "./step.sh", "last")
    user.write("go.1")
    user.wait_gone(f"{first}.0")
    user.run("kuntur", "run", "--after", f"{first}.0", "--wait", "--", "true")
    user.kill("manager")
    assert f"when {first} has succeeded" in user.run("kuntur", "why", last)
    user.write("go.2")
    user.wait_gone(last)
    assert user.read("trace").split() == ["1", "2", "last"]


def test_a_job_set_has_totals_until_it_is_removed(user):
    user.script("job.sh", "[ $1 != wait ] || await never; exit $1")
    table = "iterator = table code {\n0\n1\nwait\n}"
    user.write(
        "my.set", f"name = Study\n{table}\njob {{\nexecutable = job.sh\narguments = $(code)\n}}"
    )
    said = user.run("htcondor", "jobset", "submit", "my.set")
    assert said == "Submitted job set Study containing 1 job clusters.\n"
    user.write("more.sub", "executable = job.sh\njobset = Study\nhold = true\nqueue 2")
    held = user.run("htcondor", "job", "submit", "more.sub").split()[1]
    assert user.run("htcondor", "job", "status", held) == f"Cluster {held} has 2 jobs: 2 held.\n"
    assert "is currently held" in user.run("htcondor", "job", "status", f"{held}.1")
    totals = "0 jobs idle, 1 jobs running, 2 jobs held, and 2 jobs completed, of which 1 failed."
    until(lambda: totals in user.run("htcondor", "jobset", "status", "Study"))
    assert "exited with code 1" in user.run("htcondor", "job", "status", f"{int(held) - 1}.1")
    user.kill("manager")
    rows = [
        line.split() for line in user.run("htcondor", "jobset", "list", "--allusers").splitlines()
    ]
    assert rows[1][1:] == ["Study", "0", "1", "2", "1", "1", "0"]
    assert user.run("htcondor", "jobset", "remove", "Study").startswith("Removed 3 jobs")
    assert "no job set Study" in user.attempt("htcondor", "jobset", "status", "Study").stderr


def test_watching_prints_lines_and_counts_a_dag_by_its_nodes(user):
    user.script("node.sh", "await go")
    user.write("node.sub", "executable = node.sh\nqueue")
    user.write("f.dag", "JOB a node.sub\nJOB b node.sub\nJOB c node.sub\nPARENT a CHILD b c")
    dag = user.run("htcondor", "dag", "submit", "f.dag").split()[1]
    until(lambda: "Job executing" in user.read("f.dag.nodes.log"))
    with start(user, "condor_watch_q", "-clusters", dag, "-interval", "0.05") as watcher:
        first = watcher.stdout.readline()
        user.write("go")
        rest, _ = watcher.communicate(timeout=PATIENCE)
    assert first.endswith(f" f.dag+{dag}: 0/3 ended; 1 running, 2 waiting\n")
    assert rest.endswith(": 3/3 ended; 3 succeeded\n") and watcher.returncode == 0
    assert user.run("condor_watch_q", "-batches", "none") == "No jobs found.\n"


def test_watching_draws_bars_on_a_terminal_and_exits_as_asked(user):
    cluster = run(user, "-t", "0-3", "--name", "[red]mix", "--", "sh", "-c", "exit $(({} / 2))")
    exits = ("-exit", "any,held,1", "-exit", "all,done,9")
    watch = ("condor_watch_q", "-files", f"sh.logs/{cluster}.log", *exits)
    status, shown = on_a_terminal(user, *watch, "-no-color")
    assert status == 9
    assert f"[red]mix {'#' * 12}{'x' * 12} 4/4 2 succeeded, 2 failed" in shown


@pytest.mark.parametrize("setting", ["TERM=xterm", "NO_COLOR=1"])
def test_no_color_leaves_the_bars_and_takes_their_colour(user, setting):
    command = ("kuntur", "run", "-t", "1-2", "--wait", "--", "true")
    status, shown = on_a_terminal(user, setting, *command)
    assert status == 0 and "#" * 24 in shown
    assert bool(re.search(r"\x1b\[3\dm", shown)) == (setting != "NO_COLOR=1")


def test_a_local_job_that_its_host_cannot_take_is_not_told_to_wait(user):
    job = run(user, "--cpus", "999", "--set", "universe = local", "--", "true")
    assert "What to do: change its requirements or requests" in user.run("kuntur", "why", job)
    user.run("condor_rm", job)


def test_a_value_may_be_joined_to_its_option_as_for_sbatch(user):
    apart = ("--memory", "8G", "--time", "2:00:00", "--set", "priority=3")
    joined = ("--mem=8G", "--time=2:00:00", "--set=priority=3")
    printed = [user.run("kuntur", "run", "--print", *way, "--", "true") for way in (apart, joined)]
    assert printed[0] == printed[1] and "8G" in printed[0]
    assert "-wait takes no value" in user.attempt("kuntur", "run", "--wait=no", "true").stderr


def test_a_rerun_keeps_what_was_edited_in_each_job(user):
    user.script("task.sh", "echo $1 >> trace; exit 3")
    cluster = user.submit("executable = task.sh\narguments = $(Process)\nhold = true\nqueue 3")
    user.run("condor_qedit", cluster, "RequestMemory", "77", "requestdisk", "999")
    user.run("condor_qedit", f"{cluster}.1", "Args", '"fixed"', "Twice", "2 * RequestMemory")
    user.run("condor_qedit", f"{cluster}.2", "NumJobStarts", "5")
    user.run("condor_release", cluster)
    user.wait_gone(cluster)
    for options, memory in (([], 77), (["--memory", "1G"], 1024)):
        user.write("trace")
        said = user.attempt("kuntur", "rerun", cluster, "--wait", *options)
        assert sorted(user.read("trace").split()) == ["0", "2", "fixed"], said.stderr
        cluster = said.stderr.split()[5].rstrip(".")
        user.wait_gone(cluster)
        names = ("ProcId", "RequestMemory", "RequestDisk", "NumJobStarts", "Twice")
        assert sorted(user.run("condor_history", cluster, "-af", *names).splitlines()) == [
            f"{proc} {memory} 999 1 {2 * memory if proc == 1 else 'undefined'}" for proc in range(3)
        ]
