"""Chooses the jobs that `kuntur why` explains, and has `explain/` word each answer."""

from collections.abc import Generator, Iterable

from kuntur.model import api
from kuntur.scheduler.actions.late_materialization import previews
from kuntur.scheduler.core import Scheduler
from kuntur.scheduler.explain import analysis, by_status, past, stalls
from kuntur.scheduler.explain.grouping import MAX_GROUPS, Group, Groups
from kuntur.scheduler.explain.slot_verdicts import Verdict, survey
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.selection import Selector


def explain(
    scheduler: Scheduler, selector: Selector, request: api.AskWhy, history: Iterable[Job | None]
) -> Generator[None, None, api.Whys]:
    """Explain the selected jobs. Of jobs with the same explanation, only one is explained."""
    state, groups = scheduler.state, Groups()

    def note(job: Job) -> None:
        if selector.accepts(job):
            groups.add(state, job, is_named=_is_named(job, selector))

    for job in selector.queue(state):
        yield
        note(job)
    if selector.cluster_ids and not request["analyze"]:
        for ended in history:
            yield
            if ended:
                note(ended)
    whys = []
    for group in groups.chosen():
        one = yield from _explain_one(
            scheduler, groups, group, selector, analyze=request["analyze"]
        )
        whys.append(one)
    untold = groups.jobs - sum(1 + why["alike"] for why in whys)
    for id, procs in selector.procs.items():
        if (cluster := state.clusters.get(id)) and cluster.unmade and not request["analyze"]:
            unmade = [proc for proc in sorted(procs) if previews(state, cluster, [proc])]
            whys += [by_status.explain_unmade(state, cluster, proc) for proc in unmade[:MAX_GROUPS]]
    return {"whys": whys, "untold": untold}


def _is_named(job: Job, selector: Selector) -> bool:
    return job.proc in selector.procs.get(job.cluster.id, ())


def _explain_one(
    scheduler: Scheduler, groups: Groups, group: Group, selector: Selector, *, analyze: bool
) -> Generator[None, None, api.Why]:
    """Explain a group of jobs by its first job or, if that has changed meanwhile, its last.

    A job that no longer belongs to the group stands only for itself.
    """
    for job in (group.first, group.last):
        explanation = yield from _explain(scheduler, job, selector, analyze=analyze)
        if groups.keys(scheduler.state, job, is_named=_is_named(job, selector))[1] == group.key:
            explanation["alike"] = group.count - 1
            break
    if explanation["alike"] and past.result_notes(job):
        explanation["lines"].append(
            "The jobs like it have such notes too. Name a job to see its own."
        )
    return explanation


def _explain(
    scheduler: Scheduler, job: Job, selector: Selector, *, analyze: bool
) -> Generator[None, None, api.Why]:
    state, autocluster = scheduler.state, job.autocluster
    verdicts: list[Verdict] = []
    met = []
    for verdict in survey(state, job) if autocluster or analyze else ():
        yield
        verdicts.append(verdict)
        if analyze:
            met.append(analysis.clauses_met(state, job, verdict.partition))
    if job.autocluster not in (autocluster, None):  # It was edited or evicted meanwhile.
        verdicts = list(survey(state, job))
    explanation = by_status.explain(state, job, verdicts, closed=scheduler.closed)
    stalls.amend(state, job, explanation)
    if analyze:
        explanation["analysis"] = analysis.analyze(job, selector.visible(job), verdicts, met)
    return explanation
