"""Applies the rules that are written for one job to a whole range of jobs at once."""

from collections.abc import Iterable, Iterator

from kuntur.classad import Expr, unparse
from kuntur.model.api import Attributes
from kuntur.scheduler.actions import deferral, job_actions
from kuntur.scheduler.actions.dependencies import AWAITED
from kuntur.scheduler.actions.user_log import LOGS
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.jobs.parallel_nodes import is_parallel
from kuntur.scheduler.jobs.ranges import Columns, agree, gather, job_ranges, spread
from kuntur.scheduler.lifecycle import job_policy
from kuntur.scheduler.matching.local_jobs import is_local
from kuntur.scheduler.state.queue_use import edited_size
from kuntur.scheduler.state.state import State

# A job that has one of these, or one of the next that is not zero, is handled singly.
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
    """Yield `jobs` as ranges that `State.for_range` may take, or else one by one."""
    for job_range in job_ranges(jobs):
        if len(job_range) == 1 or (
            _are_queued(job_range) and _are_treated_alike(state, job_range[0])
        ):
            yield job_range
        else:
            yield from ([job] for job in job_range)


def _are_queued(job_range: list[Job]) -> bool:
    procs = range(job_range[0].proc, job_range[-1].proc + 1)
    return list(map(job_range[0].cluster.jobs.get, procs)) == job_range


def _are_treated_alike(state: State, first: Job) -> bool:
    """Whether the rules treat every job of this range as they treat its first."""
    sites = [one for policies in state.settings.policies.periodic.values() for one in policies]
    parts = [part for one in sites for part in (one.test, one.reason, one.subcode)]
    may_mail = first.lookup("jobnotification") and (sites or first.lookup("periodichold"))
    has = first.template.spellings.keys() & READ | (first.own or {}).keys() & READ
    return (
        not (may_mail or is_local(first) or is_parallel(first))
        and str(first.cluster.id) not in state.kv_table[AWAITED]
        and not any(map(first.lookup, has & ITS_OWN_IF_SET))
        and all(first.lookup(key) is None for key in has & ITS_OWN)
        and agree(first, has, [part for part in parts if isinstance(part, Expr)])
    )


def review(state: State, jobs: list[Job]) -> int:
    """Apply job policy to jobs, by ranges if possible. Return the work, in reviews of one job."""
    work = 0
    for unit in units(state, jobs):
        work += 1 if len(unit) == 1 else 20 + len(unit) // 8
        if len(unit) == 1:
            job_policy.review(state, unit[0])
        else:
            with state.for_range(unit) as proxy:
                job_policy.review(state, proxy)
    return work


def edit(state: State, jobs: Iterable[Job], attributes: Attributes) -> None:
    for job_range in job_ranges(jobs):
        with state.for_range(job_range) as proxy:
            job_actions.edit(state, proxy, attributes)


def edit_each(state: State, jobs: list[Job], values: Columns) -> None:
    """Give each job its own values of some attributes.

    `values` has one for each of the jobs, by the attribute's name as the user spelled it.
    """
    start = 0
    for job_range in job_ranges(jobs):
        edit(state, job_range, {name: unparse(items[start]) for name, items in values.items()})
        own = {
            name.lower(): items[start : start + len(job_range)] for name, items in values.items()
        }
        own = {key: items for key, items in own.items() if any(i is not items[0] for i in items)}
        if own:
            common, columns = gather(job_range)
            before = {key: edited_size(job_range, key) for key in own}
            spread(job_range, common, columns | own)
            for key, size in before.items():
                state.count_edit(job_range[0].cluster, key, edited_size(job_range, key) - size)
        start += len(job_range)
