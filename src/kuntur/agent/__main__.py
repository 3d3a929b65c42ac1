"""The agent's process. It relays between the manager and the runners, and renews the lease."""

import asyncio
import logging
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

from kuntur.agent.guard import Guard
from kuntur.agent.machine import runtimes
from kuntur.agent.machine.description import MachineDescription
from kuntur.agent.machine.totals import TotalsSender
from kuntur.agent.policy.disk_monitor import DiskMonitor
from kuntur.agent.policy.monitor import PolicyMonitor
from kuntur.agent.policy.owner_policy import OwnerPolicy
from kuntur.agent.protocol import FromRunner
from kuntur.agent.questions import Configuration, Questions
from kuntur.agent.sleep import SleepWatch
from kuntur.agent.supervisor.runners import Runners
from kuntur.config import validation
from kuntur.errors import KunturError
from kuntur.host import daemons, disk_space, installation, loops, membership, processes
from kuntur.host.clock import boot_id, uptime
from kuntur.host.home import Home
from kuntur.model.runs import (
    Ask,
    ForgetRun,
    Renew,
    Renewed,
    Restart,
    SendWakeUp,
    Sleep,
    StopRun,
    ToAgent,
)
from kuntur.net.daemon import run_daemon
from kuntur.net.link import Link, listen
from kuntur.net.uplink import Uplink

RENEWALS_PER_LEASE = 4
LEASE_CHECK_SECONDS = 2
RUNNER_TIMEOUT_SECONDS = 6  # After the lease. The manager waits longer before it reruns a job.
LONGEST_EVICTION_SECONDS = 1800
EVICTION_POLL_SECONDS = 0.2
MAX_RUNNER_BATCH_BYTES = 32 << 20

log = logging.getLogger(__name__)


