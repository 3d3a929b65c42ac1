"""Saves and restores each user's spool and credentials.

On a shared host, root does this with the user's rights. The user owns those directories, and could
otherwise have root read or write any file through a link.
"""

import contextlib
import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import PurePath

from kuntur.backup.archive import Entry, Reader, Writer
from kuntur.errors import KunturError
from kuntur.host import accounts, system
from kuntur.host.home import Home
from kuntur.host.linux.effective_user import acting_as

# Each item in these is saved and restored whole: a run's results, a job's files, or a token.
DIRECTORIES = ("spool/staged", "spool/jobs", "tokens")
TRIES = 5


def save(writer: Writer, home: Home) -> list[str]:
    """Add every user's files. Returns a warning for each item that could not be read."""
    warnings = []
    for name in sorted(os.listdir(home.path("users"))) if home.is_shared else [system.user_name()]:
        own = home.of(name)
        with contextlib.suppress(FileNotFoundError), _as_owner(home, name):
            for directory in DIRECTORIES:
                for item in sorted(glob.glob(f"{directory}/*", root_dir=own.root)):
                    if error := _save_item(writer, name, own, item):
                        warnings.append(f"{own.path(item)} is not in the backup: {error.strerror}")
    return warnings


def _save_item(writer: Writer, account: str, own: Home, item: str) -> OSError | None:
    """Add an item, and begin again if a part of it vanishes, as a checkpoint does when the next
    one arrives. Its files never change while they exist."""
    before = writer.last_id
    for _ in range(TRIES):
        try:
            for path in _walk(own, item):
                writer.add("user", account, path, own.path(path))
            return None
        except OSError as error:
            writer.drop_after(before)
            failure = error
        if not os.path.lexists(own.path(item)):
            return None
    return failure


def _walk(own: Home, item: str) -> Iterator[str]:
    """Yield the item's files and directories. The spool has nothing else."""
    waiting = [item]
    while waiting:
        mode = os.lstat(own.path(path := waiting.pop())).st_mode
        if stat.S_ISDIR(mode):
            waiting += (f"{path}/{name}" for name in os.listdir(own.path(path)))
        if stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            yield path


def check_accounts(reader: Reader, without: Collection[str]) -> None:
    """Raise if a user whose files are to be restored on a shared host has no account there."""
    names = {entry.account for entry in reader.entries("user")} - set(without)
    if missing := sorted(name for name in names if not accounts.named(name)):
        raise KunturError(
            f"the backup has files of users with no account on this host: {', '.join(missing)}",
            f"make their accounts first, or leave a user's files out with -without {missing[0]}",
        )


def restore(reader: Reader, home: Home, without: Collection[str]) -> int:
    """Restore the items that are missing, and return their number. One that exists is as new as the
    backup's, or newer."""
    count = 0
    for name, entries in groupby(reader.entries("user"), lambda entry: entry.account):
        if name in without:
            continue
        own = home.of(name)
        if home.is_shared:
            os.makedirs(own.root, mode=0o700, exist_ok=True)
            os.chown(own.root, accounts.for_jobs(name).uid, accounts.service().gid)
        with _as_owner(home, name):
            for item, parts in groupby(entries, _item_of):
                if not os.path.lexists(own.path(item)):
                    _restore_item(reader, own, item, list(parts))
                    count += 1
    return count


def _item_of(entry: Entry) -> str:
    directory = next(one for one in DIRECTORIES if entry.path.startswith(f"{one}/"))
    return f"{directory}/{PurePath(entry.path).relative_to(directory).parts[0]}"


def _restore_item(reader: Reader, own: Home, item: str, entries: list[Entry]) -> None:
    for directory in reversed(PurePath(item).parents):
        os.makedirs(own.path(str(directory)), mode=0o700, exist_ok=True)
    draft = tempfile.mkdtemp(prefix=".kuntur-", dir=own.root)
    try:
        for entry in entries:
            reader.extract(entry, f"{draft}/item{entry.path.removeprefix(item)}")
        os.rename(f"{draft}/item", own.path(item))
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _as_owner(home: Home, name: str) -> contextlib.AbstractContextManager[None]:
    if not home.is_shared:
        return contextlib.nullcontext()
    uid, account = os.lstat(home.of(name).root).st_uid, accounts.named(name)
    return acting_as(uid, account.gid if account else uid)
