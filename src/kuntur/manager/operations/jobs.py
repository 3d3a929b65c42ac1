"""Operations that change the queue: submit, hold, release, remove, vacate and edit.

No operation awaits anything between its last change and its return, so the change and the stored
answer to a repeated request share one commit.
"""

from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack
from functools import partial
from itertools import compress, islice

from kuntur.admission import Admitted
from kuntur.classad import Expr, evaluate, parse_typed, unparse
from kuntur.classad.lookup import string
from kuntur.errors import KunturError, did_you_mean
from kuntur.manager.engine.engine import Engine, pulled
from kuntur.manager.operations import batches, late_materialization
from kuntur.model import api
from kuntur.model.access_protocol import LogEvent
from kuntur.model.attributes import check_value
from kuntur.model.codes import Status
from kuntur.model.identity import Caller, courier_name
from kuntur.model.parallel import job_count
from kuntur.model.records import Description
from kuntur.scheduler.actions import dependencies, job_actions
from kuntur.scheduler.actions.late_materialization import previews
from kuntur.scheduler.explain import parallel, provisioning
from kuntur.scheduler.explain.unmatchable import never_runs
from kuntur.scheduler.fairshare.groups import NICE, ROOT
from kuntur.scheduler.jobs.item_tables import pack
from kuntur.scheduler.jobs.job import Cluster, Job, own_item
from kuntur.scheduler.jobs.ranges import Columns, agree, job_ranges
from kuntur.scheduler.lifecycle import bulk, isolation, submission
from kuntur.scheduler.matching.local_jobs import IF_UNFIT, is_local
from kuntur.scheduler.selection import Selector, check_named
from kuntur.scheduler.state.state import State

LOG_TIMEOUT_SECONDS = 15
MAX_RESERVED = 1000
MAX_FIT_CHECKS = 100
COMMANDS = {"remove": "rm", "forcex": "rm", "vacate": "vacate_job", "vacate_fast": "vacate_job"}


async def reserve(engine: Engine, caller: Caller, request: api.Reserve) -> api.Reserved:
    counters, count = engine.state.counters, request.get("count", 1)
    if not 0 < count <= MAX_RESERVED:
        raise KunturError(f"cannot reserve {count} cluster ids", f"ask for 1 to {MAX_RESERVED}")
    counters.cluster += count
    return {"cluster": counters.cluster - count + 1}


async def submit(engine: Engine, caller: Caller, request: api.Submit) -> api.Warnings:
    """Apply the site's rules to new clusters, and queue all of them or none."""
    state = engine.state
    warnings: list[str] = []
    host = engine.members.submit_host(request.get("host"), caller)
    admitted: dict[int, tuple[Cluster, Description]] = {}
    for new in request["clusters"]:
        id, total = new["id"], job_count(new["blocks"])
        if total <= 0:
            raise KunturError(f"cluster {id} has no jobs")
        if id in admitted or not 0 < id <= state.counters.cluster:
            raise _not_reserved(id)
        given = submission.given_attributes(
            state, id, caller.name, total, engine.members.if_other(host)
        )
        async for _ in engine.paced(engine.rules.admit(new["blocks"], given, result := Admitted())):
            pass
        description = Description(id, given, result.blocks)
        async for _ in engine.paced(pack(description)):
            pass
        admitted[id] = submission.new_cluster(caller.name, description, host.point), description
        warnings += result.warnings.values()
    if any(cluster.templates[0].lookup("runafter") for cluster, _ in admitted.values()):
        # A job that has just ended is in neither the queue nor history until its step is done.
        await engine.until(lambda: not engine.step_is_due, LOG_TIMEOUT_SECONDS)
        for cluster, _ in admitted.values():
            cluster.record.awaits = batches.awaited(engine, cluster)
    for id in admitted:  # After the last pause, in which another request may have taken it.
        if id in state.clusters or engine.store.cluster(id):
            raise _not_reserved(id)
    for cluster, description in admitted.values():
        submission.submit(state, cluster, description)
        dependencies.note_waiter(state, cluster)
        warnings += _unknown_group(state, cluster) + _cannot_run(state, cluster)
    return {"warnings": warnings}


def _not_reserved(id: int) -> KunturError:
    return KunturError(f"cluster {id} was not reserved for this submission", "submit again")


def _unknown_group(state: State, cluster: Cluster) -> list[str]:
    """Return a warning if the cluster names an accounting group that does not exist."""
    groups, job = state.matchmaker.accounts.groups, next(iter(cluster.jobs.values()), None)
    name = string(job, "acctgroup") if groups and job else ""
    if not name or f"{name}.".startswith(NICE) or groups.leaf_of(f"{name}@").name != ROOT:
        return []
    known = [rule.name for rule in state.settings.sharing.groups]
    guess = did_you_mean(name, known)
    fix = f"did you mean {guess}?" if guess else "condor_userprio -quotas lists the groups"
    return [f"the pool has no accounting group {name}, so no quota is kept for these jobs; {fix}"]


