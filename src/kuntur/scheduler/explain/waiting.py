"""Explains why a job that some machine could run is still waiting."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from kuntur.classad.lookup import number
from kuntur.model.api import Cause
from kuntur.scheduler.explain import unmatchable
from kuntur.scheduler.explain.competitors import Competitors, count_before
from kuntur.scheduler.explain.slot_verdicts import Verdict
from kuntur.scheduler.explain.wording import Explanation, counted, sentence, some, span
from kuntur.scheduler.fairshare.groups import Group
from kuntur.scheduler.fairshare.limits import RUNNING, LimitExceeded
from kuntur.scheduler.jobs.job import Job, autocluster_of
from kuntur.scheduler.machines.machine import Closed, Machine, Partition
from kuntur.scheduler.matching.reservations import Reservation, Reserved, claim_of, free_by
from kuntur.scheduler.state.state import State

# A machine counts under the first of these that any of its slots gives, and so does the job.
NEAREST_FIRST: tuple[Cause, ...]
NEAREST_FIRST = (
    "starting",
    "limit",
    "quota",
    "kept",
    "user_cap",
    "busy",
    "owner",
    "hours",
    "closed",
)


def explain(state: State, job: Job, verdicts: list[Verdict]) -> Explanation:
    """Explain why an idle job has not started, from the verdict of each slot."""
    autocluster = autocluster_of(job)
    able = [verdict for verdict in verdicts if verdict.cause in NEAREST_FIRST]
    if not able:
        return unmatchable.explain(state, job, verdicts)
    kept = state.matchmaker.reservations.of(autocluster)
    if kept and (ahead := count_before(state, job, [autocluster])) < len(kept):
        return _explain_reservation(state, job, kept[ahead])
    machines = _by_cause(able)
    cause, first = next((cause, found[0]) for cause, found in machines.items())
    short = state.matchmaker.placer.shortage_anywhere(autocluster) or first.reason
    if isinstance(short, LimitExceeded):
        return short_of(state, job, short)
    if cause == "starting":
        return Explanation(cause, [f"It fits on {first.partition.machine.name}."], "wait")
    total = sum(map(len, machines.values()))
    lines = [f"{counted(total, 'machine')} could run it, but not now:"]
    for found in machines.values():
        lines += (f"  {line}" for line in _about_machines(state, job, found))
    fix = _fix(job, first)
    if "busy" in machines:
        competitors = Competitors(
            state, job, [one.partition for one in able if one.cause == "busy"]
        )
        lines += competitors.lines()
        if cause == "busy" and competitors.own_before:
            best = max(number(one.first(state.clusters), "jobprio") or 0 for one in competitors.own)
            fix = f"wait; or put it first among your jobs: condor_prio -p {best + 1:.0f} {job!r}"
    return Explanation(cause, lines, fix)


def _by_cause(verdicts: list[Verdict]) -> dict[Cause, list[Verdict]]:
    machines: dict[str, Verdict] = {}
    for verdict in sorted(verdicts, key=lambda verdict: NEAREST_FIRST.index(verdict.cause)):
        machines.setdefault(verdict.partition.machine.name, verdict)
    causes = defaultdict(list)
    for verdict in machines.values():
        causes[verdict.cause].append(verdict)
    return causes


def _about_machines(state: State, job: Job, found: list[Verdict]) -> Iterator[str]:
    alike = defaultdict(list)  # Machines are closed for different reasons.
    for verdict in found:
        alike[next(iter(verdict.partition.machine.closed_reasons), "")].append(verdict)
    for first, *rest in alike.values():
        names = [verdict.partition.machine.name for verdict in rest]
        if first.cause == "busy":
            runs = [job for verdict in found for job in _runs_in_the_way(verdict.partition)]
            names.insert(0, first.partition.machine.name)
            yield f"{some(names)} {'are' if rest else 'is'} busy with jobs of {_holders(runs)}."
        else:
            likewise = f" Likewise {some(names)}." if rest else ""
            yield f"{_about_machine(state, first).rstrip('.')}.{likewise}"


def _runs_in_the_way(partition: Partition) -> Iterable[Job]:
    if partition.is_backfill:
        return (job for _, job in partition.machine.in_slots())
    return partition.runs.values()


def _about_machine(state: State, verdict: Verdict) -> str:
    assert verdict.reason
    partition = verdict.partition
    if isinstance(kept := verdict.reason, Reserved):
        autocluster = kept.reservation.autocluster
        whose = f"job {autocluster.first(state.clusters)!r} of {autocluster.account.name}"
        return f"{partition.machine.name} has free capacity, but it is reserved for {whose}"
    if verdict.cause != "owner":
        return verdict.reason()
    idle = number(partition.free, "keyboardidle", state.now)
    typing = "" if idle is None else f" (keyboard idle for {span(idle)})"
    return f"{partition.machine.name} is in use by its owner{typing}: {verdict.reason()}"


def _holders(runs: Iterable[Job]) -> str:
    counts = Counter(claim_of(job).account for job in runs)
    return some(f"{name} ({count:,})" for name, count in counts.most_common())


def _fix(job: Job, nearest: Verdict) -> str:
    if isinstance(kept := nearest.reason, Reserved) and kept.gap >= 1:
        return (
            f"wait; or, if it ends within {span(kept.gap)}, say so, and it may fill the gap: "
            f"condor_qedit {job!r} AllowedJobDuration {int(kept.gap * 0.9)}"
        )
    if nearest.partition.is_excluded and not nearest.partition.machine.closed_reasons:
        return "ask an administrator about NEGOTIATOR_SLOT_CONSTRAINT, or wait for other slots"
    if nearest.cause == "closed" and (fix := _back_in_service(nearest.partition.machine)):
        return fix
    return FIXES.get(nearest.cause, "wait for a running job to end")


def _back_in_service(machine: Machine) -> str:
    if Closed.REFUSAL in machine.closed_reasons:
        return "ask an administrator to run `condor_reconfig -all`, which shows the error"
    if Closed.RUNNER in machine.closed_reasons:
        return f"run `kuntur doctor` on {machine.name}"
    if machine.closed_reasons.keys() != {Closed.ASLEEP}:
        return ""
    if (
        machine.ad.boolean("WakeOnDemand")
        and "WakeFailure" not in machine.ad_overrides[Closed.ASLEEP]
    ):
        return "wait: machines are woken for it"
    return f"wait for a machine to wake, or have one woken now: condor_on {machine.name}"


FIXES: dict[Cause, str] = {
    "owner": "wait: it starts when an owner has been away for long enough",
    "hours": "wait: it starts when a machine's START lets it",
    "closed": "wait for one of these machines to be back in service",
    "user_cap": "wait for one of your jobs to end, or request less memory",
}


def short_of(state: State, job: Job, short: LimitExceeded) -> Explanation:
    """Explain a job that waits for a concurrency limit, a group quota or a user's ceiling."""
    counts_in = state.matchmaker.limits.counts_in
    running = (one for account in state.matchmaker.accounts.named.values() for one in account.jobs)
    runs = [one for one in running if counts_in(claim_of(one), short.of)]
    lines = [sentence(short())]
    if runs:
        lines.append(f"Jobs of {_holders(runs)} hold it.")
    if (kept := short.taken - sum(counts_in(claim_of(one), short.of) for one in runs)) > 1e-6:
        lines.append(f"Of what is taken, {kept:g} is reserved for jobs that are ahead of it.")
    if short.of == RUNNING:
        more = f"have {RUNNING} raised"
    elif isinstance(short.of, str):
        more = f"have {short.of.upper()}_LIMIT raised"
    elif isinstance(short.of, Group):
        more = f"have GROUP_ACCEPT_SURPLUS_{short.of.name} set, to use what others leave"
    else:
        more = f"have the ceiling lifted: condor_userprio -setceiling {short.of.name} -1"
    cause: Cause = "limit" if isinstance(short.of, str) else "quota"
    return Explanation(cause, lines, f"wait for one of those jobs to end, or {more}")


