"""Raises the limits on open files and locked memory that jobs inherit."""

import contextlib
import resource

MOST_OPEN_FILES = 524288  # The hard limit that systemd gives by default.
# Not the hard limit, which may be a billion: some programs close each possible descriptor.
OPEN_FILES = 65536


def raise_soft() -> None:
    """Raise the limits in force, as far as the hard limits allow."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, OPEN_FILES)), hard))
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (hard, hard))


def raise_hard() -> None:
    """Raise the hard limits to those of the systemd units, if this process may."""
    with contextlib.suppress(ValueError, OSError):
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, max(hard, MOST_OPEN_FILES)))
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY,) * 2)
