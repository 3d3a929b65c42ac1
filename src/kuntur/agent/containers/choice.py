"""Which of the machine's runtimes runs a job."""

from kuntur.agent.containers.apptainer import Apptainer
from kuntur.agent.containers.container import Container
from kuntur.agent.containers.engine import Engine
from kuntur.agent.containers.plan import DOCKER_URL, plan, refusal
from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Ad
from kuntur.host.spawn import Launch


def container_for(
    job: Ad, slot: Ad, command: Launch, scratch: str, terms: RunnerSettings, memory_mib: int
) -> Container:
    wanted = plan(job, slot, command, scratch, terms, memory_mib)
    if wanted.image.startswith(DOCKER_URL) and slot.boolean("HasDocker") and terms.runtimes.engine:
        return Engine(wanted, terms, podman=is_podman(slot.string("DockerVersion")))
    if (
        slot.boolean("HasSingularity")
        and terms.runtimes.apptainer
        and not job.boolean("WantDocker")
    ):
        return Apptainer(wanted, terms, unpacks=slot.boolean("SingularityUnpacksImages"))
    raise refusal(f"this machine has no runtime for {wanted.image}")


def is_podman(version: str) -> bool:
    return "podman" in version.lower()
