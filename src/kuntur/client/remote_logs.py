"""Keeps a remote user's event log up to date. The submit host writes it in the spool.

A submit leaves a record in the log's directory, with a line of JSON for each cluster. It tells a
later reader which pool to ask. Logs without a record are read with no pool, and load none of this.
"""

import contextlib
import errno
import json
import os
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import BinaryIO, TypedDict

from kuntur.classad import Ad
from kuntur.client.couriers import courier_of
from kuntur.client.pool import Pool, ServerError, UnreachableError
from kuntur.client.remote import RemotePool
from kuntur.errors import KunturError
from kuntur.eventlog import formats
from kuntur.eventlog.reader import REMOTE_RECORD, LogReader
from kuntur.host import daemons, membership, system
from kuntur.host.home import Home
from kuntur.model import api
from kuntur.model.access_protocol import LogEvent
from kuntur.model.codes import Event
from kuntur.transfer import remote_spool
from kuntur.transfer.client.courier_client import Client
from kuntur.transfer.protocol.messages import InputsRequest, TransferError

PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 10
PAUSE_FACTOR = 5  # The pause after an update is this many times as long as the update took.
OPENS = (Event.SUBMIT, Event.CLUSTER_SUBMIT)
CLOSES = (Event.TERMINATED, Event.ABORTED, Event.CLUSTER_REMOVE)


class Entry(TypedDict):
    """One line of the record: where the logs of a cluster are kept on the submit host."""

    home: str  # Where this user keeps the token for the pool.
    host: str  # The submit host.
    cluster: int
    spooled: str  # The log's directory, as it is on the submit host.
    names: list[str]


def record(pool: Pool, cluster: int, logs: Iterable[str], spool: str) -> None:
    """Note where the logs of a cluster will be written. `spool` is its directory there."""
    directories, host = defaultdict(list), pool.site()["name"]
    for log in logs:
        directory, name = os.path.split(log)
        directories[directory].append(name)
    for directory, names in directories.items():
        here, spooled = system.native(directory), f"{spool}/{remote_spool.LOGS}{directory}"
        with open(os.path.join(here, REMOTE_RECORD), "a+b") as file:
            daemons.wait_for_turn(file.fileno())
            file.seek(0)
            entries = _entries(file)
            for entry in entries:  # Whoever deletes a log wants no more of its jobs.
                entry["names"] = [n for n in entry["names"] if os.path.exists(f"{here}/{n}")]
            entries.append(
                Entry(home=pool.home.root, host=host, cluster=cluster, spooled=spooled, names=names)
            )
            _write(file, entries)
            for name in names:
                open(f"{here}/{name}", "ab").close()


def _entries(file: BinaryIO) -> list[Entry]:
    entries = []
    for line in file:
        with contextlib.suppress(ValueError):  # A line that a crash has cut short.
            entries.append(json.loads(line))
    return entries


def _write(file: BinaryIO, entries: list[Entry]) -> None:
    file.truncate(0)
    file.writelines(json.dumps(entry).encode() + b"\n" for entry in entries if entry["names"])


