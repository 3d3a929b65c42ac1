"""Reads the settings that keep this machine's jobs apart."""

import logging
import os

from msgspec import structs

from kuntur.agent.machine.resources import Devices
from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Ad, unparse
from kuntur.config import Config
from kuntur.config.settings import isolation as settings
from kuntur.config.settings.machine import NUM_CPUS
from kuntur.errors import KunturError
from kuntur.host import processes
from kuntur.host.home import Home
from kuntur.host.isolation import why_no_mounts
from kuntur.host.program import SHARED_MEMORY
from kuntur.model.runs import device_id

SHARED_DIRECTORIES = ["/tmp", "/var/tmp"]
FEWEST_PROCESSES, MOST_PROCESSES = 512, 10_000  # For each core, by default.

log = logging.getLogger(__name__)


def applied(base: RunnerSettings, config: Config, home: Home, gpus: Devices) -> RunnerSettings:
    """`base` with the settings for isolation filled in."""
    names, expression = _private_directories(config, home)
    return structs.replace(
        base,
        private_directories=[os.path.realpath(name) for name in names if os.path.isdir(name)],
        private_directories_expression=expression,
        processes_per_cpu=_processes_per_cpu(config),
        gpu_nodes=_nodes(gpus) if config[settings.STARTER_HIDE_GPU_DEVICES] else {},
    )


def _private_directories(config: Config, home: Home) -> tuple[list[str], str]:
    """The directories that are each job's own, and an expression that may give more."""
    listed, has_memory = (
        config[settings.MOUNT_UNDER_SCRATCH],
        config[settings.MOUNT_PRIVATE_DEV_SHM],
    )
    is_asked = bool(listed) or bool(has_memory)
    if not (is_asked or home.is_shared):
        return [], ""
    if why := why_no_mounts(is_shared=home.is_shared):
        name = "MOUNT_UNDER_SCRATCH" if listed else "MOUNT_PRIVATE_DEV_SHM"
        if is_asked:
            cause = f"{name} asks for directories of each job's own, and {why}"
            fix = "start the pool as root on a Linux host, or remove this setting"
            raise KunturError(cause, fix, config.where(name))
        log.warning("jobs share /tmp and see each other's processes, since %s", why)
        return [], ""
    if listed is None:
        listed = SHARED_DIRECTORIES if home.is_shared else []
    memory = [] if has_memory is False else [SHARED_MEMORY]
    return ([*listed, *memory], "") if isinstance(listed, list) else (memory, unparse(listed))


def _processes_per_cpu(config: Config) -> int:
    """By default, all jobs together can have half of what the kernel allows."""
    if (given := config[settings.MAX_PROCESSES_PER_CPU]) is not None:
        return given
    share = processes.most() // 2 // max(config[NUM_CPUS], 1)
    return min(max(share, FEWEST_PROCESSES), MOST_PROCESSES)


def _nodes(gpus: Devices) -> dict[str, list[str]]:
    """The device nodes of each GPU."""
    texts = {device_id(id): Ad.from_texts(gpu).string("DeviceNodes") for id, gpu in gpus.items()}
    return {id: text.replace(",", " ").split() for id, text in texts.items() if text}
