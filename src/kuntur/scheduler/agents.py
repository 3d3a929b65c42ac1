"""Handles messages from agents, reconciles their runs with the queue, and expires leases."""

import math

from kuntur.model.codes import RUNNER_FAULT, Hold
from kuntur.model.records import VacateCause
from kuntur.model.runs import (
    Advertise,
    Evicting,
    ForgetRun,
    Measured,
    Order,
    PauseRun,
    Readvertise,
    Renew,
    Renewed,
    Report,
    RunAds,
    RunLost,
    WantSleep,
    WorkerMessage,
)
from kuntur.scheduler.actions import job_actions, run_accounting
from kuntur.scheduler.fleet import black_holes, drain, power
from kuntur.scheduler.lifecycle import finish, runner_losses, start
from kuntur.scheduler.machines.machine import Closed, Machine
from kuntur.scheduler.machines.slot_ads import claimed
from kuntur.scheduler.state.state import State

LEASE_MARGIN_SECONDS = 10  # Time for a worker to kill its runs once their lease has ended.


def on_message(state: State, name: str, message: WorkerMessage) -> None:
    """Apply one message from the agent of the machine `name`."""
    machine = state.machine(name)
    machine.heard = state.now
    match message:
        case Report() | Measured() | RunLost() | Evicting():
            _on_run_message(state, machine, message)
        case Renew(sent):
            _renew(state, machine, sent)
        case Advertise():
            power.on_advert(state, machine, message)
            machine.describe(message)
            machine.connected, machine.lease = True, 0
            drain.restore(state, machine)
            black_holes.restore(state, machine)
            _note_runner_fault(state, machine)
            state.matchmaker.machine_changed(machine)
            _send_run_ads(state, machine, message.unknown_runs)
            _reconcile(state, machine, message.runs)
        case Readvertise(ad, slots):
            state.matchmaker.machine_changed(machine, machine.update(ad, slots))
            if RUNNER_FAULT in ad:
                _note_runner_fault(state, machine)
        case WantSleep():
            power.on_sleep_request(state, machine)


def _note_runner_fault(state: State, machine: Machine) -> None:
    if fault := machine.ad.string(RUNNER_FAULT):
        state.close_machine(machine, Closed.RUNNER, f"can start no job: {fault[:500]}")
    else:
        state.reopen_machine(machine, Closed.RUNNER)


def _renew(state: State, machine: Machine, sent: float) -> None:
    """Renew a machine's lease.

    Each run remembers its longest lease, which holds even if the setting is then lowered.
    """
    seconds = state.settings.lease_seconds
    opens = not machine.lease
    if seconds != machine.lease:
        for job in machine.runs.values():
            if job.run and job.run.lease < seconds:
                job.run.lease = seconds
                state.save(job)
    machine.lease = seconds
    run_accounting.note_renewal(state, machine)
    if opens:
        state.matchmaker.machine_changed(machine)
    state.orders.append((machine.name, Renewed(sent, seconds)))


def needs_no_commit(state: State, name: str, order: Order) -> bool:
    """Whether an order from a step whose commit failed can be sent anyway.

    It can if it agrees with the store, which `state` has just loaded again. So a full disk under
    the store does not cost running jobs their leases.
    """
    if isinstance(order, ForgetRun):
        return order.run not in state.runs
    jobs = state.machines[name].runs.values() if name in state.machines else ()
    leases = (job.run.lease for job in jobs if job.run)
    return isinstance(order, Renewed) and order.seconds <= min(leases, default=0)


def _on_run_message(
    state: State, machine: Machine, message: Report | Measured | RunLost | Evicting
) -> None:
    job = machine.runs.get(message.run)
    if job is None or job.run is None:
        state.orders.append((machine.name, ForgetRun(message.run)))  # The job has moved on.
    elif isinstance(message, Report):
        start.on_report(state, job, job.run, message)
    elif isinstance(message, Measured):
        start.on_measured(state, job, message.usage)
    elif isinstance(message, RunLost):
        runner_losses.count(state, job, job.run, message)
        if message.has_no_runner and (run := job.whole.run):
            run.vacate_cause = VacateCause.NO_RUNNER.value
        finish.lose(state, job, job.run, message.reason)
    else:
        if (hold := message.hold) and not job.run.stop:
            job_actions.hold(state, job, hold.reason, Hold.STARTD_HELD_JOB, hold.subcode)
        job_actions.stop(state, job, message.reason, "killsig", max(0, message.grace))


