"""Explains why a job would not start even in an empty pool, and the least change that fixes it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from math import ceil, floor, inf
from shlex import quote
from typing import NamedTuple

from kuntur.classad import (
    ERROR,
    Expr,
    Scope,
    conjuncts,
    evaluate,
    evaluate_costed,
    is_true,
    unparse,
)
from kuntur.errors import did_you_mean
from kuntur.scheduler.explain.slot_verdicts import Verdict, candidates, unmet_start, when_empty
from kuntur.scheduler.explain.suggestions import Pair, name_of, nearest
from kuntur.scheduler.explain.wording import Explanation, amount, sentence, some
from kuntur.scheduler.fairshare.groups import Group
from kuntur.scheduler.fairshare.limits import LimitExceeded
from kuntur.scheduler.jobs.costly_expressions import SIMPLIFY
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Slot
from kuntur.scheduler.matching.fit import UNITS, Fit, Obstacle, requirement_clauses
from kuntur.scheduler.state.state import State

MAX_OBSTACLES = 3
DO_WITHOUT = "add such a machine, or submit the job without that need"
IMPLIED_PLATFORM = re.compile(r'\(TARGET\.(Arch|OpSys) == "\w+"\)')
IMPLIED_FILES = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
REWRITE = "in its requirements, and submit it again"
Obstacles = tuple[Obstacle, ...]


class Rewrite(NamedTuple):
    """A fix that is to write `text` in the job's requirements."""

    text: str


Finding = tuple[str, str | Rewrite]  # What is wrong, and what to do.


def never_runs(state: State, job: Job) -> Explanation | None:
    """Explain why a job matches no slot even in an empty pool, or return None if it matches.

    This stops at the first slot that suits the job, so it is usually quick.
    """
    verdicts = []
    for partition in candidates(state):
        verdict = when_empty(state, job, partition)
        if not verdict or verdict.cause == "hours":
            return None
        verdicts.append(verdict)
    return explain(state, job, verdicts)


def explain(state: State, job: Job, verdicts: list[Verdict]) -> Explanation:
    if not verdicts:
        fix = "start a machine's agent, with `kuntur up` there"
        return Explanation("no_machine", ["No machine is connected."], fix)
    if shortages := [one.reason for one in verdicts if isinstance(one.reason, LimitExceeded)]:
        return _too_large(min(shortages, key=lambda short: short.wanted))
    by_obstacles: dict[Obstacles, list[Verdict]] = defaultdict(list)
    for verdict in verdicts:
        by_obstacles[verdict.obstacles].append(verdict)
    for key, alike in by_obstacles.items():
        if found := _unasked(state, job, key, _slots(alike)[0]):
            if not (others := [other for other in by_obstacles if other != key]):
                return Explanation("no_machine", [found[0]], found[1])
            _, lines, fix = _by_closest(state, job, by_obstacles, others)
            return Explanation("no_machine", [found[0], *lines], f"{found[1]}; if not, {fix}")
    return _by_closest(state, job, by_obstacles, [*by_obstacles])


def _unasked(state: State, job: Job, obstacles: Obstacles, slot: Slot) -> tuple[str, str] | None:
    """Explain a mismatch that comes only from the clauses that condor_submit added."""
    if not obstacles or any(check != "clause" or index == "0" for check, index in obstacles):
        return None
    unmet = [unparse(requirement_clauses(job)[int(index)], old=True) for _, index in obstacles]
    but = f"The machine {slot.machine.name} would suit it, but"
    if unmet == [IMPLIED_FILES]:
        fix = "if its files can be copied, submit it again with should_transfer_files = YES"
        return f"{but} does not share the submit host's files.", fix
    names = [found[1] for found in map(IMPLIED_PLATFORM.fullmatch, unmet) if found]
    if len(names) < len(unmet):
        return None
    has = {n: unparse(evaluate(slot.lookup(n.lower()), slot, job, now=state.now)) for n in names}
    return (
        f"{but} has {some(f'{name} {text}' for name, text in has.items())}. "
        f"A job that names none gets its submit host's: {' && '.join(unmet)}.",
        f"if it can run there, add {' && '.join(map(' == '.join, has.items()))} {REWRITE}",
    )


