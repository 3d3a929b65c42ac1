"""No output replaces another job's, and what it does replace is kept."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kuntur.model.file_names import beside
from kuntur.transfer.server import owners
from kuntur.transfer.server.spool import Spool

IN_PLACE = {"ShouldTransferFiles": "IF_NEEDED", "FileSystemDomain": "here"}
SHARING = IN_PLACE | {"KunturSharesNames": True}
WAYS_TO_PRINT = [{}, {"StreamOut": True}, SHARING]


def node(name, cluster):
    dag = {"DAGManJobId": 1, "JobBatchId": "1.0", "KunturBatchTime": 1}
    return dag | {"DAGNodeName": name, "ClusterId": cluster, "KunturSubmitTime": time.time() + 1}


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("/a.b/model.pkl", "/a.b/model.7.1.pkl"),
        ("/a.b/out", "/a.b/out.7.1"),
        ("/.hidden", "/.hidden.7.1"),
        ("/all.tar.gz", "/all.7.1.tar.gz"),
        ("/lr0.01", "/lr0.01.7.1"),
        ("/" + "é" * 125 + ".json", "/" + "é" * 123 + ".7.1.json"),
    ],
)
def test_the_jobs_id_goes_before_the_extension(name, other):
    assert beside(name, "7.1") == other


@pytest.mark.parametrize("listed", [{}, {"TransferOutput": "d"}, {"TransferOutput": "*"}])
def test_the_later_of_two_jobs_arrives_beside_the_first(site, listed):
    assert site.run("mkdir d; echo 0 | tee d/m.pkl > d/n", **listed) == []
    [note] = site.run("mkdir d; echo 1 | tee d/m.pkl > d/n", ProcId=1, **listed)
    assert site.contents() == {"d/m.pkl": "0", "d/n": "0", "d/m.7.1.pkl": "1", "d/n.7.1": "1"}
    assert ".7.1" in note and "1 more" in note


def test_a_name_stays_taken_when_the_courier_restarts(site):
    site.run("echo 0 > m", TransferOutput="m")
    site.spool.owners._database.close()
    site.spool = Spool(site.home)
    site.run("echo 1 > m", TransferOutput="m", ProcId=1)
    assert site.contents() == {"m": "0", "m.7.1": "1"}


@pytest.mark.parametrize("trouble", ["damaged", "full"])
def test_nothing_is_lost_without_the_record_of_owners(site, monkeypatch, trouble):
    job = {"TransferOutput": "m", "KunturSubmitTime": time.time() - 1}
    if trouble == "damaged":
        (site.root / "pool/spool/owners.db").write_text("garbage" * 1000)
    else:
        monkeypatch.setattr(owners, "MAX_ROWS", 0)
    for proc in range(3):
        site.run(f"echo {proc} > m", ProcId=proc, **job)
    assert site.contents() == {"m": "0", "m.7.1": "1", "m.7.2": "2"}


def test_the_same_contents_need_no_second_file_and_then_belong_to_both(site):
    site.run("echo same > m", TransferOutput="m")
    assert site.run("echo same > m", TransferOutput="m", ProcId=1) == []
    site.run("echo other > m", TransferOutput="m", ProcId=1, NumJobStarts=1)
    assert site.contents() == {"m": "same", "m.7.1": "other"}


def test_a_file_that_a_job_wrote_in_place_is_not_replaced(site):
    run = site.start(KunturSubmitTime=time.time() - 1)
    site.write("m", "in place")
    site.end(run, "echo far > m")
    assert site.contents() == {"m": "in place", "m.7.0": "far"}


def test_a_job_that_runs_again_does_not_take_that_file_for_its_own(site):
    run = site.start(KunturSubmitTime=time.time() - 1, NumJobStarts=1, BytesSent=99)
    site.write("m", "in place")
    site.end(run, "echo far > m")
    assert site.contents() == {"m": "in place", "m.7.0": "far"}


def test_a_stream_in_place_spares_a_later_submissions_file_and_that_of_a_failed_try(site):
    site.write("out", "other")
    site.run("echo own", Out="out", KunturSubmitTime=time.time() - 9, **IN_PLACE)
    rerun = {"RerunOfCluster": 1, "KunturBatchTime": 1, "KunturSubmitTime": time.time() + 9}
    site.run("echo again", Out="out", ClusterId=9, **rerun, **IN_PLACE)
    assert site.contents() == {"out": "again", "out.7.0": "own", "out.run1": "other"}


def test_an_old_file_is_kept_unless_the_submit_file_names_it(site):
    for name in ("named", "out", "sub/table.csv"):
        site.write(name, "old")
    site.run("echo new | tee named", TransferOutput="named", Out="out")
    [note] = site.run("mkdir sub; echo new > sub/table.csv", ClusterId=8)
    new = dict.fromkeys(("named", "out", "sub/table.csv"), "new")
    assert site.contents() == new | {"kuntur-replaced/8.0/sub/table.csv": "old"}
    assert f"{site.work}/kuntur-replaced/8.0/sub/table.csv" in note


@pytest.mark.parametrize(
    ("script", "way"),
    [
        *(("echo new", {"Out": "results/a"} | way) for way in WAYS_TO_PRINT),
        ("echo new > a", {"TransferOutputRemaps": "a = results/a"}),
        ("mkdir d; echo new > d/a", {"TransferOutputRemaps": "d = results"}),
    ],
)
def test_an_old_version_stays_out_of_the_directory_of_results(site, script, way):
    site.write("results/a", "old")
    site.run(script, **way, **node("a", 8))
    assert site.contents() == {"results/a": "new", "kuntur-replaced/8.0/results/a": "old"}


def test_each_old_version_is_kept(site):
    for runs in range(3):
        site.run(f"echo {runs} > m", NumJobStarts=runs)
    old = {"kuntur-replaced/7.0/m": "0", "kuntur-replaced/7.0-2/m": "1"}
    assert site.contents() == {"m": "2"} | old


def test_a_delivery_that_is_cut_short_and_repeated_loses_nothing(site, monkeypatch):
    site.write("a", "old a"), site.write("b", "old b")
    run = site.start()
    run.finish("echo new > a; echo new > b")
    replace, calls = os.replace, iter([os.replace, None])
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(os, "replace", lambda *paths: next(calls)(*paths))
        site.spool.publish(run.number)
    assert os.replace is replace and site.spool.publish(run.number) is None
    old = {"kuntur-replaced/7.0/a": "old a", "kuntur-replaced/7.0/b": "old b"}
    assert site.contents() == {"a": "new", "b": "new"} | old
    assert "kuntur-replaced" in site.spool.owners.notes(run.number)[0]


def test_nodes_of_a_dag_keep_their_results_apart_and_a_retry_takes_its_own_place(site):
    site.run("echo failed > m; exit 1", TransferOutput="m", **node("a", 2))
    site.run("echo a > m", TransferOutput="m", **node("a", 3))
    site.run("echo b > m", TransferOutput="m", **node("b", 4))
    assert site.contents() == {"m": "a", "m.4.0": "b", "kuntur-replaced/3.0/m": "failed"}


def test_a_node_updates_the_file_that_it_got_from_its_parent(site):
    site.run("echo a > state", **node("a", 2))
    site.run("echo b >> state", TransferInput="state", TransferOutput="state", **node("b", 3))
    assert site.contents() == {"state": "a\nb", "kuntur-replaced/3.0/state": "a"}


def test_a_rerun_does_not_replace_a_result_of_its_first_cluster(site):
    site.run("echo 0 > m", TransferOutput="m")
    site.run("echo 1 > m", TransferOutput="m", ClusterId=9, RerunOfCluster=7, RerunOfProc=1)
    assert site.contents() == {"m": "0", "m.9.0": "1"}


@pytest.mark.parametrize("way", WAYS_TO_PRINT)
def test_jobs_that_share_an_output_file_each_keep_what_they_print(site, way):
    runs = [site.start(ProcId=proc, Out="p.out", Err="p.err", **way) for proc in range(3)]
    notes = [site.end(run, f"echo {proc}") for proc, run in enumerate(runs)]
    assert site.contents() == {"p.out": "0", "p.7.1.out": "1", "p.7.2.out": "2", "p.err": ""}
    assert list(map(len, notes)) == [0, 1, 1]


@pytest.mark.parametrize("first", [*WAYS_TO_PRINT, IN_PLACE])
@pytest.mark.parametrize("second", [{}, {"StreamOut": True}, IN_PLACE])
def test_what_an_earlier_run_printed_is_kept(site, first, second):
    job = {"Out": "out", "KunturSubmitTime": time.time() - 1}
    site.run("echo first; exit 1", **job, **first)
    [note] = site.run("echo second", NumJobStarts=1, **job, **second)
    assert site.contents() == {"out.run1": "first", "out": "second"}
    assert "out.run1" in note


@pytest.mark.parametrize("way", [*WAYS_TO_PRINT, IN_PLACE])
def test_it_is_erased_if_the_submit_file_asks(site, way):
    for runs in range(2):
        site.run(
            f"echo {runs}", Out="out", NumJobStarts=runs, EraseOutputAndErrorOnRestart=True, **way
        )
    assert site.contents() == {"out": "1"}


def test_jobs_do_not_replace_each_others_uploads(site):
    for proc in range(2):
        notes = site.run(
            f"echo {proc} > m.txt", ProcId=proc, OutputDestination=f"file://{site.work}/far"
        )
    assert site.contents() == {"far/m.txt": "0", "far/m.7.1.txt": "1"}
    assert "m.7.1.txt" in notes[0]


def test_a_held_job_sends_its_files_and_spoils_neither_an_input_nor_an_old_result(site):
    site.write("data", "input"), site.write("fit", "old")
    run = site.start(TransferInput="data", TransferOutput="data, fit, never")
    run.execute("echo half | tee data > fit")
    outcome = run.sandbox.stage_out(None, evicted=False, sends_files=True)
    assert (outcome.fault, site.spool.publish(run.number)) == (None, None)
    made = {"data.partial": "half", "fit": "half"}
    assert site.contents() == {"data": "input", "kuntur-replaced/7.0/fit": "old"} | made


def test_a_job_whose_listed_output_is_missing_sends_what_it_made_instead(site):
    fault = site.attempt("echo 1 > Result.csv; echo 2 > a", TransferOutput="result.csv, a")
    assert (fault.code, site.contents()) == (12, {"a": "2", "undelivered.7.0/Result.csv": "1"})


@pytest.mark.parametrize("seed", range(5))
def test_deliveries_side_by_side_lose_no_version_of_any_file(site, seed):
    rng, names, expected = random.Random(seed), ["a", "b.txt", "d/a", "d/e/f.json"], set()

    def script(proc, runs):
        chosen = rng.sample(names, rng.randint(1, len(names)))
        expected.update(f"{name} {proc} {runs}" for name in chosen)
        return "mkdir -p d/e;" + "".join(f"echo {n} {proc} {runs} > {n};" for n in chosen)

    for name in rng.sample(names, 2):
        expected.add(site.write(name, f"{name} old").read_text())
    for runs in range(2):
        started = [site.start(ProcId=proc, NumJobStarts=runs) for proc in range(6)]
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(site.end, started, [script(proc, runs) for proc in range(6)]))
    assert sorted(site.contents().values()) == sorted(expected)
