"""What users and policies can do to a job. Each action returns why it could not, or None."""

from collections.abc import Callable
from typing import Any

from kuntur.classad import Ad, is_true, load, unparse
from kuntur.classad.lookup import names, number, string, value, whole_number
from kuntur.model.access_protocol import ClearSpool, Discard, Notify, Publish
from kuntur.model.api import Attributes
from kuntur.model.codes import Event, Hold, Status, Universe
from kuntur.model.records import Publishing, Run, Stop, Undelivered, VacateCause
from kuntur.model.runs import EditRun, Ended, Exit, ForgetRun, PauseRun, StopRun
from kuntur.scheduler.actions import deferral, dependencies, run_accounting
from kuntur.scheduler.actions.disk_full_retry import is_redelivering
from kuntur.scheduler.actions.user_log import announce, log
from kuntur.scheduler.jobs.job import DEFAULTS, Job
from kuntur.scheduler.jobs.parallel_nodes import node_runs
from kuntur.scheduler.machines.machine import grace_seconds
from kuntur.scheduler.matching.local_jobs import has_remote_job
from kuntur.scheduler.state.state import State

ACTIVE = (Status.RUNNING, Status.SUSPENDED)
OVER = (Status.REMOVED, Status.COMPLETED)
NOTIFY_ALWAYS, NOTIFY_COMPLETE, NOTIFY_ERROR, NOTIFY_START = 1, 2, 3, 4
COUNTERS = frozenset(map(str.lower, DEFAULTS)) - {"jobprio"}
MAY_HAVE_SPOOLED = ("kunturcheckpoint", "stageinfinish", "allremotehosts")  # The last, by a node.
HOLD_LABELS = {code.value: code.label for code in Hold}


def hold(
    state: State,
    job: Job,
    reason: str,
    code: int = Hold.USER_REQUEST,
    subcode: int = 0,
    fix: str = "",
) -> str | None:
    """Put a job on hold. `fix` is the last sentence of `reason`, if that says what to do."""
    job = job.whole
    if job.status == Status.HELD:
        return None
    if job.status in OVER:
        return "has already finished"
    result = job.run and job.run.result
    if job.status in ACTIVE and isinstance(result, Publishing) and result.ended.exit:
        return "has just exited; if it stays in the queue, try again"
    state.set_status(job, Status.HELD)
    # Before the hold has a code, by which `stop` could take the run for a redelivery.
    stop(state, job, f"The job was put on hold: {reason}", "holdkillsig")
    why = {"HoldReason": reason, "HoldReasonCode": int(code), "HoldReasonSubCode": subcode}
    state.set(job, **why)
    if fix:
        state.set(job, KunturHoldFix=fix)
    _count_hold(state, job, code)
    announce(state, job, Event.HELD, why)
    if code != Hold.USER_REQUEST:
        _notify(state, job, Event.HELD, (NOTIFY_ALWAYS, NOTIFY_ERROR))
    return None


def _count_hold(state: State, job: Job, code: int) -> None:
    label = HOLD_LABELS.get(code, Hold.UNSPECIFIED.label)
    before = value(job, "numholdsbyreason")
    counts = Ad(before if isinstance(before, Ad) else ())
    counts[label] = (whole_number(counts, label.lower()) or 0) + 1
    state.set(job, NumHoldsByReason=load(unparse(counts)))
    state.add(job, NumHolds=1)


def release(state: State, job: Job, reason: str) -> str | None:
    if job.status != Status.HELD:
        return "is not held"
    is_delivering = is_redelivering(job)
    for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode"):
        state.set(job, **{f"Last{name}": job.lookup(name.lower()), name: None})
    state.set(job, ReleaseReason=reason)
    deferral.forget(state, job)
    announce(state, job, Event.RELEASED, {"Reason": reason})
    if job.run and isinstance(job.run.result, Undelivered):
        state.set_status(job, Status.RUNNING)
        publish(state, job, job.run, job.run.result.ended)
    else:
        state.set_status(job, Status.RUNNING if is_delivering else Status.IDLE)
    return None


def remove(state: State, job: Job, reason: str) -> str | None:
    if job.status == Status.REMOVED:
        return None
    if job.run and (isinstance(job.run.result, Undelivered) or is_redelivering(job)):
        abandon(state, job, job.run)
    had_ended = job.status == Status.COMPLETED
    state.set(job, RemoveReason=reason)
    state.set_status(job, Status.REMOVED)
    stop(state, job, f"The job was removed: {reason}", "removekillsig")
    if not had_ended:
        if has_remote_job(job):
            state.set(job, KunturAbortIsOwed=True)
        else:
            announce(state, job, Event.ABORTED, {"Reason": reason})
        dependencies.record(state, job, "removed")
    leave_if_free(state, job)
    return None


