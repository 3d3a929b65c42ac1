"""Predicts the machine that the next allocation will give: a copy of the last, or a guess."""

import contextlib
import tempfile

import msgspec

from kuntur import config
from kuntur.agent.machine.description import MachineDescription
from kuntur.host import membership
from kuntur.host.home import Home
from kuntur.model.runs import Advertise
from kuntur.provision.plan import SAMPLE, SECONDS_LEFT, Plan

# A job that needs one of these is worth an allocation, which then shows whether nodes have it.
ASSUMED_CAPABILITIES = "HasContainer HasSingularity HasSandboxImage HasSIF HasDockerURL HasDocker"
ASSUMED_DISK_KIB = 1 << 30


def guess(plan: Plan, pool_home: Home) -> Advertise:
    """Describe this host with the allocation's size and settings. Raises if those are invalid."""
    variables = plan.variables(0, 0, plan.cpus, plan.memory)
    variables |= {"_CONDOR_MACHINE_RESOURCE_GPUs": str(plan.gpus), "_CONDOR_EXECUTE": ""}
    variables |= {"_CONDOR_DISK": str(ASSUMED_DISK_KIB)}
    with tempfile.TemporaryDirectory() as directory:
        if own := membership.load(pool_home):  # It decides whose jobs a worker takes.
            own.save(Home(directory))
        advert = MachineDescription(config.load(variables), Home(directory)).advertise([])
    advert.ad |= dict.fromkeys(ASSUMED_CAPABILITIES.split(), "true")
    return _fresh(plan, advert)


def load_sample(plan: Plan) -> Advertise | None:
    """Load the description of the last machine that joined, if any has."""
    with contextlib.suppress(OSError, msgspec.DecodeError), open(plan.path(SAMPLE), "rb") as file:
        return msgspec.json.decode(file.read(), type=Advertise)
    return None


def save_sample(plan: Plan, sample: Advertise) -> Advertise:
    plan.write(SAMPLE, msgspec.json.encode(_fresh(plan, sample)).decode())
    return sample


def _fresh(plan: Plan, advert: Advertise) -> Advertise:
    """Set the time left in a machine's ads to that of an allocation that has just started."""
    for ad in (advert.ad, *(shape.ad for shape in advert.slots)):
        ad[SECONDS_LEFT] = str(int(plan.seconds - plan.eviction))
    return advert
