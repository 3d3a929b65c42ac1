"""The operations that only read."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import TypeVar

import msgspec

from kuntur.classad import UNDEFINED, Expr, Value, evaluate, is_true, parse, unparse
from kuntur.manager.engine import Engine
from kuntur.model import api
from kuntur.model.codes import Status
from kuntur.model.identity import Caller
from kuntur.model.records import JobRecord
from kuntur.scheduler.jobs import Cluster, Job, string, whole_number
from kuntur.scheduler.selection import Selector, Veiled, parse_id
from kuntur.scheduler.slot_ads import listing
from kuntur.store.store import Store

T = TypeVar("T")

# A page ends at either bound. So output starts soon, and work stops when nobody asks for more.
PAGE_BYTES = 1 << 19
PAGE_SECONDS = 0.5
HISTORY_PER_READ = 500
BATCH_KEYS = ("jobbatchname", "jobbatchid")
STATUS_NAMES = {status.value: status.name.lower() for status in Status}


async def rows(engine: Engine, caller: Caller, query: api.Query) -> api.Rows:
    readers = [_reader(parse(text), engine.state.now) for text in query["columns"]]
    page, after = await _page(engine, caller, query, lambda job: [f(job) for f in readers])
    return {"rows": page, "next": after}


async def ads(engine: Engine, caller: Caller, query: api.Query) -> api.Ads:
    wanted, now = {name.lower() for name in query["columns"]}, str(int(engine.state.now))

    def attributes(job: Job | Veiled) -> api.Attributes:
        texts = job.texts() | {"ServerTime": now}
        return {k: v for k, v in texts.items() if k.lower() in wanted} if wanted else texts

    page, after = await _page(engine, caller, query, attributes)
    return {"ads": page, "next": after}


def _reader(column: Expr, now: float) -> Callable[[Job | Veiled], api.Cell]:
    key = column.text.lower()
    is_name = column.references == {key} and not column.reads_clock

    def read(job: Job | Veiled) -> api.Cell:
        if is_name and ((found := job.lookup(key)) is None or type(found) in (int, str)):
            return found  # type: ignore[return-value]
        return _cell(evaluate(column, job, now=now))

    return read


def _cell(found: Value) -> api.Cell:
    if isinstance(found, int | str) or (isinstance(found, float) and math.isfinite(found)):
        return found
    return None if found is UNDEFINED else {"literal": unparse(found)}


async def _page(
    engine: Engine, caller: Caller, query: api.Query, show: Callable[[Job | Veiled], T]
) -> tuple[list[T], str | None]:
    """What `show` makes of the next selected jobs, and where to go on from."""
    selector = Selector(query["select"], caller, engine.state.now)
    if query["source"] == "history":
        await engine.committed()
    source = _queue if query["source"] == "queue" else history
    page: list[T] = []
    limit, room = query.get("limit", math.inf), PAGE_BYTES
    deadline = math.inf  # Until the first job, so that every page gets further.
    async for job, position in engine.paced(source(engine, selector, query)):
        if len(page) >= limit:
            break
        if (now := time.monotonic()) > deadline or room <= 0:
            return page, str(position)
        if job and selector.accepts(job):
            page.append(show(selector.visible(job)))
            room -= len(msgspec.json.encode(page[-1]))
        deadline = min(deadline, now + PAGE_SECONDS)
    _finished_cluster.cache_clear()
    return page, None


def _queue(engine: Engine, selector: Selector, query: api.Query) -> Iterator[tuple[Job, Job]]:
    cluster, proc = parse_id(query.get("after", "0.0"))
    return ((job, job) for job in selector.queue(engine.state, (cluster, proc or 0)))


def history(
    engine: Engine, selector: Selector, query: api.Query
) -> Iterator[tuple[Job | None, int]]:
    """None stands for a job that was read and is not named: reading those takes time too."""
    before = parse_id(query["after"])[0] if "after" in query else None
    since = parse(query["since"]) if "since" in query else None
    clusters = engine.state.clusters
    for position, record in _records(engine.store, None if since else selector, before):
        cluster = clusters.get(record.cluster) or _finished_cluster(engine.store, record.cluster)
        if cluster is None:
            continue  # It has passed its retention since the record was read.
        job = cluster.restore(record)
        if since and is_true(evaluate(since, selector.visible(job))):
            return
        yield job if selector.names(job) else None, position + 1


def _records(
    store: Store, selector: Selector | None, before: int | None
) -> Iterator[tuple[int, JobRecord]]:
    """Newest first, and at least those that `selector` names."""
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
        # A search by cluster sorts all of its jobs each time. Where they lie thick, just walk on.
        among = None if 10 * len(ours) > found[0][0] - before else named


@lru_cache(maxsize=1024)  # From page to page: a cluster's item table may be large.
def _finished_cluster(store: Store, id: int) -> Cluster | None:
    stored = store.cluster(id)
    return Cluster(*stored) if stored else None


async def summary(engine: Engine, caller: Caller, select: api.Selection) -> api.Summary:
    selector = Selector(select, caller, engine.state.now)
    groups: list[api.Group] = []
    totals: Counter[int] = Counter()
    batches: dict[tuple[int, str, str], api.Group] = {}
    async for found in engine.paced(_survey(engine, selector, totals)):
        if isinstance(found, Job) and selector.accepts(found):
            key = found.cluster.id, string(found, "jobbatchname"), string(found, "jobbatchid")
            if not (group := batches.get(key)):
                groups.append(group := batches.setdefault(key, _group(found)))
            status = STATUS_NAMES[found.status]
            group["last_proc"] = found.proc
            group["counts"][status] = group["counts"].get(status, 0) + 1
        elif isinstance(found, list):
            groups += found
    return {"name": engine.state.site.name, "groups": groups, "all_users": _named(totals)}


def _survey(
    engine: Engine, selector: Selector, totals: Counter[int]
) -> Iterator[Job | list[api.Group]]:
    """For each cluster its groups, if its counts tell them, or else its jobs."""
    for cluster in list(engine.state.clusters.values()):
        totals.update(cluster.counts)
        whole = cluster.jobs and not selector.constraint and selector.names_all_of(cluster)
        if whole and _is_one_batch(cluster):
            group = _group(next(iter(cluster.jobs.values())))
            group["last_proc"] = next(reversed(cluster.jobs))
            group["counts"] = _named(cluster.counts)
            yield [group]
        else:
            yield []
            yield from selector.candidates(cluster)


def _named(counts: Counter[int]) -> dict[str, int]:
    return {STATUS_NAMES[status]: count for status, count in counts.items() if count}


def _is_one_batch(cluster: Cluster) -> bool:
    templates = cluster.templates
    return cluster.record.spellings.keys().isdisjoint(BATCH_KEYS) and all(
        template.varying.isdisjoint(BATCH_KEYS)
        and isinstance(template.lookup(key), str | None)
        and template.lookup(key) == templates[0].lookup(key)
        for template in templates
        for key in BATCH_KEYS
    )


def _group(first: Job) -> api.Group:
    cluster = first.cluster
    return {
        "owner": cluster.owner,
        "cluster": cluster.id,
        "batch_name": string(first, "jobbatchname") or None,
        "batch_id": string(first, "jobbatchid") or None,
        "submitted": whole_number(first, "qdate") or 0,
        "total": cluster.total,
        "done": cluster.record.made - len(cluster.jobs),
        "first_proc": first.proc,
        "last_proc": first.proc,
        "counts": {},
    }


async def slots(engine: Engine, caller: Caller, request: api.Page) -> api.Ads:
    """By the machines' names. One machine's slots are on one page."""
    state, first = engine.state, request.get("after", "")
    client, now = state.site.name.rpartition("@")[2], str(int(state.now))
    times = {"MyCurrentTime": now, "LastHeardFrom": now}
    page: list[api.Attributes] = []
    room = PAGE_BYTES
    for name, machine in sorted(state.machines.items()):
        if name >= first and (machine.listed or machine.is_lost):
            if room <= 0:
                return {"ads": page, "next": name}
            found = [ad | times for ad in listing(machine, client)]
            page += found
            room -= len(msgspec.json.encode(found))
    return {"ads": page, "next": None}