def _by_closest(
    state: State, job: Job, by_obstacles: dict[Obstacles, list[Verdict]], among: list[Obstacles]
) -> Explanation:
    """Explain the mismatch on the slots that come closest to matching."""
    obstacles = min(among, key=lambda key: _distance(by_obstacles[key]))
    closest = by_obstacles[obstacles]
    findings = []
    for obstacle in obstacles[:MAX_OBSTACLES]:
        everywhere = all(obstacle in key for key in by_obstacles)
        which = "machine" if everywhere else "machine that suits it otherwise"
        findings.append(FINDERS[obstacle[0]](state, job, obstacle[1], closest, which))
    findings = findings or [_any_reason(state, job, "", closest, "")]
    fixes = dict.fromkeys(fix for _, fix in findings)
    named = f"{closest[0].partition.machine.name} "  # A capital would change the name.
    lines = [sentence("the machine " * text.startswith(named) + text) for text, _ in findings]
    return Explanation("no_machine", lines, ", and ".join(_word_fixes(fixes)))


def _word_fixes(fixes: Iterable[str | Rewrite]) -> Iterator[str]:
    """Yield the text of each fix. Consecutive rewrites share one text."""
    for is_rewrite, group in groupby(fixes, lambda fix: isinstance(fix, Rewrite)):
        texts = [fix.text if isinstance(fix, Rewrite) else fix for fix in group]
        yield from [f"write {' and '.join(texts)} {REWRITE}"] if is_rewrite else texts


def _distance(alike: list[Verdict]) -> tuple[int, int]:
    """Rank how far slots are from a match. Lacking a resource is worse than having too little."""
    obstacles, slots = alike[0].obstacles, _slots(alike)
    lacking = (key for check, key in obstacles if check == "amount")
    absent = sum(not any(slot.amounts[kind] for slot in slots) for kind in lacking)
    return len(obstacles) + absent, -len(alike)


def _too_large(short: LimitExceeded) -> Explanation:
    if isinstance(short.of, str):
        fix = f"ask for less in concurrency_limits, or have {short.of.upper()}_LIMIT raised"
    elif isinstance(short.of, Group):
        fix = f"request less, or have the quota of {short.of.name} raised or its surplus allowed"
    else:
        fix = f"request less, or have it raised: condor_userprio -setceiling {short.of.name} N"
    return Explanation("too_large", [sentence(short())], fix)


def _slots(verdicts: list[Verdict]) -> list[Slot]:
    return [verdict.partition.whole for verdict in verdicts]


def _amount(state: State, job: Job, kind: str, closest: list[Verdict], which: str) -> Finding:
    slot = max(_slots(closest), key=lambda slot: slot.amounts[kind])
    most, unit, name = slot.amounts[kind], UNITS.get(kind, ""), slot.machine.spellings[kind]
    asked = evaluate(job.lookup(f"request{kind}"), job, slot, now=state.now)
    if not isinstance(asked, int | float) or not 0 <= asked < inf:
        problem = f"its Request{name} is {unparse(asked)}, not an amount"
        return problem, f"condor_qedit {job!r} Request{name} {min(most, 1024 if unit else 1)}"
    needs = f"it needs {amount(asked, kind, ceil)}{f' of {kind}' if unit else ''}"
    if not most:
        return (
            f"{needs}, and no {which} has any",
            f"leave out request_{kind}, or add such a machine",
        )
    return (
        f"{needs}, and the most in a slot of any {which} is {amount(most, kind, floor)} "
        f"({slot.machine.name})",
        f"condor_qedit {job!r} Request{name} {most}",
    )


def _devices(state: State, job: Job, kind: str, closest: list[Verdict], which: str) -> Finding:
    test, slots = job.lookup(f"require{kind}"), _slots(closest)
    name = slots[0].machine.spellings[kind]
    pairs: list[Pair] = [
        (s.machine.devices[kind][id], job) for s in slots for id in s.devices[kind]
    ]
    for clause in conjuncts(test) if isinstance(test, Expr) and pairs else ():
        rest = [pair for pair in pairs if is_true(evaluate(clause, *pair, now=state.now))]
        if rest:
            pairs = rest
            continue
        problem = f"no {which} has {name} for which {unparse(clause, old=True)}"
        if not (near := nearest(clause, job, pairs, state.now)):
            return problem, f"change require_{kind}; condor_status -long shows each device"
        if near.attribute:
            return f"{problem}; {near.fact}", f"condor_qedit {job!r} {near.attribute} {near.value}"
        return f"{problem}; {near.fact}", f"ask for {near.clause} in require_{kind}"
    return _any_reason(state, job, kind, closest, which)[0], f"lower request_{kind}"


