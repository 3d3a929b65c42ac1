"""Chooses which of the machine's container runtimes runs a job."""

from kuntur.agent.containers.apptainer import Apptainer
from kuntur.agent.containers.container import Container
from kuntur.agent.containers.engine import Engine
from kuntur.agent.containers.plan import DOCKER_URL, plan, start_error
from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Ad
from kuntur.config.setting import words
from kuntur.host.spawn import Launch


def container_for(
    job: Ad, slot: Ad, command: Launch, scratch: str, settings: RunnerSettings, memory_mib: int
) -> Container:
    wanted = plan(job, slot, command, scratch, settings, memory_mib)
    if (
        wanted.image.startswith(DOCKER_URL)
        and slot.value("HasDocker", job) is True
        and settings.runtimes.engine
    ):
        limits = words(slot.string("DockerLimits"))
        return Engine(wanted, settings, limits, podman=is_podman(slot.string("DockerVersion")))
    if (
        slot.boolean("HasSingularity")
        and settings.runtimes.apptainer
        and not job.boolean("WantDocker")
    ):
        version = slot.string("SingularityVersion")
        return Apptainer(
            wanted, settings, version, unpacks=slot.boolean("SingularityUnpacksImages")
        )
    raise start_error(f"this machine has no runtime for {wanted.image}")


def is_podman(version: str) -> bool:
    return "podman" in version.lower()
