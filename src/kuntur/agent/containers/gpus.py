"""The GPUs of a job's slot, and the options that pass them into a Podman or Docker container."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from kuntur.classad import Ad
from kuntur.config.setting import words

AMD_COMPUTE = "/dev/kfd"  # All of AMD's GPUs need it, besides their own render nodes.
CDI_DIRECTORIES = ("/etc/cdi", "/var/run/cdi")
CDI_KIND = "nvidia.com/gpu"
OWN_NODE = re.compile(r"/dev/nvidia(\d+|-caps/nvidia-cap\d+)")


class Gpus(Struct, frozen=True):
    """The GPUs that a job was given."""

    nodes: dict[str, list[str]] = {}  # By id. None are known for one that the driver did not name.
    are_amd: bool = False

    @property
    def nvidia_ids(self) -> list[str]:
        return [] if self.are_amd else list(self.nodes)


class _Node(Struct):
    path: str


class _Edits(Struct, rename="camel"):
    device_nodes: list[_Node] | None = None


class _Device(Struct, rename="camel"):
    name: str | int
    container_edits: _Edits


class _Spec(Struct):
    """A file of the Container Device Interface (CDI), which tells Podman what a device needs."""

    kind: str
    devices: list[_Device]


def assigned(slot: Ad) -> Gpus:
    listed = slot.value("AvailableGPUs")
    ads = [ad for ad in listed if isinstance(ad, Ad)] if isinstance(listed, list) else []
    known = {ad.string("Id"): words(ad.string("DeviceNodes")) for ad in ads}
    nodes = {id: known.get(id, []) for id in words(slot.string("AssignedGPUs"))}
    return Gpus(nodes, any(ad.string("DeviceVendor") == "AMD" for ad in ads))


def engine_options(gpus: Gpus, *, podman: bool) -> list[str]:
    if gpus.are_amd:
        paths = [AMD_COMPUTE, *(path for nodes in gpus.nodes.values() for path in nodes)]
        # They are often open only to the group `render`.
        owners = {os.stat(path).st_gid for path in paths if os.path.exists(path)}
        groups = ["keep-groups"] if podman and os.getuid() else sorted(owners & {*os.getgroups()})
        return [*(f"--device={path}" for path in paths), *(f"--group-add={one}" for one in groups)]
    if podman:
        return [f"--device={CDI_KIND}={_cdi_name(*gpu)}" for gpu in gpus.nodes.items()]
    return [f'--gpus="device={",".join(gpus.nodes)}"'] if gpus.nodes else []


def _cdi_name(id: str, nodes: list[str]) -> str:
    """What the CDI files call a GPU. Those from before 2024 have no UUIDs, and their numbers may
    have changed at a reboot, so it is then found by its device nodes."""
    devices = dict(_cdi_devices())
    alike = (name for name, own in devices.items() if nodes and own == set(nodes) and name != "all")
    return id if id in devices else next(alike, id)


def _cdi_devices() -> Iterator[tuple[str, set[str]]]:
    """The name and the own nodes of each NVIDIA device. Podman too skips a file that is broken."""
    patterns = (f"{directory}/*.{end}" for directory in CDI_DIRECTORIES for end in ("json", "yaml"))
    for path in (path for pattern in patterns for path in sorted(glob.glob(pattern))):
        with contextlib.suppress(OSError, msgspec.DecodeError), open(path, "rb") as file:
            decode = msgspec.json.decode if path.endswith(".json") else msgspec.yaml.decode
            spec = decode(file.read(), type=_Spec)
            for device in spec.devices if spec.kind == CDI_KIND else []:
                paths = (node.path for node in device.container_edits.device_nodes or [])
                yield str(device.name), set(filter(OWN_NODE.fullmatch, paths))
