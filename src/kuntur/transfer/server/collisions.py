"""Decides what happens when an output's name is taken, so that neither file is lost.

| The file that is there                    | What happens                                      |
| Is another job's, of the same batch, or   | The output goes beside it, with the job's id in   |
| was written after this job was submitted  | its name.                                         |
| Is what an earlier run of the job printed | It is renamed to NAME.runN.                       |
| Is any other                              | It is replaced. Unless the submit file names the  |
|                                           | output, a copy stays below kuntur-replaced/.      |
"""

import contextlib
import enum
import os
import shutil
import stat
import threading
import weakref
from collections.abc import Iterable, Iterator
from itertools import count

from kuntur.model.file_names import REPLACED_DIRECTORY, beside, lock_file, printable, scheme_of
from kuntur.transfer.files import disk
from kuntur.transfer.protocol.messages import Claimed, Output, Parcel
from kuntur.transfer.server.owners import Owner, Owners


class Verdict(enum.Enum):
    """What to do with an output and the file that has its name. A value is a note for the user."""

    REPLACE = ""
    SHARE = "share"  # The file is the same as the output, and remains another job's.
    GO_BESIDE = "{old} was written by another job or after the submit, so this job's is {new}."
    KEEP_OLD = "The job replaced {old}. The old version is {new}."
    KEEP_EARLIER_RUN = "What an earlier run printed to {old} is now in {new}."
    AVOID_LINK = "{old} is a link out of the job's directory, so the job's files are in {new}."


