"""Finding and holding a job that kills or freezes its runner.

All the jobs of a runner are lost with it, so each loss is counted on every one of them. An agent
gives a job with such a count a runner of its own. Only the losses there can get a job held.
"""

from kuntur.classad.lookup import whole_number
from kuntur.model.codes import RUNNER_LOSSES, Hold, Universe
from kuntur.model.records import Run
from kuntur.model.runs import RunLost
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.state.state import State

OWN_LOSSES = "KunturOwnRunnerLosses"  # Since the job was last held for them.
MOST_OWN_LOSSES = 3


def count(state: State, job: Job, run: Run, lost: RunLost) -> None:
    """Count a lost runner against a job, and hold the job after too many.

    Call this before the run is ended. A grid job has no process here, so it is not at fault.
    """
    job = job.whole
    if not lost.is_suspect or run.claim.universe == Universe.GRID:
        return
    if job.status not in job_actions.ACTIVE or (job.run and job.run.stop):
        return
    state.set(job, **{RUNNER_LOSSES: _next(job, RUNNER_LOSSES)})
    if not lost.was_alone:
        return
    losses = _next(job, OWN_LOSSES)
    state.set(job, **{OWN_LOSSES: losses if losses < MOST_OWN_LOSSES else None})
    if losses >= MOST_OWN_LOSSES:
        reason = (
            f"The job has lost a runner of its own {losses} times. {lost.reason} The runner is the "
            "job's parent process: check that the job sends no signal to its parent ($PPID)"
        )
        job_actions.hold(state, job, reason, Hold.STARTD_HELD_JOB)


def _next(job: Job, counter: str) -> int:
    return min(max(whole_number(job, counter.lower()) or 0, 0), 1 << 30) + 1
