"""A machine with a configuration file, the agent's real owner policy, and an owner to play."""

import textwrap

from simulator.workers import Worker

from kuntur import config
from kuntur.agent.machine.description import MachineDescription
from kuntur.agent.policy.owner_policy import OwnerPolicy
from kuntur.classad import quote, unparse
from kuntur.config.settings.owner import HIGH_LOAD
from kuntur.host.home import Home
from kuntur.model import runs

HARDWARE = "NUM_CPUS = 4\nMEMORY = 8192\nDISK = 10000000\nMACHINE_RESOURCE_GPUs = 0\n"
DAY = 86400


def load(folder, text, name="node"):
    path = folder / f"{name}.conf"
    path.write_text(f"FULL_HOSTNAME = {name}\n{HARDWARE}{textwrap.dedent(text)}")
    return config.load({"KUNTUR_CONFIG": str(path)})


class Desktop(Worker):
    """Making one adds it to the world. It looks at its owner at each tick."""

    def __init__(self, world, text, name="node", subnet="10.0.0.0/24"):
        super().__init__(world, name, {}, {}, {})
        self.subnet = subnet
        self.address = f"02:00:00:00:00:{len(world.workers):02x}"
        self.typing = False
        self.last_key = world.now - DAY
        self.load = self.busy_since = 0.0
        self.deaf = False
        self.calls = []  # The addresses to which it has sent magic packets.
        self.owner_policy = None
        self.configure(text)
        world.workers[name] = self
        world.settle()

    def configure(self, text):
        world = self.world
        self.machine = world.remembered(
            (self.name, text),
            lambda: MachineDescription(
                load(world.folder, text, self.name), Home(str(world.folder))
            ),
        )
        advert = self.machine.advertise([])
        self.resources, self.devices, self.slots = advert.resources, advert.devices, advert.slots
        self.ad = advert.ad | {"Subnet": quote(self.subnet), "HardwareAddress": quote(self.address)}
        self.ad["DaemonStartTime"] = str(int(self.date))
        if self.owner_policy:
            self.owner_policy.configure(self.machine, self.date)
            self.advertise()
        else:
            self.restart_agent()

    def restart_agent(self):
        self.owner_policy = OwnerPolicy(self.machine, super().carry_out, super().post, self.date)
        self.owner_policy.facts = self.facts()
        if self.wire:
            self.wire.hang_up()
        self.repeat_reports()

    def facts(self):
        now = self.world.now
        self.last_key = now if self.typing else self.last_key
        self.busy_since = (
            self.busy_since or now if self.load >= self.machine.config[HIGH_LOAD] else 0
        )
        values = {
            "KeyboardIdle": int(now - self.last_key),
            "LoadAvg": self.load,
            "CondorLoadAvg": 0.0,
            "CpuIsBusy": bool(self.busy_since),
            "CpuBusyTime": int(now - self.busy_since) if self.busy_since else 0,
        }
        return {name: unparse(value) for name, value in values.items()}

    def post(self, message):
        if isinstance(message, runs.Advertise):
            message.ad = message.ad.copy()
            self.owner_policy.advertise(message)
        else:
            self.owner_policy.on_report(message, self.date)

    def renew(self):
        if self.on:
            super().renew()
            self.owner_policy.poll(self.facts(), self.date)

    def carry_out(self, order):
        match order:
            case runs.Sleep() if self.owner_policy.sleep_state:
                self.asleep, self.on = self.owner_policy.sleep_state, False
                self.wire.cut()
            case runs.Sleep():
                self.wake()
            case runs.SendWakeUp(address):
                self.calls.append(address)
                for other in self.world.workers.values():
                    heard = isinstance(other, Desktop) and other.subnet == self.subnet
                    if heard and other.asleep and other.address == address and not other.deaf:
                        other.wake()
            case runs.Restart():
                self.restart_agent()
            case _:
                self.owner_policy.handle_order(order, self.date)

    def wake(self):
        self.asleep, self.on = "", True
        self.owner_policy.wake(self.date)
        self.wire.cut()

    def lose_power(self):
        super().lose_power()
        self.asleep = ""
        self.restart_agent()
