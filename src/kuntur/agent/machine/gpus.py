"""Decides which GPUs the machine offers. It stands in for condor_gpu_discovery and its options."""

import re
from typing import NamedTuple

from kuntur.config import Config
from kuntur.config.settings import machine as settings
from kuntur.errors import KunturError
from kuntur.host.gpus import amd, nvidia
from kuntur.host.gpus.device import Found, Gpu, select

DISCOVERY = "condor_gpu_discovery"
MOST_REPEATS = 256
# These choose how HTCondor's program prints, or ask for what Kuntur does anyway.
NO_EFFECT = ("properties", "extra", "dynamic", "mixed", "nested", "uuid", "short-uuid", "verbose")
IMPLEMENTED = ("repeat", "divide", "packed", "cuda", "nvcuda", "hip", *NO_EFFECT)


class Options(NamedTuple):
    """The options of condor_gpu_discovery."""

    repeats: int = 1
    divides: bool = False
    is_packed: bool = False
    vendor: str = ""


class Offer(NamedTuple):
    """The GPUs to offer, with a shared one listed once for each job that it takes."""

    gpus: list[Gpu]
    vendor: str
    faults: list[KunturError]


def options(config: Config, resource: str = "GPUs") -> Options:
    """Parse the options of condor_gpu_discovery, if the resource's inventory command is that."""
    command = config.member(settings.MACHINE_RESOURCE_INVENTORY, resource) or ""
    found, count = Options(), 0
    where = config.where(f"MACHINE_RESOURCE_INVENTORY_{resource}")
    for word, number in re.findall(r"(\S+)(?:\s+(\d{1,9})\b)?", command.partition(DISCOVERY)[2]):
        short = word.strip("\"'").lstrip("-")
        if short in ("", ".exe"):
            continue
        name = next((name for name in IMPLEMENTED if name.startswith(short)), "")
        if not name or resource.lower() != "gpus":
            cause = f"{DISCOVERY}'s option {word} is not implemented for the resource {resource}"
            fix = "remove it, or list the devices in MACHINE_RESOURCE_GPUs"
            raise KunturError(cause, fix, where)
        if name in ("repeat", "divide"):
            count = int(number) if number else count or 2
            if not 1 <= count <= MOST_REPEATS:
                cause = f"{DISCOVERY}'s option -{name} cannot be {count}"
                raise KunturError(cause, f"give a number from 1 to {MOST_REPEATS}", where)
            found = found._replace(repeats=count, divides=name == "divide")
        elif name == "packed":
            found = found._replace(is_packed=True)
        elif name not in NO_EFFECT:
            found = found._replace(vendor="AMD" if name == "hip" else "NVIDIA")
    return found


def find(vendor: str = "") -> Offer:
    """Find the GPUs of one vendor, since a job's program is built for one. NVIDIA comes first."""
    first = Found([], []) if vendor == "AMD" else nvidia.find()
    if first.gpus or vendor == "NVIDIA":
        return Offer(first.gpus, "NVIDIA", first.faults)
    second = amd.find()
    return Offer(second.gpus, "AMD" if second.gpus else "", first.faults + second.faults)


def offer(config: Config) -> Offer:
    """What discovery gives with the configured options. Nothing if the GPUs are switched off."""
    chosen = options(config)
    if (config.member(settings.MACHINE_RESOURCE, "GPUs") or "").strip() == "0":
        return Offer([], "", [])
    found = find(chosen.vendor)
    gpus = [_share(gpu, chosen.repeats) if chosen.divides else gpu for gpu in found.gpus]
    if chosen.is_packed:
        return found._replace(gpus=[gpu for gpu in gpus for _ in range(chosen.repeats)])
    return found._replace(gpus=gpus * chosen.repeats)


def _share(gpu: Gpu, parts: int) -> Gpu:
    if not isinstance(whole := gpu.properties.get("GlobalMemoryMb"), int):
        return gpu
    memory = {"GlobalMemoryMb": whole // parts, "DeviceMemoryMb": whole}
    return gpu._replace(properties=gpu.properties | memory)


def properties(id: str, found: Offer) -> dict[str, str | int | float]:
    """The properties of the GPU that has this id, or an id that starts so. A number has none,
    since it may mean another GPU to a job."""
    named = {gpu.id: gpu for gpu in select(found.gpus, [] if id.isdecimal() else [id])}
    if len(named) != 1:
        return {}
    (gpu,) = named.values()
    return gpu.properties | {"DeviceVendor": found.vendor, "DeviceNodes": ",".join(gpu.nodes)}
