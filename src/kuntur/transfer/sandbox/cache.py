"""A cache of the input files that this machine has fetched.

Jobs get copies, so that no job can change the input of another.
"""

import contextlib
import os
import re
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import ClassVar

from kuntur.host.home import Home
from kuntur.host.inherited import numbered
from kuntur.model.codes import Hold
from kuntur.transfer.client.courier_client import Cancellation
from kuntur.transfer.protocol.messages import Input

DIRECTORY_NAME = "cache"
VERSION = re.compile(r"\d+(\.-?\d+){4}")  # An input's version, which is its name in the cache.
SHARE_OF_FREE_DISK = 0.25
MAX_FILES = 50_000
IDLE_SECONDS = 600
WAIT_SECONDS = 0.1


class _Entry:
    """One cached file."""

    def __init__(self, path: str, size: int) -> None:
        self.path = path
        self.size = size
        self.used = time.monotonic()
        self.users = 0
        self.fetching = threading.Lock()
        self.stamp: int | None = None  # The file's ctime, which any change to it would move.

    def is_intact(self) -> bool:
        try:
            return os.stat(self.path).st_ctime_ns == self.stamp
        except FileNotFoundError:
            return False


class Cache:
    """One runner's cached inputs, by version. The least recently used are deleted first."""

    runner: ClassVar[int] = 0  # The number of this process. Each runner has a cache of its own.
    _lock = threading.Lock()
    _by_home: ClassVar[dict[str, "Cache"]] = {}

    @classmethod
    def of(cls, home: Home) -> "Cache":
        """This process's cache for a pool's directory, created on first use."""
        with cls._lock:
            if home.root not in cls._by_home:
                cls.wipe(home, cls.runner)  # What a runner that was killed has left.
                cls._by_home[home.root] = cls(home.path(numbered(DIRECTORY_NAME, cls.runner)))
            return cls._by_home[home.root]

    @staticmethod
    def wipe(home: Home, runner: int) -> None:
        """Delete a runner's cached files. KUNTUR_HOME may have had a `cache` of the user's own."""
        directory = home.path(numbered(DIRECTORY_NAME, runner))
        with contextlib.suppress(OSError):
            for name in filter(VERSION.fullmatch, os.listdir(directory)):
                os.unlink(os.path.join(directory, name))
            os.rmdir(directory)

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._entries: OrderedDict[str, _Entry] = OrderedDict()  # The least recently used first.
        self._size = 0
        self._timer: threading.Timer | None = None

    def copy(
        self, source: Input, target: str, fetch: Callable[[Input, str], None], stop: Cancellation
    ) -> None:
        """Copy an input to `target`. `fetch` is called if the cache does not have it."""
        entry = self._acquire(source) if source.version else None
        if entry is None:
            fetch(source, target)
            return
        try:
            while not entry.fetching.acquire(timeout=WAIT_SECONDS):
                stop.check(Hold.TRANSFER_INPUT_ERROR)
            try:
                if not entry.is_intact():
                    fetch(source, entry.path)
                    entry.stamp = os.stat(entry.path).st_ctime_ns
            finally:
                entry.fetching.release()
            shutil.copyfile(entry.path, target)
        finally:
            with self._lock:
                entry.users -= 1

    def _acquire(self, source: Input) -> _Entry | None:
        """The entry for an input, protected from eviction. None if it is too large to cache."""
        with self._lock:
            entry = self._entries.get(source.version) or self._admit(source)
            if entry:
                entry.users += 1
                entry.used = time.monotonic()
                self._entries.move_to_end(source.version)
            return entry

    def _admit(self, source: Input) -> _Entry | None:
        os.makedirs(self._directory, mode=0o700, exist_ok=True)
        capacity = (shutil.disk_usage(self._directory).free + self._size) * SHARE_OF_FREE_DISK
        if source.size > capacity:
            return None
        self._evict(
            lambda _: self._size + source.size > capacity or len(self._entries) >= MAX_FILES
        )
        entry = _Entry(os.path.join(self._directory, source.version), source.size)
        self._entries[source.version] = entry
        self._size += entry.size
        if self._timer is None:
            self._expire_later()
        return entry

    def _evict(self, should_evict: Callable[[_Entry], bool]) -> None:
        while self._entries:
            version, oldest = next(iter(self._entries.items()))
            if oldest.users or not should_evict(oldest):
                return
            del self._entries[version]
            self._size -= oldest.size
            with contextlib.suppress(OSError):
                os.unlink(oldest.path)

    def _expire_later(self) -> None:
        self._timer = threading.Timer(IDLE_SECONDS, self._expire)
        self._timer.daemon = True
        self._timer.start()

    def _expire(self) -> None:
        with self._lock:
            self._evict(lambda entry: time.monotonic() - entry.used > IDLE_SECONDS)
            self._timer = None
            if self._entries:
                self._expire_later()
