"""Ends a run: frees the slot, delivers the outputs, and only then applies exit policy and logs."""

from kuntur.classad.lookup import number, value
from kuntur.model.access_protocol import Discard
from kuntur.model.codes import (
    DISK_EXCEEDED,
    DISK_FULL_ERRORS,
    MEMORY_EXCEEDED,
    Event,
    Hold,
    Status,
    Universe,
)
from kuntur.model.records import Publishing, Run, Undelivered, VacateCause
from kuntur.model.runs import Ended, Fault, ForgetRun, Usage
from kuntur.scheduler.actions import deferral, disk_full_retry, job_actions, run_accounting
from kuntur.scheduler.actions.user_log import account, log
from kuntur.scheduler.fleet import quick_failures
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.jobs.parallel_nodes import Node, node_runs
from kuntur.scheduler.lifecycle import job_policy
from kuntur.scheduler.state.state import State
from kuntur.scheduler.universes import grid, parallel

# An agent that is restarted just after an eviction has forgotten its reason.
UNASKED = "Its machine stopped the job, as the owner's policy there may."
REFUSAL_SECONDS = 20  # For so long, a job avoids a machine whose wrapper or hook has refused it.
EXCEEDED = {MEMORY_EXCEEDED: "RequestMemory", DISK_EXCEEDED: "RequestDisk"}


def end(state: State, job: Job, run: Run, ended: Ended, at: float) -> None:
    """Free an ended run's slot and record its usage, then deliver its outputs.

    A quick failure first waits until `quick_failures` has decided whose fault it was.
    """
    until = run_accounting.end_time(state, job, run, ended, at)
    run_accounting.refund(state, run, until)
    if isinstance(job, Node):
        if (whole := parallel.on_ended(state, job, run, ended)) and job.whole.run:
            end(state, job.whole, job.whole.run, whole, at)
        return
    if run.claim.universe == Universe.GRID and grid.on_ended(state, job, run, ended):
        return
    run_accounting.charge(state, job, run, ended, until)
    run_accounting.free_slot(state, job, run, at)
    state.order(run, ForgetRun(run.id))
    usage, seconds = ended.usage, round(max(0.0, until - run.since), 3)
    count_suspension(state, job)
    record_usage(state, job, usage)
    state.set(job, LastRemoteHost=job.lookup("remotehost"), RemoteHost=None, CurrentHosts=0)
    state.set(job, ShadowBday=None, LastRemoteWallClockTime=seconds)
    state.add(
        job,
        RemoteWallClockTime=seconds,
        CumulativeSlotTime=int(seconds * run.claim.amounts.get("cpus", 1)),
        CommittedTime=int(seconds) if ended.exit else 0,
        CumulativeRemoteUserCpu=usage.user_cpu,
        CumulativeRemoteSysCpu=usage.system_cpu,
        BytesSent=usage.bytes_in,  # As the access point sees it.
        BytesRecvd=usage.bytes_out,
    )
    if ended.left_behind or job.lookup("kunturleftbehind"):
        state.set(job, KunturLeftBehind=", ".join(ended.left_behind) or None)
    if run.gang:
        state.set(job, RemoteHosts=None, KunturNodeCpus=None)
    elif quick_failures.defer(state, job, run, ended):
        return
    _deliver(state, job, run, ended)


def settle_failures(state: State) -> None:
    """Finish the failed runs that have been decided. This comes before their slots are filled."""
    for job, run, ended in quick_failures.decide(state):
        assert run.result
        run.since += max(0, state.now - run.result.since)  # The wait is no part of the run.
        _deliver(state, job, run, ended)


def _deliver(state: State, job: Job, run: Run, ended: Ended) -> None:
    if ended.staged:
        job_actions.publish(state, job, run, ended)
    else:
        _conclude(state, job, run, ended)


def lose(state: State, job: Job, run: Run, reason: str) -> None:
    """End a run that was lost, for example with its machine, and discard its outputs."""
    state.outbox.post(job.cluster.courier, Discard(run.id))
    run_accounting.has_begun(state, job, run)  # It may have.
    end(state, job, run, Ended(Usage(), lost=reason), state.now)


