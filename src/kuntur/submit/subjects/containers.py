"""Jobs in containers."""

import os
from collections.abc import Iterator

from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError
from kuntur.model.codes import Universe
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
    url_scheme,
)
from kuntur.submit.subjects.program import universe_name

IMAGE_KINDS = {
    "WantDockerImage": "HasDockerURL",
    "WantSIF": "HasSIF",
    "WantSandboxImage": "HasSandboxImage",
}
BUILT_IN_NETWORKS = ("", "host", "none", "nat")
REGISTRIES = ("docker", "oras")
WITH_IMAGE = Need(
    "an image", lambda job: job.has("DockerImage") or job.has("ContainerImage"), later=True
)

IN_A_SLOT = Need(
    "a universe other than scheduler", lambda job: job.value("JobUniverse") != Universe.SCHEDULER
)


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
        need=IN_A_SLOT,
    ),
    Section(
        "Container options",
        Command("container_target_dir", "ContainerTargetDir", LABEL, "The folder to run in."),
        Command("transfer_container", "TransferContainer", BOOLEAN, "False if the machine has it."),
        Command(
            "container_is_common",
            "ContainerIsCommon",
            BOOLEAN,
            "Send it once for all jobs.",
            support="warned",
        ),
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
        Command(
            "docker_send_credentials",
            "DockerSendCredentials",
            BOOLEAN,
            "Log in to pull.",
            support="warned",
        ),
        Command(
            "container_service_names",
            "ContainerServiceNames",
            NAMES,
            "Services whose ports to forward.",
        ),
        Command(
            "<name>_container_port",
            "<name>_ContainerPort",
            Kind("port", _port),
            "The port of one such service.",
        ),
        need=WITH_IMAGE,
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
    if url_scheme(image) in ("library", "shub", "instance"):
        fix = "name a docker:// or oras:// URL, a .sif file or a folder"
        raise job.error("container_image", f"{image} is no image that a machine can fetch", fix)
    if universe == "docker":
        job.set("WantDocker", "true")
    elif docker or image:
        job.set("WantContainer", "true")
        if docker or url_scheme(image) in REGISTRIES:
            job.set("WantDockerImage", "true")
        else:
            job.set("WantSIF" if image.endswith(".sif") else "WantSandboxImage", "true")
    for service in names_in(job.string("ContainerServiceNames")):
        if not job.has(f"{service}_ContainerPort"):
            fix = f"add {service}_container_port = PORT"
            raise job.error("container_service_names", f"the service {service} has no port", fix)


def runtime_clauses(job: Job) -> Iterator[str]:
    """Only Podman and Docker have networks to join, and only Apptainer reads `oras://`."""
    own_network = job.string("DockerNetworkType") not in BUILT_IN_NETWORKS
    if job.has("WantContainer"):
        yield "TARGET.HasContainer"
        yield from (f"TARGET.{has}" for want, has in IMAGE_KINDS.items() if job.has(want))
    if url_scheme(job.string("ContainerImage")) == "oras":
        yield "TARGET.HasSIF"
    if job.has("WantDocker") or own_network or job.string("ContainerServiceNames"):
        yield "TARGET.HasDocker"
    if own_network:
        yield "stringListMember(MY.DockerNetworkType, TARGET.DockerNetworks)"


def image_transfer(job: Job) -> None:
    image = job.string("ContainerImage")
    if not image:
        return
    scheme, shared = url_scheme(image), tuple(job.config[settings.CONTAINER_SHARED_FS])
    if job.value("TransferContainer") is False or image.startswith(shared):
        job.set_string("ContainerImageSource", "local")
    elif scheme in REGISTRIES:
        job.set_string("ContainerImageSource", scheme)
    elif job.string("ShouldTransferFiles") == "NO":
        cause = "container_image names a file to send, but should_transfer_files = NO"
        raise job.error("container_image", cause, "add transfer_container = false")
    else:
        job.set_string("ContainerImageSource", scheme or "cedar")  # HTCondor's word for a file.
        job.set_string("ContainerImageFullPath", image)
        image = image.rstrip("/")
        job.set_string("TransferInput", ",".join([*files_in(job.string("TransferInput")), image]))
        job.set_string("ContainerImage", os.path.basename(image))
