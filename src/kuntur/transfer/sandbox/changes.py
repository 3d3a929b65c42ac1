"""Finds the files and directories that a job has made or changed."""

import errno
import os
import posixpath
import stat
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from kuntur.host import directories
from kuntur.transfer.files import software
from kuntur.transfer.files.walk import MAX_FILES, Found, is_inside, parents, walk
from kuntur.transfer.sandbox import credentials

RUNNERS_FILES = (".job.ad", ".machine.ad", ".chirp.config", credentials.DIRECTORY_NAME)
RUNNERS_PREFIX = ".kuntur"

Stamp = tuple[int, int, int]


def is_runner_file(name: str) -> bool:
    """Whether an entry at the top of a scratch directory is Kuntur's own, as TMPDIR is."""
    return name in RUNNERS_FILES or name.startswith(RUNNERS_PREFIX)


@dataclass
class Changes:
    """What a job has created or changed, and what of that is not sent back."""

    results: list[Found] = field(default_factory=list)  # Directories come before their contents.
    left_out: set[str] = field(default_factory=set)
    problems: list[OSError] = field(default_factory=list)


class Baseline:
    """What was in a job's directory before the job began."""

    def __init__(self, root: str, never: Collection[str]) -> None:
        """`never` holds paths that are not results, changed or not."""
        self._root = root
        inside = (os.path.normpath(path) for path in never)
        self._never = {path.removeprefix(root + os.sep).replace(os.sep, "/") for path in inside}
        self._stamps = {name: stamp(status) for _, name, status in self._entries(None)}
        self._restored: set[str] = set()
        os.utime(root)  # The file system's clock may differ from the machine's.
        self._began = os.stat(root).st_mtime_ns

    def note_restored(self, names: Iterable[str]) -> None:
        """Count these files, which came from a checkpoint, as the job's work whatever their age."""
        self._restored.update(names)

    def is_unchanged(self, name: str, status: os.stat_result) -> bool:
        return self._stamps.get(name) == stamp(status)

    def changes(self) -> Changes:
        """Compare the directory with the baseline."""
        changes, links = Changes(), []
        for found in self._entries(changes):
            _, name, status = found
            if self.is_unchanged(name, status):
                continue
            if directories.is_link(status):
                links.append(found)
            elif stat.S_ISREG(status.st_mode) or self._is_new_directory(name, status):
                changes.results.append(found)
        self._copy_links(links, changes)
        self._leave_out_unpacked(changes)
        _drop_emptied_directories(changes)
        return changes

    def _is_new_directory(self, name: str, status: os.stat_result) -> bool:
        return stat.S_ISDIR(status.st_mode) and name not in self._stamps

    def _entries(self, changes: Changes | None) -> Iterator[Found]:
        """List all below the root, without following links or entering mounts. With `changes`,
        caches and installed software are recorded there and skipped."""
        pending, count, mounts = [""], 0, None
        while pending:
            directory = pending.pop()
            path = os.path.join(self._root, directory)
            try:
                names = sorted(
                    name for name in os.listdir(path) if directory or not is_runner_file(name)
                )
                listed = [(name, os.lstat(os.path.join(path, name))) for name in names]
                if (count := count + len(names)) > MAX_FILES:
                    cause = f"the job made over {MAX_FILES:,} files; pack them in an archive"
                    raise OSError(errno.E2BIG, cause, path)
            except OSError as error:
                if changes is None or not directory:
                    raise
                changes.problems.append(error)
                continue
            skipped = software.installed(path, names, is_top=not directory) if changes else set()
            for entry, status in listed:
                name = posixpath.join(directory, entry)
                if name in self._never:
                    continue
                is_directory = stat.S_ISDIR(status.st_mode) and not directories.is_link(status)
                if is_directory and mounts is None:
                    mounts = directories.mounts_below(self._root)
                if entry in skipped or name in (mounts or ()):
                    if changes and name not in self._stamps:
                        changes.left_out.add(name)
                    continue
                yield os.path.join(path, entry), name, status
                pending += [name] if is_directory else []

    def _copy_links(self, links: list[Found], changes: Changes) -> None:
        """Send each link back as a copy of the file, or of the results in the directory, to which
        it points. A link out of the job's directory is left out: it would mean nothing on another
        machine."""
        root = os.path.realpath(self._root)
        to_directories: dict[str, list[str]] = {}
        for path, name, _ in links:
            target = os.path.realpath(path)
            inner = target.removeprefix(root + os.sep).replace(os.sep, "/")
            if not is_inside(target, root) or target == root or not os.path.exists(target):
                changes.left_out.add(name)
            elif os.path.isfile(target):
                changes.results.append((path, name, os.stat(path)))
            elif inner in self._stamps or not _is_left_out(inner, changes):
                to_directories.setdefault(inner, []).append(name)
            elif not software.LAYOUT.isdisjoint(inner.split("/")):
                changes.left_out.add(name)
            else:  # The link shows that the job has put results in a cache or in TMPDIR.
                try:
                    changes.results += walk(path, name, within=root)
                except OSError as error:
                    changes.problems.append(error)
        changes.results += [
            (path, link + name.removeprefix(above), status)
            for path, name, status in (changes.results if to_directories else ())
            for above in parents(name)
            for link in to_directories.get(above, ())
        ]

    def _leave_out_unpacked(self, changes: Changes) -> None:
        """Remove from the results the software that the job unpacked from an archive."""
        inputs = {known[1:] for known in self._stamps.values()}
        dated = [
            (path, name, status)
            for path, name, status in changes.results
            if status.st_mtime_ns < self._began
            and name not in self._restored
            and stamp(status)[1:] not in inputs  # It is no input that was copied or moved.
        ]
        if dated:
            had_archive = any(map(software.ARCHIVE_NAME.fullmatch, self._stamps))
            roots = software.unpacked(dated, had_archive=had_archive)
            changes.results = [found for found in changes.results if found[1] not in roots]
            changes.left_out.update(roots.values())


def _is_left_out(name: str, changes: Changes) -> bool:
    return is_runner_file(name.partition("/")[0]) or not changes.left_out.isdisjoint(
        (*parents(name), name)
    )


def _drop_emptied_directories(changes: Changes) -> None:
    """Remove from the results each directory that contains only files that were left out."""
    if not changes.left_out:
        return
    names = {name for _, name, _ in changes.results}
    holding_left_out = {above for name in changes.left_out for above in (name, *parents(name))}
    needed = {above for name in names - holding_left_out for above in parents(name)}
    emptied = (holding_left_out - needed) & names
    changes.results = [found for found in changes.results if found[1] not in emptied]
    changes.left_out = {
        next((above for above in parents(name) if above in emptied), name)
        for name in changes.left_out
    }


def stamp(status: os.stat_result) -> Stamp:
    """The values by which a change to a file is detected."""
    return status.st_ino, status.st_size, status.st_mtime_ns
