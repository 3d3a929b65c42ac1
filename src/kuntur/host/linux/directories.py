"""Measures and removes directories, whatever a job has done to them."""

import contextlib
import fcntl
import grp
import os
import pwd
import re
import shlex
import shutil
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

from kuntur.host.linux import accounts

_OCTAL = re.compile(rb"\\([0-7]{3})")


def size_kib(directory: str) -> int:
    """The disk space in use on the directory's own file system. A sparse file counts by its
    blocks."""
    blocks, directories = 0, [directory]
    while directories:
        with contextlib.suppress(OSError), os.scandir(above := directories.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if not entry.is_dir(follow_symlinks=False):
                        blocks += status.st_blocks // max(status.st_nlink, 1)
                    elif status.st_dev == os.stat(above).st_dev:
                        directories.append(entry.path)
                        blocks += status.st_blocks
    return blocks // 2


def mounts_below(directory: str) -> set[str]:
    """The mount points below `directory`, relative to it. A bind mount may have the same device
    number as the directory above it, so only the kernel's list can tell."""
    prefix = os.fsencode(f"{os.path.realpath(directory)}/")
    with open("/proc/self/mountinfo", "rb") as mounts:
        escaped = [line.split(b" ")[4] for line in mounts]
    points = (_OCTAL.sub(lambda found: bytes([int(found[1], 8)]), point) for point in escaped)
    return {os.fsdecode(point.removeprefix(prefix)) for point in points if point.startswith(prefix)}


def remove(directory: str) -> None:
    """Remove all but what is mounted below `directory`, and the directories that lead to that."""
    mounts = set() if os.path.islink(directory) else mounts_below(directory)
    _remove(directory, mounts)


def _remove(directory: str, mounts: set[str]) -> None:
    if mounts:
        with contextlib.suppress(OSError):
            os.chmod(directory, 0o700)
            for name in set(os.listdir(directory)) - mounts:
                below = {one.partition("/")[2] for one in mounts if one.startswith(f"{name}/")}
                _remove(f"{directory}/{name}", below)
        return
    try:
        shutil.rmtree(directory)
    except (OSError, RecursionError):  # It has directories that are read-only, or very deep.
        if os.path.isdir(directory) and not os.path.islink(directory):
            subprocess.run(["chmod", "-Rf", "u+rwX", directory], check=False)
        if os.path.lexists(directory):
            subprocess.run(["rm", "-rf", directory], check=False)


def is_link(status: os.stat_result) -> bool:
    return stat.S_ISLNK(status.st_mode)


@contextlib.contextmanager
def try_lock(path: str) -> Iterator[bool]:
    """Lock a file that exists only for that, against other threads, processes and hosts. False if
    another has it, or if the file system has no locks."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(open(path, "ab"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_locked = os.path.samestat(os.fstat(file.fileno()), os.stat(path))
        except OSError:
            is_locked = False
        try:
            yield is_locked
        finally:
            with contextlib.suppress(OSError):
                if is_locked:
                    os.unlink(path)


def make_scratch(directory: str, mode: int) -> None:
    os.makedirs(directory, mode)


def is_as_new(directory: str, mode: int) -> bool:
    """Whether the directory is like a new one with this mode, apart from the files in it."""
    status = os.lstat(directory)
    is_small = status.st_size <= status.st_blksize and status.st_nlink <= 3
    return status.st_mode == stat.S_IFDIR | mode and is_small and not os.listxattr(directory)


def prepare_execute(directory: str, *, is_shared: bool) -> None:
    """Make the directory that holds the scratch directories. It must be this account's own."""
    os.makedirs(directory, mode=0o700, exist_ok=True)
    if os.lstat(directory).st_uid != os.getuid():
        raise PermissionError(0, "it is another user's")
    if is_shared:
        os.chmod(directory, 0o1733)  # Each account makes a directory of its own in it.


def forbids_programs(directory: str) -> bool:
    return bool(os.statvfs(directory).f_flag & os.ST_NOEXEC)


def is_out_of_inodes(directory: str) -> bool:
    counts = os.statvfs(directory)
    return bool(counts.f_files and not counts.f_favail)  # Some file systems do not count them.


def why_untrusted(program: str, *, is_shared: bool) -> str:
    """How another user could replace one of the site's programs. Empty if nobody could.

    On a shared host, this process has a job's account, which is not trusted either.
    """
    places = {Path(os.path.realpath(one)) for one in (Path(program), *Path(program).parents)}
    for path in sorted({one for place in places for one in (place, *place.parents)}, reverse=True):
        status = path.stat()
        is_own = status.st_uid == os.getuid()
        if is_shared if is_own else not accounts.is_system(status.st_uid):
            return f"{path} belongs to a user, who could change it. Give it to root"
        if stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX:
            continue
        if status.st_mode & stat.S_IWOTH or (
            status.st_mode & stat.S_IWGRP and not _has_private_group(status)
        ):
            return f"other users can write to {path}. Run: chmod go-w {shlex.quote(str(path))}"
    return ""


def _has_private_group(status: os.stat_result) -> bool:
    """Whether a file's group is root's, or one that only its owner is in."""
    with contextlib.suppress(KeyError):
        group, owner = grp.getgrgid(status.st_gid), pwd.getpwuid(status.st_uid).pw_name
        return not group.gr_gid or (group.gr_name == owner and set(group.gr_mem) <= {owner})
    return False
