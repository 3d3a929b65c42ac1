"""On a pool of two machines, files are kept, and their owner is told where they are."""

import os
import subprocess
import sys

import pytest
from pools import need, until

from kuntur.host import directories

on_each = pytest.mark.parametrize("machine", ["head", "worker"])


def submit(head, machine, lines):
    common = f'executable = job.sh\nlog = log\nrequirements = Machine == "{machine}"\n'
    return head.submit(common + lines)


def texts(head, pattern):
    return sorted(path.read_text().strip() for path in head.work.glob(pattern))


@on_each
def test_jobs_with_one_output_name_keep_all_and_the_log_wait_and_why_say_so(head, machine):
    head.script("job.sh", 'echo "$1" | tee model.pkl')
    lines = "arguments = $(Process)\ntransfer_output_files = model.pkl\noutput = all.out\nqueue 3"
    cluster = submit(head, machine, lines)
    waited = head.attempt("condor_wait", "log")
    assert texts(head, "model*.pkl") == texts(head, "all*.out") == ["0", "1", "2"]
    for path in head.work.glob("model.*.pkl"):
        job = f"{cluster}.{path.read_text().strip()}"
        assert path.name == f"model.{job}.pkl"
        for said in (waited.stderr, head.read("log"), head.run("kuntur", "why", job)):
            assert str(path) in said
    assert f"model.{cluster}." in head.run("kuntur", "why", cluster)
    assert (waited.returncode, waited.stdout) == (0, "All jobs done.\n")


@on_each
def test_nodes_of_a_dag_do_not_replace_each_others_output(head, machine):
    head.write(
        "n.sub",
        f"""
        executable = /bin/echo
        arguments = $(JOB)
        output = n.out
        requirements = Machine == "{machine}"
        queue
        """,
    )
    head.write("f.dag", "JOB a n.sub\nJOB b n.sub\nJOB c n.sub\nPARENT a CHILD b c")
    head.run("condor_submit_dag", "f.dag")
    waited = head.attempt("condor_wait", "f.dag.dagman.log")
    assert waited.returncode == 0 and "n.out was written by another job" in waited.stderr
    assert texts(head, "n*.out") == ["a", "b", "c"] and head.read("n.out") == "a\n"
    dag = head.events("f.dag.dagman.log")[0][1]
    for said in (head.read("f.dag.dagman.out"), head.run("kuntur", "why", f"{dag}.0")):
        assert "n.out was written by another job" in said


def test_an_unnamed_output_keeps_the_file_that_it_replaces(head):
    head.write("table.csv", "100 lines")
    head.script("job.sh", "echo one >> table.csv; mkdir -p .cache/x")
    cluster = submit(head, "worker", "queue")
    said = head.attempt("condor_wait", "log").stderr
    old = f"kuntur-replaced/{cluster}.0/table.csv"
    assert (head.read("table.csv"), head.read(old)) == ("one\n", "100 lines")
    assert old in said and ".cache" not in said
    assert ".cache" in head.read("log") and ".cache" in head.run("kuntur", "why", cluster)


