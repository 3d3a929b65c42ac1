"""Real daemons with bugs put in: each holds the job at fault, keeps its process, and goes on."""

import bugs
import pytest
from pools import Pool, until

from kuntur.model.codes import Hold, Status

PLACES = {
    "InStart": ("manager", "kuntur.scheduler.starting:start"),
    "InReport": ("manager", "kuntur.scheduler.starting:on_report"),
    "InEnd": ("manager", "kuntur.scheduler.ending:_conclude"),
    "InSending": ("manager", "kuntur.manager.engine:Engine._send_order"),
    "InAgent": ("agent", "kuntur.agent.steward:Steward.obey"),
    "InCommit": ("manager", "kuntur.store.store:_encode"),
    "InAccess": ("access", "kuntur.net.answers:answer"),
    "InCourier": ("access.courier", "kuntur.access.courier.errands:Courier._log"),
}
JOB = "executable = /bin/true\nlog = log\n"


@pytest.fixture(scope="module")
def buggy(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("buggy"))
    bugs.install(pool, PLACES)
    pool.script("long.sh", "await done")
    try:
        long = pool.submit("executable = long.sh\nlog = log\nqueue")
        pool.wait_status(long, Status.RUNNING)
        pool.wait_gone(pool.submit(f"{JOB}queue"))
        daemons = pool.daemons()
        yield pool
        pool.write("done")
        [ad] = pool.wait_gone(long)
        assert ad["NumJobStarts"] == 1
        assert pool.daemons() == daemons
    finally:
        pool.run("kuntur", "down", "-fast")


def run_a_healthy_job(pool):
    cluster = pool.submit(f"{JOB}queue")
    codes = lambda: [code for code, id, _ in pool.events("log") if id == cluster]  # noqa: E731
    until(lambda: 5 in codes(), "the healthy job's end")
    assert [code for code in codes() if code in (0, 1, 4, 5, 12)] == [0, 1, 5]


@pytest.mark.parametrize("mark", ["InStart", "InReport", "InEnd", "InSending", "InAgent"])
def test_the_job_at_fault_is_held_with_the_reason_and_can_be_removed(buggy, mark):
    cluster = buggy.submit(f"{JOB}+{mark} = 1\nqueue")
    ad = buggy.wait_status(cluster, Status.HELD)
    assert ad["HoldReasonCode"] == Hold.INTERNAL_ERROR
    assert "InjectedError" in ad["HoldReason"]
    assert "InjectedError" in buggy.run("kuntur", "why", cluster)
    run_a_healthy_job(buggy)
    buggy.run("condor_rm", cluster)
    assert buggy.wait_gone(cluster)[0]["JobStatus"] == Status.REMOVED


def test_a_request_that_cannot_be_committed_is_refused(buggy):
    cluster = buggy.submit(f"{JOB}hold = true\nqueue")
    result = buggy.attempt("condor_qedit", cluster, "InCommit", "1")
    assert result.returncode and "a bug in Kuntur" in result.stderr
    assert "InCommit" not in buggy.wait_status(cluster, Status.HELD)
    run_a_healthy_job(buggy)


def test_a_bug_in_the_access_point_is_a_500_with_its_cause(buggy):
    cluster = buggy.submit(f"{JOB}hold = true\n+InAccess = 1\nqueue")
    result = buggy.attempt("condor_q", cluster, "-long")
    assert result.returncode and "a bug in Kuntur: InjectedError" in result.stderr
    buggy.run("condor_rm", cluster)


def test_an_errand_that_raises_stops_no_other(buggy):
    buggy.wait_gone(buggy.submit("executable = /bin/true\nlog = InCourier.log\nqueue"))
    run_a_healthy_job(buggy)
    assert "InjectedError" in (buggy.home / "log" / "courier.log").read_text()


GARBLING = """
import sys
if sys.orig_argv[-1] == "kuntur.agent.runner":
    from kuntur.model.runs import Report
    from kuntur.net.link import Link

    def send(link, message, send=Link.send, runs=[]):
        if isinstance(message, Report):
            runs.append(message.run)
            message.time = "soon" if message.run == runs[0] else message.time
        send(link, message)

    Link.send = send
"""


def test_a_runners_report_that_cannot_be_read_holds_only_its_job(pool):
    pool.env["PYTHONPATH"] = str(pool.write("site/sitecustomize.py", GARBLING).parent)
    pool.script("long.sh", "await done")
    held = pool.wait_status(pool.submit("executable = long.sh\nqueue"), Status.HELD)
    assert "Report message cannot be read" in held["HoldReason"]
    run_a_healthy_job(pool)