class OutputPlacer:
    """Finds the place of each of one run's outputs. The caller holds `locked` for their
    directories until the files are there, so that one job gets all the names or none."""

    def __init__(self, parcel: Parcel, owners: Owners) -> None:
        self._parcel = parcel
        self._origin = parcel.origin
        self._owners = owners
        self._taken: dict[str, Owner] = {}
        self._noted: dict[Verdict, dict[str, str]] = {}
        self.changed_directories: set[str] = set()

    def place(self, target: str, output: Output, source: str) -> str:
        """Choose an output's path, and back up the file there if necessary.

        Returns the path that `source` may replace, or nothing for an empty stream whose name is
        taken. With no source, the job will write to that path itself.
        """
        verdict = self._judge(target, output, source)
        if verdict is Verdict.GO_BESIDE and source and output.is_stream and not output.size:
            return ""
        if verdict is Verdict.GO_BESIDE:
            self._renew(target)
            wanted, target = target, beside(target, self._parcel.label)
            self.note(verdict, wanted, target)
            verdict = self._judge(target, output, source)
        if verdict in (Verdict.KEEP_OLD, Verdict.GO_BESIDE) and os.path.exists(target):
            self._back_up(Verdict.KEEP_OLD, target, self._old_versions(target, output), source)
        elif verdict is Verdict.KEEP_EARLIER_RUN:
            runs = (f"{target}.run{number}" for number in count(max(1, self._origin.runs)))
            self._back_up(verdict, target, runs, source)
        self.take(target, os.stat(source).st_mtime_ns if source else 0, verdict)
        return target

    def place_at_url(self, url: str) -> str:
        """Choose an output's URL. Only the record of owners shows who has written to a URL."""
        owner = self._owners.of(url)
        if owner and owner.batch == self._origin.batch and owner.member != self._origin.member:
            self._renew(url)
            address, mark, query = url.partition("?")
            url = beside(address, self._parcel.label) + mark + query
            old, new = (one.rpartition("/")[2] for one in (address, url.partition("?")[0]))
            self.note(Verdict.GO_BESIDE, f"At its URL, {old}", new)
        self.take(url, 0)
        return url

    def take(self, path: str, modified: int, verdict: Verdict = Verdict.REPLACE) -> None:
        """Record the run as the file's owner. No member of the batch may replace a shared file."""
        parcel = self._parcel
        member = "" if verdict is Verdict.SHARE else self._origin.member
        owner = Owner(
            self._origin.batch, member, parcel.job, parcel.run, modified, parcel.succeeded
        )
        self._taken[path] = owner

    def note(self, verdict: Verdict, old: str, new: str) -> None:
        self._noted.setdefault(verdict, {})[old] = new

    def notes(self, *verdicts: Verdict) -> list[str]:
        """One sentence for each kind of verdict, however many files it applied to."""
        notes = []
        for verdict in filter(self._noted.get, verdicts or Verdict):
            (old, new), *others = self._noted[verdict].items()
            more = f" The same holds for {len(others):,} more." if others else ""
            notes.append(verdict.value.format(old=printable(old), new=printable(new)) + more)
        return notes

    def commit(self, notes: list[str]) -> None:
        """Save the new owners, and the notes for the user."""
        self._owners.record(self._taken, self._parcel.run, notes)

    def _judge(self, target: str, output: Output, source: str) -> Verdict:
        """Apply the table at the top of this module to one output."""
        if os.path.exists(lock_file(*os.path.split(target))):
            return Verdict.GO_BESIDE  # Another job is writing it in place.
        try:
            old = os.stat(target)
        except FileNotFoundError:
            return Verdict.REPLACE
        if not stat.S_ISREG(old.st_mode):
            return Verdict.REPLACE
        origin, owner = self._origin, self._owners.of(target)
        if owner and owner.modified not in (0, old.st_mtime_ns):
            owner = None  # Something else has written to it since.
        is_newer = 0 < origin.submitted < old.st_mtime
        is_own = self._is_own(owner, is_newer=is_newer)
        is_being_written = bool(owner and not owner.modified and not is_own)
        is_others = self._is_others(owner, is_newer=is_newer) and not is_own
        if is_others and is_being_written:
            return Verdict.GO_BESIDE
        if not old.st_size and (output.is_stream or not (owner and is_others)):
            return Verdict.REPLACE
        if source and output.size == old.st_size and _starts_with(source, target):
            return Verdict.SHARE if is_others else Verdict.REPLACE
        if is_others and output.input_time != old.st_mtime_ns:
            return Verdict.GO_BESIDE
        is_own = is_own or (origin.is_rerun and not owner)
        if output.is_stream and is_own and not output.input_time:
            is_this_run = owner and owner.run == self._parcel.run
            continues = source and _starts_with(source, target)  # As it does from a checkpoint.
            is_kept = origin.keeps_printed and not is_this_run and not continues
            return Verdict.KEEP_EARLIER_RUN if is_kept else Verdict.REPLACE
        return Verdict.REPLACE if self._may_discard(output, old, owner) else Verdict.KEEP_OLD

    def _is_own(self, owner: Owner | None, *, is_newer: bool) -> bool:
        """Whether an earlier run of this job, or an earlier try of its DAG node, wrote the file.
        A run that worked in place has left no record."""
        origin = self._origin
        if owner is None:
            return is_newer and origin.ran_in_place
        is_same = (owner.batch, owner.member) == (origin.batch, origin.member)
        return is_same and (owner.job == self._parcel.job or not is_newer)

    def _is_others(self, owner: Owner | None, *, is_newer: bool) -> bool:
        """Whether the file belongs to another job. A job of another batch that failed or was
        removed has no right to the name."""
        if owner is None:
            return is_newer
        return owner.batch == self._origin.batch or (is_newer and owner.succeeded)

    def _may_discard(self, output: Output, old: os.stat_result, owner: Owner | None) -> bool:
        """Whether the old file needs no backup. That is so only if the submit file names it, and it
        is older than the batch or is this job's."""
        origin = self._origin
        if output.name or not (self._parcel.finished or output.is_stream):
            return False
        if owner and owner.batch == origin.batch:
            return owner.job == self._parcel.job
        if owner and origin.is_dag_node and owner.member != origin.member:
            return False  # The DAG may have been run again from its rescue file.
        return not origin.batch_began or old.st_mtime < origin.batch_began

    def _renew(self, path: str) -> None:
        """Record a file's owner again, so that a name that jobs compete for does not expire."""
        if owner := self._owners.of(path):
            self._taken[path] = owner

    def _old_versions(self, target: str, output: Output) -> Iterator[str]:
        """The possible paths for a backup of `target`, in order of preference. They are at the top
        of the job's directory if possible, since programs read whole directories of results."""
        base = output.base if output.name else os.path.dirname(output.base)
        name = os.path.join(os.path.dirname(output.name), os.path.basename(target))
        top = self._origin.directory and os.path.realpath(self._origin.directory)
        path = os.path.join(os.path.realpath(base), name)
        if top and path.startswith(top + os.sep) and os.access(top, os.W_OK):
            base, name = top, os.path.relpath(path, top)
        for number in count(1):
            job = self._parcel.label + (f"-{number}" if number > 1 else "")
            yield os.path.join(base, REPLACED_DIRECTORY, job, name)

    def _back_up(self, verdict: Verdict, target: str, names: Iterable[str], source: str) -> None:
        """Give the file at `target` the first free one of `names`. If a `source` is to replace
        it, it also keeps its own name until then, so that a reader never misses it."""
        kept = next(
            one for one in names if not os.path.exists(one) or os.path.samefile(one, target)
        )
        directory = os.path.dirname(kept)
        while not os.path.isdir(directory):
            self.changed_directories.add(directory)
            directory = os.path.dirname(directory)
        self.changed_directories.add(directory)
        os.makedirs(os.path.dirname(kept), exist_ok=True)
        try:
            if not os.path.exists(kept):
                os.link(target, kept)
            if not source:
                os.unlink(target)
        except OSError:  # Not every file system has links, and none crosses a mount.
            shutil.move(target, kept)
        self.note(verdict, target, kept)


