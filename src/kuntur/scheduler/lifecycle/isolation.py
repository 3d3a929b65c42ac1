"""Holds and removes jobs to which the usual rules cannot be applied.

A job is *isolated* when handling it has raised an unexpected error. Until it is released, no rule
reads it. What is done to it here depends on none of its attributes, so it can always be removed.
The jobs of a submit host that has left the pool are held in the same way, but are not isolated.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from kuntur.classad.lookup import string
from kuntur.model.access_protocol import LogEvent
from kuntur.model.codes import Event, Hold, Status
from kuntur.model.records import DAMAGE, Undelivered
from kuntur.scheduler.actions import dependencies, job_actions, user_log
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.jobs.ranges import job_ranges
from kuntur.scheduler.lifecycle import bulk, submission
from kuntur.scheduler.state.state import State


def is_isolated(job: Job) -> bool:
    return job.status != Status.REMOVED and job.lookup("holdreasoncode") == Hold.INTERNAL_ERROR


def isolate(state: State, job: Job, reason: str) -> None:
    state.isolated.add(job.cluster.id)
    _hold(state, job, reason, Hold.INTERNAL_ERROR)


def _hold(state: State, job: Job, reason: str, code: Hold) -> None:
    """Hold a job without applying the usual rules.

    A completed job stays completed, and a removed one leaves the queue.
    """
    state.local.discard(job)
    _end_run(state, job, reason)
    if job.status == Status.REMOVED:
        _leave(state, job)
        return
    why = {"HoldReason": reason, "HoldReasonCode": code.value, "HoldReasonSubCode": 0}
    state.set(job, **why)
    if job.status not in (Status.HELD, Status.COMPLETED):
        state.set_status(job, Status.HELD)
        with _if_possible(state, job, "count the hold"):
            state.add(job, NumHolds=1)
        _log(state, job, Event.HELD, why)


def _end_run(state: State, job: Job, reason: str) -> None:
    """End the job's run. Results that it has staged are kept, and a release delivers them."""
    if not (run := job.run):
        return
    result = None if job.status in job_actions.OVER else run.result
    if isinstance(result, Undelivered):
        return
    if result and result.ended.staged and result.ended.exit and not run.stop:
        state.publishing.pop(result.task, None)
        state.fleet.undecided.pop(run.id, None)
        run.result = Undelivered(result.ended, state.now)
    else:
        if run.reports or not run.is_prefetched:
            _log(state, job, Event.EVICTED, user_log.NO_USAGE | {"Reason": reason})
        job_actions.abandon(state, job, run)
        state.set(job, RemoteHost=None, CurrentHosts=0, ShadowBday=None)


def _remove(state: State, job: Job, reason: str) -> None:
    had_ended = job.status == Status.COMPLETED
    if job.run:
        job_actions.abandon(state, job, job.run)
    state.set(job, RemoveReason=reason)
    state.set_status(job, Status.REMOVED)
    if not had_ended:
        _log(state, job, Event.ABORTED, {"Reason": reason})
        with _if_possible(state, job, "count the removal"):
            dependencies.record(state, job, "removed")
    _leave(state, job)


def _leave(state: State, job: Job) -> None:
    state.local.discard(job)
    with _if_possible(state, job, "clear the spool"):
        job_actions.log_owed_abort(state, job)
        job_actions.leave(state, job)
    if job.in_queue:
        state.drop(job)


def _log(state: State, job: Job, code: Event, details: dict[str, Any]) -> None:
    """Log an event, reading only the names of the job's logs. A DAG may wait for the event."""
    for key in user_log.LOGS:
        with _if_possible(state, job, "log an event"):
            if path := string(job, key):
                event = LogEvent(path, code.value, job.cluster.id, job.proc, state.now, details)
                state.outbox.post(job.cluster.courier, event)


@contextmanager
def _if_possible(state: State, job: Job, what: str) -> Iterator[None]:
    """Turn an error into a warning, in an optional step that reads the job's attributes."""
    try:
        yield
    except Exception as error:
        state.fleet.warnings.append(f"could not {what} of job {job!r}: {error!r}")


def act(state: State, job: Job, name: str, reason: str) -> str | None:
    """Do one of `job_actions.ACTIONS` for a user. Returns why it could not, or None."""
    cluster = job.cluster
    if name == "release" and job.status == Status.HELD:
        if absence := state.absent_hosts.get(cluster.record.point):
            return f"was submitted on {absence[0]}, which {absence[1]}; see `kuntur why {job!r}`"
        if cluster.templates[0].lookup(DAMAGE.lower()):
            return "has lost its description; remove it, and submit it again"
        state.faulty_clusters.discard(cluster.id)
    # Only the usual rules can cancel a remote job.
    removes = name == "forcex" or (name == "remove" and not job.lookup("kunturgridattempt"))
    if removes and cluster.id in state.isolated and is_isolated(job):
        _remove(state, job, reason)
        return None
    return job_actions.ACTIONS[name](state, job, reason)


def units(state: State, jobs: Iterable[Job]) -> Iterator[list[Job]]:
    """Yield jobs in ranges as `bulk.units` does, but isolated jobs one by one, unread."""
    if not state.isolated:
        yield from bulk.units(state, jobs)
        return
    for job_range in job_ranges(jobs):
        if any(map(is_isolated, job_range)):
            yield from ([job] for job in job_range)
        else:
            yield from bulk.units(state, job_range)


def for_review(state: State, jobs: list[Job]) -> list[Job]:
    """Return the jobs that are not isolated, and hold those whose submit host has left."""
    for id in [id for id in state.to_isolate if id[0] in state.clusters]:
        if made := state.find(*id):
            isolate(state, made, state.to_isolate.pop(id))
    if not (state.isolated or state.absent_hosts):
        return jobs
    jobs = [
        job
        for job in jobs
        if job.cluster.id not in state.isolated or (job.in_queue and not is_isolated(job))
    ]
    for job in jobs:
        absence = state.absent_hosts.get(job.cluster.record.point)
        if absence and job.in_queue and job.status in (Status.IDLE, *job_actions.ACTIVE):
            _hold(state, job, _without_host(job, *absence), Hold.IWD_ERROR)
    return jobs


def _without_host(job: Job, host: str, how: str) -> str:
    return (
        f"Its submit host {host} {how}, so its files cannot be reached. To run it: join {host} "
        f"again with a line from `kuntur invite -role submit`, then condor_release {job!r}; "
        f"or else condor_rm {job!r}"
    )


def set_absent_hosts(state: State, absent: dict[str, tuple[str, str]]) -> None:
    before, state.absent_hosts = state.absent_hosts, absent
    for cluster in state.clusters.values():
        if cluster.record.point in absent and cluster.record.point not in before:
            state.to_review += cluster.jobs.values()


def fill(state: State, cluster: Cluster) -> None:
    """Materialize a cluster's jobs. A faulty cluster makes none, and ends with no further rule."""
    if cluster.id not in state.faulty_clusters:
        submission.fill(state, cluster)
    elif not (cluster.jobs or cluster.unmade) and cluster.id in state.clusters:
        state.drop_cluster(cluster)
        dependencies.cluster_has_gone(state, cluster)
