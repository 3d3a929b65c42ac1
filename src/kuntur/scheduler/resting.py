"""A machine that quickly fails jobs which do well elsewhere takes none for a while.

The job that shows this up runs again elsewhere, as a witness. If it fails there too, the rest ends.
"""

import math
from collections import deque

import msgspec
from msgspec import Struct

from kuntur.model.codes import Hold, Status
from kuntur.model.records import Publishing, Run
from kuntur.model.runs import Ended, Exit
from kuntur.scheduler import control
from kuntur.scheduler.fit import Fit
from kuntur.scheduler.fleet import Batch, Failure, Tally
from kuntur.scheduler.jobs import Job, number, string, whole_number
from kuntur.scheduler.machines import Machine
from kuntur.scheduler.state import State

REST = "rest"  # The kind in the ledger, and the bar.
START_FAULTS = (
    *(Hold.FAILED_TO_CREATE_PROCESS, Hold.IWD_ERROR, Hold.INVALID_CONTAINER_IMAGE),
    *(Hold.UNABLE_TO_OPEN_INPUT, Hold.UNABLE_TO_OPEN_OUTPUT, Hold.TRANSFER_INPUT_ERROR),
)
LEAST_FAILURE_RATE = 0.01
MOST_CHANCE = 2e-6  # Of a streak on a sound machine: three jobs, if they never fail elsewhere.
SHORTEST_STREAK, LONGEST_STREAK = 3, 200
OUTLIVES_FACTOR, OUTLIVES_SECONDS = 5, 5  # A run elsewhere has got past the failure.
MAX_DOUBLINGS = 5
MAX_EXCUSES = 3  # For one job, so that it does end.
MAX_BATCHES = 1000


class Rest(Struct):
    """A stored format. It is kept past `until`, so that the next rest is longer."""

    until: float
    reason: str
    batch: Batch
    witness: str = ""  # With none, this is only a pause, to see how the batch does elsewhere.
    count: int = 0  # Of its rests since it last did a job well.


def _find(state: State, name: str) -> Rest | None:
    body = state.ledger[REST].get(name)
    return msgspec.convert(body, Rest) if body else None


def judge(state: State, job: Job, run: Run, ended: Ended) -> str:
    """Take in the end of a run. If it failed through the machine's fault, say so."""
    if len(state.machines) < 2 or not state.site.rest_seconds or run.claim.universe or run.stop:
        return ""
    name, fleet, exit = run.claim.machine, state.fleet, ended.exit
    if ended.fault.code not in START_FAULTS if ended.fault else not exit:
        return ""
    good = not ended.fault and exit == Exit(whole_number(job, "jobsuccessexitcode") or 0)
    seconds = number(job, "lastremotewallclocktime") or 0
    if not good and seconds > state.site.quick_seconds:
        fleet.streaks.pop(name, None)
        return ""
    batch = _batch(job)
    tally = _tally(state, batch, name)
    if good:
        tally.good += 1
        fleet.streaks.pop(name, None)
        if name in state.ledger[REST] and not _is_resting(state, name):
            state.ledger.delete(REST, name)
        return ""
    tally.bad += 1
    if _acquits_another(state, job, batch, name) or name not in state.machines:
        return ""
    failure = Failure(job, run.id, batch, ended.fault.code if ended.fault else 0)
    return _blame(state, state.machines[name], failure, seconds, _words(ended))


def _batch(job: Job) -> Batch:
    return whole_number(job, "dagmanjobid") or job.cluster.id, string(job, "cmd")


def _words(ended: Ended) -> str:
    if ended.fault:
        return ended.fault.reason[:300]
    assert ended.exit
    return f"{'signal' if ended.exit.by_signal else 'exit code'} {ended.exit.number}"


def _tally(state: State, batch: Batch, name: str) -> Tally:
    tallies = state.fleet.tallies
    tallies[batch] = by_machine = tallies.pop(batch, {})
    if len(tallies) > MAX_BATCHES:
        del tallies[next(iter(tallies))]
    return by_machine.get(name) or by_machine.setdefault(name, Tally())


def _is_resting(state: State, name: str) -> bool:
    return name in state.machines and REST in state.machines[name].bars


def _acquits_another(state: State, job: Job, batch: Batch, here: str) -> bool:
    """True if the job was a witness, and so has shown that the fault is its own."""
    was_witness = False
    for name in [name for name in state.ledger[REST] if name != here]:
        rest = _find(state, name)
        assert rest
        if rest.witness == repr(job):
            was_witness = True
            state.fleet.warnings.append(f"{name} is not at fault: {job!r} failed on {here} too")
            end(state, name)
        elif not rest.witness and rest.batch == batch and _is_resting(state, name):
            end(state, name)
    return was_witness