def _awaits_runtimes(state: State, job: Job) -> bool:
    """Whether this is a container job, while a machine is still detecting its runtimes."""
    contained = job.lookup("wantcontainer") or job.lookup("wantdocker")
    return bool(contained) and any("probingcontainers" in one.ad for one in state.machines.values())


def _cannot_run(state: State, cluster: Cluster) -> list[str]:
    """Return a warning if a new job can never run.

    Only the first jobs of the cluster, and the first of each block, are checked.
    """
    firsts = (cluster.jobs.get(template.first) for template in cluster.templates[:MAX_FIT_CHECKS])
    tried = set()
    for job in (*islice(cluster.jobs.values(), MAX_FIT_CHECKS), *filter(None, firsts)):
        if job.status != Status.IDLE or _awaits_runtimes(state, job):
            continue
        if is_local(job):
            if unfit := state.local.unfit(job, state.now):
                return [f"job {job!r} is queued, but cannot start: {unfit}. Fix: {IF_UNFIT}"]
            continue
        if (kind := state.matchmaker.classifier.classify(job)) in tried:
            continue
        tried.add(kind)
        if provisioning.notes(state, job):
            continue
        if found := never_runs(state, job) or parallel.never_runs(state, job):
            first, *rest = found.lines
            reasons = " ".join([first[0].lower() + first[1:], *rest])
            return [f"job {job!r} is queued, but no machine can run it: {reasons} Fix: {found.fix}"]
    return []


async def await_submit_events(engine: Engine, caller: Caller, request: api.Submit) -> list[str]:
    """Wait until the submit events are in the event log, or return a warning.

    A script's next command is often condor_wait, which must find the jobs in their log.
    """
    ids, outbox = {new["id"] for new in request["clusters"]}, engine.state.outbox
    host = engine.members.submit_host(request.get("host"), caller)
    pending = outbox.pending[courier_name(caller.name, host.point)]
    ours = [
        id for id, e in pending.items() if isinstance(e.task, LogEvent) and e.task.cluster in ids
    ]

    def written_or_stalled() -> bool:
        while ours and ours[-1] not in pending:
            ours.pop()
        return not ours or not outbox.stalled.keys().isdisjoint(ours)

    await engine.until(written_or_stalled, LOG_TIMEOUT_SECONDS)
    if not ours:
        return []
    reason = next((outbox.stalled[id] for id in ours if id in outbox.stalled), "it is slow")
    return [f"the jobs are queued, but their event log is not written yet: {reason}"]


async def act(engine: Engine, caller: Caller, request: api.Act) -> api.Acted:
    """Apply an action, such as hold, remove or edit, to the selected jobs."""
    check_named(request["select"])
    selector = Selector(request["select"], caller, engine.state.now)
    with late_materialization.paused(engine.state, selector, request["action"]) as paused:
        return await _act(engine, request, selector, paused)


async def _act(
    engine: Engine, request: api.Act, selector: Selector, paused: list[Cluster]
) -> api.Acted:
    state, caller = engine.state, selector.caller
    jobs: list[Job] = []
    owners = set()
    async for job_range, accepted in pulled(engine, selector.filter(selector.queue(state))):
        if accepted:
            jobs += job_range
            owners.add(job_range[0].cluster.owner)
    # A cluster that is removed whole just ends: events for a million unmade jobs would help nobody.
    ends_clusters = request["action"] == "remove" and selector.constraint is None
    ended = dict.fromkeys(filter(selector.names_all_of, paused) if ends_clusters else ())
    parts = await late_materialization.select(
        engine, selector, [one for one in paused if one not in ended]
    )
    owners |= {cluster.owner for cluster in (*ended, *(part.cluster for part in parts))}
    if others := sorted(owners - {caller.name}):
        engine.audit.record(
            caller, "act", caller.is_admin, owners=others, **_audit_details(request)
        )
    if request["action"] == "edit":
        async with AsyncExitStack() as stack:  # An edit pauses between its reading and its writing.
            for owner in sorted(filter(caller.commands, owners)):
                await stack.enter_async_context(engine.editing[owner])
            return await _edit(engine, caller, request, jobs, parts)
    count = state.close_factories(list(ended))
    result = api.Acted(matched=count, done=count, refusal=None)
    is_final = request["action"] in ("remove", "hold")
    with state.withheld(_permitted(jobs, caller, owners) if is_final else []):
        await _apply(engine, caller, _action(request, caller), jobs, result)
    async for part in engine.paced(parts):
        late_materialization.apply(state, part, request, _reason(request, caller), result)
    return result


