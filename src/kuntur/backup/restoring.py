"""Restores a backup, on the host that made it or on a new one that takes its place."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from kuntur import config
from kuntur.backup import settings_files, user_files
from kuntur.backup.archive import Reader
from kuntur.backup.saving import KEYS, environment_of
from kuntur.config.loading import main_file
from kuntur.config.settings.store import DATABASE_URL
from kuntur.errors import KunturError
from kuntur.host import daemons, membership, supervision, system
from kuntur.host.home import Home
from kuntur.host.membership import Membership
from kuntur.launch import enrol
from kuntur.store import copies, loss, places

ONLY_STORE = (
    "this backup has only the store. Copy the old host's keys, settings, spool and credentials "
    "yourself, unless they are still here"
)
OTHER_KIND = "the keys were not restored, because this host is shared and the backup's was not"


class Restored(NamedTuple):
    """What a restore did."""

    home: Home
    tally: copies.Tally | None  # None if the store was left as it is.
    items: int  # Of users' spools and credentials.
    adopted: Membership | None  # The member whose place this host has taken.
    warnings: list[str]


def restore_empty(home: Home, *, force: bool) -> Restored:
    """Give the pool an empty store, and leave all else as it is."""
    url = config.load(environment_of(home))[DATABASE_URL]
    _keep_manager_stopped(home)
    tally = copies.restore(home, url, None, force=force)
    Path(home.path(supervision.RESTORING)).unlink(missing_ok=True)
    return Restored(home, tally, 0, None, [])


def restore(
    path: str, *, force: bool, keeps_store: bool = False, without: Collection[str] = ()
) -> Restored:
    """Restore the backup `path`, less the files of the users `without`. It can be repeated."""
    with copies.open_backup(path) as file, contextlib.ExitStack() as stack:
        reader = Reader(file)
        reader.verify()
        old = reader.origin and reader.origin.membership
        saved = membership.parse(old, path) if old else None
        home, own = _host_for(reader, saved, without, force=force)
        environment = environment_of(home)
        _keep_manager_stopped(home)

        def restore_store() -> copies.Tally | None:
            if keeps_store or (saved and saved.role == "submit"):
                return None
            return copies.restore(home, config.load(environment)[DATABASE_URL], file, force=force)

        if not (origin := reader.origin):
            return Restored(home, restore_store(), 0, None, [ONLY_STORE])
        is_same = bool(own and saved and own.authority == saved.authority)
        if own and saved and is_same and own.name != saved.name:
            # Another host of the same pool, such as a standby manager, has its own files and keys.
            warning = f"no file was restored, because the backup is of the host {saved.name}"
            return Restored(home, restore_store(), 0, None, [warning])
        # A submit host has never had a store. Its keys come last, so with them it is whole.
        main = main_file(environment)[0]
        is_new_host = not is_same and loss.last_cluster(home) is None
        if is_new_host:  # One that has run a pool is still whole if its store is not replaced.
            stack.enter_context(_unfinished(home))
        warnings = settings_files.restore(reader, home, main, is_new_host=is_new_host)
        tally = restore_store()
        stack.enter_context(_unfinished(home))
        items = user_files.restore(reader, home, without)
        if home.is_shared != origin.is_shared:
            return Restored(home, tally, items, None, [*warnings, *([OTHER_KIND] if saved else [])])
        adopted = None if is_same else saved
        if origin.name and (adopted or (is_new_host and not own)):
            membership.write(home, system.HOST_NAME_FILE, origin.name, 0o644)
        if saved:
            warnings += _restore_keys(reader, home, own, saved)
        return Restored(home, tally, items, adopted, warnings)


@contextlib.contextmanager
def _unfinished(home: Home) -> Iterator[None]:
    """Keep the pool from starting, unless the block succeeds."""
    (marker := Path(home.path(supervision.RESTORING))).touch()
    yield
    marker.unlink(missing_ok=True)


def _host_for(
    reader: Reader, saved: Membership | None, without: Collection[str], *, force: bool
) -> tuple[Home, Membership | None]:
    """Check that the backup suits this host, and make the pool's directory if there is none."""
    home = Home.locate()
    own, is_shared = membership.load(home), bool(reader.origin and reader.origin.is_shared)
    if is_shared and not system.is_root():
        raise KunturError("this is a backup of a shared host", "restore it as root")
    if is_shared and own and not home.is_shared:
        fix = "set KUNTUR_HOME to another directory"
        raise KunturError(f"this is a backup of a shared host, but {home.root} is personal", fix)
    if own and own.role in ("worker", "user"):
        fix = f"restore on the head or a new host, or stop this one and move {home.root} away"
        raise KunturError(f"this host is a {own.role} of a pool", fix)
    if own and saved and own.authority != saved.authority and _is_in_use(home, own) and not force:
        fix = "add -force to replace its keys, and run `kuntur backup` first to keep a copy"
        raise KunturError(f"{home.root} belongs to another pool", fix)
    if is_shared or home.is_shared:
        user_files.check_accounts(reader, without)
    if is_shared and not home.is_shared:
        home = enrol.prepare(is_shared=True, keeps_queue=False)
    return home, own


def _is_in_use(home: Home, own: Membership) -> bool:
    """False after a mere `kuntur init`."""
    return not own.first or loss.last_cluster(home) is not None


def _keep_manager_stopped(home: Home) -> None:
    """Hold the manager's lock until this command ends."""
    home.create()
    own = membership.load(home)
    if own and own.role == "submit" and daemons.holder(home, "access"):  # It has no manager.
        raise KunturError("this host's daemons are running", "run `kuntur down` first")
    with places.as_manager(home):
        if not daemons.claim(home, "manager"):
            raise KunturError("the pool's manager is running", "run `kuntur down` first")


def _restore_keys(
    reader: Reader, home: Home, own: Membership | None, saved: Membership
) -> list[str]:
    """Give this host the identity in the backup. Returns the warnings."""
    keys = {entry.path: reader.contents(entry).decode().strip() for entry in reader.entries("keys")}
    if own and own.authority == saved.authority:  # It may have joined again, with a new token.
        missing = {name: text for name, text in keys.items() if not os.path.exists(home.path(name))}
        enrol.save(home, own, missing)
        return []
    warnings = []
    if own and _is_in_use(home, own):
        os.mkdir(aside := home.path(f"keys.{os.urandom(2).hex()}"), 0o700)
        for name in filter(lambda name: os.path.exists(home.path(name)), (*KEYS, membership.FILE)):
            shutil.move(home.path(name), aside)
        warnings.append(f"the keys of the pool that was here are now in {aside}")
    enrol.save(home, saved, keys)
    return warnings
