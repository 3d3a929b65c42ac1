"""Taking machines out of service by hand: draining them, and turning them off and on."""

import math
from typing import Literal

from msgspec import Struct

from kuntur.classad import quote
from kuntur.model.runs import Restart
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Closed, Machine, retirement_seconds
from kuntur.scheduler.state.state import State

DRAIN = "drain"  # The kind in the key-value table.
USER, HOST_ROOT, ADMINISTRATOR = range(3)  # The ranks of those who may drain a machine.


class Drain(Struct):
    """A stored request to drain a machine: how fast, and what to do once it is empty."""

    since: float
    by: str
    reason: str
    pace: Literal["peaceful", "graceful", "quick", "fast"]
    then: Literal["stay", "resume", "off", "restart"]
    rank: int = ADMINISTRATOR  # Nobody of a lower rank may cancel or replace it.


def find(state: State, name: str) -> Drain | None:
    return state.kv_table.find(DRAIN, name, Drain)


def drain(state: State, machine: Machine, order: Drain) -> None:
    state.kv_table.put(DRAIN, machine.name, order)
    restore(state, machine)


def restore(state: State, machine: Machine) -> None:
    """Apply the machine's stored drain request, if it has one."""
    if order := find(state, machine.name):
        undo = "condor_on" if order.then == "off" else "condor_drain -cancel"
        what = "turned off" if order.then == "off" else "drained"
        why = f" ({order.reason})" if order.reason else ""
        words = f"was {what} by {order.by}{why}, until `{undo} {machine.name}`"
        ad_overrides = {"Draining": "true", "DrainReason": quote(order.reason)}
        state.close_machine(machine, Closed.DRAIN, words, ad_overrides)
        state.reopen_machine(machine, Closed.OFF)
        machine.drained_since = order.since
        state.fleet.emptying[machine.name] = 0


def resume(state: State, name: str) -> None:
    state.kv_table.delete(DRAIN, name)
    state.fleet.emptying.pop(name, None)
    if machine := state.machines.get(name):
        for partition in machine.partitions.values():
            partition.idle_since = state.now
        state.reopen_machine(machine, Closed.OFF)
        state.reopen_machine(machine, Closed.DRAIN)
        state.fleet.update_by(state.now)


def occupants(machine: Machine) -> list[Job]:
    return [job for job in machine.runs.values() if job.run and not job.run.claim.universe]


def update(state: State) -> None:
    """Evict the jobs whose time is up, and finish the drains that have none left."""
    emptying = state.fleet.emptying
    for name, due in list(emptying.items()):
        machine = state.machines.get(name)
        if machine and state.now < due and len(machine.runs) > machine.local_runs.total():
            state.fleet.update_by(due)
        elif not machine or not (order := find(state, name)):
            del emptying[name]
        elif jobs := occupants(machine):
            emptying[name] = min([_evict_in_time(state, machine, order, job) for job in jobs])
            state.fleet.update_by(emptying[name])
        elif machine.usable or order.then != "restart":
            _finish(state, machine, order)


def _evict_in_time(state: State, machine: Machine, order: Drain, job: Job) -> float:
    """Evict the job if the drain's pace says so now. Return when to check it again."""
    run = job.run
    assert run
    if order.pace == "peaceful" or (run.stop and not (order.pace == "fast" and run.stop.grace)):
        return math.inf
    if order.pace == "graceful":
        due = run.since + retirement_seconds(machine.slot(run.claim), job, state.now)
        if state.now < due:
            return due
    what = {"off": "turned off", "restart": "restarted"}.get(order.then, "drained")
    why = f": {order.reason}" if order.reason else "."
    reason = f"{machine.name} was {what} by {order.by}{why}"
    job_actions.vacate(state, job, reason, 0 if order.pace == "fast" else None)
    return math.inf


def _finish(state: State, machine: Machine, order: Drain) -> None:
    del state.fleet.emptying[machine.name]
    if order.then == "off":
        state.close_machine(machine, Closed.OFF, machine.closed_reasons[Closed.DRAIN])
    if order.then == "restart":
        state.orders.append((machine.name, Restart()))
    if order.then in ("resume", "restart"):
        resume(state, machine.name)
