"""Prefetch: sends a slot its next jobs early, when jobs are shorter than a round trip.

Such a run is committed like any other, but its job stays idle and takes nothing until the run
before it has ended. A worker gives back what it cannot start soon, and a match serves only for a
moment, so no decision is ever stale by more than those two times together.
"""

import math

from msgspec.structs import replace

from kuntur.model.records import Claim
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.lifecycle import start
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.state.state import PrefetchMatch, State

MATCH_SECONDS = 0.15
UNCONTESTED_SECONDS = 2  # While no other kind of job waits.
MAX_AUTOCLUSTERS = 32  # In one user's queue. Keeping more in order would cost what is gained.


def open_queue(state: State, job: Job, claim: Claim, autocluster: Autocluster) -> None:
    """Open a prefetch queue for a slot that was just matched, if its runner asks for more jobs."""
    if (
        state.prefetch_wanted.get((claim.machine, job.cluster.owner))
        and not autocluster.is_parallel
    ):
        match = PrefetchMatch(autocluster, job.sort_key, state.now)
        state.machines[claim.machine].prefetch_queues[claim.partition, claim.slot] = {}
        state.prefetch_matches[claim.machine, claim.partition, claim.slot] = match


def send(state: State) -> None:
    """Fill the prefetch queues. This follows matching, so that free slots get jobs first."""
    wanted, state.prefetch_wanted = state.prefetch_wanted, {}
    for (name, owner), depth in wanted.items():
        machine = state.machines.get(name)
        claims = [
            job.run.claim
            for job in (machine.runs.values() if machine and machine.prefetch_queues else ())
            if job.run and not job.run.is_prefetched and job.cluster.owner == owner
        ]
        # One for each slot in turn, so that jobs start in their order and the slots end together.
        for length in range(depth):
            claims = [claim for claim in claims if _lengthen(state, claim, length)]


def _lengthen(state: State, claim: Claim, length: int) -> bool:
    """Make a slot's prefetch queue longer than `length`. Return False if that is not allowed."""
    machine = state.machines[claim.machine]
    queue = machine.prefetch_queues.get((claim.partition, claim.slot))
    match = state.prefetch_matches.get((claim.machine, claim.partition, claim.slot))
    seconds = MATCH_SECONDS if len(state.matchmaker.autoclusters) > 1 else UNCONTESTED_SECONDS
    if queue is None or not (match and 0 <= state.now - match.since < seconds):
        return False
    if len(queue) > length:
        return True
    partition = machine.partitions.get(claim.partition)
    if not (match.autocluster.size and partition and partition.open):
        return False
    job = match.autocluster.first(state.clusters)
    if job.sort_key > _competing_sort_key(state, match):
        return False
    start.prefetch(state, job, replace(claim))
    return True


def _competing_sort_key(state: State, match: PrefetchMatch) -> float:
    """Return the sort key of the user's next job in another autocluster, which prefetch must not
    pass.

    Jobs that the match itself passed are ignored.
    """
    autoclusters = match.autocluster.queue.autoclusters
    if len(autoclusters) > MAX_AUTOCLUSTERS:
        return -math.inf
    sort_keys = (
        other.first(state.clusters).sort_key
        for other in autoclusters
        if other is not match.autocluster
    )
    return min((sort_key for sort_key in sort_keys if sort_key > match.sort_key), default=math.inf)
