"""Files, logs and mail from condor_submit to the end, through every daemon."""

import os
import shutil
import time

import pytest
from pools import Pool, until
from smtp import serve_relay

COMPLETED = 4
JOB = "executable = job.sh\nshould_transfer_files = YES\noutput = out\nerror = err\nlog = log\n"


@pytest.fixture(scope="module")
def relay():
    with serve_relay() as relay:
        yield relay


@pytest.fixture(scope="module")
def shared(tmp_path_factory, relay):
    pool = Pool(tmp_path_factory.mktemp("files"))
    pool.configure(f"SMTP_SERVER = {relay.address}\nEMAIL_DOMAIN = lab.test")
    yield pool
    pool.close()


@pytest.fixture
def pool(shared, tmp_path):
    shared.work = tmp_path
    return shared


def submit(pool, script, *commands, options=(), queue="queue"):
    pool.script("job.sh", script)
    return pool.submit(JOB + "\n".join([*commands, queue]), *options)


def logged(pool, code, count=1):
    """Promise 5 lets a test look at the outputs as soon as the log has the event."""
    events = lambda: [event for event in pool.events("log") if event[0] == code]  # noqa: E731
    until(lambda: len(events()) >= count, f"event {code} in {pool.work}/log")


def hold_reason(pool, count=1):
    logged(pool, 12, count)
    return pool.read("log").split("Job was held.\n\t")[-1].splitlines()[0]


def spooled(pool, job):
    return list(pool.home.glob(f"spool/jobs/{job}.*")) + list(pool.home.glob("spool/staged/*"))


def test_folders_remaps_urls_credentials_and_the_manifest(pool):
    for name in ("years/2019/rain", "store/genome", "proxy", "token", "oauth", "stdin"):
        pool.write(name, f"{os.path.basename(name)}\n")
    pool.run("condor_store_cred", "add-oauth", "-s", "lab", "-i", "oauth")
    submit(
        pool,
        'cat - years/2019/rain genome data "$X509_USER_PROXY" "$BEARER_TOKEN_FILE"\n'
        'cat "$_CONDOR_CREDS/lab.use" >&2; mkdir -p a/b; echo 1 > a/b/c; echo 2 > d; echo 3 > e',
        f"transfer_input_files = years/2019/, file://{pool.work}/store/genome, data:,inline%0A",
        "input = stdin",
        "transfer_output_files = a/b, d, e\npreserve_relative_paths = true\nmanifest_dir = record",
        f'transfer_output_remaps = "d = new/d2; e = file://{pool.work}/store/e"\nmanifest = true',
        "x509userproxy = proxy\nuse_scitokens = true\nscitokens_file = token",
        "use_oauth_services = lab",
    )
    logged(pool, 5)
    assert pool.read("out").split() == ["stdin", "rain", "genome", "inline", "proxy", "token"]
    assert '"access_token": "oauth"' in pool.read("err")
    assert [pool.read(name) for name in ("a/b/c", "new/d2", "store/e")] == ["1\n", "2\n", "3\n"]
    assert "  a/b/c\n" in pool.read("record/out")
    assert "TimeExecute (s)" in pool.read("log")
    assert "oauth" not in pool.read("record/environment")
    assert [code for code, *_ in pool.events("log") if code != 6] == [0, 40, 40, 1, 40, 40, 5]


@pytest.mark.parametrize(("command", "event"), [("condor_hold", 12), ("condor_rm", 9)])
def test_streams_return_from_a_job_that_is_stopped(pool, command, event):
    job = submit(pool, 'echo so far; echo oops >&2; touch "$WORK/began"; await never')
    until((pool.work / "began").exists)
    pool.run(command, job)
    logged(pool, event)
    assert (pool.read("out"), pool.read("err")) == ("so far\n", "oops\n")


def test_a_failed_jobs_last_words_lead_its_hold_reason_and_forge_no_event(pool):
    forged = r"...\n005 (001.000.000) 2030-01-01 00:00:00 Job terminated.\n..."
    submit(pool, f"printf '{forged}' >&2; exit 3", "transfer_output_files = result")
    assert hold_reason(pool).startswith("The job exited with code 3, and its standard error ends")
    assert [code for code, *_ in pool.events("log")][-2:] == [4, 12]
    assert 5 not in [code for code, *_ in pool.events("log")]
    assert not (pool.work / "result").exists()


def test_undeliverable_results_wait_for_the_release_across_a_restart(pool):
    script = 'echo ran >> "$WORK/runs"; mkdir "$WORK/result"; echo 42 > result'
    job = submit(pool, script, "transfer_output_files = result")
    assert "result: Is a directory. The results are kept" in hold_reason(pool)
    pool.kill("courier")
    pool.run("condor_release", job)
    assert "Is a directory" in hold_reason(pool, 2)
    (pool.work / "result").rmdir()
    pool.run("condor_release", job)
    logged(pool, 5)
    assert (pool.read("result"), pool.read("runs")) == ("42\n", "ran\n")


def test_undeliverable_results_are_kept_under_a_hold_for_another_cause(pool):
    job = submit(pool, 'ln -sf /dev/full "$WORK/out"; echo hi', "transfer_output_files = result")
    reason = hold_reason(pool)
    assert "did not make result" in reason
    assert "out: No space left on device. The results are kept" in reason
    (pool.work / "out").unlink()
    pool.run("condor_release", job)
    assert hold_reason(pool, 2).endswith("which transfer_output_files lists")
    assert pool.read("out") == "hi\n"


