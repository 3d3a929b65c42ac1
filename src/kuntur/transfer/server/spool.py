"""The courier's store: results that wait to be published, checkpoints and spooled inputs.

    spool/incoming/*              uploads under way
    spool/staged/RUN/             `parcel`, and each file under its index in that
    spool/jobs/JOB/RUN.NUMBER/    a checkpoint
    spool/jobs/JOB/results.RUN/   what was staged for a job that was submitted with -spool
    spool/jobs/CLUSTER.-1/        such a cluster's inputs, each under a digest of its path
    spool/owners.db               which job wrote each recent output

A directory gets its name by a rename, once all that is in it is synced.
"""

import contextlib
import errno
import glob
import hashlib
import os
import re
import shutil
import stat
import tempfile
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import structs

from kuntur.host.home import Home
from kuntur.model.codes import Hold
from kuntur.model.runs import Fault
from kuntur.transfer.files import disk
from kuntur.transfer.files.walk import walk
from kuntur.transfer.protocol.messages import (
    DIRECTORY,
    LOST_RESULTS_FIX,
    Parcel,
    Spooled,
    TransferError,
    decode,
    encode,
)
from kuntur.transfer.server import delivery
from kuntur.transfer.server.owners import Owners
from kuntur.transfer.server.quota import UNDELIVERED, Quota

DISCARDS_REMEMBERED = 1000
LARGE_PARCEL_BYTES = 16 << 20
INPUTS = "inputs"  # In place of a checkpoint's name, for a cluster's inputs from another host.
INDEX = "index"  # Among a cluster's inputs: the digests of all that were copied.

_JOB = re.compile(r"\d+\.-?\d+")
_NUMBERS = re.compile(r"(\d+)\.(\d+)")