@on_each
@pytest.mark.parametrize("streams", ["true", "false"])
def test_what_was_printed_outlives_an_eviction_and_a_retry(head, machine, streams):
    head.script(
        "job.sh",
        """
        run=$(ls "$WORK/runs" | wc -l); echo "run $run"; touch "$WORK/runs/$run"
        [ $run = 0 ] && await never
        [ $run = 2 ]
        """,
    )
    (head.work / "runs").mkdir()
    lines = f"output = out\nstream_output = {streams}\nmax_retries = 2\nqueue"
    cluster = submit(head, machine, lines)
    until((head.work / "runs/0").exists)
    head.run("condor_vacate_job", cluster)
    head.wait_gone(cluster)
    printed = [head.read(name) for name in ("out.run1", "out.run2", "out")]
    assert printed == ["run 0\n", "run 1\n", "run 2\n"]


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ("allowed_execute_duration = 1", 47),
        ("periodic_hold = JobStatus == 2 && MemoryUsage > 200", 3),
        ("request_memory = 128", 34),
    ],
)
def test_the_files_of_a_job_that_is_held_for_time_or_memory_come_back(head, limit, code):
    greedy = f"{sys.executable} -c 'import time; a = b\"x\" * (250 << 20); time.sleep(600)'"
    head.script("job.sh", f"mkdir epochs; echo 1 > epochs/1; {greedy}")
    cluster = submit(head, "worker", f"{limit}\nqueue")
    until(lambda: (12, cluster, 0) in head.events("log"))
    assert head.wait_status(cluster, 5)["HoldReasonCode"] == code
    assert head.read("epochs/1") == "1\n"
    assert "have come back" in head.run("kuntur", "why", cluster)
    head.run("condor_rm", cluster)


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("transfer_output_files = out/$(Process).csv", "out/0.csv stays there"),
        ("transfer_output_files = out/", "its contents arrive without it"),
        ("transfer_output_files = out/a\npreserve_relative_paths = true", ""),
        ("transfer_output_files = out/a\nshould_transfer_files = yes", ""),
        ('transfer_output_files = out/a\ntransfer_output_remaps = "a = b$(Process)"', ""),
        ("transfer_output_files = out, a", ""),
        ("transfer_input_files = x/a, y/a\nshould_transfer_files = yes", "both arrive as a"),
        ("transfer_input_files = x/a, y/a", ""),
    ],
)
def test_submit_says_when_a_files_place_may_surprise(head, lines, warning):
    head.write("x/a"), head.write("y/a")
    text = f"executable = /bin/true\n{lines}\nqueue 3"
    said = head.attempt("condor_submit", "-dry-run", "ads", stdin=text).stderr
    assert said.count("WARNING") == bool(warning) and warning in said


def test_the_executor_on_a_worker_has_the_callers_variables_and_returns_its_files(head):
    head.write("data/in", "x")
    head.write(
        "go.py",
        """
        import os, pathlib, kuntur
        def train(n):
            pathlib.Path(f"out/{n}").write_text(os.environ["SEED"] + open("data/in").read())
            return os.getcwd()
        os.mkdir("out")
        on_worker = {"requirements": 'Machine == "worker"', "transfer_input_files": "data/in"}
        with kuntur.Executor(**on_worker) as executor:
            assert os.getcwd() not in executor.map(train, range(2))
        """,
    )
    head.run(sys.executable, "go.py", env={"SEED": "42"})
    assert texts(head, "out/*") == ["42x", "42x"]
    assert sorted(os.listdir(head.work)) == ["data", "go.py", "out"]


CLEAN_UP = """
import os, subprocess
from kuntur.host import directories
from kuntur.transfer.sandbox.changes import Baseline
baseline = Baseline(os.path.abspath("scratch dir"), [])
job = "mkdir -p a/mount b; touch a/f; mount --bind ../data a/mount"
subprocess.run(job, shell=True, check=True, cwd="scratch dir")
print(*sorted(name for _, name, _ in baseline.changes().results))
directories.remove("scratch dir")
"""


def test_clean_up_and_the_search_for_results_stop_at_a_mount(tmp_path):
    private = ["unshare", "--mount", *([] if os.getuid() == 0 else ["--map-root-user"])]
    need(not subprocess.run([*private, "true"]).returncode, "no mount namespace can be made")
    (tmp_path / "scratch dir").mkdir(), (tmp_path / "data").mkdir()
    (tmp_path / "data/precious").touch()
    found = subprocess.check_output([*private, sys.executable, "-c", CLEAN_UP], cwd=tmp_path)
    assert found.split() == [b"a", b"a/f", b"b"]
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert left == {"data", "data/precious", "scratch dir", "scratch dir/a", "scratch dir/a/mount"}
    directories.remove(str(tmp_path / "scratch dir"))
    assert os.listdir(tmp_path) == ["data"]
