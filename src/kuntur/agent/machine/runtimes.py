"""Finds out which runtimes (containers, Java, QEMU) work."""

import asyncio
import contextlib
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Callable

import msgspec

from kuntur.agent.machine import capabilities, shared_probe
from kuntur.agent.protocol import RunnerSettings, Runtimes
from kuntur.classad import quote
from kuntur.config import Config
from kuntur.config.settings import containers as settings
from kuntur.config.settings import universes
from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.model.api import Attributes
from kuntur.submit.words import split_words

NAMES = {"Singularity": "apptainer", "Docker": "engine"}  # In the ad, and in `Runtimes`.
PROBING = {"ProbingContainers": "true"}
PROBE_DELAY_SECONDS = 2  # A new pool's first jobs go first: any start earns another delay.
MOST_DELAYS = 10

log = logging.getLogger(__name__)


def configured(config: Config, *, is_shared: bool = False) -> Runtimes:
    """The commands of the runtimes that the settings name and that are installed."""

    def command(text: str) -> list[str]:
        words = split_words(text)
        program = shutil.which(words[0]) if words and not system.lacks("runtimes") else None
        return [os.path.abspath(program), *words[1:]] if program else []

    return Runtimes(
        apptainer=command(config[settings.SINGULARITY]),
        apptainer_options=split_words(config[settings.SINGULARITY_EXTRA_ARGUMENTS]),
        engine=command(config[settings.DOCKER]),
        engine_options=split_words(config[settings.DOCKER_EXTRA_ARGUMENTS]),
        networks=config[settings.DOCKER_NETWORKS],
        directories=config[settings.CONTAINER_FOLDERS],
        java=command(config[universes.JAVA]),
        java_options=split_words(config[universes.JAVA_EXTRA_ARGUMENTS]),
        class_path=config[universes.JAVA_CLASSPATH_DEFAULT],
        qemu=command(config[universes.QEMU]),
        uses_kvm=config[universes.VM_USE_KVM],
        is_shared=is_shared,
    )


def before_probe(runner_settings: RunnerSettings) -> Attributes:
    """The attributes to advertise until `probe` has finished."""
    return capabilities.presumed(runner_settings.runtimes) | (
        PROBING if _has_containers(runner_settings) else {}
    )


def _has_containers(runner_settings: RunnerSettings) -> bool:
    return bool(runner_settings.runtimes.apptainer or runner_settings.runtimes.engine)


async def probe(
    runner_settings: RunnerSettings,
    starts: Callable[[], int],
    settings_for: Callable[[str], RunnerSettings],
    config: Config,
) -> Attributes:
    """Try the runtimes, and return attributes for the machine's ad. `starts` counts the runs that
    the machine has begun, and `settings_for` gives the settings of an account's runner."""
    for _ in range(MOST_DELAYS if before_probe(runner_settings) else 0):
        before = starts()
        await asyncio.sleep(PROBE_DELAY_SECONDS)
        if starts() == before:
            break
    found = await capabilities.probed(runner_settings.runtimes)
    if not _has_containers(runner_settings):
        return found
    try:
        if runner_settings.runtimes.is_shared:
            containers = await shared_probe.probe(settings_for, config)
        else:
            containers = await _probe_containers(runner_settings)
    except KunturError as error:
        containers = {
            f"{name}OfflineReason": quote(error.cause)
            for name, key in NAMES.items()
            if getattr(runner_settings.runtimes, key)
        }
    log.info("container runtimes: %s", msgspec.json.encode(containers).decode())
    return found | containers


async def _probe_containers(runner_settings: RunnerSettings) -> Attributes:
    """Run `containers/probe.py`, in a short-lived process of its own."""
    try:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "kuntur.agent.containers.probe"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
    except OSError as error:
        raise KunturError(f"cannot start the probe with {sys.executable}: {error}") from None
    try:
        found, _ = await process.communicate(msgspec.json.encode(runner_settings))
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
        raise
    if not found:
        raise KunturError("the probe failed; see the agent's log")
    return msgspec.json.decode(found, type=Attributes)