def claim(parcel: Parcel, owners: Owners) -> Claimed:
    """Reserve the names of streams that a run is about to write in place, or of its uploads."""
    placer, paths = OutputPlacer(parcel, owners), []
    targets = [
        one.base if scheme_of(one.base) else os.path.realpath(one.base) for one in parcel.outputs
    ]
    with locked(map(os.path.dirname, targets)):
        for target, output in zip(targets, parcel.outputs, strict=True):
            if scheme_of(target):
                paths.append(placer.place_at_url(target))
                continue
            path = target
            with contextlib.suppress(OSError):  # The run will meet the same error, and report it.
                if not disk.is_special(target):
                    path = placer.place(target, output, "")
                    os.close(disk.open_with_parents(path, os.O_WRONLY | os.O_CREAT, output.mode))
            paths.append(output.base if path == target else path)
        placer.commit([])
    kept = placer.notes(Verdict.KEEP_OLD, Verdict.KEEP_EARLIER_RUN)
    return Claimed(paths, kept, placer.notes(Verdict.GO_BESIDE))


_locks: "weakref.WeakValueDictionary[str, threading.Lock]" = weakref.WeakValueDictionary()
_locks_guard = threading.Lock()


@contextlib.contextmanager
def locked(directories: Iterable[str]) -> Iterator[None]:
    """Keep other deliveries out of these directories. One that hangs blocks no other directory."""
    with _locks_guard:
        locks = [_locks.setdefault(name, threading.Lock()) for name in sorted(set(directories))]
    with contextlib.ExitStack() as stack:
        for lock in locks:
            stack.enter_context(lock)
        yield


def _starts_with(path: str, start: str) -> bool:
    """Whether the file at `path` begins with all of the file at `start`."""
    try:
        with open(path, "rb") as whole, open(start, "rb") as part:
            while data := part.read(disk.CHUNK_BYTES):
                if whole.read(len(data)) != data:
                    return False
    except PermissionError:
        return False
    return True
