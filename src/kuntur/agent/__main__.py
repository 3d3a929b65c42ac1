"""The agent's process: it stands between the manager and the runner, and holds the lease."""

import asyncio
import logging
import signal
from typing import Any

from kuntur import config
from kuntur.agent import runtimes
from kuntur.agent.machine import Machine, changing_attributes
from kuntur.agent.protocol import RUNNER_PROTOCOL, FromRunner, Holding, Recall, Spawned
from kuntur.agent.sweep import sweep
from kuntur.errors import KunturError
from kuntur.host import daemons, processes
from kuntur.host.clock import uptime
from kuntur.host.home import Home
from kuntur.model.runs import (
    Ended,
    Order,
    Readvertise,
    Renew,
    Renewed,
    Report,
    Restart,
    RunLost,
    StartRun,
)
from kuntur.net.daemon import run_daemon
from kuntur.net.link import Link, dial, listen

RUNNER_CHECK_SECONDS = 0.1
RENEWALS_PER_LEASE = 4
LEASE_CHECK_SECONDS = 2
RUNNER_PATIENCE_SECONDS = 6  # After the lease. The manager waits longer before it reruns a job.

log = logging.getLogger(__name__)


class Agent:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._machine = Machine(config.load(), home)
        self._manager: Link[Any] | None = None
        self._advertised = False  # Until then, the manager listens to nothing else.
        self._runner: Link[Any] | None = None
        self._runner_name = ""
        self._no_runner = asyncio.Event()
        self._no_runner.set()
        self._leaders: dict[int, tuple[int, int]] = {}  # Of the runs that have not ended.
        self._lease: Renewed | None = None
        self._renewed = asyncio.Event()
        self._runtimes = runtimes.before_probe(self._machine.terms)
        self._reconfigured = asyncio.Event()

    async def serve_manager(self, link: Link[Order]) -> None:
        self._manager = link
        self._recall()
        try:
            async for batch in link.batches():
                for order in batch:
                    if isinstance(order, Renewed):
                        self._lease = order
                        self._renewed.set()
                    if isinstance(order, Restart):
                        self._restart()
                        continue
                    if isinstance(order, StartRun) and order.runner not in ("", self._runner_name):
                        continue
                    if self._runner:  # A new runner's `Holding` makes the manager repeat itself.
                        self._runner.send(order)
        finally:
            self._manager, self._advertised = None, False

    async def serve_runner(self, link: Link[FromRunner]) -> None:
        self._runner = link
        self._runner_name = str(processes.identity(daemons.holder(self._home, "runner") or 0))
        self._no_runner.clear()
        self._recall()
        try:
            async for batch in link.batches():
                for message in batch:
                    self._from_runner(message)
        finally:
            if self._runner is link:
                self._runner = None
                self._no_runner.set()

    def _recall(self) -> None:
        if self._runner:
            self._runner.send(Recall(self._machine.terms))

    def _tell_manager(self, message: object) -> None:
        if self._manager and self._advertised:
            self._manager.send(message)

    def _from_runner(self, message: FromRunner) -> None:
        match message:
            case Spawned(run, leader):
                self._leaders[run] = leader
            case Holding(protocol) if protocol != RUNNER_PROTOCOL:
                self._kill_runner(f"it speaks protocol {protocol}")
            case Holding(_, runs):
                self._advertised = self._manager is not None
                advert = self._machine.advertise(runs)
                advert.ad |= self._runtimes
                advert.runner = self._runner_name
                self._tell_manager(advert)
                self._tell_manager(Renew(uptime()))
            case Report(run, news=Ended()):
                self._leaders.pop(run, None)
                self._tell_manager(message)
            case _:
                self._tell_manager(message)

    def _kill_runner(self, reason: str) -> None:
        if pid := daemons.holder(self._home, "runner"):
            log.error("killing the runner: %s", reason)
            processes.send([pid])

    async def keep_runner(self) -> None:
        """A runner that outlived the last agent dials in again. A dead one is replaced."""
        child = None
        while await self._no_runner.wait():
            starting = child is not None and child.poll() is None
            if not starting and not daemons.holder(self._home, "runner"):
                await asyncio.to_thread(sweep, self._machine.terms, list(self._leaders.values()))
                for run in self._leaders:
                    reason = f"The runner on {self._machine.name} died, so the job was killed."
                    self._tell_manager(RunLost(run, reason))
                self._leaders.clear()
                child = daemons.start(self._home, "runner", "kuntur.agent.runner")
            await asyncio.sleep(RUNNER_CHECK_SECONDS)

    async def keep_in_touch(self) -> None:
        await self._renewed.wait()
        while lease := self._lease:
            await asyncio.sleep(
                min(self._machine.update_seconds, lease.seconds / RENEWALS_PER_LEASE)
            )
            self._tell_manager(Renew(uptime()))
            self._tell_manager(Readvertise(changing_attributes()))

    async def find_runtimes(self) -> None:
        while True:
            self._reconfigured.clear()
            if (found := await runtimes.probe(self._machine.terms)) != self._runtimes:
                self._runtimes = found
                self._recall()
            await self._reconfigured.wait()

    async def enforce_lease(self) -> None:
        """The runner kills its jobs when the lease ends, unless it is stuck."""
        overdue = 0
        while True:
            await asyncio.sleep(LEASE_CHECK_SECONDS)
            lease = self._lease
            late = lease and self._leaders and uptime() > lease.sent + lease.seconds
            overdue = overdue + LEASE_CHECK_SECONDS if late else 0
            if overdue >= RUNNER_PATIENCE_SECONDS:
                self._kill_runner("its jobs have outlived their lease")

    def _restart(self) -> None:
        try:
            Machine(config.load(), self._home)
        except KunturError as error:
            log.error("not restarting: %s", error)
            return
        daemons.start_afresh()

    def reconfigure(self) -> None:
        try:
            machine = Machine(config.load(), self._home)
        except KunturError as error:
            log.error("keeping the old configuration: %s", error)
            return
        machine.name = self._machine.name  # The manager knows our runs by it.
        self._machine = machine
        self._reconfigured.set()
        self._recall()


async def serve(home: Home) -> None:
    agent = Agent(home)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, agent.reconfigure)
    async with (
        listen(Home.RUNNERS_SOCKET, FromRunner, agent.serve_runner),
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(agent.keep_runner())
        tasks.create_task(agent.keep_in_touch())
        tasks.create_task(agent.enforce_lease())
        tasks.create_task(agent.find_runtimes())
        tasks.create_task(dial(Home.AGENTS_SOCKET, Order, agent.serve_manager))


if __name__ == "__main__":
    run_daemon("agent", serve)