def log_owed_abort(state: State, job: Job) -> None:
    """Log a removed grid job's abort event, which waits until its remote job is cancelled."""
    if job.lookup("kunturabortisowed"):
        state.set(job, KunturAbortIsOwed=None)
        log(state, job, Event.ABORTED, {"Reason": string(job, "removereason")})


def force_out(state: State, job: Job, reason: str) -> str | None:
    """Take a removed job out of the queue without waiting for its run (condor_rm -forcex)."""
    if job.status != Status.REMOVED:
        return "has not been removed; run condor_rm on it first"
    if job.run:
        abandon(state, job, job.run)
    state.local.discard(job)
    log_owed_abort(state, job)
    leave(state, job)
    return None


def vacate(state: State, job: Job, reason: str, grace: float | None = None) -> str | None:
    if not job.run or job.run.result or not (job.status in ACTIVE or job.run.is_prefetched):
        return "is not running"
    if job.run.claim.universe == Universe.GRID:
        return "is a grid job, which cannot be evicted; hold it and release it"
    stop(state, job, reason, "killsig", grace)
    return None


def _pause(state: State, job: Job, paused: bool) -> str | None:
    run = job.run
    if not run or run.stop or run.result or run.is_prefetched or run.paused == paused:
        return "is not running" if paused else "is not suspended"
    if run.claim.universe == Universe.GRID:
        return "is a grid job, which cannot be suspended"
    run.paused = paused
    state.save(job)
    state.order(run, PauseRun(run.id, paused))
    return None


def edit(state: State, job: Job, attributes: Attributes) -> None:
    """Apply a condor_qedit. `KunturEdited` lists the edited attributes, which a rerun keeps."""
    state.edit(job, attributes)
    keys = {key for key in map(str.lower, attributes) if not key.startswith("kuntur")} - COUNTERS
    if not keys.issubset(before := names(job, "kunturedited")):
        state.set(job, KunturEdited=",".join(sorted(keys.union(before))))
    if not deferral.KEYS.isdisjoint(map(str.lower, attributes)):
        deferral.forget(state, job)
    if job.run and not job.run.result:
        state.order(job.run, EditRun(job.run.id, attributes))


ACTIONS: dict[str, Callable[[State, Job, str], str | None]] = {
    "remove": remove,
    "forcex": force_out,
    "release": release,
    "suspend": lambda state, job, _: _pause(state, job, True),
    "continue": lambda state, job, _: _pause(state, job, False),
    "vacate": vacate,
    "vacate_fast": lambda state, job, reason: vacate(state, job, reason, grace=0),
}


def stop(state: State, job: Job, reason: str, signal_key: str, grace: float | None = None) -> None:
    """Ask the job's run, if it has one, to end. Stopping one node stops the whole parallel job."""
    job = job.whole
    run = job.run
    if not run or isinstance(run.result, Undelivered) or is_redelivering(job):
        return
    if not (run.stop or run.vacate_cause) and job.status in (Status.HELD, Status.REMOVED):
        run.vacate_cause = VacateCause.COMMAND.value
    if run.result:
        run.stop = run.stop or Stop(reason, "", 0)  # Only to keep the events in order.
        state.save(job)
        return
    allowed = _grace(state, job, run)
    grace = allowed if grace is None else min(grace, allowed)
    if run.stop:
        run.stop.grace = min(run.stop.grace, grace)
    else:
        signal = value(job, signal_key) or value(job, "killsig") or "SIGTERM"
        run.stop = Stop(reason, str(signal) if grace else "SIGKILL", grace)
    state.save(job)
    state.order(run, stop_order(job, run, run.stop))


def stop_order(job: Job, run: Run, stop: Stop) -> StopRun:
    status = job.whole.status
    gang = job.whole.run and job.whole.run.gang
    sends_files = status == Status.HELD or bool(gang and gang.outcome and not gang.outcome.lost)
    return StopRun(run.id, stop.signal, stop.grace, status == Status.REMOVED, sends_files)


def _grace(state: State, job: Job, run: Run) -> float:
    """Return the seconds from the soft kill to the hard kill, within the machine's limit."""
    if job.status == Status.REMOVED:
        wish = value(job, "wantgracefulremoval", state.now)
        if not (state.settings.policies.graceful_removal if wish is None else is_true(wish)):
            return 0
    runs = [node.run for node in state.nodes(run) if node.run] or [run]
    return min(grace_seconds(state.machines[one.claim.machine].ad, job, state.now) for one in runs)


