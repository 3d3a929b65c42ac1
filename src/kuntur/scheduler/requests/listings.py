"""What condor_q and condor_status show: columns, counts by batch, and slot ads."""

import math
from collections import Counter
from collections.abc import Generator, Iterator
from typing import Any

import msgspec

from kuntur.classad import UNDEFINED, Expr, Value, evaluate, unparse
from kuntur.classad.lookup import string, whole_number
from kuntur.model import api
from kuntur.model.codes import Status
from kuntur.model.identity import Caller
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.jobs.ranges import agree, column, differing
from kuntur.scheduler.machines.slot_ads import layers
from kuntur.scheduler.selection import PRIVATE, RedactedJob, Selector
from kuntur.scheduler.state.state import State

BATCH_KEYS = ("jobbatchname", "jobbatchid")
PLAIN = frozenset({int, str, bool, type(None)})
STATUS_NAMES = {status.value: status.name.lower() for status in Status}


class ColumnReader:
    """Evaluates one column."""

    def __init__(self, expression: Expr, selector: Selector) -> None:
        self._expression = expression
        self._selector = selector
        key = expression.text.lower()
        is_name = expression.references == {key} and not expression.reads_clock
        self._key = key if is_name and key not in PRIVATE else ""

    def of(self, job: Job | RedactedJob) -> api.Cell:
        if self._key and type(found := job.lookup(self._key)) in PLAIN:
            return found  # type: ignore[return-value]
        return _cell(evaluate(self._expression, job, now=self._selector.now))

    def is_quick(self, first: Job) -> bool:
        """Whether `of_all` can read the job range that starts with `first`."""
        if self._key in differing(first):
            return not isinstance(first.lookup(self._key), Expr)
        return agree(first, (), [self._expression])

    def of_all(self, job_range: list[Job]) -> list[Any]:
        visible = self._selector.visible
        if self._key not in differing(job_range[0]):
            return [self.of(visible(job_range[0]))] * len(job_range)
        cells = column(job_range, self._key)
        is_plain = PLAIN.issuperset(map(type, cells))
        return cells if is_plain else [self.of(visible(job)) for job in job_range]


def _cell(found: Value) -> api.Cell:
    if isinstance(found, int | str) or (isinstance(found, float) and math.isfinite(found)):
        return found
    return None if found is UNDEFINED else {"literal": unparse(found)}


def summary(
    state: State, caller: Caller, select: api.Selection
) -> Generator[None, None, api.Summary]:
    """Count the selected jobs by batch and status, for condor_q's default table."""
    selector = Selector(select, caller, state.now)
    groups: list[api.Group] = []
    totals: Counter[int] = Counter()
    batches: dict[tuple[int, str, str], api.Group] = {}
    yield
    for jobs, accepted in _survey(state, selector, totals, groups):
        if accepted:
            first = jobs[0]
            key = first.cluster.id, string(first, "jobbatchname"), string(first, "jobbatchid")
            if not (group := batches.get(key)):
                groups.append(group := batches.setdefault(key, _group(first)))
            status = STATUS_NAMES[first.status]
            group["last_proc"] = jobs[-1].proc
            group["counts"][status] = group["counts"].get(status, 0) + len(jobs)
        yield
    return {"name": state.settings.name, "groups": groups, "all_users": _named(totals)}


def _survey(
    state: State, selector: Selector, totals: Counter[int], groups: list[api.Group]
) -> Iterator[tuple[list[Job], bool]]:
    """Add a cluster to `groups` if its counts are enough, or else yield its job ranges."""
    for cluster in list(state.clusters.values()):
        totals.update(cluster.counts)
        whole = cluster.jobs and not selector.constraint and selector.names_all_of(cluster)
        if whole and _is_one_batch(cluster):
            groups.append(group := _group(next(iter(cluster.jobs.values()))))
            group["last_proc"] = next(reversed(cluster.jobs))
            group["counts"] = _named(cluster.counts)
        else:
            yield from selector.filter(selector.candidates(cluster), lambda j: agree(j, BATCH_KEYS))
        yield [], False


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
        "done": cluster.materialized - len(cluster.jobs),
        "first_proc": first.proc,
        "last_proc": first.proc,
        "counts": {},
    }


def slots(state: State, request: api.Page, page_bytes: int) -> api.Slots:
    """Return a page of slot ads, ordered by machine. One machine's slots are on one page."""
    first = request.get("after", "")
    client, now = state.settings.name.rpartition("@")[2], str(int(state.now))
    times = {"MyCurrentTime": now, "LastHeardFrom": now}
    hosts = {host.lower() for host in request.get("hosts", ())}
    shared: list[api.Shared] = []
    page, bytes_left = api.Slots(ads=[], next=None), page_bytes
    if request.get("layered"):
        page["shared"] = shared
    for name, machine in sorted(state.machines.items()):
        is_named = not hosts or not hosts.isdisjoint((name.lower(), name.lower().partition(".")[0]))
        if name < first or not is_named or not (machine.listed or machine.is_lost):
            continue
        if bytes_left <= 0:
            page["next"] = name
            break
        for partition, found in layers(machine, client):
            if "shared" in page:
                shared.append({"count": len(found), "attributes": partition.texts | times})
                bytes_left -= len(msgspec.json.encode(shared[-1]))
            else:
                found = [partition.texts | ad | times for ad in found]
            page["ads"] += found
            bytes_left -= len(msgspec.json.encode(found))
    return page
