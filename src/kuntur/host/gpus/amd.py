"""Finds AMD's GPUs in the topology that the kernel's compute driver, KFD, shows in sysfs."""

import collections
import glob
import os

from kuntur.errors import KunturError
from kuntur.host import small_files
from kuntur.host.gpus.device import Found, Gpu, Properties, names_in, select

VARIABLE = "ROCR_VISIBLE_DEVICES"
TOPOLOGY = "/sys/class/kfd/kfd/topology/nodes"
DRM = "/sys/class/drm"
DEVICES = "/dev"
VIDEO_MEMORY = (1, 2)  # The heap types of a frame buffer, public and private.
NO_ID = f"GPU-{0:016x}"


def find() -> Found:
    """The GPUs that ROCR_VISIBLE_DEVICES allows. Those with no unique id are left out. Most are a
    processor's built-in graphics, on which a job that asks for a GPU does not expect to run."""
    found = Found([], [])
    usable: list[Gpu] = []  # ROCm numbers only those that it can open.
    for directory in sorted(glob.glob(f"{TOPOLOGY}/[0-9]*"), key=lambda path: (len(path), path)):
        node = _numbers(directory)  # Empty if a cgroup denies us the device.
        if not (node.get("simd_count") and node.get("drm_render_minor")):
            continue
        gpu = _describe(directory, node, len(usable))
        paths = (f"{DEVICES}/kfd", *gpu.nodes)
        if not (closed := [path for path in paths if not os.access(path, os.R_OK | os.W_OK)]):
            usable.append(gpu)
        elif gpu.id != NO_ID and all(map(os.path.exists, closed)):  # A container has only its own.
            cause = f"AMD's {gpu.id} is not offered: the pool's account cannot open {closed[0]}"
            fix = "give that account access, usually with the group render, and restart the pool"
            found.faults.append(KunturError(cause, fix))
    counts = collections.Counter(gpu.id for gpu in usable if gpu.id != NO_ID)
    for id in (id for id, count in counts.items() if count > 1):
        cause = f"AMD's {id} is not offered: its partitions have the same id"
        fix = "list their numbers in MACHINE_RESOURCE_GPUs, or set the partition mode SPX"
        found.faults.append(KunturError(cause, fix))
    found.gpus.extend(gpu for gpu in _visible(usable) if counts[gpu.id] == 1)
    return found


def _visible(gpus: list[Gpu]) -> list[Gpu]:
    """Apply ROCr's variable, and then HIP's, whose numbers count within what ROCr has left."""
    listed = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    if (VARIABLE in os.environ or not listed) and (names := names_in(VARIABLE)) is not None:
        gpus = list({gpu.number: gpu for name in names for gpu in select(gpus, [name])}.values())
    gpus = [gpu._replace(number=index) for index, gpu in enumerate(gpus)]
    return select(gpus, listed.replace(",", " ").split() if listed else None)


def _numbers(directory: str) -> dict[str, int]:
    lines = map(str.split, small_files.read(f"{directory}/properties").decode().splitlines())
    return {words[0]: int(words[1]) for words in lines if len(words) == 2 and words[1].isdecimal()}


def _describe(directory: str, node: dict[str, int], index: int) -> Gpu:
    render = f"renderD{node['drm_render_minor']}"
    version = node.get("gfx_target_version", 0)  # 90010 is gfx90a.
    target = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
    product = small_files.read(f"{DRM}/{render}/device/product_name").decode(errors="replace")
    properties: Properties = {"DeviceName": product.strip() or f"AMD {target}", "GfxTarget": target}
    banks = map(_numbers, glob.glob(f"{directory}/mem_banks/*"))
    sizes = [bank["size_in_bytes"] for bank in banks if bank.get("heap_type") in VIDEO_MEMORY]
    if sizes:
        properties["GlobalMemoryMb"] = sum(sizes) >> 20
    id = f"GPU-{node.get('unique_id', 0):016x}"
    return Gpu(id, properties, (f"{DEVICES}/dri/{render}",), index)