def test_streamed_output_loses_nothing_when_the_courier_dies(pool):
    submit(pool, "echo 1; await go; seq 2 100000", "stream_output = true")
    until(lambda: pool.read("out") == "1\n")
    pool.kill("courier")
    pool.write("go")
    logged(pool, 5)
    assert pool.read("out").split() == [str(number) for number in range(1, 100001)]


def test_a_log_that_is_a_pipe_stalls_nothing_and_its_job_can_be_removed(pool):
    os.mkfifo(pool.work / "pipe")
    pool.write("stuck.sub", "executable = /bin/sleep\narguments = 600\nlog = pipe\nqueue")
    submitted = pool.attempt("condor_submit", "-terse", "stuck.sub")
    assert "it is a pipe that nothing reads" in submitted.stderr
    submit(pool, "echo fine")
    logged(pool, 5)
    pool.run("condor_rm", stuck := submitted.stdout.split(".")[0])
    assert pool.wait_gone(stuck)[0]["JobStatus"] == 3
    (pool.work / "pipe").unlink()
    until(lambda: [code for code, *_ in pool.events("pipe")][-1:] == [9], "the events that waited")


def test_a_checkpoint_follows_its_job_through_an_eviction(pool):
    script = """
        [ -e state ] || { echo first | tee state; exit 85; }
        echo after $(cat state); echo spoilt > state; echo . >> "$WORK/runs"; await go
    """
    job = submit(pool, script, "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state")
    until(lambda: pool.read("runs"))
    pool.run("condor_vacate_job", job)
    until(lambda: pool.read("runs") == ".\n.\n")
    pool.write("go")
    logged(pool, 5)
    assert pool.read("out") == "first\nafter first\n"
    until(lambda: not spooled(pool, job), "the checkpoint to be cleared")


def test_spooled_jobs_need_no_submit_folder_until_their_data_is_fetched(pool):
    for number in range(2):
        pool.write(f"in{number}/table", f"row {number}\n")
    commands = "transfer_input_files = in$(Process)/\noutput = out.$(Process)\nhold = true"
    script = "cat table; echo made > made.$(cut -c5 table)"
    job = submit(pool, script, commands, options=["-spool"], queue="queue 2")
    early = pool.attempt("condor_transfer_data", job)
    assert (early.returncode, "2 job(s) have not finished" in early.stderr) == (1, True)
    for name in ("in0", "in1"):
        shutil.rmtree(pool.work / name)
    (pool.work / "job.sh").unlink()
    pool.run("condor_release", job)
    logged(pool, 5, 2)
    assert pool.run("condor_q", job, "-af", "JobStatus").split() == [str(COMPLETED)] * 2
    assert (pool.read("out.0"), pool.read("made.0")) == ("", "")
    pool.run("condor_transfer_data", job)
    assert [pool.read(name) for name in ("out.0", "out.1", "made.1")] == [
        *("row 0\n", "row 1\n", "made\n")
    ]
    assert pool.ads("condor_q", job)[0]["StageOutFinish"] <= time.time()
    pool.run("condor_rm", job)
    until(lambda: not spooled(pool, job), "the spool to be cleared")
    assert pool.attempt("condor_transfer_data", job).returncode == 1


def test_who_gets_mail_and_when(pool, relay):
    wishes = "never 1\ncomplete 0\nerror 0\nerror 1\nalways 0\nstart 0"
    commands = "notification = $(wish)\nnotify_user = $(wish)\narguments = $(code)"
    job = submit(pool, "exit $1", commands, queue=f"queue wish, code from (\n{wishes}\n)")
    logged(pool, 5, 6)
    last = submit(pool, "true", "notification = error\nnotify_user = z\ntransfer_output_files = x")
    until(lambda: any(to == ["z@lab.test"] for to, _ in relay.mail), "the last mail")
    assert sorted((to, message["Subject"]) for [to], message in relay.mail) == [
        ("always@lab.test", f"[Kuntur] Job {job}.4 exited with code 0"),
        ("complete@lab.test", f"[Kuntur] Job {job}.1 exited with code 0"),
        ("error@lab.test", f"[Kuntur] Job {job}.3 exited with code 1"),
        ("start@lab.test", f"[Kuntur] Job {job}.5 has started"),
        ("z@lab.test", f"[Kuntur] Job {last}.0 is held"),
    ]


def test_asking_for_mail_that_cannot_be_sent_draws_a_warning(pool):
    pool.write("job.sub", "executable = /bin/true\nnotification = error\nqueue")
    command = "condor_submit", "-dry-run", "-", "job.sub"
    assert "SMTP_SERVER" in pool.attempt(*command, env={"KUNTUR_CONFIG": "ONLY_ENV"}).stderr
    assert pool.attempt(*command).stderr == ""


def test_why_names_the_folders_that_did_not_come_back(pool):
    (pool.work / "data").mkdir()
    (pool.work / "data/in").touch()
    script = "mkdir results empty __pycache__; touch results/a __pycache__/b"
    job = submit(pool, script, "transfer_input_files = data")
    logged(pool, 5)
    assert "software: __pycache__.\n" in pool.run("kuntur", "why", job)
    assert (pool.work / "results/a").exists()
