"""A real pool beside real Slurm, run by an ordinary account where that can reach this Python."""

import json
import shutil
import tempfile
from pathlib import Path

import pytest
import slurm
from pools import NO_RUNTIMES, until

from kuntur.launch.shared import python_problem

JOB = """
executable = job.sh
arguments = $(Cluster).$(Process)
output = out.$(Cluster).$(Process)
log = jobs.log
request_memory = 128
"""


class Site(slurm.SlurmPool):
    """The head node runs no jobs itself."""

    def __init__(self, root, cluster):
        super().__init__(root, cluster, "NUM_CPUS = 0\n")
        self.root, self.logs = root, root / "slurm" / "main"
        self.env["HOME"] = str(root)
        if not python_problem():
            self.become = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
            for folder in (root, self.work):
                shutil.chown(folder, "nobody")
        self.write("worker.conf", NO_RUNTIMES)
        self.script("job.sh", 'grep "^Machine =" "$_CONDOR_MACHINE_AD"; await "go.${1%.*}"')

    def borrow(self, *options):
        usual = "-folder", self.logs.parent, "-config", "worker.conf", "-interval", "0.5s"
        said = self.run("kuntur", "slurm", "start", "main", *usual, "-cpus", 2, *options)
        return int(said.split()[1])

    def story(self, name="provisioner"):
        return (self.logs / f"{name}.log").read_text()

    def homes(self):
        """Of the allocations that run now. Other clusters share /tmp, and have the same ids."""
        variables = (one.info["environ"] or {} for one in self.processes("/tmp/kuntur-"))
        named = {one.get("KUNTUR_HOME", "") for one in variables}
        return [Path(path) for path in named if path.startswith("/tmp/kuntur-")]

    def asked(self):
        lines = self.story().splitlines()
        return [int(line.split()[-1]) for line in lines if "asked for allocation" in line]

    def started(self, cluster, count):
        until(
            lambda: sum(e[:2] == (1, cluster) for e in self.events("jobs.log")) >= count, "starts"
        )

    def ended(self, cluster, count):
        until(lambda: sum(e[:2] == (5, cluster) for e in self.events("jobs.log")) == count, "ends")

    def stopped(self):
        until(lambda: self.story().endswith("stopped\n"), "the provisioner to stop")
        until(lambda: "Nothing is borrowed" in self.run("kuntur", "slurm", "status"))


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory() as folder, slurm.cluster() as inside:
        site = Site(Path(folder), inside)
        site.run("kuntur", "init", "-personal", "-address", "127.0.0.1")
        site.run("kuntur", "up")
        yield site
        site.close()


@pytest.fixture
def site(cluster):
    shutil.rmtree(cluster.logs, ignore_errors=True)
    yield cluster
    cluster.attempt("condor_rm", "-all")
    until(lambda: not cluster.allocations() and not cluster.ads("condor_q"), "all to end")
    assert not (cluster.logs / "provisioner.err").exists() or not cluster.read(
        cluster.logs / "provisioner.err"
    )


def test_allocations_come_while_jobs_wait_survive_a_restart_and_go_when_idle(site):
    site.borrow("-max", 2, "-memory", "1G", "-idle", "3s")
    unsuited = site.submit(JOB + "request_cpus = 3\nqueue")
    site.write("job.sub", JOB + "queue 6")
    assert site.attempt("condor_submit", "job.sub").stderr == ""
    jobs = unsuited + 1
    site.started(jobs, 4)
    first = site.allocations()
    assert list(first.values()) == ["RUNNING", "RUNNING"]
    slots = site.ads("condor_status", "-constraint", "SlurmJobId > 0 && PartitionableSlot")
    sizes = {ad["Machine"]: (ad["TotalCpus"], ad["TotalMemory"]) for ad in slots}
    assert sizes == {f"job{id}.main.slurm": (2, 1024) for id in first}
    assert "partition main would suit it" in site.run("kuntur", "why", f"{jobs}.5")
    assert "partition main" not in site.attempt("kuntur", "why", unsuited).stdout

    secret = json.loads((site.logs / "invite").read_text())["code"].partition(".")[2]
    assert (site.logs / "invite").stat().st_mode & 0o777 == 0o600
    assert not site.processes(secret)
    shown = [site.run("condor_q", "-long"), site.run("condor_status", "-long")]
    shown += [site.slurm("scontrol", "write", "batch_script", id, "-") for id in first]
    shown += [path.read_text() for path in site.root.rglob("*.log")]
    assert not [text for text in shown if secret in text]

    homes = site.homes()
    assert len(homes) == len(first)
    [provisioner] = site.processes("kuntur.provision")
    provisioner.kill()
    until(lambda: site.story().count("started as job") == 2, "its second life")
    site.write(f"go.{jobs}")
    site.ended(jobs, 6)
    assert site.read(f"out.{jobs}.5").startswith('Machine = "job')
    until(lambda: not site.allocations(), "idle allocations to end")
    assert site.asked() == sorted(first)
    assert {site.allocations("--states=all")[id] for id in first} == {"COMPLETED"}
    until(lambda: "slurm" not in site.run("kuntur", "members"), "the pool to forget them")
    assert "slurm" not in site.run("condor_status")
    assert not any(home.exists() for home in homes)
    site.run("kuntur", "slurm", "stop")
    site.stopped()
    assert not (site.logs / "invite").exists()


