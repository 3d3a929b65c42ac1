"""The access point's daemon: it identifies callers, sends mail, and forwards the manager's other
tasks to couriers."""

import asyncio
import contextlib
import itertools
import json
import logging
import os
from typing import TYPE_CHECKING, Any

from aiohttp import web

from kuntur import config
from kuntur.access import monitoring
from kuntur.access.couriers import Couriers
from kuntur.access.mail.sender import MailSender
from kuntur.access.managers_rules import ManagersRules
from kuntur.access.own_lists import OwnLists
from kuntur.config.settings.monitoring import METRICS_ADDRESS
from kuntur.errors import KunturError
from kuntur.host import accounts, membership, system
from kuntur.host.home import Home
from kuntur.host.peers import login_name, peer_process
from kuntur.model.access_protocol import Answer, Call, CourierTasks, FromCourier, ToAccess, Welcome
from kuntur.model.api import MAX_REQUEST_BYTES
from kuntur.net import answers, ports
from kuntur.net.daemon import run_daemon
from kuntur.net.link import Link, listen, refusal, request_key, serve_http, unix_listener
from kuntur.net.uplink import Uplink
from kuntur.net.validation import check_host

if TYPE_CHECKING:
    from kuntur.access.relay import Relay

MANAGER_TIMEOUT_SECONDS = 15  # Longer than a standby needs to take over.
MAX_COURIER_BATCH_BYTES = 64 << 20
MAX_QUERY_BYTES = 16 << 20
REQUEST_SECONDS = 300  # For a client that has stopped sending.
NEED_A_COURIER = ("reserve", "submit", "courier")

log = logging.getLogger(__name__)


