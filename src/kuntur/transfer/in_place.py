"""The outputs of a job that runs in its own directory, on a shared file system.

Most such jobs need nothing here. But many may write `result`, which a remap renames for each, and
only one at a time can do that in the directory itself. Each of the others runs in a private view
of it: a directory in scratch that has a link to everything but those outputs. So do jobs of one
submission that list the same output.
"""

import contextlib
import errno
import fnmatch
import glob
import hashlib
import os
import posixpath
import shutil
import stat
from collections.abc import Collection

from kuntur.host import folders
from kuntur.model.file_names import SHARES_NAMES
from kuntur.transfer.changes import RUNNERS_PREFIX, Stamp, stamp
from kuntur.transfer.client import Outgoing
from kuntur.transfer.outputs import Outputs, directory_for_matches, outgoing
from kuntur.transfer.rules import WILDCARD, Rules
from kuntur.transfer.walk import Found, parents, walk

VIEW = f"{RUNNERS_PREFIX}-view"  # In scratch. It stands for the directory above the job's.
LOCK_PREFIX = f"{RUNNERS_PREFIX}-lock-"


def needs_view(rules: Rules, locks: contextlib.ExitStack) -> bool:
    """If not, the job has the sole right to its remapped outputs until `locks` is closed."""
    remapped = rules.remaps_in_place
    if _shared_outputs(rules) or not remapped.keys().isdisjoint(map(rules.own_path, rules.inputs)):
        return True
    with contextlib.ExitStack() as taken:
        for name in sorted(remapped):
            digest = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
            if not taken.enter_context(folders.try_lock(f"{rules.iwd}/{LOCK_PREFIX}{digest}")):
                return True
        locks.push(taken.pop_all())
    return False


def _shared_outputs(rules: Rules) -> set[str]:
    """The listed files that other jobs list too. They may well share a directory or an input."""
    listed = rules.names("TransferOutput") if rules.job.boolean(SHARES_NAMES) else None
    paths = {rules.own_path(name) for name in listed or () if not WILDCARD.search(name)}
    paths -= {"", *rules.remaps_in_place, *map(rules.own_path, rules.inputs)}
    return {path for path in paths if not os.path.isdir(os.path.join(rules.iwd, path))}


def _routed(rules: Rules, found: Found) -> Outgoing:
    remaps = rules.remaps_in_place
    for pattern in filter(WILDCARD.search, remaps):
        if found[1] not in remaps and _is_match(found[1], pattern):
            base = directory_for_matches(rules, remaps[pattern])
            return outgoing(found, base, rules.arrival(found[1]))
    return outgoing(found, *rules.route(found[1], "", remaps))


def _is_match(name: str, pattern: str) -> bool:
    return name.count("/") == pattern.count("/") and fnmatch.fnmatchcase(name, pattern)


def _remapped_names(rules: Rules, directory: str) -> set[str]:
    names = set(rules.remaps_in_place)
    for pattern in filter(WILDCARD.search, rules.remaps_in_place):
        names.update(glob.glob(pattern, root_dir=directory))
    return {name for name in names if os.path.exists(os.path.join(directory, name))}


def _missing(rules: Rules, directory: str) -> list[OSError]:
    """For each output that is both listed and remapped, and that the job did not make."""
    listed = map(rules.own_path, rules.names("TransferOutput") or ())
    paths = (f"{directory}/{name}" for name in listed if name in rules.remaps_in_place)
    missing = (path for path in paths if not (WILDCARD.search(path) or os.path.exists(path)))
    return [OSError(errno.ENOENT, os.strerror(errno.ENOENT), path) for path in missing]


class RemappedOutputs(Outputs):
    """Those of a job that runs in the directory itself. They are moved once they are staged."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules, rules.iwd)
        self._before: dict[str, Stamp] = {}
        self._sent: list[Found] = []

    def note_inputs(self, never: Collection[str]) -> None:
        is_first = not self._rules.origin.runs  # Or the files may be from its own earlier run.
        self._before = {one[1]: stamp(one[2]) for one in self._found() if is_first}

    def results(self) -> list[Outgoing]:
        self.problems += _missing(self._rules, self.root)
        self._sent = [one for one in self._found() if self._before.get(one[1]) != stamp(one[2])]
        return [_routed(self._rules, found) for found in self._sent]

    def remove_sent(self, files: list[Outgoing]) -> None:
        paths = {path for path, _ in files}
        for path, name, status in reversed(self._sent):
            with contextlib.suppress(OSError):
                if path in paths and not stat.S_ISDIR(status.st_mode):
                    os.unlink(path)
                elif path in paths and name not in self._before:
                    os.rmdir(path)

    def _found(self) -> list[Found]:
        found: list[Found] = []
        for name in sorted(_remapped_names(self._rules, self.root)):
            try:
                found += walk(os.path.join(self.root, name), name, within=self.root)
            except OSError as error:
                self.problems.append(error)
        return list({one[1]: one for one in found}.values())


class ViewOutputs(Outputs):
    """Those of a job that runs in a view. All that it makes goes where it would be in place."""

    def __init__(self, rules: Rules, scratch: str) -> None:
        self._real = os.path.realpath(rules.iwd)
        super().__init__(rules, os.path.join(scratch, VIEW, os.path.basename(self._real) or "root"))
        self.private = {*_shared_outputs(rules), *rules.remaps_in_place}

    def note_inputs(self, never: Collection[str]) -> None:
        os.makedirs(self.root)
        with contextlib.suppress(PermissionError):
            above, own = os.path.split(self._real)
            _link_entries(above, os.path.dirname(self.root), {own})
        private = self.private | _remapped_names(self._rules, self._real)
        real = {above for name in private for above in parents(name)}
        for parent in sorted({"", *real}):
            if os.path.isdir(source := os.path.join(self._real, parent)):
                os.makedirs(os.path.join(self.root, parent), exist_ok=True)
                own_names = (one for one in real | private if posixpath.dirname(one) == parent)
                skipped = set(map(posixpath.basename, own_names))
                _link_entries(source, os.path.join(self.root, parent), skipped)
        inputs = set(map(self._rules.own_path, self._rules.inputs))
        for name in private:
            source, target = os.path.join(self._real, name), os.path.join(self.root, name)
            if name in inputs and os.path.isdir(source):
                shutil.copytree(source, target, dirs_exist_ok=True)
            elif name in inputs:
                shutil.copy2(source, target)
            elif os.path.isdir(source):
                os.makedirs(target, exist_ok=True)
        super().note_inputs(never)

    def results(self) -> list[Outgoing]:
        self.problems += _missing(self._rules, self.root)
        return [_routed(self._rules, found) for found in self.changed()]

    def side_effects(self) -> list[Outgoing]:
        """What an evicted job would have left in place, for its next run to go on from."""
        own = (one for one in self.changed() if self.private.isdisjoint((*parents(one[1]), one[1])))
        return [outgoing(found, self._rules.route("", "", {})[0], found[1]) for found in own]


def _link_entries(source: str, target: str, skipped: Collection[str]) -> None:
    for name in os.listdir(source):
        if name not in skipped and not name.startswith(LOCK_PREFIX):
            os.symlink(os.path.join(source, name), os.path.join(target, name))