def _permitted(jobs: list[Job], caller: Caller, owners: set[str]) -> list[Job]:
    """Return the jobs that the caller may change."""
    own = set(filter(caller.commands, owners))
    return jobs if own == owners else [job for job in jobs if job.cluster.owner in own]


async def _apply(
    engine: Engine,
    caller: Caller,
    action: Callable[[State, Job], str | None],
    jobs: list[Job],
    result: api.Acted,
) -> None:
    """Apply `action` to the jobs in time slices, and count them in `result`. It empties `jobs`."""
    state, last = engine.state, jobs[-1:]
    jobs.reverse()  # Each is freed when done: freeing a million at once would be a long step.
    async for unit in pulled(
        engine, isolation.units(state, (jobs.pop() for _ in range(len(jobs))))
    ):
        if unit[0].in_queue:
            with state.for_range(unit) as job:
                allowed = caller.commands(job.cluster.owner)
                refusal = action(state, job) if allowed else _not_yours(job, caller)
            result["matched"] += len(unit)
            result["done"] += 0 if refusal else len(unit)
            result["refusal"] = result["refusal"] or refusal
        if unit[-1] in last:
            break  # Before another pause.


def _audit_details(request: api.Act) -> dict[str, object]:
    """Summarize a request for the audit log, without an edit's values, which may hold secrets."""
    edited = list(request.get("attributes", ()))
    return {"action": request["action"], "select": request["select"], "attributes": edited}


def _not_yours(job: Job, caller: Caller) -> str:
    return (
        f"belongs to {job.cluster.owner}, and you are {caller}: only its owner and those in "
        "POOL_ADMINISTRATORS may change it"
    )


def _reason(request: api.Act, caller: Caller) -> str:
    command = COMMANDS.get(request["action"], request["action"])
    return f"{request.get('reason') or f'via condor_{command}'} (by user {caller})"


def _action(request: api.Act, caller: Caller) -> Callable[[State, Job], str | None]:
    name, reason = request["action"], _reason(request, caller)
    if name == "hold":
        return partial(job_actions.hold, reason=reason, subcode=request.get("subcode", 0))
    return partial(isolation.act, name=name, reason=reason)


async def _edit(
    engine: Engine,
    caller: Caller,
    request: api.Act,
    jobs: list[Job],
    parts: list[late_materialization.Part],
) -> api.Acted:
    """Check every job first, and then change them all in one commit."""
    state, asked = engine.state, request.get("attributes", {})
    expressions = {name: _edited_value(name, text) for name, text in asked.items()}
    formulas = expressions if request.get("evaluate") else {}
    edits = []
    async for part in engine.paced(parts):
        if unmade := previews(state, *part):
            values = await _checked_values(engine, caller, unmade, asked, formulas)
            rows = zip(*values.values(), strict=True)
            texts = [dict(zip(values, map(unparse, row), strict=True)) for row in rows]
            edits.append(late_materialization.Edit.of(unmade, texts or [asked]))
    values = await _checked_values(engine, caller, jobs, asked, formulas)
    queued = [job.in_queue for job in jobs]
    jobs = list(compress(jobs, queued))
    if formulas:
        values = {name: list(compress(items, queued)) for name, items in values.items()}
        bulk.edit_each(state, jobs, values)
    else:
        bulk.edit(state, jobs, asked)
    count = len(jobs) + sum(edit.apply(state) for edit in edits)
    return {"matched": count, "done": count, "refusal": None}


def _edited_value(name: str, text: str) -> Expr:
    try:
        return parse_typed(text)
    except KunturError as error:
        raise KunturError(f"the value of {name}: {error.cause}", error.fix) from None


async def _checked_values(
    engine: Engine,
    caller: Caller,
    jobs: list[Job],
    asked: api.Attributes,
    formulas: dict[str, Expr],
) -> Columns:
    """Evaluate the formulas for each job, and raise if any job may not be edited so."""
    rules, now, expressions = engine.rules, engine.state.now, list(formulas.values())

    def units() -> Iterator[list[Job]]:
        for job_range in job_ranges(jobs):
            if not rules.has_requirements and agree(job_range[0], (), expressions):
                yield job_range
            else:
                yield from ([job] for job in job_range)

    values: Columns = {name: [] for name in formulas}
    async for unit in pulled(engine, units()):
        job = unit[0]
        if not caller.commands(job.cluster.owner):
            raise KunturError(f"job {job!r} {_not_yours(job, caller)}", "select only your own jobs")
        texts = {name: unparse(evaluate(item, job, now=now)) for name, item in formulas.items()}
        if rules.has_requirements or job is jobs[0]:
            rules.check_edit(job, texts or asked)
        for name, text in texts.items():
            check_value(name, item := own_item(text))
            values[name] += [item] * len(unit)
        if unit[-1] is jobs[-1]:
            break  # Before another pause, in which the job might change.
    return values
