"""The I/O of the owner's policy: it reads sensors, runs hooks, sleeps, and wakes other machines."""

import asyncio
import contextlib
import logging
import subprocess
import time
from collections.abc import Callable

from kuntur.agent.machine.description import MachineDescription
from kuntur.agent.policy.owner_policy import OwnerPolicy
from kuntur.agent.policy.sensors import Sensors
from kuntur.agent.policy.startd_cron import StartdCron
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
SLEEP_TIMEOUT_SECONDS = 60
SLEPT_SECONDS = 0.5
LEAST_PAUSE_SECONDS = 0.1  # Between two polls, however much a hook has to say.

log = logging.getLogger(__name__)


class PolicyMonitor:
    """Feeds an `OwnerPolicy` with facts about the machine, at each polling interval."""

    def __init__(
        self,
        machine: MachineDescription,
        runners: Runners,
        policy: OwnerPolicy,
        reconnect: Callable[[], None],
    ) -> None:
        self._machine = machine
        self._runners = runners
        self._reconnect = reconnect
        self._policy = policy
        self._sensors = Sensors()
        self._check_now = asyncio.Event()
        self._hooks = StartdCron(self._set_hook_ads, self._policy.report_problem)
        self._hooks.configure(layout.hooks(machine.config))
        self._policy.facts = self._sensors.facts(machine.config, (), False, 0)

    def configure(self, machine: MachineDescription) -> None:
        self._machine = machine
        self._policy.configure(machine, time.time())
        self._hooks.configure(layout.hooks(machine.config))

    def report_bad_config(self, error: KunturError) -> None:
        self._policy.report_problem("configuration", "")
        self._policy.report_problem("configuration", f"keeping the old configuration: {error}")
        self._check_now.set()

    def _set_hook_ads(self, ads: list[Ad]) -> None:
        self._policy.set_hook_ads(ads)
        self._check_now.set()

    def request_sleep(self) -> None:
        self._policy.is_falling_asleep = True
        self._check_now.set()

    def advertise(self, advert: runs.Advertise) -> None:
        # A pool of one has nobody to wake, or be woken by.
        if self._machine.runner_settings.authority:
            advert.ad |= self._network()
        self._policy.advertise(advert)

    def _network(self) -> Attributes:
        if not (card := power.card(self._machine.config[energy.WAKE_INTERFACE])):
            return {}
        return {
            "HardwareAddress": quote(card.hardware_address),
            "Subnet": quote(str(card.interface.network)),
            "SubnetMask": quote(str(card.interface.netmask)),
        }

    async def run_forever(self) -> None:
        """Poll at each interval or when asked to, and put the machine to sleep when told to."""
        try:
            while True:
                config, policy = self._machine.config, self._policy
                seconds = self._machine.update_seconds
                if policy.is_active:
                    seconds = min(seconds, config[owner.POLLING_INTERVAL])
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(seconds - LEAST_PAUSE_SECONDS):
                        await self._check_now.wait()
                self._check_now.clear()
                if policy.is_falling_asleep:
                    await self._sleep()
                else:
                    await self._poll()
                await asyncio.sleep(LEAST_PAUSE_SECONDS)
        finally:
            await self.close()

    async def close(self) -> None:
        await self._hooks.close()

    async def _poll(self) -> None:
        jobs = self._policy.jobs
        pids = [pid for handle in self._runners.handles.values() if (pid := handle.child.pid)]
        known = pids, bool(jobs.all), jobs.unseen_load()
        facts = await asyncio.to_thread(self._sensors.facts, self._machine.config, *known)
        self._policy.poll(facts, time.time())

    async def _sleep(self) -> None:
        """Put the machine to sleep, and reconnect when it is awake. The old link has died
        meanwhile, or else the manager must learn that the machine is awake."""
        await asyncio.to_thread(power.await_inhibitors)
        policy, began, slept = self._policy, time.monotonic(), power.seconds_slept()
        problem = await self._run_sleep_command() if policy.sleep_state else ""
        if policy.sleep_state and not problem and time.monotonic() < began + PROMPT_SECONDS:
            while power.seconds_slept() < slept + SLEPT_SECONDS and not problem:
                await asyncio.sleep(SLEPT_SECONDS)
                if time.monotonic() > began + SLEEP_TIMEOUT_SECONDS:
                    problem = "succeeded, but the machine did not sleep"
        policy.report_problem("sleep", problem and f"HIBERNATE_COMMAND {problem}")
        policy.wake(time.time())
        await self._poll()
        self._reconnect()

    async def _run_sleep_command(self) -> str:
        """Run HIBERNATE_COMMAND. Return what went wrong, or an empty string."""
        try:
            words = split_words(self._machine.config[energy.HIBERNATE_COMMAND])
            words = words or power.own_command()
            log.info("going to sleep: %s", " ".join(command := [*words, self._policy.sleep_state]))
            process = await asyncio.create_subprocess_exec(*command, stdin=subprocess.DEVNULL)
        except (OSError, KunturError) as error:
            return f"cannot start: {error}"
        status = await process.wait()
        return f"ended with status {status}; see the agent's log" if status else ""

    def wake_neighbour(self, address: str) -> None:
        try:
            if card := power.card(self._machine.config[energy.WAKE_INTERFACE]):
                power.send_magic_packet(address, card)
                log.info("sent wake-on-LAN to %s", address)
        except (OSError, ValueError) as error:
            log.warning("cannot send wake-on-LAN: %s", error)
