"""The counts of a cluster, as condor_watch_q reads them."""

from kuntur.scheduler.actions import job_actions


def test_a_dag_that_has_left_the_queue_since_the_last_commit_still_has_its_nodes(world):
    world.submit("hold = true\n+DAG_NodesTotal = 3\n+DAG_NodesDone = 2\nqueue")
    engine = world.manager.engine

    async def committed_and_then_removed():
        del engine.committed
        await engine.committed()
        job_actions.remove(engine.state, engine.state.clusters[1].jobs[0], "by a user")

    engine.committed = committed_and_then_removed
    [tally] = world.call("tallies", {"ids": ["1"]})["clusters"]
    assert tally["nodes"] == {"succeeded": 2, "failed": 0, "total": 3}
