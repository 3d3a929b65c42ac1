"""A file for a library that takes a key only by its path."""

import contextlib
import ctypes
import os
from collections.abc import Iterator

MFD_CLOEXEC = 1


@contextlib.contextmanager
def in_memory(text: str) -> Iterator[str]:
    """Yield the path of a file in memory that holds `text`. It calls the C library, since
    conda-forge's and uv's Pythons lack `os.memfd_create`."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"secret", MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with open(descriptor, "w") as file:
        file.write(text)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