class Agent:
    """Advertises this machine, and passes orders and reports through the owner's policy."""

    def __init__(self, home: Home, tasks: asyncio.TaskGroup) -> None:
        self._home = home
        self._tasks = tasks
        self._configuration = Configuration(home)
        self._machine = self._configuration.at_start()
        validation.log_warnings(self._machine.config)
        self._questions = Questions(home, lambda: self._machine.config, self.reconfigure)
        own = membership.load(home)
        self._has_spool = not own or own.role != "worker"
        self._manager: Link[Any] | None = None
        self._guard = Guard(self._send_to_manager, lambda order: self.runners.handle_order(order))
        self._advertised = False  # Until then, the manager listens to nothing else.
        self._renewed = asyncio.Event()
        self._runtimes = runtimes.before_probe(self._machine.runner_settings)
        self._reconfigured = asyncio.Event()
        self.runners = Runners(home, lambda: self._machine, self._from_runner, self._resync, tasks)
        self._policy = OwnerPolicy(
            self._machine, self.runners.handle_order, self._send_to_manager, time.time()
        )
        self.monitor = PolicyMonitor(self._machine, self.runners, self._policy, self._reconnect)
        self.totals = TotalsSender(self._machine.runner_settings)
        self.disk = DiskMonitor(
            lambda: (self._machine.runner_settings.execute, home.path("run")), self._send_to_manager
        )
        if self._configuration.problem:
            self.monitor.report_bad_config(self._configuration.problem)

    async def serve_manager(self, link: Link[ToAgent]) -> None:
        """Handle the manager's orders for as long as this link lasts."""
        self._manager = link
        link.on_bad_message = self._guard.hold
        self._resync()
        try:
            async for batch in link.batches():
                for order in batch:
                    with self._guard.handling(order):
                        if isinstance(order, Renewed):
                            self._renewed.set()
                        if isinstance(order, Restart):
                            await self._restart()
                        elif isinstance(order, Ask):
                            self._tasks.create_task(self._questions.answer(order, link.send))
                        elif isinstance(order, Sleep):
                            self.monitor.request_sleep()
                        elif isinstance(order, SendWakeUp):
                            self.monitor.wake_neighbour(order.hardware_address)
                        else:
                            self._policy.handle_order(order, time.time())
        finally:
            self._manager, self._advertised = None, False

    def _resync(self) -> None:
        """Send the manager the machine's whole state again. It then repeats its own orders."""
        if self._manager and self.runners.are_ready:
            self._advertised = True
            advert = self._machine.advertise(list(self.runners.held))
            advert.ad |= self._runtimes | self.disk.ad | self.runners.ad
            advert.runner = boot_id()
            advert.head_settings = self._configuration.digest
            self.monitor.advertise(advert)
            self._renew(uptime())
        for handle in self.runners.handles.values():
            handle.resync()

    def _renew(self, now: float) -> None:
        disks = {"execute": disk_space.space(self._machine.runner_settings.execute)}
        if self._has_spool:
            disks["spool"] = disk_space.space(disk_space.spool(self._home))
        self._send_to_manager(Renew(now, disks))

    def _from_runner(self, message: object) -> None:
        with self._guard.handling(message):
            self.disk.on_report(message)
            self._policy.on_report(message, time.time())

    def _reconnect(self) -> None:
        if self._manager:
            self._manager.close_soon()

    def _send_to_manager(self, message: object) -> None:
        if self._manager and self._advertised:
            self._manager.send(message)

    def give_up_runs(self) -> None:
        """Drop all runs. This host is no longer a member, so its jobs run elsewhere by now."""
        for run in list(self.runners.held):
            self._policy.handle_order(ForgetRun(run), time.time())

    async def evict_and_stop(self) -> None:
        """Give each job its signal, and stop when all have ended. It is for a shutdown while the
        manager is away, and whoever asks keeps the time."""
        evicted: set[int] = set()
        while runs := {run for one in self.runners.handles.values() for run in one.unended}:
            for run in runs - evicted:
                order = StopRun(run, "", LONGEST_EVICTION_SECONDS, final=False)
                self._policy.handle_order(order, time.time())
            evicted |= runs
            await asyncio.sleep(EVICTION_POLL_SECONDS)
        signal.raise_signal(signal.SIGTERM)

    async def renew_lease(self) -> None:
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
                self._renew(last)

    async def find_runtimes(self) -> None:
        """Probe Java and the container runtimes, now and after each reconfiguration."""
        while True:
            self._reconfigured.clear()
            found = await runtimes.probe(
                self._machine.runner_settings,
                lambda: self.runners.starts,
                self.runners.settings,
                self._machine.config,
            )
            if found != self._runtimes:
                self._runtimes = found
                self._resync()
            await self._reconfigured.wait()

    async def enforce_lease(self) -> None:
        """Kill any runner that keeps jobs after the lease has ended. Only a stuck one does."""
        overdue, sleep = 0, SleepWatch(self._home, LEASE_CHECK_SECONDS)
        while True:
            await asyncio.sleep(LEASE_CHECK_SECONDS)
            if sleep.has_slept():  # The loop's timers stood still, so the next renewal may be late.
                self._renew(uptime())
                overdue = 0
                continue
            lease = self.runners.lease
            busy = [handle for handle in self.runners.handles.values() if handle.unended]
            late = lease and busy and uptime() > lease.sent + lease.seconds
            overdue = overdue + LEASE_CHECK_SECONDS if late else 0
            if overdue >= RUNNER_TIMEOUT_SECONDS:
                await asyncio.gather(*(one.kill("kept jobs past their lease") for one in busy))

    async def _restart(self) -> None:
        """Run the agent's program again, unless the installation or the settings are broken."""
        daemons.expect_silence()
        try:
            installation.check_present()
            Configuration(self._home).reload()
        except KunturError as error:
            self.monitor.report_bad_config(error)
            return
        await self.monitor.close()
        daemons.restart_self()

    def remeasure(self) -> None:
        """Detect the machine's resources again, with the same settings."""
        self._configure(lambda: MachineDescription(self._machine.config, self._home))

    def reconfigure(self, texts: dict[str, str] | None = None) -> KunturError | None:
        """Read the settings again, perhaps with new `texts` from the head. Return their error."""
        return self._configure(lambda: self._configuration.reload(texts))

    def _configure(self, describe: Callable[[], MachineDescription]) -> KunturError | None:
        daemons.expect_silence()  # The settings may name slow commands.
        try:
            machine = describe()
        except KunturError as error:
            self.monitor.report_bad_config(error)
            return error
        if machine.config is not self._machine.config:
            validation.log_warnings(machine.config)
        machine.name = self._machine.name  # The manager knows our runs by it.
        self._machine = machine
        self.monitor.configure(machine)
        self.totals.configure(machine.runner_settings)
        self._reconfigured.set()
        self._resync()
        return None


async def serve(home: Home) -> None:
    """Run the agent: serve the runners, and stay connected to the manager."""
    async with asyncio.TaskGroup() as tasks:
        agent = Agent(home, tasks)
        loops.on_signal(processes.HANG_UP, agent.reconfigure)
        if sys.platform == "linux":
            loops.on_signal(signal.SIGUSR1, lambda: tasks.create_task(agent.evict_and_stop()))
        tasks.create_task(agent.renew_lease())
        tasks.create_task(agent.monitor.run_forever())
        tasks.create_task(agent.disk.run_forever(agent.remeasure))
        tasks.create_task(agent.enforce_lease())
        tasks.create_task(agent.find_runtimes())
        if home.is_shared and sys.platform == "linux":  # Windows has no top cgroup.
            tasks.create_task(agent.totals.run_forever())
        async with listen(
            Home.RUNNERS_SOCKET,
            FromRunner,
            agent.runners.serve,
            public=home.is_shared,
            most=MAX_RUNNER_BATCH_BYTES,
        ):
            await Uplink(home, "agent", agent.give_up_runs).run_forever(
                ToAgent, agent.serve_manager
            )


if __name__ == "__main__":
    run_daemon("agent", serve)
