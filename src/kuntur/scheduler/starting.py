"""Starts runs, and takes in what they report until they end."""

from kuntur.classad import quote
from kuntur.model.codes import Event, Status
from kuntur.model.errands import ClearSpool
from kuntur.model.records import Claim, Run
from kuntur.model.runs import (
    Checkpointed,
    Chirped,
    Ended,
    Paused,
    Report,
    Started,
    StartRun,
    Transferring,
    Usage,
)
from kuntur.scheduler import control, ending, machine_history
from kuntur.scheduler.events import log, values_of
from kuntur.scheduler.jobs import Job, names, number, string
from kuntur.scheduler.machines import Machine, slot_name
from kuntur.scheduler.slot_ads import claimed
from kuntur.scheduler.state import State


def start(state: State, job: Job, claim: Claim) -> None:
    machine, now = state.machines[claim.machine], int(state.now)
    claim.slot = machine.free_slot_number(claim)
    state.counters.run += 1
    run = Run(state.counters.run, claim, state.now, runner=machine.runner, lease=machine.lease)
    state.attach(job, run)
    state.set_status(job, Status.RUNNING)
    state.set(
        job,
        RemoteHost=slot_name(claim),
        CurrentHosts=1,
        JobStartDate=job.lookup("jobstartdate") or now,
        JobLastStartDate=job.lookup("jobcurrentstartdate"),
        JobCurrentStartDate=now,
        JobCurrentStartExecutingDate=None,
        ShadowBday=now,
        LastMatchTime=now,
        **{f"{machine.spellings[kind]}Provisioned": n for kind, n in claim.amounts.items()},
    )
    state.add(job, NumJobMatches=1, NumShadowStarts=1, JobRunCount=1)
    machine_history.record(state, job, machine, claim)
    state.order(run, start_order(machine, job, run))


def start_order(machine: Machine, job: Job, run: Run) -> StartRun:
    return StartRun(run.id, job.cluster.owner, job.texts(), claimed(machine, job), run.runner)


def on_report(state: State, job: Job, run: Run, report: Report) -> None:
    if report.number != run.reports + 1:
        return
    run.reports += 1
    state.save(job)
    match report.news:
        case Started() as started:
            _started(state, job, run, started, report.time)
        case Ended() as ended:
            ending.end(state, job, run, ended, report.time)
        case Transferring(direction, finished):
            details = {"Direction": direction, "Finished": finished, "Host": _host(run)}
            log(state, job, Event.FILE_TRANSFER, details, report.time)
        case Paused() as paused:
            _paused(state, job, paused)
        case Checkpointed(name):
            state.set(job, KunturCheckpoint=name, LastCkptTime=int(report.time))
            state.to_review.append(job)
            state.add(job, NumCkpts=1)
            state.outbox.post(job.cluster.courier, ClearSpool(job.cluster.id, job.proc, keep=name))
        case Chirped(attributes, note):
            state.edit(job, attributes)
            if note:
                log(state, job, Event.GENERIC, {"Info": note}, report.time)


def _host(run: Run) -> str:
    return f"<{run.claim.machine}>"


def _started(state: State, job: Job, run: Run, started: Started, at: float) -> None:
    machine = state.machines[run.claim.machine]
    state.edit(job, started.attributes)
    state.set(job, JobCurrentStartExecutingDate=int(at))
    state.add(job, NumJobStarts=1)
    shown = {machine.spellings.get(kind, kind): str(n) for kind, n in run.claim.amounts.items()}
    shown["CondorScratchDir"] = quote(started.scratch)
    if wanted := names(job, "userlogexecuteeventattrs"):
        shown |= values_of(machine.slot(run.claim), wanted, state.now)
    details = {
        "ExecuteHost": _host(run),
        "SlotName": string(job, "remotehost"),
        "Attributes": shown,
    }
    log(state, job, Event.EXECUTE, details, at)
    control.notify_start(state, job)


def _paused(state: State, job: Job, news: Paused) -> None:
    if news.paused and job.status == Status.RUNNING:
        state.set(job, LastSuspensionTime=int(state.now))
        state.add(job, TotalSuspensions=1)
        state.set_status(job, Status.SUSPENDED)
        log(state, job, Event.SUSPENDED, {"NumberOfPIDs": news.processes})
    elif not news.paused and job.status == Status.SUSPENDED:
        ending.count_suspension(state, job)
        state.set_status(job, Status.RUNNING)
        log(state, job, Event.UNSUSPENDED, {})


def on_measured(state: State, job: Job, usage: Usage) -> None:
    before = number(job, "memoryusage") or 0
    ending.record_usage(state, job, usage)
    state.to_review.append(job)
    megabytes = number(job, "memoryusage") or 0
    if megabytes > before and job.status in control.ACTIVE:
        size = usage.memory_kib
        details = {"Size": size, "MemoryUsage": megabytes, "ResidentSetSize": size}
        log(state, job, Event.IMAGE_SIZE, details)
