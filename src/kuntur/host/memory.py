"""Keeps a daemon small. The C library would otherwise keep what a burst of work has freed."""

import ctypes
import gc
import sys

M_ARENA_MAX = -8
MOST_BLOCKS = 1_000_000  # A search of more would hold a daemon up.

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None
_blocks = 0


def share_one_heap() -> None:
    """Make all threads use one heap. They would get up to eight for each core, though Python runs
    only one thread at a time."""
    if tune := getattr(_libc, "mallopt", None):
        tune(M_ARENA_MAX, 1)


def give_back() -> None:
    """Collect garbage, and return free memory to the system. Python looks for cycles only as it
    allocates, and so never in an idle daemon."""
    global _blocks
    if _blocks * 1.1 < (blocks := sys.getallocatedblocks()) < MOST_BLOCKS:
        gc.collect()
        _blocks = sys.getallocatedblocks()
    _blocks = min(_blocks, blocks)
    if trim := getattr(_libc, "malloc_trim", None):  # Only glibc has it.
        trim(0)
