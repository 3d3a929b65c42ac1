"""The runner's process: it takes orders, and keeps each run's reports until told to forget."""

import asyncio
import gc
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TYPE_CHECKING, Any

from kuntur.agent.protocol import RUNNER_PROTOCOL, Holding, Recall, Spawned, ToRunner
from kuntur.agent.runner.run import Run
from kuntur.agent.runner.workplace import Workplace
from kuntur.agent.sweep import sweep
from kuntur.host import processes, spawn
from kuntur.host.clock import uptime
from kuntur.host.home import Home
from kuntur.model.runs import (
    EditRun,
    Ended,
    ForgetRun,
    Measured,
    News,
    PauseRun,
    Renewed,
    Report,
    Started,
    StartRun,
    StopRun,
    Transferring,
    VisitRun,
)
from kuntur.net.daemon import run_daemon
from kuntur.net.link import Link, dial
from kuntur.transfer.cache import Cache

if TYPE_CHECKING:
    from kuntur.agent.grid.run import GridRun

WATCH_SECONDS = 0.5
CLOSE_SECONDS = 3
FIRST_RENEWAL_SECONDS = 5  # An order to start may come just before its lease.


class Runner:
    """Each run has a thread, so that whatever it blocks on stalls no other. The rest is here."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(max_workers=sys.maxsize)
        self._place: Workplace | None = None
        self._link: Link[Any] | None = None
        self._reports: dict[int, list[Report]] = {}
        self._active: dict[int, Run | GridRun] = {}
        self._spawned: dict[int, Spawned] = {}
        self._busy = asyncio.Event()
        self._lease_end = 0.0

    async def serve_agent(self, link: Link[ToRunner]) -> None:
        try:
            async for batch in link.batches():
                for order in batch:
                    if isinstance(order, Recall):
                        self._link = link
                    if self._link:
                        self._obey(order)
        finally:
            self._link = None

    def _obey(self, order: ToRunner) -> None:
        match order:
            case StartRun():
                self._start(order)
            case ForgetRun(id):
                self._reports.pop(id, None)
                if run := self._active.get(id):
                    run.abandon("The run is no longer wanted.")
            case Renewed(sent, seconds):
                self._enforce_lease()  # After a sleep, a renewal may come before the next look.
                self._lease_end = sent + seconds
            case Recall(terms):
                if self._place is None or self._place.terms != terms:
                    self._place = Workplace(self._home, terms, self._place)
                self._send(Holding(RUNNER_PROTOCOL, list(self._reports)))
                for message in chain(self._spawned.values(), *self._reports.values()):
                    self._send(message)
            case _:
                if run := self._active.get(order.run):
                    self._steer(run, order)

    def _steer(self, run: "Run | GridRun", order: StopRun | PauseRun | EditRun | VisitRun) -> None:
        match order:
            case StopRun(_, signal, grace, final):
                run.stop(spawn.signal_number(signal), final=final)
                self._loop.call_later(grace, self._kill, order.run)
            case PauseRun(_, paused):
                run.pause(paused)
            case EditRun(_, attributes):
                run.edit(attributes)
            case VisitRun(_, key):
                self._threads.submit(run.visits.receive, key)

    def _kill(self, id: int) -> None:
        if run := self._active.get(id):
            run.kill()

    def _start(self, order: StartRun) -> None:
        if order.run in self._reports or order.run in self._active:
            return
        assert self._place
        self._reports[order.run] = []

        def tell(news: News | Measured | Spawned) -> None:
            self._loop.call_soon_threadsafe(self._hear, order.run, news, time.time())

        kind: type[Run | GridRun] = Run
        if order.is_grid:
            from kuntur.agent.grid import run as grid

            kind = grid.GridRun
        self._active[order.run] = run = kind(order, self._place, tell)
        self._busy.set()
        self._threads.submit(run.live)

    def _hear(self, id: int, news: News | Measured | Spawned, at: float) -> None:
        if id not in self._active:
            return  # It was given up for stuck, and has now come free.
        if isinstance(news, Ended):
            del self._active[id]
            self._spawned.pop(id, None)
        if isinstance(news, Spawned):
            self._spawned[id] = news
        if isinstance(news, Spawned | Measured):
            self._send(news, can_wait=True)
        else:
            reports = self._reports.get(id, [])  # A forgotten run's end is news to the agent.
            reports.append(Report(id, len(reports) + 1, at, news))
            self._send(reports[-1], can_wait=isinstance(news, Started | Transferring))

    def _send(self, message: object, *, can_wait: bool = False) -> None:
        """A short job's start can leave with its end, and then shares its commit."""
        if self._link:
            (self._link.send_later if can_wait else self._link.send)(message)

    def _enforce_lease(self) -> None:
        now = uptime()
        if now > self._lease_end:
            for run in self._active.values():
                if run.since < self._lease_end or now > run.since + FIRST_RENEWAL_SECONDS:
                    run.abandon("The machine lost touch with the manager until its lease ended.")

    async def watch(self) -> None:
        """Idle while there are no jobs. No job's start or end waits for this."""
        while await self._busy.wait():
            await asyncio.sleep(WATCH_SECONDS)
            self._enforce_lease()
            strays = processes.orphans()
            for run in self._active.values():
                if run.meter.is_due():
                    self._threads.submit(run.measure)
            if self._place:
                self._threads.submit(self._place.scratches.drop_spares)
            if not self._active:
                processes.send(processes.with_descendants(strays))  # No job is left to own them.
                if not strays:
                    self._busy.clear()

    async def close(self) -> None:
        for run in self._active.values():
            run.abandon("The machine's runner was stopped.")
        deadline = uptime() + CLOSE_SECONDS
        while self._active and uptime() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)  # A sweep would trip over a run that is clearing up.
        if self._place:
            leaders = [spawned.leader for spawned in self._spawned.values()]
            await asyncio.to_thread(sweep, self._place.terms, leaders)
        Cache.wipe(self._home)


async def serve(home: Home) -> None:
    processes.adopt_orphans()
    spawn.prepare_to_spawn()
    gc.freeze()
    runner = Runner(home)
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(runner.watch())
            await dial(Home.RUNNERS_SOCKET, ToRunner, runner.serve_agent)
    finally:
        await runner.close()


if __name__ == "__main__":
    run_daemon("runner", serve)
    os._exit(0)  # Python would wait for a thread that is stuck on a FIFO or a hung mount.
