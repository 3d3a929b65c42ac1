"""condor_q and condor_history, on a pool that no test here changes."""

import getpass
import json
import re
import sys

import pytest
from pools import Pool

USER = getpass.getuser()


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """1.0 runs, 1.1 and 1.2 wait, the rest of 1 to 4 are held, and 5 is history."""
    pool = Pool(tmp_path_factory.mktemp("queue"))
    try:
        pool.script("sim", 'if [ "$1" = part ]; then await never; else exit "$1"; fi')
        held = "executable = sim\nhold = true\n"
        pool.submit(
            "executable = sim\narguments = part $(Process)\nbatch_name = survey\n"
            "requirements = $(Process) == 0\nqueue 4\n"
        )
        pool.submit(f"{held}batch_name = twins\ndescription = night shift\nqueue 2\n")
        pool.submit(f"{held}batch_name = twins\nqueue\n")
        pool.submit(f"{held}batch_id = 3.extra\nqueue\n")
        pool.submit(f"{held}arguments = $(Process)\nqueue 3\n")
        pool.run("condor_hold", "1.3", "-reason", "bad\033[2Jinput")
        for command, job in (("release", "5.0"), ("release", "5.1"), ("rm", "5.2")):
            pool.run(f"condor_{command}", job)
            pool.wait_gone(job)
        pool.wait_status("1.0", 2)
        yield pool
    finally:
        pool.close()


def lines(pool, *command):
    """The output's lines, with what differs between runs replaced by text of the same width."""
    text = re.sub(r"[ \d]\d/\d[ \d] \d\d:\d\d", "MM/DD hh:mm", pool.run(*command))
    return re.sub(r"0\+00:\d\d:\d\d", "0+hh:mm:ss", text).splitlines()


def test_batches_and_totals(busy):
    banner, table = busy.run("condor_q").splitlines()[:3], lines(busy, "condor_q")[3:]
    assert banner[:2] == ["", ""]
    assert re.fullmatch(r"-- Schedd: \S+ : .* @ \d\d/\d\d/\d\d \d\d:\d\d:\d\d", banner[2])
    owner = max(len(USER), 5)
    totals = "8 jobs; 0 completed, 0 removed, 2 idle, 1 running, 5 held, 0 suspended"
    assert table == [
        f"{'OWNER':{owner}} BATCH_NAME    SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS",
        f"{USER:{owner}} survey      MM/DD hh:mm      _      1      2      1      4 1.0-3",
        f"{USER:{owner}} twins       MM/DD hh:mm      _      _      _      3      3 2.0 ... 3.0",
        f"{USER:{owner}} ID: 4       MM/DD hh:mm      _      _      _      1      1 4.0",
        "",
        f"Total for query: {totals} ",
        f"Total for all users: {totals}",
        "",
    ]
    assert lines(busy, "condor_q", "-totals")[3:] == table[-3:]


def test_the_hold_column_needs_a_held_job(busy):
    headings, row = lines(busy, "condor_q", "-limit", "2")[3:5]
    assert headings.endswith("DONE   RUN    IDLE  TOTAL JOB_IDS")
    assert row.endswith("_      1      1      4 1.0-1")


def test_an_empty_answer_keeps_its_headings(busy):
    printed = lines(busy, "condor_q", "99")
    assert (
        printed[3] == "OWNER BATCH_NAME      SUBMITTED   DONE   RUN    IDLE   HOLD  TOTAL JOB_IDS"
    )
    assert printed[5].startswith("Total for query: 0 jobs;")
    assert busy.run("condor_q", "99", "-json") == ""
    assert busy.run("condor_history", "99", "-json") == "[\n]\n"


def test_batch_id_ties_a_job_to_a_cluster(busy):
    assert [row.split()[-1] for row in lines(busy, "condor_q", "3")[4:-4]] == ["3.0", "4.0"]
    assert busy.run("condor_q", "3", "-af", "ClusterId") == "3\n"


def test_nobatch_as_nextflow_reads_it(busy):
    headings, *rows = lines(busy, "condor_q", "-nobatch", "1.0", "1.1", "2.0")[3:8]
    assert headings.startswith(" ID      OWNER ")
    assert headings.endswith("  SUBMITTED     RUN_TIME ST PRI SIZE CMD")
    assert rows[1] == f"   1.1   {USER:14} MM/DD hh:mm   0+hh:mm:ss I  0    0.0 sim part 1"
    assert [row.split()[5] for row in rows[:3]] == ["R", "I", "H"]
    assert rows[2].endswith(" (night shift)")
    assert rows[3] == ""


def test_run_hold_and_idle(busy):
    headings, row = lines(busy, "condor_q", "-run")[3:]
    assert headings.endswith("RUN_TIME HOST(S)")
    assert re.fullmatch(r" +1\.0 .* slot1_\d+@\S+", row)
    headings, row = lines(busy, "condor_q", "-hold", "1")[3:5]
    assert headings.endswith(" HELD_SINCE  HOLD_REASON")
    assert row == f"   1.3   {USER:14} MM/DD hh:mm bad?[2Jinput (by user {USER})"
    rows = lines(busy, "condor_q", "-idle")[4:]
    assert [row.split()[:4] for row in rows] == [[f"1.{n}", USER, "Vanilla", "1"] for n in (1, 2)]
    assert "exclude each other" in busy.attempt("condor_q", "-run", "-hold").stderr


