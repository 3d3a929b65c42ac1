"""Tickets, with which a run or a user reaches a courier on another host."""

import hmac
import time

from kuntur.manager.engine.engine import Engine
from kuntur.manager.engine.members import NotYetError, RefusedError
from kuntur.manager.operations import authorization
from kuntur.model import api
from kuntur.model.identity import Caller
from kuntur.scheduler.requests import hosts

USER_TICKET_SECONDS = 12 * 3600


async def route(engine: Engine, caller: Caller, request: api.Where) -> api.FilesRoute:
    """Return the address and ticket with which the caller reaches a submit host's files."""
    members = engine.members
    host = members.submit_host(request.get("host"), caller)
    if host == caller.peer:
        return {"here": True, "address": "", "server": "", "ticket": ""}
    names = "-".join(name.encode().hex() for name in (caller.name, caller.peer.name))
    claim = f"user-{int(time.time()) + USER_TICKET_SECONDS}-{names}"
    found = members.files_route(host.point, members.ticket(claim))
    return {"here": False, "address": found.address, "server": found.server, "ticket": found.ticket}


async def check(engine: Engine, caller: Caller, request: api.Named) -> api.Admitted:
    """Verify a ticket for an access point, and return whose files it gives access to."""
    ticket = request["name"]
    claim = ticket.rpartition("-")[0]
    if not ticket.isascii() or not hmac.compare_digest(ticket, engine.members.ticket(claim)):
        raise RefusedError("the ticket is not one that this pool gave out")
    kind, number, *names = claim.split("-")
    if kind == "run":
        return _for_run(engine, caller, int(number))
    user, name = (bytes.fromhex(name).decode() for name in names)
    member = engine.members.find(name)
    if int(number) < time.time() or not member or member.revoked or caller.peer.role == "worker":
        raise RefusedError(f"the ticket of {user} has expired or been revoked")
    holder = engine.members.caller(user, member.peer)
    if refusal := authorization.listed(engine, holder, "route", only_reads=False):
        raise refusal
    return {"owner": holder.name, "run": 0, "job": {}, "slot": {}}


def _for_run(engine: Engine, caller: Caller, id: int) -> api.Admitted:
    """Check a run's ticket. It expires with the run, so a late machine can transfer nothing."""
    job = engine.state.runs.get(id)
    if (
        not (job and job.run and not job.run.result)
        or job.cluster.record.point != caller.peer.point
    ):
        raise RefusedError(f"run {id} has ended, or is not from this submit host")
    machine = engine.state.machines[job.run.claim.machine]
    if not machine.texts:
        raise NotYetError(f"the agent of {machine.name} has not reached the manager yet")
    return hosts.run_ads(engine.state, job, job.run)
