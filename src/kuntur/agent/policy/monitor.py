"""The steward's hands: it looks at the machine, runs hooks, sleeps, and wakes neighbours."""

import asyncio
import contextlib
import logging
import subprocess
import time
from collections.abc import Callable

from kuntur.agent.machine.description import MachineDescription
from kuntur.agent.policy.owner_policy import OwnerPolicy
from kuntur.agent.policy.sensors import Sensors
from kuntur.agent.policy.startd_cron import Hooks
from kuntur.agent.supervisor.runners import Runners
from kuntur.classad import Ad, quote
from kuntur.config import layout
from kuntur.config.settings import energy, owner
from kuntur.errors import KunturError
from kuntur.host import power
from kuntur.model import runs
from kuntur.model.api import Attributes
from kuntur.submit.words import split_words

# `systemctl suspend` returns before the machine sleeps.
PROMPT_SECONDS = 2
DOZING_SECONDS = 60
SLEPT_SECONDS = 0.5
LEAST_PAUSE_SECONDS = 0.1  # Between two looks, however much a hook has to say.

log = logging.getLogger(__name__)


class PolicyMonitor:
    def __init__(
        self,
        machine: MachineDescription,
        runners: Runners,
        tell: Callable[[object], None],
        reconnect: Callable[[], None],
    ) -> None:
        self._machine = machine
        self._runners = runners
        self._reconnect = reconnect
        self._steward = OwnerPolicy(machine, runners.obey, tell, time.time())
        self._senses = Sensors()
        self._nudged = asyncio.Event()
        self._hooks = Hooks(self._show, self._steward.complain)
        self._hooks.configure(layout.hooks(machine.config))
        self._steward.facts = self._senses.facts(machine.config, (), False, 0)

    def configure(self, machine: MachineDescription) -> None:
        self._machine = machine
        self._steward.configure(machine, time.time())
        self._hooks.configure(layout.hooks(machine.config))

    def refuse(self, error: KunturError) -> None:
        self._steward.complain("configuration", "")
        self._steward.complain("configuration", f"keeping the old configuration: {error}")
        self._nudged.set()

    def _show(self, ads: list[Ad]) -> None:
        self._steward.show(ads)
        self._nudged.set()

    def obey(self, order: runs.RunnerOrder | runs.RunAds | runs.Sleep | runs.SendWakeUp) -> None:
        if isinstance(order, runs.Sleep):
            self._steward.drowsy = True
            self._nudged.set()
        elif isinstance(order, runs.SendWakeUp):
            self._wake_neighbour(order.hardware_address)
        else:
            self._steward.obey(order, time.time())

    def hear(self, message: object) -> None:
        self._steward.hear(message, time.time())

    def advertise(self, advert: runs.Advertise) -> None:
        if self._machine.terms.authority:  # A pool of one has nobody to wake, or be woken by.
            advert.ad |= self._network()
        self._steward.advertise(advert)

    def _network(self) -> Attributes:
        if not (card := power.card(self._machine.config[energy.WAKE_INTERFACE])):
            return {}
        return {
            "HardwareAddress": quote(card.hardware_address),
            "Subnet": quote(str(card.interface.network)),
            "SubnetMask": quote(str(card.interface.netmask)),
        }

    async def keep(self) -> None:
        try:
            while True:
                config, steward = self._machine.config, self._steward
                seconds = self._machine.update_seconds
                if steward.is_watchful:
                    seconds = min(seconds, config[owner.POLLING_INTERVAL])
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds - LEAST_PAUSE_SECONDS):
                        await self._nudged.wait()
                self._nudged.clear()
                if steward.drowsy:
                    await self._sleep()
                else:
                    await self._look()
                await asyncio.sleep(LEAST_PAUSE_SECONDS)
        finally:
            await self.close()

    async def close(self) -> None:
        await self._hooks.close()

    async def _look(self) -> None:
        tenants = self._steward.tenants
        pids = [pid for seat in self._runners.seats.values() if (pid := seat.child.pid)]
        known = pids, bool(tenants.all), tenants.unseen_load()
        facts = await asyncio.to_thread(self._senses.facts, self._machine.config, *known)
        self._steward.look(facts, time.time())

    async def _sleep(self) -> None:
        """The old link has died meanwhile, or else the manager must hear that we are awake."""
        steward, began, slept = self._steward, time.monotonic(), power.seconds_slept()
        problem = await self._run_sleep_command() if steward.depth else ""
        if steward.depth and not problem and time.monotonic() < began + PROMPT_SECONDS:
            while power.seconds_slept() < slept + SLEPT_SECONDS and not problem:
                await asyncio.sleep(SLEPT_SECONDS)
                if time.monotonic() > began + DOZING_SECONDS:
                    problem = "succeeded, but the machine did not sleep"
        steward.complain("sleep", problem and f"HIBERNATE_COMMAND {problem}")
        steward.wake(time.time())
        await self._look()
        self._reconnect()

    async def _run_sleep_command(self) -> str:
        try:
            words = split_words(self._machine.config[energy.HIBERNATE_COMMAND])
            words = words or power.own_command()
            log.info("going to sleep: %s", " ".join(command := [*words, self._steward.depth]))
            process = await asyncio.create_subprocess_exec(*command, stdin=subprocess.DEVNULL)
        except (OSError, KunturError) as error:
            return f"cannot start: {error}"
        status = await process.wait()
        return f"ended with status {status}; see the agent's log" if status else ""

    def _wake_neighbour(self, address: str) -> None:
        try:
            if card := power.card(self._machine.config[energy.WAKE_INTERFACE]):
                power.send_magic_packet(address, card)
                log.info("sent wake-on-LAN to %s", address)
        except (OSError, ValueError) as error:
            log.warning("cannot send wake-on-LAN: %s", error)