def test_ids_for_scripts_as_parsl_and_law_read_them(busy):
    assert busy.run("condor_q", "1.0", "1.3", "99.0", "-af:jr", "JobStatus") == "1.0 2\n1.3 5\n"
    assert (
        busy.run("condor_q", "1.1", "-af:jh", "JobStatus")
        == " ID      JobStatus\n   1.1   1        \n"
    )
    law = ("-af:lng", "ProcId", "ExitCode", "-limit", "25")
    assert busy.run("condor_q", "1.1", *law) == "\nProcId = 1\nExitCode = undefined\n"
    assert busy.run("condor_history", "5.1", *law) == "\nProcId = 1\nExitCode = 1\n"


@pytest.mark.parametrize(
    ("options", "jobs"),
    [
        ([USER, "-const", "ProcId == 1"], "1.1 2.1"),
        (["nobody-at-all"], ""),
        (["-allusers", "-const", "ProcId == 0", "-const", 'JobBatchName == "TWINS"'], "2.0 3.0"),
        (["004", "1.", "-limit", "2"], "1.0 1.1"),
        (["2", "-limit", "-1"], "2.0 2.1"),
    ],
)
def test_choosing_jobs(busy, options, jobs):
    assert busy.run("condor_q", *options, "-af:j", "Owner").split()[::2] == jobs.split()


def test_whole_ads(busy):
    assert "\nJobStatus = 5\n" in busy.run("condor_q", "4", "-l")
    assert json.loads(busy.run("condor_q", "4", "-json", "-af", "jobstatus")) == [
        {"ClusterId": 4, "JobStatus": 5, "ProcId": 0}
    ]


def test_history_lists_the_newest_first(busy):
    headings, removed, failed, _ = lines(busy, "condor_history")
    assert headings.endswith("SUBMITTED   RUN_TIME     ST COMPLETED   CMD            ")
    command = busy.work / "sim"
    assert removed == f"5.2     {USER:14} MM/DD hh:mm              X              {command} 2"
    assert failed.endswith(f" C  MM/DD hh:mm {command} 1")


@pytest.mark.parametrize(
    ("options", "procs"),
    [
        (["-match", "2"], "2 1"),
        (["-forwards", "-limit", "2"], "0 1"),
        (["-since", "5.0"], "2 1"),
        (["-since", "5"], ""),
        (["-since", "ExitCode =?= 1"], "2"),
        (["-since", "2020-12-24"], "2 1 0"),
        (["-since", "1 hour ago", "-limit", "2"], "2 1"),
        (["-since", "tomorrow 12:00"], ""),
        (["-since", "20991224"], ""),
        (["-since", "4000000000"], ""),
        (["-completedsince", "24 Dec 2020"], "2 1 0"),
        (["-completedsince", "20991224"], "2"),
        (["-completedsince", "1"], "2 1 0"),
        (["-completedsince", "99999999999"], "2"),
    ],
)
def test_history_stops_where_it_is_told(busy, options, procs):
    assert busy.run("condor_history", *options, "-af", "ProcId").split() == procs.split()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["condor_history", "-since", "3/4/2026"], "the day or the month"),
        (["condor_history", "-since", "1 + 2"], "not a date, a job or a condition"),
        (["condor_history", "-constraint", "QDate > 2026-12-24"], "absTime"),
        (["condor_qedit", "2", "DeferralTime", "2027-01-05"], "absTime"),
        (["kuntur", "usage", "-since", "soon"], "takes a date"),
        *(
            ([command, "-constraint", '!regexp("*sim", Cmd)'], "regular expression")
            for command in ("condor_q", "condor_history", "condor_rm", "condor_status")
        ),
    ],
)
def test_a_misplaced_date_or_a_wrong_pattern_is_refused(busy, words, said):
    result = busy.attempt(*words)
    assert result.returncode == 1
    assert said in result.stderr


def test_usage_leaves_out_the_jobs_that_ended_before_a_date(busy):
    def batches(date):
        told = json.loads(busy.run("kuntur", "usage", "-since", date, "-json"))
        return {one["batch"] for one in told}

    assert batches("yesterday") - batches("2099-01-01") == {"ID: 5"}


def test_status_shows_the_running_job(busy):
    assert busy.run("condor_status", "-claimed", "-af", "JobId") == "1.0\n"
    for view in ((), ("-compact",), ("-claimed",)):
        assert not re.search(r"undefined|error|\?", busy.run("condor_status", *view))


def test_plain_queries_do_not_load_the_classad_language(busy):
    for options in ((), ("-nobatch",), ("1", "-af", "ProcId", "Out")):
        loaded = busy.attempt(sys.executable, "-X", "importtime", "-m", "kuntur", "q", *options)
        assert "kuntur.client.pool" in loaded.stderr
        assert "kuntur.classad" not in loaded.stderr
