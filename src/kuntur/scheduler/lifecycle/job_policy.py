"""Applies job and system policy: periodic and on-exit expressions, and time limits."""

from collections.abc import Iterator

from kuntur.classad import ERROR, Expr, Scope, Value, evaluate, evaluate_timed, is_true
from kuntur.classad.lookup import number, string, whole_number
from kuntur.model.codes import Hold, Status
from kuntur.model.records import Publishing
from kuntur.model.runs import Exit, Fault
from kuntur.scheduler.actions import deferral, disk_full_retry, job_actions
from kuntur.scheduler.actions.user_log import NO_USAGE, exit_details
from kuntur.scheduler.jobs import costly_expressions
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.matching.local_jobs import is_local, is_to_be_cancelled
from kuntur.scheduler.settings import Policy
from kuntur.scheduler.state.state import State
from kuntur.scheduler.universes.parallel import LINGER_SECONDS

# By the word in its submit command: a limit's hold code, and what starts its clock (the latest).
DURATIONS = {
    "job": (Hold.JOB_DURATION_EXCEEDED, ("jobcurrentstartdate",)),
    "execute": (Hold.JOB_EXECUTE_EXCEEDED, ("jobcurrentstartexecutingdate", "lastckpttime")),
}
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
    | {"leavejobinqueue", "isnoopjob", *deferral.KEYS}
    | {f"allowed{kind}duration" for kind in DURATIONS}
)
ONLY_THE_OWNER_RELEASES = (Hold.USER_REQUEST, Hold.SPOOLING_INPUT)
REMOVAL_PATIENCE_SECONDS = 10
QUICK_RERUNS = 10  # After these, a job that keeps failing at once must not flood its log.
RERUN_SECONDS = 2


def review(state: State, job: Job) -> None:
    """Apply policy to a job that changed or whose timer fired, and queue it to match if idle."""
    state.local.discard(job)
    if not job.in_queue:
        return
    if job.own and not job.run and is_to_be_cancelled(job):
        state.local.add(job)
    remove_reason = job.cluster.record.remove_reason or (job.own and string(job, "kunturdoomed"))
    if remove_reason and job.status not in job_actions.OVER:
        job_actions.remove(state, job, remove_reason)
        return
    if job.cluster.record.awaits and job.status == Status.IDLE:
        return
    if (
        (run := job.run)
        and (gang := run.gang)
        and gang.stop_deadline
        and not (run.stop or run.result)
    ):
        if _has_passed(state, job, gang.stop_deadline - LINGER_SECONDS, LINGER_SECONDS):
            job_actions.stop(state, job, "Node 0 has ended.", "killsig")
        return
    if _has_rules(state, job) and _apply_rules(state, job):
        return
    if job.status == Status.IDLE:
        _stop_avoiding(state, job)
        if (
            job.autocluster is None
            and not job.run
            and not (job.own and _reruns_too_fast(state, job))
        ):
            (state.local if is_local(job) else state.matchmaker).add(job)
    elif job.status == Status.HELD:
        _retry_full_disk(state, job)
    elif job.status in job_actions.OVER:
        _abandon_stuck_outputs(state, job)
        job_actions.leave_if_free(state, job)


def _retry_full_disk(state: State, job: Job) -> None:
    """Retry a job that is held for a full disk, once its wait is over."""
    if not (job.own and (pause := disk_full_retry.pause(job)) and _has_passed(state, job, *pause)):
        return
    if job.run and job.run.result:
        job_actions.publish(state, job, job.run, job.run.result.ended)
    else:
        job_actions.release(state, job, "The disk that was full may have free space now")


def _stop_avoiding(state: State, job: Job) -> None:
    """Let a job match the machines that failed it, once it has waited long enough for others."""
    if job.run or not job.own or "kunturavoidseconds" not in job.own:
        return
    seconds = number(job, "kunturavoidseconds") or 0
    if _has_passed(state, job, number(job, "enteredcurrentstatus") or 0, seconds):
        state.matchmaker.discard(job)
        state.set(job, KunturAvoids=None, KunturAvoidSeconds=None)


