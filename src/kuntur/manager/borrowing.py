"""The operations for borrowed machines, and for whoever fetches them."""

from kuntur.errors import KunturError
from kuntur.manager import rights
from kuntur.manager.engine import Engine
from kuntur.manager.members import MEMBER
from kuntur.model import api
from kuntur.model.borrowing import AskDemand, Demand, Occupancy, Standing
from kuntur.model.identity import Caller
from kuntur.scheduler import ending, prospects, resting, upkeep
from kuntur.scheduler.machines import Machine


async def demand(engine: Engine, caller: Caller, request: AskDemand) -> Demand:
    """It is asked every few seconds, so only what it changes goes to the audit log."""
    if refusal := rights.administrator(caller):
        raise refusal
    state, alive = engine.state, set(request.alive)
    answer = Demand(0, {})
    for member in sorted(engine.members.all(), key=lambda member: member.joined):
        is_borrowed = member.role == "worker" and member.expires
        if not is_borrowed or member.name.partition(".")[2] != request.domain:
            continue
        if member.name not in alive:
            _forget(engine, caller, member.name)
            continue
        machine = state.machines.get(member.name)
        answer.machines[member.name] = _standing(machine)
        if machine and machine.usable and "probingcontainers" not in machine.ad:
            answer.sample = machine.advert()
    answer.wanted = prospects.offer(state, request)
    return answer


def _standing(machine: Machine | None) -> Standing:
    if not machine or not machine.usable:
        return "away"
    return "leaving" if machine.bars else "busy" if machine.runs else "idle"


def _forget(engine: Engine, caller: Caller, name: str) -> None:
    """Its token is void from here on, so its jobs need not wait for their leases to end."""
    state = engine.state
    engine.audit.record(caller, "forget", True, name=name)
    for kind in (MEMBER, upkeep.DRAIN, resting.REST):
        state.ledger.delete(kind, name)
    for links in (engine.agents, engine.access_points):
        if link := links.pop(name, None):
            link.close_soon()
    if machine := state.machines.get(name):
        machine.connected = False
        for job in list(machine.runs.values()):
            assert job.run
            ending.lose(state, job, job.run, f"The allocation that {name} ran in has ended.")
        del state.machines[name]
        state.matchmaker.machine_gone(machine)


async def occupancy(engine: Engine, caller: Caller, request: api.Nothing) -> Occupancy:
    state = engine.state
    machine = state.machines.get(caller.peer.name)
    if not machine or not machine.connected:
        raise KunturError(f"the agent of {caller.peer.name} is not connected", "see its log")
    idle = 0 if machine.runs else state.now - machine.last_end
    is_drained = machine.name in state.ledger[upkeep.DRAIN]
    return Occupancy(len(machine.runs), idle, state.site.lease_seconds, is_drained)
