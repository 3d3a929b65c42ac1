"""Waiting for a file to change."""

import ctypes
import os
import select

IN_MODIFY = 0x2
IN_ATTRIB = 0x4  # Also sent when the file loses its name.
RECHECK_SECONDS = 1.0  # A network file system does not report what other hosts write.
UNWATCHED_SECONDS = 0.05  # Each user may have only so many watches.


class Watch:
    def __init__(self, path: str) -> None:
        libc = ctypes.CDLL(None)
        self._descriptor: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        added = libc.inotify_add_watch(self._descriptor, os.fsencode(path), IN_MODIFY | IN_ATTRIB)
        self._watched = added >= 0

    def wait(self, seconds: float) -> None:
        """Return when the file may have changed since the last call, or at most after `seconds`."""
        if not self._watched:
            select.select([], [], [], min(seconds, UNWATCHED_SECONDS))
        elif select.select([self._descriptor], [], [], min(seconds, RECHECK_SECONDS))[0]:
            os.read(self._descriptor, 1 << 16)
