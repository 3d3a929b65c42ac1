"""The rules that a job carries, and the site's: periodic and exit expressions, limits, clocks."""

from datetime import datetime

from cronsim import CronSim, CronSimError

from kuntur.classad import Expr, Scope, Value, evaluate, is_true, unparse
from kuntur.model.codes import Hold, Status
from kuntur.model.records import Publishing, Run
from kuntur.model.runs import Exit, Fault
from kuntur.scheduler import control
from kuntur.scheduler.events import NO_USAGE, exit_details
from kuntur.scheduler.jobs import Job, all_reads, number, value, whole_number
from kuntur.scheduler.local import is_local
from kuntur.scheduler.state import State

CRON_FIELDS = ("cronminute", "cronhour", "crondayofmonth", "cronmonth", "crondayofweek")
# Each limit, the attribute that starts its clock, its hold code, and its submit command.
DURATIONS = (
    ("allowedjobduration", "jobcurrentstartdate", Hold.JOB_DURATION_EXCEEDED, "job"),
    (
        "allowedexecuteduration",
        "jobcurrentstartexecutingdate",
        Hold.JOB_EXECUTE_EXCEEDED,
        "execute",
    ),
)
# The periodic expressions that apply in each status, in the order in which they are tried.
VERBS = {
    Status.IDLE.value: ("Hold", "Remove"),
    Status.RUNNING.value: ("Hold", "Remove", "Vacate"),
    Status.SUSPENDED.value: ("Hold", "Remove", "Vacate"),
    Status.HELD.value: ("Remove", "Release"),
    Status.COMPLETED.value: ("Remove",),
    Status.REMOVED.value: (),
}
RULES = frozenset(
    {f"periodic{verb}" for verb in ("hold", "remove", "release", "vacate")}
    | {"leavejobinqueue", "isnoopjob", "deferraltime", *CRON_FIELDS}
    | {limit for limit, *_ in DURATIONS}
)
REMOVAL_PATIENCE_SECONDS = 10
LATE_START_SECONDS = 5  # A start at the very second is not missed, though the window is 0.


def review(state: State, job: Job) -> None:
    """Apply the rules to a job that has changed or whose time has come, and file it."""
    state.local.discard(job)
    if not job.in_queue:
        return
    if _has_rules(state, job) and _apply_rules(state, job):
        return
    if job.status == Status.IDLE:
        if job.place is None and not job.run:
            (state.local if is_local(job) else state.matchmaker).add(job)
    elif job.status in control.OVER:
        if job.run and job.run.result:
            _hurry(state, job, job.run)
        control.leave_if_free(state, job)


def _hurry(state: State, job: Job, run: Run) -> None:
    """A removed job waits for its outputs, but they may be stuck on a file that blocks."""
    assert isinstance(run.result, Publishing)
    due = run.result.since + REMOVAL_PATIENCE_SECONDS
    if state.now < due:
        state.wake(job, due)
    else:
        control.abandon(state, job, run)


def _has_rules(state: State, job: Job) -> bool:
    template = job.template
    if "ruled" not in template.notes:
        fixed = (template.shared.get(key, False) for key in RULES)
        varies = not RULES.isdisjoint(template.varying)
        template.notes["ruled"] = varies or any(item is not False for item in fixed)
    own = job.own and not job.own.keys().isdisjoint(RULES)
    return bool(template.notes["ruled"] or own or state.site.policies)


def _apply_rules(state: State, job: Job) -> bool:
    """True if the job must not be filed now: a rule changed it, or it waits for its time."""
    if job.run and (job.run.stop or isinstance(job.run.result, Publishing)):
        return False
    if job.status in control.ACTIVE and _overran(state, job):
        return True
    if _periodic(state, job):
        return True
    return job.status == Status.IDLE and (_noop(state, job) or _deferred(state, job))


class _WhileRunning:
    """A job as its policies see it, with the present run counted in its wall-clock time."""

    def __init__(self, job: Job, seconds: float) -> None:
        self.job = job
        self.total = (number(job, "remotewallclocktime") or 0) + seconds

    def lookup(self, key: str) -> Value | Expr | None:
        return self.total if key == "remotewallclocktime" else self.job.lookup(key)


def _periodic(state: State, job: Job) -> bool:
    running = job.run if job.status in control.ACTIVE else None
    scope: Scope = _WhileRunning(job, state.now - running.since) if running else job
    read = {"leavejobinqueue"} if job.status in control.OVER else set()
    timed = False
    for verb in VERBS[job.status]:
        own, system = f"Periodic{verb}", f"SYSTEM_PERIODIC_{verb.upper()}"
        for name, test in (
            (own, job.lookup(own.lower())),
            (system, state.site.policies.get(system)),
        ):
            if test is None or test is False:
                continue
            if isinstance(test, Expr):
                read |= test.references
                timed = timed or test.reads_clock
            if not is_true(evaluate(test, scope, now=state.now, rng=state.rng)):
                continue
            if verb in ("Release", "Vacate") and not _rested(state, job):
                continue
            _act(state, job, verb, _verdict(state, scope, name, test))
            return True
    read, reads_clock = all_reads(job, read)
    if timed or reads_clock or (running and "remotewallclocktime" in read):
        state.wake(job, state.now + state.site.periodic_seconds)
    return False


