"""A daemon's log: a line of JSON for each entry, on standard error, and bounded in size."""

import contextlib
import datetime
import json
import logging
import os
import shutil
import sys

from kuntur.host.daemons import open_own

MAX_BYTES = 10 << 20


class DaemonLog(logging.Handler):
    """Whoever started the daemon opened the file for appending, in a folder where the daemon may
    have no right to rename. So a full log is copied to `old`, and emptied."""

    def __init__(self, role: str, old: str) -> None:
        super().__init__()
        self._role, self._old = role, old

    def emit(self, record: logging.LogRecord) -> None:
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
            sys.stderr.write(json.dumps(entry, ensure_ascii=False) + "\n")
        except Exception:
            self.handleError(record)

    def _rotate(self) -> None:
        descriptor = sys.stderr.fileno()
        with (
            contextlib.suppress(OSError),  # On a full disk, emptying it matters more.
            open(f"/proc/self/fd/{descriptor}", "rb") as log,
            open(self._old, "wb", opener=open_own) as old,
        ):
            shutil.copyfileobj(log, old)
        os.ftruncate(descriptor, 0)
