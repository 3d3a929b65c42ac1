"""Hosts that stop, leave or serve a run's files, and workers that a provisioner starts."""

from kuntur.errors import KunturError
from kuntur.model import api
from kuntur.model.provisioning import AskDemand, Occupancy
from kuntur.model.records import Run
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.agents import remove_machine
from kuntur.scheduler.explain import provisioning
from kuntur.scheduler.fleet import drain
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.lifecycle import isolation, start
from kuntur.scheduler.machines.machine import Closed, Machine
from kuntur.scheduler.state.state import State

STOPPING = "was stopped by `kuntur down` or a shutdown"


def stop(state: State, machine: Machine, grace: float) -> None:
    """Close a machine whose daemons are stopping, and evict its jobs."""
    state.close_machine(machine, Closed.STOPPING, STOPPING)
    for job in list(machine.runs.values()):
        job_actions.stop(state, job, f"Kuntur was stopped on {machine.name}.", "killsig", grace)


def expel(state: State, name: str, reason: str) -> None:
    """Remove a machine that is no longer a member. `reason` is given to its jobs."""
    remove_machine(state, name, reason, for_good=True)


def note_submit_hosts(state: State, gone: dict[str, tuple[str, str]]) -> None:
    """Record which submit hosts are no longer members."""
    isolation.set_absent_hosts(state, gone)


def workers_wanted(state: State, request: AskDemand) -> int:
    """Record a provisioner's offer, and return how many of its workers the idle jobs need."""
    return provisioning.offer(state, request)


def occupancy(state: State, name: str) -> Occupancy:
    """Return how many jobs a worker runs, how long it has been idle, and if it is drained."""
    machine = state.machines.get(name)
    if not machine or not machine.connected:
        raise KunturError(f"the agent of {name} is not connected", "see its log")
    idle = 0 if machine.runs else state.now - machine.last_end
    is_drained = machine.name in state.kv_table[drain.DRAIN]
    return Occupancy(len(machine.runs), idle, state.settings.lease_seconds, is_drained)


def run_ads(state: State, job: Job, run: Run) -> api.Admitted:
    """Return a run's owner and ads, for the submit host that serves its files."""
    order = start.start_order(state, job, run)
    return {"owner": order.owner, "run": run.id, "job": order.job, "slot": order.slot}