def publish(state: State, job: Job, run: Run, ended: Ended) -> None:
    """Ask the courier to move a run's staged outputs into place."""
    task_id = state.outbox.post(job.cluster.courier, Publish(run.id, node_runs(run)))
    run.result = Publishing(ended, task_id, state.now)
    state.publishing[task_id] = job
    if job.lookup("stageinfinish"):
        state.set(job, KunturHasSpooledResults=True)  # So that their loss is noticed.
    if job.status == Status.REMOVED:
        state.to_review.append(job)
    state.save(job)


def abandon(state: State, job: Job, run: Run) -> None:
    """Detach a run from its job at once, at any stage, and discard its staged outputs."""
    if not run.result:
        run_accounting.free_slot(state, job, run, state.now)
        state.order(run, ForgetRun(run.id))
    state.outbox.post(job.cluster.courier, Discard(run.id, node_runs(run)))
    state.detach(job, run)
    log_deferred(state, job, run)


def take_back(state: State, job: Job, run: Run) -> None:
    """Undo a prefetched run that never began. It leaves no trace in the job's ad or log."""
    if not run.is_prefetched:  # After a reconnection, the previous run's end may be reported first.
        run_accounting.undo_start(state, job)
    run_accounting.free_slot(state, job, run, state.now)
    state.order(run, ForgetRun(run.id))
    state.detach(job, run)
    log_deferred(state, job, run)
    leave_if_removed(state, job)


def log_deferred(state: State, job: Job, run: Run) -> None:
    """Log the events that were delayed until the stopped run had ended."""
    for event in run.stop.events if run.stop else ():
        state.outbox.post(job.cluster.courier, event)


def record_exit(state: State, job: Job, exit: Exit) -> None:
    code, signal = (None, exit.number) if exit.by_signal else (exit.number, None)
    state.set(job, ExitBySignal=exit.by_signal, ExitCode=code, ExitSignal=signal)
    state.add(job, NumJobCompletions=1)


def complete(state: State, job: Job, exit: Exit, details: dict[str, Any]) -> None:
    state.set(job, CompletionDate=int(state.now))
    state.set_status(job, Status.COMPLETED)
    log(state, job, Event.TERMINATED, details)
    failed = exit.by_signal or exit.number != (whole_number(job, "jobsuccessexitcode") or 0)
    dependencies.record(state, job, "failed" if failed else "succeeded")
    wishes = (NOTIFY_ALWAYS, NOTIFY_COMPLETE, *([NOTIFY_ERROR] if failed else []))
    _notify(state, job, Event.TERMINATED, wishes)
    leave_if_free(state, job)


def notify_start(state: State, job: Job) -> None:
    if whole_number(job, "numjobstarts") == 1:
        _notify(state, job, Event.EXECUTE, (NOTIFY_START,))


def _notify(state: State, job: Job, event: Event, wishes: tuple[int, ...]) -> None:
    """Have mail sent about an event, if the job's `notification` is one of `wishes`."""
    if whole_number(job, "jobnotification") in wishes:
        state.outbox.post(job.cluster.courier, Notify(event.value, job.texts()))


def leave_if_free(state: State, job: Job) -> None:
    """Move a finished job to history, unless a run, a remote job or leave_in_queue keeps it.

    The move is then in the same commit as the job's last event.
    """
    if not (job.run or has_remote_job(job) or state.holds(job, "leavejobinqueue")):
        leave(state, job)


def leave_if_removed(state: State, job: Job) -> None:
    """Move a removed job whose run has just ended to history, without waiting for its review.

    In a large queue, that review may be several steps away.
    """
    if job.status == Status.REMOVED:
        leave_if_free(state, job)


def leave(state: State, job: Job) -> None:
    """Move a job to history, and have its spool cleared."""
    # A run that was lost may have stored a checkpoint of which nothing was heard.
    cut_short = (number(job, "numshadowstarts") or 0) > (number(job, "numjobcompletions") or 0)
    if cut_short or any(job.lookup(key) is not None for key in MAY_HAVE_SPOOLED):
        state.outbox.post(job.cluster.courier, ClearSpool(job.cluster.id, job.proc))
    if job.status == Status.REMOVED and job.lookup("otherjobremoverequirements"):
        dependencies.remove_dependents(state, job)
    state.drop(job)
