"""Finds the best free slot for one job. `kuntur why` asks the same questions."""

import heapq
import math
from random import Random
from typing import TYPE_CHECKING

from kuntur.classad import ERROR, Expr, Scope, evaluate
from kuntur.model.records import Claim
from kuntur.scheduler import seating
from kuntur.scheduler.allowances import SLACK, Shortage
from kuntur.scheduler.fit import Fit, Reason, wanted_limits
from kuntur.scheduler.jobs import Job
from kuntur.scheduler.openings import Shelf, Size
from kuntur.scheduler.reservations import claim_of, room_after
from kuntur.scheduler.slots import Partition, Slot
from kuntur.scheduler.waiting import JobClass

if TYPE_CHECKING:
    from kuntur.scheduler.matching import Matchmaker


class Placer:
    def __init__(self, matchmaker: "Matchmaker", rng: Random) -> None:
        self._pool = matchmaker
        self._rng = rng
        # Classes that wait for a limit or a quota; True if that made them pass slots over.
        self.held_back: dict[JobClass, bool] = {}

    def fit(self, job: Job, slot: Slot, kept_memory: int = 0) -> tuple[Fit, Reason | None]:
        """The job in the slot, as if nothing were limited or reserved."""
        fit = Fit(job, slot, self._pool.now, self._rng, kept_memory)
        if not (reason := fit.refusal()):
            group: JobClass | None = job.place
            limits = group.limits if group else None
            fit.claim.limits = wanted_limits(job, slot, fit.now) if limits is None else limits
            fit.claim.account = group.account.name if group else ""
        for setting, item in fit.errors:
            self._pool.complaints.note(setting, item, job, slot.machine.name)
        return fit, reason

    def when_empty(self, job: Job, partition: Partition) -> tuple[Fit, Reason | None]:
        room = room_after(partition, map(claim_of, partition.runs.values()))
        return self.fit(job, room, -partition.machine.memory_in_use[job.cluster.owner])

    def claim_when_empty(self, job: Job, partition: Partition) -> Claim | None:
        fit, reason = self.when_empty(job, partition)
        return None if reason else fit.claim

    def offer(self, job: Job, partition: Partition) -> tuple[Fit, Reason | None]:
        """Whether a waiting job may start in an open partition now."""
        fit, reason = self.fit(job, partition.free)
        pool, claim = self._pool, fit.claim
        reason = reason or self.shortage(job.place, claim.limits, claim.weight)
        return fit, reason or pool.reservations.refusal(job, partition, claim, pool.now)

    def shortage(self, group: JobClass, limits: dict[str, float], weight: float) -> Shortage | None:
        own = [reservation.claim for reservation in group.reservations]
        return self._pool.allowances.shortage(group.account, limits, weight, own)

    def shortage_anywhere(self, group: JobClass) -> Shortage | None:
        weight = 2 * SLACK if self._pool.offers.weighted else group.cpus
        return self.shortage(group, group.limits or {}, weight)

    def score(self, setting: str, item: Expr | None, my: Scope, job: Job, machine: str) -> float:
        found = evaluate(item, my, job, now=self._pool.now, rng=self._rng)
        if found is ERROR:
            self._pool.complaints.note(setting, item, job, machine)
        return found if isinstance(found, int | float) and not math.isnan(found) else 0

    def machine_rank(self, job: Job, partition: Partition) -> float:
        """Of the whole partition, so that its order of jobs does not change as they start."""
        rank = partition.ad.lookup("rank")
        if not isinstance(rank, Expr):
            return 0
        return self.score("RANK", rank, partition.whole, job, partition.machine.name)

    def place(self, job: Job) -> Fit | None:
        """The match to make. It is of another job, if the best slot's machine prefers one."""
        group: JobClass = job.place
        if self.shortage_anywhere(group):
            self.held_back.setdefault(group, False)
            return None
        if group.is_parallel:
            return seating.place(self._pool, job)
        found = [fit for fit in (self._scan(job, group), self._best_option(job, group)) if fit]
        if not found:
            return None
        fit = min(found, key=self._merit) if len(found) > 1 else found[0]
        choosy = fit.slot.partition in self._pool.offers.choosy
        return (self._preferred(fit) if choosy else None) or fit

    def _try(self, job: Job, partition: Partition) -> Fit | None:
        if not partition.open:
            return None
        fit, reason = self.offer(job, partition)
        if isinstance(reason, Shortage):
            self.held_back[job.place] = True
        return None if reason else fit

    def _scan(self, job: Job, group: JobClass) -> Fit | None:
        """Try the openings that the class has not seen. Where nothing ranks them, the first that
        fits is the best, and is returned. Those that need comparing go into its options."""
        openings, sharing, first = self._pool.openings, self._pool.site.sharing, None
        ranked = group.ranks or sharing.pre_rank is not None or sharing.post_rank is not None
        for shelf in openings.since(group.seen):
            compare = ranked or shelf.size.choosy
            if shelf.may_hold(group.cpus, group.memory) and (compare or not first):
                first = self._scan_shelf(job, group, shelf, compare=compare) or first
        if not first:
            group.seen = openings.version
            group.seen_on_shelf.clear()
        if len(group.options) > 2 * len(openings.places) + 16:
            group.options = sorted(o for o in group.options if openings.is_unchanged(o[2], o[1]))
        return first

    def _scan_shelf(self, job: Job, group: JobClass, shelf: Shelf, *, compare: bool) -> Fit | None:
        seen = max(group.seen, group.seen_on_shelf.get(shelf.size, 0))
        for version, partition in shelf.after(seen):
            fit = self._try(job, partition)
            if fit and not compare:
                return fit
            if fit:
                heapq.heappush(group.options, (self._merit(fit), version, partition))
            group.seen_on_shelf[shelf.size] = version
        return None

    def _best_option(self, job: Job, group: JobClass) -> Fit | None:
        while group.options:
            _, version, partition = group.options[0]
            unchanged = self._pool.openings.is_unchanged(partition, version)
            if unchanged and (fit := self._try(job, partition)):
                return fit
            heapq.heappop(group.options)
        return None

    def _merit(self, fit: Fit) -> tuple[float, float, float, Size]:
        job, slot, sharing = fit.job, fit.slot, self._pool.site.sharing
        name, size = slot.machine.name, self._pool.openings.places[slot.partition][0].size
        if sharing.pre_rank is None:
            pre = self.machine_rank(job, slot.partition)
        else:
            pre = self.score("NEGOTIATOR_PRE_JOB_RANK", sharing.pre_rank, slot, job, name)
        post = self.score("NEGOTIATOR_POST_JOB_RANK", sharing.post_rank, slot, job, name)
        return -pre, -fit.rank(), -post, size

    def _preferred(self, fit: Fit) -> Fit | None:
        """Or else that job would at once evict this one."""
        pool, partition = self._pool, fit.slot.partition
        least = self.machine_rank(fit.job, partition)
        rivals = []
        for group in pool.classes.values():
            job = group.first(pool.clusters)
            if not group.is_parallel and (rank := self.machine_rank(job, partition)) > least:
                rivals.append(((-rank, group.account.standing(pool.now), job.turn), job))
        rivals.sort(key=lambda rival: rival[0])
        return next(filter(None, (self._try(job, partition) for _, job in rivals)), None)