def _reruns_too_fast(state: State, job: Job) -> bool:
    if (number(job, "numjobcompletions") or 0) < QUICK_RERUNS:
        return False
    return not _has_passed(state, job, number(job, "jobcurrentstartdate") or 0, RERUN_SECONDS)


def _has_come(state: State, job: Job, due: float) -> bool:
    """Whether the time `due` has come. If not, set a timer to review the job then."""
    if state.now < due:
        state.wake(job, due)
    return state.now >= due


def _has_passed(state: State, job: Job, since: float, seconds: float) -> bool:
    """Whether a wait is over. If not, set a timer to review the job then.

    A wait that began in the future is over, because the clock has been set back.
    """
    return since > state.now + 1 or _has_come(state, job, since + seconds)


def _abandon_stuck_outputs(state: State, job: Job) -> None:
    """Stop waiting for a removed job's outputs after a while, since a file may block forever."""
    if not (run := job.run) or not isinstance(run.result, Publishing):
        return
    if _has_passed(state, job, run.result.since, REMOVAL_PATIENCE_SECONDS):
        job_actions.abandon(state, job, run)


def _has_rules(state: State, job: Job) -> bool:
    template = job.template
    if "ruled" not in template.notes:
        fixed = (template.shared.get(key, False) for key in RULES)
        varies = not RULES.isdisjoint(template.varying)
        risky = any(
            costly_expressions.with_pattern(job, key) for key in costly_expressions.MATCHING
        )
        template.notes["ruled"] = varies or risky or any(item is not False for item in fixed)
    own = job.own and not job.own.keys().isdisjoint(RULES)
    return bool(template.notes["ruled"] or own or state.settings.policies.periodic)


def _apply_rules(state: State, job: Job) -> bool:
    """Apply the rules. Return True if one acted or the job is deferred, so it must not match."""
    if job.run and (job.run.stop or isinstance(job.run.result, Publishing)):
        return False
    if job.status in job_actions.ACTIVE and _overran(state, job):
        return True
    if job.status in (Status.IDLE, Status.HELD) and (
        name := costly_expressions.culprit(job, state.now)
    ):
        reason = f"Its {name} takes too much work to evaluate: {costly_expressions.SIMPLIFY}"
        job_actions.hold(state, job, reason, Hold.JOB_POLICY_UNDEFINED)
        return True
    if _periodic(state, job):
        return True
    return job.status == Status.IDLE and (_noop(state, job) or _deferred(state, job))


class _WhileRunning:
    """A job as its policies see it, with the present run counted in its wall-clock time."""

    def __init__(self, job: Job, seconds: float) -> None:
        self.job = job
        self.seconds = seconds
        self.timed = False

    def lookup(self, key: str) -> Value | Expr | None:
        if key != "remotewallclocktime":
            return self.job.lookup(key)
        self.timed = True
        return (number(self.job, key) or 0) + self.seconds


def _policies(state: State, job: Job, verb: str) -> Iterator[Policy]:
    if own := _own_policy(job, f"Periodic{verb}"):
        yield own
    yield from state.settings.policies.periodic.get(verb, ())


def _own_policy(job: Job, name: str) -> Policy | None:
    key = name.lower()
    if (test := job.lookup(key)) is None or test is False:
        return None
    return Policy(name, test, job.lookup(f"{key}reason"), job.lookup(f"{key}subcode"))


def _periodic(state: State, job: Job) -> bool:
    """Evaluate the periodic expressions, and return True if one acted.

    A job gets a timer only if an evaluation read the clock. With the usual `JobStatus == 2 &&
    time() > ...`, idle jobs thus need none.
    """
    run = job.run if job.status in job_actions.ACTIVE else None
    running = _WhileRunning(job, state.now - run.since) if run else None
    scope: Scope = running or job
    timed = (
        job.status in job_actions.OVER and _evaluate(state, job.lookup("leavejobinqueue"), job)[1]
    )
    for verb in VERBS[job.status]:
        for policy in _policies(state, job, verb):
            verdict, read_clock = _evaluate(state, policy.test, scope)
            timed |= read_clock
            if verdict is ERROR and policy.is_sites:
                state.matchmaker.expression_errors.note(policy.name, policy.test, job)
            if is_true(verdict) and _may(state, job, verb):
                act(state, job, verb, _why(state, scope, policy))
                return True
    if timed or (running and running.timed):
        state.wake(job, state.now + state.settings.periodic_seconds)
    return False