class Spool:
    """One user's spool directory."""

    def __init__(self, home: Home) -> None:
        self._incoming, self._staged, self._jobs = directories = [
            home.path("spool", name) for name in ("incoming", "staged", "jobs")
        ]
        self.owners = Owners(home.path("spool", "owners.db"))
        self.quota = Quota(home)
        self._retrieving: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._discarded: deque[int] = deque(maxlen=DISCARDS_REMEMBERED)
        shutil.rmtree(self._incoming, ignore_errors=True)
        for directory in directories:
            os.makedirs(directory, mode=0o700, exist_ok=True)

    def checkpoint(self, job: str, name: str) -> str:
        """The directory of a job's checkpoint."""
        if not _NUMBERS.fullmatch(name):
            reason = f"{name!r} is not a checkpoint of job {job}"
            raise TransferError(Hold.TRANSFER_INPUT_ERROR, errno.EINVAL, reason)
        return os.path.join(self._job(job), name)

    def to_resume(self, job: str, name: str) -> str:
        """The directory of the checkpoint to resume from. It is a newer one than `name` if the
        store was restored from a backup, and `name` has been deleted."""
        directory = self.checkpoint(job, name)
        if os.path.exists(directory):
            return directory
        kept = glob.glob("*.*", root_dir=self._job(job))
        return self.checkpoint(job, max([name, *kept], key=_age))

    def directories(self, job: str) -> tuple[str, str]:
        """The job's directory in the spool, and the directory of its cluster's inputs."""
        return self._job(job), self._job(f"{job.partition('.')[0]}.-1")

    def store(self, parcel: Parcel, read: Callable[[int], bytes]) -> None:
        """Store a parcel whose contents come from `read`. If it is stored already, that copy
        stays."""
        for output in parcel.outputs:
            anchored = parcel.checkpoint or output.base.startswith("/")
            if not anchored or output.name.startswith("/") or ".." in output.name.split("/"):
                reason = f"The output {output.name} would leave the job's directory"
                raise TransferError(Hold.TRANSFER_OUTPUT_ERROR, errno.EPERM, reason)
        space: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        if parcel.checkpoint == INPUTS:
            shutil.rmtree(final := self._job(parcel.job), ignore_errors=True)
            space = self.quota.adding(_size(parcel), Hold.SPOOLING_INPUT)
        elif parcel.checkpoint:
            final = self.checkpoint(parcel.job, parcel.checkpoint)
            older = self._make_job(parcel.job)
            space = self.quota.adding(_size(parcel), Hold.FAILED_TO_CHECKPOINT, older)
        else:
            final = self._run(parcel.run)
        with space:
            _check_free_space(parcel, self._incoming)
            self._fill(final, lambda partial: _receive(parcel, read, partial))
        if not parcel.checkpoint and parcel.run in self._discarded:  # While it was on its way.
            shutil.rmtree(final, ignore_errors=True)

    def publish(self, run: int) -> Fault | None:
        """Deliver a run's results or, if the job is spooled, put them aside for `retrieve`."""
        staged = self._run(run)
        try:
            parcel = _parcel_in(staged)
            if parcel and parcel.spooled:
                os.rename(staged, f"{self._make_job(parcel.job)}/results.{run}")
                disk.sync_directory(self._job(parcel.job))
                self.quota.add(_size(parcel))
                return None
            if (fault := _deliver(parcel, staged, self.owners)) and parcel:
                with contextlib.suppress(OSError):
                    Path(staged, UNDELIVERED).touch(exist_ok=False)
                    self.quota.add(_size(parcel))
            return fault
        except OSError as error:
            return delivery.undelivered("the results", error)

    def retrieve(self, job: str) -> list[str]:
        """Deliver a spooled job's results, and return what its owner should know of them. An
        empty parcel stays, to show that none was lost."""
        notes = []
        with self._retrieving[job]:
            for staged, parcel in self.waiting(job).parcels:
                if parcel.outputs:
                    if fault := self._retrieve_one(parcel, staged):
                        raise TransferError(
                            Hold(fault.code), fault.subcode, fault.reason, fault.fix
                        )
                    notes += self.owners.notes(parcel.run)
        return notes

    def _retrieve_one(self, parcel: Parcel, staged: str) -> Fault | None:
        try:
            fault = _check_whole(parcel, staged)
            if fault := fault or delivery.deliver(parcel, staged, self.owners):
                return fault
            Path(staged, "empty").write_bytes(encode(structs.replace(parcel, outputs=[])))
            disk.sync_files({f"{staged}/empty"})
            os.replace(f"{staged}/empty", f"{staged}/parcel")
        except OSError as error:
            return delivery.undelivered("the results", error)
        return None

    def waiting(self, job: str) -> Spooled:
        """The results of a spooled job, oldest first."""
        parcels = [(path, parcel) for path in self._results(job) if (parcel := _parcel_in(path))]
        return Spooled(self._job(job), parcels)

    def _results(self, job: str) -> list[str]:
        directory = self._job(job)
        runs = (
            name.removeprefix("results.") for name in glob.glob("results.*", root_dir=directory)
        )
        return [f"{directory}/results.{run}" for run in sorted(runs, key=int)]

    def keep_inputs(self, cluster: int, paths: list[str]) -> None:
        """Copy what a cluster's jobs will read, in place of any earlier copies."""
        final = self._job(f"{cluster}.-1")
        shutil.rmtree(final, ignore_errors=True)
        if paths:
            found = (status for top in paths for _, _, status in walk(top, digest(top)))
            size = sum(one.st_size for one in found if not stat.S_ISDIR(one.st_mode))
            with self.quota.adding(size, Hold.SPOOLING_INPUT):
                self._fill(final, lambda partial: _copy_inputs(paths, partial))

    def input(self, job: str, path: str) -> str:
        """The path of an input's spooled copy. An input added after the submit is read in place."""
        directory, name = self.directories(job)[1], digest(path)
        if os.path.exists(copy := os.path.join(directory, name)):
            return copy
        with contextlib.suppress(OSError):
            if name not in Path(directory, INDEX).read_text():
                return path
        reason = (
            f"The spooled copy of the input {path} is gone from {directory}. Submit the job again"
        )
        raise TransferError(Hold.TRANSFER_INPUT_ERROR, errno.ENOENT, reason)

    def discard(self, run: int) -> None:
        """Delete a run's staged results, also if they are still arriving."""
        self._discarded.append(run)
        shutil.rmtree(self._run(run), ignore_errors=True)

    def clear(self, job: str, keep: str) -> None:
        """Delete the job's checkpoints that are older than `keep` or, without `keep`, all of its
        files. A newer checkpoint stays, since the manager has not heard of it yet."""
        directory = os.path.join(self._jobs, job)
        with contextlib.suppress(OSError):
            for name in os.listdir(directory):
                if _NUMBERS.fullmatch(name) and _age(name) < _age(keep):
                    shutil.rmtree(os.path.join(directory, name), ignore_errors=True)
        if not keep:
            shutil.rmtree(directory, ignore_errors=True)
            self._retrieving.pop(job, None)

    def _fill(self, final: str, write: Callable[[str], set[str]]) -> None:
        """Create the directory `final` atomically. `write` fills a temporary one, and returns the
        files and directories to sync."""
        partial = tempfile.mkdtemp(dir=self._incoming)
        try:
            disk.sync_files(write(partial))
            os.rename(partial, final)
        except (OSError, ValueError) as error:
            shutil.rmtree(partial, ignore_errors=True)
            if getattr(error, "errno", None) != errno.ENOTEMPTY:
                raise
        disk.sync_directory(os.path.dirname(final))

    def _job(self, job: str) -> str:
        if not _JOB.fullmatch(job):
            raise TransferError(Hold.TRANSFER_INPUT_ERROR, errno.EINVAL, f"{job!r} is not a job id")
        return os.path.join(self._jobs, job)

    def _make_job(self, job: str) -> str:
        os.makedirs(self._job(job), exist_ok=True)
        disk.sync_directory(self._jobs)
        return self._job(job)

    def _run(self, run: int) -> str:
        return f"{self._staged}/{run}"


