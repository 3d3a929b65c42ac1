"""The runner's process. It takes orders, and keeps each run's reports until told to forget."""

import asyncio
import contextlib
import functools
import gc
import os
import sys
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TYPE_CHECKING, Any

from kuntur.agent.execution.context import RunnerContext
from kuntur.agent.protocol import RUNNER_PROTOCOL, Ping, Resync, RunList, Spawned, Sweep, ToRunner
from kuntur.agent.runner.fetch_limit import FetchLimit
from kuntur.agent.runner.mailbox import Mailbox
from kuntur.agent.runner.run import Run, RunEvent
from kuntur.agent.runner.slot_threads import Entry, SlotThreads
from kuntur.agent.sleep import SleepWatch
from kuntur.agent.sweep import sweep_runner
from kuntur.host import accounts, installation, processes, spawn, system
from kuntur.host.clock import uptime
from kuntur.host.home import Home
from kuntur.host.inherited import RUNNER_NUMBER
from kuntur.host.process_tree import ProcessTree
from kuntur.model.runs import (
    AttachRun,
    EditRun,
    Ended,
    ForgetRun,
    Measured,
    PauseRun,
    Renewed,
    Report,
    Started,
    StartRun,
    StopRun,
    Transferring,
)
from kuntur.net.daemon import run_daemon
from kuntur.net.link import Link, dial
from kuntur.transfer.sandbox.cache import Cache

if TYPE_CHECKING:
    from kuntur.agent.grid.run import GridRun

WATCH_SECONDS = 0.5
CLOSE_SECONDS = 3
FIRST_RENEWAL_SECONDS = 5  # An order to start may come just before its lease.
FEW_RUNS = 64
CAN_WAIT = (ProcessTree, Started, Transferring, Measured)


