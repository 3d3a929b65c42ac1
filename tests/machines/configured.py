"""Machines that are described by configuration files, in the simulated pool."""

import textwrap

from simulator.workers import Worker

from kuntur import config
from kuntur.agent.machine import Machine
from kuntur.host.home import Home

HARDWARE = "NUM_CPUS = 4\nMEMORY = 8192\nDISK = 10000000\nMACHINE_RESOURCE_GPUs = 0\n"


def load(folder, text, name="node"):
    path = folder / f"{name}.conf"
    path.write_text(f"FULL_HOSTNAME = {name}\n{HARDWARE}{textwrap.dedent(text)}")
    return config.load({"KUNTUR_CONFIG": str(path)})


def add(world, text, name="node"):
    advert = Machine(load(world.folder, text, name), Home(str(world.folder))).advertise([])
    world.workers[name] = worker = Worker(world, name, advert.resources, advert.devices, advert.ad)
    worker.slots = advert.slots
    world.settle()
    return worker