class RemoteLog:
    """A local event log in which some jobs were submitted to another host."""

    def __init__(self, path: str) -> None:
        self._directory, self._name = os.path.split(path)
        self._path = path
        self._reader = LogReader(path)
        self._unended: dict[int, set[int]] = {}  # The procs, for each cluster that the log has.
        self._gone: set[int] = set()
        self._sizes: dict[int, int] = {}
        self._couriers: dict[tuple[str, str], tuple[Pool, Client]] = {}
        self._due = 0.0
        self._error: KunturError | None = None

    def close(self) -> None:
        self._reader.close()

    def update(self) -> KunturError | None:
        """Append the events that the submit host has and the local log lacks.

        It asks the pool only when an update is due, and only about unfinished jobs. Returns the
        error if the log is out of date for a reason that may be temporary.
        """
        if (began := time.monotonic()) >= self._due:
            try:
                for entry in self._unended_clusters():
                    self._update(entry)
                self._error = None
            except (UnreachableError, ServerError, TransferError) as error:
                self._error = error
                self._couriers.clear()  # Their tickets may have expired.
            pause = min(PAUSE_FACTOR * (time.monotonic() - began), LONGEST_PAUSE_SECONDS)
            self._due = time.monotonic() + max(PAUSE_SECONDS, pause)
        return self._error

    def _unended_clusters(self) -> list[Entry]:
        self._read_log()
        with open(os.path.join(self._directory, REMOTE_RECORD), "r+b") as file:
            daemons.wait_for_turn(file.fileno())
            entries = [entry for entry in _entries(file) if self._name in entry["names"]]
        ended = self._gone | {cluster for cluster, procs in self._unended.items() if not procs}
        return [entry for entry in entries if entry["cluster"] not in ended]

    def _read_log(self) -> None:
        if self._reader.follow_replacement():
            self._unended, self._sizes = {}, {}
        for code, cluster, proc, _ in self._reader.events():
            if code in OPENS:
                self._unended.setdefault(cluster, set()).add(proc)
            elif code in CLOSES:
                self._unended.setdefault(cluster, set()).discard(proc)

    def _update(self, entry: Entry) -> None:
        pool, courier = self._connect(entry)
        cluster, spooled = entry["cluster"], f"{entry['spooled']}/{self._name}"
        try:
            (found,) = courier.find(InputsRequest([(spooled, "log")], "", ""))
            if found.size != self._sizes.get(cluster):
                remote_spool.fetch_log(courier, cluster, spooled)
                self._sizes[cluster] = found.size
        except TransferError as error:
            if error.fault.subcode != errno.ENOENT:
                raise
            self._write_final_events(pool, cluster)

    def _connect(self, entry: Entry) -> tuple[Pool, Client]:
        if (key := (entry["home"], entry["host"])) not in self._couriers:
            if not (own := membership.load(home := Home(entry["home"]))):
                cause = f"{self._path} is written on {entry['host']}, whose pool you have left"
                raise KunturError(cause, "join it again, or delete the log")
            pool = RemotePool(home, own) if own.role == "user" else Pool(home)
            self._couriers[key] = pool, courier_of(pool, api.Where(host=entry["host"]))
        return self._couriers[key]

    def _write_final_events(self, pool: Pool, cluster: int) -> None:
        """Write the last events of a cluster whose log is gone from the submit host.

        That log is deleted when the last job leaves the queue, so the events are made from history.
        """
        select = api.Selection(ids=[str(cluster)])
        if list(pool.ads(api.Query(source="queue", select=select, columns=["ProcId"], limit=1))):
            return  # Its log is not written yet.
        columns = ["ProcId", "RemoveReason", "EnteredCurrentStatus"]
        jobs = list(pool.ads(api.Query(source="history", select=select, columns=columns)))
        with open(self._path, "ab") as log:
            daemons.wait_for_turn(log.fileno())
            self._read_log()
            unended = self._unended.get(cluster)
            for job in map(Ad.from_texts, jobs):
                if unended is None or job.integer("ProcId") in unended:
                    log.write(_aborted(cluster, job))
            if unended and -1 in unended:
                log.write(formats.heading(Event.CLUSTER_REMOVE, cluster, -1))
                log.write(f"{time.strftime('%F %T')} Cluster removed\n{formats.END}".encode())
        self._gone.add(cluster)


def _aborted(cluster: int, job: Ad) -> bytes:
    proc, when = job.integer("ProcId"), job.integer("EnteredCurrentStatus")
    reason = job.string("RemoveReason") or "It has left the queue; see condor_history."
    event = LogEvent("", Event.ABORTED, cluster, proc, when, {"Reason": reason})
    return formats.heading(Event.ABORTED, cluster, proc) + formats.describe(event)