class Runner:
    """Runs one account's jobs. Each busy slot has a thread, so that no run can block another.
    Orders and reports are handled here, in the event loop."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._loop = asyncio.get_running_loop()
        self._threads = ThreadPoolExecutor(max_workers=sys.maxsize)
        self._mailbox = Mailbox(self._on_report)
        self._slot_threads = SlotThreads(self._threads, self._send_report)
        self._context: RunnerContext | None = None
        self._link: Link[Any] | None = None
        self._reports: dict[int, list[Report]] = {}
        self._active: dict[int, Run | GridRun] = {}
        self._spawned: dict[int, Spawned] = {}
        self._last_ad: dict[str, str] = {}  # The next job's shares most of its texts.
        self._fetch_limit = FetchLimit()
        self._unmeasured: deque[Run | GridRun] = deque()
        self._busy = asyncio.Event()
        self._lease_end = 0.0
        self._sleep = SleepWatch(home, WATCH_SECONDS)

    async def serve_agent(self, link: Link[ToRunner]) -> None:
        try:
            async for batch in link.batches():
                for order in batch:
                    if isinstance(order, Resync):
                        self._link = link
                    if self._link:
                        self._handle_order(order)
        finally:
            self._link = None

    def _handle_order(self, order: ToRunner) -> None:
        """Carry out one order from the agent."""
        match order:
            case StartRun():
                self._start(order)
            case ForgetRun(id):
                self._reports.pop(id, None)
                if (run := self._active.get(id)) and not self._slot_threads.decline(id):
                    run.abandon("The run is no longer wanted.")
            case Renewed(sent, seconds):
                self._enforce_lease()  # After a sleep, a renewal may come before the next poll.
                self._lease_end = sent + seconds
            case Ping():
                self._send(order)
            case Resync(settings):
                if self._context is None or self._context.settings != settings:
                    self._context = RunnerContext(self._home, settings, self._context)
                identity = installation.release(), tuple(accounts.own_groups())
                self._send(RunList(RUNNER_PROTOCOL, list(self._reports), *identity))
                for message in chain(self._spawned.values(), *self._reports.values()):
                    self._send(message)
            case _:
                run = self._active.get(order.run)
                # A run that waits for its slot goes back, to be decided on again.
                if run and (
                    isinstance(order, PauseRun) or not self._slot_threads.decline(order.run)
                ):
                    self._control(run, order)

    def _control(
        self, run: "Run | GridRun", order: StopRun | PauseRun | EditRun | AttachRun
    ) -> None:
        match order:
            case StopRun(_, signal, grace, final, sends_files):
                signal = signal or (run.kill_signal() if isinstance(run, Run) else "")
                run.stop(spawn.signal_number(signal), final=final, sends_files=sends_files)
                self._loop.call_later(grace, self._kill, order.run)
            case PauseRun(_, paused):
                run.pause(paused)
            case EditRun(_, attributes):
                run.edit(attributes)
            case AttachRun():
                assert self._context
                self._threads.submit(run.attach_sessions.receive, order, self._context.settings)

    def _kill(self, id: int) -> None:
        if run := self._active.get(id):
            run.kill()

    def _start(self, order: StartRun) -> None:
        """Start a run, or queue it behind the one in its slot. A repeated order is ignored."""
        id = order.run
        if id in self._reports or id in self._active:
            return
        assert self._context
        self._reports[id] = []
        self._busy.set()
        send_report = functools.partial(self._send_report, id)
        if order.is_grid:
            from kuntur.agent.grid.run import GridRun

            self._active[id] = remote = GridRun(order, self._context, send_report)
            self._threads.submit(remote.run)
            return
        self._active[id] = run = Run(order, self._context, send_report)
        if len(self._active) > FEW_RUNS and not order.is_prefetched:
            self._save_resources(run, order)
        self._slot_threads.start(
            Entry(id, run), order.slot.get("Name", ""), is_prefetched=order.is_prefetched
        )

    def _save_resources(self, run: Run, order: StartRun) -> None:
        """Share ad texts between runs, and limit input transfers, on a machine with many runs."""
        system.allow_many_files()  # Jobs inherit the limit, so it is raised only now.
        run.fetch_limit, last = self._fetch_limit, self._last_ad
        self._last_ad = order.job = {
            name: last[name] if last.get(name) == text else text for name, text in order.job.items()
        }

    def _send_report(self, id: int, news: RunEvent, can_wait: bool = False) -> None:
        """Queue a run's event, from any thread. A short job's start can then be sent with its end,
        and share its commit."""
        can_wait = can_wait or isinstance(news, CAN_WAIT)
        self._mailbox.post((id, news, time.time()), can_wait=can_wait)

    def _on_report(self, item: tuple[int, RunEvent, float]) -> None:
        """Number and keep a run's event, and send it to the agent."""
        id, news, at = item
        if id not in self._active:
            return  # It was reported as ended while it was stuck.
        if isinstance(news, Ended):
            del self._active[id]
            self._spawned.pop(id, None)
        if isinstance(news, ProcessTree):
            if news.leader.returncode is None:  # Most short jobs have ended by now.
                self._spawned[id] = Spawned(id, processes.identity(news.leader.pid))
                self._send(self._spawned[id])
        elif isinstance(news, Measured):
            self._send(news)
        else:
            reports = self._reports.get(id, [])  # The agent needs even a forgotten run's end.
            reports.append(Report(id, len(reports) + 1, at, news))
            self._send(reports[-1])

    def _send(self, message: object) -> None:
        if self._link:
            self._link.send(message)

    def _enforce_lease(self) -> None:
        """Kill the jobs if the lease has ended, since the manager will run them elsewhere."""
        now = uptime()
        if now > self._sleep.lease_end(self._lease_end):
            self._slot_threads.decline_all()
            for run in self._active.values():
                if run.since < self._lease_end or now > run.since + FIRST_RENEWAL_SECONDS:
                    run.abandon("The machine lost touch with the manager until its lease ended.")

    def _enforce_total_memory(self) -> None:
        """If the jobs use more than the machine offers, kill the one that is furthest beyond what
        was reserved for it. This needs no cgroup, but sees only this runner's jobs."""
        total = self._context.settings.total_memory_mib << 10 if self._context else 0
        runs = [run for run in self._active.values() if isinstance(run, Run)]
        if total and sum(run.meter.current_kib for run in runs) > total:
            largest = max(runs, key=lambda run: run.meter.unreserved_kib)
            if largest.meter.unreserved_kib:
                self._threads.submit(largest.free_memory)

    async def watch(self) -> None:
        """Enforce the lease, measure the runs, and kill orphans. It is idle while there are no
        jobs, and no job's start or end waits for it."""
        while await self._busy.wait():
            await asyncio.sleep(WATCH_SECONDS)
            self._enforce_lease()
            orphans = processes.orphans()
            self._enforce_total_memory()
            self._unmeasured += (run for run in self._active.values() if run.meter.is_due())
            if self._unmeasured:
                self._threads.submit(self._measure)
            if self._context:
                self._threads.submit(self._context.scratches.drop_spares)
                self._threads.submit(self._context.isolated.drop_spares, is_idle=not self._active)
                self._threads.submit(self._context.short_paths.refresh)
            if not self._active:
                processes.send(processes.with_descendants(orphans))  # No job is left to own them.
                if not orphans:
                    self._busy.clear()

    def _measure(self) -> None:
        """Measure the runs that are due. If one blocks, the next poll starts another thread."""
        with contextlib.suppress(IndexError):
            while True:
                self._unmeasured.popleft().measure()

    async def close(self) -> None:
        self._slot_threads.decline_all()
        for run in self._active.values():
            run.abandon("The machine's runner was stopped.")
        deadline = uptime() + CLOSE_SECONDS
        while self._active and uptime() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)  # A sweep would trip over a run that is clearing up.
        if self._context:
            await asyncio.to_thread(self._context.isolated.close)
            leaders = [spawned.leader for spawned in self._spawned.values()]
            order = Sweep(self._context.settings, leaders, 0, Cache.runner)
            await asyncio.to_thread(sweep_runner, order, self._home)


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
    Cache.runner = int(os.environ.pop(RUNNER_NUMBER, 0))
    run_daemon("runner", serve, Cache.runner)
    os._exit(0)  # Python would wait for a thread that is stuck on a FIFO or a hung mount.
