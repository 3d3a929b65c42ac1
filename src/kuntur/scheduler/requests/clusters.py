"""Counts of whole clusters and job sets, and the check of `run_after`."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator

from kuntur.classad.lookup import names, string, whole_number
from kuntur.errors import KunturError
from kuntur.model import api, batches
from kuntur.model.codes import Status
from kuntur.model.identity import Caller
from kuntur.model.parallel import job_count
from kuntur.model.records import ClusterRecord, Description
from kuntur.scheduler.actions import dependencies
from kuntur.scheduler.jobs.item_tables import whole_blocks
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.selection import Selector, parse_id
from kuntur.scheduler.state.state import State

ACTIVE = {s.value: s.name.lower() for s in Status if s not in (Status.COMPLETED, Status.REMOVED)}
NODE_COUNTS = {"succeeded": "dag_nodesdone", "failed": "dag_nodesfailed", "total": "dag_nodestotal"}
MAX_AWAITED = 1000

# These look in the queue, and then in history.
FindCluster = Callable[[int], Cluster | None]
FindJob = Callable[[Cluster, int], Job | None]


def _active(cluster: Cluster) -> dict[str, int]:
    """Count a cluster's unfinished jobs by status.

    It uses no Counter, whose arithmetic would dominate a listing of many small clusters.
    """
    counts = {name: cluster.counts[status] for status, name in ACTIVE.items()}
    counts["idle"] += cluster.unmade
    return {name: count for name, count in counts.items() if count > 0}


def tally(cluster: Cluster, find_job: FindJob) -> batches.Tally:
    """Count the jobs of a cluster by status and outcome."""
    record, first, counts = cluster.record, cluster.templates[0], _active(cluster)
    counts["failed"] = record.failed
    counts["removed"] = record.removed + cluster.total - cluster.materialized - cluster.unmade
    counts["succeeded"] = cluster.total - sum(counts.values())
    tally = batches.Tally(
        cluster=cluster.id,
        owner=cluster.owner,
        batch_name=string(first, "jobbatchname"),
        log=string(first, "userlog"),
        submitted=whole_number(first, "qdate") or 0,
        counts={name: count for name, count in counts.items() if count > 0},
        awaits=record.awaits,
    )
    if first.lookup("dag_nodestotal") and (job := find_job(cluster, 0)):
        tally["nodes"] = {name: whole_number(job, key) or 0 for name, key in NODE_COUNTS.items()}
    if dag := whole_number(first, "dagmanjobid"):
        tally["dag"] = dag
    return tally


def job_sets(
    state: State, caller: Caller, select: api.Selection
) -> Generator[None, None, batches.JobSets]:
    """Count the jobs of each selected job set, including those that have left the queue."""
    selector = Selector(select, caller, state.now)
    counts: dict[tuple[str, str], Counter[str]] = {}
    members: dict[tuple[str, str], dict[int, int]] = {}
    clusters = [one for one in selector.clusters(state) if selector.names_all_of(one)]
    for cluster, name, part in (p for one in clusters for p in _parts(one)):
        yield
        if name and part:
            counts.setdefault((cluster.owner, name), Counter()).update(part)
            members.setdefault((cluster.owner, name), {})[cluster.id] = cluster.total
    for key, totals in state.kv_table[dependencies.JOB_SETS].items():
        owner, _, name = key.partition(" ")
        if selector.only_owner in (None, owner) and owner in (selector.users or {owner}):
            ended = {how: count for how, count in totals.items() if how != "time"}
            counts.setdefault((owner, name), Counter()).update(ended)
    sets = [
        batches.JobSet(owner=k[0], name=k[1], counts=v, clusters=list(members.get(k, {}).items()))
        for k, v in sorted(counts.items())
    ]
    return {"sets": sets}


def _parts(cluster: Cluster) -> Iterator[tuple[Cluster, str, dict[str, int]]]:
    """Yield the counts of a cluster's unfinished jobs by job set, job by job if sets may differ."""
    named = {string(template, "jobsetname") for template in cluster.templates}
    varies = any("jobsetname" in template.varying for template in cluster.templates)
    if len(named) == 1 and not varies and "jobsetname" not in cluster.record.spellings:
        yield cluster, named.pop(), _active(cluster)
        return
    for job in list(cluster.jobs.values()):
        if job.status in ACTIVE:
            yield cluster, string(job, "jobsetname"), {ACTIVE[job.status]: 1}


def forget_job_set(state: State, owner: str, name: str) -> None:
    """Drop the totals of one of a user's sets."""
    state.kv_table.delete(dependencies.JOB_SETS, f"{owner} {name}")


def original(record: ClusterRecord, description: Description) -> batches.Original:
    """Return a stored cluster as it was submitted."""
    total = job_count(description.blocks)
    return {
        "blocks": whole_blocks(description),
        "never_made": total - record.made if record.closed else 0,
    }


def awaited(cluster: Cluster, find_cluster: FindCluster, find_job: FindJob) -> list[str]:
    """Return the ids in a new cluster's `run_after` that have not yet succeeded."""
    words, left = names(cluster.templates[0], "runafter"), []
    if len(words) > MAX_AWAITED:
        raise KunturError(f"run_after names more than {MAX_AWAITED} jobs", "use a DAG")
    for id, proc in dict.fromkeys(map(parse_id, words)):
        word, other = f"{id}" if proc is None else f"{id}.{proc}", find_cluster(id)
        if not other or (proc or 0) >= other.total:
            raise KunturError(f"there is no job {word} to run after", "see condor_q for the ids")
        record = other.record
        if proc is None:
            failed, pending = (
                bool(record.failed or record.removed),
                dependencies.unfinished(other) > 0,
            )
        elif job := find_job(other, proc):
            pending = dependencies.outcome(job) is None
            failed = not pending and dependencies.outcome(job) != "succeeded"
        else:
            pending = proc >= record.made and not record.closed
            failed = not pending
        if failed:
            fix = f"`kuntur rerun {id}` tries it again; name its new id in --after or run_after"
            raise KunturError(
                f"job {word} has failed or was removed, so nothing runs after it", fix
            )
        left += [word] if pending else []
    return left