def record_usage(state: State, job: Job, usage: Usage) -> None:
    state.set(job, RemoteUserCpu=usage.user_cpu, RemoteSysCpu=usage.system_cpu)
    if size := usage.memory_kib:
        state.set(job, ResidentSetSize=size, ImageSize=size, MemoryUsage=-(-size // 1024))
    if usage.disk_kib:
        state.set(job, DiskUsage=usage.disk_kib)


def count_suspension(state: State, job: Job) -> None:
    if since := number(job, "lastsuspensiontime"):
        state.add(job, CumulativeSuspensionTime=int(state.now - since))
        state.set(job, LastSuspensionTime=0)


def on_published(state: State, job: Job, fault: Fault | None) -> None:
    """Finish a run once the courier has delivered its outputs, or hold the job if it could not."""
    run = job.run
    assert run and isinstance(run.result, Publishing)
    ended = run.result.ended
    is_disk_full = (
        fault and fault.code == Hold.TRANSFER_OUTPUT_ERROR and fault.subcode in DISK_FULL_ERRORS
    )
    if disk_full_retry.is_redelivering(job):
        if is_disk_full:
            run.result = Undelivered(ended, state.now)
            state.save(job)
            state.to_review.append(job)
            return
        job_actions.release(state, job, "There is space for its results now")
    if fault and (own := ended.fault):
        fault = Fault(own.code, own.subcode, f"{own.reason}. Also: {fault.reason}", fault.fix)
    if fault and ended.exit and job.status in job_actions.ACTIVE:
        run.result, run.stop = Undelivered(ended, state.now), None
        then = (
            "they come once there is space" if is_disk_full else "fix that, then use condor_release"
        )
        reason = f"{fault.reason}. The results are kept: {then}"
        job_actions.hold(state, job, reason, fault.code, fault.subcode)
        return
    if fault:
        state.outbox.post(job.cluster.courier, Discard(run.id, node_runs(run)))
        ended = Ended(ended.usage, ended.exit, fault)
    _conclude(state, job, run, ended)


def _conclude(state: State, job: Job, run: Run, ended: Ended) -> None:
    """Complete, requeue, hold or remove a job whose run is over, and log the event."""
    state.detach(job, run)
    if run.vacate_cause != VacateCause.EXCUSED:  # Otherwise a cron job would miss this run.
        deferral.forget(state, job)
    details = account(state, job, run, ended)
    if not (action := _next_action(state, job, run, ended)):
        assert ended.exit
        job_actions.complete(state, job, ended.exit, details)
        return
    verb, why = action
    if not ended.exit:
        state.set(job, LastVacateTime=int(state.now), VacateReason=why.reason)
        state.set(job, KunturVacateCause=_vacate_cause(run, why))
    log(state, job, Event.EVICTED, details | {"Reason": why.reason})
    job_actions.log_deferred(state, job, run)
    if verb == "Rerun":
        state.add(job, NumVacates=1)
        if ended.refused:
            state.set(job, KunturAvoids=run.claim.machine, KunturAvoidSeconds=REFUSAL_SECONDS)
        state.set_status(job, Status.IDLE)
    elif verb:
        job_policy.act(state, job, verb, why)
    else:
        job_actions.leave_if_removed(state, job)


def _vacate_cause(run: Run, why: Fault) -> str | None:
    """Return the run's cause, unless a loss or a fault ended it before a command could."""
    if run.vacate_cause == VacateCause.COMMAND and run.stop and run.stop.reason != why.reason:
        return None
    return run.vacate_cause or None


def _next_action(state: State, job: Job, run: Run, ended: Ended) -> tuple[str, Fault] | None:
    """Return the action and reason as `job_policy.on_exit` does, or None if the job completes.

    The action is empty for a job that was held or removed meanwhile.
    """
    why = ended.fault or Fault(0, 0, ended.lost or (run.stop.reason if run.stop else UNASKED))
    if job.status not in job_actions.ACTIVE:
        return "", why
    if ended.exit:
        job_actions.record_exit(state, job, ended.exit)
    if ended.fault:
        more = _ask_for_more(state, job, ended.fault)
        return ("Rerun", Fault(0, 0, more)) if more else ("Hold", why)
    return job_policy.on_exit(state, job) if ended.exit else ("Rerun", why)


def _ask_for_more(state: State, job: Job, fault: Fault) -> str:
    """Raise the request that the job exceeded, if retry_request_* allows. Return the reason."""
    if fault.code != Hold.OUT_OF_RESOURCES or fault.subcode not in EXCEEDED:
        return ""
    name = EXCEEDED[fault.subcode]
    key = name.lower()
    offers = value(job, f"retry{key}")
    for offer in offers if isinstance(offers, list) else [offers]:
        if isinstance(offer, int | float) and (number(job, key) or 0) + 1 <= offer < 1e18:
            state.set(job, **{name: int(offer)})
            if value(job, f"default{key}") is True:  # It is now the job's own request.
                state.set(job, **{f"Default{name}": False})
            return f"The job passed its {name}, and will run again with {int(offer)}."
    return ""
