"""Brings a job's inputs, and its checkpoint if it has one, into its scratch directory."""

import contextlib
import errno
import os
from collections.abc import Callable

from kuntur.host import system
from kuntur.model.codes import Hold, Universe
from kuntur.model.file_names import scheme_of
from kuntur.transfer.files.walk import parents
from kuntur.transfer.protocol.messages import DIRECTORY, Input, TransferError
from kuntur.transfer.sandbox.spec import Rules, last_part
from kuntur.transfer.sandbox.streams import Stream

MEBIBYTE = 1 << 20
SITES = "Kuntur"  # Before the name of a job's limit, it names the one that the manager sets.


def programs(rules: Rules) -> list[str]:
    """The executable and the plugins to transfer, as the submit file names them."""
    executable = rules.job.boolean("TransferExecutable", default=True) and rules.job.string("Cmd")
    return [*([executable] if executable else []), *rules.plugins.values()]


def make_executable(rules: Rules, scratch: str) -> None:
    names = [name for one in programs(rules) for name in (last_part(one), rules.own_path(one))]
    for name in filter(None, dict.fromkeys(names)):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path = os.path.join(scratch, name)
            os.chmod(path, os.stat(path).st_mode | 0o500)


def sources(rules: Rules, stdin: Stream) -> tuple[list[tuple[str, str]], list[tuple[str, str]]]:
    """The paths and the URLs to fetch, each with its name in scratch."""
    flat = [*programs(rules), *([stdin.named] if stdin.is_transferred else [])]
    pairs = [(name, rules.transferred_name(name)) for name in rules.inputs]
    pairs += ((name, last_part(name)) for name in flat)
    unique = dict.fromkeys((rules.submit_path(name), new_name) for name, new_name in pairs)
    paths = [pair for pair in unique if not scheme_of(pair[0])]
    return paths, [pair for pair in unique if scheme_of(pair[0])]


def by_own_path(rules: Rules, stdin: Stream) -> list[tuple[str, str]]:
    """The paths to fetch, each with its name relative to the job's directory.

    A job that may run in place must find its inputs by those names on any machine. The list is
    empty if `sources` already gives those names.
    """
    if rules.mode == "YES" or rules.job.integer("JobUniverse") == Universe.VM:
        return []
    image = rules.job.string("ContainerImage")
    flat = [(path, name) for path, name in sources(rules, stdin)[0] if not image or name != image]
    own = [(path, own_path) for path, _ in flat if (own_path := rules.own_path(path))]
    return [] if set(own).issubset(flat) else own


def without_conflicts(flat: list[Input], own: list[Input]) -> list[Input]:
    """The flattened inputs whose names do not clash with an input at its relative path."""
    names = {source.name for source in own}
    directories = {above for name in names for above in parents(name)}
    taken = names | directories
    files = {source.name for source in own if source.size != DIRECTORY}
    return [
        source
        for source in flat
        if source.name not in taken and files.isdisjoint(parents(source.name))
    ]


def make_directories(directories: list[Input], scratch: str, submitted: float) -> list[str]:
    """Make the user's directories, empty. Returns those that the job must not be able to list: they
    had files when it was submitted, so it would take them for empty and compute a wrong result."""
    unlistable = []
    for directory in directories:
        # An input may have taken the name, and not every system allows every name.
        with contextlib.suppress(OSError):
            os.mkdir(path := os.path.join(scratch, directory.name))
            unlistable += [path] if 0 < directory.modified / 1e9 < submitted else []
    return unlistable


def is_too_large(rules: Rules, direction: str, size: int) -> bool:
    return _is_over(rules, "", direction, size) or _is_over(rules, SITES, direction, size)


def _is_over(rules: Rules, whose: str, direction: str, size: int) -> bool:
    return 0 <= rules.job.integer(f"{whose}MaxTransfer{direction.title()}MB", -1) * MEBIBYTE < size


def check_size(rules: Rules, direction: str, size: int, code: Hold) -> None:
    """Raise TransferError if `size` is over the site's limit on transfers, or the job's own."""
    if _is_over(rules, SITES, direction, size):
        setting = f"MAX_TRANSFER_{direction.upper()}_MB"
        limit = rules.job.integer(f"{SITES}MaxTransfer{direction.title()}MB")
        reason = f"The {direction} files add up to {size / MEBIBYTE:.1f} MB"
        fix = f"Send less, or have an administrator raise {setting}"
        raise TransferError(code, 0, f"{reason}, over the pool's {setting} = {limit}. {fix}", fix)
    if is_too_large(rules, direction, size):
        limit = rules.job.integer(f"MaxTransfer{direction.title()}MB")
        reason = (
            f"The {direction} files add up to {size / MEBIBYTE:.1f} MB, over max_transfer_"
            f"{direction}_mb = {limit}."
        )
        fix = (
            f"Raise it with: condor_qedit {rules.id} "
            f"MaxTransfer{direction.title()}MB {size // MEBIBYTE + 1}"
        )
        raise TransferError(code, 0, f"{reason} {fix}", fix)


def check_names(names: list[str]) -> None:
    """Raise TransferError if this operating system does not allow one of the names."""
    if why := system.invalid_name(names):
        reason = f"Cannot put the inputs on the machine. {why}. Rename the file, and submit again"
        raise TransferError(Hold.TRANSFER_INPUT_ERROR, errno.EINVAL, reason)


def place(inputs: list[Input], scratch: str, fetch: Callable[[Input, str], bool]) -> None:
    """Create the inputs in the scratch directory. Of two files with one name, the later wins."""
    check_names([source.name for source in inputs])
    for source in (one for one in inputs if not one.link):
        path = os.path.join(scratch, source.name)
        if source.size == DIRECTORY or "/" in source.name:
            os.makedirs(path if source.size == DIRECTORY else os.path.dirname(path), exist_ok=True)
        if source.size != DIRECTORY:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            if not fetch(source, path):
                continue
            os.chmod(path, source.mode | system.OWN_BITS)
            # An older time stamp also lets a change in the job's first instant be seen.
            os.utime(path, ns=(source.modified, source.modified))
    for source in (one for one in inputs if one.link):  # Last, so that nothing goes through one.
        with contextlib.suppress(FileExistsError):
            os.symlink(source.link, os.path.join(scratch, source.name))
