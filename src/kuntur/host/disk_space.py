"""Whether a disk is full."""

import os
import shutil
import tempfile

from kuntur.model.codes import DISK_FULL_ERRORS

LEAST_BYTES = 1 << 20
NEARLY_FULL_BYTES = 64 << 10  # A full disk may show this much.
FREE_SPACE = "free some space there, and try again; no job in the queue is lost"


def is_full(directory: str) -> bool:
    """Whether a write fails for lack of space. Free counts miss quotas and root's reserve."""
    try:
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(os.urandom(LEAST_BYTES))  # Zeros would be compressed.
    except OSError as error:
        return error.errno in DISK_FULL_ERRORS
    return False


def looks_full(path: str) -> bool:
    """Whether the disk is full by its free count alone, which is quick."""
    try:
        usage = shutil.disk_usage(path)
    except OSError:
        return False
    return usage.free < NEARLY_FULL_BYTES <= usage.total


def free_bytes(path: str) -> int:
    try:
        return shutil.disk_usage(path).free
    except OSError:
        return 0
