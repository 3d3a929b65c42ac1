"""Hold, release, remove, vacate and edit, for all the jobs that a request selects."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import compress
from typing import NamedTuple, Protocol

from kuntur.classad import Expr, evaluate, parse_typed, unparse
from kuntur.errors import KunturError
from kuntur.model import api
from kuntur.model.attributes import check_value
from kuntur.model.identity import Caller
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.actions.late_materialization import previews
from kuntur.scheduler.actions.queue_limits import Growth
from kuntur.scheduler.jobs.job import Cluster, Job, own_item
from kuntur.scheduler.jobs.ranges import Columns, agree, job_ranges
from kuntur.scheduler.lifecycle import bulk, isolation
from kuntur.scheduler.requests import unmade_jobs
from kuntur.scheduler.selection import Selector
from kuntur.scheduler.state.state import State

FOR_UNMADE = ("remove", "hold", "release", "edit")  # The others are for jobs that have started.
COMMANDS = {"remove": "rm", "forcex": "rm", "vacate": "vacate_job", "vacate_fast": "vacate_job"}


class EditRules(Protocol):
    """The site's rules, as far as an edit must pass them."""

    @property
    def has_requirements(self) -> bool: ...

    def check_edit(self, job: Job, attributes: api.Attributes, /) -> None: ...


class Targets(NamedTuple):
    """The jobs that a request has selected."""

    jobs: list[Job]
    parts: list[unmade_jobs.Part]
    ended: list[Cluster]  # These make no more jobs.
    owners: set[str]


@contextmanager
def paused(state: State, selector: Selector, action: api.Action) -> Iterator[list[Cluster]]:
    """Yield the caller's named clusters that have unmade jobs, and materialize none meanwhile."""
    named = selector.clusters(state) if action in FOR_UNMADE else []
    factories = [one for one in named if one.unmade and selector.caller.commands(one.owner)]
    factories = [one for one in factories if selector.procs_of(one, 0, one.total)]
    with state.factories_paused(factories):
        yield factories


def select(
    state: State, request: api.Act, selector: Selector, paused: list[Cluster]
) -> Generator[None, None, Targets]:
    """Find the selected jobs, in the queue and among the unmade ones of the `paused` clusters."""
    jobs: list[Job] = []
    owners = set()
    yield
    for job_range, accepted in selector.filter(selector.queue(state)):
        if accepted:
            jobs += job_range
            owners.add(job_range[0].cluster.owner)
        yield
    # A cluster that is removed whole just ends: events for a million unmade jobs would help nobody.
    ends_clusters = request["action"] == "remove" and selector.constraint is None
    ended = dict.fromkeys(filter(selector.names_all_of, paused) if ends_clusters else ())
    parts = yield from unmade_jobs.select(
        state, selector, [one for one in paused if one not in ended]
    )
    owners |= {cluster.owner for cluster in (*ended, *(part.cluster for part in parts))}
    return Targets(jobs, parts, list(ended), owners)


def apply(
    state: State, caller: Caller, request: api.Act, targets: Targets
) -> Generator[None, None, api.Acted]:
    """Apply any action but an edit."""
    count = state.close_factories(targets.ended)
    result = api.Acted(matched=count, done=count, refusal=None)
    is_final = request["action"] in ("remove", "hold")
    with state.withheld(_permitted(targets.jobs, caller, targets.owners) if is_final else []):
        yield from _apply(state, caller, _action(request, caller), targets.jobs, result)
    for part in targets.parts:
        yield
        unmade_jobs.apply(state, part, request, _reason(request, caller), result)
    return result


def _permitted(jobs: list[Job], caller: Caller, owners: set[str]) -> list[Job]:
    """Return the jobs that the caller may change."""
    own = set(filter(caller.commands, owners))
    return jobs if own == owners else [job for job in jobs if job.cluster.owner in own]


