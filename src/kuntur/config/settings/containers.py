"""The container runtimes of this machine."""

from kuntur.config.setting import Setting, command, words

SINGULARITY = Setting(
    "SINGULARITY", command, "apptainer", "The Apptainer command, or nothing to use none."
)
SINGULARITY_EXTRA_ARGUMENTS = Setting(
    "SINGULARITY_EXTRA_ARGUMENTS", command, "", "More options for `apptainer exec`."
)
DOCKER = Setting(
    "DOCKER",
    command,
    "podman",
    "The Podman or Docker command, with any options of its own, or nothing to use none.",
)
DOCKER_EXTRA_ARGUMENTS = Setting(
    "DOCKER_EXTRA_ARGUMENTS", command, "", "More options for `podman create` or `docker create`."
)
DOCKER_NETWORKS = Setting(
    "DOCKER_NETWORKS", words, "", "Networks of the site's own that `docker_network_type` may name."
)
CONTAINER_FOLDERS = Setting(
    "CONTAINER_FOLDERS", words, "", "Directories of this machine to mount in every container."
)
