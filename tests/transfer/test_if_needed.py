"""With IF_NEEDED, a job finds the same files and leaves the same results on any machine."""

import os
import time

import pytest

from kuntur.transfer.client.courier_client import Client
from kuntur.transfer.sandbox import view
from kuntur.transfer.server import directories

HERE = {"ShouldTransferFiles": "IF_NEEDED", "FileSystemDomain": "here"}
ELSEWHERE = HERE | {"FileSystemDomain": "elsewhere"}
anywhere = pytest.mark.parametrize("where", [HERE, ELSEWHERE], ids=["here", "elsewhere"])


@pytest.mark.parametrize(
    ("listed", "flattened"),
    [("data/2019/a", "a"), ("./data/2019", "2019/a"), ("data/", "2019/a"), ("{}/data/2019/a", "a")],
)
def test_an_input_is_found_by_its_path_and_by_its_flattened_name(site, listed, flattened):
    site.write("data/2019/a", "x")
    site.run(
        f"cat data/2019/a {flattened} > got", TransferInput=listed.format(site.work), **ELSEWHERE
    )
    assert site.contents() == {"data/2019/a": "x", "got": "xx"}
    assert site.runs[0].sandbox.bytes_in == 1


def test_an_input_above_the_jobs_directory_is_found_there_and_nothing_made_there_is_lost(site):
    site.write("common", "x"), site.write("runs/more/a", "y"), site.write("runs/1/own", "z")
    job = {"Iwd": f"{site.work}/runs/1", "TransferInput": "../../common, ../more, own"}
    before = site.files()
    script = "cat ../../common common ../more/a more/a ../1/own > got; echo up > ../made"
    [note] = site.run(script, **job, **ELSEWHERE)
    assert site.files() - before == {"runs/1/got", "runs/1/undelivered.7.0/runs/made"}
    assert site.read("runs/1/got") == "xxyyz" and "undelivered.7.0" in note
    assert not list(site.root.glob("pool/execute/*.above"))


def test_a_file_that_leaves_a_listed_directory_meanwhile_is_no_fault(site, monkeypatch):
    site.write("d/stays", "x")
    brief, read = site.write("d/brief"), Client.read
    monkeypatch.setattr(Client, "read", lambda *call: brief.unlink(missing_ok=True) or read(*call))
    site.run("ls d > got", TransferInput="d", **ELSEWHERE)
    assert site.read("got") == "stays\n"
    site.write("d/brief")
    assert site.refusal(TransferInput="d/brief", **ELSEWHERE).code == 13


def test_with_yes_an_input_has_only_its_flattened_name(site):
    site.write("data/a", "x")
    site.run("mkdir data && cat a > got", TransferInput="data/a")
    assert site.read("got") == "x"


@anywhere
def test_an_output_may_have_an_inputs_flattened_name(site, where):
    site.write("data/a", "x")
    site.run("tr x y < data/a > a", TransferInput="data/a", **where)
    assert site.contents() == {"data/a": "x", "a": "y"}


@anywhere
def test_a_flattened_name_never_hides_a_path(site, where):
    names = {"a": "top", "x/a": "deep", "d/f": "inner", "x/d": "file", "x/y/f": "g", "y": "why"}
    for name, text in names.items():
        site.write(name, f"{text} ")
    listed = "a, x/a, d/f, x/d, y, x/y"
    site.run(f"cat {' '.join(names)} > got", TransferInput=listed, **where)
    assert site.read("got").split() == list(names.values())


@anywhere
def test_a_changed_input_is_changed_at_its_path(site, where):
    site.write("data/a", "1\n")
    site.run("echo 2 >> data/a", TransferInput="data/a", **where)
    assert (site.read("data/a"), (site.work / "a").exists()) == ("1\n2\n", False)


@anywhere
def test_directories_that_the_user_made_are_there(site, where):
    (site.work / "results/plots").mkdir(parents=True)
    (site.work / "unused").mkdir()
    assert site.run("echo 1 > results/plots/a", **where) == []
    assert site.contents() == {"results/plots/a": "1"}


def test_each_job_of_a_cluster_can_make_the_same_directory(site):
    for proc in range(2):
        site.run(f"mkdir out && touch out/{proc}", ProcId=proc, **ELSEWHERE)
    assert site.files() == {"out/0", "out/1"}


