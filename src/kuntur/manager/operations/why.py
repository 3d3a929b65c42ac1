"""The operation behind `kuntur why` and `condor_q -better-analyze`."""

from kuntur.manager.engine.engine import Engine
from kuntur.manager.operations import queries
from kuntur.model import api
from kuntur.model.identity import Caller
from kuntur.scheduler.actions.late_materialization import previews
from kuntur.scheduler.explain import analysis, by_status, past, stalls
from kuntur.scheduler.explain.grouping import MAX_GROUPS, Group, Groups
from kuntur.scheduler.explain.slot_verdicts import Verdict, survey
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.selection import Selector


async def why(engine: Engine, caller: Caller, request: api.AskWhy) -> api.Whys:
    """Explain the selected jobs. Of jobs with the same explanation, only one is explained."""
    await engine.committed()
    selector = Selector(request["select"], caller, engine.state.now)
    groups = Groups()

    def note(job: Job) -> None:
        if selector.accepts(job):
            groups.add(engine.state, job, is_named=_is_named(job, selector))

    async for job in engine.paced(selector.queue(engine.state)):
        note(job)
    if selector.cluster_ids and not request["analyze"]:
        query = api.Query(source="history", select=request["select"], columns=[])
        async for ended, _ in engine.paced(queries.history(engine, selector, query)):
            if ended:
                note(ended)
    whys = [
        await _explain_one(engine, groups, group, selector, analyze=request["analyze"])
        for group in groups.chosen()
    ]
    untold = groups.jobs - sum(1 + why["alike"] for why in whys)
    for id, procs in selector.procs.items():
        if (cluster := engine.state.clusters.get(id)) and cluster.unmade and not request["analyze"]:
            unmade = [proc for proc in sorted(procs) if previews(engine.state, cluster, [proc])]
            whys += [by_status.tell_unmade(cluster, proc) for proc in unmade[:MAX_GROUPS]]
    return {"whys": whys, "untold": untold}


def _is_named(job: Job, selector: Selector) -> bool:
    return job.proc in selector.procs.get(job.cluster.id, ())


async def _explain_one(
    engine: Engine, groups: Groups, group: Group, selector: Selector, *, analyze: bool
) -> api.Why:
    """Explain a group of jobs by its first job or, if that has changed meanwhile, its last.

    A job that no longer belongs to the group stands only for itself.
    """
    for job in (group.first, group.last):
        explanation = await _explain(engine, job, selector, analyze=analyze)
        if groups.keys(engine.state, job, is_named=_is_named(job, selector))[1] == group.key:
            explanation["alike"] = group.count - 1
            break
    if explanation["alike"] and past.result_notes(job):
        explanation["lines"].append(
            "The jobs like it have such notes too. Name a job to see its own."
        )
    return explanation


async def _explain(engine: Engine, job: Job, selector: Selector, *, analyze: bool) -> api.Why:
    state, autocluster = engine.state, job.autocluster
    verdicts: list[Verdict] = []
    met = []
    async for verdict in engine.paced(survey(state, job) if autocluster or analyze else ()):
        verdicts.append(verdict)
        if analyze:
            met.append(analysis.clauses_met(state, job, verdict.partition))
    if job.autocluster not in (autocluster, None):  # It was edited or evicted meanwhile.
        verdicts = list(survey(state, job))
    explanation = by_status.tell(engine.state, job, verdicts, closed=engine.scheduler.closed)
    stalls.amend(engine.state, job, explanation)
    if analyze:
        explanation["analysis"] = analysis.analyze(job, selector.visible(job), verdicts, met)
    return explanation
