"""A daemon's log: a line of JSON for each entry, on standard error, and bounded in size."""

import contextlib
import datetime
import json
import logging
import os
import shutil
import sys
from collections import deque

from kuntur.host.daemons import open_own
from kuntur.host.system import path_of

MAX_BYTES = 10 << 20
MAX_UNWRITTEN = 200  # Entries that wait for free disk space. Later ones are dropped.


class DaemonLog(logging.Handler):
    """Writes the log, and rotates it by copying it to `old` and emptying it.

    Whoever started the daemon opened the file for appending, in a directory where the daemon may
    have no right to rename.
    """

    def __init__(self, role: str, old: str) -> None:
        super().__init__()
        self._role, self._old = role, old
        self._unwritten: deque[bytes] = deque()

    def emit(self, record: logging.LogRecord) -> None:
        """Write a record as one line of JSON. Lines that cannot be written now are kept."""
        time = datetime.datetime.fromtimestamp(record.created).astimezone()
        try:
            entry = {
                "time": time.isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "role": self._role,
                "pid": record.process,
                "source": record.name,
                "message": self.format(record),
            }
            if os.fstat(sys.stderr.fileno()).st_size >= MAX_BYTES:
                self._rotate()
            self.flush()
            if len(self._unwritten) < MAX_UNWRITTEN:
                line = json.dumps(entry, ensure_ascii=False) + "\n"
                self._unwritten.append(line.encode(errors="backslashreplace"))
            self.flush()
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        unwritten = self._unwritten
        with contextlib.suppress(OSError):
            while unwritten:
                unwritten[0] = unwritten[0][os.write(sys.stderr.fileno(), unwritten[0]) :]
                if not unwritten[0]:
                    unwritten.popleft()

    def _rotate(self) -> None:
        descriptor = sys.stderr.fileno()
        with (
            contextlib.suppress(OSError),  # On a full disk, emptying it matters more.
            open(path_of(descriptor), "rb") as log,
            open(self._old, "wb", opener=open_own) as old,
        ):
            shutil.copyfileobj(log, old)
        os.ftruncate(descriptor, 0)
        os.lseek(descriptor, 0, os.SEEK_SET)  # On Windows, appending is not inherited.
