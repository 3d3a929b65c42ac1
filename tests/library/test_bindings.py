"""HTCondor's bindings, called as Galaxy, Toil and Snakemake call them."""

import copy
import os
import pickle
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import pytest
from pools import PATIENCE, until

from kuntur.compat import classad, classad2, htcondor, htcondor2
from kuntur.compat.htcondor2 import JobAction, JobEventLog, JobEventType, Schedd, Submit

HELD = {"executable": "/bin/true", "hold": True}


def first(log, kind):
    return next(event for event in log.events(PATIENCE) if event.type == kind)


def test_htcondors_modules_are_shadowed_only_on_request(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    [packages] = tmp_path.glob("lib/*/site-packages")
    (packages / "ours.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )
    (packages / "htcondor2.py").write_text("def version(): return 'theirs'")

    def python(*words, **env):
        command = [tmp_path / "bin/python", *words]
        return subprocess.check_output(command, text=True, env=os.environ | env).strip()

    ask = ("-c", "import kuntur, htcondor2; print(htcondor2.version())")
    assert python(*ask) == "theirs"
    assert "Kuntur" in python(*ask, PYTHONPATH=python("-m", "kuntur", "bindings", "path"))
    python("-m", "kuntur", "bindings", "on")
    both = "import classad, classad2, htcondor; classad2.ClassAd(); htcondor.HTCondorIOError; "
    assert re.fullmatch(r"\$CondorVersion: \d+\.\d+\.\d+ .* \$", python("-c", both + ask[1]))
    python("-m", "kuntur", "bindings", "off")
    assert python(*ask) == "theirs"


def test_galaxy_submits_from_threads_and_reads_a_log_for_each_job(user):
    collector = htcondor2.Collector(pool="localhost")
    [location] = collector.locateAll(htcondor2.DaemonType.Schedd)
    schedd = Schedd(collector.locate(htcondor2.DaemonType.Schedd, name=location["Name"]))
    lines = ["shell = exit 3", "shell = kill -9 $$", "shell = sleep 600", "shell = :\nhold = true"]

    def submit(n):
        text = f"universe = vanilla\ngetenv = true\nnotification = NEVER\nlog = {n}.log\n"
        return schedd.submit(Submit(f"{text}{lines[n]}\nqueue")).cluster()

    with ThreadPoolExecutor() as threads:
        clusters = list(threads.map(submit, range(4)))
    exits, killed, sleeps, held = (JobEventLog(f"{n}.log") for n in range(4))
    end = first(exits, JobEventType.JOB_TERMINATED)
    assert (end.cluster, end.proc, end["ReturnValue"]) == (clusters[0], 0, 3)
    assert end.get("TerminatedNormally") is True and list(exits.events(stop_after=0)) == []
    end = first(killed, JobEventType.JOB_TERMINATED)
    assert (end["TerminatedNormally"], end["TerminatedBySignal"]) == (False, 9)
    first(sleeps, JobEventType.EXECUTE)
    schedd.act(JobAction.Hold, f"{clusters[2]}.0", ("why not", 5))
    hold = first(sleeps, JobEventType.JOB_HELD)
    assert (hold["HoldReasonCode"], hold["HoldReasonSubCode"]) == (1, 5)
    for cluster in clusters[2:]:
        assert (
            schedd.act(JobAction.Remove, cluster, reason="Galaxy stopped it")["TotalSuccess"] == 1
        )
    assert "Galaxy stopped it" in first(held, JobEventType.JOB_ABORTED)["Reason"]
    with pytest.raises(htcondor2.HTCondorException, match="cannot open"):
        JobEventLog("missing.log")


def test_toil_queues_in_transactions_and_removes_what_has_completed(user):
    schedd = htcondor.Schedd(htcondor.Collector().locate(htcondor.DaemonTypes.Schedd))
    job = {
        "executable": "/bin/sh",
        "arguments": b"\"-c 'exit 4'\"",
        "request_memory": "20480.000KB",
        "leave_in_queue": "(JobStatus == 4)",
        "+IsToilJob": "True",
        "+ToilJobID": "7",
    }
    with pytest.raises(ZeroDivisionError), schedd.transaction() as txn:
        htcondor.Submit(job).queue(txn) / 0
    with schedd.transaction() as txn:
        cluster = htcondor.Submit(job).queue(txn)
    wanted = ["ClusterId", "ToilJobID", "IsToilJob", "ExitCode"]
    done = "IsToilJob && JobStatus == 4"
    ad = until(lambda: next(schedd.xquery(requirements=done, projection=wanted), None))
    assert [ad[name] for name in wanted] == [cluster, 7, True, 4]
    assert schedd.edit("IsToilJob", "ToilJobKilled", "True") == 1
    assert schedd.query(f"ClusterId == {cluster}")[0]["ToilJobKilled"] is True
    schedd.act(htcondor.JobAction.Remove, "ToilJobKilled")
    user.wait_gone(cluster)


def test_counts_items_and_history(user):
    schedd = Schedd()
    text = "executable = /bin/true\r\nhold = true\r\n+N = $(n:0)\r\nqueue n from (\r\n5\r\n6\r\n)"
    results = [
        schedd.submit(Submit(text)),
        schedd.submit(Submit(str(Submit(text)))),
        schedd.submit(Submit(HELD, count=4, **{"+N": "$(count)"}), count=3),
        schedd.submit(Submit(HELD | {"+N": "$(n)"}), itemdata=iter([{"n": "8"}, {"n": "9"}])),
    ]
    assert [result.num_procs() for result in results] == [2, 2, 3, 2]
    ids = [result.cluster() for result in results]
    chain = " || ".join(f"ClusterId == {id}" for id in (*ids, *range(5000, 7000)))
    assert [ad["N"] for ad in schedd.query(chain, ["N"])] == [5, 6, 5, 6, 4, 4, 4, 8, 9]
    assert schedd.query(classad2.ExprTree(chain), callback=lambda ad: ad["n"], limit=1) == [5]
    assert [schedd.act(JobAction.Remove, none)["TotalSuccess"] for none in ([], "", 0)] == [0] * 3
    assert schedd.act(JobAction.Remove, [f"{ids[0]}.1", f"{ids[0]}.7"])["TotalNotFound"] == 1
    for id in ids:
        schedd.act(JobAction.Remove, str(id))
        user.wait_gone(id)
    assert len(schedd.history(chain, ["N"], since=1_800_000_000, match=4)) == 4
    assert sorted(ad["N"] for ad in schedd.history(since=ids[2])) == [8, 9]


def test_a_dag_is_submitted_as_a_description(user):
    user.write("a.sub", "shell = echo $(JOB) >> ran\nshould_transfer_files = no\nqueue")
    user.write("a.dag", "JOB A a.sub\nJOB B a.sub\nPARENT A CHILD B")
    for options in ({"MaxIdle": 5, "force": False}, {"force": True, "batch-name": "again"}):
        [ad] = user.wait_gone(Schedd().submit(Submit.from_dag("a.dag", options)).cluster())
        assert ad["ExitCode"] == 0
    assert (user.read("ran"), ad["JobBatchName"]) == ("A\nB\nA\nB\n", "again")


def test_what_is_not_built_is_named(user):
    with pytest.raises(AttributeError, match=r"htcondor2\.Credd is not implemented"):
        htcondor2.Credd()
    with pytest.raises(htcondor2.HTCondorException, match="no option valgrind"):
        Submit.from_dag("a.dag", {"valgrind": True})
    with pytest.raises(htcondor2.HTCondorException, match=r":2: 'oops' is neither"):
        Submit("a = 1\noops")


def test_itemdata_is_text_of_the_submit_file(user):
    def arguments(text, **options):
        description = Submit(f"executable = /bin/true\nhold = true\nm = 7\n{text}")
        cluster = Schedd().submit(description, **options).cluster()
        return [ad["Args"] for ad in Schedd().query(f"ClusterId == {cluster}")]

    items = [{"arguments": "$(m) $(Process) x$(b)", "b": " y "}, {"arguments": "$$(Name)", "b": ""}]
    assert arguments("queue 2", itemdata=iter(items)) == ["7 0 xy", "$$(Name)"]
    text = "arguments = $(y)/$(x)\nqueue x, y from (\na b\n)"
    assert arguments(text, itemdata=iter(["c $(m)", "d"])) == ["7/c", "/d"]
    assert arguments(text, count=2) == ["b/a", "b/a"]


def test_a_description_is_changed_and_printed_as_on_htcondor():
    assert str(htcondor.Submit("a = 1\nqueue")) == "a = 1\n"
    assert str(htcondor.Submit("a = 1\nqueue 3")) == "a = 1\nqueue 3"
    description = Submit({"a": "1"})
    other = copy.copy(description)
    other["a"] = "$(a) 2"
    other.setQArgs("queue 3")
    assert (str(description), str(other)) == ("a = 1\nqueue\n", "a = 1 2\nqueue 3\n")


def test_the_older_expressions_have_the_truth_of_their_values(user):
    tree = classad.ExprTree
    assert [bool(tree(text)) for text in ("1 > 4", "4 > 1", "undefined", "0")] == [0, 1, 0, 0]
    assert tree("1 + 2") == 3 and tree("1 + 2") * 2 > 5 and int(tree("1 + 2")) == 3
    with pytest.raises(classad.ClassAdException):
        bool(tree("error"))
    schedd = htcondor.Schedd()
    job = htcondor.Submit(HELD | {"+Late": "ProcId > 0", "+None": "undefined", "log": "old.log"})
    cluster = schedd.submit(job, count=2).cluster()
    ads = schedd.query(f"ClusterId == {cluster}")
    assert [bool(ad["Late"]) for ad in ads] == [False, True]
    assert not ads[0]["None"] and ads[0]["None"] != 2
    assert str(first(htcondor.JobEventLog("old.log"), JobEventType.SUBMIT).type) == "SUBMIT"
    schedd.act(JobAction.Remove, cluster)
    user.wait_gone(cluster)
    assert next(schedd.history(f"ClusterId == {cluster}", [], match=0))["ClusterId"] == cluster


@pytest.mark.parametrize("module", [classad, classad2])
def test_ads_are_compared_and_copied_by_value(module):
    ad = module.ClassAd({"a": 1, "inner": {"b": module.ExprTree("c")}})
    other = copy.copy(ad)
    assert other == pickle.loads(pickle.dumps(ad)) == module.ClassAd("[A = 1; Inner = [b = c]]")
    other["a"] = 2
    assert ad["a"] == 1 and ad != other
