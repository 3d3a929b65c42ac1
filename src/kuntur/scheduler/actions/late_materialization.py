"""The jobs of a cluster that max_idle or max_materialize has not yet let into the queue.

A hold, release or edit of such a job is stored as its *pending* state, and is applied when the job
is materialized. The key-value table has an entry for each *chunk* of procs, so that a change
rewrites little however large the cluster is.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from kuntur.model.api import Attributes
from kuntur.model.codes import Hold, Status
from kuntur.scheduler.jobs.job import Cluster, Job, Shared, own_item
from kuntur.scheduler.state.state import State

PENDING = "unmade"  # Stored by cluster and chunk: each Pending, after its count of procs.
CHUNK = 2048  # Part of the stored format.
HOLD_KEYS = ("holdreason", "holdreasoncode", "holdreasonsubcode")


class Pending(NamedTuple):
    """What is done to a job as it is materialized, in this order."""

    edits: tuple[tuple[str, str], ...] = ()
    release: str = ""  # The reason, for a job that was submitted on hold.
    hold: str = ""  # The reason.
    subcode: int = 0
    made: bool = False  # It was materialized before its turn, to be removed.

    def edited(self, attributes: Attributes) -> "Pending":
        names = set(map(str.lower, attributes))
        kept = (edit for edit in self.edits if edit[0].lower() not in names)
        return self._replace(edits=(*kept, *attributes.items()))

    def released(self, reason: str) -> "Pending":
        return self._replace(hold="", subcode=0) if self.hold else self._replace(release=reason)


def chunks(procs: range) -> Iterator[range]:
    for start in range(procs.start - procs.start % CHUNK, procs.stop, CHUNK):
        yield range(max(start, procs.start), min(start + CHUNK, procs.stop))


def pending(state: State, cluster: Cluster, procs: range) -> Iterator[tuple[range, Pending]]:
    """Split `procs` into parts that each have one pending state, and yield each with its state."""
    for chunk in chunks(procs):
        stop = chunk.start - chunk.start % CHUNK
        for count, (edits, *rest) in state.kv_table[PENDING].get(
            _key(cluster, chunk.start), [(CHUNK, Pending())]
        ):
            start, stop = stop, stop + count
            if start >= chunk.stop:
                break
            if part := range(max(start, chunk.start), min(stop, chunk.stop)):
                yield part, Pending(tuple(map(tuple, edits)), *rest)


def revise(
    state: State, cluster: Cluster, procs: Sequence[int], change: Callable[[int, Pending], Pending]
) -> None:
    """Change the pending state of some procs of one chunk. `change` gets the index in `procs`."""
    first = procs[0] - procs[0] % CHUNK
    parts = pending(state, cluster, range(first, first + CHUNK))
    states = [one for part, one in parts for _ in part]
    for index, proc in enumerate(procs):
        states[proc - first] = change(index, states[proc - first])
    body = [(len(list(same)), one) for one, same in groupby(states)]
    state.kv_table.put(PENDING, _key(cluster, first), body)


def forget(state: State, cluster: Cluster) -> None:
    for chunk in chunks(range(cluster.total)):
        state.kv_table.delete(PENDING, _key(cluster, chunk.start))


def previews(state: State, cluster: Cluster, procs: Iterable[int]) -> list[Job]:
    """Return the unmaterialized jobs among some procs of one chunk, as they would be made now."""
    jobs: list[Job] = []
    if not (wanted := set(procs)) or not cluster.unmade:
        return jobs
    span = range(max(min(wanted), cluster.record.made), min(max(wanted) + 1, cluster.total))
    for part, one in pending(state, cluster, span):
        if one.made:
            continue
        edits = (*cluster.record.edits.items(), *one.edits)
        own = Shared({name.lower(): own_item(text) for name, text in edits})
        if one.hold:
            own.update(
                zip(HOLD_KEYS, (one.hold, Hold.USER_REQUEST.value, one.subcode), strict=True)
            )
        elif one.release:
            own.update(dict.fromkeys(HOLD_KEYS), releasereason=one.release)
        status = Status.HELD.value if one.hold else Status.IDLE.value if one.release else 0
        for made in cluster.describe(part):
            for job in made:
                if job.proc in wanted:
                    job.own, job.status = own, status or job.status
                    jobs.append(job)
    return jobs


def _key(cluster: Cluster, proc: int) -> str:
    return f"{cluster.id} {proc // CHUNK}"
