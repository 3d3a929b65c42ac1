"""The container runtimes of this machine."""

from kuntur.config.setting import Setting, command, words

SINGULARITY = Setting(
    "SINGULARITY",
    command,
    "apptainer",
    "The command that runs Apptainer. If it is empty, Apptainer is not used.",
)
SINGULARITY_EXTRA_ARGUMENTS = Setting(
    "SINGULARITY_EXTRA_ARGUMENTS", command, "", "More options for `apptainer exec`."
)
DOCKER = Setting(
    "DOCKER",
    command,
    "podman",
    "The command that runs Podman or Docker, with any options. If it is empty, neither is used.",
)
DOCKER_EXTRA_ARGUMENTS = Setting(
    "DOCKER_EXTRA_ARGUMENTS", command, "", "More options for `podman create` or `docker create`."
)
DOCKER_NETWORKS = Setting(
    "DOCKER_NETWORKS",
    words,
    "",
    "The site's own networks that a job may name in `docker_network_type`.",
)
CONTAINER_FOLDERS = Setting(
    "CONTAINER_FOLDERS", words, "", "Directories of this machine to mount in every container."
)
