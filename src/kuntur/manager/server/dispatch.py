"""Answers users' requests: checks each, applies it once, and replies after the commit."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import msgspec

from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine, RolledBackError
from kuntur.manager.engine.members import NotYetError
from kuntur.manager.operations import (
    accounting,
    admin,
    attach,
    authorization,
    batches,
    departures,
    energy,
    enrolment,
    jobs,
    machines,
    overview,
    provisioning,
    queries,
    survey,
    tickets,
    userprio,
    why,
)
from kuntur.manager.operations.authorization import Right
from kuntur.manager.server.request_limits import RequestLimiter
from kuntur.model import api
from kuntur.model.access_protocol import Answer, Call
from kuntur.model.accounting import Days
from kuntur.model.batches import ClusterId
from kuntur.model.fleet import Survey
from kuntur.model.identity import Caller, Peer
from kuntur.model.provisioning import AskDemand
from kuntur.model.requests import decode, decode_strictly
from kuntur.scheduler.requests.new_jobs import QueueFullError
from kuntur.store.database import LostError, StoreError

MAX_UNDONE_STEPS = 20  # The most failed steps that a request waits for before its retry.

log = logging.getLogger(__name__)


class Operation(NamedTuple):
    """One operation of the HTTP API: its request's type, its handler, and who may call it."""

    request: Any
    run: Callable[[Engine, Caller, Any], Awaitable[object]]
    right: Right = authorization.administrator
    once: bool = False  # Not idempotent, so its answer is stored for a repeated request.


async def _describe(engine: Engine, caller: Caller, request: api.Nothing) -> dict[str, Any]:
    from kuntur.manager.server.openapi import document

    return document(
        {name: (one.request, one.run, one.once) for name, one in OPERATIONS.items()}, READS
    )


OPERATIONS: dict[str, Operation] = {
    "site": Operation(api.Where, admin.site, authorization.anyone),
    "reserve": Operation(api.Reserve, jobs.reserve, authorization.submitter),
    "submit": Operation(api.Submit, jobs.submit, authorization.submitter, once=True),
    "act": Operation(api.Act, jobs.act, authorization.anyone, once=True),
    "rows": Operation(api.Query, queries.rows, authorization.anyone),
    "ads": Operation(api.Query, queries.ads, authorization.anyone),
    "summary": Operation(api.Selection, queries.summary, authorization.anyone),
    "tallies": Operation(api.Selection, batches.tallies, authorization.anyone),
    "job_sets": Operation(api.Selection, batches.job_sets, authorization.anyone),
    "forget_job_set": Operation(api.Named, batches.forget_job_set, authorization.anyone),
    "original": Operation(ClusterId, batches.original, authorization.anyone),
    "slots": Operation(api.Page, queries.slots, authorization.anyone),
    "machines": Operation(api.Nothing, overview.machines, authorization.anyone),
    "holds": Operation(api.Selection, overview.holds, authorization.anyone),
    "samples": Operation(api.Nothing, overview.samples, authorization.anyone),
    "metrics": Operation(api.Nothing, overview.metrics, authorization.anyone),
    "health": Operation(api.Nothing, overview.health, authorization.anyone),
    "whoami": Operation(api.Nothing, overview.whoami, authorization.anyone),
    "openapi": Operation(api.Nothing, _describe, authorization.anyone),
    "energy": Operation(api.Nothing, energy.energy, authorization.anyone),
    "manage": Operation(api.Manage, machines.manage, authorization.anyone, once=True),
    "visit": Operation(api.Named, attach.attach, authorization.anyone),
    "why": Operation(api.AskWhy, why.why, authorization.anyone),
    "accounts": Operation(api.Nothing, userprio.accounts, authorization.anyone),
    "accounting": Operation(Days, accounting.accounting, authorization.anyone),
    "edit_account": Operation(api.EditAccount, userprio.edit_account, once=True),
    "settings": Operation(api.Nothing, admin.settings, authorization.administrator_or_submit_host),
    "reconfig": Operation(api.Nothing, admin.reconfig),
    "survey": Operation(Survey, survey.survey, authorization.anyone),
    "open": Operation(api.Nothing, admin.open_host, authorization.daemon_owner),
    "close": Operation(api.Close, admin.close_host, authorization.daemon_owner),
    "invite": Operation(api.Invite, enrolment.invite),
    "leave": Operation(api.Nothing, enrolment.leave, authorization.daemon_owner),
    "revoke_host": Operation(api.Named, enrolment.revoke_host),
    "revoke_user": Operation(api.Named, enrolment.revoke_user),
    "remove_user": Operation(api.RemoveUser, departures.remove_user),
    "restore_user": Operation(api.Named, enrolment.restore_user, once=True),
    "members": Operation(api.Nothing, enrolment.list_members, authorization.anyone),
    "demand": Operation(AskDemand, provisioning.demand, authorization.submitter),
    "occupancy": Operation(api.Nothing, provisioning.occupancy, authorization.daemon_owner),
    "route": Operation(api.Where, tickets.route, authorization.submitter),
    "ticket": Operation(api.Named, tickets.check, authorization.daemon_owner),
}
# These change nothing, and ignore unknown fields. Every other operation refuses them.
READS = frozenset(
    {"site", "rows", "ads", "summary", "tallies", "job_sets", "original", "holds", "why"}
    | {"slots", "machines", "energy", "samples", "metrics", "whoami", "accounts", "openapi"}
    | {"accounting", "settings", "members", "demand", "occupancy", "ticket", "health"}
)


