"""stream_input, stream_output and stream_error, which go through the courier."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from pools import until

from kuntur.transfer.sandbox import streaming

AWAIT = 'await() { until [ -e "$WORK/../$1" ]; do sleep 0.02; done; }\n'
STREAMED = {"Out": "logs/out", "StreamOut": True}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(streaming, "LOOK_SECONDS", 0.01)


@pytest.fixture
def meanwhile(site):
    """Starts a script that may `await go`. Returns what lets it go on, and gives its fault."""
    with ThreadPoolExecutor() as threads:

        def start(script, **job):
            ended = threads.submit(site.attempt, AWAIT + script, **job)
            return lambda: (site.root / "go").touch() or ended.result()

        yield start
        (site.root / "go").touch()


def shows(site, name, text):
    until(lambda: (site.work / name).exists() and site.read(name) == text, f"{name} to show {text}")


def test_output_grows_in_one_file_while_the_job_runs(site, meanwhile):
    with site.write("logs/out", "an earlier job's longer output\n").open() as tail:
        script = "echo early; echo warning >&2; await go; echo late"
        finish = meanwhile(script, Err="err", StreamErr=True, **STREAMED)
        shows(site, "logs/out", "early\n")
        shows(site, "err", "warning\n")
        assert finish() is None
        assert tail.read() == "early\nlate\n"


def test_large_input_and_output_pass_unchanged(site):
    blob = os.urandom(1_500_000)
    site.write("in", blob)
    site.run("cat", In="in", StreamIn=True, **STREAMED)
    assert (site.work / "logs/out").read_bytes() == blob


@pytest.mark.parametrize("last", ["", "late\n"])
def test_output_whose_folder_is_deleted_is_made_again_in_full(site, meanwhile, last):
    finish = meanwhile(f"echo early; await go; printf '{last}'", **STREAMED)
    shows(site, "logs/out", "early\n")
    shutil.rmtree(site.work / "logs")
    assert finish() is None
    assert site.read("logs/out") == f"early\n{last}"


def test_output_that_can_no_longer_be_written_is_kept(site, meanwhile):
    finish = meanwhile("echo early; await go; echo late", **STREAMED)
    shows(site, "logs/out", "early\n")
    shutil.rmtree(site.work / "logs")
    site.write("logs", "in the way")
    assert f"Cannot deliver {site.work}/logs/out" in finish().reason
    (site.work / "logs").unlink()
    assert site.spool.publish(site.runs[0].number) is None
    assert site.read("logs/out") == "early\nlate\n"


def test_a_stream_that_cannot_be_opened_keeps_the_job_from_starting(site):
    site.write("logs", "in the way")
    assert site.refusal(**STREAMED).code == 7
    fault = site.refusal(In="gone", StreamIn=True)
    assert (fault.code, f"{site.work}/gone as standard input: No such" in fault.reason) == (8, True)


def test_a_device_is_written_to_at_the_end(site):
    (site.work / "full").symlink_to("/dev/full")
    assert "No space left" in site.attempt("echo hi", Out="full", StreamOut=True).reason


def test_input_that_breaks_off_holds_the_job(site):
    site.write("in", bytes(2_000_000))
    fault = site.attempt('rm "$WORK/in"; wc -c', In="in", StreamIn=True)
    assert (fault.code, f"{site.work}/in broke off" in fault.reason) == (13, True)


def test_a_job_need_not_read_all_of_its_input(site):
    site.write("in", "x" * 2_000_000)
    site.run("head -c 3", In="in", StreamIn=True, Out="out")
    assert site.read("out") == "xxx"


def test_streamed_output_goes_on_from_its_checkpoint(site):
    job = STREAMED | {"SuccessCheckpointExitCode": 85}
    run = site.start(**job)
    run.execute("echo 1")
    name = run.sandbox.checkpoint()
    run.execute("echo lost work")
    run.sandbox.stage_out(None, evicted=True)
    assert site.read("logs/out") == "1\nlost work\n"
    site.run("echo 2", KunturCheckpoint=name, **job)
    assert site.read("logs/out") == "1\n2\n"
