"""Applies run_after, max_failures and OtherJobRemoveRequirements, and counts jobs' outcomes.

Nothing here removes a job. A job or a cluster is marked for removal (by `remove_reason`),
and `job_policy.review` then removes it.
"""

from collections.abc import Iterable, Iterator

from kuntur.classad import Expr, evaluate, is_true, parse, quote
from kuntur.classad.lookup import string, whole_number
from kuntur.errors import KunturError
from kuntur.model.batches import Outcome
from kuntur.model.codes import Status
from kuntur.scheduler.actions import late_materialization
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.jobs.ranges import agree, job_ranges
from kuntur.scheduler.state.state import State

AWAITED = "awaited"  # By cluster: the clusters that wait for it or for one of its jobs.
JOB_SETS = "job set"  # By owner and name: how many of its jobs had each outcome, and when last.
SET_SECONDS = 30 * 86400  # A set's totals are forgotten so long after the end of its last job.


def outcome(job: Job) -> Outcome | None:
    """Return how a job ended, or None if it has not.

    A job that was removed after it had completed keeps that outcome.
    """
    if job.status == Status.REMOVED and job.lookup("lastjobstatus") != Status.COMPLETED:
        return "removed"
    if job.status not in (Status.REMOVED, Status.COMPLETED):
        return None
    wanted = whole_number(job, "jobsuccessexitcode") or 0
    return "succeeded" if job.lookup("exitcode") == wanted else "failed"


def unfinished(cluster: Cluster) -> int:
    over = cluster.counts[Status.COMPLETED] + cluster.counts[Status.REMOVED]
    return len(cluster.jobs) - over + cluster.unmade


def reaches_max_failures(job: Job, failures: int) -> bool:
    """Whether this many failures would remove the job's cluster."""
    return 0 < (whole_number(job, "maxfailures") or 0) <= failures


def record(state: State, job: Job, how: Outcome) -> None:
    """Count an outcome and apply it to dependent jobs. Call this once for each job or range."""
    cluster = job.cluster
    if how != "succeeded":
        cluster.record.failed += how == "failed"
        cluster.record.removed += len(job.members) if how == "removed" else 0
        state.save_cluster(cluster)
    if how == "failed" and reaches_max_failures(job, cluster.record.failed):
        mark_for_removal(
            state, cluster, f"{cluster.record.failed} jobs of its cluster failed (max_failures)"
        )
    if name := string(job, "jobsetname"):
        _add_to_set(state, f"{cluster.owner} {name}", how, len(job.members))
    if str(cluster.id) in state.kv_table[AWAITED]:
        _update_waiters(state, job, how)


def mark_for_removal(state: State, cluster: Cluster, reason: str) -> None:
    """Mark all of a cluster's jobs for removal, and stop it from materializing more."""
    if not cluster.record.remove_reason:
        cluster.record.remove_reason, cluster.record.closed = reason, True
        state.save_cluster(cluster)
        state.to_review += cluster.jobs.values()


def remove_dependents(state: State, leader: Job) -> None:
    """Mark for removal the owner's jobs that meet a removed job's OtherJobRemoveRequirements.

    A DAG's nodes are an example. This is called only when the job leaves the queue, so that a
    running DAG can first clean up by itself.
    """
    text, notes = string(leader, "otherjobremoverequirements"), leader.template.notes
    if notes.get("followers") == (text, state.now):  # Thousands of leaders may leave at once.
        return
    notes["followers"] = text, state.now
    try:
        condition = parse(text, old=True)
    except KunturError:
        return
    for cluster in state.clusters.values():
        if cluster.owner == leader.cluster.owner and not cluster.record.remove_reason:
            _mark_matching(state, cluster, condition, f"removed along with job {leader!r}")


def _mark_matching(state: State, cluster: Cluster, condition: Expr, reason: str) -> None:
    """Mark for removal the cluster's jobs that meet `condition`, materialized or not."""

    def matching(jobs: Iterable[Job]) -> Iterator[Job]:
        for job_range in job_ranges(jobs):
            is_alike = len(job_range) > 1 and agree(job_range[0], (), [condition])
            for unit in [job_range] if is_alike else ([job] for job in job_range):
                if is_true(evaluate(condition, unit[0], now=state.now)):
                    yield from unit

    queued = list(matching(cluster.jobs.values()))
    chunks = [
        [job.proc for job in matching(late_materialization.previews(state, cluster, chunk))]
        for chunk in late_materialization.chunks(range(cluster.record.made, cluster.total))
    ]
    count = len(queued) + sum(map(len, chunks))
    if count and count == len(cluster.jobs) + cluster.unmade:
        mark_for_removal(state, cluster, reason)
        return
    mark = {"KunturDoomed": quote(reason)}
    for job in queued:
        if outcome(job) is None and not job.lookup("kunturdoomed"):
            state.edit(job, mark)
    for procs in filter(None, chunks):
        late_materialization.revise(state, cluster, procs, lambda _, pending: pending.edited(mark))


def note_waiter(state: State, waiter: Cluster) -> None:
    """Register a new cluster with the clusters that its run_after names."""
    for id in {job.partition(".")[0] for job in waiter.record.awaits}:
        state.kv_table.put(AWAITED, id, [*state.kv_table[AWAITED].get(id, ()), waiter.id])


def _update_waiters(state: State, job: Job, how: Outcome) -> None:
    id, is_last = str(job.cluster.id), not unfinished(job.cluster)
    for waiter in filter(None, map(state.clusters.get, state.kv_table[AWAITED][id])):
        awaits = waiter.record.awaits
        met = {repr(job), *([id] if is_last or how != "succeeded" else [])}.intersection(awaits)
        if met and how != "succeeded":
            verb = "failed" if how == "failed" else "was removed"
            mark_for_removal(state, waiter, f"it was to run after job {job!r}, which {verb}")
        elif met:
            waiter.record.awaits = [one for one in awaits if one not in met]
            state.save_cluster(waiter)
            state.to_review += () if waiter.record.awaits else waiter.jobs.values()


def cluster_has_gone(state: State, cluster: Cluster) -> None:
    """Mark for removal the clusters that still wait for a cluster that has left the queue.

    The job that they wait for was never materialized.
    """
    id = str(cluster.id)
    for waiter in filter(None, map(state.clusters.get, state.kv_table[AWAITED].get(id, ()))):
        for job in [job for job in waiter.record.awaits if job.partition(".")[0] == id]:
            mark_for_removal(state, waiter, f"it was to run after job {job}, which was removed")
    state.kv_table.delete(AWAITED, id)


def _add_to_set(state: State, key: str, how: Outcome, count: int) -> None:
    sets = state.kv_table[JOB_SETS]
    if key not in sets:
        for old in [one for one, body in sets.items() if body["time"] < state.now - SET_SECONDS]:
            state.kv_table.delete(JOB_SETS, old)
    totals = sets.get(key, {})
    state.kv_table.put(
        JOB_SETS, key, {**totals, how: totals.get(how, 0) + count, "time": state.now}
    )
