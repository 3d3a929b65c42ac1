"""Submits a cluster, materializes its jobs as its limits allow, and drops it when it is empty."""

from collections.abc import Callable, Iterator
from itertools import groupby

from kuntur.classad import quote
from kuntur.model.access_protocol import ClearSpool
from kuntur.model.api import Attributes
from kuntur.model.codes import Event, Status
from kuntur.model.records import ClusterRecord, Description
from kuntur.scheduler.actions import job_actions, late_materialization, queue_limits
from kuntur.scheduler.actions.dependencies import cluster_has_gone
from kuntur.scheduler.actions.user_log import log_cluster, log_submitted
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.lifecycle import bulk
from kuntur.scheduler.state.state import State


def given_attributes(
    state: State, cluster_id: int, owner: str, total: int, host: str = ""
) -> Attributes:
    """Return the attributes that the pool, not the submitter, sets on a new cluster's jobs.

    `host` is the submit host, if that is not the manager's host.
    """
    return {
        "ClusterId": str(cluster_id),
        "Owner": quote(owner),
        "User": quote(f"{owner}@{state.settings.uid_domain}"),
        "ScheddName": quote(host or state.settings.name),
        "KunturSubmitHost": quote(host or state.settings.host),
        "QDate": str(int(state.now)),
        "KunturSubmitTime": repr(round(float(state.now), 3)),  # To compare with a file's time.
        "EnteredCurrentStatus": str(int(state.now)),
        "TotalSubmitProcs": str(total),
    }


def new_cluster(owner: str, description: Description, point: str = "") -> Cluster:
    return Cluster(ClusterRecord(description.id, owner, point=point), description)


def submit(state: State, cluster: Cluster, description: Description) -> None:
    state.add_cluster(cluster, description)
    if cluster.is_factory:
        log_cluster(state, cluster, Event.CLUSTER_SUBMIT)
    fill(state, cluster)


def fill(state: State, cluster: Cluster) -> None:
    """Materialize as many jobs as the cluster's limits allow, or drop it if it is empty."""
    if count := _allowed_count(state, cluster):
        _materialize(state, cluster, count)
    elif not cluster.jobs and not cluster.unmade and cluster.id in state.clusters:
        state.drop_cluster(cluster)
        cluster_has_gone(state, cluster)
        if cluster.templates[0].lookup("stageinfinish"):  # It was submitted with -spool.
            state.outbox.post(cluster.courier, ClearSpool(cluster.id, -1))
        if cluster.is_factory:
            late_materialization.forget(state, cluster)
            log_cluster(state, cluster, Event.CLUSTER_REMOVE)


def _allowed_count(state: State, cluster: Cluster) -> int:
    count = 0 if cluster.pauses else cluster.unmade
    if cluster.max_jobs is not None:
        count = min(count, max(cluster.max_jobs, 1) - len(cluster.jobs))
    if cluster.max_idle is not None:
        waiting = cluster.counts[Status.IDLE] + cluster.counts[Status.HELD]
        count = min(count, max(cluster.max_idle, 1) - waiting)
    if count > 0 and cluster.is_factory:
        count = queue_limits.materializable(state, cluster, count)
    return max(count, 0)


def _materialize(state: State, cluster: Cluster, count: int) -> None:
    record = cluster.record
    for procs, pending in _next_procs(state, cluster, count):
        record.made = procs.stop
        if pending.made:
            record.early -= len(procs)
        else:
            state.to_review += _make(state, cluster, procs, pending)
    _save(state, cluster)


def _next_procs(
    state: State, cluster: Cluster, count: int
) -> Iterator[tuple[range, late_materialization.Pending]]:
    """The next `count` unmade procs, and those among them that were materialized early."""
    rest = range(cluster.record.made, cluster.total)
    if not cluster.is_factory:
        yield rest, late_materialization.Pending()
        return
    for procs, pending in late_materialization.pending(state, cluster, rest):
        yield procs if pending.made else procs[:count], pending
        count -= 0 if pending.made else len(procs)
        if count <= 0:
            return


def remove_unmade(state: State, cluster: Cluster, procs: list[int], reason: str) -> None:
    """Materialize some procs of one chunk now and remove them, so that each has its events and
    its place in history."""
    wanted, jobs = set(procs), []
    for part, pending in late_materialization.pending(
        state, cluster, range(procs[0], procs[-1] + 1)
    ):
        for is_wanted, same in groupby(part, wanted.__contains__):
            if is_wanted and (run := list(same)):
                jobs += _make(state, cluster, range(run[0], run[-1] + 1), pending)
    made = late_materialization.Pending(made=True)
    late_materialization.revise(state, cluster, procs, lambda *_: made)
    cluster.record.early += len(procs)
    _save(state, cluster)
    _act(state, jobs, lambda job: job_actions.remove(state, job, reason))


def _make(
    state: State, cluster: Cluster, procs: range, pending: late_materialization.Pending
) -> list[Job]:
    made = []
    for jobs in cluster.make(procs):
        state.queue_use.count(cluster.owner, len(jobs))
        if edits := cluster.record.edits | dict(pending.edits):
            bulk.edit(state, jobs, edits)
        log_submitted(state, jobs)
        made += jobs
    if pending.release:
        _act(state, made, lambda job: job_actions.release(state, job, pending.release))
    if pending.hold:
        _act(
            state,
            made,
            lambda job: job_actions.hold(state, job, pending.hold, subcode=pending.subcode),
        )
    return made


def _act(state: State, jobs: list[Job], action: Callable[[Job], object]) -> None:
    for unit in bulk.units(state, jobs):
        with state.for_range(unit) as job:
            action(job)


def _save(state: State, cluster: Cluster) -> None:
    if cluster.materialized == cluster.total:
        cluster.record.made, cluster.record.early = cluster.total, 0
    state.save_cluster(cluster)
