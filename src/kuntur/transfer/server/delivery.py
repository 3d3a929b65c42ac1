"""Moves staged results from the spool to their destinations. Any step may be repeated."""

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from kuntur.model.codes import Hold
from kuntur.model.file_names import beside
from kuntur.model.runs import Fault
from kuntur.transfer.files import disk
from kuntur.transfer.files.walk import is_inside
from kuntur.transfer.protocol.messages import DIRECTORY, Output, Parcel, TransferError
from kuntur.transfer.server.collisions import OutputPlacer, Verdict, locked
from kuntur.transfer.server.owners import Owners


def deliver(parcel: Parcel, staged: str, owners: Owners | None = None) -> Fault | None:
    """Deliver as many files as possible, and return the first failure. A file that is no longer in
    `staged` has been delivered. Notes for the user are saved in `owners`."""
    return _Delivery(parcel, owners or Owners()).deliver(staged)


def undelivered(target: str, error: Exception) -> Fault:
    return TransferError.of(Hold.TRANSFER_OUTPUT_ERROR, f"Cannot deliver {target}", error).fault


@dataclass
class _Move:
    """A rename that is ready to be made."""

    output: Output
    source: str  # On the target's file system.
    target: str


class _Delivery:
    """The delivery of one parcel: prepare each file, choose the names under a lock, then rename."""

    def __init__(self, parcel: Parcel, owners: Owners) -> None:
        self._parcel = parcel
        self._placer = OutputPlacer(parcel, owners)
        self._fault: Fault | None = None
        self._changed: set[str] = set()
        self._copies: dict[str, str] = {}  # Of staged files, made next to their targets.
        self._delivered: list[str] = []  # Staged files that were copied.
        self._directories: dict[str, os.stat_result] = {}
        self._real_paths: dict[str, str] = {}

    def deliver(self, staged: str) -> Fault | None:
        """Move the staged outputs into place, and return a fault if any could not be moved."""
        prepared, placed = [], []
        for index, output in enumerate(self._parcel.outputs):
            with self._attempt(output):
                prepared += self._prepare(f"{staged}/{index}", output)
        with locked(os.path.dirname(move.target) for move in prepared):
            for move in prepared:
                with self._attempt(move.output):
                    move.target = self._placer.place(move.target, move.output, move.source)
                    placed.append(move)
            self._placer.commit(self._placer.notes())
            self._sync(self._placer.changed_directories)  # Old versions are safe before they go.
            for move in placed:
                with self._attempt(move.output):
                    self._move(move)
        for copy in self._copies:
            with contextlib.suppress(OSError):
                os.unlink(copy)
        if self._sync(self._changed):
            for source in self._delivered:
                os.unlink(source)
        return self._fault

    @contextlib.contextmanager
    def _attempt(self, output: Output) -> Iterator[None]:
        """Record an error as the delivery's fault, and continue with the next file."""
        try:
            yield
        except (OSError, ValueError) as error:
            path = os.path.join(output.base, output.name).rstrip("/")
            self._fault = self._fault or undelivered(path, error)

    def _sync(self, directories: set[str]) -> bool:
        try:
            for directory in directories:
                disk.sync_directory(directory)
        except OSError as error:
            self._fault = self._fault or undelivered("the results", error)
            return False
        return True

    def _prepare(self, source: str, output: Output) -> list[_Move]:
        """Do all that may take long, so that only a rename is left."""
        if output.size != DIRECTORY and not os.path.exists(source):
            # An earlier courier moved it, and may have died before the sync.
            directory = os.path.dirname(os.path.join(output.base, output.name).rstrip("/"))
            self._changed.update([directory] if os.path.isdir(directory) else [])
            return []
        target = self._resolve(output)
        if output.size == DIRECTORY:
            self._make_directory(target, output.mode & 0o777 | 0o700)
            return []
        if disk.is_special(target):
            disk.write_through(source, target)
            self._delivered.append(source)
            return []
        above = self._make_directory(os.path.dirname(target))
        if above.st_dev != os.stat(source).st_dev:
            source = self._copy(source, target)
        elif above.st_mode & stat.S_ISGID:  # A file that was made there would have its group.
            with contextlib.suppress(PermissionError):
                shutil.chown(source, group=above.st_gid)
        return [_Move(output, source, target)]

    def _copy(self, source: str, target: str) -> str:
        """Copy a file next to its target. A repeat overwrites the copy that a crash left."""
        name = f".kuntur-{self._parcel.run}.{os.path.basename(source)}"
        self._copies[copy := os.path.join(os.path.dirname(target), name)] = source
        disk.copy_synced(source, copy)
        return copy

    def _move(self, move: _Move) -> None:
        if not move.target:
            self._delivered.append(self._copies.get(move.source, move.source))
            return
        self._changed.add(os.path.dirname(move.target))
        try:
            os.replace(move.source, move.target)
        except OSError as error:
            if error.errno != errno.EXDEV:  # One file system may be mounted twice.
                raise
            move.source = self._copy(move.source, move.target)
            os.replace(move.source, move.target)
        if move.source in self._copies:
            self._delivered.append(self._copies.pop(move.source))

    def _make_directory(self, directory: str, mode: int = 0) -> os.stat_result:
        if directory not in self._directories:
            if not os.path.isdir(directory):
                self._make_directory(parent := os.path.dirname(directory))
                os.makedirs(directory, mode or 0o777, exist_ok=True)
                with contextlib.suppress(PermissionError):  # Not every file system has modes.
                    if mode:  # The job's umask counts, not the courier's.
                        os.chmod(directory, mode | os.stat(directory).st_mode & stat.S_ISGID)
                self._changed.add(parent)
                self._placer.take(directory, 0)
            self._directories[directory] = os.stat(directory)
        return self._directories[directory]

    def _resolve(self, output: Output) -> str:
        """The real path of an output. The user's links are followed, but a name that the job chose
        must stay below the base."""
        if not output.name:
            return self._real(output.base)
        base = self._real(output.base)
        target = self._real(os.path.join(base, output.name))
        if is_inside(target, base):
            return target
        parts = output.name.split("/")
        for depth in range(1, len(parts) + 1):
            link = os.path.join(base, *parts[:depth])
            if os.path.isdir(link) and not is_inside(self._real(link), base):
                instead = beside(link, self._parcel.label)
                if is_inside(inner := self._real(os.path.join(instead, *parts[depth:])), base):
                    self._placer.note(Verdict.AVOID_LINK, link, instead)
                    return inner
        raise OSError(errno.EPERM, f"a link leads out of {output.base}, to {target}")

    def _real(self, path: str) -> str:
        """Like `realpath`, but it resolves each directory only once."""
        directory, name = os.path.split(path)
        if name in ("", ".", "..") or os.path.islink(path):
            return os.path.realpath(path)
        if directory not in self._real_paths:
            self._real_paths[directory] = os.path.realpath(directory)
        return os.path.join(self._real_paths[directory], name)
