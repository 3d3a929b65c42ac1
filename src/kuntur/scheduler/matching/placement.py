"""Finds the best free slot for one job. `kuntur why` asks the same questions."""

import math
from random import Random
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from kuntur.classad import ERROR, Ad, Expr, Scope, Value, evaluate
from kuntur.model.records import Claim
from kuntur.scheduler.fairshare.limits import SLACK, LimitExceeded
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.slots import Partition, Slot
from kuntur.scheduler.matching import gang_placement
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.fit import Fit, Reason, wanted_limits
from kuntur.scheduler.matching.index.bitsets import Bits, each, last
from kuntur.scheduler.matching.index.candidate_filter import CandidateFilter, SharedResults
from kuntur.scheduler.matching.index.result_cache import RecordingSlot
from kuntur.scheduler.matching.machine_rank import Rank
from kuntur.scheduler.matching.reservations import Kept, claim_of, room_after

if TYPE_CHECKING:
    from kuntur.scheduler.matching.matchmaker import Matchmaker


class Placer:
    def __init__(self, matchmaker: "Matchmaker", rng: Random) -> None:
        self._pool = matchmaker
        self._rng = rng
        # The least rank of each one's runs, after the ad and the runs of which that was true.
        self._lowest: WeakKeyDictionary[Partition, tuple[Ad, object, float]] = WeakKeyDictionary()
        self._lore = SharedResults(matchmaker.openings)
        # Classes that wait for a limit or a quota; True if that made them pass slots over.
        self.held_back: dict[Autocluster, bool] = {}

    def fit(self, job: Job, slot: Slot, kept_memory: int = 0) -> tuple[Fit, Reason | None]:
        """The job in the slot, as if nothing were limited or reserved."""
        fit = Fit(job, slot, self._pool.now, self._rng, kept_memory)
        if not (reason := fit.refusal()):
            group: Autocluster | None = job.place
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

    def shortage(
        self, group: Autocluster, limits: dict[str, float], weight: float
    ) -> LimitExceeded | None:
        own = [reservation.claim for reservation in group.reservations]
        return self._pool.allowances.shortage(group.account, limits, weight, own)

    def shortage_anywhere(self, group: Autocluster) -> LimitExceeded | None:
        weight = 2 * SLACK if self._pool.offers.weighted else group.cpus
        return self.shortage(group, group.limits or {}, weight)

    def _evaluate(self, item: Value | Expr | None, my: Scope, target: Scope) -> Value:
        return evaluate(item, my, target, now=self._pool.now, rng=self._rng)

    def score(self, setting: str, item: Expr | None, my: Scope, job: Job, machine: str) -> float:
        found = self._evaluate(item, my, job)
        if found is ERROR:
            self._pool.complaints.note(setting, item, job, machine)
        return _number(found)

    def machine_rank(self, job: Job, partition: Partition) -> float:
        """Of the whole partition, so that its order of jobs does not change as they start."""
        rank = partition.ad.lookup("rank")
        if not isinstance(rank, Expr):
            return 0
        return self.score("RANK", rank, partition.whole, job, partition.machine.name)

    def place(self, job: Job) -> Fit | None:
        """The match to make. It is of another job, if the best slot's machine prefers one."""
        group: Autocluster = job.place
        if self.shortage_anywhere(group):
            self.held_back.setdefault(group, False)
            return None
        if group.is_parallel:
            return gang_placement.place(self._pool, job)
        if not (fit := self._search(job, group)):
            return None
        choosy = fit.slot.partition in self._pool.offers.choosy
        return (self._preferred(fit) if choosy else None) or fit

    def untried(self, group: Autocluster) -> Bits:
        """The openings that are not known to refuse the class."""
        openings = self._pool.openings
        left = openings.new_room(group.seen, group.cpus, group.memory)
        if left and group.sieve:
            left = group.sieve.sift(left)
        if not left:
            group.seen = openings.version
        return left

    def _search(self, job: Job, group: Autocluster) -> Fit | None:
        pool = self._pool
        while left := self.untried(group):
            best = pool.openings.partitions[self._best(job, group, left)]
            if best in pool.reservations and self._sift_kept(job, left):
                continue
            if fit := self._try(job, best, left):
                return fit
        return None

    def _sift_kept(self, job: Job, among: Bits) -> bool:
        """Reserved slots stay open for long, so they may be most of the openings."""
        pool, kept = self._pool, 0
        if among.bit_count() > 2 * len(pool.reservations):
            return False
        for index in each(among):
            one = pool.openings.partitions[index]
            if one in pool.reservations and pool.reservations.keeps_out(job, one, pool.now):
                kept |= 1 << index
        self._sieve(job.place).rule_out(kept)
        return bool(kept)

    def _sieve(self, group: Autocluster) -> CandidateFilter:
        if not group.sieve:
            group.sieve = CandidateFilter(self._lore)
        return group.sieve

    def _try(self, job: Job, partition: Partition, others: Bits = 0) -> Fit | None:
        """Of an opening. A refusal may also rule out some of the `others`."""
        sieve = self._sieve(job.place)
        if partition.open:
            fit, reason = self.offer(job, partition)
            if not reason:
                return fit
            if isinstance(reason, LimitExceeded):
                self.held_back[job.place] = True
            elif not isinstance(reason, Kept):
                sieve.learn(job, partition, others, self._evaluate)
        sieve.rule_out(1 << self._pool.openings.places[partition])
        return None

    def _best(self, job: Job, group: Autocluster, among: Bits) -> int:
        """The site's or the machine's rank counts first, then the job's, and then the site's."""
        if not among & among - 1:
            return last(among)
        pool, sieve, sharing = self._pool, self._sieve(group), self._pool.site.sharing

        def keep_best(setting: str, rank: Expr) -> Bits:
            def score(slot: RecordingSlot) -> float:
                return self.score(setting, slot.follow(rank), slot, job, slot.machine)

            return sieve.by_setting(setting, job).best(among, score)

        def by_machine(slot: RecordingSlot) -> float:
            rank = slot.lookup("rank")
            if not isinstance(rank, Expr):
                return 0
            return self.score("RANK", rank, slot, job, slot.machine)

        def by_job(slot: RecordingSlot) -> float:
            return _number(self._evaluate(job.lookup("rank"), job, slot))

        if sharing.pre_rank is not None:
            among = keep_best("NEGOTIATOR_PRE_JOB_RANK", sharing.pre_rank)
        elif among & pool.openings.choosy:
            among = sieve.by_setting("RANK", job).best(among, by_machine, whole=True)
        if group.ranks:
            among = sieve.best_by_rank(job, among, by_job)
        if sharing.post_rank is not None:
            among = keep_best("NEGOTIATOR_POST_JOB_RANK", sharing.post_rank)
        return pool.openings.least(among)

    def _preferred(self, fit: Fit) -> Fit | None:
        """Or else that job would at once evict this one."""
        pool, partition = self._pool, fit.slot.partition
        taste, rank = pool.offers.choosy[partition], self._ranker(partition)
        free, member = partition.free.amounts, 1 << pool.openings.places[partition]
        rivals = []
        for group in taste.above(taste.of(fit.job.place, pool.classes, rank), pool.classes, rank):
            if group.is_parallel or group.cpus > free["cpus"] or group.memory > free["memory"]:
                continue
            if self._sieve(group).sift(member):
                job, level = group.first(pool.clusters), taste.of(group, pool.classes, rank)
                rivals.append(((-level, group.account.standing(pool.now), job.turn), job))
        rivals.sort(key=lambda rival: rival[0])
        return next(filter(None, (self._try(job, partition) for _, job in rivals)), None)

    def _ranker(self, partition: Partition) -> Rank:
        return lambda group: self.machine_rank(group.first(self._pool.clusters), partition)

    def prefers(self, group: Autocluster, partition: Partition) -> bool:
        """Whether a machine ranks the class above one of the jobs that it runs."""
        pool, runs = self._pool, partition.runs
        if not runs or not (taste := pool.offers.choosy.get(partition)):
            return False
        ad, makeup, lowest = self._lowest.get(partition, (None, None, 0))
        now = len(runs), next(reversed(runs)), taste.is_steady or pool.now
        if ad is not partition.ad or makeup != now:
            lowest = min(self.machine_rank(other, partition) for other in runs.values())
            self._lowest[partition] = partition.ad, now, lowest
        return taste.of(group, pool.classes, self._ranker(partition)) > lowest


def _number(found: Value) -> float:
    return found if isinstance(found, int | float) and not math.isnan(found) else 0