@anywhere
def test_the_program_runs_from_its_own_directory(site, where):
    program = site.write("bin/job", '#!/bin/sh\ncat "${0%/*}/../data/a" > got', 0o755)
    site.write("data/a", "x")
    run = site.start(Cmd=str(program), TransferExecutable=True, TransferInput="data/a", **where)
    site.end(run, run.sandbox.executable)
    assert site.files() == {"bin/job", "data/a", "got"} and site.read("got") == "x"


@anywhere
@pytest.mark.parametrize(
    ("job", "results"),
    [
        ({"TransferOutputRemaps": "r = out/r.7"}, {"out/r.7", "d/c"}),
        ({"TransferOutputRemaps": "r = out/; d = e"}, {"out/r", "e/c"}),
        ({"TransferOutputRemaps": "c = x", "TransferOutput": "r, d/c"}, {"r", "x"}),
        ({"TransferOutputRemaps": "r* = all", "TransferOutput": "r*, d"}, {"all/r", "d/c"}),
        ({"TransferOutputRemaps": "r* = all; ./d/c = x"}, {"all/r", "x"}),
        (
            {"TransferOutputRemaps": "r* = all; d/* = x", "TransferOutput": "r, d/c"},
            {"all/r", "x/c"},
        ),
        ({"TransferOutputRemaps": "r = file://WORK/far"}, {"far", "d/c"}),
    ],
)
def test_remaps_give_the_same_results(site, where, job, results):
    job = {name: text.replace("WORK", str(site.work)) for name, text in job.items()}
    site.run("mkdir d; echo 1 > r; echo 1 > d/c", **job, **where)
    assert site.contents() == dict.fromkeys(results, "1")


def test_a_remap_leaves_a_job_in_its_directory(site):
    site.write("unlisted", "x")
    site.run("cp unlisted r; pwd", Out="out", TransferOutputRemaps="r = r.7; out = o", **HERE)
    assert site.contents() == {"unlisted": "x", "r.7": "x", "o": str(site.work)}


@anywhere
def test_remapped_output_streams(site, where):
    wait = 'echo early; until grep -q early "$WORK/logs/o"; do sleep 0.02; done'
    site.run(
        f"timeout 60 sh -c '{wait}' && echo seen",
        Out="out",
        StreamOut=True,
        TransferOutputRemaps="out = logs/o",
        **where,
    )
    assert site.contents() == {"logs/o": "early\nseen"}


@pytest.mark.parametrize(
    ("job", "results"),
    [
        (lambda n: {"TransferOutputRemaps": f"d/r = r{n}"}, ["r0", "r1", "r2"]),
        (
            lambda n: {"TransferOutput": "d/r", "KunturSharesNames": True},
            ["d/r", "d/r.7.1", "d/r.7.2"],
        ),
    ],
)
def test_jobs_that_write_one_name_at_once_in_one_directory_do_not_mix(site, job, results):
    site.write("d/x", "x"), site.write("../above", "y")
    runs = [site.start(ProcId=n, **job(n), **HERE) for n in range(3)]
    for n, run in enumerate(runs):
        run.execute(f"cat d/x ../above > d/r; echo {n} >> d/r; touch side{n}")
    for run in runs:
        site.end(run, "true")
    sides = {f"side{n}": "" for n in range(3)}
    assert site.contents() == {"d/x": "x", **sides} | {r: f"xy{n}" for n, r in enumerate(results)}


def in_view(site, **job):
    """A job that cannot run in its directory, since another is writing `r` there."""
    site.start(ProcId=1, TransferOutputRemaps="r = r1", **HERE)
    return site.start(TransferOutputRemaps="r = r0", **job, **HERE)


@pytest.mark.parametrize("listed", ["", "data"])
def test_a_directory_in_a_view_can_be_searched_and_copied(site, listed):
    site.write("data/a", "x")
    script = "find data -type f > r; cp -r data w; echo changed > w/a"
    site.end(in_view(site, TransferInput=listed), script)
    assert site.contents().items() >= {"data/a": "x", "r0": "data/a", "w/a": "changed"}.items()


def test_a_view_has_large_files_as_links_and_inputs_under_both_names(site, monkeypatch):
    monkeypatch.setattr(view, "MAX_COPIED_BYTES", 8)
    site.write("big/a", "xxx"), site.write("d/listed", "y"), site.write("d/other", "z")
    script = "test -L big && cat big/a listed d/listed d/other > r"
    site.end(in_view(site, TransferInput="d/listed"), script)
    assert site.read("r0") == "xxxyyz"


