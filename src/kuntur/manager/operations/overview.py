"""Operations that summarize the pool for the dashboard and metrics, without reading every job."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from kuntur import __version__
from kuntur.classad.lookup import string, whole_number
from kuntur.host import disk_space
from kuntur.manager.engine.engine import Engine
from kuntur.manager.engine.metrics import SAMPLES
from kuntur.model import api, overview
from kuntur.model.codes import Status
from kuntur.model.identity import Caller
from kuntur.model.runs import Space
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Closed, Machine
from kuntur.scheduler.selection import Selector
from kuntur.scheduler.state.state import State


async def whoami(engine: Engine, caller: Caller, request: api.Nothing) -> api.Named:
    return {"name": caller.name}


async def health(engine: Engine, caller: Caller, request: api.Nothing) -> api.Nothing:
    """Fail if the disk of the head's directory or of its spool is full."""
    if engine.home:
        await asyncio.to_thread(disk_space.check, engine.home, "the head")
    return {}


async def machines(engine: Engine, caller: Caller, request: api.Nothing) -> overview.Machines:
    return {"machines": [_brief(one) async for one in engine.paced(_shown(engine.state))]}


def _shown(state: State) -> list[Machine]:
    return [one for one in state.machines.values() if one.listed or one.is_lost]


def _condition(machine: Machine) -> overview.Condition:
    partitions = machine.partitions.values()
    if machine.is_lost:
        return "lost"
    if Closed.ASLEEP in machine.closed_reasons:
        return "asleep"
    if Closed.DRAIN in machine.closed_reasons:
        return "draining"
    if any(one.owner_is_present for one in partitions):
        return "owner"
    if any(one.runs for one in partitions):
        return "busy"
    return "closed" if machine.closed_reasons else "free"


def _brief(machine: Machine) -> overview.MachineBrief:
    partitions = machine.partitions.values()
    whole: Counter[str] = Counter()
    used: Counter[str] = Counter()
    for one in partitions:
        whole.update({} if one.is_backfill else one.whole.amounts)
    claims = [claim for claim, _ in machine.in_slots()]
    for claim in claims:
        used.update(claim.amounts)
    return {
        "name": machine.name,
        "state": _condition(machine),
        "cores": whole["cpus"],
        "cores_used": used["cpus"],
        "memory": whole["memory"],
        "memory_used": used["memory"],
        "jobs": len(claims),
        "note": next(filter(None, (one.why_closed() for one in partitions)), ""),
    }


async def holds(engine: Engine, caller: Caller, select: api.Selection) -> overview.Holds:
    """Group the selected held jobs by owner, hold code and subcode."""
    selector = Selector(select, caller, engine.state.now)
    groups: dict[tuple[str, int, int], overview.HoldGroup] = {}
    async for job in engine.paced(_hold_candidates(engine.state, selector)):
        if job.status != Status.HELD or not selector.accepts(job):
            continue
        owner, id = job.cluster.owner, job.cluster.id
        code = whole_number(job, "holdreasoncode") or 0
        subcode = whole_number(job, "holdreasonsubcode") or 0
        if not (group := groups.get((owner, code, subcode))):
            group = groups[owner, code, subcode] = overview.HoldGroup(
                owner=owner,
                code=code,
                subcode=subcode,
                count=0,
                clusters=[id],
                job=repr(job),
                reason=string(selector.visible(job), "holdreason"),
            )
        group["count"] += 1
        if group["clusters"][-1] != id:
            group["clusters"].append(id)
    return {"groups": sorted(groups.values(), key=lambda group: -group["count"])}


def _hold_candidates(state: State, selector: Selector) -> Iterator[Job]:
    """Yield the candidate jobs of the selected clusters that have any held job."""
    for cluster in selector.clusters(state):
        if cluster.counts[Status.HELD]:
            yield from selector.candidates(cluster)


async def samples(engine: Engine, caller: Caller, request: api.Nothing) -> overview.Samples:
    state = engine.state
    kept = sorted(state.kv_table[SAMPLES].values(), key=lambda sample: sample["end"])
    return {"samples": [*kept, engine.collector.sample(state)]}


async def metrics(engine: Engine, caller: Caller, request: api.Nothing) -> overview.Metrics:
    """Return the counts and histograms that the metrics endpoint shows."""
    jobs = {status.name.lower(): 0 for status in Status}
    async for cluster in engine.paced(list(engine.state.clusters.values())):
        jobs["idle"] += cluster.unmade
        for status, count in cluster.counts.items():
            jobs[Status(status).name.lower()] += count
    states = dict.fromkeys(get_args(overview.Condition), 0)
    slots, cores = {"claimed": 0, "unclaimed": 0}, {"used": 0, "free": 0, "unavailable": 0}
    async for machine in engine.paced(_shown(engine.state)):
        brief = _brief(machine)
        states[brief["state"]] += 1
        slots["claimed"] += brief["jobs"]
        slots["unclaimed"] += sum(not (p.static and p.runs) for p in machine.partitions.values())
        is_open = brief["state"] in ("busy", "free") and not brief["note"]
        cores["used"] += brief["cores_used"]
        cores["free" if is_open else "unavailable"] += max(brief["cores"] - brief["cores_used"], 0)
    disks = _disks(engine)
    return {
        "held_jobs": await engine.held_jobs.by_cause(),
        "versions": Counter(agent.version for agent in engine.fleet.agents.values()),
        "version": __version__,
        "disk_free_bytes": {kind: min(free for free, _ in found) for kind, found in disks.items()},
        "disk_free_ratio": {kind: min(a / b for a, b in found) for kind, found in disks.items()},
        "full_machines": sum(Closed.FULL in one.closed_reasons for one in _shown(engine.state)),
        "jobs": jobs,
        "machines": states,
        "slots": slots,
        "cores": cores,
        "start_delay": engine.collector.start_delay,
        "commit_time": engine.collector.commit_time,
    }


def _disks(engine: Engine) -> dict[str, list[Space]]:
    """The space on each kind of disk: the head's as it is now, and others' as last reported."""
    found: dict[str, list[Space]] = {"head": [], "spool": [], "execute": []}
    if home := engine.home:
        found["head"].append(disk_space.space(home.root))
        found["spool"].append(disk_space.space(disk_space.spool(home)))
    for name, agent in engine.fleet.agents.items():
        for kind in ("execute",) if name == engine.members.local.name else ("execute", "spool"):
            found[kind].append(agent.disks.get(kind, (0, 0)))
    measured = {kind: [one for one in spaces if one[1]] for kind, spaces in found.items()}
    return {kind: spaces for kind, spaces in measured.items() if spaces}
