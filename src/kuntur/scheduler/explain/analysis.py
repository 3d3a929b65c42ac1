"""The figures of condor_q -better-analyze: how many slots meet each clause of a job."""

from collections import Counter

from kuntur.classad import Expr, Scope, Value, evaluate, is_true, unparse
from kuntur.classad.lookup import all_reads
from kuntur.model import api
from kuntur.scheduler.explain.slot_verdicts import Verdict
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Partition
from kuntur.scheduler.matching.fit import requirement_clauses
from kuntur.scheduler.state.state import State

# A machine counts under the last of these that any of its slots gives.
OUTCOMES = ("rejected", "rejecting", "unavailable", "others", "yours", "able")


def clauses_met(state: State, job: Job, partition: Partition) -> list[bool]:
    clauses, slot = requirement_clauses(job), partition.whole
    return [is_true(evaluate(one, job, slot, now=state.now, rng=state.rng)) for one in clauses]


def analyze(job: Job, seen: Scope, verdicts: list[Verdict], met: list[list[bool]]) -> api.Analysis:
    """Count the slots that meet each clause. `seen` is the part of the job that the caller sees."""
    machines: dict[str, str] = {}
    for verdict in verdicts:
        name, outcome = verdict.partition.machine.name, _outcome(job, verdict)
        machines[name] = max(machines.get(name, outcome), outcome, key=OUTCOMES.index)
    read = all_reads(seen, ["requirements"])[0] - {"requirements"}
    spellings = {**job.cluster.record.spellings, **job.template.spellings}
    items = {spellings.get(key, key): seen.lookup(key) for key in sorted(read)}
    requirements = job.lookup("requirements")
    counts = Counter(index for slot in met for index, holds in enumerate(slot) if holds)
    return api.Analysis(
        requirements=unparse(True if requirements is None else requirements, old=True),
        attributes={n: unparse(item, old=True) for n, item in items.items() if item is not None},
        clauses=[(_bare(one), counts[n]) for n, one in enumerate(requirement_clauses(job))],
        machines=dict(Counter(machines.values())),
    )


def _bare(clause: Value | Expr) -> str:
    while isinstance(clause, Expr) and clause.kind == "group":
        clause = clause.parts[0]
    return unparse(clause, old=True)


def _outcome(job: Job, verdict: Verdict) -> str:
    if verdict.cause == "no_machine":
        theirs = all(kind in ("start", "user_cap") for kind, _ in verdict.obstacles)
        return "rejecting" if theirs else "rejected"
    if verdict.cause in ("owner", "hours"):
        return "rejecting"
    if verdict.cause in ("busy", "user_cap"):
        owners = {other.cluster.owner for other in verdict.partition.runs.values()}
        return "yours" if job.cluster.owner in owners else "others"
    return {"closed": "unavailable", "kept": "others"}.get(verdict.cause, "able")
