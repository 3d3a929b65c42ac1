"""Every way of submitting spools a remote user's jobs."""

import pytest
from pools import until

JOB = "executable = /bin/cat\narguments = in\ntransfer_input_files = in\noutput = {}\nhold = true\n"


@pytest.fixture(scope="module")
def laptop(pair):
    laptop = pair.new("laptop")
    laptop.join(pair.head, "-role", "user")
    return laptop


@pytest.mark.parametrize(
    "command",
    [
        ("condor_submit", "job.sub"),
        ("htcondor", "job", "submit", "job.sub"),
        ("htcondor", "jobset", "submit", "my.set"),
        ("python", "-c", "import kuntur; kuntur.Pool().submit(file='job.sub')"),
        ("python", "bindings.py"),
    ],
    ids=" ".join,
)
def test_a_job_reads_the_input_as_it_was_at_the_submit(laptop, command):
    (laptop.work / "out").unlink(missing_ok=True)
    laptop.write("in", "first")
    laptop.write("job.sub", JOB.format("out") + "queue")
    laptop.write("my.set", "name = mine\niterator = table n {\n1\n}\njob job.sub")
    bindings = "from kuntur.compat.htcondor2 import Schedd, Submit\n"
    laptop.write("bindings.py", bindings + "Schedd().submit(Submit(open('job.sub').read()))")
    laptop.run(*command)
    laptop.write("in", "changed")
    laptop.run("condor_release", "-all")
    until(lambda: laptop.run("condor_q", "-af", "JobStatus") == "4\n")
    laptop.run("condor_transfer_data", "-all")
    laptop.run("condor_rm", "-all")
    assert laptop.read("out") == "first"


def test_kuntur_run_sends_the_named_files_and_fetches_what_it_waits_for(laptop):
    laptop.write("in", "hi")
    laptop.script("job.sh", 'cat "$1"; echo 1 >made')
    assert laptop.run("kuntur", "run", "--wait", "--", "./job.sh", "in") == "hi"
    assert laptop.read("made") == "1\n"
    assert "condor_transfer_data" in laptop.run("kuntur", "run", "--", "true")
    laptop.run("condor_rm", "-all")


def test_a_dag_is_refused_by_name(laptop):
    laptop.write("job.sub", "executable = /bin/true\nqueue")
    laptop.write("flow.dag", "JOB one job.sub")
    said = laptop.attempt("condor_submit_dag", "flow.dag")
    assert said.returncode and "not implemented for remote users" in said.stderr


def test_fetching_again_keeps_an_edited_file(laptop):
    job = laptop.submit("shell = echo $(Process) > same\nqueue 2")
    until(lambda: laptop.run("condor_q", job, "-af", "JobStatus") == "4\n4\n")
    assert f"WARNING: job {job}.1: " in laptop.attempt("condor_transfer_data", job).stderr
    laptop.write("same", "edited\n")
    laptop.run("condor_transfer_data", job)
    assert (laptop.read("same"), len(list(laptop.work.glob("same*")))) == ("edited\n", 3)
