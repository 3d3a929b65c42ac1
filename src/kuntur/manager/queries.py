"""The operations that only read."""

import math
from collections.abc import AsyncIterator, Callable
from typing import TypeVar

from kuntur.classad import UNDEFINED, Expr, Value, evaluate, is_true, parse, unparse
from kuntur.errors import KunturError
from kuntur.manager.engine import Engine
from kuntur.model import api
from kuntur.model.codes import Status
from kuntur.scheduler.jobs import Cluster, Job, string, whole_number
from kuntur.scheduler.selection import Selector, parse_id

T = TypeVar("T")

ROWS_PER_PAGE = 20_000
ADS_PER_PAGE = 1000
HISTORY_PER_READ = 2000
BATCH_KEYS = ("jobbatchname", "jobbatchid")


async def rows(engine: Engine, caller: str, query: api.Query) -> api.Rows:
    readers = [_reader(parse(text), engine.state.now) for text in query["columns"]]
    size = max(ROWS_PER_PAGE // max(len(readers), 1), 1)
    page, after = await _page(engine, caller, query, size, lambda job: [f(job) for f in readers])
    return {"rows": page, "next": after}


async def ads(engine: Engine, caller: str, query: api.Query) -> api.Ads:
    wanted, now = {name.lower() for name in query["columns"]}, str(int(engine.state.now))

    def attributes(job: Job) -> api.Attributes:
        texts = job.texts() | {"ServerTime": now}
        return {k: v for k, v in texts.items() if k.lower() in wanted} if wanted else texts

    page, after = await _page(engine, caller, query, ADS_PER_PAGE, attributes)
    return {"ads": page, "next": after}


def _reader(column: Expr, now: float) -> Callable[[Job], api.Cell]:
    key = column.text.lower()
    is_name = column.references == {key}

    def read(job: Job) -> api.Cell:
        if is_name and type(found := job.lookup(key)) in (int, str):
            return found  # type: ignore[return-value]
        return _cell(evaluate(column, job, now=now))

    return read


def _cell(found: Value) -> api.Cell:
    if isinstance(found, int | str) or (isinstance(found, float) and math.isfinite(found)):
        return found
    return None if found is UNDEFINED else {"literal": unparse(found)}


async def _page(
    engine: Engine, caller: str, query: api.Query, size: int, show: Callable[[Job], T]
) -> tuple[list[T], str | None]:
    """What `show` makes of the next selected jobs, and where to go on from."""
    selector = Selector(query["select"], caller, engine.state.now)
    limit = query.get("limit", math.inf)
    page: list[T] = []
    source = _queue if query["source"] == "queue" else _history
    async for job, position in source(engine, selector, query):
        if len(page) >= limit:
            break
        if len(page) >= size:
            return page, str(position)
        if selector.accepts(job):
            page.append(show(job))
    return page, None


async def _queue(
    engine: Engine, selector: Selector, query: api.Query
) -> AsyncIterator[tuple[Job, object]]:
    cluster, proc = parse_id(query.get("after", "0.0"))
    async for job in engine.paced(selector.queue(engine.state, (cluster, proc or 0))):
        yield job, job


async def _history(
    engine: Engine, selector: Selector, query: api.Query
) -> AsyncIterator[tuple[Job, object]]:
    await engine.committed()
    before = parse_id(query["after"])[0] if "after" in query else None
    since = parse(query["since"]) if "since" in query else None
    among = None if since else selector.cluster_ids
    while found := engine.store.history(before, among, HISTORY_PER_READ):
        clusters: dict[int, Cluster] = {}
        async for before, record in engine.paced(found):
            if record.cluster not in clusters:
                clusters[record.cluster] = _cluster(engine, record.cluster)
            job = clusters[record.cluster].restore(record)
            if since and is_true(evaluate(since, job)):
                return
            if selector.names(job):
                yield job, before + 1


def _cluster(engine: Engine, id: int) -> Cluster:
    if live := engine.state.clusters.get(id):
        return live
    if stored := engine.store.cluster(id):
        return Cluster(*stored)
    raise KunturError(f"the store has jobs of cluster {id}, but not the cluster")


async def summary(engine: Engine, caller: str, select: api.Selection) -> api.Summary:
    selector = Selector(select, caller, engine.state.now)
    groups: list[api.Group] = []
    async for cluster in engine.paced(selector.clusters(engine.state)):
        groups += await _groups(engine, selector, cluster)
    totals = {s: sum(c.counts[s] for c in engine.state.clusters.values()) for s in Status}
    return {"name": engine.state.site.name, "groups": groups, "all_users": _named(totals)}


def _named(counts: dict[int, int] | dict[Status, int]) -> dict[str, int]:
    return {Status(status).name.lower(): count for status, count in counts.items() if count}


async def _groups(engine: Engine, selector: Selector, cluster: Cluster) -> list[api.Group]:
    if cluster.jobs and not selector.constraint and selector.names_all_of(cluster):
        first, last = next(iter(cluster.jobs.values())), next(reversed(cluster.jobs))
        if _is_one_batch(cluster):
            return [_group(first) | {"last_proc": last, "counts": _named(cluster.counts)}]
    groups: dict[tuple[str, ...], api.Group] = {}
    async for job in engine.paced(selector.candidates(cluster)):
        if selector.accepts(job):
            batch = tuple(string(job, key) for key in BATCH_KEYS)
            group = groups.get(batch) or groups.setdefault(batch, _group(job))
            group["last_proc"] = job.proc
            status = Status(job.status).name.lower()
            group["counts"][status] = group["counts"].get(status, 0) + 1
    return list(groups.values())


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


async def slots(engine: Engine, caller: str, request: api.Nothing) -> api.Ads:
    state, found = engine.state, []
    for machine in state.machines.values():
        if machine.usable:
            jobs = sorted(
                machine.runs.values(), key=lambda job: job.run.claim.slot if job.run else 0
            )
            found += [machine.partitionable_ad(), *map(machine.dynamic_ad, jobs)]
    now = str(int(state.now))
    return {
        "ads": [ad | {"MyCurrentTime": now, "LastHeardFrom": now} for ad in found],
        "next": None,
    }