def _blame(state: State, machine: Machine, failure: Failure, seconds: float, words: str) -> str:
    job, name = failure.job, machine.name
    if (whole_number(job, "kunturexcuses") or 0) >= MAX_EXCUSES:
        return ""
    streak = state.fleet.streaks.setdefault(name, deque(maxlen=LONGEST_STREAK))
    streak.append(failure)
    if len(streak) < SHORTEST_STREAK:
        return ""
    known = {batch: _failure_rate(state, batch, name) for batch in {one.batch for one in streak}}
    rates = {batch: 1 if rate is None else rate for batch, rate in known.items()}
    age = (
        _oldest_elsewhere(state, job, failure.batch, name) if known[failure.batch] is None else None
    )
    if age is not None:
        rates[failure.batch] = 0
    is_unlikely = rates[failure.batch] < 1 and _chance(streak, rates) <= MOST_CHANCE
    if not is_unlikely or not _may_run_elsewhere(state, job, machine):
        return ""
    before, resting = _find(state, name), _is_resting(state, name)
    count, old_enough = (
        before.count if before else 0,
        max(OUTLIVES_SECONDS, OUTLIVES_FACTOR * seconds),
    )
    if age is not None and age < old_enough:
        if not resting:
            why = f"pauses for {old_enough:.0f} s, to see whether its last jobs fail elsewhere too"
            _rest(state, machine, Rest(state.now + old_enough, why, failure.batch, "", count))
        return ""
    if not (resting and before and before.witness):
        length = state.site.rest_seconds * 2 ** min(count, MAX_DOUBLINGS)
        why = (
            f"rests for {length:.0f} s, or until `condor_on {name}`: it quickly failed "
            f"{len(streak)} jobs in a row whose like do well elsewhere, the last {job!r} ({words})"
        )
        _rest(state, machine, Rest(state.now + length, why, failure.batch, repr(job), count + 1))
        state.fleet.warnings.append(f"{name} {why}")
    for earlier in list(streak)[:-1]:
        if rates[earlier.batch] < 1:
            _refund(state, earlier, name)
    failure.run = 0
    state.add(job, KunturExcuses=1)
    return _excuse(name, words)


def _excuse(name: str, words: str) -> str:
    return f"This failure ({words}) is not counted: {name} fails jobs that do well elsewhere."


def _may_run_elsewhere(state: State, job: Job, machine: Machine) -> bool:
    others = (one for one in state.matchmaker.offers.partitions if one.machine is not machine)
    return any(
        one.open and not Fit(job, one.whole, state.now, state.rng).refusal() for one in others
    )


def _failure_rate(state: State, batch: Batch, here: str) -> float | None:
    """On the other machines. These count alike, since a bad one gets through the most jobs."""
    rates = [
        tally.bad / (tally.good + tally.bad)
        for name, tally in state.fleet.tallies.get(batch, {}).items()
        if name != here and not state.ledger[REST].get(name, {}).get("count")
    ]
    return sum(rates) / len(rates) if rates else None


def _oldest_elsewhere(state: State, job: Job, batch: Batch, here: str) -> float | None:
    """For how many seconds a run of the batch has been going on another machine."""
    if job.cluster.total == 1 and batch[0] == job.cluster.id:
        return None
    ages = []
    for other in state.runs.values():
        run = other.run
        if other.cluster.owner != job.cluster.owner or not run or run.claim.machine == here:
            continue
        if _batch(other) == batch:
            began = other.status == Status.RUNNING and number(other, "jobcurrentstartexecutingdate")
            ages.append(state.now - max(began, run.since) if began else 0)
    return max(ages, default=None)


def _chance(streak: deque[Failure], rates: dict[Batch, float]) -> float:
    return math.prod(max(rates[failure.batch], LEAST_FAILURE_RATE) for failure in streak)


def _refund(state: State, failure: Failure, name: str) -> None:
    """A job that has left the queue cannot be helped: its log has said that it ended."""
    job, run, failure.run = failure.job, failure.run, 0
    if not run or not job.in_queue or job.status in control.OVER:
        return
    if job.run and job.run.id == run and isinstance(result := job.run.result, Publishing):
        excuse = _excuse(name, _words(result.ended))
        result.ended = Ended(result.ended.usage, lost=excuse, staged=True)
        state.add(job, KunturExcuses=1)
    elif not failure.hold_code:
        state.add(job, NumJobCompletions=-1)
    elif job.status == Status.HELD and whole_number(job, "holdreasoncode") == failure.hold_code:
        control.release(state, job, f"It was held through the fault of {name}")


def _rest(state: State, machine: Machine, rest: Rest) -> None:
    state.ledger.put(REST, machine.name, rest)
    restore(state, machine)
    state.matchmaker.machine_changed(machine, ())


def restore(state: State, machine: Machine) -> None:
    if (rest := _find(state, machine.name)) and rest.until > state.now:
        machine.bars[REST] = rest.reason
        machine.marks[REST] = {"RestingUntil": str(math.ceil(rest.until))}
        state.fleet.next_rest_look = min(state.fleet.next_rest_look, rest.until)


def end(state: State, name: str) -> None:
    """Forget all that spoke against the machine."""
    state.ledger.delete(REST, name)
    state.fleet.streaks.pop(name, None)
    _reopen(state, name)


def _reopen(state: State, name: str) -> None:
    if _is_resting(state, name):
        state.machines[name].unbar(REST)
        state.matchmaker.machine_changed(state.machines[name])
        state.fleet.look_by(state.now)


def look(state: State) -> None:
    fleet = state.fleet
    if state.now >= fleet.next_rest_look:
        ends = {name: body["until"] for name, body in state.ledger[REST].items()}
        for name in [name for name, until in ends.items() if until <= state.now]:
            _reopen(state, name)
        fleet.next_rest_look = min((t for t in ends.values() if t > state.now), default=math.inf)
    fleet.look_by(fleet.next_rest_look)
