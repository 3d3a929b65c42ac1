"""When a job may start, and what happens when it runs long, fails or is stopped."""

import re

from kuntur.classad import Expr, load, parse, quote
from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError
from kuntur.model.codes import Hold, Status
from kuntur.submit.command import Command, Need, Section
from kuntur.submit.job import Job
from kuntur.submit.kinds import (
    BOOLEAN,
    COUNT,
    EXPRESSION,
    INTEGER,
    POSITIVE,
    Kind,
    read_boolean,
    read_expression,
    read_integer,
)
from kuntur.submit.subjects import times

CRON = ("CronMinute", "CronHour", "CronDayOfMonth", "CronMonth", "CronDayOfWeek")
DEFERRED = Need(
    "deferral_time or a cron_ command", lambda job: any(map(job.has, ("DeferralTime", *CRON)))
)
NO_LIMIT = str(2**31 - 1)
CLUSTER_WIDE = {
    "JobMaterializeMaxIdle": "max_idle",
    "JobMaterializeLimit": "max_materialize",
    "RunAfter": "run_after",
}


def _signal(text: str, job: Job) -> str:
    from signal import Signals

    names = {str(signal.value): signal.name for signal in Signals}
    name = names.get(text, text.upper())
    if name not in Signals.__members__:
        raise KunturError(f"there is no signal {text}", "write a name such as SIGTERM, or a number")
    return quote(name)


def _seconds(text: str, job: Job) -> str:
    value = load(expression := read_expression(text))
    if not isinstance(value, Expr) and (
        type(value) not in (int, float) or expression.startswith("-")
    ):
        fix = "write seconds, or an expression such as time() + 60"
        raise KunturError(f"{text} is not a number of seconds", fix)
    return expression


def _moment(text: str, job: Job) -> str:
    from kuntur.classad.dates import read_date

    moment = read_date(text, job.context.now)
    return _seconds(text, job) if moment is None else str(moment)


def _cron(least: int, most: int) -> Kind:
    def convert(text: str, job: Job) -> str:
        for part in text.replace(" ", "").split(","):
            match = re.fullmatch(r"(?:\*|(\d\d?)(?:-(\d\d?))?)(?:/0?[1-9]\d?)?", part, re.ASCII)
            bounds = [int(bound) for bound in match.groups() if bound] if match else [-1]
            if [least, *bounds, most] != sorted([least, *bounds, most]):
                fix = f"write numbers from {least} to {most}, as in 1,3 or 1-5 or * or */2"
                raise KunturError(f"{part!r} is not a time", fix)
        return quote(text.replace(" ", ""))

    return Kind(f"{least} to {most}", convert)


SIGNAL = Kind("signal", _signal)
SECONDS = Kind("seconds", _seconds)
MOMENT = Kind("date or seconds", _moment)
LIMIT = Kind("integer", lambda text, _: str(most) if (most := read_integer(text)) > 0 else NO_LIMIT)

