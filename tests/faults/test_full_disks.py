"""Really full file systems, in namespaces that end with the test."""

import contextlib
import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from campus import Namespaces
from pools import Pool, need, until

SUBMITTED, EXECUTING, EVICTED, TERMINATED, NOTE, HELD, RELEASED = 0, 1, 4, 5, 8, 12, 13
JOB = "executable = job.sh\narguments = $(Process)\nlog = log\n"
CARRIED = f"{JOB}should_transfer_files = YES\n"
IN_PLACE = "should_transfer_files = NO\n"
NOTES_RUN = 'echo $1 >> "$WORK/runs"; '


class Disk:
    """`path` is for the pool, and `here` the same directory for the test."""

    def __init__(self, spaces, path):
        path.mkdir()
        spaces.sh(f"mount -t tmpfs -o size=48m,nr_inodes=500 none {path}")
        self.path, self.here = path, Path(f"/proc/{spaces.first.pid}/root{path}")

    def fill(self, inodes=False):
        (filler := self.here / "filler").mkdir(exist_ok=True)
        with pytest.raises(OSError) as full, open(filler / "bytes", "ab", buffering=0) as file:
            for number in itertools.count():
                (filler / str(number)).touch() if inodes else file.write(bytes(1 << 20))
        assert full.value.errno == errno.ENOSPC

    def clear(self):
        shutil.rmtree(self.here / "filler", ignore_errors=True)


