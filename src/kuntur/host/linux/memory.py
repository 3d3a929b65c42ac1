"""Makes the C library return freed memory to the system."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def give_back_large_blocks() -> None:
    """Have large blocks mapped separately. By default glibc comes to take blocks of up to 32 MiB
    from its heap, where the lists of a million jobs leave permanent holes."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # Only glibc has it.
        mallopt(M_MMAP_THRESHOLD, 1 << 20)
        mallopt(M_TRIM_THRESHOLD, 4 << 20)
