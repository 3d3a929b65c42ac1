"""Sends a slot its next jobs ahead of time, while its jobs are shorter than the way to the manager.

Such a run is committed like any other, but its job stays idle and takes nothing until the run
before it has ended. A worker gives back what it cannot start soon, and a match serves only for a
moment, so no decision is ever stale by more than those two times together.
"""

import math

from msgspec.structs import replace

from kuntur.model.records import Claim
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.lifecycle import start
from kuntur.scheduler.machines.prefetch_queue import PrefetchQueue
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.state.state import State

MATCH_SECONDS = 0.15
UNCONTESTED_SECONDS = 2  # While no other kind of job waits.
MAX_CLASSES = 32  # In one user's line. Keeping more in order would cost what is gained.


def open_lane(state: State, job: Job, claim: Claim, group: Autocluster) -> None:
    """For a job that has just been matched and started."""
    if state.wanted_ahead.get((claim.machine, job.cluster.owner)) and not group.is_parallel:
        lane = PrefetchQueue(group, job.turn, state.now)
        state.machines[claim.machine].lanes[claim.partition, claim.slot] = lane


def send(state: State) -> None:
    """After matching, so that no job waits here that could have started elsewhere."""
    wanted, state.wanted_ahead = state.wanted_ahead, {}
    for (name, owner), depth in wanted.items():
        machine = state.machines.get(name)
        claims = [
            job.run.claim
            for job in (machine.runs.values() if machine and machine.lanes else ())
            if job.run and not job.run.ahead and job.cluster.owner == owner
        ]
        # One for each slot in turn, so that jobs start in their order and the slots end together.
        for length in range(depth):
            claims = [claim for claim in claims if _lengthen(state, claim, length)]


def _lengthen(state: State, claim: Claim, length: int) -> bool:
    """See to it that more than `length` runs wait for a slot. False if that may not be."""
    machine = state.machines[claim.machine]
    lane = machine.lanes.get((claim.partition, claim.slot))
    seconds = MATCH_SECONDS if len(state.matchmaker.classes) > 1 else UNCONTESTED_SECONDS
    if not (lane and lane.group and 0 <= state.now - lane.since < seconds):
        return False
    if len(lane.waiting) > length:
        return True
    partition = machine.partitions.get(claim.partition)
    if not (lane.group.size and partition and partition.open):
        return False
    job = lane.group.first(state.clusters)
    if job.turn > _rival_turn(state, lane):
        return False
    start.send_ahead(state, job, replace(claim))
    return True


def _rival_turn(state: State, lane: PrefetchQueue) -> float:
    """The turn of the user's first job of another kind, of those that the match did not pass."""
    assert lane.group
    classes = lane.group.line.classes
    if len(classes) > MAX_CLASSES:
        return -math.inf
    turns = (other.first(state.clusters).turn for other in classes if other is not lane.group)
    return min((turn for turn in turns if turn > lane.turn), default=math.inf)
