"""All jobs together stay within MEMORY, and the machine's owner comes first on the CPU."""

import os
from pathlib import Path

import pytest
from job_totals import CORE, SPIN, busy_owner, hog, owners_lead
from pools import need, remove_empty_cgroups, until

from kuntur.host.cgroups import Groups, directories_of

HELD = 5


def start(pool, name, mib, request=""):
    pool.script(f"{name}.sh", hog(mib, f"$WORK/{name}", "$WORK/done"))
    return pool.submit(f"executable = {name}.sh\n{request}\nqueue")


@pytest.mark.parametrize("base", ["", "."])
def test_the_job_without_a_request_is_held_when_the_total_is_passed(pool, base):
    pool.configure(f"MEMORY = 640\nBASE_CGROUP = {base}")
    honest, small = start(pool, "honest", 350, "request_memory = 384"), start(pool, "small", 20)
    until(lambda: (pool.work / "honest").exists() and (pool.work / "small").exists())
    greedy = start(pool, "greedy", 300)
    ad = pool.wait_status(greedy, HELD)
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (34, 102)
    assert "all jobs together may use 640 MiB" in ad["HoldReason"]
    assert "it has no request_memory" in ad["HoldReason"]
    pool.write("done")
    for job in (honest, small):
        [ad] = pool.wait_gone(job)
        assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 1)


def test_the_command_in_the_hold_reason_gives_the_job_a_request(pool):
    pool.configure("MEMORY = 128")
    job = start(pool, "greedy", 150)
    command = pool.wait_status(job, HELD)["HoldReason"].partition("To give it more: ")[2]
    pool.run("sh", "-c", command)
    request, is_default = pool.run(
        "condor_q", "-af", "RequestMemory", "DefaultRequestMemory"
    ).split()
    assert int(request) > 150 and is_default != "true"


def test_with_the_policy_none_there_is_no_total(pool):
    pool.configure("MEMORY = 128\nCGROUP_MEMORY_LIMIT_POLICY = none")
    job = start(pool, "greedy", 150)
    until(lambda: pool.ads("condor_q")[0].get("ResidentSetSize", 0) > 150 << 10)
    pool.write("done")
    assert pool.wait_gone(job)[0]["ExitCode"] == 0


@pytest.fixture
def small_base():
    """A cgroup of version 1 with 100 MiB."""
    own = directories_of(".").get("memory", "")
    need(os.access(own, os.W_OK), "there is no memory cgroup of version 1 to write in")
    directory = Path(own, f"kuntur-test-{os.getpid()}")
    directory.mkdir()
    (directory / "memory.limit_in_bytes").write_text(str(100 << 20))
    (directory / "memory.swappiness").write_text("0")
    yield os.path.relpath(directory, directories_of("")["memory"])
    remove_empty_cgroups(directory.name)


def test_a_job_that_is_killed_within_its_request_runs_again(small_base, pool):
    pool.configure(f"BASE_CGROUP = /{small_base}")
    pool.script("job.sh", f"mkdir $WORK/first || exit 0\n{hog(150, 'ready', 'never')}")
    job = pool.submit("executable = job.sh\nrequest_memory = 512\nlog = log\nqueue")
    [ad] = pool.wait_gone(job)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 2)
    assert "kept within its request" in pool.read("log")


@pytest.mark.parametrize("base", ["", "."])
def test_job_renice_increment_puts_the_owner_first(pool, base):
    if base:
        need(Groups(base, "").can_limit(str(pool.home)), "no cgroup can limit jobs here")
    else:
        need(Path("/proc/self/autogroup").exists(), "the kernel has no autogroups")
    pool.configure(f"JOB_RENICE_INCREMENT = 12\nBASE_CGROUP = {base}")
    pool.script("spin.sh", f"echo $$ > $WORK/pid; {SPIN}")
    pool.submit("executable = spin.sh\nqueue")
    job = int(until(lambda: (pool.work / "pid").exists() and pool.read("pid")))
    os.sched_setaffinity(job, {CORE})
    until(lambda: "nice 12" in Path(f"/proc/{job}/autogroup").read_text())
    with busy_owner() as owner:
        assert owners_lead(owner, job) > 4