def _rested(state: State, job: Job) -> bool:
    """A policy that stays true must not release or evict a job a thousand times a second.
    A job that its owner held waits for its owner."""
    if whole_number(job, "holdreasoncode") == Hold.USER_REQUEST:
        return False
    due = (number(job, "enteredcurrentstatus") or 0) + 1 + state.site.periodic_seconds
    if state.now < due:
        state.wake(job, due)
    return state.now >= due


def _act(state: State, job: Job, verb: str, why: Fault) -> None:
    if verb == "Hold":
        control.hold(state, job, why.reason, why.code, why.subcode)
    else:
        control.ACTIONS[verb.lower()](state, job, why.reason)


def _verdict(state: State, job: Scope, name: str, test: Value | Expr) -> Fault:
    """Why the expression `name` acts, in the words of its own reason if it has one."""
    if system := name.startswith("SYSTEM_"):
        parts = [state.site.policies.get(f"{name}_{part}") for part in ("REASON", "SUBCODE")]
        items: list[Value | Expr | None] = [*parts]
    else:
        items = [job.lookup(f"{name.lower()}{part}") for part in ("reason", "subcode")]
    reason, subcode = (evaluate(item, job, now=state.now, rng=state.rng) for item in items)
    return Fault(
        (Hold.SYSTEM_POLICY if system else Hold.JOB_POLICY).value,
        int(subcode) if isinstance(subcode, int) else 0,
        reason if reason and isinstance(reason, str) else _says(name, test, "TRUE"),
    )


def _says(name: str, test: Value | Expr, result: str) -> str:
    whose = "system macro" if name.startswith("SYSTEM_") else "job attribute"
    return f"The {whose} {name} expression '{unparse(test, old=True)}' evaluated to {result}"


def on_exit(state: State, job: Job) -> tuple[Fault | None, str]:
    """Why a job that exited is to be held, or else why it is to run again; neither if done."""
    if (test := job.lookup("onexithold")) and state.holds(job, "onexithold"):
        return _verdict(state, job, "OnExitHold", test), ""
    if (test := job.lookup("onexitremove")) is not None:
        done = evaluate(test, job, now=state.now, rng=state.rng)
        if isinstance(done, int | float) and not done:
            return None, _says("OnExitRemove", test, "FALSE")
    return None, ""


def _overran(state: State, job: Job) -> bool:
    for limit, since, code, kind in DURATIONS:
        seconds, start = number(job, limit), number(job, since)
        if seconds is None or start is None:
            continue
        due = start + seconds + 1  # The start was rounded down.
        if state.now >= due:
            reason = f"The job ran longer than its allowed_{kind}_duration of {seconds:g} seconds"
            control.hold(state, job, reason, code)
            return True
        state.wake(job, due)
    return False


def _noop(state: State, job: Job) -> bool:
    if not state.holds(job, "isnoopjob"):
        return False
    signal = whole_number(job, "noopjobexitsignal")
    exit = Exit(signal or whole_number(job, "noopjobexitcode") or 0, by_signal=bool(signal))
    control.record_exit(state, job, exit)
    control.complete(state, job, exit, NO_USAGE | exit_details(exit))
    return True


def _cron_line(job: Job) -> str | None:
    fields = [value(job, key) for key in CRON_FIELDS]
    if all(field is None for field in fields):
        return None
    return " ".join("*" if field is None else str(field).replace(" ", "") for field in fields)


def forget_cron_time(state: State, job: Job) -> None:
    if _cron_line(job):
        state.set(job, DeferralTime=None)


def _deferred(state: State, job: Job) -> bool:
    missed = Hold.MISSED_DEFERRED_EXECUTION_TIME
    if job.lookup("deferraltime") is None and (line := _cron_line(job)):
        try:
            following = next(CronSim(line, datetime.fromtimestamp(state.now).astimezone()))
        except (CronSimError, StopIteration):
            control.hold(state, job, f"Its cron_* commands ({line}) name no time", missed)
            return True
        state.set(job, DeferralTime=int(following.timestamp()))
    due = number(job, "deferraltime", state.now)
    if due is None:
        return False
    window = number(job, "deferralwindow") or 0
    if state.now < due:
        state.matchmaker.discard(job)
        state.wake(job, due)
        return True
    if state.now >= due + window + LATE_START_SECONDS:
        late = f"{state.now - due:.0f} seconds past its start time, and its window is {window:g}"
        control.hold(state, job, f"The job is {late}; raise its DeferralWindow", missed)
        forget_cron_time(state, job)
        return True
    state.wake(job, due + window + LATE_START_SECONDS)
    return False
