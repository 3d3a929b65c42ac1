"""Writes events to users' logs, in batches.

The logs of one directory share a thread and their syncs, since a hung mount would block them all
alike. Nothing else can block that thread: a log that refuses is set aside and tried again.
"""

import asyncio
import contextlib
import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import accumulate, islice

from kuntur.access.courier.appends import Append, Entry, OpenLog
from kuntur.access.courier.journal import Journal
from kuntur.access.courier.threads import Threads
from kuntur.model.access_protocol import MOST_EVENTS
from kuntur.transfer.files import disk

LOGS_PER_BATCH = 64
ENTRIES_PER_APPEND = 4096
BUSY_ENTRIES = 5  # More than one job's events. The next ones then gather, to share their syncs.
GATHER_SECONDS = 0.015
FIRST_RETRY_SECONDS = 0.02
LAST_RETRY_SECONDS = 2.0
HUNG_SECONDS = 30.0
GIVE_UP_SECONDS = 86400.0


class Log:
    """A log that has events waiting."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.waiting: deque[Entry] = deque()
        self.append: Append | None = None
        self.delay = FIRST_RETRY_SECONDS
        self.last_written = time.monotonic()

    def next_append(self) -> Append:
        """The append in progress, or else a new one of the oldest waiting entries."""
        if self.append is None:
            totals = accumulate(entry.count for entry in islice(self.waiting, ENTRIES_PER_APPEND))
            count = max(sum(total <= MOST_EVENTS for total in totals), 1)
            self.append = Append(self.path, [self.waiting.popleft() for _ in range(count)])
        return self.append


class Logs:
    """Queues events by log, and writes them. `written` and `stalled` are called with task ids."""

    def __init__(
        self,
        journal: Journal,
        spawn: asyncio.TaskGroup,
        written: Callable[[list[int]], None],
        stalled: Callable[[int, str], None],
    ) -> None:
        self._journal = journal
        self._spawn = spawn
        self._written = written
        self._stalled = stalled
        self._threads = Threads()
        self._logs: dict[str, Log] = {}
        self._ready: dict[str, deque[Log]] = {}  # By directory, while a task works on it.

    def add(self, path: str, entry: Entry) -> None:
        self._log(path).waiting.append(entry)

    def resume(self, append: Append) -> None:
        """Finish an append that an earlier courier began."""
        self._log(append.path).append = append

    def _log(self, path: str) -> Log:
        if path not in self._logs:
            self._logs[path] = Log(path)
            self._make_ready(self._logs[path])
        return self._logs[path]

    def _make_ready(self, log: Log) -> None:
        directory = os.path.dirname(log.path)
        if directory not in self._ready:
            self._ready[directory] = deque()
            self._spawn.create_task(self._work_on(directory))
        self._ready[directory].append(log)

    async def _work_on(self, directory: str) -> None:
        """Write batches until no log of this directory has events ready."""
        ready = self._ready[directory]
        while ready:
            logs = [ready.popleft() for _ in range(min(len(ready), LOGS_PER_BATCH))]
            errors = await self._write(directory, [log.next_append() for log in logs])
            written = []
            for log in logs:
                if log.path not in errors:
                    log.last_written = time.monotonic()
                elif time.monotonic() < log.last_written + GIVE_UP_SECONDS:
                    self._set_aside(log, errors[log.path])
                    continue
                else:
                    _give_up(log.next_append(), errors[log.path])
                written += log.next_append().ids
                log.append, log.delay = None, FIRST_RETRY_SECONDS
                if log.waiting:
                    ready.append(log)
                else:
                    del self._logs[log.path]
            self._written(written)
            if BUSY_ENTRIES <= len(written) < ENTRIES_PER_APPEND:
                await asyncio.sleep(GATHER_SECONDS)
        del self._ready[directory]

    async def _write(self, directory: str, appends: list[Append]) -> dict[str, str]:
        def report() -> None:
            for append in appends:
                self._report(append, f"its file system has not answered for {HUNG_SECONDS:.0f} s")

        alarm = asyncio.get_running_loop().call_later(HUNG_SECONDS, report)
        errors = await self._threads.run(lambda: write_batch(self._journal, directory, appends))
        alarm.cancel()
        return errors

    def _set_aside(self, log: Log, reason: str) -> None:
        self._report(log.next_append(), reason)
        asyncio.get_running_loop().call_later(log.delay, self._make_ready, log)
        log.delay = min(log.delay * 2, LAST_RETRY_SECONDS)

    def _report(self, append: Append, reason: str) -> None:
        self._stalled(append.entries[0].id, f"cannot write the event log {append.path}: {reason}")


def _give_up(append: Append, reason: str) -> None:
    """Drop an append, and log its events. A task that never ends would keep every later one in the
    journal."""
    events = b"".join(append.events()).decode()
    logging.getLogger(__name__).error(
        "gave up on %s: %s. These events are missing from it:\n%s", append.path, reason, events
    )


def write_batch(journal: Journal, directory: str, appends: list[Append]) -> dict[str, str]:
    """Write and sync the appends. Returns the reason for each failure, by path."""
    errors: dict[str, str] = {}

    @contextlib.contextmanager
    def attempt(*affected: Append) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            errors.update((append.path, disk.explain(error)) for append in affected)
        except Exception as error:  # It must stop no other log.
            errors.update((one.path, f"a bug in Kuntur: {error!a:.200}") for one in affected)

    logs: list[OpenLog] = []
    for append in appends:
        with attempt(append):
            logs.append(OpenLog(append))
    if new := [log for log in logs if log.append.offset is None]:
        with attempt(*(log.append for log in new)):
            _record(journal, new)
    for log in logs:
        if log.append.path not in errors:
            with attempt(log.append):
                log.write()
    files = [log for log in logs if log.regular and log.append.path not in errors]
    disk.start_writing([log.descriptor for log in files])
    for log in files:
        with attempt(log.append):
            os.fsync(log.descriptor)
    if created := [log.append for log in files if not log.append.offset]:
        with attempt(*created):
            disk.sync_directory(directory)
    for log in logs:
        with contextlib.suppress(OSError):  # The sync has reported whatever this would.
            os.close(log.descriptor)
    return errors


def _record(journal: Journal, logs: list[OpenLog]) -> None:
    """Record in the journal where each append starts. After the journal was rebuilt, an event may
    be anywhere in its log already."""
    starts = [(log.append, 0 if log.append.ids[0] <= journal.unknown else log.size) for log in logs]
    journal.record_appends(
        [Append(append.path, append.entries, offset) for append, offset in starts]
    )
    for append, offset in starts:
        append.offset = offset