def test_an_allocation_drains_and_evicts_before_slurm_would_kill_it(site):
    site.borrow("-max", 1, "-time", "1m", "-drain", "36s")
    too_long = site.submit(JOB + "allowed_job_duration = 3600\nqueue")
    job = site.submit(JOB + "queue")
    site.started(job, 1)
    [first] = site.asked()
    until(lambda: "draining: its time" in site.story(first), "the drain")
    until(lambda: "Drained" in site.run("condor_status"))
    late = site.submit(JOB + "queue")
    site.write(f"go.{late}")
    site.ended(late, 1)
    assert site.read(f"out.{late}.0") == f'Machine = "job{first + 1}.main.slurm"\n'
    assert site.allocations("--states=all")[first] == "COMPLETED"
    site.started(job, 2)
    assert (1, too_long, 0) not in site.events("jobs.log")

    site.run("kuntur", "slurm", "stop", "-fast")
    site.stopped()
    assert not site.allocations()
    assert site.events("jobs.log").count((4, job, 0)) == 2
    assert "slurm" not in site.run("kuntur", "members")


def test_failures_are_reported_and_retried_until_the_fault_is_mended(site):
    site.write("worker.conf", NO_RUNTIMES + "EXECUTE = /proc/nowhere\n")
    site.borrow("-max", 3)
    job = site.submit(JOB + "queue")
    until(lambda: site.story().count("ended as FAILED") >= 2, "two failures")
    cause = "cannot keep scratch directories in /proc/nowhere"
    assert cause in site.run("kuntur", "slurm", "status")
    until(lambda: cause in site.run("kuntur", "why", job))
    assert cause in site.run("kuntur", "doctor")

    site.write("worker.conf", NO_RUNTIMES)
    site.started(job, 1)
    until(lambda: site.run("kuntur", "slurm", "status").split()[-1] == "ok")

    # Its lease is 40 minutes, so the job runs again only because Slurm's word is taken.
    [id] = site.allocations()
    [pilot] = site.processes("kuntur.launch.pilot")
    [home] = site.homes()
    pilot.kill()
    site.started(job, 2)
    assert f"Allocation {id} ended as" in site.story()
    until(lambda: not site.processes(f"/kuntur-{id}-"), "its daemons to be swept up")
    assert not home.exists()


def test_pending_allocations_are_withdrawn_when_their_jobs_go(site):
    site.borrow("-max", 5, "-sbatch", "--begin=now+1hour")
    job = site.submit(JOB + "queue 5")
    until(lambda: "waiting for Slurm (BeginTime)" in site.run("kuntur", "slurm", "status"))
    assert list(site.allocations().values()) == ["PENDING"] * 3
    again = site.attempt("kuntur", "slurm", "start", "main", "-max", 1)
    assert "main is there already" in again.stderr
    site.run("condor_rm", job)
    until(lambda: not site.allocations(), "their withdrawal")
    until(lambda: site.run("kuntur", "slurm", "status").split()[-1] == "ok")
    assert "ERROR" not in site.story()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("mian -max 1", "no partition mian\n  fix: name one of main"),
        ("main", "-max N"),
        ("main -max 1 -cpus 99", "node configuration is not available"),
        ("main -max 1 -memory lots", "not an amount of memory"),
        ("main -max 1 -sbatch --array=1-9", "leave out --array"),
        ("main -max 1 -config absent.conf", "absent.conf"),
    ],
)
def test_what_cannot_work_is_refused_at_once(cluster, options, said):
    done = cluster.attempt("kuntur", "slurm", "start", *options.split())
    assert done.returncode == 1
    assert said in done.stderr
    assert "Traceback" not in done.stderr
