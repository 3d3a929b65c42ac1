"""Workers that enrol, dial and report as real ones do, but only pretend to run their jobs."""

import asyncio
import random
import time
from collections import Counter
from typing import Any

import aiohttp
from msgspec.structs import replace
from university import senses

from kuntur.agent.execution.meter import LAST_NEWS_SECONDS
from kuntur.host import membership
from kuntur.host.clock import uptime
from kuntur.host.home import Home
from kuntur.model import api, runs
from kuntur.model.access_protocol import ToAccess
from kuntur.net import tls
from kuntur.net.link import Link
from kuntur.net.uplink import Uplink

GROWING = 0.05  # The chance that a report has a new peak of memory, which the job's log gets.


async def enrol(
    directory: str, names: list[str], own: membership.Membership, code: str
) -> list[Home]:
    """Each gets its own token. They ask over a few connections, which is quicker."""
    [manager], secret = own.managers, code.rpartition(".")[2]
    connector = aiohttp.TCPConnector(ssl=tls.trusting(own.authority), limit=16)

    async def join(name: str) -> Home:
        url, asked = f"https://{manager}/join", api.Join(secret=secret, name=name, address="")
        async with session.post(url, json=asked, server_hostname=tls.MANAGER_NAME) as answer:
            joined = await answer.json()
        (home := Home(f"{directory}/{name}")).create()
        membership.write(home, membership.TOKEN, joined["token"])
        own._replace(name=name, role="worker", address="", first=False).save(home)
        return home

    async with aiohttp.ClientSession(connector=connector, raise_for_status=True) as session:
        return await asyncio.gather(*map(join, names))


class Dialler(Uplink):
    """All share one loop, which must go on turning however many dial at once."""

    def __init__(self, home: Home, daemon: str, turns: asyncio.Semaphore) -> None:
        super().__init__(home, daemon)
        self._turns = turns

    async def _connect_and_serve(self, *arguments: Any) -> bool:
        async with self._turns:
            await asyncio.sleep(0)
        return await super()._connect_and_serve(*arguments)


class Worker:
    """Its agent and its access point each have a link. `tally` counts what all workers do."""

    def __init__(
        self, home: Home, advert: runs.Advertise, update_seconds: float, tally: Counter[str]
    ) -> None:
        self.runs: dict[int, runs.Report] = {}
        self.has_lease = False
        self._home, self._advert, self._tally = home, advert, tally
        self._update_seconds = update_seconds
        self._link: Link[Any] | None = None
        self._rng, self._later = random.Random(advert.name), asyncio.get_running_loop().call_later

    async def live(self, turns: asyncio.Semaphore) -> None:
        for chore in (self._renew, self._update):
            self._later(self._rng.uniform(0, self._update_seconds), chore)
        await asyncio.gather(
            Dialler(self._home, "agent", turns).run_forever(runs.Order, self._serve_agent),
            Dialler(self._home, "access", turns).run_forever(ToAccess, self._serve_access),
        )

    def _send(self, message: object) -> None:
        if self._link:
            self._tally[type(message).__name__] += 1
            self._link.send(message)

    async def _serve_access(self, link: Link[ToAccess]) -> None:
        async for _ in link.batches():
            pass

    async def _serve_agent(self, link: Link[runs.Order]) -> None:
        self._link = link
        ad = self._advert.ad | senses(self._rng)
        for message in (replace(self._advert, ad=ad, runs=list(self.runs)), runs.Renew(uptime())):
            self._send(message)
        for report in self.runs.values():
            self._send(report)
        try:
            async for batch in link.batches():
                for order in batch:
                    self._obey(order)
        finally:
            self._link, self.has_lease = None, False
            self._tally["lost links"] += 1

    def _obey(self, order: runs.Order) -> None:
        self._tally[type(order).__name__] += 1
        if isinstance(order, runs.Renewed):
            self.has_lease = True
        elif isinstance(order, runs.StartRun) and order.run not in self.runs:
            started = runs.Started(f"/scratch/dir_{order.run}")
            self.runs[order.run] = report = runs.Report(order.run, 1, time.time(), started)
            usage = runs.Usage(memory_kib=100_000, disk_kib=1000)
            self._send(report)
            self._send(runs.Measured(order.run, usage))
            self._later(self._rng.uniform(0, LAST_NEWS_SECONDS), self._measure, order.run, usage)

    def _renew(self) -> None:
        self._later(self._update_seconds, self._renew)
        self._send(runs.Renew(uptime()))

    def _update(self) -> None:
        self._later(self._update_seconds, self._update)
        self._send(runs.Readvertise(senses(self._rng)))

    def _measure(self, run: int, usage: runs.Usage) -> None:
        """Each job reports at its own time, as jobs that started at different times do."""
        self._later(LAST_NEWS_SECONDS, self._measure, run, usage)
        usage.user_cpu += LAST_NEWS_SECONDS
        usage.memory_kib += 2048 * (self._rng.random() < GROWING)
        self._tally["core seconds"] += LAST_NEWS_SECONDS * bool(self._link)
        self._send(runs.Measured(run, usage))
