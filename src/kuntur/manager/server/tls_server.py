"""The manager's TLS port, which serves the pool's members and hosts that have an invite."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from kuntur.config.settings.pool import CERTIFICATE_LIFETIME
from kuntur.errors import KunturError
from kuntur.host.membership import Membership
from kuntur.manager.engine.engine import Engine
from kuntur.manager.engine.members import Member, RefusedError
from kuntur.manager.operations import enrolment
from kuntur.manager.server.connections import Links
from kuntur.model import api
from kuntur.model.access_protocol import Call, FromAccess
from kuntur.model.requests import decode_strictly
from kuntur.model.runs import FromAgent
from kuntur.net import answers, link, ports, tls
from kuntur.store.database import LostError, StoreError

MAX_JOIN_BYTES = 4096
MAX_WORKER_BATCH_BYTES = 256 << 20
RENEWALS_PER_LIFETIME = 3
POLL_SECONDS = 60

log = logging.getLogger(__name__)


class TlsServer:
    """The HTTP routes of the TLS port."""

    def __init__(self, engine: Engine, links: Links) -> None:
        self._engine = engine
        self._links = links

    def application(self) -> web.Application:
        application = web.Application(
            client_max_size=api.MAX_REQUEST_BYTES, middlewares=[_explain_refusals]
        )
        application.router.add_get("/authority", self._authority)
        application.router.add_post("/join", self._join)
        application.router.add_get("/{daemon:agent|access}", self._link)
        application.router.add_post("/v1/{operation}", self._call)
        return application

    async def _authority(self, request: web.Request) -> web.Response:
        """Return the pool's CA certificate, which a joining host checks against its invite."""
        return web.json_response(self._engine.members.authority.certificate)

    async def _join(self, request: web.Request) -> web.Response:
        body = await request.clone(client_max_size=MAX_JOIN_BYTES).read()
        asked = decode_strictly(body, api.Join)
        # A dual-stack port shows an IPv4 address in a form that only hosts with IPv6 can dial.
        seen_at = (request.remote or "").removeprefix("::ffff:")
        return web.json_response(await enrolment.join(self._engine, asked, seen_at))

    def _member(self, request: web.Request, *, is_user: bool) -> Member:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        member = self._engine.members.authenticate(token)
        if (member.role == "user") != is_user:
            raise RefusedError(f"{member.name} has the role {member.role}, which may not do this")
        self._engine.members.seen_at[member.name] = (request.remote or "").removeprefix("::ffff:")
        return member

    async def _link(self, request: web.Request) -> web.StreamResponse:
        peer = self._member(request, is_user=False).peer
        is_agent = request.match_info["daemon"] == "agent"
        serve: Any = self._links.serve_agent if is_agent else self._links.serve_access
        most = MAX_WORKER_BATCH_BYTES if peer.role == "worker" else link.MAX_BATCH_BYTES
        incoming = FromAgent if is_agent else FromAccess
        return await link.accept(request, incoming, lambda one: serve(one, peer), peer.name, most)

    async def _call(self, request: web.Request) -> web.Response:
        member = self._member(request, is_user=True)
        key = link.request_key(request)
        call = Call(0, member.user, request.match_info["operation"], key, await request.read())
        answer = await self._links.calls.answer(call, member.peer)
        return answers.answer(request, answer.status, answer.body)


@web.middleware
async def _explain_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StoreError as error:
        status, cause, fix = 503 if isinstance(error, LostError) else 500, error.cause, error.fix
    except KunturError as error:
        status, cause, fix = 401 if isinstance(error, RefusedError) else 400, error.cause, error.fix
    except web.HTTPException as error:
        status, cause, fix = error.status, error.text or error.reason, ""
    except (msgspec.DecodeError, UnicodeError, ConnectionError) as error:
        status, cause, fix = 400, f"the request is malformed: {error}", ""
    log.warning("refused %r from %s: %r", request.path[:80], request.remote, cause)
    return link.refusal(status, cause, fix)


@contextlib.asynccontextmanager
async def serve_tls(engine: Engine, links: Links, own: Membership) -> AsyncIterator[None]:
    """Serve the TLS port, and renew the pool's certificates before they expire."""
    context = tls.serving()

    def renew() -> float:
        seconds = engine.config[CERTIFICATE_LIFETIME]
        tls.present(context, engine.members.authority.issue(tls.MANAGER_NAME, seconds))
        engine.members.welcome_all()
        return time.time() + seconds / RENEWALS_PER_LIFETIME

    async def renew_forever(due: float) -> None:
        while True:  # By the calendar, which goes on while the host sleeps.
            await asyncio.sleep(min(due - time.time(), POLL_SECONDS))
            due = renew() if time.time() >= due else due

    renewing = asyncio.create_task(renew_forever(renew()))
    try:
        listener = ports.listener(own.address, engine.config)
        async with link.serve_http(listener, TlsServer(engine, links).application(), context):
            yield
    finally:
        renewing.cancel()