class SmallPool(Pool):
    def __init__(self, root, spaces):
        super().__init__(root)
        self.spaces = spaces
        self.store, self.scratch = Disk(spaces, self.home), Disk(spaces, root / "scratch")
        self.results = Disk(spaces, self.work / "small")

    def attempt(self, *command, **options):
        return super().attempt(*self.spaces.enter, f"--wdns={self.work}", *command, **options)

    def kill(self, role):
        (self.store.here / "run" / "wanted").unlink(missing_ok=True)
        self.spaces.sh(f"kill -9 {(pid := self.daemons()[role])}")
        until(lambda: self.daemons().get(role) != pid, f"the {role} to die")

    def story(self, job, proc=0):
        codes = (code for code, *id in self.events("log") if id == [job, proc])
        return [code for code in codes if code not in (6, 40)]

    def close(self):
        for disk in (self.store, self.scratch, self.results):
            disk.clear()
        self.run("kuntur", "down", "-fast")
        for log in self.store.here.glob("log/*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture
def pool(tmp_path):
    need(os.geteuid() == 0, "mounting needs root")
    with contextlib.ExitStack() as stack:
        pool = SmallPool(tmp_path, Namespaces(stack))
        stack.callback(pool.close)
        yield pool


def own_scratch(pool):
    pool.configure(f"EXECUTE = {pool.scratch.path}")


def use_up_the_reserve(pool):
    """Returns the clusters that were acknowledged meanwhile, and the first refusal."""
    pool.write("large.sub", f'executable = /bin/true\nhold = true\n+A = "{"x" * 900_000}"\nqueue')
    clusters = []
    while not (done := pool.attempt("condor_submit", "-terse", "large.sub")).returncode:
        clusters.append(done.stdout.split(".")[0])
    for size in (1 << 16, 1 << 13, 1):
        while not pool.attempt(
            "condor_qedit", clusters[0], "B", f'"{os.urandom(size // 3).hex()}"'
        ).returncode:
            pass
    return clusters, done.stderr


def test_a_full_store_refuses_clearly_keeps_what_it_took_and_mends(pool):
    own_scratch(pool)
    pool.script("job.sh", f"{NOTES_RUN}await go; echo $1")
    job = pool.submit(f"{CARRIED}output = out.$(Process)\nqueue 2\n{IN_PLACE}queue 4")
    until(lambda: len(pool.read("runs").split()) == 4, "the slots to fill")
    daemons = pool.daemons()
    pool.store.fill()
    taken, refusal = use_up_the_reserve(pool)
    assert "disk is full" in refusal and str(pool.home) in refusal and "fix:" in refusal
    pool.write("go")
    until(lambda: "disk is full" in pool.attempt("condor_q").stderr, "the news to be refused")
    pool.store.clear()
    pool.run("condor_wait", "log")
    assert pool.run("condor_q", "-af", "ClusterId").split() == taken
    assert sorted(pool.read("runs").split()) == list("012345")
    for proc in range(6):
        story = [code for code in pool.story(job, proc) if code != NOTE]
        assert (story, pool.read(f"out.{proc}")) == ([0, EXECUTING, TERMINATED], f"{proc}\n")
    assert pool.daemons() == daemons
    for role in daemons:  # What a daemon could not log has come later, and whole.
        lines = (pool.store.here / f"log/{role}.log").read_text().splitlines()
        said = " ".join(json.loads(line)["message"] for line in lines)
        assert role != "manager" or "disk is full" in said


def test_a_job_outlives_its_lease_while_the_store_is_full(pool):
    pool.configure("JOB_DEFAULT_LEASE_DURATION = 6")
    pool.script("job.sh", f'{NOTES_RUN}await go.$1; [ $1 = 0 ] || sleep 10; touch "$WORK/done.$1"')
    job = pool.submit(f"{JOB}queue 2")
    until(lambda: len(pool.read("runs").split()) == 2, "the jobs to start")
    pool.store.fill()
    use_up_the_reserve(pool)
    pool.write("go.0")  # From now on, the manager has news that it cannot commit.
    pool.write("go.1")
    until((pool.work / "done.1").exists, "the long job to end")
    pool.store.clear()
    pool.run("condor_wait", "log")
    assert pool.story(job, 1) == [SUBMITTED, EXECUTING, TERMINATED]


def test_the_job_that_fills_a_personal_pools_disk_can_be_removed(pool):
    pool.script("job.sh", 'cat /dev/zero > flood; touch "$WORK/full"; await never')
    job = pool.submit(f"{CARRIED}output = out\nqueue")
    until((pool.work / "full").exists)
    pool.script("quick.sh", "true")
    other = pool.submit("executable = quick.sh\nlog = log\nqueue")
    until(lambda: "disk is full" in pool.run("kuntur", "why", other), "the reason")
    pool.run("condor_rm", job)
    assert pool.wait_gone(other)[0]["ExitCode"] == 0


@pytest.mark.parametrize("inodes", [False, True])
def test_jobs_wait_unheld_while_the_scratch_disk_is_full(pool, inodes):
    own_scratch(pool)
    pool.run("kuntur", "up")
    pool.scratch.fill(inodes)
    pool.script("job.sh", NOTES_RUN)
    job = pool.submit(f"{CARRIED}queue 20")
    local = pool.submit(f"{JOB}universe = local\narguments = 20\nqueue")
    reason = "No space left on device. It waits for a machine with free disk space."
    until(lambda: reason in pool.read("log"))
    for waiting in (f"{job}.19", local):
        why = " ".join(pool.run("kuntur", "why", waiting).split())
        assert "disk is full" in why and str(pool.scratch.path) in why
    pool.scratch.clear()
    pool.run("condor_wait", "log")
    assert sorted(map(int, pool.read("runs").split())) == list(range(21))
    codes = [code for code, *_ in pool.events("log")]
    assert HELD not in codes and codes.count(EVICTED) <= 5


def test_an_agent_that_starts_on_a_full_disk_offers_the_room_that_is_made(pool):
    own_scratch(pool)
    pool.scratch.fill()
    pool.script("job.sh", "true")
    job = pool.submit(f"{CARRIED}request_disk = 20MB\nqueue")
    pool.scratch.clear()
    assert pool.wait_gone(job)[0]["ExitCode"] == 0


def test_no_run_starts_that_the_agent_cannot_note(pool):
    own_scratch(pool)
    pool.run("kuntur", "up")
    pool.store.fill(inodes=True)
    pool.script("job.sh", NOTES_RUN)
    job = pool.submit(f"{JOB}queue")
    until(lambda: "disk is full" in pool.run("kuntur", "why", job), "the reason")
    pool.store.clear()
    pool.run("condor_wait", "log")
    assert pool.read("runs") == "0\n"


def test_a_job_whose_input_does_not_fit_is_held_until_it_does(pool):
    own_scratch(pool)
    pool.run("kuntur", "up")
    pool.write("input", bytes(20 << 20))
    (other := pool.scratch.here / "other").write_bytes(bytes(40 << 20))
    pool.script("job.sh", NOTES_RUN)
    job = pool.submit(f"{CARRIED}transfer_input_files = input\nqueue")
    assert "No space left" in pool.wait_status(job, 5)["HoldReason"]
    other.unlink()
    pool.run("condor_wait", "log")
    assert pool.read("runs") == "0\n"


def test_results_wait_on_the_machine_for_room_in_the_spool(pool):
    own_scratch(pool)
    pool.script("job.sh", f"{NOTES_RUN}await go; seq 100000 > result.$1")
    job = pool.submit(f"{CARRIED}queue 2")
    until(lambda: len(pool.read("runs").split()) == 2, "the jobs to start")
    (pool.store.here / "spool/incoming").rmdir()
    (pool.store.here / "spool/staged").rmdir()
    spool = "mount -t tmpfs -o size=64k none spool.new; mkdir spool.new/incoming spool.new/staged"
    links = "ln -s ../spool.new/incoming ../spool.new/staged spool"
    pool.spaces.sh(f"cd {pool.home}; mkdir spool.new; {spool}; {links}")
    pool.write("go")
    until(
        lambda: (
            pool.read("log").count("No space left on device. The job waits for free space.") == 2
        )
    )
    pool.run("condor_rm", f"{job}.1")
    assert pool.wait_gone(f"{job}.1")[0]["JobStatus"] == 3
    pool.spaces.sh(f"mount -o remount,size=8m {pool.home}/spool.new")
    pool.run("condor_wait", "log")
    assert pool.read("result.0").split() == [str(n + 1) for n in range(100_000)]
    assert pool.story(job) == [SUBMITTED, EXECUTING, NOTE, TERMINATED]


def test_a_log_on_a_full_disk_gets_each_event_once_when_there_is_room(pool):
    pool.script("job.sh", "true")
    pool.write("job.sub", f"{JOB}log = small/log\nqueue 200")
    (pool.results.here / "log").write_text("\n")  # Its page has room for a torn event.
    pool.results.fill()
    done = pool.attempt("condor_submit", "-terse", "job.sub")
    assert f"event log {pool.work}/small/log: No space left on device" in done.stderr
    pool.wait_gone(job := int(done.stdout.split(".")[0]))
    pool.kill("courier")
    pool.results.clear()
    pool.run("condor_wait", "small/log")
    pool.write("log", text := (pool.results.here / "log").read_bytes())
    assert [pool.story(job, proc) for proc in range(200)] == [[0, EXECUTING, TERMINATED]] * 200
    assert text.count(b"\n...\n") == len(pool.events("log"))


def test_results_for_a_full_disk_are_delivered_when_there_is_room(pool):
    pool.results.fill()
    pool.script("job.sh", f"{NOTES_RUN}echo 42")
    job = pool.submit(f"{CARRIED}output = small/out\nqueue")
    reason = pool.wait_status(job, 5)["HoldReason"]
    assert f"{pool.work}/small/out: No space left on device" in reason
    pool.kill("manager")
    pool.run("kuntur", "up")
    pool.results.clear()
    pool.run("condor_wait", "log")
    assert ((pool.results.here / "out").read_text(), pool.read("runs")) == ("42\n", "0\n")
    assert pool.story(job) == [SUBMITTED, EXECUTING, HELD, RELEASED, TERMINATED]


def test_the_log_warns_of_output_that_a_full_disk_cut_short(pool):
    pool.results.fill()
    pool.script("job.sh", "echo 42; true")
    pool.submit(f"{JOB}{IN_PLACE}output = small/out\nqueue")
    pool.run("condor_wait", "log")
    assert f"The disk of {pool.work}/small/out is full, so the job's output" in pool.read("log")


def test_a_pool_that_cannot_start_on_a_full_disk_says_so_and_starts_later(pool):
    job = pool.submit("executable = /bin/true\nhold = true\nqueue")
    pool.run("kuntur", "down")
    pool.store.fill()
    said = pool.attempt("condor_q").stderr
    assert f"the disk of {pool.home} is full" in said and "fix:" in said
    pool.store.clear()
    assert pool.run("condor_q", "-af", "ClusterId") == f"{job}\n"


def test_a_courier_that_dies_on_a_full_disk_is_back_when_there_is_room(pool):
    own_scratch(pool)
    pool.script("job.sh", f"{NOTES_RUN}await go")
    job = pool.submit(f"{JOB}queue")
    until(lambda: pool.read("runs"))
    pool.store.fill()
    pool.store.fill(inodes=True)
    pool.kill("courier")
    pool.write("go")
    pool.wait_gone(job)
    pool.store.clear()
    pool.run("condor_wait", "log")
    assert pool.story(job) == [SUBMITTED, EXECUTING, TERMINATED]
