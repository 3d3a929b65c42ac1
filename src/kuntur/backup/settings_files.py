"""Saves and restores a host's configuration files."""

import contextlib
import glob
import os
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

from kuntur.backup.archive import Entry, Reader, Writer
from kuntur.config import Config
from kuntur.config.fleet import files as fleet_files
from kuntur.config.settings.store import DATABASE_URL
from kuntur.errors import KunturError
from kuntur.host import accounts
from kuntur.host.home import Home
from kuntur.model.codes import DISK_FULL_ERRORS

OWN_DIRECTORY = "kuntur"  # A configuration directory of this name is saved whole.
UNAPPLIED = "settings-of-backup"  # In the pool's directory: the files that were not put in place.
MAX_BYTES = 16 << 20  # A larger file that a setting names is data, and not configuration.


def save(writer: Writer, home: Home, config: Config, main: str) -> list[str]:
    """Add the configuration's files and the directories above them. Returns the warnings."""
    found = map(os.path.abspath, {*_paths(config, main), *_database_secrets(home, config)})
    sizes = {path: os.path.getsize(path) for path in sorted(found) if os.path.isfile(path)}
    paths = [path for path, size in sizes.items() if size <= MAX_BYTES]
    why = f"is not in the backup: it has more than {MAX_BYTES >> 20} MiB"
    warnings = [f"{path} {why}" for path, size in sizes.items() if size > MAX_BYTES]
    for directory in sorted({str(above) for path in paths for above in Path(path).parents}):
        writer.add("settings", "", directory, directory)
    for path in paths:
        try:
            writer.add("settings", "", path, path)
        except OSError as error:
            warnings.append(f"{path} is not in the backup: {error.strerror}")
    return warnings


def _paths(config: Config, main: str) -> set[str]:
    """The files that were read, those that settings name, and all in Kuntur's own directory."""
    paths = {*config.files, *fleet_files.paths(config)}
    for name in config.names():
        if name.upper().endswith("_FILE") or "_MAPFILE_" in name.upper():
            with contextlib.suppress(KunturError):
                paths.add(config.path(config.text(name) or ""))
    own = os.path.dirname(main)
    if os.path.basename(own) == OWN_DIRECTORY and not os.path.exists(f"{own}/spool"):
        paths.update(f"{top}/{name}" for top, _, names in os.walk(own) for name in names)
    return paths


def _database_secrets(home: Home, config: Config) -> list[str]:
    """The files with which the manager logs in to PostgreSQL."""
    if not (url := config[DATABASE_URL]):
        return []
    own = accounts.service().home if home.is_shared else os.path.expanduser("~")
    named = re.findall(r"[?&](?:passfile|sslcert|sslkey|sslrootcert|sslcrl)=([^&]+)", url)
    certificates = glob.glob(f"{glob.escape(own)}/.postgresql/*")
    return [f"{own}/.pgpass", *certificates, *(home.path(unquote(path)) for path in named)]


def restore(reader: Reader, home: Home, main: str, *, is_new_host: bool) -> list[str]:
    """Put the missing files in place on a new host. Returns a warning for each other file that
    differs. Those are never replaced: they may name the database that is to be restored."""
    assert reader.origin
    old_main, warnings = reader.origin.config, []
    entries = {entry.path: entry for entry in reader.entries("settings")}

    def place_of(path: str) -> str:
        if not (main and old_main and Path(path).is_relative_to(os.path.dirname(old_main))):
            return path
        beside = Path(main).parent / Path(path).relative_to(os.path.dirname(old_main))
        return main if path == old_main else str(beside)

    def put(entry: Entry) -> None:
        place = place_of(entry.path)
        if entry.path == os.path.dirname(old_main):
            os.makedirs(os.path.dirname(place), exist_ok=True)
        elif not os.path.isdir(os.path.dirname(place)):
            put(entries[os.path.dirname(entry.path)])
        _put(reader, entry, place)

    for entry in (entry for entry in entries.values() if not entry.is_directory):
        place = place_of(entry.path)
        try:
            present = Path(place).read_bytes() if os.path.exists(place) else None
            if present == reader.contents(entry):
                continue
            if is_new_host and (present is None or (place == main and _has_no_setting(present))):
                put(entry)
                continue
            why = "is missing" if present is None else "differs from the backup's, and was kept"
        except OSError as error:
            if error.errno in DISK_FULL_ERRORS:  # The pool must not start without its settings.
                raise
            why = f"could not be restored: {error.strerror}"
        copy = home.path(UNAPPLIED, entry.path.lstrip("/"))
        os.makedirs(home.path(UNAPPLIED), mode=0o700, exist_ok=True)
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        _put(reader, entry, copy)
        warnings.append(f"{place} {why}. The backup's file is in {copy}")
    return warnings


def _put(reader: Reader, entry: Entry, path: str) -> None:
    """Create or replace `path` at once. Root gives it to its old owner, if that account exists."""
    draft = f"{os.path.dirname(path)}/.kuntur-{os.urandom(4).hex()}"
    try:
        reader.extract(entry, draft)
        if os.geteuid() == 0:
            with contextlib.suppress(LookupError):
                shutil.chown(draft, user=entry.owner or 0)
            with contextlib.suppress(LookupError):
                shutil.chown(draft, group=entry.group or 0)
        os.rename(draft, path)
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _has_no_setting(text: bytes) -> bool:
    return all(line.lstrip()[:1] in (b"", b"#") for line in text.splitlines())
