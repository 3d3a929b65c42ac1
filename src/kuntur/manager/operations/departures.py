"""Removes a user who has left: their access, jobs, spool, credentials and priority records."""

from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine
from kuntur.manager.engine.members import MEMBER, SUBMITTING
from kuntur.manager.operations import enrolment, jobs
from kuntur.model import api
from kuntur.model.codes import Universe
from kuntur.model.identity import Caller
from kuntur.scheduler.requests import departures

WAIT_SECONDS = 20


async def remove_user(engine: Engine, caller: Caller, request: api.RemoveUser) -> api.UserRemoved:
    """Remove a user, and return what that deletes. History and the user's own files stay."""
    name, members, state = request["name"], engine.members, engine.state
    if not members.is_shared:
        raise KunturError("this pool has only one user", "`condor_rm -all` removes your jobs")
    if not enrolment.USER_NAME.fullmatch(name):
        raise KunturError(f"{name[:80]!r} is no user's name", "name an account, such as ana")
    if name == caller.name:
        raise KunturError("you cannot remove yourself", "ask another administrator")
    hosts = [one for one in members.all() if one.role in SUBMITTING and not one.revoked]
    found = api.UserRemoved(
        jobs=sum(len(one.jobs) + one.unmade for one in departures.clusters(state, name)),
        tokens=[one.name for one in members.all() if one.user == name],
        accounts=departures.accounts(state, name),
        hosts=[host.name for host in hosts],
        pending={},
    )
    if request.get("dry_run"):
        return found
    await enrolment.revoke_user(engine, caller, {"name": name})
    for token in found["tokens"]:
        state.kv_table.delete(MEMBER, token)
    with departures.without_events(state, name):
        await _remove_jobs(engine, caller, name)
    tasks = departures.finish(engine.state, name, {host.name: host.peer.point for host in hosts})

    def pending() -> dict[str, str]:
        outbox = engine.state.outbox
        return {
            host: outbox.stalled.get(id, "it has not answered")
            for host, (courier, id) in tasks.items()
            if id in outbox.pending[courier]
        }

    await engine.until(lambda: not pending(), WAIT_SECONDS)
    found["pending"] = pending()
    return found


async def _remove_jobs(engine: Engine, caller: Caller, name: str) -> None:
    """Kill and remove the user's jobs, so that none sends anything to the user's directories.

    A grid job is left to cancel its remote job, for which it needs the user's credentials.
    """

    def left() -> list[str]:
        return [str(cluster.id) for cluster in departures.clusters(engine.state, name)]

    if not (ids := left()):
        return
    reason, not_grid = "its owner was removed from the pool", f"JobUniverse != {Universe.GRID}"
    await jobs.act(engine, caller, {"action": "vacate_fast", "select": {"ids": ids}})
    await jobs.act(engine, caller, {"action": "remove", "select": {"ids": ids}, "reason": reason})
    rest = api.Selection(ids=ids, constraint=not_grid)
    await jobs.act(engine, caller, {"action": "forcex", "select": rest})
    if not await engine.until(lambda: not left(), WAIT_SECONDS):
        cause = f"{name} is revoked, but cluster {left()[0]} has not left the queue yet"
        fix = f"see `kuntur why {left()[0]}`, or use `condor_rm -forcex`; then run this again"
        raise KunturError(cause, fix)
