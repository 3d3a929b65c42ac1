"""Finds what an unexpected error was about, and decides how to keep it from happening again.

The subject of an error is read from its traceback: the job, cluster, machine or part of the step
that the innermost call had as an argument. So the code that raises it needs no guard, and handling
a healthy job costs nothing.
"""

import inspect
import logging
import os
import traceback
from collections import Counter
from collections.abc import Iterator

from kuntur.model.access_protocol import LogEvent
from kuntur.model.records import ClusterRecord, Description, JobRecord
from kuntur.scheduler.core import FromMachine, Part
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.requests.recovery import Faults, JobId, Verdict, first_job_of
from kuntur.scheduler.state.state import State

Subject = JobId | int | str | Part  # A job, a cluster, a machine, or a part of the step.

STRIKES = 3  # Errors before acting. One that a job or cluster surely caused counts as all three.
MOST_TRIES = 4
MOST_SINGLE_JOBS = 5  # If more of one cluster fail, each would cost the whole pool a reload.
SUSPEND_SECONDS = 60
MEMORY_SECONDS = 600
MAX_ERROR_LETTERS = 200

log = logging.getLogger(__name__)


class Suspects(Faults):
    """Counts unexpected errors by subject, and records what to hold, suspend or not load."""

    def __init__(self) -> None:
        super().__init__()
        self._strikes: Counter[Subject] = Counter()
        self._held: Counter[int] = Counter()  # Jobs, by cluster.
        self._last = 0.0

    @property
    def progress(self) -> int:
        """Return a number that grows whenever a load would leave out more."""
        verdicts = (*self.jobs.values(), *self.clusters.values())
        return len(self.unloadable) + sum(1 + min(one.tries, MOST_TRIES) for one in verdicts)

    def blame(self, error: Exception, now: float, state: State | None, sure: bool) -> None:
        """Count an error against its subject, and act once the subject has enough strikes.

        `sure` is false if a request may have caused the error, and not its subject.
        """
        if now > self._last + MEMORY_SECONDS:
            self._strikes.clear()
            self._held.clear()
        self._last = now
        for subject in subjects(error, state):
            if isinstance(subject, str | Part):
                if self.is_suspended(subject, now):
                    continue  # Suspending it has not helped.
                self._suspend(subject, now)
            elif state and self.was_isolated(subject, state):
                continue
            else:
                self._strikes[subject] += STRIKES if sure else 1
                if self._strikes[subject] >= STRIKES:
                    del self._strikes[subject]
                    self.mark_for_hold(subject, hold_reason(describe(error)))
            return

    def _suspend(self, subject: str | Part, now: float) -> None:
        self._strikes[subject] += 1
        if self._strikes[subject] >= STRIKES:
            self.suspended[subject] = now + SUSPEND_SECONDS
            name = subject.value if isinstance(subject, Part) else f"serving the machine {subject}"
            log.error("%s keeps failing, and is suspended for %d s", name, SUSPEND_SECONDS)

    def mark_for_hold(self, subject: JobId | int, reason: str) -> None:
        """Mark a job or cluster to be held at the next load. Each repeat drops more of it."""
        if isinstance(subject, int):
            before = self.clusters.get(subject)
            self.clusters[subject] = Verdict(reason, before.tries + 1 if before else 0)
            self.faulty_clusters.add(subject)
            if before and before.tries:
                self._leave_out(subject)
            return
        id, before = subject[0], self.jobs.get(subject)
        self.jobs[subject] = Verdict(reason, before.tries + 1 if before else 0)
        self._held[id] += not before
        if before and before.tries > 2:
            self._leave_out(id)
        elif before and before.tries > 1:  # It fails even without its run and its edits.
            self.clusters[id] = Verdict(reason, 1)
        elif self._held[id] >= MOST_SINGLE_JOBS:
            why = f"{MOST_SINGLE_JOBS} jobs of its cluster were held, so all that waited were. "
            self.clusters.setdefault(id, Verdict(why + reason))

    def _leave_out(self, id: int) -> None:
        log.error("cluster %d cannot be loaded; it stays in the store until the next start", id)
        self.unloadable.add(id)

    def on_commit(self) -> None:
        self.jobs.clear()
        self.clusters.clear()


def subjects(error: Exception, state: State | None) -> Iterator[Subject]:
    """Yield the subjects of the calls that led to `error`, from the innermost outwards."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        call = inspect.getargvalues(frame)
        more = call.locals.get(call.varargs or "", ())
        found = [_subject(item, state) for item in (*map(call.locals.get, call.args), *more)]
        named = (one for one in found if one is not None)
        yield from sorted(named, key=lambda one: not isinstance(one, tuple))  # Jobs first.


def _subject(item: object, state: State | None) -> Subject | None:
    match item:
        case Job():
            return item.cluster.id, item.whole.proc
        case [Job() as first, *_] if all(_is_sibling(one, first) for one in item):
            return _subject(first, state)
        case _ if state and (waiting := first_job_of(state, item)):
            return _subject(waiting, state)
        case JobRecord() | LogEvent():
            return (item.cluster, item.proc) if item.proc >= 0 else item.cluster
        case Cluster(id=id) | ClusterRecord(id=id) | Description(id=id):
            return id
        case FromMachine(message=message) if job := state and state.runs.get(_run_of(message)):
            return _subject(job, state)
        case Machine(name=name) | FromMachine(name=name):
            return name
    return item if isinstance(item, Part) else None


def _run_of(message: object) -> int:
    return getattr(message, "run", 0)


def _is_sibling(item: object, job: Job) -> bool:
    return isinstance(item, Job) and item.cluster is job.cluster


def describe(error: BaseException) -> str:
    """Return the error and its source line, as one line of ASCII that can always be stored."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" at {os.path.basename(frames[-1].filename)}:{frames[-1].lineno}" if frames else ""
    return f"{error!a:.{MAX_ERROR_LETTERS}}{place}"


def hold_reason(what: str) -> str:
    return (
        f"Kuntur failed to handle this job ({what}). Please report this bug. To go on, correct "
        "any unusual attribute with condor_qedit and use condor_release, or remove the job"
    )
