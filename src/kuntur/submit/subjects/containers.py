"""The submit commands and rules for jobs that run in containers."""

import os
from collections.abc import Iterator

from kuntur.classad import Ad, load
from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError
from kuntur.model.codes import Universe
from kuntur.submit import variables
from kuntur.submit.command import Command, Need, Section
from kuntur.submit.files import is_unicode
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
    read_expression,
    url_scheme,
)
from kuntur.submit.subjects import custom
from kuntur.submit.subjects.program import universe_name

IMAGE_KINDS = {
    "WantDockerImage": "HasDockerURL",
    "WantSIF": "HasSIF",
    "WantSandboxImage": "HasSandboxImage",
}
BUILT_IN_NETWORKS = ("", "host", "none", "nat")
REGISTRIES = ("docker", "oras")
SINGULARITY_IMAGE = "my.singularityimage"
WITH_IMAGE = Need(
    "an image",
    lambda job: job.has("DockerImage") or job.has("ContainerImage") or names_singularity_image(job),
    later=True,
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
            "A `docker://` or `oras://` URL, a `.sif` file, or a directory.",
        ),
        Command("docker_image", "DockerImage", LABEL, "An image in a Docker registry."),
        need=IN_A_SLOT,
    ),
    Section(
        "Container options",
        Command(
            "container_target_dir",
            "ContainerTargetDir",
            LABEL,
            "The job's working directory inside the container.",
        ),
        Command(
            "transfer_container",
            "TransferContainer",
            BOOLEAN,
            "Set it to false if the image is already on the machine.",
        ),
        Command(
            "container_is_common",
            "ContainerIsCommon",
            BOOLEAN,
            "Send the image once for all jobs.",
            support="warned",
        ),
        Command(
            "mount_under_scratch",
            "MountUnderScratch",
            LABEL,
            "Directories of the container to store in the job's scratch directory.",
        ),
        Command(
            "want_job_networking",
            "WantJobNetworking",
            BOOLEAN,
            "Set it to false to give the container no network.",
        ),
        Command(
            "docker_pull_policy",
            "DockerPullPolicy",
            TEXT,
            "Set it to `always` to pull the image even if it is cached.",
        ),
        Command(
            "docker_network_type",
            "DockerNetworkType",
            TEXT,
            "The container's network: `host`, `none`, or a network's name.",
        ),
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
            "Log in to the registry to pull the image.",
            support="warned",
        ),
        Command(
            "container_service_names",
            "ContainerServiceNames",
            NAMES,
            "Names of the job's services whose ports are forwarded.",
        ),
        Command(
            "<name>_container_port",
            "<name>_ContainerPort",
            Kind("port", _port),
            "The port of a service in container_service_names.",
        ),
        need=WITH_IMAGE,
    ),
)


def names_singularity_image(job: Job) -> bool:
    """Whether the file sets `+SingularityImage`. Rules run before that attribute is set."""
    return (job.text(SINGULARITY_IMAGE, verbatim=True) or '""').lower() not in ('""', "undefined")


def container(job: Job) -> None:
    """Check the container commands, and set the attributes that name the kind of image."""
    universe = universe_name(job).lower()
    docker, image = job.string("DockerImage"), job.string("ContainerImage")
    if image and (docker or universe == "docker"):
        cause = "container_image cannot go with docker_image or the docker universe"
        raise job.error("container_image", cause, "keep one image, and leave universe out")
    singularity = names_singularity_image(job)
    if singularity and (docker or image):
        used = "docker_image" if docker else "container_image"
        job.warn(SINGULARITY_IMAGE, f"{used} is used, so +SingularityImage has no effect")
    is_named = docker or image or (singularity and universe == "container")
    if universe in ("docker", "container") and not is_named:
        fix = f"add {universe}_image"
        raise job.error("universe", f"the {universe} universe needs an image", fix)
    if url_scheme(image) in ("library", "shub", "instance"):
        fix = "name a docker:// or oras:// URL, a .sif file or a directory"
        raise job.error("container_image", f"{image} is not an image that a machine can fetch", fix)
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


def _singularity_transfer(job: Job) -> None:
    """Send the image that `+SingularityImage` names, unless the machine has it or pulls it.

    The runner decides on the image, since the attribute may be an expression, or be edited.
    """
    custom.own_attribute(job.names[SINGULARITY_IMAGE])(job)  # It refuses what is no expression.
    value = load(read_expression(job.text(SINGULARITY_IMAGE, verbatim=True) or ""))
    if not isinstance(value, str) or job.has("DockerImage"):
        return
    image = value.rstrip("/")
    scheme, listed = url_scheme(image), files_in(job.string("TransferInput"))
    stays = (
        scheme in REGISTRIES
        or job.value("TransferContainer") is False
        or job.string("ShouldTransferFiles") == "NO"
        or image.startswith(tuple(job.config[settings.CONTAINER_SHARED_FS]))
        or image.removeprefix("./") in {*listed, *map(os.path.basename, listed)}
    )
    if not stays and (scheme or job.files.exists(job.path(image))):
        job.set_string("TransferInput", ",".join([*listed, image]))


def _warn_about_lost_variables(job: Job) -> None:
    """Warn about environment variables that a container runtime would drop or change."""
    may_be_apptainer = job.has("WantContainer") or names_singularity_image(job)
    if not (may_be_apptainer or job.has("WantDocker")):
        return
    found = variables.job_variables(Ad({"Environment": job.string("Environment")}))
    command = "getenv" if job.text("getenv") else "environment"
    if names := [name for name in found if not is_unicode(name + found[name])]:
        text = f"a container changes variables that are not UTF-8: {', '.join(map(repr, names))}"
        job.warn(command, text)
    names = [name for name in found if not variables.is_identifier(name)]
    if names and may_be_apptainer:
        text = "Apptainer drops shell functions, and variables whose names a shell does not take"
        job.warn(command, f"{text}: {', '.join(map(repr, names))}")


def wants_singularity(job: Job) -> bool:
    text = job.attribute("SingularityImage", verbatim=True) or '""'
    has_other = job.has("WantDocker") or job.has("WantContainer")
    return text.lower() not in ('""', "undefined") and not has_other


def runtime_clauses(job: Job) -> Iterator[str]:
    """Yield the Requirements clauses for the container runtime that the job needs.

    Only Podman and Docker have networks to join, and only Apptainer reads `oras://`.
    """
    own_network = job.string("DockerNetworkType") not in BUILT_IN_NETWORKS
    if wants_singularity(job):
        is_docker = url_scheme(job.string("SingularityImage")) == "docker"
        yield "TARGET.HasDockerURL" if is_docker else "TARGET.HasSingularity"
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
    """Add the image to the input files if needed, and warn about variables that get lost."""
    image = job.string("ContainerImage")
    _warn_about_lost_variables(job)
    if not image:
        if names_singularity_image(job):
            _singularity_transfer(job)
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
