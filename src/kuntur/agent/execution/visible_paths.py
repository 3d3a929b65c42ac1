"""Decides what a job still sees of the host's /tmp, when it has a /tmp of its own.

It sees each entry at the top of that directory that it needs, or that it names. The same goes for
every other directory that is its own.
"""

import contextlib
import functools
import os
import re
import stat
import sys
import time
from collections.abc import Iterable

import kuntur
from kuntur.classad import Ad
from kuntur.host import small_files, system
from kuntur.host.program import Launch
from kuntur.model.file_names import split_files
from kuntur.transfer.sandbox.sandbox import Sandbox

MOST_RESOLVED = 100  # Of a job's arguments and files, these are checked for symbolic links.
MAX_SCRIPT_BYTES = 1 << 18
INSTALLATION = (sys.prefix, sys.base_prefix, sys.executable, kuntur.__path__[0])


def existing(names: list[str]) -> list[str]:
    """The real paths of those that are directories. Nobody can share one that is not there."""
    return [os.path.realpath(name) for name in names if os.path.isdir(name)]


def divide(
    places: tuple[str, ...], job: Ad, sandbox: Sandbox, command: Launch, own: Iterable[str]
) -> tuple[list[str], dict[str, int]]:
    """Return the places that the job can have for itself, and the entries to keep in them, with
    their inode numbers. `own` are the pool's directories."""
    now, program = int(time.monotonic()), command.argv[0]
    needed = [*own, *INSTALLATION, program, sandbox.executable]
    needed += [_real(path, now) for path in needed]
    written = [sandbox.cwd, _real(sandbox.cwd, now)] if sandbox.is_in_place else []
    texts = list(command.environment.values())
    # The runner looks for listed outputs among the host's files.
    names = [
        *split_files(job.string("TransferOutput")),
        *split_files(job.string("TransferCheckpoint")),
    ]
    if sandbox.is_in_place:
        texts += command.argv[1:]
        names += split_files(job.string("TransferInput"))
        names += (word.partition("=")[2] or word for word in command.argv[1:])
    written += _absolute(names, sandbox.cwd)
    # A file that is written straight into /tmp would be lost, so such a job gets the host's.
    private = [place for place in places if not any(_is_loose(path, place) for path in written)]
    entries: dict[str, int] = {}
    if private:
        exact, mentioned = _patterns(tuple(private))
        named = mentioned.findall("\0".join(texts))
        if sandbox.is_in_place:
            scripts = sandbox.executable, *(os.path.join(sandbox.cwd, a) for a in command.argv[1:3])
            in_scripts = {path for one in scripts for path in _named_in(one, mentioned, now)}
            named += filter(_is_own, in_scripts)
        named += [_real(path, now) for path in named]
        for entry in {found[0] for found in map(exact.match, (*needed, *written, *named)) if found}:
            with contextlib.suppress(OSError, ValueError):
                entries[entry] = os.lstat(entry).st_ino
    return private, entries


def _absolute(names: list[str], directory: str) -> list[str]:
    """The absolute paths that these names may mean."""
    paths = [os.path.join(directory, name) for name in names if "\0" not in name]
    return [*map(os.path.normpath, paths), *map(os.path.realpath, paths[:MOST_RESOLVED])]


@functools.lru_cache(maxsize=1024)
def _named_in(script: str, mentioned: re.Pattern[str], second: int) -> list[str]:
    """The entries that a file names, if it is a short text."""
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(script)
        if stat.S_ISREG(status.st_mode) and status.st_size <= MAX_SCRIPT_BYTES:
            text = small_files.read(script)
            return [] if b"\0" in text else mentioned.findall(os.fsdecode(text))
    return []


def _is_own(path: str) -> bool:
    with contextlib.suppress(OSError):
        return os.lstat(path).st_uid == system.uid()
    return False


def _is_loose(path: str, place: str) -> bool:
    """Whether `path` is `place` itself, or is in no directory that `place` has now."""
    if not path.startswith(f"{place}/"):
        return path == place
    return not os.path.isdir(f"{place}/{path[len(place) + 1 :].partition('/')[0]}")


@functools.lru_cache(maxsize=1024)
def _real(path: str, second: int) -> str:
    """A path with its links resolved. Short jobs that start in one `second` share the result."""
    return path if "\0" in path else os.path.realpath(path)


@functools.lru_cache
def _patterns(places: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """What finds an entry of these places at the start of a path, and anywhere in a text."""
    start = "(?:" + "|".join(map(re.escape, places)) + r")/(?!\.\.?(?:/|$|\0))"
    return re.compile(f"{start}[^/]+"), re.compile(rf"""{start}[^/\0\s:;,'"<>|&)]+""")
