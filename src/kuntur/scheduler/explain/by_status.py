"""Explains a job in any state: what it is doing, what has happened to it, and what to do."""

from kuntur.classad import unparse
from kuntur.classad.lookup import number, string, value, whole_number
from kuntur.model import api
from kuntur.model.codes import STALLED_RUNS, Hold, Status, Universe
from kuntur.model.records import Publishing, Run, VacateCause
from kuntur.scheduler.actions import disk_full_retry, queue_limits
from kuntur.scheduler.explain import grid, parallel, past, provisioning, waiting
from kuntur.scheduler.explain.slot_verdicts import Verdict
from kuntur.scheduler.explain.wording import Explanation, counted, some, span
from kuntur.scheduler.fleet import quick_failures
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.matching.local_jobs import IF_UNFIT, is_local, is_to_be_cancelled
from kuntur.scheduler.state.state import State

MAX_SHOWN = 3


def explain(state: State, job: Job, verdicts: list[Verdict], *, closed: bool = False) -> api.Why:
    """Answer `kuntur why` for one job. An idle job needs `verdicts` from `slot_verdicts`."""
    headline, found = present(state, job, verdicts, closed=closed)
    lines = [f"Job {job!r} {headline}.", *found.lines, *past.lines(state, job)]
    if job.autocluster:
        errors = list(state.matchmaker.expression_errors.all.values())[:MAX_SHOWN]
        lines += (f"The pool's configuration has a fault: {text}." for text in errors)
    return api.Why(job=repr(job), alike=0, cause=found.cause, lines=lines, fix=found.fix)


def present(
    state: State, job: Job, verdicts: list[Verdict], *, closed: bool = False
) -> tuple[str, Explanation]:
    """A headline for the job's present state, and the explanation of that state."""
    ago = span(state.now - (number(job, "enteredcurrentstatus") or state.now))
    if job.status == Status.IDLE:
        headline, found = f"has been waiting for {ago}", _idle(state, job, verdicts, closed)
    elif job.status == Status.HELD:
        headline, found = f"has been held for {ago}", _held(job)
    elif job.run and job.status in (Status.RUNNING, Status.SUSPENDED):
        doing = Status(job.status).name.lower()
        runs = job.run.gang.runs if job.run.gang else [job.run]
        machines = some(dict.fromkeys(run.claim.machine for run in runs))
        headline = f"has been {doing} on {machines} for {ago}"
        found = _running(state, job, job.run)
    else:
        verb = "was removed" if job.status == Status.REMOVED else "ended"
        headline, found = f"{verb} {ago} ago", _over(state, job)
    if found.cause in ("running", "failed") and job.lookup("dag_file") is not None:
        found = Explanation(found.cause, found.lines, f"see `htcondor dag status {job.cluster.id}`")
    is_watched = job.run and job.run.claim.universe == Universe.GRID
    if (is_watched or is_to_be_cancelled(job)) and job.in_queue and job.status != Status.HELD:
        found = grid.explain(job)
    return headline, found


def explain_unmade(state: State, cluster: Cluster, proc: int) -> api.Why:
    """Answer `kuntur why` for a job that is not materialized yet."""
    job = f"{cluster.id}.{proc}"
    most = (("max_materialize", cluster.max_jobs), ("max_idle", cluster.max_idle))
    limits = " and ".join(f"{name} = {count}" for name, count in most if count is not None)
    lines = [
        f"Job {job} is not in the queue yet.",
        f"Its cluster has {limits}, and {counted(proc - cluster.record.made, 'job')} to add first.",
    ]
    if (limit := queue_limits.tightest(state, cluster.owner)).used >= limit.size:
        lines.append(f"It waits at a limit: {limit}.")
    fix = f"wait; `kuntur why {cluster.id}` explains those that are in the queue"
    return api.Why(job=job, alike=0, cause="unmade", lines=lines, fix=fix)


