"""A removed job takes others with it, as a DAG does its nodes.

That happens as the job leaves the queue, so that a DAG which is running can tidy up by itself.
"""

from kuntur.classad import evaluate, is_true, parse
from kuntur.errors import KunturError
from kuntur.scheduler import control
from kuntur.scheduler.jobs import Job, string
from kuntur.scheduler.state import State


def remove(state: State, leader: Job) -> None:
    """Remove the owner's clusters that meet the job's OtherJobRemoveRequirements."""
    try:
        condition = parse(string(leader, "otherjobremoverequirements"), old=True)
    except KunturError:
        return
    for cluster in list(state.clusters.values()):
        is_owners = cluster.owner == leader.cluster.owner
        if is_owners and is_true(evaluate(condition, cluster.templates[0], now=state.now)):
            cluster.record.closed = True
            state.save_cluster(cluster)
            for job in list(cluster.jobs.values()):
                control.remove(state, job, f"removed along with job {leader!r}")
