"""The submit commands for when a job starts, and for its holds, retries and removal."""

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
        Command(
            "priority",
            "JobPrio",
            INTEGER,
            "Among your own jobs, those with a higher priority run first.",
            "prio",
        ),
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
            "Show at most this many jobs of the cluster in the queue. 0 means no limit.",
        ),
        Command(
            "leave_in_queue",
            "LeaveJobInQueue",
            EXPRESSION,
            "Keep the job in the queue after it ends, while this is true.",
        ),
        Command(
            "noop_job",
            "IsNoopJob",
            EXPRESSION,
            "If this is true, the job ends at once without running.",
        ),
        Command(
            "noop_job_exit_code",
            "NoopJobExitCode",
            EXPRESSION,
            "The exit code that a noop_job ends with.",
        ),
        Command(
            "noop_job_exit_signal",
            "NoopJobExitSignal",
            EXPRESSION,
            "The signal that a noop_job ends with.",
        ),
    ),
    Section(
        "Starting at a set time",
        Command(
            "deferral_time",
            "DeferralTime",
            MOMENT,
            "The time to start, as `2026-12-24 09:00` or as seconds since 1970.",
        ),
        Command(
            "cron_minute",
            "CronMinute",
            _cron(0, 59),
            "The minutes at which to start, as in crontab: `0,30` or `*/5`.",
        ),
        Command("cron_hour", "CronHour", _cron(0, 23), "The hours at which to start."),
        Command(
            "cron_day_of_month",
            "CronDayOfMonth",
            _cron(1, 31),
            "The days of the month on which to start.",
        ),
        Command("cron_month", "CronMonth", _cron(1, 12), "The months in which to start."),
        Command(
            "cron_day_of_week",
            "CronDayOfWeek",
            _cron(0, 7),
            "The days of the week on which to start. Sunday is 0 or 7.",
        ),
        Command(
            "deferral_window",
            "DeferralWindow",
            SECONDS,
            "How many seconds late the job may still start. The default is 0.",
            *("cron_window", "CronWindow"),
            need=DEFERRED,
        ),
        Command(
            "deferral_prep_time",
            "DeferralPrepTime",
            SECONDS,
            "It is accepted but not needed: a job takes no slot before its start time.",
            *("cron_prep_time", "CronPrepTime"),
            need=DEFERRED,
        ),
    ),
    Section(
        "Policies and retries",
        Command("periodic_hold", "PeriodicHold", EXPRESSION, "Hold the job when this is true."),
        Command(
            "periodic_hold_reason",
            "PeriodicHoldReason",
            EXPRESSION,
            "The HoldReason that periodic_hold gives.",
        ),
        Command(
            "periodic_hold_subcode",
            "PeriodicHoldSubCode",
            EXPRESSION,
            "The HoldReasonSubCode that periodic_hold gives.",
        ),
        Command(
            "periodic_release",
            "PeriodicRelease",
            EXPRESSION,
            "Release the held job when this is true.",
        ),
        Command(
            "periodic_remove", "PeriodicRemove", EXPRESSION, "Remove the job when this is true."
        ),
        Command(
            "periodic_vacate", "PeriodicVacate", EXPRESSION, "Evict the job when this is true."
        ),
        Command(
            "on_exit_hold", "OnExitHold", EXPRESSION, "Hold the job if this is true when it exits."
        ),
        Command(
            "on_exit_hold_reason",
            "OnExitHoldReason",
            EXPRESSION,
            "The HoldReason that on_exit_hold gives.",
        ),
        Command(
            "on_exit_hold_subcode",
            "OnExitHoldSubCode",
            EXPRESSION,
            "The HoldReasonSubCode that on_exit_hold gives.",
        ),
        Command(
            "on_exit_remove",
            "OnExitRemove",
            EXPRESSION,
            "Run the job again if this is false when it exits.",
        ),
        Command(
            "max_retries",
            "JobMaxRetries",
            COUNT,
            "Run a failed job again, at most this many times.",
        ),
        Command(
            "success_exit_code",
            "JobSuccessExitCode",
            INTEGER,
            "The exit code that means success. The default is 0.",
        ),
        Command("retry_until", "", EXPRESSION, "An exit code, or a condition, that ends retries."),
        Command(
            "allowed_job_duration",
            "AllowedJobDuration",
            SECONDS,
            "Hold the job if one run takes longer than this.",
        ),
        Command(
            "allowed_execute_duration",
            "AllowedExecuteDuration",
            SECONDS,
            "Hold the job if its program runs longer than this since its start or its last "
            "checkpoint. File transfer does not count.",
        ),
    ),
    Section(
        "Stopping a job",
        Command(
            "kill_sig",
            "KillSig",
            SIGNAL,
            "The signal that asks the job to stop. The default is SIGTERM.",
        ),
        Command(
            "remove_kill_sig",
            "RemoveKillSig",
            SIGNAL,
            "The signal that asks the job to stop when it is removed.",
        ),
        Command(
            "hold_kill_sig",
            "HoldKillSig",
            SIGNAL,
            "The signal that asks the job to stop when it is held.",
        ),
        Command(
            "job_max_vacate_time",
            "JobMaxVacateTime",
            SECONDS,
            "The time that the job has to exit after that signal.",
        ),
        Command(
            "kill_sig_timeout", "KillSigTimeout", COUNT, "The older name of job_max_vacate_time."
        ),
        Command(
            "want_graceful_removal",
            "WantGracefulRemoval",
            EXPRESSION,
            "When the job is removed, ask it to stop before killing it.",
        ),
        Command(
            "max_job_retirement_time",
            "MaxJobRetirementTime",
            SECONDS,
            "Let the job be preempted after it has run this long, even if the machine would give "
            "it more time.",
        ),
    ),
    Section(
        "Claims on machines",
        Command(
            "job_lease_duration",
            "JobLeaseDuration",
            SECONDS,
            "How long the job keeps running while its machine cannot reach the manager.",
        ),
        Command(
            "next_job_start_delay",
            "NextJobStartDelay",
            SECONDS,
            "How long to wait before the next job starts.",
        ),
        Command(
            "match_list_length",
            "LastMatchListLength",
            COUNT,
            "The number of recent matches to record.",
        ),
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
    """Turn max_retries, retry_until and success_exit_code into the job's OnExitRemove."""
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
