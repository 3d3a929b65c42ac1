"""Operations on whole clusters and job sets."""

from functools import partial

from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine
from kuntur.model import api, batches
from kuntur.model.identity import Caller
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.requests import clusters
from kuntur.scheduler.selection import Selector, parse_id


def find_cluster(engine: Engine, id: int) -> Cluster | None:
    """Find a cluster in the queue or in history. For history, wait for a commit first."""
    if id in engine.state.clusters:
        return engine.state.clusters[id]
    stored = engine.store.cluster(id)
    return Cluster(*stored) if stored else None


def find_job(engine: Engine, cluster: Cluster, proc: int) -> Job | None:
    if proc in cluster.jobs:
        return cluster.jobs[proc]
    rows = engine.store.finished_jobs([(cluster.id, proc)])
    return cluster.restore(rows[0][1]) if rows else None


async def tallies(engine: Engine, caller: Caller, select: api.Selection) -> batches.Tallies:
    """Count the jobs of each selected cluster by status and outcome."""
    await engine.committed()
    selector = Selector(select, caller, engine.state.now)
    ids = sorted({one.id for one in selector.clusters(engine.state)} | selector.whole)
    found = []
    async for id in engine.paced(ids):
        if (cluster := find_cluster(engine, id)) and selector.names_all_of(cluster):
            if cluster.templates[0].lookup("dag_nodestotal") and not find_job(engine, cluster, 0):
                await engine.committed()  # It has left the queue, and is not in history yet.
            found.append(clusters.tally(cluster, partial(find_job, engine)))
    return {"clusters": found}


async def job_sets(engine: Engine, caller: Caller, select: api.Selection) -> batches.JobSets:
    """Count the jobs of each selected job set, including those that have left the queue."""
    return await engine.run(clusters.job_sets(engine.state, caller, select))


async def forget_job_set(engine: Engine, caller: Caller, request: api.Named) -> api.Nothing:
    """Drop the totals of one of the caller's sets."""
    clusters.forget_job_set(engine.state, caller.name, request["name"])
    return {}


async def original(engine: Engine, caller: Caller, request: batches.ClusterId) -> batches.Original:
    """Return one of the caller's clusters as it was submitted, for `kuntur rerun`."""
    await engine.committed()
    stored = engine.store.cluster(parse_id(str(request["cluster"]))[0])
    if not stored or stored[0].owner != caller.name:
        raise KunturError(f"you have no cluster {request['cluster']}", "see condor_history")
    return clusters.original(*stored)
