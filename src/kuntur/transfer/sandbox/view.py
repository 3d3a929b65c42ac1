"""A private view of a job's directory, for a job that cannot have the directory to itself.

It is a scratch directory with the job's inputs, as on any other machine. All else that the user's
directory holds is added: what is small as a copy, which behaves just as the original does, and what
is large as a link. The job's named outputs are left out, and so is the work of its batch.
"""

import contextlib
import os
import posixpath
import shutil
import stat

from kuntur.model.file_names import REPLACED_DIRECTORY
from kuntur.transfer.client.courier_client import Outgoing
from kuntur.transfer.files.walk import parents, walk
from kuntur.transfer.sandbox import in_place
from kuntur.transfer.sandbox.changes import is_runner_file
from kuntur.transfer.sandbox.outputs import Outputs, outgoing
from kuntur.transfer.sandbox.spec import Rules

MAX_COPIES = 1000
MAX_COPIED_BYTES = 32 << 20
SMALL_PART = 4  # One file or directory gets at most this part of both.


class View(Outputs):
    """The outputs of a job that runs in a private view. They go where they would be in place."""

    def __init__(self, rules: Rules, scratch: str) -> None:
        super().__init__(rules, scratch)
        self.bytes_copied = self._copies = 0
        self._private = in_place.own_outputs(rules)
        self._mixed: set[str] = set()  # Directories that hold private files.

    def add_unlisted(self, *, has_parent: bool) -> None:
        """Add the files of the user's directory that are not inputs. With `has_parent`, the scratch
        directory is nested, and its parent gets links."""
        rules = self._rules
        self._private |= in_place.remapped_paths(rules, rules.iwd)
        self._mixed = {above for name in self._private for above in parents(name)}
        self._fill("")
        for name in self._private:
            if os.path.isdir(os.path.join(rules.iwd, name)):
                os.makedirs(os.path.join(self.root, name), exist_ok=True)
        with contextlib.suppress(PermissionError):
            for name in os.listdir(f"{rules.iwd}/..") if has_parent else ():
                with contextlib.suppress(FileExistsError):
                    os.symlink(f"{rules.iwd}/../{name}", f"{self.root}/../{name}")

    def _fill(self, directory: str) -> None:
        for entry in sorted(os.listdir(os.path.join(self._rules.iwd, directory))):
            name = posixpath.join(directory, entry)
            if not (name in self._private or is_runner_file(entry) or entry == REPLACED_DIRECTORY):
                with contextlib.suppress(FileNotFoundError):  # Other jobs are at work there.
                    self._add(name)

    def _add(self, name: str) -> None:
        """Put one entry of the initial directory in the view, as a directory, a copy or a link."""
        source, target = os.path.join(self._rules.iwd, name), os.path.join(self.root, name)
        status, origin = os.lstat(source), self._rules.origin
        if (
            stat.S_ISREG(status.st_mode)
            and not origin.runs
            and 0 < origin.submitted < status.st_mtime
        ):
            return
        if os.path.isdir(source) and (name in self._mixed or os.path.isdir(target)):
            os.makedirs(target, exist_ok=True)
            self._fill(name)
        elif os.path.lexists(target):
            return
        elif not self._copy(source, target, status):
            with contextlib.suppress(OSError):  # Windows lets no ordinary account make links.
                os.symlink(source, target)

    def _copy(self, source: str, target: str, status: os.stat_result) -> bool:
        """Copy a file or directory. False if it is too large, special or unreadable."""
        count = min(MAX_COPIES - self._copies, MAX_COPIES // SMALL_PART)
        size = min(MAX_COPIED_BYTES - self.bytes_copied, MAX_COPIED_BYTES // SMALL_PART)
        try:
            found = [] if stat.S_ISLNK(status.st_mode) else list(walk(source, "", most=count + 1))
            total = sum(one[2].st_size for one in found)
            if not found or len(found) > count or total > size:
                return False
            self._copies, self.bytes_copied = self._copies + len(found), self.bytes_copied + total
            (shutil.copytree if stat.S_ISDIR(status.st_mode) else shutil.copy2)(source, target)
        except OSError:
            return os.path.lexists(target)
        return True

    def results(self) -> list[Outgoing]:
        rules = self._rules
        self.problems += in_place.missing_outputs(rules, self.root)
        remaps = rules.remaps_in_place
        return [outgoing(found, *rules.route(found[1], "", remaps)) for found in self.changed()]

    def interrupted(self) -> list[Outgoing]:
        """The files that the job would have left in place, from which its next run continues."""
        home = self._rules.route("", "", {})[0]
        return [
            outgoing(found, home, found[1])
            for found in self.changed()
            if self._private.isdisjoint((*parents(found[1]), found[1]))
        ]
