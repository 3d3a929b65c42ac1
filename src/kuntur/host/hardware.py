"""Detects the processor's features and the GPUs."""

import contextlib
import logging
import os
import sys

Properties = dict[str, str | int | float]

INSTRUCTIONS = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
# What each level of x86-64 adds to the last, by the names in /proc/cpuinfo.
LEVELS = {
    "x86_64-v1": "lm sse2",
    "x86_64-v2": "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3",
    "x86_64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
    "x86_64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}

log = logging.getLogger(__name__)


def processor() -> dict[str, str | bool]:
    """The attributes Microarch and has_avx, and the like."""
    flags = _flags()
    found: dict[str, str | bool] = {f"has_{name}": True for name in INSTRUCTIONS if name in flags}
    for level, needed in LEVELS.items():
        if not flags.issuperset(needed.split()):
            break
        found["Microarch"] = level
    return found


def _flags() -> set[str]:
    if sys.platform == "win32":
        from kuntur.host.windows.calls import kernel

        # Windows names too few to tell a level.
        features = {"ssse3": 36, "sse4_1": 37, "sse4_2": 38, "avx": 39, "avx2": 40, "avx512f": 41}
        return {name for name, n in features.items() if kernel.IsProcessorFeaturePresent(n)}
    with open("/proc/cpuinfo") as lines:
        return set(next((line for line in lines if line.startswith("flags")), "").split())


def gpus() -> dict[str, Properties]:
    """The NVIDIA GPUs that CUDA_VISIBLE_DEVICES allows, by the id that this variable takes."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return {}  # No driver, as on most machines.
    found = {}
    with contextlib.ExitStack() as stack:
        stack.callback(pynvml.nvmlShutdown)
        for index in range(pynvml.nvmlDeviceGetCount()):
            try:
                properties = _describe(index)
            except pynvml.NVMLError as error:
                log.warning("leaving out GPU %d: %s", index, error)
                continue
            if _is_visible(index, str(properties["Id"])):
                found[str(properties["Id"])] = properties
    return found


def _describe(index: int) -> Properties:
    import pynvml

    device = pynvml.nvmlDeviceGetHandleByIndex(index)
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(device)
    cuda = pynvml.nvmlSystemGetCudaDriverVersion()
    return {
        "Id": pynvml.nvmlDeviceGetUUID(device),
        "DeviceName": pynvml.nvmlDeviceGetName(device),
        "Capability": float(f"{major}.{minor}"),
        "GlobalMemoryMb": pynvml.nvmlDeviceGetMemoryInfo(device).total >> 20,
        "DriverVersion": float(f"{cuda // 1000}.{cuda % 1000 // 10}"),
        "MaxSupportedVersion": cuda,
    }


def _is_visible(index: int, uuid: str) -> bool:
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None and "SLURM_JOB_ID" in os.environ:  # Slurm sets none for a job with no GPU.
        listed = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS", "")
    names = [] if listed is None else listed.replace(",", " ").split()
    return listed is None or any(name == str(index) or uuid.startswith(name) for name in names)
