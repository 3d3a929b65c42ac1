"""Detects what the machine offers: cores, memory, disk, GPUs and the site's own resources."""

import collections
import logging
import re
import shutil
import subprocess
from collections.abc import Iterable

from kuntur.agent.machine import gpus
from kuntur.classad import Ad, parse_ad
from kuntur.config import Config
from kuntur.config.setting import LARGEST, words
from kuntur.config.settings import machine as settings
from kuntur.errors import KunturError
from kuntur.model.api import Attributes
from kuntur.model.runs import device_id, device_key
from kuntur.submit.words import split_words

Devices = dict[str, Attributes]  # The properties of each, by its id.

INVENTORY_SECONDS = 60

log = logging.getLogger(__name__)


def offered(config: Config, execute: str) -> tuple[dict[str, int], dict[str, Devices]]:
    """The amount of each resource, and the devices of those that have ids, such as GPUs."""
    disk = config[settings.DISK] or shutil.disk_usage(execute).free >> 10
    amounts = {
        "Cpus": config[settings.NUM_CPUS],
        "Memory": max(0, config[settings.MEMORY] - config[settings.RESERVED_MEMORY]),
        "Disk": max(0, disk - (config[settings.RESERVED_DISK] << 10)),
    }
    found: dict[str, int | Devices] = {}
    for name, command in config.family(settings.MACHINE_RESOURCE_INVENTORY).items():
        if gpus.DISCOVERY in command:
            gpus.options(config, name)
        else:
            found[_spelled(name)] = _inventory(name, command)
    for name, text in config.family(settings.MACHINE_RESOURCE).items():
        found[_spelled(name)] = _listed(text, Ad())
    if not isinstance(listed := found.get("GPUs"), int):
        found["GPUs"] = _gpus(config, listed)
    devices = {name: item for name, item in found.items() if isinstance(item, dict) and item}
    counts = {name: item if isinstance(item, int) else len(item) for name, item in found.items()}
    return counts | amounts, devices


def _gpus(config: Config, listed: Devices | None) -> Devices:
    """The GPUs that the site has listed, or else those that are found, with what the driver says
    of them."""
    offer = gpus.offer(config)
    for fault in offer.faults:
        log.warning("%s; fix: %s", fault.cause, fault.fix)
    if listed is None:
        listed = _devices([gpu.id for gpu in offer.gpus], Ad())
    return {
        key: Ad(gpus.properties(device_id(key), offer)).texts() | own for key, own in listed.items()
    }


def _spelled(name: str) -> str:
    return "GPUs" if name.lower() == "gpus" else name


def _listed(text: str, report: Ad) -> int | Devices:
    """Parse a resource's value, which is a count or a list of ids. `report` has their
    properties."""
    if re.fullmatch(r"[0-9]{1,16}", text):
        return int(text)
    return _devices(words(text), report)


def _devices(ids: Iterable[str], report: Ad) -> Devices:
    """A device for each id. An id that is listed several times can be given to that many jobs."""
    devices, counts = {}, collections.Counter[str]()
    for id in ids:
        counts[id] += 1
        devices[device_key(id, counts[id])] = _properties(id, report)
    return devices


def _properties(id: str, report: Ad) -> Attributes:
    properties = Ad({"Id": id})
    for name in ("Common", re.sub(r"\W", "_", id)):
        if isinstance(found := report.value(name), Ad):
            properties.update(found)
    return properties.texts()


def _inventory(name: str, command: str) -> int | Devices:
    """Run a MACHINE_RESOURCE_INVENTORY command, and return what it has detected."""
    try:
        done = subprocess.run(
            split_words(command),
            capture_output=True,
            check=True,
            errors="replace",
            timeout=INVENTORY_SECONDS,
        )
        report = parse_ad(done.stdout)
    except (OSError, subprocess.SubprocessError, KunturError) as error:
        cause = f"MACHINE_RESOURCE_INVENTORY_{name} failed: {error}"
        raise KunturError(cause, "fix the command, or remove the setting") from None
    detected = report.value(f"Detected{name}")
    if not (isinstance(detected, str) or (type(detected) is int and 0 <= detected <= LARGEST)):
        cause = f"MACHINE_RESOURCE_INVENTORY_{name} did not print Detected{name}"
        raise KunturError(cause, f'have it print a line such as Detected{name} = "a, b"')
    return _listed(str(detected), report)
