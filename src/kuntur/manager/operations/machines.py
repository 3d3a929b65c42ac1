"""The operations on machines: drain, vacate, off, on and restart."""

from kuntur.manager.engine.engine import Engine
from kuntur.manager.operations import authorization
from kuntur.model import api
from kuntur.model.identity import Caller
from kuntur.scheduler.requests import machines

FOR_ANYONE_THERE = ("drain", "cancel", "vacate")  # Any user may do these to their own host.


async def manage(engine: Engine, caller: Caller, request: api.Manage) -> api.Managed:
    """Apply an action to the selected machines. All are checked before any is changed."""
    state, action = engine.state, request["action"]
    chosen = machines.choose(state, request, caller.peer.name)
    own = set(chosen) == {caller.peer.name} and (caller.keeps_host or action in FOR_ANYONE_THERE)
    refusal = None if own else authorization.administrator(caller)
    if engine.members.is_shared:
        refusal = refusal or machines.outranked(state, chosen, caller, request)
    engine.audit.record(caller, "manage", not refusal, request=request)
    if refusal:
        raise refusal
    machines.manage(state, chosen, caller, request)
    return {"machines": list(chosen)}