def _apply(
    state: State,
    caller: Caller,
    action: Callable[[State, Job], str | None],
    jobs: list[Job],
    result: api.Acted,
) -> Iterator[None]:
    """Apply `action` to the jobs in time slices, and count them in `result`. It empties `jobs`."""
    last = jobs[-1:]
    jobs.reverse()  # Each is freed when done: freeing a million at once would be a long step.
    yield
    for unit in isolation.units(state, (jobs.pop() for _ in range(len(jobs)))):
        if unit[0].in_queue:
            with state.for_range(unit) as job:
                allowed = caller.commands(job.cluster.owner)
                refusal = action(state, job) if allowed else _not_yours(job, caller)
            result["matched"] += len(unit)
            result["done"] += 0 if refusal else len(unit)
            result["refusal"] = result["refusal"] or refusal
        if unit[-1] in last:
            break  # Before another pause.
        yield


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


def edit(
    state: State, rules: EditRules, caller: Caller, request: api.Act, targets: Targets
) -> Generator[None, None, api.Acted]:
    """Check every job first, and then change them all in one commit."""
    jobs, asked = targets.jobs, request.get("attributes", {})
    if "requestmemory" in map(str.lower, asked):  # It is then the job's own request.
        asked = {"DefaultRequestMemory": "false", **asked}
    expressions = {name: _edited_value(name, text) for name, text in asked.items()}
    formulas = expressions if request.get("evaluate") else {}
    edits, growth = [], Growth(state)
    check = partial(_checked_values, state, rules, growth, caller)
    for part in targets.parts:
        yield
        if unmade := previews(state, *part):
            values = yield from check(unmade, asked, formulas)
            rows = zip(*values.values(), strict=True)
            texts = [dict(zip(values, map(unparse, row), strict=True)) for row in rows]
            edits.append(unmade_jobs.Edit.of(unmade, texts or [asked]))
    values = yield from check(jobs, asked, formulas)
    queued = [job.in_queue for job in jobs]
    jobs = list(compress(jobs, queued))
    if formulas:
        values = {name: list(compress(items, queued)) for name, items in values.items()}
        bulk.edit_each(state, jobs, values)
    else:
        bulk.edit(state, jobs, asked)
    count = len(jobs) + sum(edit.apply(state) for edit in edits)
    return {"matched": count, "done": count, "refusal": None}


def check_own_edit(state: State, rules: EditRules, job: Job, attributes: api.Attributes) -> None:
    """Raise if a running job may not change its own ad so."""
    rules.check_edit(job, attributes)
    Growth(state).add([job.whole], attributes)


def _edited_value(name: str, text: str) -> Expr:
    try:
        return parse_typed(text)
    except KunturError as error:
        raise KunturError(f"the value of {name}: {error.cause}", error.fix) from None


def _checked_values(
    state: State,
    rules: EditRules,
    growth: Growth,
    caller: Caller,
    jobs: list[Job],
    asked: api.Attributes,
    formulas: dict[str, Expr],
) -> Generator[None, None, Columns]:
    """Evaluate the formulas for each job, and raise if any job may not be edited so."""
    now, expressions = state.now, list(formulas.values())

    def units() -> Iterator[list[Job]]:
        for job_range in job_ranges(jobs):
            if not rules.has_requirements and agree(job_range[0], (), expressions):
                yield job_range
            else:
                yield from ([job] for job in job_range)

    values: Columns = {name: [] for name in formulas}
    yield
    for unit in units():
        job = unit[0]
        if not caller.commands(job.cluster.owner):
            raise KunturError(f"job {job!r} {_not_yours(job, caller)}", "select only your own jobs")
        texts = {name: unparse(evaluate(item, job, now=now)) for name, item in formulas.items()}
        if rules.has_requirements or job is jobs[0]:
            rules.check_edit(job, texts or asked)
        if texts or job.in_queue or job is jobs[0]:
            growth.add(unit, texts or asked)
        for name, text in texts.items():
            check_value(name, item := own_item(text))
            values[name] += [item] * len(unit)
        if unit[-1] is jobs[-1]:
            break  # Before another pause, in which the job might change.
        yield
    return values
