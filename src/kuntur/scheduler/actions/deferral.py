"""Decides when a job with a deferral_time or cron_* commands may start."""

from kuntur.classad import Expr, evaluate_timed, unparse
from kuntur.classad.lookup import number, value
from kuntur.model import crontab
from kuntur.model.codes import Hold
from kuntur.model.runs import Fault
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.state.state import State

CRON_FIELDS = ("cronminute", "cronhour", "crondayofmonth", "cronmonth", "crondayofweek")
KEYS = frozenset({"deferraltime", *CRON_FIELDS})
LATE_START_SECONDS = 5  # A start at the very second is not missed, though the window is 0.


def must_wait(state: State, job: Job) -> bool | Fault:
    """Return whether an idle job's start time is in the future, or a fault to hold it for."""
    due = _start_time(state, job)
    if due is None or isinstance(due, Fault):
        return due or False
    if state.now < due:
        state.wake(job, due)
        return True
    if (number(job, "jobcurrentstartdate") or -1) >= int(due):
        return False  # It did start in time, and this is a rerun.
    window = number(job, "deferralwindow") or 0
    if state.now < due + window + LATE_START_SECONDS:
        state.wake(job, due + window + LATE_START_SECONDS)
        return False
    late = int(state.now - due)
    reason = f"The job is {late} seconds past its start time, and its window is {window:g}."
    fix = (
        f"To let it start later: condor_qedit {job!r} DeferralWindow {late + 3600}, "
        f"then condor_release {job!r}"
    )
    return Fault(Hold.MISSED_DEFERRED_EXECUTION_TIME.value, 0, f"{reason} {fix}", fix)


def _start_time(state: State, job: Job) -> float | Fault | None:
    """Return when the job may start, None if it is not deferred, or a fault to hold it for."""
    if (fixed := number(job, "kunturstarttime")) is not None:
        return fixed
    if line := _cron_line(job):
        if (due := crontab.next_time(line, state.now)) is None:
            reason = f"Its cron_* commands ({line}) name a time that never comes"
            return Fault(Hold.INVALID_CRON_SETTINGS.value, 0, reason)
        state.set(job, KunturStartTime=due, DeferralTime=due)
        return due
    given = job.lookup("deferraltime")
    if given is None or unparse(given) == "undefined":
        return None
    found, timed = evaluate_timed(given, job, state.now, state.rng)
    if not isinstance(found, int | float) or not abs(found) < 1e18:
        value_is = f", which is {unparse(found)}" if isinstance(given, Expr) else ""
        reason = f"Its DeferralTime is not a time: {unparse(given)}{value_is}."
        fix = (
            "To give it one: "
            f"condor_qedit {job!r} DeferralTime SECONDS_SINCE_1970, then condor_release {job!r}"
        )
        return Fault(Hold.MISSED_DEFERRED_EXECUTION_TIME.value, 0, f"{reason} {fix}", fix)
    if timed:  # Otherwise `time() + 60` would always be a minute away.
        state.set(job, KunturStartTime=int(found))
    return int(found)


def _cron_line(job: Job) -> str | None:
    fields = [value(job, key) for key in CRON_FIELDS]
    if all(field is None for field in fields):
        return None
    return " ".join("*" if field is None else str(field).replace(" ", "") for field in fields)


def forget(state: State, job: Job) -> None:
    """Clear the job's cached start time, so that it is computed again."""
    if job.own and "kunturstarttime" in job.own:
        state.set(job, KunturStartTime=None)
