"""Decides whether a quick failure is the job's or the machine's, before it is logged.

A job whose end has been logged stays ended. So in a pool of several machines, a run that fails
quickly gives up its slot and is then *undecided* until other runs show whose fault it was. It is
stored as a run whose outputs wait for delivery (`Publishing`), so it outlives the manager.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from kuntur.classad.lookup import names, number, string, whole_number
from kuntur.model.codes import Hold, Status
from kuntur.model.records import Publishing, Run, VacateCause
from kuntur.model.runs import Ended, Exit
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.actions.dependencies import reaches_max_failures
from kuntur.scheduler.fleet import batch_tallies, black_holes
from kuntur.scheduler.fleet.batch_tallies import SHORTEST_STREAK
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Partition
from kuntur.scheduler.matching.fit import Fit
from kuntur.scheduler.state.fleet import Batch, Failure
from kuntur.scheduler.state.state import State

NO_TASK = 0
START_FAULTS = (
    *(Hold.FAILED_TO_CREATE_PROCESS, Hold.IWD_ERROR, Hold.INVALID_CONTAINER_IMAGE),
    *(Hold.UNABLE_TO_OPEN_INPUT, Hold.UNABLE_TO_OPEN_OUTPUT, Hold.TRANSFER_INPUT_ERROR),
)
SIGILL, SIGBUS = 4, 7
# A program or library is missing or cannot be run, the processor is too old, or a mount has gone.
TYPICAL_OF_A_MACHINE = (
    *(Exit(126), Exit(127), Exit(128 + SIGILL), Exit(128 + SIGBUS)),
    *(Exit(SIGILL, by_signal=True), Exit(SIGBUS, by_signal=True)),
)
LEAST_FAILURE_RATE = 0.01
# The chance of a streak on a sound machine. If the batch never fails elsewhere, two failures are
# enough to run the jobs again, and three to quarantine the machine.
CHANCE_TO_RERUN, CHANCE_TO_QUARANTINE = 2e-4, 2e-6
LONGEST_STREAK = 200
LEAST_WAIT_SECONDS, MOST_WAIT_SECONDS = 3, 60
CHECK_SECONDS = 0.5
JUDGED_PER_SECOND = 4000  # With more undecided runs, they are looked at less often.
MAX_EXCUSES = 3  # For one job, so that it does end.


class Verdict(Enum):
    """What to do about an undecided failure."""

    WAIT = auto()
    COUNTS = auto()  # The failure is the job's own.
    TRIAL = auto()  # Nothing is known of the batch elsewhere, so this job goes to find out.
    RERUN = auto()  # The batch does well elsewhere.
    QUARANTINE = auto()  # As RERUN, and the machine has failed too many jobs for chance.


def is_undecided(run: Run) -> bool:
    return isinstance(run.result, Publishing) and run.result.task == NO_TASK


def defer(state: State, job: Job, run: Run, ended: Ended) -> bool:
    """Record a run's end. Return True if it is a quick failure, which `decide` will yield later."""
    if not state.settings.quarantine_seconds or run.claim.universe or run.stop:
        return False
    if len(state.machines) < 2 or (
        ended.fault.code not in START_FAULTS if ended.fault else not ended.exit
    ):
        return False
    name, fleet = run.claim.machine, state.fleet
    good = not ended.fault and ended.exit == Exit(whole_number(job, "jobsuccessexitcode") or 0)
    if good:
        batch_tallies.record(state, job, name, good=True)
        black_holes.on_success(state, name)
        fleet.trusted.add((name, job.cluster.owner))
    if good or (number(job, "lastremotewallclocktime") or 0) > state.settings.quick_seconds:
        _end_streak(state, job, run, good=good)
        return False
    batch_tallies.record(state, job, name, good=False)
    run.result = Publishing(ended, NO_TASK, state.now)
    state.save(job)
    fleet.to_decide.append(_add(state, job, run, ended))
    return True


def restore(state: State) -> None:
    """Find the undecided runs again after a restart, which has lost all that was known of them."""
    state.publishing.pop(NO_TASK, None)
    for _, job in sorted(state.runs.items()):
        if (run := job.run) and run.result and is_undecided(run):
            _add(state, job, run, run.result.ended).is_restored = True


def _add(state: State, job: Job, run: Run, ended: Ended) -> Failure:
    seconds = number(job, "lastremotewallclocktime") or 0
    failure = Failure(
        job, run.id, run.claim.machine, batch_tallies.batches(job)[0], ended, state.now, seconds
    )
    fleet = state.fleet
    fleet.undecided[run.id] = failure
    fleet.streaks.setdefault(failure.machine, deque(maxlen=LONGEST_STREAK)).append(failure)
    _schedule_decision(state)
    return failure


def _schedule_decision(state: State) -> None:
    seconds = max(CHECK_SECONDS, len(state.fleet.undecided) / JUDGED_PER_SECOND)
    state.fleet.next_decision = min(state.fleet.next_decision, state.now + seconds)


