"""The access point's process: it vouches for callers, and passes errands on to couriers."""

import asyncio
import itertools
import os
from typing import Any

from aiohttp import web

from kuntur.host import daemons
from kuntur.host.home import Home
from kuntur.host.peers import login_name, peer_uid
from kuntur.model.errands import Answer, Call, CourierReady, FromCourier, ToAccess
from kuntur.net.daemon import run_daemon
from kuntur.net.link import Link, dial, listen, serve_http

MAX_REQUEST_BYTES = 900 << 20  # A cluster is one value in SQLite, which allows 10**9 bytes.
COURIER_CHECK_SECONDS = 0.2
LAST_RESTART_SECONDS = 10


class AccessPoint:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._owner = login_name(os.getuid())
        self._manager: Link[Any] | None = None
        self._courier: Link[Any] | None = None
        self._no_courier = asyncio.Event()
        self._no_courier.set()
        self._calls: dict[int, asyncio.Future[Answer | None]] = {}
        self._ids = itertools.count()

    async def serve_request(self, request: web.Request) -> web.Response:
        uid = peer_uid(request.get_extra_info("socket"))
        if uid != os.getuid():
            cause = f"this is {self._owner}'s personal pool, and you are {login_name(uid)}"
            return _refusal(403, cause, "unset KUNTUR_HOME to have a pool of your own")
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            cause = f"the request is larger than {MAX_REQUEST_BYTES >> 20} MiB"
            return _refusal(413, cause, "submit the jobs in several parts")
        except ConnectionError:
            return _refusal(400, "the request was cut short", "send it again")
        key = request.headers.get("Idempotency-Key") or os.urandom(16).hex()
        call = Call(next(self._ids), self._owner, request.match_info["operation"], key, body)
        answer = await self._ask(call)
        if answer is None:
            return _refusal(503, "the pool's manager is not running", "run `kuntur up`")
        return web.Response(status=answer.status, body=answer.body, content_type="application/json")

    async def _ask(self, call: Call) -> Answer | None:
        if self._manager is None:
            return None
        self._calls[call.id] = asyncio.get_running_loop().create_future()
        self._manager.send(call)
        return await self._calls[call.id]

    async def serve_manager(self, link: Link[ToAccess]) -> None:
        self._manager = link
        if self._courier:
            link.send(CourierReady(self._owner))
        try:
            async for batch in link.batches():
                for message in batch:
                    if isinstance(message, Answer):
                        self._settle(message.id, message)
                    elif self._courier:
                        self._courier.send(message)
        finally:
            self._manager = None
            for id in list(self._calls):
                self._settle(id, None)

    def _settle(self, id: int, answer: Answer | None) -> None:
        waiter = self._calls.pop(id, None)
        if waiter and not waiter.done():
            waiter.set_result(answer)

    async def serve_courier(self, link: Link[FromCourier]) -> None:
        self._courier = link
        self._no_courier.clear()
        try:
            async for batch in link.batches():
                for message in batch:
                    if self._manager and message.owner == self._owner:
                        self._manager.send(message)
        finally:
            if self._courier is link:
                self._courier = None
                self._no_courier.set()

    async def keep_courier(self) -> None:
        """A courier that outlived the last access point dials in again. A dead one is replaced."""
        child, delay = None, COURIER_CHECK_SECONDS
        while await self._no_courier.wait():
            status = child.poll() if child else 0
            if status is not None and not daemons.holder(self._home, "courier"):
                # One that failed by itself, as on a faulty setting, will likely fail again.
                delay = (
                    min(delay * 2, LAST_RESTART_SECONDS) if status > 0 else COURIER_CHECK_SECONDS
                )
                child = daemons.start(self._home, "courier", "kuntur.access.courier")
            await asyncio.sleep(delay)


def _refusal(status: int, cause: str, fix: str) -> web.Response:
    return web.json_response({"cause": cause, "fix": fix}, status=status)


async def serve(home: Home) -> None:
    point = AccessPoint(home)
    application = web.Application(client_max_size=MAX_REQUEST_BYTES)
    application.router.add_post("/v1/{operation}", point.serve_request)
    async with (
        listen(Home.COURIERS_SOCKET, FromCourier, point.serve_courier),
        serve_http(Home.API_SOCKET, application),
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(point.keep_courier())
        tasks.create_task(dial(Home.ACCESS_SOCKET, ToAccess, point.serve_manager))


if __name__ == "__main__":
    run_daemon("access", serve)
