"""The options of `kuntur slurm start`, and the directory in which the nodes find them."""

import os
from typing import Self

import msgspec
from msgspec import Struct, field

from kuntur import config
from kuntur.classad import quote
from kuntur.config.settings.general import FILESYSTEM_DOMAIN, UID_DOMAIN
from kuntur.errors import KunturError
from kuntur.host import membership
from kuntur.host.home import Home

PLAN, SETTINGS, INVITE, SAMPLE = "plan.json", "worker.conf", "invite", "sample.json"
SECONDS_LEFT = "SlurmSecondsLeft"
LONGEST_EVICTION_SECONDS = 600
WORKER = """\
# Written by `kuntur slurm start`. Each allocation adds its name, its size and its end.
SlurmPartition = {partition}
STARTD_ATTRS = SlurmPartition SlurmJobId SlurmEndTime SlurmSecondsLeft
SlurmSecondsLeft = SlurmEndTime - time()
START = (TARGET.AllowedJobDuration ?: TARGET.AllowedExecuteDuration ?: 0) < SlurmSecondsLeft
"""


class Plan(Struct, kw_only=True):
    """The stored options of one provisioner. Times are in seconds, and memory is in MiB."""

    name: str
    partition: str
    directory: str = field(name="folder")
    job_name: str  # In Slurm, whose queue is the one record of what is allocated.
    cpus: int
    memory: int
    gpus: int = 0
    seconds: int
    drain: float
    idle: float
    interval: float
    trial: bool = False
    options: list[str] = []

    @property
    def domain(self) -> str:
        return f"{self.name}.slurm"

    @property
    def eviction(self) -> float:
        """How many seconds before an allocation's end its last jobs are evicted."""
        return min(self.drain / 2, LONGEST_EVICTION_SECONDS)

    def machine(self, allocation: int) -> str:
        return f"job{allocation}.{self.domain}"

    def path(self, name: str) -> str:
        return os.path.join(self.directory, name)

    def log(self, allocation: int) -> str:
        return self.path(f"{allocation}.log")

    def write(self, name: str, text: str) -> None:
        """Write a private file in the plan's directory, atomically."""
        membership.write(Home(self.directory), name, text)

    def save(self) -> None:
        self.write(PLAN, msgspec.json.encode(self).decode())

    @classmethod
    def load(cls, directory: str) -> Self:
        path = os.path.join(directory, PLAN)
        try:
            with open(path, "rb") as file:
                return msgspec.json.decode(file.read(), type=cls)
        except (OSError, msgspec.DecodeError) as error:
            fix = "run `kuntur slurm start` again, with a -folder that Slurm's nodes see too"
            raise KunturError(f"cannot read {path}: {error}", fix) from None

    def variables(self, allocation: int, end: float, cpus: int, memory: int) -> dict[str, str]:
        """Return the environment variables that configure one allocation's daemons."""
        own = {
            "NETWORK_HOSTNAME": self.machine(allocation),
            "NUM_CPUS": cpus,
            "MEMORY": memory,
            "SlurmJobId": allocation,
            "SlurmEndTime": int(end),
        }
        overrides = {f"_CONDOR_{name}": str(value) for name, value in own.items()}
        return {"KUNTUR_CONFIG": self.path(SETTINGS), **overrides}


def worker_settings(plan: Plan, *, shared_files: bool, others: bool, more: str | None) -> str:
    """Return the workers' configuration file. The user's file `more` overrides the rest."""
    lines = [WORKER.format(partition=quote(plan.partition))]
    if shared_files:
        here = config.load()
        lines += [f"{one.name} = {here[one]}" for one in (FILESYSTEM_DOMAIN, UID_DOMAIN)]
    if others:
        lines.append("RUN_OTHERS_JOBS = true")
    if more:
        lines.append(f"include : {os.path.abspath(more)}")
    return "\n".join(lines)
