"""Spooled inputs and results outlast a failed submit, and their loss is reported."""

import shutil

import pytest

from kuntur import config
from kuntur.client import submitting
from kuntur.client.pool import Pool, UnansweredError, UnreachableError, error_for
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.transfer.server.spool import digest

CAT = (
    "executable = /bin/cat\narguments = in\ntransfer_input_files = in\noutput = out\nhold = true\n"
)


class Failing(Pool):
    """A real pool, whose answer to a submit is replaced by a failure."""

    def submit(self, clusters):
        if self.gets_through:
            super().submit(clusters)
        raise self.failure


def submit_and_fail(user, failure, *, gets_through):
    user.write("in", "first")
    user.run("kuntur", "up")
    pool = Failing(Home(str(user.home)), start=False)
    pool.failure, pool.gets_through = failure, gets_through
    submitter = submitting.Submitter(lambda: pool, config.load(user.env), spool=True)
    context = submitter.context(str(user.work))
    [new] = submitter.submission(context).read(f"{CAT}queue", "job.sub")
    with pytest.raises((KunturError, KeyboardInterrupt)) as caught:
        submitting.queue(pool, [new])
    return new["id"], str(caught.value)


def spool(user, job):
    return user.home / "spool/jobs" / job


@pytest.mark.parametrize(
    "failure",
    [
        *(UnansweredError("slow"), UnreachableError("cut"), KunturError("cannot be started")),
        *(error_for(status, {}) for status in (400, 500, 503, 504)),
        KeyboardInterrupt(),
    ],
    ids=repr,
)
def test_a_job_that_was_queued_despite_a_failure_reads_its_copy(user, failure):
    job, _ = submit_and_fail(user, failure, gets_through=True)
    user.write("in", "changed")
    user.run("condor_release", job)
    user.wait_status(job, 4)
    user.run("condor_transfer_data", job)
    assert user.read("out") == "first"


def test_only_a_refusal_deletes_the_copies(user):
    job, said = submit_and_fail(user, UnansweredError("slow"), gets_through=False)
    assert f"not known whether cluster {job} was queued" in said
    assert spool(user, f"{job}.-1").exists()
    job, _ = submit_and_fail(user, error_for(400, {}), gets_through=False)
    assert not spool(user, f"{job}.-1").exists()


@pytest.mark.parametrize("lost", ["the directory", "the file"])
def test_a_job_whose_copy_is_lost_does_not_read_the_original(user, lost):
    original = user.write("in", "first")
    job = user.submit(f"{CAT}queue", "-spool")
    if lost == "the file":
        (spool(user, f"{job}.-1") / digest(str(original))).unlink()
    else:
        shutil.rmtree(spool(user, f"{job}.-1"))
    user.run("condor_release", job)
    assert "is gone" in user.wait_status(job, 5)["HoldReason"]


def test_an_input_that_is_named_after_the_submit_is_read_in_place(user):
    user.write("in", "late")
    lines = CAT.replace("transfer_input_files = in", "transfer_executable = false")
    job = user.submit(f"{lines}queue", "-spool")
    user.run("condor_qedit", job, "TransferInput", '"in"')
    user.run("condor_release", job)
    user.wait_status(job, 4)
    user.run("condor_transfer_data", job)
    assert user.read("out") == "late"


@pytest.mark.parametrize("lost", ["", "*", "*/0", "*/parcel"])
def test_a_fetch_of_lost_results_fails(user, lost):
    job = user.submit("executable = /bin/true\noutput = out\nqueue", "-spool")
    user.wait_status(job, 4)
    [path] = spool(user, f"{job}.0").glob(lost) if lost else [spool(user, f"{job}.0")]
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    for _ in range(2):
        said = user.attempt("condor_transfer_data", job)
        assert said.returncode == 1 and "gone" in said.stderr and "submit the job" in said.stderr


def test_a_second_fetch_and_a_job_without_results_are_no_failure(user):
    job = user.submit("shell = echo made\nqueue\noutput = out\nqueue", "-spool")
    for proc in (0, 1):
        user.wait_status(f"{job}.{proc}", 4)
    user.run("condor_transfer_data", job)
    assert user.read("out") == "made\n"
    user.write("out", "edited")
    user.run("condor_transfer_data", job)
    user.run("condor_qedit", job, "StageOutFinish", "undefined")  # As after a Ctrl-C.
    user.run("condor_transfer_data", job)
    assert user.read("out") == "edited"


def test_a_fetch_says_once_where_a_result_went_whose_name_was_taken(user):
    job = user.submit("shell = echo $(Process) > made\nqueue 2", "-spool")
    for proc in (0, 1):
        user.wait_status(f"{job}.{proc}", 4)
    assert f"WARNING: job {job}.1: " in user.attempt("condor_transfer_data", job).stderr
    assert not user.attempt("condor_transfer_data", job).stderr
    assert sorted(path.read_text() for path in user.work.glob("made*")) == ["0\n", "1\n"]
