"""The events of a log as objects."""

import os
import time
import warnings
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from kuntur.client.restarting import PoolRestarter
from kuntur.eventlog.details import read_details, read_time
from kuntur.eventlog.reader import LogReader, may_be_remote
from kuntur.host.backoff import backoff
from kuntur.library.submitting import KunturWarning
from kuntur.model.codes import Event as EventType

if TYPE_CHECKING:
    from kuntur.client.remote_logs import RemoteLog

FIRST_PAUSE, LONGEST_PAUSE = 0.005, 0.2
_TYPES = {kind.value: kind for kind in EventType}


@dataclass(frozen=True)
class Event:
    """One event of an event log."""

    type: EventType | int  # A plain number for an event that only HTCondor writes.
    cluster: int
    proc: int
    time: datetime | None  # On the submit host's clock, with no time zone.
    details: Mapping[str, Any]  # Under HTCondor's names, such as ReturnValue and HoldReason.
    text: str = field(repr=False)

    @property
    def job(self) -> str:
        return f"{self.cluster}.{self.proc}"


class EventLog:
    """Reads an event log, and each of its events once. Only a remote user's needs a pool."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._reader = LogReader(os.path.abspath(path))
        self._close = weakref.finalize(self, self._reader.close)
        self._unread = self._reader.events()  # Kept, since a caller may stop at any event.
        self._remote: RemoteLog | None = None
        self._restarter = PoolRestarter(
            self._reader.path, partial(warnings.warn, category=KunturWarning)
        )

    def read(self) -> Iterator[Event]:
        """Yield the events that have not been returned yet, without waiting for new ones."""
        while event := self._next():
            yield event

    def follow(self, timeout: float | None = None) -> Iterator[Event]:
        """Yield events as they are written, without end or for `timeout` seconds."""
        for _ in polls(timeout):
            yield from self.read()
            self._restarter.check()

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fetch(self) -> None:
        """Fetch a remote user's new events. An unreachable pool only delays them."""
        if not self._remote and may_be_remote(self._reader.path):
            from kuntur.client import remote_logs

            self._remote = remote_logs.RemoteLog(self._reader.path)
            weakref.finalize(self, self._remote.close)
        if self._remote:
            self._remote.update()

    def _next(self) -> Event | None:
        if not self._close.alive:
            return None
        logged = next(self._unread, None)
        while not logged:
            self._fetch()
            self._unread = self._reader.events()
            if not (logged := next(self._unread, None)) and not self._reader.follow_replacement():
                return None
        code, cluster, proc, data = logged
        text = data.decode(errors="replace")
        details = read_details(code, text)
        return Event(_TYPES.get(code, code), cluster, proc, read_time(text), details, text)


def polls(timeout: float | None) -> Iterator[None]:
    """Yield at once, then after pauses that grow, and a last time when `timeout` has passed."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    pauses = backoff(FIRST_PAUSE, 1.2, LONGEST_PAUSE)
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(next(pauses), left))
        yield
