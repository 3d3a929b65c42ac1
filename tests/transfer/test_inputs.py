import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from pools import until

from kuntur.transfer.client.courier_client import Client
from kuntur.transfer.sandbox import cache


def names(run):
    return {str(path.relative_to(run.scratch)) for path in run.scratch.rglob("*")}


@pytest.fixture
def reads(monkeypatch):
    """The paths whose contents the runner has asked the courier for."""
    paths, read = [], Client.read

    def counted(client, source, target):
        paths.append(os.path.basename(source.path))
        read(client, source, target)

    monkeypatch.setattr(Client, "read", counted)
    return paths


def settle(path):
    """A file that changed in the last instant could change again unseen, so it is not shared."""
    status = path.stat()
    age = 0.06 if status.st_ctime_ns % 1_000_000 else 2.6
    until(lambda: time.time() > status.st_ctime + age)


@pytest.mark.parametrize(
    ("listed", "preserve", "arrived"),
    [
        ("d/a", False, {"a"}),
        ("d", False, {"d", "d/a", "d/sub", "d/sub/b", "d/empty"}),
        ("d/", False, {"a", "sub", "sub/b", "empty"}),
        ("d/sub/b", True, {"d", "d/sub", "d/sub/b"}),
        ("./d/sub/", True, {"d", "d/sub", "d/sub/b"}),
        ("../work/d/a", True, {"a"}),
        ("{work}/d/a", True, {"a"}),
        (" d/a ,, d/sub/b,", False, {"a", "b"}),
    ],
)
def test_where_inputs_arrive(site, listed, preserve, arrived):
    site.write("d/a")
    site.write("d/sub/b")
    (site.work / "d/empty").mkdir()
    run = site.start(TransferInput=listed.format(work=site.work), PreserveRelativePaths=preserve)
    assert names(run) == arrived


def test_contents_modes_and_odd_names_survive(site):
    blob, odd = os.urandom(700_000), os.fsdecode(b"caf\xe9 \n%41")
    site.write(f"d/{odd}", blob, 0o750)
    site.write("d/empty")
    scratch = site.start(TransferInput="d/").scratch
    assert (scratch / odd).read_bytes() == blob
    assert (scratch / odd).stat().st_mode & 0o777 == 0o750
    assert (scratch / "empty").read_bytes() == b""


def test_the_program_travels_and_gets_its_run_bit(site):
    program = site.write("bin/model", "#!/bin/sh\necho ran")
    site.run("./model", Cmd=str(program), TransferExecutable=True, Out="out")
    assert site.read("out") == "ran\n"
    assert site.files() == {"bin/model", "out"}


@pytest.mark.parametrize("streamed", [False, True])
def test_standard_input(site, streamed):
    site.write("data/in", "words\n")
    site.run("cat; ls", In="data/in", StreamIn=streamed, Out="out")
    assert site.read("out") == ("words\n" if streamed else "words\nin\n")


@pytest.mark.parametrize(("domain", "transfers"), [("HERE", False), ("elsewhere", True)])
def test_if_needed_transfers_only_to_another_file_system(site, domain, transfers):
    site.write("in")
    job = {"ShouldTransferFiles": "IF_NEEDED", "FileSystemDomain": domain, "TransferInput": "in"}
    site.run("test -e in && pwd", Out="out", **job)
    assert (site.read("out") != f"{site.work}\n") == transfers


def test_an_input_that_cannot_travel_is_named_with_the_cause(site):
    os.mkfifo(site.work / "pipe")
    (site.work / "loop").mkdir()
    (site.work / "loop/again").symlink_to(".")
    for name, cause in (("gone", "No such file"), ("pipe", "a pipe"), ("loop", "contains it")):
        fault = site.refusal(TransferInput=name)
        assert fault.code == 13
        assert f"{site.work}/{name}" in fault.reason
        assert cause in fault.reason


def test_inputs_over_the_limit_are_not_fetched(site, reads):
    site.write("big", bytes((1 << 20) + 1))
    fault = site.refusal(TransferInput="big", MaxTransferInputMB=1)
    assert (fault.code, reads) == (32, [])
    assert "condor_qedit 7.0 MaxTransferInputMB 2" in fault.reason
    site.start(TransferInput="big", MaxTransferInputMB=2)


def test_a_shared_input_is_fetched_once_and_each_job_has_its_own_copy(site, reads):
    settle(site.write("table", "original\n"))
    runs = [site.prepare(TransferInput="table") for _ in range(8)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda run: run.sandbox.stage_in(), runs))
    runs[0].execute("echo spoilt > table")
    runs.append(site.start(TransferInput="table"))
    assert {(run.scratch / "table").read_text() for run in runs[1:]} == {"original\n"}
    assert reads == ["table"]


def test_an_input_that_changed_is_fetched_again_whatever_its_size_and_date(site):
    table = site.write("table", "one")
    settle(table)
    site.start(TransferInput="table")
    before = table.stat()
    table.write_text("two")
    os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))
    settle(table)
    assert (site.start(TransferInput="table").scratch / "table").read_text() == "two"


def test_a_cached_copy_that_was_altered_is_not_used(site):
    settle(site.write("table", "original"))
    site.start(TransferInput="table")
    [copy] = (site.root / "pool/cache").iterdir()
    settle(copy)
    copy.write_text("tampered")
    assert (site.start(TransferInput="table").scratch / "table").read_text() == "original"


def test_the_cache_drops_what_was_used_longest_ago(site, reads, monkeypatch):
    monkeypatch.setattr(cache, "MAX_FILES", 2)
    for name in "abc":
        settle(site.write(name, name))
    for name in "abacab":
        site.start(TransferInput=name)
    assert reads == list("abcb")
    assert len(os.listdir(site.root / "pool/cache")) == 2
