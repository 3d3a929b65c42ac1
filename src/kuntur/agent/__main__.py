"""The agent's process: it stands between the manager and the runners, and holds the lease."""

import asyncio
import logging
from typing import Any

from kuntur import config
from kuntur.agent import runtimes
from kuntur.agent.guard import Guard
from kuntur.agent.machine import Machine
from kuntur.agent.protocol import FromRunner
from kuntur.agent.room import Room
from kuntur.agent.runners import Runners
from kuntur.agent.sleep import SleepWatch
from kuntur.agent.watch import Watch
from kuntur.errors import KunturError
from kuntur.host import daemons, installation, loops, processes
from kuntur.host.clock import boot_id, uptime
from kuntur.host.home import Home
from kuntur.model.runs import ForgetRun, Order, Renew, Renewed, Restart
from kuntur.net.daemon import run_daemon
from kuntur.net.link import Link, listen
from kuntur.net.uplink import Uplink

RENEWALS_PER_LEASE = 4
LEASE_CHECK_SECONDS = 2
RUNNER_PATIENCE_SECONDS = 6  # After the lease. The manager waits longer before it reruns a job.
MAX_RUNNER_BATCH_BYTES = 32 << 20

log = logging.getLogger(__name__)


class Agent:
    def __init__(self, home: Home, tasks: asyncio.TaskGroup) -> None:
        self._home = home
        self._machine = Machine(config.load(), home)
        self._manager: Link[Any] | None = None
        self._guard = Guard(self._tell_manager, lambda order: self.runners.obey(order))
        self._advertised = False  # Until then, the manager listens to nothing else.
        self._renewed = asyncio.Event()
        self._runtimes = runtimes.before_probe(self._machine.terms)
        self._reconfigured = asyncio.Event()
        self.runners = Runners(home, lambda: self._machine, self._from_runner, self._recall, tasks)
        self.watch = Watch(self._machine, self.runners, self._tell_manager, self._reconnect)
        self.room = Room(
            lambda: (self._machine.terms.execute, home.path("run")), self._tell_manager
        )

    async def serve_manager(self, link: Link[Order]) -> None:
        self._manager = link
        link.on_bad_message = self._guard.hold
        self._recall()
        try:
            async for batch in link.batches():
                for order in batch:
                    with self._guard.handling(order):
                        if isinstance(order, Renewed):
                            self._renewed.set()
                        if isinstance(order, Restart):
                            await self._restart()
                        else:
                            self.watch.obey(order)
        finally:
            self._manager, self._advertised = None, False

    def _recall(self) -> None:
        """Tell the manager all anew. It then repeats its own orders."""
        if self._manager and self.runners.are_ready:
            self._advertised = True
            advert = self._machine.advertise(list(self.runners.held))
            advert.ad |= self._runtimes | self.room.ad | self.runners.ad
            advert.runner = boot_id()
            self.watch.advertise(advert)
            self._tell_manager(Renew(uptime()))
        for seat in self.runners.seats.values():
            seat.recall()

    def _from_runner(self, message: object) -> None:
        with self._guard.handling(message):
            self.room.hear(message)
            self.watch.hear(message)

    def _reconnect(self) -> None:
        if self._manager:
            self._manager.close_soon()

    def _tell_manager(self, message: object) -> None:
        if self._manager and self._advertised:
            self._manager.send(message)

    def give_up_runs(self) -> None:
        """This host is no longer a member, and its jobs are running elsewhere by now."""
        for run in list(self.runners.held):
            self.watch.obey(ForgetRun(run))

    async def keep_in_touch(self) -> None:
        await self._renewed.wait()
        last = uptime()
        while lease := self.runners.lease:
            self._renewed.clear()
            pause = min(self._machine.update_seconds, lease.seconds / RENEWALS_PER_LEASE)
            try:
                async with asyncio.timeout(last + pause - uptime()):
                    await self._renewed.wait()  # The new lease may be shorter.
            except TimeoutError:
                last = uptime()
                self._tell_manager(Renew(last))

    async def find_runtimes(self) -> None:
        while True:
            self._reconfigured.clear()
            found = await runtimes.probe(self._machine.terms, lambda: self.runners.starts)
            if found != self._runtimes:
                self._runtimes = found
                self._recall()
            await self._reconfigured.wait()

    async def enforce_lease(self) -> None:
        """A runner kills its jobs when the lease ends, unless it is stuck."""
        overdue, sleep = 0, SleepWatch(self._home, LEASE_CHECK_SECONDS)
        while True:
            await asyncio.sleep(LEASE_CHECK_SECONDS)
            if sleep.has_slept():  # The loop's timers stood still, so the next renewal may be late.
                self._tell_manager(Renew(uptime()))
                overdue = 0
                continue
            lease = self.runners.lease
            busy = [seat for seat in self.runners.seats.values() if seat.unended]
            late = lease and busy and uptime() > lease.sent + lease.seconds
            overdue = overdue + LEASE_CHECK_SECONDS if late else 0
            if overdue >= RUNNER_PATIENCE_SECONDS:
                await asyncio.gather(*(one.kill("kept jobs past their lease") for one in busy))

    async def _restart(self) -> None:
        daemons.expect_silence()
        try:
            installation.check_present()
            Machine(config.load(), self._home)
        except KunturError as error:
            self.watch.refuse(error)
            return
        await self.watch.close()
        daemons.start_afresh()

    def measure_again(self) -> None:
        self.reconfigure(self._machine.config)

    def reconfigure(self, settings: config.Config | None = None) -> None:
        daemons.expect_silence()  # The settings may name slow commands.
        try:
            machine = Machine(settings or config.load(), self._home)
        except KunturError as error:
            self.watch.refuse(error)
            return
        machine.name = self._machine.name  # The manager knows our runs by it.
        self._machine = machine
        self.watch.configure(machine)
        self._reconfigured.set()
        self._recall()


async def serve(home: Home) -> None:
    async with asyncio.TaskGroup() as tasks:
        agent = Agent(home, tasks)
        loops.heed(processes.HANG_UP, agent.reconfigure)
        tasks.create_task(agent.keep_in_touch())
        tasks.create_task(agent.watch.keep())
        tasks.create_task(agent.room.keep(agent.measure_again))
        tasks.create_task(agent.enforce_lease())
        tasks.create_task(agent.find_runtimes())
        async with listen(
            Home.RUNNERS_SOCKET,
            FromRunner,
            agent.runners.serve,
            public=home.is_shared,
            most=MAX_RUNNER_BATCH_BYTES,
        ):
            await Uplink(home, "agent", agent.give_up_runs).keep(Order, agent.serve_manager)


if __name__ == "__main__":
    run_daemon("agent", serve)
