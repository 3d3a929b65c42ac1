"""Starts the scheduler from stored data, and holds the jobs that are damaged or meet a bug."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kuntur.model.codes import Status
from kuntur.model.records import Snapshot
from kuntur.scheduler.actions import dependencies, late_materialization
from kuntur.scheduler.core import Part, Scheduler
from kuntur.scheduler.fairshare import accounts
from kuntur.scheduler.fleet import black_holes, drain, power
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.lifecycle import isolation
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.settings import Settings
from kuntur.scheduler.state.state import State

JobId = tuple[int, int]
Report = Callable[[str], None]  # Takes a line for the manager's log.

# The format of each kind of the scheduler's entries in the key-value table.
ENTRIES: dict[str, Any] = {
    accounts.KIND: accounts.AccountRecord,
    dependencies.AWAITED: list[int],
    dependencies.JOB_SETS: dict[str, float],
    black_holes.QUARANTINE: black_holes.Quarantine,
    power.ASLEEP: power.Sleeper,
    power.ENERGY: power.Saving,
    late_materialization.PENDING: list[tuple[int, late_materialization.Pending]],
    drain.DRAIN: drain.Drain,
}


class Verdict(NamedTuple):
    """The decision to isolate (hold) a job or a cluster that has caused an error."""

    reason: str
    tries: int = 0  # How often the isolation itself has failed.


class Faults:
    """What has caused unexpected errors, and is to be held, suspended or not loaded."""

    def __init__(self) -> None:
        self.jobs: dict[JobId, Verdict] = {}  # Both kept until the holds are committed.
        self.clusters: dict[int, Verdict] = {}
        self.unmade: dict[JobId, str] = {}  # To be isolated once they are in the queue, and why.
        self.faulty_clusters: set[int] = set()
        self.unloadable: set[int] = set()  # Clusters that not even a stand-in can replace.
        self.suspended: dict[str | Part, float] = {}  # Until when.

    def is_suspended(self, subject: str | Part, now: float) -> bool:
        return now < self.suspended.get(subject, 0)

    def was_isolated(self, subject: JobId | int, state: State) -> bool:
        job = None if isinstance(subject, int) or subject in self.jobs else state.find(*subject)
        return job is not None and isolation.is_isolated(job)

    def drops_entry(self, kind: str, name: str, now: float) -> bool:
        """Whether a key-value entry is left out, because its machine is suspended."""
        return kind == power.ASLEEP and self.is_suspended(name, now)


def note_unreadable(snapshot: Snapshot, kind: str, name: str) -> None:
    """Mark a cluster as damaged, if the unreadable key-value entry belongs to one."""
    if kind == late_materialization.PENDING and (id := name.partition(" ")[0]).isdecimal():
        snapshot.damage[int(id), -1] = "the changes to its cluster's later jobs"


def restore(
    settings: Settings, snapshot: Snapshot, faults: Faults, now: float, report: Report
) -> Scheduler:
    """Make a scheduler from a snapshot, and hold the damaged and the faulty jobs."""
    scheduler = Scheduler(settings, snapshot, now)
    scheduler.suspended, state = faults.suspended, scheduler.state
    state.faulty_clusters = faults.faulty_clusters
    for task, one in state.publishing.items():
        if task not in state.outbox.pending[one.cluster.courier]:
            snapshot.damage[one.cluster.id, one.proc] = "the order to deliver its results"
    for (id, proc), what in snapshot.damage.items():
        _isolate_damaged(state, id, proc, what, report)
    _isolate_jobs(state, faults, report)
    for id, verdict in faults.clusters.items():
        if cluster := state.clusters.get(id):
            _isolate_cluster(state, cluster, verdict)
    return scheduler


def _isolate_jobs(state: State, faults: Faults, report: Report) -> None:
    """Hold the jobs that have caused errors.

    A job that failed in the step that materialized it is not in the store. It is held as soon as it
    is materialized again. If it fails even so, its cluster makes no more jobs.
    """
    unmade = {id: why for id, why in faults.unmade.items() if not state.find(*id)}
    for id, verdict in list(faults.jobs.items()):
        if job := state.find(*id):
            isolation.isolate(state, job, verdict.reason)
            continue
        if id in unmade:
            report(f"job {id[0]}.{id[1]} cannot be materialized, so its cluster makes no more jobs")
            state.faulty_clusters.add(id[0])
        unmade[id] = faults.jobs.pop(id).reason
    state.to_isolate, faults.unmade = dict(unmade), unmade


def _isolate_damaged(state: State, id: int, proc: int, what: str, report: Report) -> None:
    """Hold a job whose stored data is damaged. A `proc` of -1 means the whole cluster."""
    reason = (
        f"The pool's store is damaged: {what} cannot be read. "
        "To go on: check the job and use condor_release, or remove it and submit it again"
    )
    subject = f"cluster {id}" if proc < 0 else f"job {id}.{proc}"
    report(f"{subject}: {what} cannot be read")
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


def hold(state: State, job: Job, reason: str) -> None:
    """Hold a job that has met a bug, with all its nodes if it is a parallel job."""
    isolation.isolate(state, job.whole, reason)


def first_job_of(state: State, item: object) -> Job | None:
    """Return the first job that waits in `item`, if that is an autocluster."""
    if not isinstance(item, Autocluster):
        return None
    jobs = (job for cluster in state.clusters.values() for job in cluster.jobs.values())
    return next((job for job in jobs if job.autocluster is item), None)
