"""A DAG that is killed, held or cut off from its pool runs each node once."""

import os
import random
import re
import signal
from contextlib import suppress

import msgspec
from pools import until

from kuntur.dag import journal
from kuntur.dag.progress import Phase, Progress

CHAIN = "JOB a node.sub\nJOB b node.sub\nJOB c node.sub\nPARENT a CHILD b\nPARENT b CHILD c\n"


def processes(user):
    return [int(pid) for pid in re.findall(r"as process (\d+)", user.read("flow.dag.dagman.out"))]


def hold_in_b(user):
    user.prepare(CHAIN, "[ $1 != b ] || await go")
    job = user.submit_dag("flow.dag")
    user.wait_trace("b")
    user.run("condor_hold", job)
    until(lambda: (12, job, 0) in user.events("flow.dag.dagman.log"))
    return job


def test_kills_at_random_moments_double_no_node(user):
    names, chance = [f"n{n}" for n in range(60)], random.Random(7)
    lines = [f"JOB {name} node.sub" for name in names]
    lines += [f"PARENT {a} CHILD {b}" for a, b in zip(names, names[3:], strict=False)]
    user.prepare("\n".join(lines), "[ $1 != n59 ] || await go")
    job = user.submit_dag("flow.dag")
    for kills in range(6):
        goal = 9 * kills + chance.randrange(9)
        until(lambda: len(processes(user)) > kills and len(user.trace()) >= goal)  # noqa: B023
        with suppress(ProcessLookupError):
            os.kill(processes(user)[-1], signal.SIGKILL)
    user.write("go")
    own = user.finish(job)
    assert (own["ExitCode"], own["NumJobStarts"]) == (0, 7)
    assert sorted(user.trace()) == sorted(names)


def test_a_stored_cluster_that_never_reached_the_pool_is_submitted_under_its_id(user):
    from kuntur.client.pool import Pool
    from kuntur.host.home import Home

    job = hold_in_b(user)
    user.write("go")
    user.run("condor_wait", "flow.dag.nodes.log")
    cluster = Pool(Home(str(user.home))).reserve()
    nodes = [Progress("b", Phase.DONE), Progress("c", Phase.QUEUED, cluster=cluster, jobs=1)]
    with (user.work / "flow.dag.journal").open("ab") as file:
        file.write(msgspec.json.encode(journal.Entry(0, nodes)) + b'\n{"time":1,"nod')
    user.run("condor_release", job)
    assert user.finish(job)["ExitCode"] == 0
    assert user.trace() == ["a", "b", "c"]
    assert user.wait_gone(cluster)[0]["DAGNodeName"] == "c"


def test_a_lost_event_log_is_made_up_for_from_history(user):
    job = hold_in_b(user)
    assert "is held" in user.run("htcondor", "dag", "status", job)
    user.write("go")
    user.run("condor_wait", "flow.dag.nodes.log")
    (user.work / "flow.dag.nodes.log").unlink()
    user.run("condor_release", job)
    assert user.finish(job)["ExitCode"] == 0
    assert user.trace() == ["a", "b", "c"]


def test_removing_a_held_dag_removes_its_nodes_and_a_new_run_takes_over(user):
    job = hold_in_b(user)
    user.run("condor_rm", job)
    until(lambda: not user.run("condor_q", "-af", "ClusterId"))
    assert "left the queue unfinished" in user.run("htcondor", "dag", "status", "flow.dag")
    user.write("go")
    assert user.run_dag() == 0
    assert user.trace() == ["a", "b", "b", "c"]


def test_a_dag_outlasts_its_manager_and_a_restart_of_the_pool(user):
    user.prepare(CHAIN, "await go.$1")
    job = user.submit_dag("flow.dag")
    user.wait_trace("a")
    user.kill("manager")
    user.write("go.a")
    user.run("kuntur", "up")
    user.wait_trace("b")
    assert len(processes(user)) == 1
    user.run("kuntur", "down", "-fast")
    user.write("go.b")
    user.write("go.c")
    user.run("kuntur", "up")
    assert user.finish(job)["ExitCode"] == 0
    nodes = user.run("condor_history", "-const", f"DAGManJobId == {job}", "-af", "DAGNodeName")
    assert nodes.split() == ["c", "b", "a"]
