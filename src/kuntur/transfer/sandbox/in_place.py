"""The outputs that a job names, when it runs in its own directory on a shared file system.

Many such jobs may write `result`, which a remap renames for each. Only one at a time can do that in
the directory itself. Each of the others runs in a private view of it; see `view.py`.
"""

import contextlib
import errno
import glob
import os
import shutil
import stat

from kuntur.host import directories
from kuntur.model.file_names import REPLACED_DIRECTORY, SHARES_NAMES, lock_file, printable
from kuntur.transfer.client.courier_client import Outgoing
from kuntur.transfer.files.walk import Found, walk
from kuntur.transfer.sandbox.outputs import Outputs, outgoing
from kuntur.transfer.sandbox.spec import WILDCARD, Rules


def take_directory(rules: Rules, locks: contextlib.ExitStack) -> bool:
    """Try to lock the job's named outputs, and return whether it can run in the directory itself.
    If so, no other job writes those outputs until `locks` is closed."""
    if rules.job.string("KunturCheckpoint"):  # Its state is in the spool, from another machine.
        return False
    if not (names := own_outputs(rules)):
        return True
    if rules.job.boolean(SHARES_NAMES) and _listed_files(rules):
        return False
    if rules.remaps_in_place and rules.checkpoints_itself:  # An eviction would move its state.
        return False
    with contextlib.ExitStack() as taken:
        for name in sorted(names):
            if not taken.enter_context(directories.try_lock(lock_file(rules.iwd, name))):
                return False
        if remapped_paths(rules, rules.iwd):  # They are the user's, or an input.
            return False
        locks.push(taken.pop_all())
    return True


def own_outputs(rules: Rules) -> set[str]:
    """The output paths that other jobs may use too, although each job needs its own file."""
    is_shared = rules.job.boolean(SHARES_NAMES) or rules.origin.is_dag_node
    return {*rules.remaps_in_place, *(_listed_files(rules) if is_shared else ())}


def _listed_files(rules: Rules) -> set[str]:
    """The files in transfer_output_files. Directories, and files that are also inputs, are left
    out, since jobs may share those on purpose."""
    listed = rules.names("TransferOutput") or ()
    paths = {rules.own_path(name) for name in listed if not WILDCARD.search(name)}
    paths -= {"", *rules.remaps_in_place, *map(rules.own_path, rules.inputs if paths else ())}
    return {path for path in paths if not os.path.isdir(os.path.join(rules.iwd, path))}


def remapped_paths(rules: Rules, directory: str) -> set[str]:
    """The sources of transfer_output_remaps that exist in `directory`."""
    names = set(rules.remaps_in_place)
    for pattern in filter(WILDCARD.search, rules.remaps_in_place):
        names.update(glob.glob(pattern, root_dir=directory))
    return {name for name in names if os.path.lexists(os.path.join(directory, name))}


def back_up_results_of_other_nodes(rules: Rules) -> list[str]:
    """Back up the files of its DAG that a node is about to overwrite, and return notes that say
    where the copies are. The originals stay, since the node may read them."""
    notes = []
    for name in sorted(_listed_files(rules)) if rules.origin.is_dag_node else ():
        path = os.path.join(rules.iwd, name)
        kept = os.path.join(rules.iwd, REPLACED_DIRECTORY, rules.id, name)
        is_dags = os.path.isfile(path) and os.path.getmtime(path) >= rules.origin.batch_began
        if is_dags and not os.path.exists(kept):
            os.makedirs(os.path.dirname(kept), exist_ok=True)
            shutil.copy2(path, kept)
            notes.append(
                f"The job replaced {printable(path)}. The old version is {printable(kept)}."
            )
    return notes


def missing_outputs(rules: Rules, directory: str) -> list[OSError]:
    """An error for each output that is both listed and remapped, and that the job did not make."""
    listed = map(rules.own_path, rules.names("TransferOutput") or ())
    paths = (f"{directory}/{name}" for name in listed if name in rules.remaps_in_place)
    missing = (path for path in paths if not (WILDCARD.search(path) or os.path.exists(path)))
    return [OSError(errno.ENOENT, os.strerror(errno.ENOENT), path) for path in missing]


class RemappedOutputs(Outputs):
    """The remapped outputs of a job that runs in place. They are deleted there once staged."""

    def __init__(self, rules: Rules) -> None:
        super().__init__(rules, rules.iwd)
        self._found: dict[str, Found] = {}

    def results(self) -> list[Outgoing]:
        rules = self._rules
        self.problems += missing_outputs(rules, self.root)
        for name in sorted(remapped_paths(rules, self.root)):
            try:
                found = walk(os.path.join(self.root, name), name, within=self.root)
                self._found |= {one[1]: one for one in found}
            except OSError as error:
                self.problems.append(error)
        remaps = rules.remaps_in_place
        return [outgoing(one, *rules.route(name, "", remaps)) for name, one in self._found.items()]

    def interrupted(self) -> list[Outgoing]:
        """The outputs of a stopped run. They are moved too, or the next job would overwrite
        them."""
        return [] if self._rules.when == "ON_SUCCESS" else self.results()

    def clear(self, sent: list[Outgoing]) -> None:
        paths = {path for path, _ in sent}
        for path, _, status in reversed(self._found.values()):
            with contextlib.suppress(OSError):
                if path in paths:
                    (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(path)