def _explain_reservation(state: State, job: Job, kept: Reservation) -> Explanation:
    """Explain a job for which capacity is reserved, or for which others are preempted."""
    reservations, partition = state.matchmaker.reservations, kept.partition
    machine = partition.machine.name
    if reservations.is_for_large(kept):
        runs = partition.runs.values()
        when = free_by(partition, kept.claim, runs, state.now) - state.now
        lines = [
            f"Smaller jobs passed it, so {machine} has reserved capacity for it for "
            f"{span(state.now - kept.since)}.",
            f"It starts when enough of the {counted(len(runs), 'job')} there have ended"
            f"{f', in {span(when)} at the latest' if 0 < when < math.inf else ''}.",
        ]
        if short := state.matchmaker.placer.shortage_anywhere(kept.autocluster):
            lines[1] = sentence(short())
        return Explanation("reserved", lines, "wait; with smaller requests it would start sooner")
    preemption = reservations.preemptions[partition]
    victims = some(f"{one!r} of {claim.account}" for one, claim in preemption.victims.items())
    line = f"It is to preempt job{'s' * (len(preemption.victims) > 1)} {victims} on {machine}"
    if preemption.due < math.inf:
        line += f", once their retirement time is over in {span(preemption.due - state.now)}"
    return Explanation("preempting", [f"{line}."], "wait for them to save their work and leave")
