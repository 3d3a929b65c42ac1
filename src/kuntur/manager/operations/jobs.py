"""Operations that change the queue: submit, hold, release, remove, vacate and edit.

No operation awaits anything between its last change and its return, so the change and the stored
answer to a repeated request share one commit.
"""

from contextlib import AsyncExitStack
from functools import partial

from kuntur.admission import Admitted
from kuntur.manager.engine.engine import Engine
from kuntur.manager.operations import batches
from kuntur.model import api
from kuntur.model.access_protocol import LogEvent
from kuntur.model.identity import Caller, courier_name
from kuntur.model.parallel import job_count
from kuntur.model.records import Description
from kuntur.scheduler.jobs.job import Cluster
from kuntur.scheduler.requests import actions, new_jobs
from kuntur.scheduler.selection import Selector, check_named

LOG_TIMEOUT_SECONDS = 15


async def reserve(engine: Engine, caller: Caller, request: api.Reserve) -> api.Reserved:
    return new_jobs.reserve(engine.state, request.get("count", 1))


async def submit(engine: Engine, caller: Caller, request: api.Submit) -> api.Warnings:
    """Apply the site's rules to new clusters, and queue all of them or none."""
    warnings: list[str] = []
    host = engine.members.submit_host(request.get("host"), caller)
    submission = new_jobs.Submission(engine.state, caller.name, host.point)
    submission.check_limits(request["clusters"])
    for new in request["clusters"]:
        given = submission.begin(new["id"], job_count(new["blocks"]), engine.members.if_other(host))
        async for _ in engine.paced(engine.rules.admit(new["blocks"], given, result := Admitted())):
            pass
        await engine.run(submission.add(Description(new["id"], given, result.blocks)))
        warnings += result.warnings.values()
    if submission.has_run_after:
        # A job that has just ended is in neither the queue nor history until its step is done.
        await engine.until(lambda: not engine.step_is_due, LOG_TIMEOUT_SECONDS)
        submission.find_awaited(
            partial(batches.find_cluster, engine), partial(batches.find_job, engine)
        )
    return {"warnings": warnings + submission.queue(engine.store.cluster)}


async def await_submit_events(engine: Engine, caller: Caller, request: api.Submit) -> list[str]:
    """Wait until the submit events are in the event log, or return a warning.

    A script's next command is often condor_wait, which must find the jobs in their log.
    """
    ids, outbox = {new["id"] for new in request["clusters"]}, engine.state.outbox
    host = engine.members.submit_host(request.get("host"), caller)
    pending = outbox.pending[courier_name(caller.name, host.point)]
    ours = [
        id for id, e in pending.items() if isinstance(e.task, LogEvent) and e.task.cluster in ids
    ]

    def written_or_stalled() -> bool:
        while ours and ours[-1] not in pending:
            ours.pop()
        return not ours or not outbox.stalled.keys().isdisjoint(ours)

    await engine.until(written_or_stalled, LOG_TIMEOUT_SECONDS)
    if not ours:
        return []
    reason = next((outbox.stalled[id] for id in ours if id in outbox.stalled), "it is slow")
    return [f"the jobs are queued, but their event log is not written yet: {reason}"]


async def act(engine: Engine, caller: Caller, request: api.Act) -> api.Acted:
    """Apply an action, such as hold, remove or edit, to the selected jobs."""
    check_named(request["select"])
    selector = Selector(request["select"], caller, engine.state.now)
    with actions.paused(engine.state, selector, request["action"]) as paused:
        return await _act(engine, request, selector, paused)


async def _act(
    engine: Engine, request: api.Act, selector: Selector, paused: list[Cluster]
) -> api.Acted:
    state, caller = engine.state, selector.caller
    targets = await engine.run(actions.select(state, request, selector, paused))
    owners = targets.owners
    if others := sorted(owners - {caller.name}):
        engine.audit.record(
            caller, "act", caller.is_admin, owners=others, **_audit_details(request)
        )
    if request["action"] == "edit":
        async with AsyncExitStack() as stack:  # An edit pauses between its reading and its writing.
            for owner in sorted(filter(caller.commands, owners)):
                await stack.enter_async_context(engine.editing[owner])
            return await engine.run(actions.edit(state, engine.rules, caller, request, targets))
    return await engine.run(actions.apply(state, caller, request, targets))


def _audit_details(request: api.Act) -> dict[str, object]:
    """Summarize a request for the audit log, without an edit's values, which may hold secrets."""
    edited = list(request.get("attributes", ()))
    return {"action": request["action"], "select": request["select"], "attributes": edited}
