"""The read-only operations behind condor_q, condor_history and condor_status."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TypeVar, cast

import msgspec

from kuntur.classad import evaluate, is_true, load, parse, parse_typed, unparse
from kuntur.manager.engine.engine import Engine, pulled
from kuntur.model import api, secrets
from kuntur.model.identity import Caller
from kuntur.model.records import JobRecord
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.requests import listings
from kuntur.scheduler.selection import Selector, parse_id
from kuntur.store.store import Store

T = TypeVar("T")

# A page ends at either bound. So output starts soon, and work stops when nobody asks for more.
PAGE_BYTES = 1 << 19
PAGE_SECONDS = 0.5
HISTORY_PER_READ = 500


async def rows(engine: Engine, caller: Caller, query: api.Query) -> api.Rows:
    """Return a page of the selected jobs, each as the values of the query's columns."""
    selector = Selector(query["select"], caller, engine.state.now)
    readers = [listings.ColumnReader(parse(text), selector) for text in query["columns"]]

    def show(jobs: list[Job]) -> list[Sequence[api.Cell]]:
        if len(jobs) > 1 and readers:
            return list(zip(*(reader.of_all(jobs) for reader in readers), strict=True))
        return [[reader.of(job) for reader in readers] for job in map(selector.visible, jobs)]

    page, after = await _page(
        engine, selector, query, show, lambda job: all(one.is_quick(job) for one in readers)
    )
    return {"rows": cast(list[list[api.Cell]], page), "next": after}


async def ads(engine: Engine, caller: Caller, query: api.Query) -> api.Ads:
    """Return a page of the selected jobs' ads."""
    selector = Selector(query["select"], caller, engine.state.now)
    wanted, now = {name.lower() for name in query["columns"]}, str(int(engine.state.now))

    def show(jobs: list[Job]) -> list[api.Attributes]:
        texts = selector.visible(jobs[0]).texts() | {"ServerTime": now}
        return [{k: v for k, v in texts.items() if k.lower() in wanted} if wanted else texts]

    page, after = await _page(engine, selector, query, show, lambda _: False)
    return {"ads": page, "next": after}


async def _page(
    engine: Engine,
    selector: Selector,
    query: api.Query,
    show: Callable[[list[Job]], list[T]],
    at_once: Callable[[Job], bool],
) -> tuple[list[T], str | None]:
    """Return one page of selected jobs, formatted by `show`, and the next page's cursor."""
    source: Iterator[tuple[list[Job], object]]
    if query["source"] == "history":
        await engine.committed()
        found = history(engine, selector, query)
        source = (([job] if job and selector.accepts(job) else [], at) for job, at in found)
    else:
        cluster, proc = parse_id(query.get("after", "0.0"))
        filtered = selector.filter(selector.queue(engine.state, (cluster, proc or 0)), at_once)
        source = ((jobs if accepted else [], jobs[0]) for jobs, accepted in filtered)
    page: list[T] = []
    limit, bytes_left = query.get("limit", sys.maxsize), PAGE_BYTES
    deadline = math.inf  # Until the first job, so that every page gets further.
    async for jobs, position in pulled(engine, source):
        if len(page) >= limit:
            break
        if (now := time.monotonic()) > deadline or bytes_left <= 0:
            return page, str(position)
        if jobs:
            shown = show(jobs[:1])
            if len(jobs) > 1:
                fitting = max(bytes_left // len(msgspec.json.encode(shown)), 1)
                shown = show(jobs[: min(fitting, limit - len(page))])
            page += shown
            bytes_left -= len(msgspec.json.encode(shown))
            if len(shown) < len(jobs) and len(page) < limit:
                return page, str(jobs[len(shown)])
        deadline = min(deadline, now + PAGE_SECONDS)
    _finished_cluster.cache_clear()
    return page, None


def history(
    engine: Engine, selector: Selector, query: api.Query
) -> Iterator[tuple[Job | None, int]]:
    """Yield finished jobs, newest first, each with its cursor.

    A job that the selector does not name is yielded as None, so that the caller can pause.
    """
    before = parse_id(query["after"])[0] if "after" in query else None
    since = parse_typed(query["since"]) if "since" in query else None
    clusters = engine.state.clusters
    for position, record in _records(engine.store, None if since else selector, before):
        cluster = clusters.get(record.cluster) or _finished_cluster(engine.store, record.cluster)
        if cluster is None:
            continue  # It has passed its retention since the record was read.
        job = cluster.restore(record)
        if cluster.id in clusters or cluster.size > secrets.LARGE_BYTES:
            _hide_secrets(job)
        if since and is_true(evaluate(since, selector.visible(job))):
            return
        yield job if selector.names(job) else None, position + 1


def _hide_secrets(job: Job) -> None:
    """Hide a finished job's secrets, which its cluster keeps for the jobs that are still queued."""
    for key in secrets.KEYS:
        text = unparse(item) if (item := job.lookup(key)) else ""
        if text and (cleared := secrets.without_secrets(key, text)) != text:
            job.own = {**job.values(), key: load(cleared)}


def _records(
    store: Store, selector: Selector | None, before: int | None
) -> Iterator[tuple[int, JobRecord]]:
    """Yield history records, newest first, including all that `selector` names."""
    named = among = selector.cluster_ids if selector else None
    if selector and named and not selector.whole:
        jobs = [(cluster, proc) for cluster, procs in selector.procs.items() for proc in procs]
        found = sorted(store.finished_jobs(jobs), key=lambda row: -row[0])
        yield from (row for row in found if before is None or row[0] < before)
        return
    while found := store.history(before, among, HISTORY_PER_READ):
        ours = [row for row in found if named is None or row[1].cluster in named]
        yield from ours
        before = found[-1][0]
        # A search by cluster sorts all of its jobs each time. Where they are dense, scan instead.
        among = None if 10 * len(ours) > found[0][0] - before else named


@lru_cache(maxsize=1024)  # From page to page: a cluster's item table may be large.
def _finished_cluster(store: Store, id: int) -> Cluster | None:
    stored = store.cluster(id)
    return Cluster(*stored) if stored else None


async def summary(engine: Engine, caller: Caller, select: api.Selection) -> api.Summary:
    """Count the selected jobs by batch and status, for condor_q's default table."""
    return await engine.run(listings.summary(engine.state, caller, select))


async def slots(engine: Engine, caller: Caller, request: api.Page) -> api.Slots:
    """Return a page of slot ads, ordered by machine. One machine's slots are on one page."""
    return listings.slots(engine.state, request, PAGE_BYTES)