def _end_streak(state: State, job: Job, run: Run, *, good: bool) -> None:
    """Drop the failures that began before this run, which shows that the machine worked then."""
    streak = state.fleet.streaks.get(run.claim.machine)
    while streak and streak[0].began <= run.since + CHECK_SECONDS:
        failure = streak.popleft()
        if good and failure.batch == batch_tallies.batches(job)[0]:
            failure.is_jobs_fault = True
            state.fleet.to_decide.append(failure)


def decide(state: State) -> Iterator[tuple[Job, Run, Ended]]:
    """The undecided runs that can now be settled, each with the end that it is to have."""
    fleet = state.fleet
    if state.now >= fleet.next_decision:
        fleet.to_decide, fleet.next_decision = list(fleet.undecided.values()), math.inf
        waiting = {batch for one in fleet.to_decide for batch in batch_tallies.batches(one.job)}
        fleet.trials = {batch: job for batch, job in fleet.trials.items() if batch in waiting}
    while fleet.to_decide:
        due, fleet.to_decide = fleet.to_decide, []
        for failure in due:
            job, run = failure.job, failure.job.run
            if failure.run not in fleet.undecided:
                continue
            if not run or run.id != failure.run:  # It was forced out.
                del fleet.undecided[failure.run]
            elif (
                verdict := Verdict.COUNTS if run.stop else _judge(state, failure)
            ) != Verdict.WAIT:
                del fleet.undecided[failure.run]
                if verdict != Verdict.COUNTS:
                    run.vacate_cause = VacateCause.EXCUSED.value
                yield job, run, _carry_out(state, failure, verdict)
    if fleet.undecided:
        _schedule_decision(state)


def _judge(state: State, failure: Failure) -> Verdict:
    """Decide, from how its batch does on other machines, whose fault a failure is."""
    job, waited = failure.job, state.now - failure.at
    may_wait = waited < MOST_WAIT_SECONDS + 2 * failure.seconds
    if failure.is_jobs_fault or _excuses(job) >= MAX_EXCUSES:
        return Verdict.COUNTS
    if not any(_places_elsewhere(state, failure)):
        is_reconnecting = failure.is_restored and may_wait
        return Verdict.WAIT if is_reconnecting else Verdict.COUNTS
    batch, elsewhere = batch_tallies.elsewhere(state, failure)
    if elsewhere.failure_rate is not None:
        failure.chance = max(elsewhere.failure_rate, LEAST_FAILURE_RATE)
        return _judge_by_others(state, failure, batch)
    streak = state.fleet.streaks.get(failure.machine, ())
    if elsewhere.fails:
        for one in [one for one in streak if one.batch == failure.batch]:
            one.is_jobs_fault = True
        return Verdict.COUNTS
    trial = state.fleet.trials.get(batch)
    is_streak = _has_several_jobs(streak)
    if elsewhere.is_starting or (trial and trial is not job and _is_on_trial(trial)):
        if is_streak and elsewhere.is_starting and waited < CHECK_SECONDS:
            black_holes.pause(state, failure, failure.proof_seconds)
        return _await_evidence(state, failure, is_starting=elsewhere.is_starting)
    if trial or _excuses(job):
        return Verdict.COUNTS
    if not is_streak and _more_may_fail(state, failure, batch):
        return Verdict.WAIT
    has_free_slot = any(
        not Fit(job, one.free, state.now, state.rng).refusal()
        for one in _places_elsewhere(state, failure)
    )
    is_suspect = _is_typical(failure) and not batch_tallies.works_here(state, failure, batch)
    is_new = (failure.machine, job.cluster.owner) not in state.fleet.trusted
    if is_streak or ((is_suspect or is_new) and has_free_slot):
        state.fleet.trials[batch] = job
        return Verdict.TRIAL
    return Verdict.COUNTS


def _await_evidence(state: State, failure: Failure, *, is_starting: bool) -> Verdict:
    """Wait a limited time for the batch's runs or its trial job on other machines."""
    streak = state.fleet.streaks.get(failure.machine, ())
    if not is_starting and reaches_max_failures(failure.job, len(streak) - 1):
        return Verdict.COUNTS
    patience = _trial_seconds(state, failure) + 2 * failure.seconds
    return Verdict.WAIT if state.now - failure.at < patience else Verdict.COUNTS


def _trial_seconds(state: State, failure: Failure) -> float:
    """How long a job may wait to be tried on another machine."""
    is_typical = failure.ended.exit in TYPICAL_OF_A_MACHINE
    return max(MOST_WAIT_SECONDS, state.settings.quarantine_seconds if is_typical else 0)


def _has_several_jobs(streak: Iterable[Failure]) -> bool:
    seen = set()
    for failure in streak:
        if not failure.is_jobs_fault:
            seen.add(failure.name)
        if len(seen) >= SHORTEST_STREAK:
            return True
    return False


