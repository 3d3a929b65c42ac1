"""Says when a job's submit host does not do its part: writing events and delivering results."""

import itertools

from kuntur.model import api
from kuntur.model.access_protocol import LogEvent
from kuntur.model.records import Publishing
from kuntur.scheduler.explain.wording import span
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.state.state import State

LATE_SECONDS = 30
MOST_CHECKED = 1000  # Of a courier's oldest tasks.
ALL_IS_WELL = ("running", "starting", "leaving", "succeeded")
FIX = "fix that on the submit host, where `kuntur doctor` may say more; it then goes on by itself"


def amend(state: State, job: Job, told: api.Why) -> None:
    if reason := _reason(state, job):
        if not any(reason in line for line in told["lines"]):
            told["lines"].append(f"Its events or files are held up: {reason}.")
        if told["cause"] in ALL_IS_WELL:
            told["cause"], told["fix"] = "stalled", FIX


def _reason(state: State, job: Job) -> str:
    stalled, result = state.outbox.stalled, job.run and job.run.result
    if isinstance(result, Publishing) and result.task in stalled:
        return stalled[result.task]
    pending = state.outbox.pending.get(job.cluster.courier)
    for task in itertools.islice(pending.values() if pending else (), MOST_CHECKED):
        if isinstance(event := task.task, LogEvent) and event.cluster == job.cluster.id:
            if task.id in stalled:
                return stalled[task.id]
            if (delay := state.now - event.time) > LATE_SECONDS:
                return f"an event has waited for {span(delay)} to be written to {event.path}"
    return ""