def test_jobs_with_a_remap_do_not_share_their_working_files(site):
    job = {"TransferOutput": "r", "KunturSubmitTime": time.time() - 1, **HERE}
    runs = []
    for n in range(3):
        runs.append(site.start(ProcId=n, TransferOutputRemaps=f"r = r{n}", **job))
        runs[-1].execute(f"echo {n} >> work")
    for run in runs:
        site.end(run, "cp work r")
    assert [site.read(f"r{n}") for n in range(3)] == ["0\n", "1\n", "2\n"]


@anywhere
def test_the_users_own_file_of_a_remapped_name_is_not_touched(site, where):
    site.write("r", "mine")
    site.run("echo new >> r", TransferOutputRemaps="r = r0", **where)
    assert site.contents() == {"r": "mine", "r0": "new"}


def test_an_evicted_job_leaves_no_remapped_file_for_the_next(site):
    run = site.start(TransferOutputRemaps="r = r0", **HERE)
    run.execute("echo half >> r")
    run.sandbox.stage_out(None, evicted=True), run.sandbox.close(), site.spool.publish(run.number)
    site.run("echo whole >> r", ProcId=1, TransferOutputRemaps="r = r1", **HERE)
    assert site.contents() == {"r0": "half", "r1": "whole"}


def test_nodes_that_list_one_output_lose_nothing_in_place(site):
    dag = {"DAGManJobId": 1, "KunturBatchTime": 1, "TransferOutput": "r", **HERE}
    dag["KunturSubmitTime"] = time.time() + 60
    a, b = (site.start(ClusterId=n, DAGNodeName=str(n), **dag) for n in (2, 3))
    site.end(b, "echo b > r"), site.end(a, "echo a > r")
    site.run("echo c >> r", ClusterId=4, DAGNodeName="c", **dag)
    assert site.contents() == {"r": "a\nc", "r.3.0": "b", "kuntur-replaced/4.0/r": "a"}


def test_a_directory_whose_files_were_not_sent_cannot_be_taken_for_empty(site):
    site.write("data/a"), (site.work / "results").mkdir()
    job = {"KunturSubmitTime": time.time() + 1, **ELSEWHERE}
    site.run("stat -c %a data > results/modes; touch data/b", **job)
    assert site.contents() == {"results/modes": "300", "data/a": "", "data/b": ""}


def test_a_directory_is_still_there_after_many_have_come_back(site, monkeypatch):
    monkeypatch.setattr(directories, "MAX_DIRECTORIES", 2)
    (site.work / "results").mkdir()
    for n in range(5):
        site.run(f"mkdir job{n}; touch results/{n}", ProcId=n, **ELSEWHERE)
    assert len(site.files()) == 5


@anywhere
@pytest.mark.parametrize("listed", [{}, {"TransferCheckpoint": "state"}])
def test_a_job_goes_on_from_its_checkpoint_and_keeps_its_earlier_results(site, where, listed):
    job = {"SuccessCheckpointExitCode": 85, **listed}
    run = site.start(**job, **ELSEWHERE)
    run.execute("echo 1 > state; echo first > r1")
    name = run.sandbox.checkpoint()
    run.sandbox.stage_out(None, evicted=True), site.spool.publish(run.number)
    site.run("cp state r2", KunturCheckpoint=name, NumJobStarts=1, **job, **where)
    assert site.contents() == {"state": "1", "r1": "first", "r2": "1"}


def test_an_input_that_is_changed_and_remapped_stays_as_it_was(site):
    site.write("t", "1\n")
    site.run("echo 2 >> t", TransferInput="t", TransferOutputRemaps="t = new", **HERE)
    assert site.contents() == {"t": "1", "new": "1\n2"}


@anywhere
def test_a_remapped_output_that_is_listed_and_missing_holds_the_job(site, where):
    fault = site.attempt("true", TransferOutput="r", TransferOutputRemaps="r = x", **where)
    assert fault.reason == "The job did not make r, which transfer_output_files lists"


@anywhere
@pytest.mark.parametrize("umask", [0o077, 0o002])
def test_the_jobs_umask_holds_for_its_streams_and_directories(site, where, umask):
    site.run(f"umask {umask:o}; mkdir d; touch d/f", Out="out", KunturUmask=umask, **where)
    modes = [os.stat(site.work / name).st_mode & 0o777 for name in ("out", "d/f", "d")]
    assert modes == [0o666 & ~umask, 0o666 & ~umask, 0o777 & ~umask]