class AccessPoint:
    """Forwards local users' requests to the manager, and the manager's tasks to couriers."""

    def __init__(self, home: Home, tasks: asyncio.TaskGroup) -> None:
        self._home = home
        self._own = own = membership.load(home)
        self._tasks = tasks
        self._manager: Link[Any] | None = None
        self._connected = asyncio.Event()
        self._calls: dict[int, asyncio.Future[Answer | None]] = {}
        self._ids = itertools.count()
        self._uplink = Uplink(home, "access")
        self._relay: Relay | None = None
        self._mail = MailSender(self._send_to_manager, tasks)
        self._lists = OwnLists(own) if own and own.role == "submit" else None
        self._rules = ManagersRules(self._managers_settings) if self._lists else None
        self.couriers = Couriers(home, own, self._send_to_manager)
        tasks.create_task(self._uplink.run_forever(ToAccess, self._serve_manager))
        if not own or own.role != "worker":
            tasks.create_task(self.couriers.run_forever())
        if own and own.role != "worker":
            from kuntur.access import relay

            self._relay = relay.Relay(home, own, self.couriers, self._check_ticket)
            tasks.create_task(self._relay.serve())

    async def serve_request(self, request: web.Request) -> web.Response:
        """Serve `POST /v1/OPERATION`. The caller is the user at the other end of the Unix
        socket."""
        uid = peer_process(request.get_extra_info("socket")).uid
        name, operation = login_name(uid), request.match_info["operation"]
        most = MAX_REQUEST_BYTES if operation == "submit" else MAX_QUERY_BYTES
        try:
            self._authorize(uid, operation)
            if self._rules and (failure := await self._rules.check(operation)):
                return answers.answer(request, failure.status, failure.body)
            if operation == "courier":
                return await self._start_courier((self._own and self._own.owner) or name)
            async with asyncio.timeout(REQUEST_SECONDS):
                body = await request.clone(client_max_size=most).read()
        except web.HTTPRequestEntityTooLarge:
            cause = f"the request is larger than {most >> 20} MiB"
            return _refusal(413, name, KunturError(cause, "send it in several parts"))
        except (ConnectionError, TimeoutError):
            return _refusal(400, name, KunturError("the request was cut short", "send it again"))
        except KunturError as error:
            return _refusal(403, name, error)
        key = request_key(request)
        answer = await self._ask(Call(0, name, operation, key, body, uid in (0, system.uid())))
        return answers.answer(request, answer.status, answer.body)

    async def _start_courier(self, owner: str) -> web.Response:
        try:
            async with self.couriers.using(owner):
                return web.json_response({})
        except KunturError as error:
            return _refusal(500, owner, error)

    def _authorize(self, uid: int, operation: str) -> None:
        """Raise KunturError if this user may not make this request on this host."""
        if not self._home.is_shared and uid != system.uid():
            cause = f"this is {system.user_name()}'s own pool, and you are {login_name(uid)}"
            raise KunturError(cause, "unset KUNTUR_HOME to have a pool of your own")
        if self._home.is_shared:
            if accounts.is_free(uid):
                cause = f"you are {uid}, an account that this machine keeps for jobs"
                raise KunturError(cause, "run the command on a submit host")
            if operation in NEED_A_COURIER:
                accounts.for_jobs(login_name(uid))
        if self._lists:
            self._lists.check(login_name(uid), operation)

    async def ask_anonymously(self, operation: str) -> Answer:
        """Make a request as the user `nobody`, for the monitoring routes."""
        return await self._ask(Call(0, "nobody", operation, os.urandom(16).hex(), b"{}", False))

    async def _check_ticket(self, ticket: str) -> Answer:
        return await self._ask_as_host("ticket", {"name": ticket})

    async def _managers_settings(self) -> Answer:
        return await self._ask_as_host("settings", {})

    async def _ask_as_host(self, operation: str, request: dict[str, str]) -> Answer:
        key, body = os.urandom(16).hex(), json.dumps(request).encode()
        return await self._ask(Call(0, accounts.SERVICE, operation, key, body, True))

    async def _ask(self, call: Call) -> Answer:
        """Send a call to the manager, and again if the link breaks. A personal pool does not wait
        for a missing manager, because its commands start one."""
        while await self._wait_for_manager():
            call.id = next(self._ids)
            waiter: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()
            self._calls[call.id] = waiter
            self._send_to_manager(call)
            if answer := await waiter:
                return answer
        problem = self._uplink.problem
        failure = json.dumps({"cause": problem.cause, "fix": problem.fix}).encode()
        runs_manager = not self._own or self._own.role == "manager"
        return Answer(call.id, 503 if runs_manager else 504, failure)

    async def _wait_for_manager(self) -> bool:
        """Return whether the manager is connected, after a wait if the pool has several hosts."""
        if self._own and not self._manager and not self._uplink.refused:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(MANAGER_TIMEOUT_SECONDS):
                    await self._connected.wait()
        return bool(self._manager)

    def _send_to_manager(self, message: object) -> None:
        if self._manager:
            self._manager.send(message)

    async def _serve_manager(self, link: Link[ToAccess]) -> None:
        """Handle the manager's messages. When the link ends, so do the calls that wait."""
        self._manager = link
        self._connected.set()
        self.couriers.announce()
        try:
            async for batch in link.batches():
                for message in batch:
                    try:
                        self._on_message(message)
                    except Exception:
                        log.exception("a %s message could not be handled", type(message).__name__)
        finally:
            self._manager = None
            self._connected.clear()
            for id in list(self._calls):
                self._resolve_call(id, None)

    def _on_message(self, message: ToAccess) -> None:
        match message:
            case Answer():
                self._resolve_call(message.id, message)
            case CourierTasks():
                self.couriers.deliver(self._mail.take(message), self._tasks)
            case Welcome():
                self._on_welcome(message)

    def _on_welcome(self, welcome: Welcome) -> None:
        if self._relay:
            self._relay.present(welcome.certificate)
        if self._own and self._own.managers != welcome.managers:
            self._own = self._own._replace(managers=welcome.managers)
            try:
                self._own.save(self._home)
            except OSError as error:
                log.error("cannot save the list of the pool's managers: %s", error)

    def _resolve_call(self, id: int, answer: Answer | None) -> None:
        """Wake the request that waits for this call. None makes it send the call again."""
        waiter = self._calls.pop(id, None)
        if waiter and not waiter.done():
            waiter.set_result(answer)


def _refusal(status: int, user: str, error: KunturError) -> web.Response:
    log.warning("refused %s: %s", user, error.cause)
    return refusal(status, error.cause, error.fix)


def _metrics_port(home: Home, point: AccessPoint) -> contextlib.AbstractAsyncContextManager[None]:
    own, settings = membership.load(home), config.load()
    check_host(own, settings)
    if (own and own.role == "worker") or not (address := settings[METRICS_ADDRESS]):
        return contextlib.nullcontext()
    application = web.Application()
    monitoring.add_routes(application, home, point.ask_anonymously)
    return serve_http(ports.plain_listener(*address, "change METRICS_ADDRESS"), application)


async def serve(home: Home) -> None:
    """Run the access point: serve the API, couriers and metrics until cancelled."""
    system.allow_many_files()  # Each command that waits takes a descriptor.
    async with asyncio.TaskGroup() as tasks:
        point, public = AccessPoint(home, tasks), home.is_shared
        application = web.Application()
        application.router.add_post("/v1/{operation:[a-z_]+}", point.serve_request)
        monitoring.add_routes(application, home, point.ask_anonymously)
        async with (
            _metrics_port(home, point),
            listen(
                Home.COURIERS_SOCKET,
                FromCourier,
                point.couriers.serve,
                public=public,
                most=MAX_COURIER_BATCH_BYTES,
            ),
            serve_http(unix_listener(Home.API_SOCKET, public=public), application),
        ):
            await asyncio.Future()


if __name__ == "__main__":
    run_daemon("access", serve)
    os._exit(0)  # Python would wait for a thread that is stuck on a silent mail server.
