"""`grid_resource = batch slurm`, on real Slurm."""

import contextlib

import pytest
from pools import until
from slurm import SlurmPool, cluster

JOB = """
universe = grid
grid_resource = batch slurm
executable = job.sh
log = $(Cluster).log
output = $(Cluster).out
error = $(Cluster).err
"""
WAITS = f"{JOB}arguments = $(Cluster)\n"


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with cluster() as slurm:
        pool = SlurmPool(tmp_path_factory.mktemp("grid"), slurm, "NUM_CPUS = 0\n")
        pool.script("job.sh", 'echo "$SLURM_JOB_ID" >>"$1.runs"; await "$1.go"; echo done; exit 3')
        # The real sbatch, which a test can stall before or after it has submitted.
        stalls = 'stall() { if rm "$WORK/stall.$1" 2>/dev/null; then await "go.$1"; fi; }'
        pool.script("bin/sbatch", f'{stalls}; stall before; /usr/bin/sbatch "$@" && stall after')
        pool.env["PATH"] = f"{pool.work}/bin:{pool.env['PATH']}"
        with contextlib.closing(pool):
            yield pool
        assert not list(pool.work.glob(".kuntur-*"))


def story(pool, job):
    return [code for code, _, _ in pool.events(f"{job}.log")]


def running(pool, lines=""):
    """The job, and its id in Slurm."""
    job = pool.submit(f"{WAITS}{lines}\nqueue")
    return job, int(pool.wait_status(job, 2)["GridJobId"].split()[-1])


def assert_ran_once(pool, job):
    pool.write(f"{job}.go")
    ad = pool.wait_gone(job)[0]
    assert (ad["ExitCode"], ad["NumJobStarts"], pool.read(f"{job}.out")) == (3, 1, "done\n")
    assert pool.read(f"{job}.runs").split() == ad["GridJobId"].split()[-1:]
    assert until(lambda: 5 in story(pool, job) and story(pool, job)) == [0, 27, 1, 5]
    assert not pool.allocations()


def test_a_job_runs_with_its_words_files_and_requests(pool):
    pool.script(
        "show.sh",
        'pwd; cat; printf "%s\\n" "$@" "$A"; squeue -hj $SLURM_JOB_ID -o "%P %l %C %m %k"',
    )
    pool.write("in put", "input\n")
    pool.write("there/.keep")
    job = pool.submit(
        f"""{JOB}
        executable = show.sh
        arguments = "'a b' ; `id` $$([1+1])"
        environment = "A='it''s *'"
        input = in put
        remote_initialdir = there
        batch_queue = main
        batch_runtime = 1.5 * 60
        batch_extra_submit_args = --comment='two words' --job-name=mine
        request_memory = 100
        +remote_NodeNumber = 2
        queue
        """
    )
    ad = pool.wait_gone(job)[0]
    assert (ad["ExitCode"], ad["GridJobStatus"]) == (0, "COMPLETED")
    expected = f"{pool.work}/there\ninput\na b\n;\n`id`\n2\nit's *\nmain 2:00 2 100M two words\n"
    assert pool.read(f"{job}.out") == expected
    assert f"    GridJobId: {ad['GridJobId']}\n" in pool.read(f"{job}.log")


def test_a_job_that_waits_in_slurm_is_idle_and_removal_cancels_it(pool):
    job = pool.submit(f"{WAITS}batch_extra_submit_args = --begin=now+1hour\nqueue")
    until(lambda: "idle (BeginTime)" in pool.run("kuntur", "why", job))
    assert pool.ads("condor_q", job)[0]["JobStatus"] == 1
    pool.run("condor_rm", job)
    pool.wait_gone(job)
    until(lambda: 9 in story(pool, job))
    assert (pool.allocations(), story(pool, job)) == ({}, [0, 27, 9])


