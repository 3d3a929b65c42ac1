"""Measuring and removing a folder that a job has had its way with."""

import contextlib
import os
import shutil
import stat
import subprocess


def size_kib(folder: str) -> int:
    """The blocks in use, so that a sparse file counts for what it takes."""
    blocks, folders = 0, [folder]
    while folders:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                        blocks += status.st_blocks
                    else:
                        blocks += status.st_blocks // max(status.st_nlink, 1)
    return blocks // 2


def remove(folder: str) -> None:
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):  # It has folders that are read-only, or very deep.
        if os.path.isdir(folder) and not os.path.islink(folder):
            subprocess.run(["chmod", "-Rf", "u+rwX", folder], check=False)
        if os.path.lexists(folder):
            subprocess.run(["rm", "-rf", folder], check=False)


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
        os.chmod(folder, 0o1733)  # Each account makes a folder of its own in it.


def forbids_programs(folder: str) -> bool:
    return bool(os.statvfs(folder).f_flag & os.ST_NOEXEC)


def is_out_of_inodes(folder: str) -> bool:
    counts = os.statvfs(folder)
    return bool(counts.f_files and not counts.f_favail)  # Some file systems do not count them.
