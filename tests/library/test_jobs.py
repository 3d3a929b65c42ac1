import collections
import datetime
import itertools
import os
import pickle
import random
import re
import sys
from pathlib import Path

import pytest
from pools import PATIENCE

import kuntur
from kuntur import EventType, KunturError, Status

pytestmark = pytest.mark.filterwarnings("error")
TRUE = {"executable": "/bin/true"}


def test_importing_kuntur_loads_nothing_else(user):
    code = "import sys; a = set(sys.modules); import kuntur; print(*set(sys.modules) - a)"
    assert user.run(sys.executable, "-c", code).split() == ["kuntur"]
    assert all(getattr(kuntur, name) for name in kuntur.__all__)
    assert kuntur.__all__ == kuntur.library.__all__


def test_the_manuals_examples_run(user):
    page = (Path(__file__).parents[2] / "docs/using/python.md").read_text()
    user.write("examples.py", "\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    result = user.attempt(sys.executable, "-W", "error", "examples.py")
    assert (result.returncode, result.stderr) == (0, "")
    assert user.read("greeting.1") == "hello Bo O'Neil\n"
    assert "[0, 1, 4, 9, 16]" in result.stdout


def test_any_text_in_an_item_reaches_the_job_as_it_is(api, user):
    rng = random.Random(1)
    parts = [*" '\",#\\\n\t;=é“", "$", "$(Process)", "$$(Name)", "$ENV(HOME)", "a", "queue"]
    texts = ["", " x ", *("".join(rng.choices(parts, k=6)) for _ in range(20))]
    user.script("show", 'printf "%s|%s|%s|%s" "$#" "$1" "$2" "$V"')
    batch = api.submit(
        executable=Path("show"),
        arguments=["$(text)", "it's $(N)"],
        environment={"V": "$(TEXT)"},
        output="out.$(n)",
        items=({"n": n, "text": text, "unused": None} for n, text in enumerate(texts)),
    )
    assert batch.wait(PATIENCE) == kuntur.Progress(succeeded=len(texts))
    for n, text in enumerate(texts):
        assert user.read(f"out.{n}") == f"2|{text}|it's {n}|{text}"


def test_keywords_overrule_a_text_or_a_file(api, user):
    text = "\ufeffexecutable = /bin/true\r\nrequest_memory = 10\r\nhold = true\r\n"
    user.write("a.sub", f"{text}queue 2".encode())
    Row = collections.namedtuple("Row", "request_cpus arguments")
    own = {"Note": 'a "b"', "Sizes": [1, 2.5], "Twice": kuntur.Expression("2 * RequestMemory")}
    batches = [
        api.submit(file=Path("a.sub"), request_memory="1G"),
        api.submit(text, count=3, attributes=own, allowed_job_duration=datetime.timedelta(hours=1)),
        api.submit(text, items=[Row(1, ["a b"]), Row(2, "c d")], count=2),
    ]
    first, second, third = (batch.jobs() for batch in batches)
    assert [job["requestmemory"] for job in first] == [1024, 1024]
    assert [job.id for job in second] == [f"{batches[1].cluster}.{proc}" for proc in range(3)]
    assert [second[0][name] for name in (*own, "AllowedJobDuration")] == [
        *('a "b"', [1, 2.5], 20, 3600)
    ]
    assert second[0].expression("Twice") == "2 * RequestMemory"
    assert [job["RequestCpus"] for job in third] == [1, 1, 2, 2]
    assert api.remove(batches) == 9


def test_jobs_are_found_changed_and_followed(api, user):
    batch = api.submit(executable="/bin/sleep", arguments=600, hold=True, count=3, log="log")
    assert batch.wait(check=False) == kuntur.Progress(held=3)
    [last] = api.jobs(batch, where="ProcId == 2", columns=["ProcId * 2", "Missing"])
    assert (last.status, last["ProcId * 2"], last["Missing"]) == (Status.HELD, 4, None)
    assert "Cmd" not in last and "hold" in last.hold_reason and last.id in api.why(last)
    assert api.why(last).startswith(f"Job {last.id} has been held")
    assert len(api.jobs(batch.cluster, limit=2)) == 2
    assert api.edit(last, Note="a\\b", JobPrio=5) == 1
    assert user.run("condor_q", last.id, "-af", "Note", "JobPrio") == "a\\b 5\n"
    assert api.release(last.id) == 1
    seen = []
    for event in api.batch(batch.cluster).events(PATIENCE):
        seen += [event.type] if event.job == last.id else []
        if event.type == EventType.EXECUTE:
            with pytest.raises(TimeoutError, match="running=1"):
                batch.wait(0.01)
            with pytest.raises(KunturError, match=r"cannot release the job: it is not held"):
                api.release(last)
            assert api.hold(last, reason="enough") == 1
        elif event.details.get("HoldReason", "").startswith("enough"):
            assert batch.remove("tidying") == 3
    assert (seen[0], seen[-1]) == (EventType.SUBMIT, EventType.ABORTED)
    assert batch.progress() == kuntur.Progress(removed=3)
    assert all("tidying" in job["RemoveReason"] for job in api.history(batch))
    assert batch.remove() == 0
    assert any(slot["TotalCpus"] == 4 for slot in api.slots())


def test_an_empty_list_names_no_jobs_rather_than_all(api):
    bystander = api.submit(**TRUE, hold=True)
    with pytest.warns(kuntur.KunturWarning, match="makes no jobs"):
        empty = api.submit(**TRUE, items=[])
    assert (api.remove([]), empty.remove(), empty.jobs(), list(empty.events())) == (0, 0, [], [])
    assert empty.wait().total == 0
    assert bystander.remove() == 1


def test_waiting_tells_which_job_failed_and_why(api):
    batch = api.submit(shell="exit $(Item)", items=[0, 7, 0], log="log", max_idle=1)
    ends = [e.details["ReturnValue"] for e in batch.events(PATIENCE) if "ReturnValue" in e.details]
    assert sorted(ends) == [0, 0, 7]
    with pytest.raises(kuntur.JobError, match=r"1 of 3 job\(s\) did not succeed.* 7") as failure:
        batch.wait()
    copy = pickle.loads(pickle.dumps(failure.value))
    assert (copy.job, str(copy)) == (f"{batch.cluster}.1", str(failure.value))
    assert [job.exit_code for job in batch.jobs()] == [0, 7, 0]


def test_spooled_outputs_wait_to_be_fetched(api, user):
    user.write("in", "data")
    batch = api.submit(shell="cp in copy", transfer_input_files=["in"], spool=True)
    os.unlink("in")
    batch.wait(PATIENCE)
    assert user.read("copy") == ""
    batch.fetch()
    assert user.read("copy") == "data"


def test_errors_and_warnings_are_the_commands_own(api, user):
    user.write("bad.sub", "executable = /bin/true\nrequest_memory = lots of it\nqueue\n")
    with pytest.raises(KunturError) as error:
        api.submit(file="bad.sub")
    assert user.attempt("condor_submit", "bad.sub").stderr == f"ERROR: {error.value}\n"
    assert error.value.where == "bad.sub:2"
    with pytest.warns(kuntur.KunturWarning, match="Did you mean request_memory") as warnings:
        api.submit(**TRUE, reqest_memory=5).wait(PATIENCE)
    assert warnings[0].filename == __file__


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda api: api.submit(), "no executable"),
        (lambda api: api.submit(Path("a.sub")), "write file='a.sub'"),
        (lambda api: api.submit("executable=/bin/true\nqueue", count=2), "as well as items"),
        (lambda api: api.submit(**TRUE, request_cpus=-1), "keyword request_cpus: "),
        (lambda api: api.submit(**TRUE, output=object()), "output cannot be a object"),
        (lambda api: api.submit(**TRUE, transfer_input_files=["a,b"]), "has a comma"),
        (lambda api: api.submit(**TRUE, count=-1), "not a number of jobs"),
        (lambda api: api.submit(**TRUE, items="abc"), "items is one str"),
        (lambda api: api.submit(**TRUE, items=[(1, 2)]), "have no names"),
        (lambda api: api.submit(**TRUE, items=[{"a": 1}, {"b": 1}]), "item 1 has the keys"),
        (lambda api: api.submit(**TRUE, items=[{"a b": 1, "A_b": 2}]), "named twice"),
        (lambda api: api.submit(**TRUE, items=["\udc80"]), "not UTF-8"),
        (lambda api: api.submit(**TRUE, items=itertools.count()), "more than the 50"),
        (lambda api: api.remove(), "no jobs are named"),
        (lambda api: api.remove(where=""), "where: "),
        (lambda api: api.remove(12.10), "not a job id"),
        (lambda api: api.jobs("Owner == 1"), "where="),
        (lambda api: api.edit(1, A={1}), "cannot hold a set"),
        (lambda api: api.batch(99999).wait(), "no cluster 99999"),
        (lambda api: kuntur.Pool(submit_host="elsewhere.invalid"), "leave out submit_host"),
    ],
)
def test_mistakes_are_explained(api, monkeypatch, call, message):
    monkeypatch.setenv("_CONDOR_MAX_JOBS_PER_SUBMISSION", "50")
    with pytest.raises(KunturError, match=re.escape(message)):
        call(api)


