"""A job's TMPDIR: a directory in its scratch directory, reached by a short path.

A Unix socket's address holds 107 bytes, and programs make sockets in TMPDIR. So each runner has a
private directory in /tmp, with one link to the directory of all its scratch directories. A job
costs no link of its own.
"""

import contextlib
import glob
import os
import stat
import threading

from kuntur.host import system

NAME = ".kuntur-tmp"
PLACES = ("/tmp", "/var/tmp", "/dev/shm") if system.NAME == "Linux" else ()
PREFIX, LINK = "kuntur-", "x"
MODE = 0o700
SHORT_BYTES = 40  # Ray, which needs most, adds 67.
LONGEST_BYTES = 75  # Python's multiprocessing adds 32.
TRIES = 20


class ShortPaths:
    """A runner's links in /tmp, which give its jobs a short TMPDIR."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._directories: dict[str, str] = {}  # For each execute directory, where its link is.

    def temporary(self, scratch: str) -> str:
        """The job's TMPDIR. It is the long path if no public directory can be written to."""
        execute, name = os.path.split(scratch)
        if len(os.fsencode(path := f"{scratch}/{NAME}")) <= SHORT_BYTES:
            return path
        with self._lock:
            directory = self._directories.get(execute)
            if not (directory and _ensure(directory, execute)):
                directory = self._directories[execute] = _make(execute)
        return f"{directory}/{LINK}/{name}/{NAME}" if directory else path

    def refresh(self) -> None:
        """Put back a link that was deleted. Reading it also keeps cleaners from finding it old."""
        with self._lock:
            for execute, directory in self._directories.items():
                if directory:
                    _ensure(directory, execute)


def link_to(execute: str, known: str) -> str:
    """A short path to `execute`: the one that is `known` from before, or else a new one."""
    if known and _ensure(os.path.dirname(known), execute):
        return known
    return f"{directory}/{LINK}" if (directory := _make(execute)) else execute


def _make(execute: str) -> str:
    for place in PLACES:
        for _ in range(TRIES):
            directory = f"{place}/{PREFIX}{os.urandom(3).hex()}"
            if not os.path.lexists(directory) and _ensure(directory, execute):
                return directory
    return ""


def _ensure(directory: str, execute: str) -> bool:
    """Make the directory and its link. False if another user owns the name, and could redirect
    it."""
    if _links_to(directory, execute):
        return True
    with contextlib.suppress(OSError):
        os.mkdir(directory, MODE)
    with contextlib.suppress(OSError):
        if _is_private(directory):
            os.symlink(execute, f"{directory}/{LINK}")
    return _links_to(directory, execute)


def _is_private(directory: str) -> bool:
    status = os.lstat(directory)
    is_closed = stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077
    return is_closed and status.st_uid == system.uid()


def _links_to(directory: str, execute: str) -> bool:
    try:
        return _is_private(directory) and os.readlink(f"{directory}/{LINK}") == execute
    except OSError:
        return False


def remove_links(execute: str) -> None:
    """Remove the links of a runner that has ended, in whatever way."""
    for directory in (one for place in PLACES for one in glob.glob(f"{place}/{PREFIX}*")):
        if _links_to(directory, execute):
            with contextlib.suppress(OSError):
                os.unlink(f"{directory}/{LINK}")
                os.rmdir(directory)


def is_unusable(value: str) -> bool:
    """Whether a TMPDIR that came from the submitter's shell cannot serve a job on this machine.

    What is not an absolute path means something else, as TEMP=300 does.
    """
    if not os.path.isabs(value):
        return not value
    is_another_jobs = NAME in value.split("/")
    is_long = len(os.fsencode(value)) > LONGEST_BYTES
    return is_another_jobs or is_long or not (os.path.isdir(value) and os.access(value, os.W_OK))
