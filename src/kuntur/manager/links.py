"""Takes in what agents and access points send."""

import asyncio
import logging

from kuntur.manager.calls import Calls
from kuntur.manager.chirped import vetted
from kuntur.manager.engine import Engine
from kuntur.model.errands import Call, CourierReady, FromAccess
from kuntur.model.runs import PROTOCOL, Advertise, WorkerMessage
from kuntur.net.link import Link
from kuntur.scheduler.core import Disconnected, FromMachine

log = logging.getLogger(__name__)


class Links:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._calls = Calls(engine)
        self._answering: set[asyncio.Task[None]] = set()

    async def serve_agent(self, link: Link[WorkerMessage]) -> None:
        engine, name = self._engine, None
        try:
            async for batch in link.batches():
                for message in batch:
                    if isinstance(message, Advertise) and name is None:
                        if message.protocol != PROTOCOL:
                            log.error("%s speaks protocol %d", message.name, message.protocol)
                            return
                        name = message.name
                        engine.agents[name] = link
                    if name is not None:
                        engine.handle(FromMachine(name, vetted(engine, name, message)))
        finally:
            if name is not None and engine.agents.get(name) is link:
                del engine.agents[name]
                engine.handle(Disconnected(name))

    async def serve_access(self, link: Link[FromAccess]) -> None:
        couriers = self._engine.couriers
        try:
            async for batch in link.batches():
                for message in batch:
                    if isinstance(message, Call):
                        task = asyncio.create_task(self._answer(link, message))
                        self._answering.add(task)
                        task.add_done_callback(self._answering.discard)
                        continue
                    if isinstance(message, CourierReady):
                        couriers[message.owner] = link
                    self._engine.handle(message)
        finally:
            for owner in [owner for owner, theirs in couriers.items() if theirs is link]:
                del couriers[owner]

    async def _answer(self, link: Link[FromAccess], call: Call) -> None:
        link.send(await self._calls.answer(call))
