"""Jobs in containers."""

import os

from kuntur.errors import KunturError
from kuntur.submit.command import Command, Need, Section
from kuntur.submit.job import Job
from kuntur.submit.kinds import (
    BOOLEAN,
    LABEL,
    NAMES,
    TEXT,
    Kind,
    files_in,
    names_in,
    read_count,
)
from kuntur.submit.subjects.program import universe_name

IMAGE_KINDS = {
    "WantDockerImage": "HasDockerURL",
    "WantSIF": "HasSIF",
    "WantSandboxImage": "HasSandboxImage",
}
REGISTRIES = ("docker://", "oras://")
WITH_IMAGE = Need("an image", lambda job: job.has("DockerImage") or job.has("ContainerImage"))


def _port(text: str, job: Job) -> str:
    if (port := read_count(text)) > 65535:
        raise KunturError(f"{text} is not a port", "write a number up to 65535")
    return str(port)


SECTIONS = (
    Section(
        "Container images",
        Command(
            "container_image",
            "ContainerImage",
            LABEL,
            "A `docker://` or `oras://` URL, a `.sif` file, or a folder.",
        ),
        Command("docker_image", "DockerImage", LABEL, "An image in a Docker registry."),
        support="refused",
    ),
    Section(
        "Container options",
        Command("container_target_dir", "ContainerTargetDir", LABEL, "The folder to run in."),
        Command("transfer_container", "TransferContainer", BOOLEAN, "False if the machine has it."),
        Command("container_is_common", "ContainerIsCommon", BOOLEAN, "Send it once for all jobs."),
        Command("mount_under_scratch", "MountUnderScratch", LABEL, "Folders to keep in scratch."),
        Command("want_job_networking", "WantJobNetworking", BOOLEAN, "False for no network."),
        Command("docker_pull_policy", "DockerPullPolicy", TEXT, "`always` to use no cached image."),
        Command("docker_network_type", "DockerNetworkType", TEXT, "`host`, `none` or a name."),
        Command(
            "docker_override_entrypoint",
            "DockerOverrideEntrypoint",
            BOOLEAN,
            "Run the executable in place of the image's entry point.",
        ),
        Command("docker_send_credentials", "DockerSendCredentials", BOOLEAN, "Log in to pull."),
        Command(
            "container_service_names",
            "ContainerServiceNames",
            NAMES,
            "Services whose ports to forward.",
            need=WITH_IMAGE,
        ),
        Command(
            "<name>_container_port",
            "<name>_ContainerPort",
            Kind("port", _port),
            "The port of one such service.",
            need=WITH_IMAGE,
        ),
        support="warned",
    ),
)


def container(job: Job) -> None:
    universe = universe_name(job).lower()
    docker, image = job.string("DockerImage"), job.string("ContainerImage")
    if image and (docker or universe == "docker"):
        cause = "container_image cannot go with docker_image or the docker universe"
        raise job.error("container_image", cause, "keep one image, and leave universe out")
    if universe in ("docker", "container") and not (docker or image):
        fix = f"add {universe}_image"
        raise job.error("universe", f"the {universe} universe needs an image", fix)
    if universe == "docker":
        job.set("WantDocker", "true")
    elif docker or image:
        job.set("WantContainer", "true")
        if docker or image.startswith("docker:"):
            job.set("WantDockerImage", "true")
        else:
            job.set("WantSIF" if image.endswith(".sif") else "WantSandboxImage", "true")
    for service in names_in(job.string("ContainerServiceNames")):
        if not job.has(f"{service}_ContainerPort"):
            fix = f"add {service}_container_port = PORT"
            raise job.error("container_service_names", f"the service {service} has no port", fix)


def image_transfer(job: Job) -> None:
    image = job.string("ContainerImage")
    if image and not image.startswith(REGISTRIES) and job.value("TransferContainer") is not False:
        image = image.rstrip("/")
        job.set_string("TransferInput", ",".join([*files_in(job.string("TransferInput")), image]))
        job.set_string("ContainerImage", os.path.basename(image))
