"""Finds the best free slot for one job. `kuntur why` asks the same questions."""

import math
from random import Random
from weakref import WeakKeyDictionary

from kuntur.classad import ERROR, Ad, Expr, Scope, Value, evaluate
from kuntur.model.records import Claim
from kuntur.scheduler.fairshare.limits import SLACK, LimitExceeded
from kuntur.scheduler.jobs.job import Job, autocluster_of
from kuntur.scheduler.machines.machine import Partition, Slot
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.context import MatchContext
from kuntur.scheduler.matching.fit import Fit, Reason, wanted_limits
from kuntur.scheduler.matching.index.bitsets import Bits, each, last
from kuntur.scheduler.matching.index.candidate_filter import CandidateFilter, SharedResults
from kuntur.scheduler.matching.index.result_cache import RecordingSlot
from kuntur.scheduler.matching.machine_rank import Rank
from kuntur.scheduler.matching.reservations import Reserved, claim_of, free_after


class Placer:
    """Checks jobs against slots, limits and reservations, and ranks the slots that fit."""

    def __init__(self, context: MatchContext, rng: Random) -> None:
        self.context = context
        self._rng = rng
        # By partition: its ad, a key for its runs, and the lowest RANK among those runs.
        self._lowest: WeakKeyDictionary[Partition, tuple[Ad, object, float]] = WeakKeyDictionary()
        self._shared_results = SharedResults(context.free_slots)
        # Autoclusters that wait for a limit or a quota; True if that made them pass slots over.
        self.held_back: dict[Autocluster, bool] = {}

    def fit(self, job: Job, slot: Slot, kept_memory: int = 0) -> tuple[Fit, Reason | None]:
        """Check the job against the slot, ignoring pool-wide limits and reservations."""
        fit = Fit(job, slot, self.context.now, self._rng, kept_memory)
        if not (reason := fit.refusal()):
            autocluster = job.autocluster
            limits = autocluster.limits if autocluster else None
            fit.claim.limits = wanted_limits(job, slot, fit.now) if limits is None else limits
            fit.claim.account = autocluster.account.name if autocluster else ""
        for setting, item in fit.errors:
            self.context.expression_errors.note(setting, item, job, slot.machine.name)
        return fit, reason

    def when_empty(self, job: Job, partition: Partition) -> tuple[Fit, Reason | None]:
        """Check the job against the partition, as if its runs had ended."""
        free = free_after(partition, map(claim_of, partition.runs.values()))
        return self.fit(job, free, -partition.machine.memory_in_use[job.cluster.owner])

    def claim_when_empty(self, job: Job, partition: Partition) -> Claim | None:
        fit, reason = self.when_empty(job, partition)
        return None if reason else fit.claim

    def offer(self, job: Job, partition: Partition) -> tuple[Fit, Reason | None]:
        """Check whether a waiting job may start in an open partition now."""
        fit, reason = self.fit(job, partition.free)
        context, claim = self.context, fit.claim
        reason = reason or self.shortage(autocluster_of(job), claim.limits, claim.weight)
        return fit, reason or context.reservations.refusal(job, partition, claim, context.now)

    def shortage(
        self, autocluster: Autocluster, limits: dict[str, float], weight: float
    ) -> LimitExceeded | None:
        own = [reservation.claim for reservation in self.context.reservations.of(autocluster)]
        return self.context.limits.shortage(autocluster.account, limits, weight, own)

    def shortage_anywhere(self, autocluster: Autocluster) -> LimitExceeded | None:
        """Return a pool-wide limit that stops the autocluster in every slot, or None."""
        weight = 2 * SLACK if self.context.summary.weighted else autocluster.cpus
        return self.shortage(autocluster, autocluster.limits or {}, weight)

    def _evaluate(self, item: Value | Expr | None, my: Scope, target: Scope) -> Value:
        return evaluate(item, my, target, now=self.context.now, rng=self._rng)

    def score(self, setting: str, item: Expr | None, my: Scope, job: Job, machine: str) -> float:
        """Evaluate one of the site's ranks. An error is reported, and counts as 0."""
        found = self._evaluate(item, my, job)
        if found is ERROR:
            self.context.expression_errors.note(setting, item, job, machine)
        return _number(found)

    def machine_rank(self, job: Job, partition: Partition) -> float:
        """Evaluate RANK, on the whole partition so that it does not change as jobs start."""
        rank = partition.ad.lookup("rank")
        if not isinstance(rank, Expr):
            return 0
        return self.score("RANK", rank, partition.whole, job, partition.machine.name)

    def place(self, job: Job) -> Fit | None:
        """Return the match to make. It is another job's, if the best slot's RANK prefers that."""
        autocluster = autocluster_of(job)
        if not (fit := self._search(job, autocluster)):
            return None
        ranking = fit.slot.partition in self.context.summary.ranking
        return (self._preferred(fit) if ranking else None) or fit

    def untried(self, autocluster: Autocluster) -> Bits:
        """Return the free slots that are not known to refuse the autocluster."""
        free_slots = self.context.free_slots
        left = free_slots.newly_free(autocluster.seen, autocluster.cpus, autocluster.memory)
        if left and autocluster.candidates:
            left = autocluster.candidates.filter(left)
        if not left:
            autocluster.seen = free_slots.version
        return left

    def _search(self, job: Job, autocluster: Autocluster) -> Fit | None:
        context = self.context
        while left := self.untried(autocluster):
            best = context.free_slots.partitions[self._best(job, autocluster, left)]
            if best in context.reservations and self._rule_out_reserved(job, left):
                continue
            if fit := self._try(job, best, left):
                return fit
        return None

    def _rule_out_reserved(self, job: Job, among: Bits) -> bool:
        """Rule out the slots whose reservations refuse the job. Return whether there were any.

        Reserved slots stay free for long, so they may be most of the free slots.
        """
        context, kept = self.context, 0
        if among.bit_count() > 2 * len(context.reservations):
            return False
        for index in each(among):
            one = context.free_slots.partitions[index]
            if one in context.reservations and context.reservations.keeps_out(
                job, one, context.now
            ):
                kept |= 1 << index
        self._candidates(autocluster_of(job)).rule_out(kept)
        return bool(kept)

    def _candidates(self, autocluster: Autocluster) -> CandidateFilter:
        if not autocluster.candidates:
            autocluster.candidates = CandidateFilter(self._shared_results)
        return autocluster.candidates

    def _try(self, job: Job, partition: Partition, others: Bits = 0) -> Fit | None:
        """Try the job in one free slot. A refusal may also rule out some of the `others`."""
        candidates = self._candidates(autocluster_of(job))
        if partition.open:
            fit, reason = self.offer(job, partition)
            if not reason:
                return fit
            if isinstance(reason, LimitExceeded):
                self.held_back[autocluster_of(job)] = True
            elif not isinstance(reason, Reserved):
                candidates.learn(job, partition, others, self._evaluate)
        candidates.rule_out(1 << self.context.free_slots.places[partition])
        return None

    def _best(self, job: Job, autocluster: Autocluster, among: Bits) -> int:
        """Return the index of the best slot.

        NEGOTIATOR_PRE_JOB_RANK, or else the machine's RANK, counts first. Then come the job's rank
        and NEGOTIATOR_POST_JOB_RANK. Of equals, the smallest slot wins.
        """
        if not among & among - 1:
            return last(among)
        context, candidates, sharing = (
            self.context,
            self._candidates(autocluster),
            self.context.settings.sharing,
        )

        def keep_best(setting: str, rank: Expr) -> Bits:
            def score(slot: RecordingSlot) -> float:
                return self.score(setting, slot.follow(rank), slot, job, slot.machine)

            return candidates.by_setting(setting, job).best(among, score)

        def by_machine(slot: RecordingSlot) -> float:
            rank = slot.lookup("rank")
            if not isinstance(rank, Expr):
                return 0
            return self.score("RANK", rank, slot, job, slot.machine)

        def by_job(slot: RecordingSlot) -> float:
            return _number(self._evaluate(job.lookup("rank"), job, slot))

        if sharing.pre_rank is not None:
            among = keep_best("NEGOTIATOR_PRE_JOB_RANK", sharing.pre_rank)
        elif among & context.free_slots.ranking:
            among = candidates.by_setting("RANK", job).best(among, by_machine, whole=True)
        if autocluster.ranks:
            among = candidates.best_by_rank(job, among, by_job)
        if sharing.post_rank is not None:
            among = keep_best("NEGOTIATOR_POST_JOB_RANK", sharing.post_rank)
        return context.free_slots.least(among)

    def _preferred(self, fit: Fit) -> Fit | None:
        """Find a waiting job that fits here and that the machine ranks higher.

        The given job would only be evicted for it.
        """
        context, partition = self.context, fit.slot.partition
        rank_cache, rank = context.summary.ranking[partition], self._ranker(partition)
        free, member = partition.free.amounts, 1 << context.free_slots.places[partition]
        competitors = []
        for autocluster in rank_cache.above(
            rank_cache.of(autocluster_of(fit.job), context.autoclusters, rank),
            context.autoclusters,
            rank,
        ):
            if (
                autocluster.is_parallel
                or autocluster.cpus > free["cpus"]
                or autocluster.memory > free["memory"]
            ):
                continue
            if self._candidates(autocluster).filter(member):
                job, level = (
                    autocluster.first(context.clusters),
                    rank_cache.of(autocluster, context.autoclusters, rank),
                )
                competitors.append(
                    ((-level, autocluster.account.standing(context.now), job.sort_key), job)
                )
        competitors.sort(key=lambda competitor: competitor[0])
        return next(filter(None, (self._try(job, partition) for _, job in competitors)), None)

    def _ranker(self, partition: Partition) -> Rank:
        return lambda autocluster: self.machine_rank(
            autocluster.first(self.context.clusters), partition
        )

    def prefers(self, autocluster: Autocluster, partition: Partition) -> bool:
        """Whether a machine ranks the autocluster above one of the jobs that it runs."""
        context, runs = self.context, partition.runs
        if not runs or not (rank_cache := context.summary.ranking.get(partition)):
            return False
        ad, counts, lowest = self._lowest.get(partition, (None, None, 0))
        now = len(runs), next(reversed(runs)), rank_cache.is_steady or context.now
        if ad is not partition.ad or counts != now:
            lowest = min(self.machine_rank(other, partition) for other in runs.values())
            self._lowest[partition] = partition.ad, now, lowest
        return rank_cache.of(autocluster, context.autoclusters, self._ranker(partition)) > lowest


def _number(found: Value) -> float:
    return found if isinstance(found, int | float) and not math.isnan(found) else 0