def _evaluate(state: State, item: Value | Expr | None, job: Scope) -> tuple[Value, bool]:
    return evaluate_timed(item, job, state.now, state.rng)


def _may(state: State, job: Job, verb: str) -> bool:
    """Whether a periodic expression may take this action now."""
    if verb == "Release":
        most, holds = state.settings.policies.max_releases, number(job, "numholds") or 0
        if whole_number(job, "holdreasoncode") in ONLY_THE_OWNER_RELEASES or 0 <= most < holds:
            return False
    elif verb != "Vacate":
        return True
    # A policy that stays true must not release or evict a job a thousand times a second.
    since = number(job, "enteredcurrentstatus") or 0
    return _has_passed(state, job, since, 1 + state.settings.periodic_seconds)


def act(state: State, job: Job, verb: str, why: Fault) -> None:
    if verb == "Hold":
        job_actions.hold(state, job, why.reason, why.code, why.subcode, why.fix)
    else:
        job_actions.ACTIONS[verb.lower()](state, job, why.reason)


def _why(state: State, job: Scope, policy: Policy) -> Fault:
    """Return the hold code, subcode and reason for a policy that has become true."""
    reason, subcode = (_evaluate(state, item, job)[0] for item in (policy.reason, policy.subcode))
    return Fault(
        (Hold.SYSTEM_POLICY if policy.is_sites else Hold.JOB_POLICY).value,
        int(subcode) if isinstance(subcode, int) else 0,
        reason if reason and isinstance(reason, str) else policy.says("TRUE"),
    )


def on_exit(state: State, job: Job) -> tuple[str, Fault] | None:
    """Return Hold, Remove or Rerun and the reason for a job that exited, or None if it is done."""
    ruled = ("Hold", "Remove") if _has_rules(state, job) else ()
    policies = [(verb, policy) for verb in ruled for policy in _policies(state, job, verb)]
    if own := _own_policy(job, "OnExitHold"):
        policies.append(("Hold", own))
    for verb, policy in policies:
        if is_true(_evaluate(state, policy.test, job)[0]):
            return verb, _why(state, job, policy)
    if (test := job.lookup("onexitremove")) is not None:
        done = evaluate(test, job, now=state.now, rng=state.rng)
        if isinstance(done, int | float) and not done:
            return "Rerun", Fault(0, 0, Policy("OnExitRemove", test).says("FALSE"))
    return None


def _overran(state: State, job: Job) -> bool:
    """Hold the job if it has exceeded an allowed_*_duration, and return whether it has."""
    for kind, (code, clocks) in DURATIONS.items():
        seconds = number(job, f"allowed{kind}duration")
        if seconds is None or number(job, clocks[0]) is None:
            continue
        start = max(number(job, key) or 0 for key in clocks)
        if _has_come(state, job, start + seconds + 1):  # The start was rounded down.
            reason = (
                f"The job ran longer than its allowed_{kind}_duration of {seconds:.0f} seconds."
            )
            fix = (
                f"To give it longer: condor_qedit {job!r} Allowed{kind.title()}Duration "
                f"{2 * seconds:.0f}, then condor_release {job!r}"
            )
            job_actions.hold(state, job, f"{reason} {fix}", code, fix=fix)
            return True
    return False


def _noop(state: State, job: Job) -> bool:
    if job.run or not state.holds(job, "isnoopjob"):
        return False
    signal = whole_number(job, "noopjobexitsignal")
    exit = Exit(signal or whole_number(job, "noopjobexitcode") or 0, by_signal=bool(signal))
    job_actions.record_exit(state, job, exit)
    job_actions.complete(state, job, exit, NO_USAGE | exit_details(exit))
    return True


def _deferred(state: State, job: Job) -> bool:
    verdict = deferral.must_wait(state, job)
    if isinstance(verdict, Fault):
        act(state, job, "Hold", verdict)
    elif verdict:
        state.matchmaker.discard(job)
    return bool(verdict)