def _is_on_trial(job: Job) -> bool:
    """Whether the job is still on its way to another machine."""
    return job.status in (Status.IDLE, Status.RUNNING) and bool(job.lookup("kunturavoids"))


def _judge_by_others(state: State, failure: Failure, batch: Batch) -> Verdict:
    """Judge a failure whose batch does well on another machine."""
    job, streak = failure.job, state.fleet.streaks.get(failure.machine, ())
    chance = math.prod(
        failure.chance if batch in batch_tallies.batches(one.job) else one.chance
        for one in streak
        if not one.is_jobs_fault
    )
    if chance <= CHANCE_TO_QUARANTINE or black_holes.is_quarantined(state, failure.machine):
        return Verdict.QUARANTINE
    works_here = batch_tallies.works_here(state, failure, batch)
    if failure.machine in names(job, "kunturfailedon") or (works_here and _excuses(job)):
        return Verdict.COUNTS
    if _more_may_fail(state, failure, batch):
        return Verdict.WAIT
    is_suspect = not works_here or chance <= CHANCE_TO_RERUN or _is_typical(failure)
    return Verdict.RERUN if is_suspect else Verdict.COUNTS


def _more_may_fail(state: State, failure: Failure, batch: Batch) -> bool:
    """Whether it is too early to say that the machine fails no other job like this one."""
    waited = state.now - failure.at
    if waited < LEAST_WAIT_SECONDS:
        return True
    ages = batch_tallies.ages_here(state, failure, batch)
    return waited < failure.proof_seconds and any(age < failure.proof_seconds for age in ages)


def _is_typical(failure: Failure) -> bool:
    """Whether the failure suggests a broken machine, or its evidence was lost in a restart."""
    return failure.is_restored or failure.ended.exit in TYPICAL_OF_A_MACHINE


def _excuses(job: Job) -> int:
    """Return how many of the job's failures were not counted against it."""
    return whole_number(job, "kunturexcuses") or 0


def _places_elsewhere(state: State, failure: Failure) -> Iterator[Partition]:
    """The open slots that could run the job, on machines that have not failed it."""
    job = failure.job
    tried = {failure.machine, *names(job, "kunturfailedon")}
    for one in state.matchmaker.summary.partitions:
        is_new = one.open and one.machine.name not in tried
        if is_new and not Fit(job, one.whole, state.now, state.rng).refusal():
            yield one


def _carry_out(state: State, failure: Failure, verdict: Verdict) -> Ended:
    """Apply a verdict, and return the end that the run is to have."""
    job, name, fleet = failure.job, failure.machine, state.fleet
    if verdict == Verdict.COUNTS:
        failure.was_counted = True
        if _excuses(job):  # Its batch's other failures may be waiting to hear of this.
            fleet.next_decision = state.now
            tried = (name, *names(job, "kunturfailedon"))
            fleet.trusted.update((machine, job.cluster.owner) for machine in tried)
        black_holes.clear_other_machines(state, failure)
        return failure.ended
    failed_on = ",".join(dict.fromkeys([*names(job, "kunturfailedon"), name]))
    state.add(job, KunturExcuses=1)
    state.set(job, KunturFailedOn=failed_on)
    if verdict != Verdict.QUARANTINE:
        is_trial = verdict == Verdict.TRIAL
        seconds = _trial_seconds(state, failure) if is_trial else state.settings.quarantine_seconds
        state.set(job, KunturAvoids=failed_on, KunturAvoidSeconds=seconds)
    elif not black_holes.is_quarantined(state, name):
        streak = fleet.streaks.get(name, ())
        black_holes.begin(state, failure, len(streak))
        fleet.to_decide += (one for one in fleet.undecided.values() if one.machine == name)
        for earlier in streak:
            _refund(state, earlier)
    why = {
        Verdict.TRIAL: f"the job runs on another machine, to see whether {name} is at fault",
        Verdict.RERUN: f"{name} may be at fault, since jobs like this one do well elsewhere",
        Verdict.QUARANTINE: f"{name} fails jobs that do well elsewhere",
    }[verdict]
    excuse = f"This failure ({failure.words}) is not counted: {why}."
    return Ended(failure.ended.usage, lost=excuse, staged=failure.ended.staged)


def _refund(state: State, failure: Failure) -> None:
    """Take back a failure that was counted before its machine was found at fault.

    A job that has left the queue cannot be helped: its log has said that it ended.
    """
    job, fault = failure.job, failure.ended.fault
    if not failure.was_counted or failure.is_jobs_fault:
        return
    failure.was_counted = False
    if not job.in_queue or job.status in job_actions.OVER:
        return
    if not fault:
        state.set(job, NumJobCompletions=max((whole_number(job, "numjobcompletions") or 0) - 1, 0))
    elif job.status == Status.HELD and string(job, "holdreason") == fault.reason:
        job_actions.release(state, job, f"It was held through the fault of {failure.machine}")
