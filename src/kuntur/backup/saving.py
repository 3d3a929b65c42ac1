"""Writes a backup of this host: its store, keys, settings, spool and credentials."""

import os
from pathlib import Path
from typing import NamedTuple

from kuntur import config
from kuntur.backup import settings_files, user_files
from kuntur.backup.archive import Origin, Writer
from kuntur.config.loading import main_file
from kuntur.config.settings.store import DATABASE_URL
from kuntur.errors import KunturError
from kuntur.host import membership, system
from kuntur.host.home import Home
from kuntur.launch import lifecycle
from kuntur.store import copies

KEYS = (membership.TOKEN, membership.AUTHORITY)


class Saved(NamedTuple):
    """What a backup holds, and what it lacks."""

    tally: copies.Tally | None  # None on a submit host, which has no store.
    warnings: list[str]


def environment_of(home: Home) -> dict[str, str]:
    """The variables by which the daemons find their configuration."""
    return lifecycle.environment(home) | {"KUNTUR_HOME": home.root}


def back_up(home: Home, path: str) -> Saved:
    """Write the backup. The store is copied first, so the spool has all that its jobs need."""
    if home.is_shared and not system.is_root():
        raise KunturError("only root can read all files of a shared host", "run it as root")
    environment, own = environment_of(home), membership.load(home)
    settings, main = config.load(environment), main_file(environment)[0]
    with copies.new_backup(path) as file:
        is_submit_host = own and own.role == "submit"
        tally = None if is_submit_host else copies.back_up(home, settings[DATABASE_URL], file)
        text = Path(home.path(membership.FILE)).read_text() if own else ""
        origin = Origin(home.root, home.is_shared, main, text, system.name_in_pool())
        with file.transaction():
            writer = Writer(file, origin)
            for name in KEYS:
                if os.path.exists(home.path(name)):
                    writer.add("keys", "", name, home.path(name))
            warnings = settings_files.save(writer, home, settings, main)
            warnings += user_files.save(writer, home)
    return Saved(tally, warnings)
