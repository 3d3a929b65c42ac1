"""Explains why a parallel job is waiting."""

from kuntur.model.parallel import MAX_NODES
from kuntur.scheduler.explain import waiting
from kuntur.scheduler.explain.slot_verdicts import Verdict
from kuntur.scheduler.explain.wording import Explanation, counted, sentence, some, span
from kuntur.scheduler.fairshare.accounts import account_name
from kuntur.scheduler.jobs.job import Job, autocluster_of
from kuntur.scheduler.jobs.parallel_nodes import is_parallel
from kuntur.scheduler.matching.gang_placement import GangPlacement, gang_members
from kuntur.scheduler.state.state import State


def never_runs(state: State, job: Job) -> Explanation | None:
    """Explain why all nodes can never run at once, though one could. Return None if they can."""
    if not is_parallel(job):
        return None
    matchmaker, name = state.matchmaker, account_name(job, state.settings.uid_domain)
    best, fix = GangPlacement(matchmaker.placer, job, name), "lower machine_count"
    if best.at_best():
        total, account = best.total, matchmaker.accounts.get(name, state.now)
        if short := matchmaker.limits.shortage_when_idle(account, total.limits, total.weight):
            return Explanation("too_large", [f"For all its nodes, {short()}."], fix)
        return None
    lines = [f"It needs {counted(best.wanted, 'slot')} at once, and"]
    if best.wanted > MAX_NODES:
        return Explanation("too_large", [f"{lines[0]} at most {MAX_NODES} start together."], fix)
    lines[0] += f" the whole pool has capacity for {len(best.placements)}."
    lines += [f"For the next node, {best.refusal()}."] if best.refusal else []
    return Explanation("too_large", lines, f"{fix} or each node's requests, or add machines")


def explain(state: State, job: Job, verdicts: list[Verdict]) -> Explanation:
    """Explain why an idle parallel job has not started."""
    matchmaker, autocluster = state.matchmaker, autocluster_of(job)
    if job.cluster.unmade:
        line = "Its cluster starts together, but max_idle or max_materialize holds jobs back."
        return Explanation("deferred", [line], "submit it again without that limit")
    if late := [one for one in gang_members(job) if not one.autocluster]:
        line = f"It starts together with {some(map(repr, late))}, which cannot start yet."
        return Explanation("deferred", [line], f"see `kuntur why {late[0]!r}`")
    single = (
        waiting.explain(state, job, verdicts)
        if not state.matchmaker.reservations.of(autocluster)
        else None
    )
    if single and single.cause in ("no_machine", "too_large", "hours"):
        return single
    if never := never_runs(state, job):
        return never
    now = GangPlacement(matchmaker.placer, job, autocluster.account.name)
    if now.now() and (
        short := matchmaker.placer.shortage(autocluster, now.total.limits, now.total.weight)
    ):
        found = waiting.short_of(state, job, short)
        return found._replace(lines=[f"For all its nodes, {short()}.", *found.lines[1:]])
    free = len(now.placements)
    needs = f"it needs {counted(now.wanted, 'slot')} at once, and there is free capacity for {free}"
    if len(now.placements) == now.wanted:
        return Explanation("starting", [sentence(needs)], "wait")
    if not single:
        machines = some(
            dict.fromkeys(
                kept.claim.machine for kept in state.matchmaker.reservations.of(autocluster)
            )
        )
        since = span(
            state.now - min(kept.since for kept in state.matchmaker.reservations.of(autocluster))
        )
        lines = [sentence(needs), f"Capacity has been reserved for it on {machines} for {since}."]
        return Explanation("reserved", lines, "wait for the jobs there to end")
    if others := [verdict for verdict in verdicts if verdict.cause in waiting.NEAREST_FIRST[1:]]:
        found = waiting.explain(state, job, others)
        return found._replace(lines=[sentence(needs), *found.lines])
    return Explanation("busy", [sentence(needs)], "wait for running jobs to end")