def _idle(state: State, job: Job, verdicts: list[Verdict], closed: bool) -> Explanation:
    """Explain why an idle job has not started."""
    if closed:
        return Explanation("closed", ["The pool is being shut down."], "run `kuntur up`")
    if awaits := job.cluster.record.awaits:
        line = f"It is to run when {', '.join(awaits[:MAX_SHOWN])} has succeeded (run_after)."
        return Explanation("deferred", [line], f"wait, or see `kuntur why {awaits[0]}`")
    if job.autocluster:
        explain_waiting = parallel.explain if job.autocluster.is_parallel else waiting.explain
        return provisioning.amend(state, job, explain_waiting(state, job, verdicts))
    if job.run and job.run.is_prefetched and not job.run.stop:
        line = f"It is on {job.run.claim.machine} already, and follows a short job there."
        return Explanation("starting", [line], "wait")
    if job.run:
        return _leaving(state, job, job.run)
    start = number(job, "kunturstarttime") or number(job, "deferraltime", state.now) or 0
    if start > state.now:
        timed = "cron_* commands" if job.lookup("cronminute") is not None else "deferral_time"
        line = f"It is not due for another {span(start - state.now)}, by its {timed}."
        return Explanation("deferred", [line], "wait")
    if is_local(job) and (refusal := state.local.refusal(job, state.settings, state.now)):
        fix = IF_UNFIT if refusal == state.local.unfit(job, state.now) else "wait"
        return Explanation("local", [f"{refusal[:1].replace('i', 'I')}{refusal[1:]}."], fix)
    if job.wake_at is not None and (ends := whole_number(job, "numjobcompletions")):
        line = f"It has exited {ends} times and been queued again, so it pauses between runs."
        return Explanation("deferred", [line], "see why it fails, or change its on_exit_remove")
    return Explanation(
        "starting", ["It is just being added to the waiting jobs."], "ask again in a moment"
    )


def _held(job: Job) -> Explanation:
    reason, code = string(job, "holdreason"), whole_number(job, "holdreasoncode")
    if code in (Hold.USER_REQUEST, Hold.SUBMITTED_ON_HOLD):
        how = "on request" if code == Hold.USER_REQUEST else "from the start"
        line = f"It was held {how}: {reason.rstrip('.')}."
        return Explanation("held", [line], f"condor_release {job!r}")
    if code == Hold.SPOOLING_INPUT:
        fix = "wait for condor_submit to finish; if that was stopped, remove the job"
        return Explanation("held", ["Its input files are being copied to the spool."], fix)
    if disk_full_retry.pause(job) or disk_full_retry.is_redelivering(job):
        fix = f"free space there; it goes on by itself, or at once after condor_release {job!r}"
        return Explanation("held", [f"{reason.rstrip('.')}."], fix)
    problem, advice = past.split_advice(job, reason)
    return Explanation("held", [f"{problem}."], advice or f"fix that, then: condor_release {job!r}")


def _running(state: State, job: Job, run: Run) -> Explanation:
    """Explain a job that is running or suspended."""
    parts = (node.run for node in state.nodes(run) if node.run)
    silent = next((one for one in parts if not state.machines[one.claim.machine].connected), None)
    run = silent or run
    machine = state.machines.get(run.claim.machine)
    if not silent and (stalled := _stalled(state, run)):
        return stalled
    if not silent and (run.stop or run.result):
        return _leaving(state, job, run)
    if machine and not machine.connected:
        silence = state.now - machine.heard
        line = f"Nothing has been heard from {machine.name} for {span(silence)}."
        fix = f"wait: unless the machine is back within {span(run.lease - silence)}, it runs again"
        return Explanation("silent", [line], fix)
    if job.status == Status.SUSPENDED and run.paused:
        return Explanation("suspended", ["A command suspended it."], f"condor_continue {job!r}")
    if job.status == Status.SUSPENDED:
        line = f"{run.claim.machine} suspended it, to make way for its owner (its SUSPEND)."
        return Explanation("suspended", [line], "wait: it goes on, or is evicted and runs again")
    lines = []
    if job.lookup("jobcurrentstartexecutingdate") is None:
        was_here = string(job, "lastremotehost").rpartition("@")[2] == run.claim.machine
        if was_here and string(job, "kunturvacatecause") == VacateCause.NO_RUNNER:
            fix = f"unless it begins now, show this to the administrator of {run.claim.machine}"
            return Explanation("running", ["Its program has not begun."], fix)
        lines.append("Its program has not begun: its input files or its container are on the way.")
    partition = machine.partitions.get(run.claim.partition) if machine else None
    preemption = state.matchmaker.reservations.preemptions.get(partition) if partition else None
    if preemption and job in preemption.victims:
        preemptor, left = (
            preemption.preemptors[0].autocluster.account.name,
            span(preemption.due - state.now),
        )
        lines.append(
            f"It is retiring: unless it ends within {left}, a job of {preemptor} preempts it."
        )
    return Explanation("running", lines, "nothing")


