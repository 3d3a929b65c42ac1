"""Lists a file, or a directory with all that is in it."""

import contextlib
import errno
import os
import posixpath
import stat
from collections.abc import Iterator

MAX_FILES = 1_000_000

# A path, its name relative to where the walk began, and what the path leads to.
Found = tuple[str, str, os.stat_result]


def walk(
    top: str, name: str, *, within: str = "", keep_links: bool = False, most: int = MAX_FILES
) -> Iterator[Found]:
    """Yield `top` and all below it, with names that start with `name`. Directories come before
    their contents. Links are followed unless kept, but with `within`, to no directory outside it.
    In a directory, pipes, sockets and broken links are skipped."""
    status = os.stat(top)
    if not _is_transferable(status):
        raise OSError(errno.EINVAL, "it is a pipe or a device, not a file or a directory", top)
    pending: list[tuple[Found, frozenset[tuple[int, int]]]] = [((top, name, status), frozenset())]
    for _ in range(most):
        if not pending:
            return
        found, above = pending.pop()
        path, name, status = found
        yield found
        if stat.S_ISDIR(status.st_mode):
            if (status.st_dev, status.st_ino) in above:
                raise OSError(errno.ELOOP, "it is a link to a directory that contains it", path)
            if within and not is_inside(os.path.realpath(path), os.path.realpath(within)):
                raise OSError(errno.EPERM, "it leads to a directory outside the job's own", path)
            above |= {(status.st_dev, status.st_ino)}
            pending += ((child, above) for child in _children(path, name, keep_links))
    raise OSError(errno.E2BIG, f"it holds over {most:,} files; pack them in an archive", top)


def is_inside(path: str, directory: str) -> bool:
    return (path + os.sep).startswith(directory.rstrip(os.sep) + os.sep)


def parents(name: str) -> list[str]:
    """The directories above a relative name, the outermost first."""
    return [name[:end] for end, letter in enumerate(name) if letter == "/"]


def _children(directory: str, name: str, keep_links: bool) -> Iterator[Found]:
    with contextlib.suppress(FileNotFoundError), os.scandir(directory) as entries:
        for entry in entries:
            try:
                status = os.stat(entry.path, follow_symlinks=not keep_links)
            except FileNotFoundError:
                continue
            if _is_transferable(status) or stat.S_ISLNK(status.st_mode):
                yield entry.path, posixpath.join(name, entry.name), status


def _is_transferable(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
