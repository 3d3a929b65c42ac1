"""Chooses the output files of a run, and the destination of each."""

import errno
import glob
import os
import posixpath
import re
import stat
from collections import Counter
from collections.abc import Collection, Iterable

from kuntur.host import system
from kuntur.model.file_names import NULL, scheme_of
from kuntur.transfer.client.courier_client import Outgoing
from kuntur.transfer.files.walk import Found, is_inside, walk
from kuntur.transfer.protocol.messages import DIRECTORY, Output
from kuntur.transfer.sandbox.changes import Baseline, is_runner_file
from kuntur.transfer.sandbox.spec import WILDCARD, Rules, remap_for
from kuntur.transfer.sandbox.streams import STDERR, STDOUT, Stream

NAMES_AT_URL = {STDOUT: "_condor_stdout", STDERR: "_condor_stderr"}
OUTSIDE = "it lies outside the job's directory"
BESIDE = ".from_job"  # Ends the name of an output whose own name is taken by another of its job's.
PARTIAL = ".partial"  # Ends the name of an incomplete output that would replace an input.
_ADDED = re.compile(rf"({re.escape(BESIDE)}(\.\d+)?)?({re.escape(PARTIAL)})?$")


class Outputs:
    """The outputs of a job that ran in a scratch directory. A file that cannot be sent is added to
    `problems`, and the others are still sent."""

    baseline: Baseline  # From `note_inputs` on.

    def __init__(self, rules: Rules, root: str) -> None:
        self.problems: list[OSError] = []
        self.left_out: set[str] = set()
        self.has_checkpoint = bool(rules.job.string("KunturCheckpoint"))
        self._rules = rules
        self.root = root

    def note_inputs(self, never: Collection[str]) -> None:
        """Record the directory before the job starts. `never` holds paths that are not results,
        changed or not."""
        self.baseline = Baseline(self.root, never)

    def results(self) -> list[Outgoing]:
        """The files in transfer_output_files or, without that list, all new and changed files."""
        rules = self._rules
        listed = rules.names("TransferOutput")
        if listed is None:
            return [
                outgoing(found, *rules.route(found[1], "", rules.remaps))
                for found in self.changed()
            ]
        files = []
        for entry in listed:
            for name in self._matches(entry):
                new_name = rules.transferred_name(name)
                files += [self._routed(found, name, entry) for found in self._walk(name, new_name)]
        return files

    def interrupted(self) -> list[Outgoing]:
        """The files to send back from a run that was evicted or removed. A job that resumes from a
        checkpoint of listed files will not make its earlier results again."""
        if self._rules.names("TransferCheckpoint") is None or not self.has_checkpoint:
            return []
        state = {os.path.normpath(path) for path, _ in self.state()}
        return [file for file in self.results() if os.path.normpath(file[0]) not in state]

    def clear(self, sent: list[Outgoing]) -> None:
        """Clean up after the courier has stored these files."""

    def changed(self) -> list[Found]:
        """All that the job has created or changed, except caches and software."""
        changes = self.baseline.changes()
        self.problems += changes.problems
        self.left_out = changes.left_out
        return [found for found in changes.results if self._is_readable(found)]

    def state(self) -> list[Outgoing]:
        """The files of a checkpoint, under the names that they have in scratch."""
        listed = self._rules.names("TransferCheckpoint")
        if listed is None:
            listed = self._rules.names("TransferOutput")
        if listed is None:
            return [outgoing(found, "", found[1]) for found in self.changed()]
        files = []
        for name in (posixpath.normpath(name) for one in listed for name in self._matches(one)):
            if os.path.isabs(name):
                self.problems.append(OSError(errno.EPERM, OUTSIDE, name))
            else:
                files += [outgoing(found, "", found[1]) for found in self._walk(name, name)]
        return files

    def stream(self, stream: Stream) -> list[Outgoing]:
        """The file to send for standard output or error."""
        files = [
            outgoing(one, place_of(self._rules, stream), "") for one in self._walk(stream.path, "")
        ]
        for _, output in files:
            output.is_stream = True
        return files

    def _matches(self, entry: str) -> list[str]:
        """Expand an entry of a list of files. A wildcard matches no unchanged input. An entry that
        matches nothing is returned as it is, and later reported as a missing file."""
        if not WILDCARD.search(entry) or os.path.lexists(os.path.join(self.root, entry)):
            return [entry]
        found = glob.glob(entry, root_dir=self.root, recursive=True)
        names = sorted(name.replace(os.sep, "/") for name in found)
        return [name for name in names if self._is_made(name)] or [entry]

    def _is_made(self, name: str) -> bool:
        path = os.path.join(self.root, name)
        if not (os.path.isfile(path) or os.path.isdir(path)) or self._is_runner_file(path):
            return False
        return not self.baseline.is_unchanged(posixpath.normpath(name), os.lstat(path))

    def _walk(self, name: str, new_name: str) -> list[Found]:
        path = os.path.join(self.root, name)
        try:
            if ".." in name.split("/") and not is_inside(os.path.normpath(path), self.root):
                raise OSError(errno.EPERM, OUTSIDE, path)
            files = list(walk(path, new_name, within=self.root))
        except OSError as error:
            self.problems.append(error)
            return []
        if len(files) > 1:
            files = [found for found in files if not self._is_runner_file(found[0])]
        return [found for found in files if self._is_readable(found)]

    def _is_runner_file(self, path: str) -> bool:
        return is_runner_file(
            os.path.normpath(path).removeprefix(self.root + os.sep).partition(os.sep)[0]
        )

    def _is_readable(self, found: Found) -> bool:
        if found[2].st_mode & stat.S_IRUSR or os.access(found[0], os.R_OK):
            return True
        self.problems.append(OSError(errno.EACCES, os.strerror(errno.EACCES), found[0]))
        return False

    def _routed(self, found: Found, listed: str, entry: str) -> Outgoing:
        """A file with its destination, after remaps. `found` is at or below the name `listed`, for
        which `entry` stands in the list."""
        rules, name = self._rules, found[1]
        new_name, remaps = rules.transferred_name(listed), rules.remaps
        if (
            new_name
            and not remap_for(new_name, remaps)
            and remap_for(path := listed.removeprefix("./"), remaps)
        ):
            name, new_name = (
                path + name.removeprefix(new_name),
                path,
            )  # As listed, not as it arrives.
        return outgoing(found, *rules.route(name, new_name if listed == entry else "", remaps))