def _stalled(state: State, run: Run) -> Explanation | None:
    for one in run.gang.runs if run.gang else [run]:
        machine = state.machines.get(one.claim.machine)
        if machine and str(one.id) in machine.ad.string(STALLED_RUNS).split():
            line = f"Its runner on {machine.name}, which starts and ends it, does not answer."
            fix = "wait: a frozen runner is replaced within 30 seconds, and its runs are ended"
            return Explanation("silent", [line], fix)
    return None


def _leaving(state: State, job: Job, run: Run) -> Explanation:
    """Explain a job whose run is being stopped, or whose outputs are being delivered."""
    if not run.result and (unanswered := _stalled(state, run)):
        return unanswered
    if quick_failures.is_undecided(run) and (failure := state.fleet.undecided.get(run.id)):
        lines = [
            f"It has failed ({failure.words}).",
            f"The pool is looking at other runs, to see whether {failure.machine} is at fault.",
        ]
        return Explanation("leaving", lines, "wait: in a moment it ends, or runs again elsewhere")
    if isinstance(run.result, Publishing):
        lines = ["Its run is over, and its output files are being put in place."]
        if stalled := state.outbox.stalled.get(run.result.task):
            return Explanation("leaving", [*lines, f"That is stuck: {stalled}."], "fix that")
        return Explanation(
            "leaving", lines, "wait; if this lasts, run `kuntur up` where you submit"
        )
    stop, machine = run.stop, state.machines.get(run.claim.machine)
    if machine and not machine.connected:
        line = f"Nothing has been heard from {machine.name} for {span(state.now - machine.heard)}."
        return Explanation(
            "silent", [line], f"wait for it, or end the run at once: {_force_command(job)}"
        )
    lines = [stop.reason, f"It has up to {span(stop.grace)} to leave."] if stop else []
    return Explanation("leaving", lines, f"wait, or end the run at once: {_force_command(job)}")


def _force_command(job: Job) -> str:
    removed = job.status == Status.REMOVED
    return f"condor_rm -forcex {job!r}" if removed else f"condor_vacate_job -fast {job!r}"


def _over(state: State, job: Job) -> Explanation:
    """Explain a job that has completed or was removed."""
    if job.run and job.in_queue:
        return _leaving(state, job, job.run)
    if job.status == Status.REMOVED:
        lines = [f"The reason: {string(job, 'removereason').rstrip('.')}."]
        fix = "submit it again, if you want it to run"
        if job.lookup("exitcode") is not None or job.lookup("exitsignal") is not None:
            code = whole_number(job, "exitcode")
            how = f"signal {whole_number(job, 'exitsignal')}" if code is None else f"status {code}"
            lines.append(f"Before that, its program had ended with {how}.")
        if past.was_removed_while_held(job):
            fix = "fix the cause of the hold, and submit it again"
        found = Explanation("removed", lines, fix)
    else:
        found = _exit(job)
    if not job.in_queue:
        return found
    test = unparse(job.lookup("leavejobinqueue") or False, old=True)
    fetch = f"condor_transfer_data {job!r}, then " if job.lookup("stageinfinish") else ""
    line = f"It stays in the queue for as long as {test} (its leave_in_queue)."
    return Explanation(found.cause, [*found.lines, line], f"{fetch}condor_rm {job!r}")


def _exit(job: Job) -> Explanation:
    host = string(job, "lastremotehost").rpartition("@")[2]
    ran = (
        f"after {span(number(job, 'lastremotewallclocktime') or 0)} on {host}" if host else "unrun"
    )
    errors = string(job, "err")
    fix = f"read {errors}" if errors not in ("", "/dev/null") else "set `error = FILE`, to see why"
    if value(job, "exitbysignal") is True:
        line = f"Signal {whole_number(job, 'exitsignal')} killed it {ran}."
        return Explanation("failed", [line], fix)
    code = whole_number(job, "exitcode")
    lines = [f"It exited with status {code} {ran}."]
    if code == (whole_number(job, "jobsuccessexitcode") or 0):
        return Explanation("succeeded", lines, "nothing")
    return Explanation("failed", lines, fix)
