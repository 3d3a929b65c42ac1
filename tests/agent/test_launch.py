"""What a job finds when it starts, and what its owner is told when it cannot."""

import os

import pytest

HELD = 5


@pytest.fixture(scope="module")
def shared_pool(shared_pool):
    shared_pool.configure('STARTER_JOB_ENVIRONMENT = "SITE=north"\nJOB_RENICE_INCREMENT = 19')
    shared_pool.env["SECRET_OF_THE_SHELL"] = "1"
    return shared_pool


@pytest.fixture
def pool(user):
    return user


def test_a_job_has_a_home_a_path_its_ads_and_nothing_of_the_daemons(pool):
    pool.script("job.sh", 'env; cat "$_CONDOR_JOB_AD" "$_CONDOR_MACHINE_AD" > ads')
    job = pool.submit(
        "executable = job.sh\noutput = out\nrequest_cpus = 2\nenvironment = \"A='b c'\"\nqueue"
    )
    pool.wait_gone(job)
    found = dict(line.split("=", 1) for line in pool.read("out").splitlines())
    assert found["HOME"] == os.path.expanduser("~")
    assert "/usr/bin" in found["PATH"].split(":")
    assert (found["A"], found["SITE"], found["OMP_NUM_THREADS"]) == ("b c", "north", "2")
    assert found["TMPDIR"] == found["TMP"] == found["TEMP"] != found["_CONDOR_SCRATCH_DIR"]
    assert "SECRET_OF_THE_SHELL" not in found
    assert {f"ClusterId = {job}", "Cpus = 2"} <= set(pool.read("ads").splitlines())


def test_a_job_is_nice_from_its_first_instruction(pool):
    pool.wait_gone(pool.submit("executable = /usr/bin/nice\noutput = out.$(Process)\nqueue 20"))
    assert {pool.read(f"out.{n}") for n in range(20)} == {"19\n"}


def test_death_by_a_signal_is_told_from_an_exit_code(pool):
    pool.script("job.sh", "[ $1 = 0 ] && exit 9; kill -9 $$")
    exited, killed = pool.wait_gone(
        pool.submit("executable = job.sh\narguments = $(Process)\nqueue 2")
    )
    assert (exited["ExitBySignal"], exited["ExitCode"]) == (False, 9)
    assert (killed["ExitBySignal"], killed["ExitSignal"]) == (True, 9)


@pytest.mark.parametrize("extra", ["", "stack_size = 4096"])
@pytest.mark.parametrize(
    ("text", "mode", "said"),
    [
        (b"#!/opt/none/python9\n", 0o755, "/opt/none/python9"),
        (b"#!/bin/sh\n", 0o644, "chmod +x"),
        (b"#!/bin/sh\r\necho\r\n", 0o755, "Windows line ends"),
        (b"echo hello\n", 0o755, "#!/bin/sh"),
    ],
)
def test_a_job_that_cannot_start_says_why(pool, text, mode, said, extra):
    pool.script("job.sh", "")
    job = pool.submit(
        f"executable = job.sh\nshould_transfer_files = NO\nhold = true\n{extra}\nqueue"
    )
    pool.write("job.sh", text).chmod(mode)
    pool.run("condor_release", job)
    ad = pool.wait_status(job, HELD)
    assert ad["HoldReasonCode"] == 6
    assert said in ad["HoldReason"]


def test_a_jobs_own_lease_is_warned_about_by_name(pool):
    pool.write("job.sub", "executable = /bin/true\njob_lease_duration = 60\nqueue")
    assert "job_lease_duration" in pool.attempt("condor_submit", "job.sub").stderr


def test_what_a_short_job_does_to_its_scratch_folder_does_not_reach_the_next(pool):
    """The directory and its ads are used again."""
    pool.script(
        "job.sh",
        """
        cd "$_CONDOR_SCRATCH_DIR"
        temporary="$(ls -A "$TMPDIR") $(stat -c %a "$TMPDIR")"
        echo $1 $(ls -A) $temporary $(grep -e ^ProcId -e ^junk .job.ad) >>"$WORK/seen"
        case $(($1 % 10)) in
            0) ln .job.ad "$WORK/kept.$1";;
            1) ln -sf "$WORK/precious" .job.ad;;
            2) yes junk | head -999 >>.job.ad; touch litter;;
            3) rm .machine.ad; mkfifo .machine.ad;;
            4) chmod 400 .job.ad;;
            6) mktemp;;
            7) chmod 777 "$TMPDIR";;
            8) rmdir "$TMPDIR"; ln -s "$WORK" .kuntur-tmp;;
            9) rmdir "$TMPDIR";;
        esac
        """,
    )
    pool.write("precious", "mine")
    pool.submit("executable = job.sh\narguments = $(Process)\nlog = log\nqueue 60")
    pool.run("condor_wait", "log")
    wanted = {f"{n} .job.ad .kuntur-tmp .machine.ad 700 ProcId = {n}" for n in range(60)}
    assert set(pool.read("seen").splitlines()) == wanted
    assert pool.read("precious") == "mine"
    assert all(f"\nProcId = {n}\n" in pool.read(f"kept.{n}") for n in range(0, 60, 10))