def test_a_hold_cancels_it_and_a_release_submits_it_anew(pool):
    job, first = running(pool)
    until(lambda: pool.read(f"{job}.runs"))
    pool.run("sh", "-c", f"condor_hold {job} && condor_release {job}")
    until(lambda: len(pool.read(f"{job}.runs").split()) == 2)
    assert first not in pool.allocations()
    pool.wait_status(job, 2)
    pool.run("condor_hold", job)
    until(lambda: not pool.allocations())
    pool.run("condor_rm", job)
    pool.wait_gone(job)
    until(lambda: 9 in story(pool, job))
    assert story(pool, job) == [0, 27, 1, 12, 13, 27, 1, 12, 9]


def test_kills_and_restarts_disturb_nothing(pool):
    job, id = running(pool)
    for role in ("runner", "manager", "agent"):
        pool.kill(role)
        pool.run("kuntur", "up")
        until(lambda: "runner" in pool.daemons())
        pool.wait_status(job, 2)
    pool.run("kuntur", "down")
    assert pool.allocations() == {id: "RUNNING"}
    pool.write(f"{job}.go")
    until(lambda: not pool.allocations())
    assert_ran_once(pool, job)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_during_sbatch_neither_loses_nor_doubles_it(pool, moment):
    stall = pool.write(f"stall.{moment}")
    job = pool.submit(f"{WAITS}queue")
    until(lambda: not stall.exists())
    pool.kill("runner")
    pool.wait_status(job, 2)
    pool.write(f"go.{moment}")  # An sbatch that outlived the runner now goes on.
    until(lambda: not pool.processes("bin/sbatch"))
    assert_ran_once(pool, job)


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("batch_queue = none", "invalid partition"),
        ("executable = /no/such\ntransfer_executable = false", "/no/such is missing"),
    ],
)
def test_a_job_that_cannot_run_is_held(pool, lines, said):
    job = pool.submit(f"{JOB}{lines}\nqueue")
    assert said in pool.wait_status(job, 5)["HoldReason"]
    pool.run("condor_rm", job)
    pool.wait_gone(job)


def test_a_job_cancelled_in_slurm_is_held(pool):
    job, id = running(pool)
    assert "grid job" in pool.attempt("condor_suspend", job).stderr
    pool.slurm("scancel", id)
    assert pool.wait_status(job, 5)["HoldReason"] == "The job was cancelled in Slurm"


def test_condor_q_grid_shows_each_job_as_slurm_has_it(pool):
    job, id = running(pool)
    other = pool.submit("executable = job.sh\nhold = true\nqueue")
    *_, heading, row = pool.run("condor_q", "-grid", job, other).splitlines()
    assert heading.split()[2:] == ["STATUS", "GRID_RESOURCE", "GRID_JOB_ID"]
    assert row.split()[2:] == ["RUNNING", "batch", "slurm", str(id)]
    pool.run("condor_hold", job)
    assert " HELD " in pool.run("condor_q", "-grid", job)
    pool.run("condor_rm", job, other)
    pool.wait_gone(job)


@pytest.mark.parametrize("time", ["1:00:00", "2-00:00", "2h", "30 min", '"1:00:00"'])
def test_a_time_limit_in_other_units_is_refused(pool, time):
    pool.write("job.sub", f"{JOB}batch_runtime = {time}\nqueue")
    assert "write seconds" in pool.attempt("condor_submit", "job.sub").stderr


def test_functions_and_any_bytes_reach_the_job(pool):
    shell = {"BASH_FUNC_f%%": "() { :\n}", "my.setting": "caf\udce9"}
    lines = "executable = /usr/bin/env\narguments = -0\ngetenv = PATH, BASH_FUNC_*, my.*"
    job = pool.submit(f"{JOB}{lines}\nqueue", env=shell)
    pool.wait_gone(job)
    found = (pool.work / f"{job}.out").read_text(errors="surrogateescape").split("\0")
    assert set(found) >= set(map("=".join, shell.items()))


def test_a_job_that_is_given_an_image_later_does_not_run_without_it(pool):
    job = pool.submit(f"{WAITS}hold = true\nqueue")
    pool.run("condor_qedit", job, "SingularityImage", '"box.sif"')
    pool.run("condor_release", job)
    assert "SingularityImage" in pool.wait_status(job, 5)["HoldReason"]
    pool.run("condor_rm", job)