def _size(parcel: Parcel) -> int:
    return sum(max(output.size, 0) for output in parcel.outputs)


def _check_free_space(parcel: Parcel, directory: str) -> None:
    """Refuse a large parcel that cannot fit, before it has filled the disk for all users."""
    size = sum(max(output.size, 0) for output in parcel.outputs if not output.shared)
    if size > LARGE_PARCEL_BYTES:
        usage = shutil.disk_usage(directory)
        if usage.total and size > usage.free:  # Some file systems report no size.
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _age(checkpoint: str) -> tuple[int, ...]:
    """A key that sorts the names of checkpoints from oldest to newest."""
    found = _NUMBERS.fullmatch(checkpoint)
    return tuple(map(int, found.groups())) if found else ()


def _parcel_in(staged: str) -> Parcel | None:
    """The parcel in a staged directory. None if all of it has been delivered."""
    try:
        with open(f"{staged}/parcel", "rb") as file:
            return decode(file.read(), Parcel)
    except FileNotFoundError:
        return None


def _deliver(parcel: Parcel | None, staged: str, owners: Owners) -> Fault | None:
    if parcel and (fault := delivery.deliver(parcel, staged, owners)):
        return fault
    for name in ("parcel", UNDELIVERED):
        with contextlib.suppress(OSError):
            os.unlink(f"{staged}/{name}")
    with contextlib.suppress(OSError):
        os.rmdir(staged)
    return None


def digest(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:32]


def write_index(paths: Iterable[str], directory: str) -> str:
    """Write the list of a cluster's inputs, by which a lost copy is noticed. Returns its path."""
    index = Path(directory, INDEX)
    index.write_text("".join(f"{digest(path)}\n" for path in paths))
    return str(index)


def _check_whole(parcel: Parcel, staged: str) -> Fault | None:
    """Find a lost file before the first delivery. After that, a missing file was delivered."""
    if not (begun := Path(staged, "begun")).exists():
        for index, output in enumerate(parcel.outputs):
            if output.size != DIRECTORY and not os.path.lexists(f"{staged}/{index}"):
                name = os.path.join(output.base, output.name).rstrip("/")
                reason = f"The result {name} is gone from {staged}"
                code = Hold.TRANSFER_OUTPUT_ERROR
                return TransferError(code, errno.ENOENT, reason, LOST_RESULTS_FIX).fault
        begun.touch()
    return None


def _copy_inputs(paths: list[str], directory: str) -> set[str]:
    written = {directory, write_index(paths, directory)}
    for top in paths:
        for path, name, status in walk(top, digest(top)):
            written.add(copy := os.path.join(directory, name))
            if stat.S_ISDIR(status.st_mode):
                os.mkdir(copy)
            else:
                shutil.copyfile(path, copy)
                os.chmod(copy, status.st_mode & 0o777 | 0o400)
                os.utime(copy, ns=(status.st_mtime_ns, status.st_mtime_ns))
    return written


def _link(source: str, path: str) -> None:
    try:
        os.link(source, path)
    except OSError:  # Not every file system has links, and none crosses a mount.
        shutil.copy(source, path)


def _receive(parcel: Parcel, read: Callable[[int], bytes], directory: str) -> set[str]:
    """Write a parcel's files to `directory`, and return the paths to sync."""
    written = {directory}
    for index, output in enumerate(parcel.outputs):
        path = os.path.join(directory, output.name if parcel.checkpoint else str(index))
        if parcel.checkpoint:
            os.makedirs(path if output.size == DIRECTORY else os.path.dirname(path), exist_ok=True)
            written.update((path, os.path.dirname(path)))
        if output.shared:
            _link(output.shared, path)
            written.add(path)
        elif output.size != DIRECTORY:
            with open(path, "wb") as file:
                if not disk.copy_bytes(read, file.write, output.size):
                    raise ConnectionAbortedError
                os.fchmod(file.fileno(), output.mode & 0o777 | 0o400)
            written.add(path)
    if not parcel.checkpoint:
        with open(f"{directory}/parcel", "wb") as file:
            file.write(encode(parcel))
        written.add(file.name)
    return written
