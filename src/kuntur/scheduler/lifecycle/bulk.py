"""Lets the rules that are written for one job deal with a whole stretch at once."""

from collections.abc import Iterable, Iterator

from kuntur.classad import Expr, unparse
from kuntur.model.api import Attributes
from kuntur.scheduler.actions import deferral, job_actions
from kuntur.scheduler.actions.dependencies import AWAITED
from kuntur.scheduler.actions.user_log import LOGS
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.jobs.parallel_nodes import is_parallel
from kuntur.scheduler.jobs.ranges import Columns, agree, gather, spread, stretches
from kuntur.scheduler.lifecycle import job_policy
from kuntur.scheduler.matching.local_jobs import is_local
from kuntur.scheduler.state.state import State

# A job that has one of these, or one of the next that is not zero, has errands of its own.
ITS_OWN = frozenset({*deferral.KEYS, *job_actions.MAY_HAVE_SPOOLED, "kunturstarttime"})
ITS_OWN_IF_SET = frozenset(
    {"isnoopjob", "jobadinformationattrs", "otherjobremoverequirements", "kunturabortisowed"}
    | {"kunturgridattempt", "numshadowstarts", "numjobcompletions"}
)
# All that a review or an action reads of a job that has no run.
READ = (
    job_policy.RULES
    | {
        f"{rule}{part}"
        for rule in job_policy.RULES
        for part in ("reason", "subcode")
        if "periodic" in rule
    }
    | {"holdreason", "holdreasoncode", "holdreasonsubcode", "numholds", "numholdsbyreason"}
    | {"enteredcurrentstatus", "jobsetname", "jobuniverse", "jobnotification"}
    | {"kunturedited", "kunturdoomed"}
    | {*LOGS, *ITS_OWN, *ITS_OWN_IF_SET}
)


def units(state: State, jobs: Iterable[Job]) -> Iterator[list[Job]]:
    """All of `jobs`: as stretches that `State.flock` may take, and otherwise one by one."""
    for stretch in stretches(jobs):
        if len(stretch) == 1 or (_are_queued(stretch) and _fare_alike(state, stretch[0])):
            yield stretch
        else:
            yield from ([job] for job in stretch)


def _are_queued(stretch: list[Job]) -> bool:
    procs = range(stretch[0].proc, stretch[-1].proc + 1)
    return list(map(stretch[0].cluster.jobs.get, procs)) == stretch


def _fare_alike(state: State, first: Job) -> bool:
    sites = [one for policies in state.site.policies.periodic.values() for one in policies]
    parts = [part for one in sites for part in (one.test, one.reason, one.subcode)]
    may_mail = first.lookup("jobnotification") and (sites or first.lookup("periodichold"))
    has = first.template.spellings.keys() & READ | (first.own or {}).keys() & READ
    return (
        not (may_mail or is_local(first) or is_parallel(first))
        and str(first.cluster.id) not in state.ledger[AWAITED]
        and not any(map(first.lookup, has & ITS_OWN_IF_SET))
        and all(first.lookup(key) is None for key in has & ITS_OWN)
        and agree(first, has, [part for part in parts if isinstance(part, Expr)])
    )


def review(state: State, jobs: list[Job]) -> int:
    """Returns about how many reviews of one job would have taken as long."""
    work = 0
    for unit in units(state, jobs):
        work += 1 if len(unit) == 1 else 20 + len(unit) // 8
        if len(unit) == 1:
            job_policy.review(state, unit[0])
        else:
            with state.flock(unit) as flock:
                job_policy.review(state, flock)
    return work


def edit(state: State, jobs: Iterable[Job], attributes: Attributes) -> None:
    for stretch in stretches(jobs):
        with state.flock(stretch) as flock:
            job_actions.edit(state, flock, attributes)


def edit_each(state: State, jobs: list[Job], values: Columns) -> None:
    """`values` has one for each of the jobs, by the attribute's name as the user spelled it."""
    start = 0
    for stretch in stretches(jobs):
        edit(state, stretch, {name: unparse(items[start]) for name, items in values.items()})
        own = {name.lower(): items[start : start + len(stretch)] for name, items in values.items()}
        own = {key: items for key, items in own.items() if any(i is not items[0] for i in items)}
        if own:
            common, columns = gather(stretch)
            spread(stretch, common, columns | own)
        start += len(stretch)