def _send_run_ads(state: State, machine: Machine, unknown_runs: list[int]) -> None:
    """Send the job and slot ads of the runs for which the agent has none."""
    for id in machine.runs.keys() & unknown_runs:
        job = machine.runs[id]
        state.orders.append((machine.name, RunAds(id, job.texts(), claimed(machine, job))))


def _reconcile(state: State, machine: Machine, held: list[int]) -> None:
    """Compare the agent's runs with the queue's, and resend orders that may have been lost."""
    state.orders += [(machine.name, ForgetRun(id)) for id in held if id not in machine.runs]
    there = set(held)
    for id, job in sorted(machine.runs.items()):  # Runs that share a slot must arrive in order.
        run = job.run
        assert run
        if id not in there and (run.reports or run.stop or run.runner != machine.runner):
            reason = f"The runner on {machine.name} was restarted, and the run did not survive."
            finish.lose(state, job, run, reason)
            continue
        if id not in there:
            state.order(run, start.start_order(state, job, run))
        stop = run.stop
        state.order(
            run, job_actions.stop_order(job, run, stop) if stop else PauseRun(id, run.paused)
        )


def on_disconnect(state: State, name: str) -> None:
    if machine := state.machines.get(name):
        machine.connected = False
        state.matchmaker.machine_changed(machine, ())


def update_fleet(state: State) -> None:
    """Update drains, quarantines and sleeping machines. This runs after matching in each step."""
    state.fleet.due = math.inf
    drain.update(state)
    black_holes.update(state)
    power.update(state)


def lease_end(state: State, machine: Machine) -> float:
    """Return when the machine's lease expires if it stays silent, with a safety margin."""
    if Closed.ASLEEP in machine.closed_reasons or (
        machine.connected and not (machine.lease or machine.runs)
    ):
        return math.inf
    leases = [job.run.lease for job in machine.runs.values() if job.run]
    return machine.heard + max(leases, default=state.settings.lease_seconds) + LEASE_MARGIN_SECONDS


def expire_leases(state: State) -> None:
    """Requeue the jobs of machines whose leases have expired, and drop disconnected ones."""
    if state.now < state.next_lease_check:
        return
    for machine in list(state.machines.values()):
        if state.now < lease_end(state, machine):
            continue
        silence = f"Nothing was heard from {machine.name} for {state.now - machine.heard:.0f} s."
        if machine.connected:
            _end_lease(state, machine, silence)
        else:
            remove_machine(state, machine.name, silence, for_good=False)
    ends = [lease_end(state, machine) for machine in state.machines.values()]
    state.next_lease_check = min([*ends, state.now + state.settings.lease_seconds])


def _end_lease(state: State, machine: Machine, reason: str) -> None:
    for id in list(machine.runs):
        if (job := machine.runs.get(id)) and job.run:
            finish.lose(state, job, job.run, reason)
    machine.lease = 0
    state.matchmaker.machine_changed(machine, ())


def remove_machine(state: State, name: str, reason: str, *, for_good: bool) -> None:
    """Take a machine out of the pool, and requeue its jobs with `reason`.

    A machine that is only silent may come back, and is then still drained or quarantined. With
    `for_good` that state is deleted, since the next machine of this name may be another computer.
    """
    if machine := state.machines.get(name):
        machine.connected = False
        power.forget(state, machine)
        _end_lease(state, machine, reason)
        del state.machines[name]
        state.matchmaker.machine_gone(machine)
    if for_good:
        drain.resume(state, name)
        black_holes.end(state, name)
