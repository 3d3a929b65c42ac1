"""Starts runs, and takes in what they report until they end."""

from itertools import groupby
from typing import Any

from msgspec.structs import replace

from kuntur.classad import quote
from kuntur.classad.lookup import names, number
from kuntur.model.access_protocol import ClearSpool
from kuntur.model.codes import Event, Status, Universe
from kuntur.model.records import Claim, Gang, Run, slot_name
from kuntur.model.runs import (
    Checkpointed,
    Chirped,
    Ended,
    GridStatus,
    NodeAttach,
    Paused,
    Report,
    Started,
    StartRun,
    Transferring,
    Usage,
)
from kuntur.scheduler.actions import job_actions, result_notes, run_accounting
from kuntur.scheduler.actions.user_log import log, values_of
from kuntur.scheduler.jobs.job import Job, autocluster_of
from kuntur.scheduler.jobs.parallel_nodes import Node, node_of
from kuntur.scheduler.lifecycle import finish
from kuntur.scheduler.machines.slot_ads import claimed
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.gang_placement import NodePlacement
from kuntur.scheduler.state.state import State
from kuntur.scheduler.universes import grid, parallel


def start(state: State, job: Job, claim: Claim) -> None:
    """Start a matched job, or all the jobs of a parallel job's placement together."""
    if job.autocluster and autocluster_of(job).is_parallel:
        _start_together(state, job.autocluster)
    else:
        _start_alone(state, job, claim)


def _new_run(state: State, claim: Claim) -> Run:
    machine = state.machines[claim.machine]
    claim.slot = machine.free_slot_number(claim)
    state.counters.run += 1
    return Run(state.counters.run, claim, state.now, runner=machine.runner, lease=machine.lease)


def _start_alone(state: State, job: Job, claim: Claim) -> None:
    run = _new_run(state, claim)
    state.attach(job, run)
    if claim.universe == Universe.GRID:
        grid.prepare(state, job)
    else:
        run_accounting.record_start(state, job, claim)
    state.order(run, start_order(state, job, run))


def prefetch(state: State, job: Job, claim: Claim) -> None:
    """Send a job to a busy slot, to start when the run before it ends."""
    machine = state.machines[claim.machine]
    state.counters.run += 1
    run = Run(state.counters.run, claim, state.now, runner=machine.runner, lease=machine.lease)
    run.is_prefetched = True
    state.matchmaker.discard(job)
    state.attach(job, run)
    state.save(job)
    state.order(run, start_order(state, job, run))


def _start_together(state: State, autocluster: Autocluster) -> None:
    gang, state.matchmaker.gang = state.matchmaker.gang, None
    assert gang
    reservations, first = state.matchmaker.reservations, autocluster.first(state.clusters)
    for partition, claim in gang.shares.items():
        reservations.on_start(first, partition, claim, state.now)
    while reservations.of(autocluster):
        reservations.drop(reservations.of(autocluster)[-1])
    for job, own in groupby(gang.placements, lambda placement: placement.node.whole):
        placements = list(own)
        if len(placements) == 1 and job.lookup("jobuniverse") != Universe.PARALLEL:
            _start_alone(state, job, placements[0].claim)
        else:
            _start_nodes(state, job, placements)


def _start_nodes(state: State, job: Job, placements: list[NodePlacement]) -> None:
    cores = [placement.claim.amounts["cpus"] for placement in placements]
    state.set(job, KunturNodeCpus=",".join(map(str, cores)))
    gang = Gang([], [placement.node.proc for placement in placements])
    for n, placement in enumerate(placements):
        gang.runs.append(part := _new_run(state, placement.claim))
        state.attach(node_of(job, placement.node.proc, n, part), part)
    first = gang.runs[0].claim
    job.run = run = _new_run(state, replace(first, amounts=first.amounts | {"cpus": sum(cores)}))
    run.gang, state.runs[run.id] = gang, job
    run_accounting.record_start(state, job, first)
    hosts = ",".join(slot_name(part.claim) for part in gang.runs)
    state.set(job, CurrentHosts=len(placements), RemoteHosts=hosts, AllRemoteHosts=hosts)
    for node, part in zip(state.nodes(run), gang.runs, strict=True):
        state.order(part, start_order(state, node, part))


def start_order(state: State, job: Job, run: Run) -> StartRun:
    is_early = run.is_prefetched and not run.reports
    ad = run_accounting.ad_at_start(state, job, run.claim) if is_early else job.texts()
    ad |= state.settings.transfer_limits
    slot = claimed(state.machines[run.claim.machine], job)
    order = StartRun(run.id, job.cluster.owner, ad, slot, run.runner)
    order.is_grid, order.is_prefetched = run.claim.universe == Universe.GRID, run.is_prefetched
    return order


