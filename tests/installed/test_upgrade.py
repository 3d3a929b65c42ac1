"""A pool that a released Kuntur filled is upgraded in place, and nothing is lost or repeated."""

import psutil
import pytest
from pools import Pool, until

RELEASES = ["577abb6", "696319a"]
# Each start of a job adds its name to the file `starts`.
JOB = """
echo "$1" >> "$WORK/starts"
[ -z "$2" ] || await "$2"
echo "$1 read $(cat data 2> /dev/null)"
"""
CHECKPOINTS = """
echo step >> state
[ $(wc -l < state) = 1 ] && { echo checkpointed >> "$WORK/starts"; exit 85; }
[ -e "$WORK/go" ] || { touch "$WORK/saved"; await never; }
"""


def submit(pool, name, *lines, awaits="", options=()):
    common = f"executable = job.sh\narguments = {name} {awaits}\noutput = {name}.out\nlog = log"
    return pool.submit("\n".join([common, *lines, "queue"]), *options)


def starts(pool):
    return sorted(pool.read("starts").split())


def fill(pool):
    """Returns the clusters by name."""
    pool.script("job.sh", JOB)
    pool.script("steps.sh", CHECKPOINTS)
    pool.write("data", "as submitted")
    travels = ("should_transfer_files = YES", "transfer_input_files = data")
    jobs = {
        "done": submit(pool, "done", '+Colour = "red"'),
        "held": submit(pool, "held", "hold = true"),
        "spooled_done": submit(pool, "spooled_done", *travels, options=["-spool"]),
        "spooled_held": submit(pool, "spooled_held", *travels, "hold = true", options=["-spool"]),
        "in_place": submit(pool, "in_place", awaits="go"),
        "travelling": submit(pool, "travelling", *travels, awaits="go"),
        "checkpointed": pool.submit(
            "executable = steps.sh\ncheckpoint_exit_code = 85\nshould_transfer_files = YES\nqueue"
        ),
    }
    pool.run("condor_qedit", jobs["held"], "Colour", '"blue"')
    pool.write(
        "node.sub", "executable = job.sh\narguments = $(JOB) $(wait)\noutput = $(JOB).out\nqueue"
    )
    nodes = "".join(f"JOB {name} node.sub\n" for name in ("first", "second", "third"))
    edges = "PARENT first CHILD second\nPARENT second CHILD third"
    pool.write("flow.dag", f'{nodes}VARS second wait="go"\n{edges}\n')
    pool.run("condor_submit_dag", "flow.dag")
    pool.wait_gone(jobs["done"])
    pool.wait_status(jobs["spooled_done"], 4)
    until(lambda: {"in_place", "travelling", "second"} <= {*starts(pool)}, "the long jobs to start")
    until((pool.work / "saved").exists)
    pool.run("condor_hold", jobs["checkpointed"])
    until(lambda: pool.ads("condor_q", jobs["checkpointed"])[0].get("LastVacateTime"))
    return jobs


def record(pool, job):
    [ad] = pool.ads("condor_history", job)
    return ad | {"ServerTime": None}


def colour(pool, command, job):
    return pool.run(command, job, "-af", "Colour").strip()


@pytest.mark.timeout(400)
@pytest.mark.parametrize("restarts", ["at once", "after a reboot"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_full_pool_is_upgraded_in_place(new_installation, tmp_path, request, release, restarts):
    installation = new_installation()
    installation.install_commit(release)
    pool = installation.serve(Pool(tmp_path, "NUM_CPUS = 8\nMEMORY = 8192\n"))
    request.addfinalizer(pool.close)
    jobs = fill(pool)
    old_runner, interrupted = psutil.Process(pool.daemons()["runner"]), []
    history = record(pool, jobs["done"])
    if restarts == "after a reboot":
        pool.run("kuntur", "down", "-fast")
        interrupted = ["in_place", "travelling", "second"]
    pool.write("data", "changed")

    installation.install_checkout()
    pool.run("kuntur", "up", "-restart")

    pool.script("parent.sh", "echo $PPID")
    pool.wait_gone(pool.submit("executable = parent.sh\noutput = parent\nqueue"))
    assert int(pool.read("parent")) != old_runner.pid
    assert old_runner.is_running() == (not interrupted)
    assert record(pool, jobs["done"]) == history
    assert (
        colour(pool, "condor_history", jobs["done"]),
        colour(pool, "condor_q", jobs["held"]),
    ) == ("red", "blue")
    until(lambda: all(starts(pool).count(name) == 2 for name in interrupted))
    pool.write("go")
    pool.run("condor_release", "-all")
    pool.run("condor_wait", "log")
    pool.run("condor_wait", "flow.dag.dagman.log")
    pool.wait_gone(jobs["checkpointed"])
    pool.run("condor_transfer_data", jobs["spooled_done"], jobs["spooled_held"])

    names = [*jobs, "first", "second", "third"]
    assert starts(pool) == sorted(names + interrupted)
    assert pool.read("state") == "step\n" * 2
    for name in ("spooled_done", "spooled_held", "done", "first"):
        assert pool.read(f"{name}.out") == f"{name} read as submitted\n"
    for name in ("held", "in_place", "second", "third"):
        assert pool.read(f"{name}.out") == f"{name} read changed\n"
    assert (
        pool.read("travelling.out")
        == f"travelling read {'changed' if interrupted else 'as submitted'}\n"
    )
    ends = sorted(cluster for code, cluster, _ in pool.events("log") if code == 5)
    assert ends == sorted(cluster for name, cluster in jobs.items() if name != "checkpointed")
    assert "return value 0" in pool.read("flow.dag.dagman.log")
    until(
        lambda: not old_runner.is_running() or old_runner.status() == "zombie",
        "the old runner to end",
    )