def _clause(state: State, job: Job, index: str, closest: list[Verdict], which: str) -> Finding:
    """Explain a clause of the job's requirements that none of the closest slots meets."""
    clause, slots = requirement_clauses(job)[int(index)], _slots(closest)
    problem = f"no {which} meets its requirement {unparse(clause, old=True)}"
    if not isinstance(clause, Expr):
        return problem, f"change that {REWRITE}"
    if evaluate_costed(clause, job, state.now)[1]:
        return f"{problem}, which takes too much work", SIMPLIFY
    is_about_urls = {"hasfiletransferpluginmethods", "hasjobtransferplugins"} & {*clause.references}
    if is_about_urls and all(slot.lookup("hasjobtransferplugins") is False for slot in slots):
        return f"{problem}; ENABLE_URL_TRANSFERS is false there", "transfer the files without URLs"
    if near := nearest(clause, job, [(job, slot) for slot in slots], state.now):
        problem += f"; {near.fact}"
        if near.attribute:
            return problem, f"condor_qedit {job!r} {near.attribute} {quote(near.value)}"
        return problem, Rewrite(near.clause)
    if evaluate(clause, job, slots[0], now=state.now) is ERROR:
        return f"{problem}, which evaluates to error", f"compare like with like {REWRITE}"
    for name in _unknown_names(clause, job, slots):
        guess = did_you_mean(name, [*slots[0].partition.texts, *slots[0].own_texts()])
        if name.lower() in _texts_read(state, job, clause, slots):
            guess = f'"{name}", with the quotes,'
        fix = Rewrite(guess) if guess else DO_WITHOUT
        return f"{problem}; none has the attribute {name}", fix
    return problem, DO_WITHOUT


def _texts_read(state: State, job: Job, clause: Expr, slots: list[Slot]) -> set[str]:
    items = ((slot.lookup(key), slot) for slot in slots for key in clause.references)
    values = (evaluate(item, slot, job, now=state.now) for item, slot in items)
    return {one.lower() for one in values if isinstance(one, str)}


def _unknown_names(clause: Expr, job: Job, slots: list[Slot]) -> list[str]:
    names, pending = [], [clause]
    while pending:
        node = pending.pop()
        if name := name_of(node):
            names.append(name)
        else:
            pending += reversed(node.parts)
    scopes: list[Scope] = [job, *slots]
    return [name for name in names if all(one.lookup(name.lower()) is None for one in scopes)]


def _start(state: State, job: Job, _: str, closest: list[Verdict], which: str) -> Finding:
    partition = closest[0].partition
    machines = some(dict.fromkeys(verdict.partition.machine.name for verdict in closest))
    if not (unmet := unmet_start(state, job, partition)):
        return f"{partition.machine.name} takes no jobs (its START)", f"change START on {machines}"
    problem = _any_reason(state, job, "", closest, which)[0]
    if evaluate(unmet[0], partition.whole, job, now=state.now) is ERROR:
        return f"{problem}, and that evaluates to error", f"have START fixed on {machines}"
    return problem, f"make the job meet that, or have START changed on {machines}"


def _user_cap(state: State, job: Job, _: str, closest: list[Verdict], which: str) -> Finding:
    return _any_reason(state, job, "", closest, which)[0], "lower request_memory"


def _any_reason(state: State, job: Job, _: str, closest: list[Verdict], which: str) -> Finding:
    reason = Fit(job, closest[0].partition.whole, state.now, state.rng).refusal()
    return reason() if reason else "no machine takes it", f"see condor_q {job!r} -better-analyze"


FINDERS = {
    "amount": _amount,
    "devices": _devices,
    "clause": _clause,
    "start": _start,
    "user_cap": _user_cap,
}
