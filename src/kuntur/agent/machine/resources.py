"""Detects what the machine offers: cores, memory, disk, GPUs and the site's own resources."""

import re
import shutil
import subprocess

from kuntur.classad import Ad, parse_ad, unparse
from kuntur.config import Config
from kuntur.config.setting import LARGEST, words
from kuntur.config.settings import machine as settings
from kuntur.errors import KunturError
from kuntur.host import hardware
from kuntur.model.api import Attributes
from kuntur.submit.words import split_words

Devices = dict[str, Attributes]  # The properties of each, by its id.

INVENTORY_SECONDS = 60
GPU_DISCOVERY = "condor_gpu_discovery"  # HTCondor's own program, for which NVML stands in.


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
        if GPU_DISCOVERY not in command:
            found[_spelled(name)] = _inventory(name, command)
    for name, text in config.family(settings.MACHINE_RESOURCE).items():
        found[_spelled(name)] = _listed(text, Ad())
    if "GPUs" not in found:
        found["GPUs"] = {
            id: {name: unparse(value) for name, value in properties.items()}
            for id, properties in hardware.gpus().items()
        }
    devices = {name: item for name, item in found.items() if isinstance(item, dict) and item}
    counts = {name: item if isinstance(item, int) else len(item) for name, item in found.items()}
    return counts | amounts, devices


def _spelled(name: str) -> str:
    return "GPUs" if name.lower() == "gpus" else name


def _listed(text: str, report: Ad) -> int | Devices:
    """Parse a resource's value, which is a count or a list of ids. `report` has their
    properties."""
    if re.fullmatch(r"[0-9]{1,16}", text):
        return int(text)
    return {id: _properties(id, report) for id in words(text)}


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
