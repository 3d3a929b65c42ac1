"""Operations for workers that run in another batch system's allocations, like glideins."""

from kuntur.manager.engine.engine import Engine
from kuntur.manager.engine.members import MEMBER
from kuntur.manager.operations import authorization
from kuntur.model import api
from kuntur.model.identity import Caller, Peer
from kuntur.model.provisioning import AskDemand, Demand, MachineState, Occupancy
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.requests import hosts


async def demand(engine: Engine, caller: Caller, request: AskDemand) -> Demand:
    """Tell a provisioner how many workers are wanted, and the status of those that it has.

    It is called every few seconds, so only its changes go to the audit log.
    """
    if refusal := authorization.administrator(caller):
        raise refusal
    state, alive = engine.state, set(request.alive)
    answer = Demand(0, {})
    for member in sorted(engine.members.all(), key=lambda member: member.joined):
        is_borrowed = member.role == "worker" and member.expires
        if not is_borrowed or member.name.partition(".")[2] != request.domain:
            continue
        if member.name not in alive:
            _forget(engine, caller, member.peer)
            continue
        machine = state.machines.get(member.name)
        answer.machines[member.name] = _standing(machine)
        if machine and machine.usable and "probingcontainers" not in machine.ad:
            answer.sample = machine.advert()
    answer.wanted = hosts.workers_wanted(state, request)
    return answer


def _standing(machine: Machine | None) -> MachineState:
    if not machine or not machine.usable:
        return "away"
    return "leaving" if machine.closed_reasons else "busy" if machine.runs else "idle"


def _forget(engine: Engine, caller: Caller, peer: Peer) -> None:
    """Remove a worker whose allocation has ended.

    Its token is invalid from now on, so its jobs need not wait for their leases to end.
    """
    engine.audit.record(caller, "forget", True, name=peer.name)
    engine.state.kv_table.delete(MEMBER, peer.name)
    engine.expel(peer, f"The allocation that {peer.name} ran in has ended.")


async def occupancy(engine: Engine, caller: Caller, request: api.Nothing) -> Occupancy:
    """Tell a worker how many jobs it runs, how long it has been idle, and if it is drained."""
    return hosts.occupancy(engine.state, caller.peer.name)
