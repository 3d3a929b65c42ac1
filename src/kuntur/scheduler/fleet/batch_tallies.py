"""Counts successes and quick failures by batch and machine, in memory only."""

from collections.abc import Iterator
from typing import NamedTuple

from kuntur.classad.lookup import number, string, whole_number
from kuntur.model.codes import Status
from kuntur.scheduler.fleet import black_holes
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.state.fleet import Batch, Failure, Tally
from kuntur.scheduler.state.state import State

MAX_BATCHES = 2000
MAX_COUNT = 200  # Counts are halved here, so that old runs matter less than new ones.
SHORTEST_STREAK = 3
RECENT_SECONDS = 5
SINGLE_JOBS = 0  # In place of a cluster's id.


class Elsewhere(NamedTuple):
    """How a failed job's batch does on other machines. With no field set, nothing is known."""

    failure_rate: float | None = None  # Set if the batch does well on one of them.
    is_starting: bool = False  # It runs on one, but not yet for long enough to tell.
    fails: bool = False


def batches(job: Job) -> list[Batch]:
    """The batches of a job, the narrowest first.

    The nodes of a DAG, and a user's clusters of one job, often have a script each. So they are also
    counted together, whatever their program.
    """
    cluster, dag = job.cluster, whole_number(job, "dagmanjobid")
    group = dag or (cluster.id if cluster.total > 1 else SINGLE_JOBS)
    own = group, f"{cluster.owner} {string(job, 'cmd')}"
    return [own] if group == cluster.id else [own, (group, cluster.owner)]


def record(state: State, job: Job, machine: str, *, good: bool) -> None:
    tallies = state.fleet.tallies
    for batch in batches(job):
        tallies[batch] = by_machine = tallies.pop(batch, {})
        tally = by_machine.get(machine) or by_machine.setdefault(machine, Tally())
        if good:
            tally.good, tally.in_a_row = tally.good + 1, 0
        else:
            tally.bad, tally.in_a_row = tally.bad + 1, tally.in_a_row + 1
            tally.failed_at = state.now
        if tally.good + tally.bad > MAX_COUNT:
            tally.good, tally.bad = tally.good / 2, tally.bad / 2
        if len(tallies) > MAX_BATCHES:
            del tallies[next(iter(tallies))]


def elsewhere(state: State, failure: Failure) -> tuple[Batch, Elsewhere]:
    """Return the job's narrowest batch that has evidence from other machines, and the evidence."""
    for batch in batches(failure.job):
        if (found := _elsewhere(state, failure, batch)) != Elsewhere():
            break
    return batch, found


def _elsewhere(state: State, failure: Failure, batch: Batch) -> Elsewhere:
    """Return how one batch does on the machines other than that of `failure`."""
    others = {
        name: tally
        for name, tally in state.fleet.tallies.get(batch, {}).items()
        if name != failure.machine and not black_holes.was_quarantined(state, name)
    }
    # A machine that fails one job after another may be broken too, and so clears no other.
    sound = [tally for tally in others.values() if tally.in_a_row < SHORTEST_STREAK]
    if any(tally.good for tally in sound):
        # Machines count alike, since a bad one gets through the most jobs.
        return Elsewhere(sum(one.bad / (one.good + one.bad) for one in sound) / len(sound))
    since = failure.began - RECENT_SECONDS
    failing = {name for name, tally in others.items() if tally.in_a_row and tally.failed_at > since}
    is_starting = False
    for name, machine in state.machines.items():
        if name != failure.machine and name not in failing:
            for age in _ages(state, machine, failure.job, batch):
                if age >= failure.proof_seconds:
                    return Elsewhere(failure_rate=0)
                is_starting = True
    return Elsewhere(is_starting=is_starting, fails=bool(failing) and not is_starting)


def works_here(state: State, failure: Failure, batch: Batch) -> bool:
    """Whether a job of the batch has succeeded, or run long enough, where this one failed."""
    tally = state.fleet.tallies.get(batch, {}).get(failure.machine)
    if tally and tally.good:
        return True
    return any(age >= failure.proof_seconds for age in ages_here(state, failure, batch))


def ages_here(state: State, failure: Failure, batch: Batch) -> list[float]:
    """Return the age in seconds of each of the batch's runs on the machine of `failure`."""
    machine = state.machines.get(failure.machine)
    return list(_ages(state, machine, failure.job, batch)) if machine else []


def _ages(state: State, machine: Machine, job: Job, batch: Batch) -> Iterator[float]:
    for other in machine.runs.values():
        run = other.run
        if other.cluster.owner != job.cluster.owner or not run or run.claim.universe:
            continue
        if batch in batches(other):
            began = other.status == Status.RUNNING and number(other, "jobcurrentstartexecutingdate")
            yield state.now - max(began, run.since) if began else 0