def test_a_log_gives_each_event_once_however_its_reader_stops(tmp_path):
    path = tmp_path / "log"
    event = "008 (001.{:03}.000) 2030-01-02 03:04:05 note\n...\n".format
    path.write_text(event(0) + event(1) + event(2)[:20])
    with kuntur.EventLog(path) as log:
        first = next(log.read())
        assert (first.time, first.details) == (
            datetime.datetime(2030, 1, 2, 3, 4, 5),
            {"Info": "note"},
        )
        assert [one.job for one in log.follow(0)] == ["1.1"]
        with path.open("a") as file:
            file.write(event(2)[20:])
        path.rename(tmp_path / "old")
        path.write_text(event(3))
        assert [one.proc for one in log.read()] == [2, 3]


def test_attributes_come_back_as_they_were_given(api):
    rng = random.Random(2)
    texts = ["C:\\", *("".join(rng.choices('a\\", ', k=3)) for _ in range(30))]
    own = {"Texts": texts, "Nested": {"folder": "C:\\", "more": [texts[:3]]}, "Alone": "C:\\"}
    more = {"Minute": datetime.timedelta(minutes=1), "Numbered": {1: 2}}
    batch = api.submit(**TRUE, hold=True, attributes=own | more)
    [job] = batch.jobs()
    assert {name: job[name] for name in own} == own
    assert (job["Minute"], job["Numbered"]) == (60, {"1": 2})
    batch.remove()


@pytest.mark.parametrize(
    ("slip", "said"),
    [
        (lambda api: api.submit(**TRUE, attributes=["a"]), "give a dict"),
        (lambda api: api.batch("12.3"), "before the dot"),
        (lambda api: api.why(99999), "no job '99999'"),
        (lambda api: api.edit(99999, request_memory=2048), "write RequestMemory"),
        (lambda api: api.edit(99999, RequestMemory="2G"), "a number of MiB"),
    ],
)
def test_a_newcomers_slips_are_explained(api, slip, said):
    with pytest.raises(KunturError, match=said):
        slip(api)


def test_a_program_that_spools_leaves_no_socket_open(user):
    code = "import kuntur; kuntur.Pool().submit(executable='/bin/true', spool=True).remove()"
    result = user.attempt(sys.executable, "-W", "error", "-c", code)
    assert (result.returncode, result.stderr) == (0, "")
