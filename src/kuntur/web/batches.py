"""The views of batches and their progress. The progress comes from the pool's counts."""

import time
from collections import deque
from collections.abc import Iterable
from typing import TypedDict

from kuntur.batches.counting import ENDED, add_up, ended, tallies
from kuntur.errors import KunturError
from kuntur.model import api
from kuntur.model.batches import Tally
from kuntur.web.user import Facts, User

MAX_BATCHES = 100
MAX_JOBS = 50
RECENT_JOBS = 500  # The batches that have ended are found among so many of the newest in history.
RECENT_BATCHES = 10
PROGRESS_POINTS = 30
MAX_REMEMBERED = 2000
JOB_COLUMNS = "ClusterId ProcId JobStatus ExitCode RemoteHost LastRemoteHost DAGNodeName Cmd"


class AskBatches(TypedDict):
    """A request for the list of batches."""

    everyone: bool
    search: str


class AskBatch(TypedDict):
    """A request for the page of one batch."""

    cluster: int


class Batches:
    """Serves the list of batches and the page of one, and remembers their rate of progress."""

    def __init__(self) -> None:
        self._progress: dict[int, deque[tuple[float, int]]] = {}  # When so many had ended.
        self._ended: dict[int, list[Tally]] = {}  # These never change.

    def listing(self, user: User, asked: AskBatches) -> Facts:
        queued = tallies(user.pool, {"mine": not asked["everyone"]})
        search = asked["search"].strip().lower()
        found = [
            batch
            for batch in reversed(_group_into_batches([*self._recent(user, queued), *queued]))
            if asked["everyone"] or batch[0]["owner"] == user.name
            if search in "{cluster} {owner} {batch_name}".format_map(batch[0]).lower()
        ]
        shown = [self._describe(batch) for batch in found[:MAX_BATCHES]]
        return {"batches": shown, "more": len(found) - len(shown)}

    def one(self, user: User, asked: AskBatch) -> Facts:
        id = asked["cluster"]
        if not (named := tallies(user.pool, {"ids": [str(id)]})):
            raise KunturError(f"there is no cluster {id}", "it may have left history")
        queued = tallies(user.pool, {"users": [named[0]["owner"]]})
        known = {one["cluster"]: one for one in (*named, *self._recent(user, queued), *queued)}
        batch = next(b for b in _group_into_batches(known.values()) if known[id] in b)
        select = api.Selection(ids=[str(one["cluster"]) for one in batch])
        return {
            **self._describe(batch),
            "queued": user.jobs("queue", select, JOB_COLUMNS, MAX_JOBS),
            "ended": user.jobs("history", select, JOB_COLUMNS, MAX_JOBS),
        }

    def _recent(self, user: User, queued: list[Tally]) -> list[Tally]:
        """Return the counts of the clusters that have ended most recently."""
        jobs = user.jobs("history", {}, "ClusterId DAGManJobId", RECENT_JOBS)
        live = {one["cluster"] for one in queued}
        ids = dict.fromkeys(job["ClusterId"] for job in jobs if not job["DAGManJobId"])
        found = []
        for id in [id for id in ids if id not in live][:RECENT_BATCHES]:
            known = self._ended.get(id) or tallies(user.pool, {"ids": [str(id)]})
            if all(state in ENDED for one in known for state in one["counts"]):
                if len(self._ended) > MAX_REMEMBERED:
                    self._ended.clear()
                self._ended[id] = known
                found += known
        return found

    def _describe(self, batch: list[Tally]) -> Facts:
        first, counts = batch[0], add_up(batch)
        done = ended(counts)
        is_moving = counts["running"] + counts["idle"] + counts["waiting"] > 0
        return {
            "cluster": first["cluster"],
            "name": first["batch_name"] or f"Cluster {first['cluster']}",
            "owner": first["owner"],
            "submitted": first["submitted"],
            "is_dag": "nodes" in first,
            "ids": [str(one["cluster"]) for one in batch],
            "counts": +counts,
            "seconds_left": self._seconds_left(first, done, counts.total()) if is_moving else None,
        }

    def _seconds_left(self, first: Tally, done: int, total: int) -> int | None:
        """Estimate the time left from recent progress, or at first from that since submission."""
        if len(self._progress) > MAX_REMEMBERED:
            self._progress.clear()
        start = deque([(float(first["submitted"]), 0)], PROGRESS_POINTS)
        points, now = self._progress.setdefault(first["cluster"], start), time.time()
        if done != points[-1][1]:
            points.append((now, done))
        then, before = points[0]
        return round((total - done) * (now - then) / (done - before)) if done > before else None


def _group_into_batches(clusters: Iterable[Tally]) -> list[list[Tally]]:
    """Group clusters into batches, oldest first.

    A batch is a DAG with its nodes, or one user's clusters that have the same batch name.
    """
    batches: dict[object, list[Tally]] = {}
    keys: dict[tuple[str, int], object] = {}
    for one in sorted(clusters, key=lambda one: one["cluster"]):
        owner, is_named = one["owner"], one["batch_name"] and "nodes" not in one
        own = (owner, one["batch_name"]) if is_named else one["cluster"]
        key = keys[owner, one["cluster"]] = keys.get((owner, one.get("dag", 0)), own)
        batches.setdefault(key, []).append(one)
    return list(batches.values())
