"""The files in a backup. They lie in three tables of an SQLite file, beside the store's tables."""

import errno
import grp
import os
import pwd
import stat
import zlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct, json

from kuntur.errors import KunturError
from kuntur.store.sqlite import SQLite

CHUNK_BYTES = 1 << 20
SCHEMA = (
    "CREATE TABLE backup_origin (data BLOB)",
    """CREATE TABLE backup_files (
        id INTEGER PRIMARY KEY, part, account, path BLOB, mode, owner, owning_group, size, modified
    )""",
    "CREATE TABLE backup_chunks (file, start, data BLOB, checksum, PRIMARY KEY (file, start))",
)

Part = Literal["keys", "settings", "user"]


class Origin(Struct):
    """The host on which a backup was made."""

    home: str
    is_shared: bool
    config: str  # The path of its main configuration file.
    membership: str  # The text of its pool.json, if it has one.
    name: str = ""  # That by which its jobs know it.


class Entry(NamedTuple):
    """A file or a directory in a backup. A settings file has an absolute path. The others' paths
    are relative to the pool's directory, or to that of `account`."""

    id: int
    part: Part
    account: str
    path: str
    mode: int
    owner: str
    group: str
    size: int
    modified: int  # In nanoseconds.

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.mode)


class Writer:
    """Adds files to a new backup. The caller has begun a transaction."""

    def __init__(self, database: SQLite, origin: Origin) -> None:
        self._database = database
        self.last_id = 0
        for statement in SCHEMA:
            database.write(statement)
        database.write_many("INSERT INTO backup_origin VALUES (?)", [(json.encode(origin),)])

    def add(self, part: Part, account: str, path: str, source: str) -> None:
        """Add the file or the directory `source`, without a directory's contents."""
        status = os.stat(source)
        self.last_id += 1
        if stat.S_ISREG(status.st_mode):
            rows = ((self.last_id, at, data, zlib.crc32(data)) for at, data in _chunks(source))
            self._database.write_many("INSERT INTO backup_chunks VALUES (?, ?, ?, ?)", rows)
        # The owner of a user's file is that user.
        owners = ("", "") if account else (_name_of(status.st_uid), _group_of(status.st_gid))
        about = (status.st_mode, *owners, status.st_size, status.st_mtime_ns)
        row = (self.last_id, part, account, os.fsencode(path), *about)
        self._database.write_many(f"INSERT INTO backup_files VALUES (?{', ?' * 8})", [row])

    def drop_after(self, id: int) -> None:
        """Take back what was added since `last_id` was `id`."""
        self._database.write("DELETE FROM backup_files WHERE id > ?", id)
        self._database.write("DELETE FROM backup_chunks WHERE file > ?", id)


def _chunks(path: str) -> Iterator[tuple[int, bytes]]:
    """Yield a file's contents with their offsets, and skip the holes of a sparse file."""
    descriptor, start = os.open(path, os.O_RDONLY | os.O_NONBLOCK), 0
    try:
        while data := os.pread(
            descriptor, CHUNK_BYTES, start := os.lseek(descriptor, start, os.SEEK_DATA)
        ):
            yield start, data
            start += len(data)
    except OSError as error:
        if error.errno != errno.ENXIO:  # No data follows.
            raise
    finally:
        os.close(descriptor)


def _name_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return ""


def _group_of(gid: int) -> str:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return ""


class Reader:
    """Reads the files of a backup. `origin` is None for a backup that has only a store."""

    def __init__(self, database: SQLite) -> None:
        self._database = database
        self.origin: Origin | None = None
        self._entries: list[Entry] = []
        if "backup_origin" in database.tables():
            [[origin]] = database.read("SELECT data FROM backup_origin")
            self.origin = json.decode(origin, type=Origin)
            for id, part, account, path, *about in database.stream("backup_files"):
                self._entries.append(Entry(id, part, account, os.fsdecode(path), *about))

    def entries(self, part: Part) -> list[Entry]:
        """The entries of a part. A directory comes before its contents."""
        return [entry for entry in self._entries if entry.part == part]

    def verify(self) -> None:
        """Raise if a file's contents have changed since the backup. SQLite does not check that."""
        for _, _, data, checksum in self._database.stream("backup_chunks") if self.origin else ():
            if zlib.crc32(data) != checksum:
                cause = f"the backup {self._database.name} is damaged"
                raise KunturError(cause, "restore another one")

    def _chunks(self, entry: Entry) -> Iterator[tuple[int, bytes]]:
        query = "SELECT start, data FROM backup_chunks WHERE file = ? AND start > ? ORDER BY start"
        rows = [(-1, b"")]
        while rows := self._database.read(f"{query} LIMIT 1", entry.id, rows[0][0]):
            yield rows[0]

    def contents(self, entry: Entry) -> bytes:
        """The whole contents of a small file."""
        return b"".join(data for _, data in self._chunks(entry))

    def extract(self, entry: Entry, path: str) -> None:
        """Create the file or the directory `path` from an entry, with its mode and time."""
        if entry.is_directory:
            os.mkdir(path, 0o700)
            os.chmod(path, stat.S_IMODE(entry.mode) | 0o700)
            return
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            for start, data in self._chunks(entry):
                file.seek(start)
                file.write(data)
            file.truncate(entry.size)
            os.fchmod(file.fileno(), entry.mode & 0o777)
            os.utime(file.fileno(), ns=(entry.modified, entry.modified))
            os.fsync(file.fileno())
