"""MAX_SPOOL_MB_PER_OWNER: the limit on what one user keeps in the spool.

Results are always accepted. Over the quota, the user's next inputs, checkpoints and runs are not.
"""

import contextlib
import errno
import glob
import os
import shutil
import threading
import time
from collections.abc import Iterator

from kuntur.config.settings.quotas import MAX_SPOOL_MB_PER_OWNER
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.model.codes import Hold
from kuntur.net import accepted_settings
from kuntur.transfer.protocol.messages import TransferError

MEBIBYTE = 1 << 20
UNDELIVERED = "undelivered"  # A file that marks staged results whose delivery has failed.
SETTING_SECONDS = 10  # For so long, the setting is not read again unless it would refuse something.
MEASURING_SHARE = 0.1  # Of the time, at most.


class Quota:
    """Counts what is added to a spool, and measures the spool only when that count is too high."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._lock = threading.Lock()
        self._limit: int | None = None
        self._kept: int | None = None  # Bytes, or more: deletions are not counted.
        self._arriving = 0
        self._read_at = self._measure_at = 0.0

    def add(self, size: int) -> None:
        """Count results that stay in the spool."""
        with self._lock:
            if self._kept is not None:
                self._kept += size

    @contextlib.contextmanager
    def adding(self, size: int, code: Hold, replaced: str = "") -> Iterator[None]:
        """Reserve space for files that are being stored, or raise TransferError. They will take the
        place of what is in the directory `replaced`."""
        with self._lock:
            self._check(size, code, replaced)
            self._arriving += size
        try:
            yield
        finally:
            with self._lock:
                self._arriving -= size
            self.add(size)

    def check_start(self) -> None:
        """Raise TransferError if a new run, whose results may stay, must not start."""
        with self._lock:
            self._check(0, Hold.TRANSFER_INPUT_ERROR, "")

    def check_upload(self, size: int) -> None:
        """Raise TransferError if inputs that are about to be sent would be refused."""
        with self._lock:
            self._check(size, Hold.SPOOLING_INPUT, "")

    def _check(self, size: int, code: Hold, replaced: str) -> None:
        if time.monotonic() >= self._read_at:
            self._read_limit()
        if self._fits(size):
            return
        if (began := time.monotonic()) >= self._measure_at or size:
            self._read_limit()
            self._kept = self._measure()
            self._measure_at = began + (time.monotonic() - began) / MEASURING_SHARE
        growth = size - (size_of(replaced) if replaced else 0)
        if self._fits(growth) or (replaced and growth <= 0):
            return
        used, limit = ((self._kept or 0) + self._arriving) / MEBIBYTE, self._limit or 0
        more = f", and {size / MEBIBYTE:,.1f} MB more do not fit" if size else ""
        reason = (
            f"Your jobs keep {used:,.1f} MB in the spool{more}: "
            f"MAX_SPOOL_MB_PER_OWNER is {limit // MEBIBYTE:,}"
        )
        fix = "Fetch and remove finished jobs, remove held ones, or have the limit raised"
        raise TransferError(code, errno.EDQUOT, f"{reason}. {fix}", fix)

    def _fits(self, size: int) -> bool:
        if self._limit is None:
            return True
        return self._kept is not None and self._kept + self._arriving + size <= self._limit

    def _read_limit(self) -> None:
        self._read_at = time.monotonic() + SETTING_SECONDS
        with contextlib.suppress(KunturError, OSError):  # A faulty file changes nothing.
            megabytes = accepted_settings.load()[MAX_SPOOL_MB_PER_OWNER]
            if megabytes is not None:
                self._limit = megabytes * MEBIBYTE if megabytes >= 0 else None
            else:
                is_shared = Home.locate().is_shared
                self._limit = shutil.disk_usage(self._home.root).total // 4 if is_shared else None

    def _measure(self) -> int:
        staged = self._home.path("spool", "staged")
        marks = glob.glob(f"*/{UNDELIVERED}", root_dir=staged)
        kept = [os.path.join(staged, os.path.dirname(mark)) for mark in marks]
        return sum(map(size_of, [self._home.path("spool", "jobs"), *kept]))


def size_of(directory: str) -> int:
    """The bytes in the files below a directory, which may be changing."""
    total = 0
    for parent, _, names in os.walk(directory):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(parent, name)).st_size
    return total
