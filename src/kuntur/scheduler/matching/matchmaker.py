"""Chooses which waiting job goes where: the least served user's first job, in its best slot."""

import heapq
import math
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from random import Random

from kuntur.model.records import Claim
from kuntur.scheduler.fairshare.accounts import HALF_A_CORE, account_name
from kuntur.scheduler.fairshare.groups import Group
from kuntur.scheduler.jobs.job import Cluster, Job, autocluster_of
from kuntur.scheduler.jobs.ranges import job_ranges
from kuntur.scheduler.kv_table import KeyValueTable
from kuntur.scheduler.machines.machine import Machine, Partition
from kuntur.scheduler.matching import gang_placement
from kuntur.scheduler.matching.autoclusters import (
    Autocluster,
    Signature,
    SubmitterQueue,
)
from kuntur.scheduler.matching.context import MatchContext
from kuntur.scheduler.matching.fit import Fit
from kuntur.scheduler.matching.gang_placement import GangPlacement
from kuntur.scheduler.matching.placement import Placer
from kuntur.scheduler.settings import Settings

# A large pool fills, and is retried, in several steps, so that nobody waits long for an answer.
MATCHES_PER_STEP = 1000
RETRIES_PER_STEP = 50


class Matchmaker(MatchContext):
    """Matches idle jobs to free slots in fair-share order, as HTCondor's negotiator does."""

    def __init__(
        self,
        settings: Settings,
        clusters: dict[int, Cluster],
        kv_table: KeyValueTable,
        rng: Random,
        now: float,
    ) -> None:
        super().__init__(settings, clusters, kv_table, rng, now)
        self.queues: dict[str, SubmitterQueue] = {}  # By account.
        self.placer = Placer(self, rng)
        self.busy_searches: list[
            tuple[float, Autocluster]
        ] = []  # A heap, by `Autocluster.busy_search_at`.
        self.gang: GangPlacement | None = None  # Of the last match, if its job is parallel.
        self._changed_queues: dict[SubmitterQueue, None] = {}  # They have something new to try.
        self._offered = 0  # The version of `free_slots` when all queues last had their turn.
        self._timed: dict[Autocluster, None] = {}
        self._to_retry: dict[Partition, None] = {}
        self._matches_left = MATCHES_PER_STEP
        self._numbers = count(1)

    # Jobs

    def add(self, job: Job) -> None:
        self._add_all(job.members)

    def _add_all(self, job_range: Sequence[Job]) -> None:
        waiting = [job for job in job_range if job.autocluster is None]
        for jobs in self.classifier.kinds(waiting) if waiting else ():
            signature, reads_clock = self.classifier.classify(jobs[0])
            autocluster = self.autoclusters.get(signature) or self._new_autocluster(
                signature, jobs[0], reads_clock
            )
            autocluster.admit(jobs)
            if autocluster.is_parallel or autocluster not in autocluster.queue.passed:
                autocluster.queue.file(autocluster)
                self._changed_queues[autocluster.queue] = None
            if (
                autocluster.size - len(jobs)
                <= len(self.reservations.of(autocluster))
                < autocluster.size
            ):
                self.schedule_busy_search(autocluster, self.now)

    def _new_autocluster(self, signature: Signature, job: Job, reads_clock: bool) -> Autocluster:
        name = account_name(job, self.settings.uid_domain)
        if name not in self.queues:
            self.queues[name] = SubmitterQueue(self.accounts.get(name, self.now))
        autocluster = Autocluster(next(self._numbers), signature, job, self.queues[name], self.now)
        self.autoclusters[signature] = autocluster
        autocluster.queue.join(autocluster)
        if reads_clock:
            autocluster.reads_clock = True
            self._timed[autocluster] = None
        return autocluster

    def discard(self, job: Job) -> None:
        self.discard_all(job.members)

    def discard_all(self, jobs: Sequence[Job]) -> None:
        groups: dict[Autocluster, None] = {}
        for job in jobs:
            if (autocluster := job.autocluster) is not None:
                job.autocluster = groups[autocluster] = None
                autocluster.size -= 1
        for autocluster in groups:
            self._shrink(autocluster)

    def _shrink(self, autocluster: Autocluster) -> None:
        if self.reservations.of(autocluster):
            self.reservations.trim(autocluster)
        if autocluster.is_parallel and autocluster.size:
            self._try_again(autocluster, afresh=False)
        if not autocluster.size:
            del self.autoclusters[autocluster.signature]
            self._timed.pop(autocluster, None)
            self.placer.held_back.pop(autocluster, None)
            autocluster.queue.leave(autocluster)
            if not autocluster.queue.autoclusters:
                del self.queues[autocluster.account.name]
                self._changed_queues.pop(autocluster.queue, None)

    def schedule_busy_search(self, autocluster: Autocluster, at: float) -> None:
        """Schedule a search of the busy slots for the autocluster, no later than `at`."""
        if autocluster.busy_search_at is None or at < autocluster.busy_search_at:
            autocluster.busy_search_at = at
            heapq.heappush(self.busy_searches, (at, autocluster))

    def _reclassify(self) -> None:
        """Put all idle jobs into autoclusters again."""
        waiting = [
            job for c in self.clusters.values() for job in c.jobs.values() if job.autocluster
        ]
        self.discard_all(waiting)
        for job_range in job_ranges(waiting):
            self._add_all(job_range)

    # Machines and settings

    def machine_changed(self, machine: Machine, attributes: Collection[str] | None = None) -> None:
        """Update the indexes for a machine that opened, closed, or has new slots or attributes.
        If only attributes changed, name them: most matter to no job."""
        self._replace(machine.name, list(machine.partitions.values()))
        if self.classifier.widen(self.summary.survey(machine, attributes, self.now)):
            self._reclassify()
        names = [name.lower() for name in attributes or ()]
        matters = attributes is None or any(map(self._is_read, names))
        for one in machine.partitions.values():
            if not one.open:
                self.reservations.drop_all(one)
            if matters or not one.open or one not in self.free_slots.places:
                self.free_slots.update(one)
        self._divide()

    def machine_gone(self, machine: Machine) -> None:
        self._replace(machine.name, [])
        self._divide()

    def _is_read(self, name: str) -> bool:
        return (
            name in self.classifier.read
            or name in self.classifier.roots
            or name in self.summary.read
        )

    def _replace(self, name: str, partitions: list[Partition]) -> None:
        for one in self.summary.replace(name, partitions):
            self.reservations.drop_all(one)
            self.reservations.released.pop(one, None)
            self._to_retry.pop(one, None)
            self.free_slots.remove(one)

    def _divide(self) -> None:
        """Recompute the group quotas if the size of the pool has changed."""
        groups = self.accounts.groups
        if groups.root.quota != self.summary.total_weight:
            groups.divide(self.summary.total_weight)
            self._release_held_back()

    def reconfigure(self, settings: Settings) -> None:
        reservations = self.reservations
        for one in [*reservations.preemptions, *reservations.for_large]:
            reservations.drop_all(one)
        renamed = settings.uid_domain != self.settings.uid_domain
        self.settings = self.limits.settings = settings
        self.accounts.reconfigure(settings.sharing, self.now)
        self.expression_errors.all.clear()
        read = set[str]().union(*(expr.references for expr in settings.sharing.expressions))
        if self.classifier.widen(read) or renamed:
            self._reclassify()
        self.try_all_again()

    def try_all_again(self) -> None:
        """Retry every autocluster, after a change that may concern any job. This is costly."""
        for one in self.summary.partitions:
            self.free_slots.update(one)
        for autocluster in self.autoclusters.values():
            self._try_again(autocluster, afresh=True)
            self.schedule_busy_search(autocluster, self.now)

    def _try_again(self, autocluster: Autocluster, *, afresh: bool) -> None:
        if afresh:
            autocluster.forget_tries()
        autocluster.queue.file(autocluster)
        self._changed_queues[autocluster.queue] = None

    def _release_held_back(self) -> None:
        held, self.placer.held_back = self.placer.held_back, {}
        for autocluster, afresh in held.items():
            self._try_again(autocluster, afresh=afresh)

    # Runs

    def take(self, job: Job, claim: Claim, machine: Machine, *, restored: bool = False) -> None:
        """Charge a run to its account and limits. Call this after `Machine.take`."""
        account = self.accounts.get(claim.account, self.now)
        account.jobs[job] = None
        if restored:
            account.count(in_use=claim.weight)
            account.saved_in_use = account.in_use
        else:
            self.accounts.charge(account, claim.weight, self.now)
        self.limits.count(claim, in_use=1)
        if partition := machine.partitions.get(claim.partition):
            self.free_slots.update(partition)
        for one in machine.partitions.values() if machine.has_backfill else ():
            if one.is_backfill:
                self.free_slots.update(one)

    def give_back(self, job: Job, claim: Claim, machine: Machine) -> None:
        """Stop charging a run, and offer its slot again. Call this after `Machine.give_back`."""
        account = self.accounts.named[claim.account]
        del account.jobs[job]
        self.accounts.charge(account, -claim.weight, self.now)
        self.limits.count(claim, in_use=-1)
        if self.placer.held_back and (
            claim.limits or account.caps() or self.limits.running_is_nearly_full
        ):
            self._release_held_back()
        # A run's end can open the machine's other slots: it lowers its user's memory, and it may
        # be the last run from an earlier slot configuration.
        for partition in machine.partitions.values():
            self.reservations.has_left(partition, job)
            ours, shut = (
                partition.number == claim.partition,
                partition not in self.free_slots.places,
            )
            if ours or shut or partition.is_backfill or "maxmemoryperuser" in machine.ad:
                self.free_slots.update(partition)

    # Matching

    def begin_step(self) -> None:
        self._matches_left = MATCHES_PER_STEP
        if self.now >= self.retry_at:
            self._retry()
        for _ in range(min(len(self._to_retry), RETRIES_PER_STEP)):
            self.free_slots.update(self._to_retry.popitem()[0])

    @property
    def is_behind(self) -> bool:
        """Whether some jobs that could start may have been left to the next step."""
        return not self._matches_left

    def matches(self) -> Iterator[tuple[Job, Claim]]:
        """Yield jobs to start, each of which the caller must start before it asks for the next."""
        while True:
            if self.reservations.released:
                self._reopen()
            version = self.free_slots.version
            queues = list(self.queues.values() if self._offered < version else self._changed_queues)
            if not queues or not self.free_slots.places or self.is_behind:
                return
            self._offered, self._changed_queues = version, {}
            yield from self._round(queues)

    def next_wake(self) -> float:
        """Return when to match again. That is now if a slot has opened since the last match."""
        fresh = self._offered < self.free_slots.version and self.queues and self.free_slots.places
        due = fresh or self.is_behind or self.reservations.released or self._to_retry
        return self.now if due else self.retry_at

    def _retry(self) -> None:
        self.retry_at = math.inf
        self._to_retry |= dict.fromkeys([*self.summary.timed, *self.reservations.for_large])
        for autocluster in self._timed:
            self._try_again(autocluster, afresh=True)

    def _reopen(self) -> None:
        while self.reservations.released:
            self.free_slots.update(self.reservations.released.popitem()[0])
        self._release_held_back()

    def _round(self, queues: list[SubmitterQueue]) -> Iterator[tuple[Job, Claim]]:
        """Yield matches, each for the least served queue, until the order must be rebuilt."""
        now = self.now
        heaps: dict[Group, list[tuple[float, SubmitterQueue]]] = {}
        for queue in queues:
            if queue.has_untried or self._has_new_capacity(queue):
                entry = queue.account.load(HALF_A_CORE, now), queue
                heapq.heappush(heaps.setdefault(queue.account.group, []), entry)
        if self._timed or self.summary.timed or self.reservations.for_large:
            self.retry_at = min(self.retry_at, now + self.settings.periodic_seconds)
        while heaps and self.free_slots.places:
            leaf = min(heaps, key=_load) if len(heaps) > 1 else next(iter(heaps))
            heap = heaps[leaf]
            queue = heap[0][1]
            if found := self._next_match(queue):
                job, partition, claim = found
                autocluster_of(job).last_start = now
                self.reservations.on_start(job, partition, claim, now)
                served, reopened = autocluster_of(job).queue, bool(self.reservations.released)
                self._matches_left -= 1
                yield job, claim
                if served is not queue or reopened or self.is_behind:
                    self._offered = 0  # The order has changed, or those ahead may now fit.
                    return
            if found and queue.autoclusters:
                heapq.heapreplace(heap, (queue.account.load(HALF_A_CORE, now), queue))
            else:
                heapq.heappop(heap)
            if not heap:
                del heaps[leaf]

    def _has_new_capacity(self, queue: SubmitterQueue) -> bool:
        if self.free_slots.newly_free(queue.seen, *queue.least):
            return True
        queue.seen = self.free_slots.version
        return False

    def _next_match(self, queue: SubmitterQueue) -> tuple[Job, Partition, Claim] | None:
        if queue.passed and self._has_new_capacity(queue):
            for autocluster in list(queue.passed):
                if autocluster.is_parallel or self.placer.untried(autocluster):
                    queue.file(autocluster)
        queue.seen = self.free_slots.version
        while job := queue.first(self.clusters):
            if fit := self._place(job):
                return fit.job, fit.slot.partition, fit.claim
            queue.pass_over(autocluster_of(job))
        return None

    def _place(self, job: Job) -> Fit | None:
        """Find the match to make. For a parallel job, it has the claim of the first node."""
        autocluster = autocluster_of(job)
        if self.placer.shortage_anywhere(autocluster):
            self.placer.held_back.setdefault(autocluster, False)
            return None
        if not autocluster.is_parallel:
            return self.placer.place(job)
        self.gang = gang_placement.place(self.placer, job)
        if not self.gang:
            return None
        first = self.gang.placements[0]
        fit = self.placer.fit(job, first.partition.free)[0]
        fit.claim = first.claim
        return fit


def _load(leaf: Group) -> list[float]:
    return [one.load(HALF_A_CORE) for one in leaf.path]