SECTIONS = (
    Section(
        "Waiting in the queue",
        Command("hold", "", BOOLEAN, "Queue the job on hold."),
        Command("priority", "JobPrio", INTEGER, "Higher runs first among your own jobs.", "prio"),
        Command(
            "max_idle",
            "JobMaterializeMaxIdle",
            POSITIVE,
            "Show at most this many idle jobs of the cluster in the queue.",
            "materialize_max_idle",
        ),
        Command(
            "max_materialize",
            "JobMaterializeLimit",
            LIMIT,
            "The same for all its jobs; 0 is no limit.",
        ),
        Command("leave_in_queue", "LeaveJobInQueue", EXPRESSION, "Keep an ended job while true."),
        Command("noop_job", "IsNoopJob", EXPRESSION, "End at once, without running."),
        Command("noop_job_exit_code", "NoopJobExitCode", EXPRESSION, "The code it ends with."),
        Command("noop_job_exit_signal", "NoopJobExitSignal", EXPRESSION, "Or the signal."),
    ),
    Section(
        "Starting at a set time",
        Command(
            "deferral_time",
            "DeferralTime",
            MOMENT,
            "Start then: `2026-12-24 09:00`, or seconds since 1970.",
        ),
        Command("cron_minute", "CronMinute", _cron(0, 59), "As in crontab: `0,30` or `*/5`."),
        Command("cron_hour", "CronHour", _cron(0, 23), "Likewise."),
        Command("cron_day_of_month", "CronDayOfMonth", _cron(1, 31), "Likewise."),
        Command("cron_month", "CronMonth", _cron(1, 12), "Likewise."),
        Command("cron_day_of_week", "CronDayOfWeek", _cron(0, 7), "Sunday is 0 or 7."),
        Command(
            "deferral_window",
            "DeferralWindow",
            SECONDS,
            "How late the job may still start; 0 by default.",
            *("cron_window", "CronWindow"),
            need=DEFERRED,
        ),
        Command(
            "deferral_prep_time",
            "DeferralPrepTime",
            SECONDS,
            "Accepted. A job takes no slot before its time.",
            *("cron_prep_time", "CronPrepTime"),
            need=DEFERRED,
        ),
    ),
    Section(
        "Policies and retries",
        Command("periodic_hold", "PeriodicHold", EXPRESSION, "Hold the job when true."),
        Command("periodic_hold_reason", "PeriodicHoldReason", EXPRESSION, "The reason to give."),
        Command("periodic_hold_subcode", "PeriodicHoldSubCode", EXPRESSION, "The subcode."),
        Command("periodic_release", "PeriodicRelease", EXPRESSION, "Release the job when true."),
        Command("periodic_remove", "PeriodicRemove", EXPRESSION, "Remove the job when true."),
        Command("periodic_vacate", "PeriodicVacate", EXPRESSION, "Evict the job when true."),
        Command("on_exit_hold", "OnExitHold", EXPRESSION, "Hold the job if true when it exits."),
        Command("on_exit_hold_reason", "OnExitHoldReason", EXPRESSION, "The reason to give."),
        Command("on_exit_hold_subcode", "OnExitHoldSubCode", EXPRESSION, "The subcode."),
        Command("on_exit_remove", "OnExitRemove", EXPRESSION, "Run again if false when it exits."),
        Command("max_retries", "JobMaxRetries", COUNT, "Run a failed job again this many times."),
        Command(
            "success_exit_code", "JobSuccessExitCode", INTEGER, "The code of success, if not 0."
        ),
        Command("retry_until", "", EXPRESSION, "An exit code, or a condition, that ends retries."),
        Command("allowed_job_duration", "AllowedJobDuration", SECONDS, "Hold a longer run."),
        Command(
            "allowed_execute_duration",
            "AllowedExecuteDuration",
            SECONDS,
            "The same, not counting transfers, and since the last checkpoint.",
        ),
    ),
    Section(
        "Stopping a job",
        Command("kill_sig", "KillSig", SIGNAL, "What asks the job to stop; SIGTERM by default."),
        Command("remove_kill_sig", "RemoveKillSig", SIGNAL, "The same when it is removed."),
        Command("hold_kill_sig", "HoldKillSig", SIGNAL, "The same when it is held."),
        Command("job_max_vacate_time", "JobMaxVacateTime", SECONDS, "The time it then has."),
        Command("kill_sig_timeout", "KillSigTimeout", COUNT, "The older name for that time."),
        Command("want_graceful_removal", "WantGracefulRemoval", EXPRESSION, "Ask before killing."),
        Command(
            "max_job_retirement_time",
            "MaxJobRetirementTime",
            SECONDS,
            "Yield a wanted slot after this long, though the machine would allow more.",
        ),
    ),
    Section(
        "Claims on machines",
        Command("job_lease_duration", "JobLeaseDuration", SECONDS, "How long to run out of touch."),
        Command("next_job_start_delay", "NextJobStartDelay", SECONDS, "Wait before the next job."),
        Command("match_list_length", "LastMatchListLength", COUNT, "Matches to remember."),
        support="warned",
    ),
)


def status(job: Job) -> None:
    if read_boolean(job.text("hold") or "false"):
        job.set("JobStatus", str(Status.HELD.value))
        job.set("HoldReasonCode", str(Hold.SUBMITTED_ON_HOLD.value))
        job.set("HoldReasonSubCode", "0")
        job.set_string("HoldReason", "submitted on hold at user's request")
    else:
        job.set("JobStatus", str(Status.IDLE.value))


def deferral(job: Job) -> None:
    times.check(job)
    if DEFERRED.met(job):
        job.default("DeferralWindow", "0")
        job.default("DeferralPrepTime", "300")


def retries(job: Job) -> None:
    until, has_code = job.text("retry_until"), job.has("JobSuccessExitCode")
    if not (until or has_code or job.has("JobMaxRetries")):
        return
    job.default("JobMaxRetries", str(job.config[settings.DEFAULT_JOB_MAX_RETRIES]))
    job.default("OnExitHold", "false")
    success = "JobSuccessExitCode" if has_code else "0"
    ends = ["NumJobCompletions > JobMaxRetries", f"ExitCode =?= {success}"]
    if until and parse(until, old=True).references:
        ends.append(f"({read_expression(until)})")
    elif until:
        ends.append(f"ExitCode =?= {read_integer(until)}")
    if own := job.attribute("OnExitRemove", verbatim=True):
        ends.append(f"({own})")
    job.set("OnExitRemove", " || ".join(ends))
