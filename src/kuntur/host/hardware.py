"""Detects the processor's features."""

import sys

INSTRUCTIONS = ("ssse3", "sse4_1", "sse4_2", "avx", "avx2", "avx512f", "avx512dq", "avx512_vnni")
# What each level of x86-64 adds to the last, by the names in /proc/cpuinfo.
LEVELS = {
    "x86_64-v1": "lm sse2",
    "x86_64-v2": "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3",
    "x86_64-v3": "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave",
    "x86_64-v4": "avx512f avx512bw avx512cd avx512dq avx512vl",
}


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
