"""Nodes as real processes, and Open MPI on one machine and across two."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from campus import Campus
from pools import Pool, need_program, until

EXAMPLE = Path(__file__).parents[2] / "examples/mpi"
PI = "pi is 3.141592654"


@pytest.fixture(scope="module")
def pi(tmp_path_factory):
    need_program("mpicc")
    path = tmp_path_factory.mktemp("mpi") / "pi"
    subprocess.run(["mpicc", EXAMPLE / "pi.c", "-o", path], check=True)
    return path


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("parallel"))
    yield pool
    pool.close()


def test_nodes_have_their_numbers_files_and_events_and_reach_each_other(pool):
    body = """
        echo "$1 $_CONDOR_PROCNO of $_CONDOR_NPROCS, $(cat in.$1)"
        echo "$1" > made.$1; echo "$1" > same
        [ "$1" = 0 ] || { await over; exit 5; }
        echo piped | kuntur rsh 1 'cat; echo $_CONDOR_PROCNO; exit 4'; echo "status $?"
        kuntur rsh 2 true 2>&1
        touch "$WORK/over"; exit 3
    """
    pool.script("node.sh", body)
    pool.write("in.0", "zero")
    pool.write("in.1", "one")
    job = pool.submit("""
        universe = parallel
        executable = node.sh
        arguments = $(Node)
        should_transfer_files = yes
        transfer_input_files = in.$(Node)
        output = out.$(Node)
        log = nodes.log
        machine_count = 2
        +ParallelShutdownPolicy = "WAIT_FOR_ALL"
        queue
    """)
    pool.run("condor_wait", "nodes.log")
    assert pool.read("out.0").startswith("0 0 of 2, zero\npiped\n1\nstatus 4\nERROR: name a node")
    assert pool.read("out.1") == "1 1 of 2, one\n"
    assert [pool.read(name) for name in ("made.0", "made.1", "same")] == ["0\n", "1\n", "0\n"]
    assert pool.read(f"same.{job}.0.1") == "1\n"
    assert [ad["ExitCode"] for ad in pool.wait_gone(job)] == [3]
    log = pool.read("nodes.log")
    assert re.search(r"^014 \(\d+\.000\.001\) .* Node 1 executing on host: <", log, re.M)
    assert re.search(r"^001 .* Job executing on host: MPI_job\n\.\.\.$", log, re.M)
    assert re.search(r"^015 \(\d+\.000\.001\) .* Node 1 terminated.\n.*value 5\)", log, re.M)


def test_usage_compares_the_request_with_one_node(pool):
    job = pool.submit("""
        universe = parallel
        executable = /bin/true
        machine_count = 2
        leave_in_queue = true
        queue
    """)
    pool.wait_status(job, 4)
    for name, seconds in (
        ("RemoteUserCpu", 180),
        ("RemoteSysCpu", 0),
        ("LastRemoteWallClockTime", 100),
    ):
        pool.run("condor_qedit", job, name, seconds)
    [batch] = json.loads(pool.run("kuntur", "usage", job, "-json"))
    assert batch["request_cpus"] == {"asked": 1, "used": 0.9, "suggested": None}


def test_a_job_without_a_slot_is_told_that_it_has_no_nodes(pool):
    lines = "universe = local\nwantParallelScheduling = true\nmachine_count = 2"
    pool.write("job.sub", f"executable = /bin/true\n{lines}\nqueue")
    assert "takes no slot" in pool.attempt("condor_submit", "-dry-run", "ads", "job.sub").stderr


def test_two_nodes_of_an_mpi_job_share_a_machine(pool, pi):
    shutil.copy(pi, pool.work)
    pool.run("condor_submit", EXAMPLE / "pi.sub")
    pool.run("condor_wait", "pi.log")
    assert PI in pool.read("pi.0.out"), pool.read("pi.0.err") + pool.read("pi.log")
    assert pool.read("pi.0.out").count("of 4 is on") == 4


@pytest.fixture(scope="module")
def campus(pi):
    with Campus() as campus:
        campus.found("head").login("alice").write("pi", pi.read_bytes()).chmod(0o755)
        campus.join("worker")
        yield campus
        campus.check_logs()


def test_mpirun_as_the_executable_of_a_plain_job(campus):
    alice = campus.hosts[0].login("alice")
    job = alice.submit("""
        executable = /usr/bin/mpirun
        # The machine may have fewer real cores than its slot.
        arguments = --oversubscribe -np 2 ./pi
        request_cpus = 2
        requirements = Machine == "worker"
        should_transfer_files = yes
        transfer_input_files = pi
        output = plain.out
        error = plain.err
        queue
    """)
    alice.wait_gone(job)
    assert PI in alice.read("plain.out"), alice.read("plain.err")


def test_mpi_across_two_hosts_outlives_the_manager_and_the_access_point(campus):
    head = campus.hosts[0]
    alice = head.login("alice")
    alice.script("rank.sh", 'touch "$WORK/rank.$OMPI_COMM_WORLD_RANK"; await go; exec ./pi')
    text = (EXAMPLE / "pi.sub").read_text().replace("./pi", "./rank.sh")
    job = alice.submit(text.replace("files = pi", "files = pi, rank.sh"))
    until(lambda: len(campus.notices("rank.*")) == 4 or "terminated" in alice.read("pi.log"))
    head.kill("manager")
    head.kill("access")
    head.kuntur("up")
    campus.post("go")
    alice.run("condor_wait", "pi.log")
    said = alice.read("pi.0.out")
    assert PI in said, alice.read("pi.0.err") + alice.read("pi.log")
    assert sorted(re.findall(r"is on (\w+)", said)) == ["head", "head", "worker", "worker"]
    [ad] = alice.wait_gone(job)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 1)
    assert alice.read("pi.log").count("Normal termination (return value 0)") == 3


def test_a_workflow_and_a_rerun_take_unlike_nodes_as_one_job(pool):
    pool.script("try.sh", 'echo "$1 $_CONDOR_NPROCS" >> "$WORK/tries"; [ -e "$WORK/mended" ]')
    text = """
        universe = parallel
        executable = try.sh
        log = tries.log
        +ParallelShutdownPolicy = "WAIT_FOR_ALL"
        machine_count = 1
        queue arguments in (first, second)
    """
    pool.wait_gone(job := pool.submit(text))
    pool.write("mended")
    pool.run("kuntur", "rerun", job)
    pool.run("condor_wait", "tries.log")
    pool.write("flow.dag", "JOB only job.sub\n")
    pool.run("condor_submit_dag", "flow.dag")
    assert [ad["ExitCode"] for ad in pool.wait_gone(job + 2)] == [0]
    assert sorted(pool.read("tries").splitlines()) == ["first 2"] * 3 + ["second 2"] * 3


def test_spooling_takes_each_nodes_input(pool):
    pool.write("part.0", "zero")
    pool.write("part.1", "one")
    text = "executable = /bin/cat\ninput = part.$(Node)\noutput = copy.$(Node)\nmachine_count = 2"
    job = pool.submit(f"universe = parallel\n{text}\nqueue", "-spool")
    pool.wait_status(job, 4)
    pool.run("condor_transfer_data", job)
    assert (pool.read("copy.0"), pool.read("copy.1")) == ("zero", "one")
