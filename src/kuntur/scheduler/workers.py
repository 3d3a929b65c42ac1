"""Dealings with agents: who is there, which runs they hold, and their leases."""

from kuntur.model.runs import (
    Advertise,
    ForgetRun,
    Measured,
    PauseRun,
    Readvertise,
    Renew,
    Renewed,
    Report,
    RunLost,
    WorkerMessage,
)
from kuntur.scheduler import control, ending, starting
from kuntur.scheduler.machines import Machine
from kuntur.scheduler.state import State

LEASE_MARGIN_SECONDS = 10  # Time for a worker to kill its runs once their lease has ended.


def on_message(state: State, name: str, message: WorkerMessage) -> None:
    machine = state.machine(name)
    machine.heard = state.now
    if machine.silent:
        machine.silent = False
        state.matchmaker.try_all_again()
    match message:
        case Report() | Measured() | RunLost():
            _about_run(state, machine, message)
        case Renew(sent):
            state.orders.append((name, Renewed(sent, state.site.lease_seconds)))
        case Advertise():
            machine.describe(message)
            machine.connected = True
            state.matchmaker.machines_changed()
            _reconcile(state, machine, message.runs)
        case Readvertise(ad):
            machine.update(ad)
            state.matchmaker.machines_changed()


def _about_run(state: State, machine: Machine, message: Report | Measured | RunLost) -> None:
    job = machine.runs.get(message.run)
    if job is None or job.run is None:
        state.orders.append((machine.name, ForgetRun(message.run)))  # The job has moved on.
    elif isinstance(message, Report):
        starting.on_report(state, job, job.run, message)
    elif isinstance(message, Measured):
        starting.on_measured(state, job, message.usage)
    else:
        ending.lose(state, job, job.run, message.reason)


def _reconcile(state: State, machine: Machine, held: list[int]) -> None:
    """Make good whatever a crash or a broken link may have dropped."""
    state.orders += [(machine.name, ForgetRun(id)) for id in held if id not in machine.runs]
    there = set(held)
    for id, job in list(machine.runs.items()):
        run = job.run
        assert run
        if id not in there and (run.reports or run.stop):
            ending.lose(
                state, job, run, f"{machine.name} was restarted, and the run did not survive."
            )
            continue
        if id not in there:
            state.order(run, starting.start_order(machine, job, run))
        stop = run.stop
        state.order(run, control.stop_order(job, run, stop) if stop else PauseRun(id, run.paused))


def on_disconnect(state: State, name: str) -> None:
    if machine := state.machines.get(name):
        machine.connected = False


def lease_end(state: State, machine: Machine) -> float:
    return machine.heard + state.site.lease_seconds + LEASE_MARGIN_SECONDS


def expire_leases(state: State) -> None:
    for machine in list(state.machines.values()):
        if state.now < lease_end(state, machine):
            continue
        silence = f"Nothing was heard from {machine.name} for {state.now - machine.heard:.0f} s."
        for job in list(machine.runs.values()):
            assert job.run
            ending.lose(state, job, job.run, silence)
        machine.silent = True
        if not machine.connected:
            del state.machines[machine.name]
