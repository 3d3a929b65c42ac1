"""The courier's store: results that wait to be published, and checkpoints.

    spool/incoming/*              uploads under way
    spool/staged/RUN/             `parcel`, and each file under its index in that
    spool/jobs/JOB/RUN.NUMBER/    a checkpoint
    spool/jobs/JOB/kept.RUN       marks results that could not be delivered

A folder gets its name by a rename, once all that is in it is synced.
"""

import contextlib
import errno
import os
import re
import shutil
import tempfile
from collections.abc import Callable

from kuntur.host.home import Home
from kuntur.model.codes import Hold
from kuntur.model.runs import Fault
from kuntur.transfer import disk
from kuntur.transfer.walk import is_inside
from kuntur.transfer.wire import FOLDER, Output, Parcel, TransferError, decode, encode

_NUMBERS = re.compile(r"(\d+)\.(\d+)")


class Spool:
    def __init__(self, home: Home) -> None:
        self._incoming, self._staged, self._jobs = folders = [
            home.path("spool", name) for name in ("incoming", "staged", "jobs")
        ]
        shutil.rmtree(self._incoming, ignore_errors=True)
        for folder in folders:
            os.makedirs(folder, mode=0o700, exist_ok=True)

    def checkpoint(self, job: str, name: str) -> str:
        if not (_NUMBERS.fullmatch(job) and _NUMBERS.fullmatch(name)):
            reason = f"{name!r} names no checkpoint of job {job}"
            raise TransferError(Hold.TRANSFER_INPUT_ERROR, errno.EINVAL, reason)
        return os.path.join(self._jobs, job, name)

    def store(self, parcel: Parcel, read: Callable[[int], bytes]) -> None:
        """Take a parcel's contents from `read`. If it is here already, that copy stands."""
        for output in parcel.outputs:
            anchored = parcel.checkpoint or output.base.startswith("/")
            if not anchored or output.name.startswith("/") or ".." in output.name.split("/"):
                reason = f"The output {output.name} would leave the job's folder"
                raise TransferError(Hold.TRANSFER_OUTPUT_ERROR, errno.EPERM, reason)
        if parcel.checkpoint:
            final = self.checkpoint(parcel.job, parcel.checkpoint)
            os.makedirs(os.path.dirname(final), exist_ok=True)
            disk.sync_folder(self._jobs)
        else:
            final = self._run(parcel.run)
        partial = tempfile.mkdtemp(dir=self._incoming)
        try:
            disk.sync_files(_receive(parcel, read, partial))
            os.rename(partial, final)
        except OSError as error:
            shutil.rmtree(partial, ignore_errors=True)
            if error.errno != errno.ENOTEMPTY:
                raise
        disk.sync_folder(os.path.dirname(final))

    def publish(self, run: int) -> Fault | None:
        """Deliver all that can be. A file that is no longer staged has been delivered."""
        staged = self._run(run)
        try:
            with open(f"{staged}/parcel", "rb") as file:
                parcel = decode(file.read(), Parcel)
        except FileNotFoundError:
            return None
        except OSError as error:
            return _undelivered("the results", error, staged)
        fault, delivery = None, _Delivery(run)
        for index, output in enumerate(parcel.outputs):
            try:
                delivery.place(f"{staged}/{index}", output)
            except (OSError, ValueError) as error:
                target = os.path.join(output.base, output.name).rstrip("/")
                fault = fault or _undelivered(target, error, staged)
        try:
            delivery.finish()
        except OSError as error:
            fault = fault or _undelivered("the results", error, staged)
        with contextlib.suppress(OSError):
            if fault is None:
                os.unlink(f"{staged}/parcel")
                os.rmdir(staged)
            elif _NUMBERS.fullmatch(parcel.job):
                marker = os.path.join(self._jobs, parcel.job, f"kept.{run}")
                os.close(disk.open_making_folder(marker, os.O_CREAT))
        return fault

    def discard(self, run: int) -> None:
        shutil.rmtree(self._run(run), ignore_errors=True)

    def clear(self, job: str, keep: str) -> None:
        """A checkpoint newer than `keep` stays too: news of it is on its way to the manager."""
        folder = os.path.join(self._jobs, job)
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                if name.startswith("kept.") and not keep:
                    self.discard(int(name.removeprefix("kept.")))
                elif _NUMBERS.fullmatch(name) and _age(name) < _age(keep):
                    shutil.rmtree(os.path.join(folder, name), ignore_errors=True)
        if not keep:
            shutil.rmtree(folder, ignore_errors=True)

    def _run(self, run: int) -> str:
        return f"{self._staged}/{run}"


def _age(checkpoint: str) -> tuple[int, ...]:
    found = _NUMBERS.fullmatch(checkpoint)
    return tuple(map(int, found.groups())) if found else ()


def _receive(parcel: Parcel, read: Callable[[int], bytes], folder: str) -> set[str]:
    """Returns the files and folders to be synced."""
    written = {folder}
    for index, output in enumerate(parcel.outputs):
        path = os.path.join(folder, output.name if parcel.checkpoint else str(index))
        if parcel.checkpoint:
            os.makedirs(path if output.size == FOLDER else os.path.dirname(path), exist_ok=True)
            written.update((path, os.path.dirname(path)))
        if output.size != FOLDER:
            with open(path, "wb") as file:
                if not disk.copy_bytes(read, file.write, output.size):
                    raise ConnectionAbortedError
                os.fchmod(file.fileno(), output.mode & 0o777 | 0o400)
            written.add(path)
    if not parcel.checkpoint:
        with open(f"{folder}/parcel", "wb") as file:
            file.write(encode(parcel))
        written.add(file.name)
    return written


def _undelivered(target: str, error: Exception, staged: str) -> Fault:
    fault = TransferError.of(Hold.TRANSFER_OUTPUT_ERROR, f"Cannot deliver {target}", error).fault
    fault.reason += f". The results are kept in {staged}: mend that, then use condor_release"
    return fault


class _Delivery:
    def __init__(self, run: int) -> None:
        self._run = run
        self._changed: set[str] = set()
        self._copied: list[str] = []

    def place(self, source: str, output: Output) -> None:
        if output.size != FOLDER and not os.path.exists(source):
            # An earlier courier moved it, and may have died before the sync.
            folder = os.path.dirname(os.path.join(output.base, output.name).rstrip("/"))
            self._changed.update([folder] if os.path.isdir(folder) else [])
            return
        target = _resolve(output)
        self._make_folder(target if output.size == FOLDER else os.path.dirname(target))
        if output.size == FOLDER:
            return
        if not disk.is_special(target):
            self._changed.add(os.path.dirname(target))
            try:
                os.rename(source, target)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
            else:
                return
        disk.copy_whole(source, target, f"{self._run}.{os.path.basename(source)}")
        self._copied.append(source)

    def finish(self) -> None:
        for folder in self._changed:
            disk.sync_folder(folder)
        for source in self._copied:
            os.unlink(source)

    def _make_folder(self, folder: str) -> None:
        if folder not in self._changed and not os.path.isdir(folder):
            self._make_folder(parent := os.path.dirname(folder))
            os.makedirs(folder, exist_ok=True)
            self._changed.add(parent)


def _resolve(output: Output) -> str:
    """The user's links are followed, but a name that the job chose must stay below the base."""
    path = os.path.join(output.base, output.name) if output.name else output.base
    if "/" not in output.name and not os.path.islink(path):
        return path
    target = os.path.realpath(path)
    if not is_inside(target, os.path.realpath(output.base)):
        raise OSError(errno.EPERM, f"a link leads out of {output.base}, to {target}")
    return target
