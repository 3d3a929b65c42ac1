"""Starts runs, and takes in what they report until they end."""

from kuntur.classad import ERROR, UNDEFINED, evaluate, quote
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
from kuntur.scheduler import control, ending
from kuntur.scheduler.events import log, values_of
from kuntur.scheduler.jobs import Job, names, number, string, whole_number
from kuntur.scheduler.machines import Machine, slot_name
from kuntur.scheduler.slot_ads import claimed
from kuntur.scheduler.state import State

MAX_MACHINE_HISTORY = 100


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
        JobCurrentStartDate=now,
        JobCurrentStartExecutingDate=None,
        ShadowBday=now,
        LastMatchTime=now,
        **{f"{machine.spellings[kind]}Provisioned": n for kind, n in claim.amounts.items()},
    )
    state.add(job, NumJobMatches=1, NumShadowStarts=1, JobRunCount=1)
    _record_machine(state, job, machine, claim)
    state.order(run, start_order(machine, job, run))


def start_order(machine: Machine, job: Job, run: Run) -> StartRun:
    return StartRun(run.id, job.cluster.owner, job.texts(), claimed(machine, job), run.runner)


def _record_machine(state: State, job: Job, machine: Machine, claim: Claim) -> None:
    """MachineAttrX0 is X on this run's machine, MachineAttrX1 on the one before, and so on."""
    for name in names(job, "jobmachineattrs"):
        slot = machine.slot(claim)
        found = evaluate(slot.lookup(name.lower()), slot, job, now=state.now)
        if found is UNDEFINED or found is ERROR:
            continue
        kept = min(whole_number(job, "jobmachineattrshistorylength") or 1, MAX_MACHINE_HISTORY)
        past = [job.lookup(f"machineattr{name.lower()}{age}") for age in range(kept - 1)]
        state.set(job, **{f"MachineAttr{name}{n}": item for n, item in enumerate([found, *past])})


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
            state.set(job, KunturCheckpoint=name)
            state.add(job, NumCkpts=1)
            state.outbox.post(job.cluster.owner, ClearSpool(job.cluster.id, job.proc, keep=name))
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