class Calls:
    """Runs API requests. A repeat of one that is still running shares its answer."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._limiter = RequestLimiter(engine)
        self._retrying = asyncio.Lock()
        self._running: dict[str, asyncio.Task[bytes]] = {}

    async def answer(self, call: Call, peer: Peer) -> Answer:
        key = f"{peer.point} {call.caller} {call.operation} {call.key}"
        if key not in self._running:
            self._running[key] = asyncio.create_task(self._try(call, peer, key))
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        try:
            return Answer(call.id, 200, await self._running[key])
        except KunturError as error:
            cause = f"{error.where}: {error.cause}" if error.where else error.cause
            status = _status(error)
            failure = api.Failure(cause=cause, fix=error.fix)
        except Exception as error:
            log.exception("%s failed", call.operation)
            bug = self._engine.explain(error)
            status, failure = 500, api.Failure(cause=bug.cause, fix=bug.fix)
        return Answer(call.id, status, msgspec.json.encode(failure))

    async def _try(self, call: Call, peer: Peer, key: str) -> bytes:
        """Run a request. After a rollback, run it again alone, to see whether it was the cause."""
        with contextlib.suppress(RolledBackError):
            return await self._perform(call, peer, key)
        async with self._retrying:
            for _ in range(MAX_UNDONE_STEPS):
                with contextlib.suppress(RolledBackError):
                    await self._engine.committed()
                    break
            return await self._perform(call, peer, key)

    async def _perform(self, call: Call, peer: Peer, key: str) -> bytes:
        """Decode, authorize and run a request, and wait for its commit."""
        engine, operation = self._engine, OPERATIONS.get(call.operation)
        if operation is None:
            fix = "run `kuntur up -restart`, if Kuntur was upgraded since the pool started"
            raise KunturError(f"the pool has no operation {call.operation!r}", fix)
        try:
            read = decode if call.operation in READS else decode_strictly
            request = read(call.body, operation.request)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            cause = f"the pool cannot read this {call.operation} request: {error}"
            is_text = isinstance(error, UnicodeError) or "surrogate" in str(error)
            raise KunturError(cause, "write all text in UTF-8" if is_text else "") from None
        caller = engine.members.caller(call.caller, peer, call.keeps_host)
        refusal = operation.right(caller)
        if not refusal and operation.right in (authorization.anyone, authorization.submitter):
            refusal = authorization.listed(engine, caller, call.operation, call.operation in READS)
        if refusal or operation.right is authorization.administrator:
            asked = {"request": request} if operation.right is authorization.administrator else {}
            engine.audit.record(caller, call.operation, not refusal, **asked)
        if refusal:
            raise refusal
        async with contextlib.AsyncExitStack() as stack:
            if (
                operation.right is not authorization.daemon_owner
            ):  # The daemons' own requests are not limited: they may wait long.
                await stack.enter_async_context(self._limiter.take(caller.name, call.operation))
            # A removal is never refused for its job's fault: the job is isolated, and then removed.
            is_removal = call.operation == "act" and request["action"] in ("remove", "forcex")
            writes = call.operation not in READS
            if writes and not is_removal and operation.right is not authorization.daemon_owner:
                stack.enter_context(engine.writing())
            answer = engine.store.answer(key) if operation.once else None
            if answer is None:
                answer = await self._run(operation, caller, request, writes, is_removal)
                if operation.once:
                    engine.answers[key] = answer
            await engine.committed()
        if operation.run is jobs.submit:
            warnings = msgspec.json.decode(answer)["warnings"]
            with contextlib.suppress(StoreError):  # The jobs are stored, whatever fails now.
                warnings += await jobs.await_submit_events(engine, caller, request)
            return msgspec.json.encode(api.Warnings(warnings=warnings))
        return answer

    async def _run(
        self, operation: Operation, caller: Caller, request: Any, writes: bool, is_removal: bool
    ) -> bytes:
        """Call the handler, and roll back if a bug may have left the state half changed."""
        engine, scheduler = self._engine, self._engine.scheduler
        try:
            answer = msgspec.json.encode(await operation.run(engine, caller, request))
        except KunturError:
            raise
        except Exception as error:
            if writes and engine.scheduler is scheduler and engine.may_be_half_changed(error):
                engine.roll_back(error, sure=is_removal)
            engine.check_memory(scheduler)
            raise
        engine.check_memory(scheduler)
        return answer


def _status(error: KunturError) -> int:
    """Return the HTTP status for an error. A client tries again after a 503."""
    if isinstance(error, LostError | NotYetError):
        return 503
    if isinstance(error, QueueFullError):
        return 429
    return 500 if isinstance(error, StoreError) else 400
