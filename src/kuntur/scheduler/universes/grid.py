"""Grid jobs. A run only watches the remote job, whose state gives the job its status.

When a run is lost, the next finds the remote job again. When the job is held or removed, it gets
one more run, which cancels it.
"""

import msgspec

from kuntur.classad.lookup import number, string
from kuntur.model.codes import Event, Status
from kuntur.model.grid import ATTEMPT, CANCELS, FACTS, OUTCOME
from kuntur.model.records import Run
from kuntur.model.runs import EditRun, Ended, ForgetRun, GridStatus
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.actions.user_log import NO_USAGE, log
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.matching.local_jobs import has_remote_job, is_to_be_cancelled
from kuntur.scheduler.state.state import State

MAX_TEXT = 1000
OF_AN_ATTEMPT = (ATTEMPT, OUTCOME, "KunturGridHolds", "KunturGridStarted")
LEFT_BY_ONE = ("GridJobId", "GridJobStatus", *FACTS)
OF_TROUBLE = ("GridResourceUnavailableTime", "GridResourceUnavailableReason")


def prepare(state: State, job: Job) -> None:
    """Set a grid job's attributes for a run that is about to start."""
    if not has_remote_job(job):
        _unset(state, job, *OF_AN_ATTEMPT, *LEFT_BY_ONE)
    state.set(job, **{CANCELS: is_to_be_cancelled(job)})


def _unset(state: State, job: Job, *names: str) -> None:
    state.set(job, **dict.fromkeys(names))


def on_status(state: State, job: Job, run: Run, news: GridStatus, at: float) -> None:
    """Apply a report of the remote job's status."""
    resource = {"GridResource": string(job, "gridresource")}
    if news.begins:
        if not run.stop:
            state.set(job, **{ATTEMPT: run.id}, KunturGridHolds=job.lookup("numholds") or 0)
            state.order(run, EditRun(run.id, {ATTEMPT: str(run.id)}))
        return
    _note_trouble(state, job, news.error[:MAX_TEXT], resource)
    if news.id:
        if not job.lookup("gridjobid"):
            log(state, job, Event.GRID_SUBMIT, resource | {"GridJobId": news.id}, at)
        facts = {
            name: text[:MAX_TEXT] or None for name, text in news.facts.items() if name in FACTS
        }
        state.set(job, GridJobId=news.id[:MAX_TEXT], GridJobStatus=news.status[:MAX_TEXT], **facts)
    if news.has_started and not run.stop:
        _show_running(state, job, at)
    if news.outcome:
        state.set(job, **{OUTCOME: msgspec.json.encode(news.outcome).decode()})
        state.order(run, EditRun(run.id, {OUTCOME: "true"}))
    state.to_review.append(job)


def _note_trouble(state: State, job: Job, trouble: str, resource: dict[str, str]) -> None:
    was_down = job.lookup("gridresourceunavailabletime") is not None
    if trouble:
        state.set(job, GridResourceUnavailableReason=trouble)
    if trouble and not was_down:
        state.set(job, GridResourceUnavailableTime=int(state.now))
        log(state, job, Event.GRID_RESOURCE_DOWN, resource)
    elif was_down and not trouble:
        _unset(state, job, *OF_TROUBLE)
        log(state, job, Event.GRID_RESOURCE_UP, resource)


def _show_running(state: State, job: Job, at: float) -> None:
    if job.status != Status.IDLE:
        return
    resource = string(job, "gridresource")
    state.set_status(job, Status.RUNNING)
    state.set(job, RemoteHost=resource)
    if not job.lookup("kunturgridstarted"):
        dates = dict.fromkeys(("JobCurrentStartDate", "JobCurrentStartExecutingDate"), int(at))
        state.set(job, JobStartDate=job.lookup("jobstartdate") or int(at), **dates)
        state.set(job, KunturGridStarted=True)
        state.add(job, NumJobStarts=1, JobRunCount=1)
        log(state, job, Event.EXECUTE, {"ExecuteHost": resource}, at)
        job_actions.notify_start(state, job)


def on_ended(state: State, job: Job, run: Run, ended: Ended) -> bool:
    """Handle the end of a grid job's run. Return False if the job exited, and so ends as usual."""
    is_wanted = job.status in (Status.IDLE, Status.RUNNING) and not is_to_be_cancelled(job)
    if ended.exit and is_wanted:
        _show_running(state, job, state.now)
        run.since = number(job, "jobcurrentstartdate") or run.since
        _unset(state, job, *OF_AN_ATTEMPT, *OF_TROUBLE, CANCELS)
        return False
    state.free_claim(job, run)
    state.order(run, ForgetRun(run.id))
    state.detach(job, run)
    state.set(job, RemoteHost=None)
    if not ended.lost:
        _give_up(state, job, ended, is_wanted=is_wanted)
    job_actions.log_deferred(state, job, run)
    if not has_remote_job(job):
        job_actions.log_owed_abort(state, job)
    if job.status == Status.RUNNING:
        state.set_status(job, Status.IDLE)
    job_actions.leave_if_removed(state, job)
    return True


def _give_up(state: State, job: Job, ended: Ended, *, is_wanted: bool) -> None:
    """Clear an attempt whose remote job is gone, and hold the job if that was a fault."""
    if job.lookup("kunturgridstarted"):
        began = number(job, "jobcurrentstartdate") or state.now
        state.add(job, RemoteWallClockTime=int(state.now - began))
        if is_wanted:
            reason = ended.fault.reason if ended.fault else "The grid resource took it away."
            log(state, job, Event.EVICTED, NO_USAGE | {"Reason": reason})
    _unset(state, job, *OF_AN_ATTEMPT, *LEFT_BY_ONE, *OF_TROUBLE, CANCELS)
    if ended.fault and is_wanted:
        job_actions.hold(state, job, ended.fault.reason, ended.fault.code, ended.fault.subcode)
