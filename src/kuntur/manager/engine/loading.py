"""Loads the scheduler from the store, without what is damaged or is known to make it fail."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from kuntur.manager.engine.fleet import HEAD_SETTINGS, HeadSettings
from kuntur.manager.engine.members import BARRED, INVITE, MEMBER, Invite, Member
from kuntur.manager.engine.metrics import SAMPLES
from kuntur.manager.engine.suspects import Suspects
from kuntur.model.codes import Status
from kuntur.model.overview import Sample
from kuntur.model.records import Entry, JobRecord, Snapshot
from kuntur.scheduler.core import Scheduler
from kuntur.scheduler.requests import recovery
from kuntur.scheduler.settings import Settings
from kuntur.store import salvage
from kuntur.store.store import Store

UPGRADED = "upgraded"  # The kind of entry that records a finished change to old rows.

# The format of each kind of entry in the key-value table.
ENTRIES: dict[str, Any] = {
    **recovery.ENTRIES,
    BARRED: Any,  # Only its presence counts.
    HEAD_SETTINGS: HeadSettings,
    INVITE: Invite,
    MEMBER: Member,
    SAMPLES: Sample,
    UPGRADED: bool,
}

log = logging.getLogger(__name__)


def load(store: Store, settings: Settings, suspects: Suspects, now: float) -> Scheduler:
    snapshot = store.load()
    snapshot.entries = list(_readable_entries(snapshot, suspects, now))
    lost = {id for id, verdict in suspects.clusters.items() if verdict.tries}
    snapshot.clusters = [
        (record, salvage.description(record) if record.id in lost else description)
        for record, description in snapshot.clusters
        if record.id not in suspects.unloadable
    ]
    snapshot.finished = (row for row in snapshot.finished if row[0] not in suspects.unloadable)
    if suspects.jobs or lost or suspects.unloadable:
        snapshot.jobs = _without_faulty_runs(snapshot.jobs, suspects, lost)
    return recovery.restore(settings, snapshot, suspects, now, log.error)


def _readable_entries(snapshot: Snapshot, suspects: Suspects, now: float) -> Iterator[Entry]:
    """Yield the key-value entries that can be decoded.

    The others stay in the store, until an entry of the same name replaces them.
    """
    for kind, name, text in snapshot.entries:
        try:
            msgspec.json.decode(text, type=ENTRIES.get(kind, Any))
        except salvage.UNREADABLE as error:
            log.error("the stored %s %r cannot be read, and is ignored: %s", kind, name, error)
            if kind == BARRED:
                yield kind, name, "0"
            recovery.note_unreadable(snapshot, kind, name)
        else:
            if not suspects.drops_entry(kind, name, now):
                yield kind, name, text


def _without_faulty_runs(
    rows: Iterable[JobRecord], suspects: Suspects, lost: set[int]
) -> Iterator[JobRecord]:
    """Yield the job records, without the runs and edits that have caused repeated errors.

    The agent of a run that is dropped here is later told to kill it.
    """
    for row in rows:
        verdict = suspects.jobs.get((row.cluster, row.proc))
        if row.cluster in lost or (verdict and verdict.tries):
            row.run = None
        if verdict and verdict.tries > 1:
            row.status, row.own, row.columns = Status.IDLE.value, {}, None
        if row.cluster not in suspects.unloadable:
            yield row
