"""Finds NVIDIA's GPUs and their MIG instances through the driver's library, NVML."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import pynvml

from kuntur.errors import KunturError
from kuntur.host import small_files, system
from kuntur.host.gpus.device import Found, Gpu, Properties, names_in, select

VARIABLE = "CUDA_VISIBLE_DEVICES"
MIG_MINORS = "/proc/driver/nvidia-caps/mig-minors"  # Has lines such as `gpu0/gi1/ci0/access 13`.
CUDA_SECONDS = 15
AGAIN = "then run `condor_reconfig`"
FIX = f"see what `nvidia-smi` and `dmesg` say, and fix that; {AGAIN}"
FIXES = {
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "reboot, so that the upgraded driver is loaded",
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: (
        f"load the driver, or set MACHINE_RESOURCE_GPUs = 0 if there is no GPU; {AGAIN}"
    ),
    pynvml.NVML_ERROR_NO_PERMISSION: f"let the pool's account open /dev/nvidia*; {AGAIN}",
}
# With these, a device lacks a property, and is still usable.
NO_ANSWER = (
    pynvml.NVML_ERROR_NOT_SUPPORTED,
    pynvml.NVML_ERROR_NO_PERMISSION,
    pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
)


def find() -> Found:
    """The GPUs that CUDA_VISIBLE_DEVICES allows."""
    found = Found([], [])
    with _noting(found, "NVIDIA's driver does not work, so none of its GPUs is offered"):
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError_LibraryNotFound:
            return found  # As on most machines.
        try:
            for index in range(pynvml.nvmlDeviceGetCount()):
                with _noting(found, f"NVIDIA GPU {index} is not offered"):
                    _add_device(found, index)
        finally:
            pynvml.nvmlShutdown()
    try:
        return found._replace(gpus=select(found.gpus, _visible_names(found.gpus)))
    except KunturError as error:
        return Found([], [*found.faults, error])


@contextlib.contextmanager
def _noting(found: Found, consequence: str) -> Iterator[None]:
    """Turn an error of NVML in the block into a fault."""
    try:
        yield
    except pynvml.NVMLError as error:
        found.faults.append(KunturError(f"{consequence}: {error}", FIXES.get(error.value, FIX)))


def _optional(query: Callable[..., Any], *arguments: object) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError as error:
        if error.value not in NO_ANSWER:
            raise
        return None


def _add_device(found: Found, index: int) -> None:
    """Add a GPU. In MIG mode only its instances can compute, so add those instead."""
    device = pynvml.nvmlDeviceGetHandleByIndex(index)
    minor = _optional(pynvml.nvmlDeviceGetMinorNumber, device)  # It need not equal the index.
    nodes = () if minor is None else (f"/dev/nvidia{minor}",)
    gpu = Gpu(pynvml.nvmlDeviceGetUUID(device), _properties(device), nodes, index)
    mode, _ = _optional(pynvml.nvmlDeviceGetMigMode, device) or (None, None)
    if mode != pynvml.NVML_DEVICE_MIG_ENABLE:
        found.gpus.append(gpu._replace(properties=gpu.properties | _memory(device)))
        return
    before = len(found.gpus)
    for number in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(device)):
        with (
            _noting(found, f"MIG instance {number} of NVIDIA GPU {index} is not offered"),
            contextlib.suppress(pynvml.NVMLError_NotFound),  # No instance has that number.
        ):
            instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(device, number)
            found.gpus.append(_instance(instance, gpu, minor))
    if len(found.gpus) == before:
        cause = f"NVIDIA GPU {index} is not offered: it is in MIG mode, and has no instance"
        fix = f"make instances with `nvidia-smi mig -cgi PROFILE -C`, or end MIG mode; {AGAIN}"
        found.faults.append(KunturError(cause, fix))


def _properties(device: object) -> Properties:
    found: Properties = {}
    if name := _optional(pynvml.nvmlDeviceGetName, device):
        found["DeviceName"] = name
    if capability := _optional(pynvml.nvmlDeviceGetCudaComputeCapability, device):
        found["Capability"] = float("{}.{}".format(*capability))
    if cuda := _optional(pynvml.nvmlSystemGetCudaDriverVersion):
        found["DriverVersion"] = float(f"{cuda // 1000}.{cuda % 1000 // 10}")
        found["MaxSupportedVersion"] = cuda
    return found


def _memory(device: object) -> Properties:
    def total_mib() -> int:
        try:
            return int(pynvml.nvmlDeviceGetMemoryInfo(device).total) >> 20
        except pynvml.NVMLError_NotSupported:  # It has none of its own, like the GB10.
            return system.memory_mib()

    return {"GlobalMemoryMb": mib} if (mib := _optional(total_mib)) else {}


def _instance(device: object, parent: Gpu, minor: int | None) -> Gpu:
    """Describe a MIG instance. It has a node for its GPU instance and one for its compute
    instance."""
    outer = pynvml.nvmlDeviceGetGpuInstanceId(device)
    inner = pynvml.nvmlDeviceGetComputeInstanceId(device)
    words = small_files.read(MIG_MINORS).decode().split()
    minors = dict(zip(words[::2], words[1::2], strict=False))
    names = (f"gpu{minor}/gi{outer}/access", f"gpu{minor}/gi{outer}/ci{inner}/access")
    nodes = [f"/dev/nvidia-caps/nvidia-cap{minors[name]}" for name in names if name in minors]
    properties = parent.properties | _memory(device)
    if name := _optional(pynvml.nvmlDeviceGetName, device):
        properties["DeviceName"] = name
    aliases = (parent.id, f"MIG-{parent.id}/{outer}/{inner}")  # The second is from before R470.
    id = pynvml.nvmlDeviceGetUUID(device)
    return Gpu(id, properties, (*parent.nodes, *nodes), parent.number, aliases)


def _visible_names(gpus: list[Gpu]) -> list[str] | None:
    """What CUDA_VISIBLE_DEVICES selects. NVML numbers GPUs by their place on the bus, but CUDA
    puts the fastest first, so where the models differ only CUDA can tell what a number means."""
    names = names_in(VARIABLE)
    if (
        not (names and VARIABLE in os.environ and any(name.isdecimal() for name in names))
        or os.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        or len({gpu.properties.get("DeviceName") for gpu in gpus}) < 2
    ):
        return names
    command = [sys.executable, "-P", "-m", "kuntur.host.gpus.cuda"]
    try:
        listed = subprocess.check_output(command, text=True, timeout=CUDA_SECONDS).split()
    except (OSError, subprocess.SubprocessError):
        cause = f"no GPU is offered, since CUDA does not say which ones {VARIABLE} means"
        fix = f"list their ids from `nvidia-smi -L` in {VARIABLE}, and start the pool again"
        raise KunturError(cause, fix) from None
    return listed or names  # Where CUDA is not installed, the numbers can only be NVML's.