def on_report(state: State, job: Job, run: Run, report: Report) -> None:
    """Apply a run's next report. A report that is repeated or out of order is ignored."""
    if report.number != run.reports + 1:
        return
    if not run.reports and isinstance(report.news, Ended) and report.news.declined:
        job_actions.take_back(state, job, run)
    else:
        run_accounting.has_begun(state, job, run)
        _apply_report(state, job, run, report)


def _apply_report(state: State, job: Job, run: Run, report: Report) -> None:
    """Count a report, and pass its news to the rule for that kind."""
    run.reports += 1
    if not run.since <= report.time <= state.now:
        report = replace(report, time=state.now)  # The worker's clock differs from ours.
    state.save(job)
    node, job = job, job.whole
    match report.news:
        case Started() as started:
            _started(state, node, run, started, report.time)
        case Ended() as ended:
            state.prefetch_wanted[run.claim.machine, job.cluster.owner] = ended.prefetch_limit
            result_notes.on_ended(state, job, ended)
            finish.end(state, node, run, ended, report.time)
        case GridStatus() as news if run.claim.universe == Universe.GRID:
            grid.on_status(state, job, run, news, report.time)
        case NodeAttach(other, key) if isinstance(node, Node):
            parallel.on_call(state, node, other, key)
        case Transferring(direction, finished):
            details = {"Direction": direction, "Finished": finished, "Host": _host(run)}
            log(state, job, Event.FILE_TRANSFER, details, report.time)
        case Paused() as paused:
            _paused(state, job, paused)
        case Checkpointed(name) if node is job:  # One node's is of no use to the next run.
            state.set(job, KunturCheckpoint=name, LastCkptTime=int(report.time))
            state.to_review.append(job)
            state.add(job, NumCkpts=1)
            state.outbox.post(job.cluster.courier, ClearSpool(job.cluster.id, job.proc, keep=name))
        case Chirped(attributes, note):
            state.edit(job, attributes)
            if isinstance(node, Node) and attributes:
                parallel.send_to_other_nodes(state, node, attributes)
            if note:
                log(state, job, Event.GENERIC, {"Info": note}, report.time)


def _host(run: Run) -> str:
    return f"<{run.claim.machine}>"


def _started(state: State, job: Job, run: Run, started: Started, at: float) -> None:
    details = _execute_event_details(state, job, run, started)
    if isinstance(job, Node):
        if not parallel.on_started(state, job, details, at):
            return
        job, details = job.whole, {"ExecuteHost": "MPI_job"}  # HTCondor's word.
    state.edit(job, started.attributes)
    state.set(job, JobCurrentStartExecutingDate=int(at))
    state.add(job, NumJobStarts=1)
    log(state, job, Event.EXECUTE, details, at)
    job_actions.notify_start(state, job)


def _execute_event_details(state: State, job: Job, run: Run, started: Started) -> dict[str, Any]:
    machine = state.machines[run.claim.machine]
    shown = {machine.spellings.get(kind, kind): str(n) for kind, n in run.claim.amounts.items()}
    shown["CondorScratchDir"] = quote(started.scratch)
    if wanted := names(job, "userlogexecuteeventattrs"):
        shown |= values_of(machine.slot(run.claim), wanted, state.now)
    return {"ExecuteHost": _host(run), "SlotName": slot_name(run.claim), "Attributes": shown}


def _paused(state: State, job: Job, news: Paused) -> None:
    if news.paused and job.status == Status.RUNNING:
        state.set(job, LastSuspensionTime=int(state.now))
        state.add(job, TotalSuspensions=1)
        state.set_status(job, Status.SUSPENDED)
        log(state, job, Event.SUSPENDED, {"NumberOfPIDs": news.processes})
    elif not news.paused and job.status == Status.SUSPENDED:
        finish.count_suspension(state, job)
        state.set_status(job, Status.RUNNING)
        log(state, job, Event.UNSUSPENDED, {})


def on_measured(state: State, job: Job, usage: Usage) -> None:
    if isinstance(job, Node):
        job.usage = usage
        usage = parallel.usage(state, job)
        job = job.whole
    before = number(job, "memoryusage") or 0
    finish.record_usage(state, job, usage)
    state.to_review.append(job)
    megabytes = number(job, "memoryusage") or 0
    has_begun = job.status in job_actions.ACTIVE and job.lookup("jobcurrentstartexecutingdate")
    if megabytes > before and has_begun:
        size = usage.memory_kib
        details = {"Size": size, "MemoryUsage": megabytes, "ResidentSetSize": size}
        log(state, job, Event.IMAGE_SIZE, details)
