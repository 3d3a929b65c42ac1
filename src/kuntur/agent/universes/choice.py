"""Which engine runs a job."""

from kuntur.agent.universes.engine import Engine
from kuntur.agent.universes.java import Java
from kuntur.agent.universes.vm import Qemu
from kuntur.model.codes import Universe

ENGINES: dict[int, type[Engine]] = {Universe.JAVA: Java, Universe.VM: Qemu}
