"""Promise 4: a file appears whole, a stale run replaces nothing, and nothing leaves its
directory."""

import errno
import os
import socket
import stat
import threading

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pools import until

from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.protocol import messages
from kuntur.transfer.protocol.http import MESSAGE_LENGTH
from kuntur.transfer.protocol.messages import Output, Parcel, TransferError
from kuntur.transfer.server.spool import Spool


class Crash(BaseException):
    pass


@pytest.fixture
def outside(site):
    (site.root / "outside").mkdir()
    (site.root / "outside/secret").write_text("untouched")
    yield site.root / "outside"
    assert os.listdir(site.root / "outside") == ["secret"]
    assert (site.root / "outside/secret").read_text() == "untouched"


def cut_short(site, parcel):
    """Send half of a parcel, as a runner does that dies in mid-upload."""
    body, size = messages.encode(parcel), sum(output.size for output in parcel.outputs)
    head = f"Content-Length: {len(body) + size}\r\n{MESSAGE_LENGTH}: {len(body)}"
    with socket.socket(socket.AF_UNIX) as peer, messages.address(site.home) as address:
        peer.connect(address)
        peer.sendall(f"POST /store HTTP/1.1\r\n{head}\r\n\r\n".encode() + body + bytes(size // 2))
        until(lambda: list(site.root.glob("pool/spool/incoming/*/*")), "the upload to begin")


@pytest.mark.parametrize("listed", ["../../../outside/secret", "d/../../dir_9/x", "exit"])
def test_a_listed_output_that_leads_out_of_the_jobs_folder_holds_the_job(site, outside, listed):
    fault = site.attempt(f"mkdir d; ln -s {outside} exit", TransferOutput=listed)
    assert (fault.code, "outside the job's" in fault.reason) == (12, True)
    assert site.files() == set()


def test_no_link_comes_back_as_a_link(site, outside):
    site.run(f"echo x > file; ln -s file near; ln -s {outside}/secret far; ln -s gone broken")
    assert site.files() == {"file", "near"}
    assert not (site.work / "near").is_symlink()


def test_a_name_that_the_job_chose_follows_no_link_to_a_file_outside(site, outside):
    (site.work / "x").symlink_to(outside / "secret")
    assert "a link leads out of" in site.attempt("echo new > x").reason


@pytest.mark.parametrize("listed", [{}, {"TransferOutput": "d"}])
def test_results_for_a_link_to_a_directory_outside_arrive_beside_it(site, outside, listed):
    (site.work / "d").mkdir()
    (site.work / "d/way").symlink_to(outside)
    [note] = site.run("mkdir -p d/way; echo new | tee d/way/secret > d/way/new", **listed)
    assert site.contents() == {"d/way.7.0/secret": "new", "d/way.7.0/new": "new"}
    assert f"{site.work}/d/way.7.0" in note


def test_a_name_that_the_user_chose_is_written_through_its_link(site):
    (site.work / "out").symlink_to(site.root / "elsewhere")
    (site.work / "null").symlink_to(os.devnull)
    site.run("echo hi; echo no >&2", Out="out", Err="null")
    assert (site.root / "elsewhere").read_text() == "hi\n"
    assert (site.work / "out").is_symlink()
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


@pytest.mark.parametrize("listed", [{}, {"TransferOutput": "log"}])
def test_no_output_replaces_the_event_log(site, listed):
    log = site.write("log", "events\n")
    site.run("echo mine > log", UserLog=str(log), **listed)
    assert (site.read("log"), site.read("log.from_job")) == ("events\n", "mine\n")


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    parts=st.lists(st.sampled_from(["..", ".", "", "a", "exit", "secret", "outside"]), max_size=4),
    checkpoint=st.sampled_from(["", "1.1"]),
)
def test_whatever_names_a_runner_sends_nothing_outside_changes(site, outside, parts, checkpoint):
    if not (site.work / "exit").exists():
        (site.work / "exit").symlink_to(outside)
    source, run = site.write("source", "evil"), site.prepare().number
    output = Output("" if checkpoint else str(site.work), "/".join(parts), 4, 0o644)
    try:
        client = Client(site.home, Cancellation())
        client.store(Parcel("7.0", run, checkpoint, []), [(str(source), output)])
    except TransferError as error:
        assert error.fault.code == 12
    site.spool.publish(run)
    assert set(os.listdir(site.root)) == {"outside", "pool", "pool.conf", "work"}
    assert [path.read_text() for path in outside.iterdir()] == ["untouched"]


def test_a_reader_of_the_old_file_never_sees_the_new_one(site):
    with site.write("result", "old").open() as reader:
        site.run("printf new > result")
        assert (reader.read(), site.read("result")) == ("old", "new")


def test_a_stale_run_replaces_nothing_and_leaves_nothing(site):
    early, late = site.start(Out="out"), site.start(Out="out")
    early.finish("echo stale | tee result")
    site.spool.discard(late.number)
    site.run("echo fresh | tee result", Out="out")
    site.spool.discard(early.number)
    late.finish("echo stale | tee result")
    assert (site.read("out"), site.read("result")) == ("fresh\n", "fresh\n")
    assert site.spooled() == set()


def test_results_that_broke_off_are_not_staged(site):
    site.write("result", "old")
    cut_short(site, Parcel("7.0", 1, "", [Output(str(site.work), "result", 1000, 0o644)]))
    until(lambda: not site.spooled(), "the half to be dropped")
    site.spool.publish(1)
    assert site.read("result") == "old"


@pytest.mark.parametrize("other_disk", [False, True])
@pytest.mark.parametrize("steps", range(3))
def test_delivery_goes_on_after_a_crash_at_any_file(site, monkeypatch, steps, other_disk):
    for name in "abc":
        site.write(name, "old")
    run = site.start(TransferOutput="a, b, c")
    run.finish("for name in a b c; do printf new > $name; done")
    rename, left = os.replace, [steps]

    def crashing(source, target):
        if other_disk and "/spool/" in source:
            raise OSError(errno.EXDEV, "")
        left[0] -= 1
        if left[0] == -1:
            raise Crash
        rename(source, target)

    monkeypatch.setattr(os, "replace", crashing)
    with pytest.raises(Crash):
        site.spool.publish(run.number)
    assert [site.read(name) for name in "abc"] == ["new"] * steps + ["old"] * (3 - steps)
    assert Spool(site.home).publish(run.number) is None
    assert {name: site.read(name) for name in site.files()} == dict.fromkeys("abc", "new")


def test_a_pipe_is_written_to_once_it_has_a_reader_or_given_up_with_its_run(site):
    os.mkfifo(site.work / "pipe")
    runs = [site.start(Out="pipe") for _ in range(2)]
    for run, word in zip(runs, ("removed", "wanted"), strict=True):
        run.finish(f"echo {word}")
        publisher = threading.Thread(target=site.spool.publish, args=[run.number])
        publisher.start()
        if word == "removed":
            site.spool.discard(run.number)
        else:
            assert site.read("pipe") == "wanted\n"
        publisher.join()
    assert (site.work / "pipe").is_fifo()


CHECKPOINTING = {"SuccessCheckpointExitCode": 85, "Out": "out"}


def test_a_checkpoint_restores_its_files_and_streams_together(site):
    site.write("state/n", "0\n")
    job = CHECKPOINTING | {"TransferInput": "state", "TransferCheckpoint": "state/n"}
    run = site.start(**job)
    run.execute("echo 1 | tee state/n; touch litter")
    name = run.sandbox.checkpoint()
    run.execute("echo lost work | tee state/n")
    site.run("cat state/n; ls", KunturCheckpoint=name, **job)
    assert site.read("out") == "1\n1\nstate\n"
    site.run("cat state/n", KunturCheckpoint=name, EraseOutputAndErrorOnRestart=True, **job)
    assert site.read("out") == "1\n"


def test_a_crash_in_mid_upload_leaves_the_previous_checkpoint_whole(site):
    run = site.start(**CHECKPOINTING)
    run.execute("echo first | tee a > b")
    name = run.sandbox.checkpoint()
    outputs = [Output("", file, 1000, 0o644) for file in "abc"]
    cut_short(site, Parcel("7.0", run.number, f"{run.number}.2", outputs))
    until(lambda: site.spooled() == {"jobs/7.0"}, "the half to be dropped")
    assert os.listdir(site.root / "pool/spool/jobs/7.0") == [name]
    site.run("cat a b", KunturCheckpoint=name, **CHECKPOINTING)
    assert site.read("out") == "first\nfirst\n"
    assert site.files() == {"out", "a", "b"}  # Restored files are still the job's own work.


def test_a_restored_pool_goes_on_from_the_checkpoint_that_replaced_the_one_it_names(site):
    run = site.start(**CHECKPOINTING)
    run.execute("echo old > state")
    old = run.sandbox.checkpoint()
    run.execute("echo new > state")
    site.spool.clear("7.0", keep=run.sandbox.checkpoint())
    site.run("cat state", KunturCheckpoint=old, **CHECKPOINTING)
    assert site.read("out") == "new\n"


def test_only_checkpoints_older_than_the_current_one_are_cleared(site):
    run = site.start(**CHECKPOINTING)
    run.execute("touch state")
    names = [run.sandbox.checkpoint() for _ in range(11)]
    site.spool.clear("7.0", keep=names[9])
    assert set(os.listdir(site.root / "pool/spool/jobs/7.0")) == set(names[9:])
    site.spool.clear("7.0", keep="")
    assert site.spooled() == set()


@pytest.mark.parametrize("listed", ["absent", "../state", "/etc/passwd"])
def test_a_checkpoint_that_would_lack_a_file_is_refused(site, listed):
    run = site.start(TransferCheckpoint=listed, **CHECKPOINTING)
    run.execute("true")
    with pytest.raises(TransferError) as caught:
        run.sandbox.checkpoint()
    assert (caught.value.fault.code, listed in caught.value.fault.reason) == (36, True)
    assert site.spooled() == set()


def test_an_evicted_jobs_files_go_to_its_next_run_and_not_to_its_owner(site):
    job = {"WhenToTransferOutput": "ON_EXIT_OR_EVICT", "TransferOutput": "state, result"}
    run = site.start(**job)
    run.execute("echo half > state")
    outcome = run.sandbox.stage_out(None, evicted=True)
    site.spool.publish(run.number)
    assert (outcome.fault, site.files()) == (None, set())
    site.run("cp state result", KunturCheckpoint=outcome.checkpoint, **job)
    assert site.read("result") == "half\n"
