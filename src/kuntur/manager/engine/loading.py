"""Loads the scheduler from the store, without what is damaged or is known to make it fail."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from kuntur.manager.engine.members import BARRED, INVITE, MEMBER, Invite, Member
from kuntur.manager.engine.metrics import SAMPLES
from kuntur.manager.engine.suspects import Suspects, Verdict
from kuntur.model.codes import Status
from kuntur.model.overview import Sample
from kuntur.model.records import Entry, JobRecord, Snapshot
from kuntur.scheduler.actions import dependencies, late_materialization
from kuntur.scheduler.core import Scheduler
from kuntur.scheduler.fairshare import accounts
from kuntur.scheduler.fleet import black_holes, drain, power
from kuntur.scheduler.jobs.job import Cluster
from kuntur.scheduler.lifecycle import isolation
from kuntur.scheduler.settings import Settings
from kuntur.scheduler.state.state import State
from kuntur.store import salvage
from kuntur.store.store import Store

# The format of each kind of entry in the key-value table.
ENTRIES: dict[str, Any] = {
    accounts.KIND: accounts.Past,
    dependencies.AWAITED: list[int],
    dependencies.JOB_SETS: dict[str, float],
    black_holes.REST: black_holes.Quarantine,
    power.ASLEEP: power.Sleeper,
    power.ENERGY: power.Saving,
    late_materialization.PENDING: list[tuple[int, late_materialization.Pending]],
    drain.DRAIN: drain.Drain,
    BARRED: Any,  # Only its presence counts.
    INVITE: Invite,
    MEMBER: Member,
    SAMPLES: Sample,
}

log = logging.getLogger(__name__)


def load(store: Store, settings: Settings, suspects: Suspects, now: float) -> Scheduler:
    snapshot = store.load()
    snapshot.entries = list(_readable_entries(snapshot, suspects, now))
    lost = {id for id, verdict in suspects.clusters.items() if verdict.tries}
    snapshot.clusters = [
        (record, salvage.description(record) if record.id in lost else description)
        for record, description in snapshot.clusters
        if record.id not in suspects.unloadable
    ]
    snapshot.finished = (row for row in snapshot.finished if row[0] not in suspects.unloadable)
    if suspects.jobs or lost or suspects.unloadable:
        snapshot.jobs = _without_faulty_runs(snapshot.jobs, suspects, lost)
    scheduler = Scheduler(settings, snapshot, now)
    scheduler.suspended, state = suspects.suspended, scheduler.state
    state.faulty_clusters = suspects.faulty_clusters
    for task, one in state.publishing.items():
        if task not in state.outbox.pending[one.cluster.courier]:
            snapshot.damage[one.cluster.id, one.proc] = "the order to deliver its results"
    for (id, proc), what in snapshot.damage.items():
        _isolate_damaged(state, id, proc, what)
    _isolate_jobs(state, suspects)
    for id, verdict in suspects.clusters.items():
        if cluster := state.clusters.get(id):
            _isolate_cluster(state, cluster, verdict)
    return scheduler


def _readable_entries(snapshot: Snapshot, suspects: Suspects, now: float) -> Iterator[Entry]:
    """Yield the key-value entries that can be decoded.

    The others stay in the store, until an entry of the same name replaces them.
    """
    for kind, name, text in snapshot.entries:
        try:
            msgspec.json.decode(text, type=ENTRIES.get(kind, Any))
        except salvage.UNREADABLE as error:
            log.error("the stored %s %r cannot be read, and is ignored: %s", kind, name, error)
            if kind == BARRED:
                yield kind, name, "0"
            elif (
                kind == late_materialization.PENDING and (id := name.partition(" ")[0]).isdecimal()
            ):
                snapshot.damage[int(id), -1] = "the changes to its cluster's later jobs"
        else:
            if kind != power.ASLEEP or not suspects.is_suspended(name, now):
                yield kind, name, text


def _without_faulty_runs(
    rows: Iterable[JobRecord], suspects: Suspects, lost: set[int]
) -> Iterator[JobRecord]:
    """Yield the job records, without the runs and edits that have caused repeated errors.

    The agent of a run that is dropped here is later told to kill it.
    """
    for row in rows:
        verdict = suspects.jobs.get((row.cluster, row.proc))
        if row.cluster in lost or (verdict and verdict.tries):
            row.run = None
        if verdict and verdict.tries > 1:
            row.status, row.own, row.columns = Status.IDLE.value, {}, None
        if row.cluster not in suspects.unloadable:
            yield row


def _isolate_jobs(state: State, suspects: Suspects) -> None:
    """Hold the jobs that have caused errors.

    A job that failed in the step that materialized it is not in the store. It is held as soon as it
    is materialized again. If it fails even so, its cluster makes no more jobs.
    """
    unmade = {id: why for id, why in suspects.unmade.items() if not state.find(*id)}
    for id, verdict in list(suspects.jobs.items()):
        if job := state.find(*id):
            isolation.isolate(state, job, verdict.reason)
            continue
        if id in unmade:
            log.error("job %d.%d cannot be materialized, so its cluster makes no more jobs", *id)
            state.faulty_clusters.add(id[0])
        unmade[id] = suspects.jobs.pop(id).reason
    state.to_isolate, suspects.unmade = dict(unmade), unmade


def _isolate_damaged(state: State, id: int, proc: int, what: str) -> None:
    """Hold a job whose stored data is damaged. A `proc` of -1 means the whole cluster."""
    reason = (
        f"The pool's store is damaged: {what} cannot be read. "
        "To go on: check the job and use condor_release, or remove it and submit it again"
    )
    log.error("%s: %s cannot be read", f"cluster {id}" if proc < 0 else f"job {id}.{proc}", what)
    if proc < 0 and (cluster := state.clusters.get(id)):
        state.faulty_clusters.add(id)
        _isolate_cluster(state, cluster, Verdict(reason, 1))
    elif job := state.find(id, proc):
        isolation.isolate(state, job, reason)


def _isolate_cluster(state: State, cluster: Cluster, verdict: Verdict) -> None:
    """Hold the jobs of a cluster that has caused errors.

    At the first try, running jobs are left to finish, and held ones keep their reason.
    """
    for job in list(cluster.jobs.values()):
        if verdict.tries or (job.status == Status.IDLE and not job.run):
            isolation.isolate(state, job, verdict.reason)
