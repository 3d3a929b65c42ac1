"""Measuring and removing a directory that a job has had its way with."""

import contextlib
import fcntl
import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterator

_OCTAL = re.compile(rb"\\([0-7]{3})")


def size_kib(folder: str) -> int:
    """The blocks in use on its own file system, so that a sparse file counts for what it takes."""
    blocks, folders = 0, [folder]
    while folders:
        with contextlib.suppress(OSError), os.scandir(above := folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if not entry.is_dir(follow_symlinks=False):
                        blocks += status.st_blocks // max(status.st_nlink, 1)
                    elif status.st_dev == os.stat(above).st_dev:
                        folders.append(entry.path)
                        blocks += status.st_blocks
    return blocks // 2


def mounts_below(folder: str) -> set[str]:
    """Their names, relative to `folder`. A bind mount may have the same device number as the
    directory above it, so only the kernel's list can tell."""
    prefix = os.fsencode(f"{os.path.realpath(folder)}/")
    with open("/proc/self/mountinfo", "rb") as mounts:
        escaped = [line.split(b" ")[4] for line in mounts]
    points = (_OCTAL.sub(lambda found: bytes([int(found[1], 8)]), point) for point in escaped)
    return {os.fsdecode(point.removeprefix(prefix)) for point in points if point.startswith(prefix)}


def remove(folder: str) -> None:
    """Remove all but what is mounted below `folder`, and the directories that lead to that."""
    mounts = set() if os.path.islink(folder) else mounts_below(folder)
    _remove(folder, mounts)


def _remove(folder: str, mounts: set[str]) -> None:
    if mounts:
        with contextlib.suppress(OSError):
            os.chmod(folder, 0o700)
            for name in set(os.listdir(folder)) - mounts:
                below = {one.partition("/")[2] for one in mounts if one.startswith(f"{name}/")}
                _remove(f"{folder}/{name}", below)
        return
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):  # It has directories that are read-only, or very deep.
        if os.path.isdir(folder) and not os.path.islink(folder):
            subprocess.run(["chmod", "-Rf", "u+rwX", folder], check=False)
        if os.path.lexists(folder):
            subprocess.run(["rm", "-rf", folder], check=False)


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


def make_scratch(folder: str, mode: int) -> None:
    os.makedirs(folder, mode)


def is_as_new(folder: str, mode: int) -> bool:
    """Apart from the files in it."""
    status = os.lstat(folder)
    is_small = status.st_size <= status.st_blksize and status.st_nlink <= 3
    return status.st_mode == stat.S_IFDIR | mode and is_small and not os.listxattr(folder)


def prepare_execute(folder: str, *, is_shared: bool) -> None:
    os.makedirs(folder, mode=0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.getuid():
        raise PermissionError(0, "it is another user's")
    if is_shared:
        os.chmod(folder, 0o1733)  # Each account makes a directory of its own in it.


def forbids_programs(folder: str) -> bool:
    return bool(os.statvfs(folder).f_flag & os.ST_NOEXEC)


def is_out_of_inodes(folder: str) -> bool:
    counts = os.statvfs(folder)
    return bool(counts.f_files and not counts.f_favail)  # Some file systems do not count them.