def outgoing(found: Found, base: str, name: str) -> Outgoing:
    path, _, status = found
    size = DIRECTORY if stat.S_ISDIR(status.st_mode) else status.st_size
    return path, Output(base, name, size, status.st_mode & system.SENT_BITS)


def target_of(output: Output) -> str:
    return posixpath.normpath(posixpath.join(output.base, output.name))


def add_suffix(output: Output, suffix: str) -> None:
    if output.name:
        output.name += suffix
    else:
        output.base += suffix


def place_of(rules: Rules, stream: Stream) -> str:
    """The path or URL to which a standard stream is delivered."""
    base = stream.home
    if scheme_of(base) and base.rstrip("/") == rules.destination.rstrip("/"):
        return f"{base.rstrip('/')}/{NAMES_AT_URL[os.path.basename(stream.path)]}"
    return base


def unauthorized_bases(rules: Rules, outputs: list[Output], streams: list[Stream]) -> list[str]:
    """The bases that the submit file did not choose, whatever the job has made."""
    listed = rules.names("TransferOutput") or []
    names = {"", *rules.remaps, *listed, *map(rules.transferred_name, listed)}
    chosen = {rules.route(name, name, rules.remaps)[0] for name in names}
    chosen.update(place_of(rules, stream) for stream in streams)
    wildcards = filter(WILDCARD.search, rules.remaps)
    chosen.update(rules.route("match", "", {"*": rules.remaps[name]})[0] for name in wildcards)
    bases = {output.base for output in outputs} - chosen
    return [base for base in bases if _ADDED.sub("", base) not in chosen]


def rename_clashes(files: list[Outgoing], reserved: Iterable[str]) -> None:
    """Rename what would replace a log, a stream or a later file of the same run."""
    sources = dict.fromkeys(map(posixpath.normpath, reserved), "")
    clashes: Counter[str] = Counter()
    for path, output in reversed(files):
        target, source = target_of(output), os.path.normpath(path)
        if output.size == DIRECTORY or target == NULL:
            continue
        if sources.setdefault(target, source) != source:
            clashes[target] += 1
            add_suffix(output, BESIDE + (f".{clashes[target]}" if clashes[target] > 1 else ""))
