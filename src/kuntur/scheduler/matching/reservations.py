"""Capacity that is reserved for idle jobs: for those that preempt, and for large ones that starve.

Only evictions are stored. After a restart the rest is worked out again.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kuntur.classad.lookup import number
from kuntur.model.records import Claim
from kuntur.scheduler.fairshare.accounts import Accounts, lead
from kuntur.scheduler.fairshare.limits import Limits
from kuntur.scheduler.jobs.job import Cluster, Job, autocluster_of
from kuntur.scheduler.machines.machine import Partition, Slot
from kuntur.scheduler.matching.autoclusters import Autocluster

DURATIONS = ("allowedjobduration", "allowedexecuteduration")
CLEAR_LEAD = 1.1  # Less than this is not worth a disturbance, and would soon be reversed.


class Reservation:
    """Capacity in one partition, kept for the autocluster's first job once it is free."""

    def __init__(
        self, autocluster: Autocluster, partition: Partition, claim: Claim, now: float
    ) -> None:
        self.autocluster = autocluster
        self.partition = partition
        self.claim = claim
        self.stake = claim.weight  # Of all its nodes, if the job is parallel.
        self.since = now
        self._outlook: tuple[object, tuple[Slot, float]] | None = None

    def outlook(self, now: float) -> tuple[Slot, float]:
        """Return what is spare once any older run ends, and the seconds until it must fit."""
        partition = self.partition
        moment = now, self.since, len(partition.runs), next(reversed(partition.runs), 0)
        if not self._outlook or self._outlook[0] != moment:
            older = [j for j in partition.runs.values() if j.run and j.run.since <= self.since]
            claims, rest = list(map(claim_of, older)), free_after(partition, (), [self.claim])
            for kind in rest.amounts:
                rest.amounts[kind] += min((one.amounts.get(kind, 0) for one in claims), default=0)
            self._outlook = moment, (rest, free_by(partition, self.claim, older, now) - now)
        return self._outlook[1]


class PendingPreemption:
    """The jobs that are being preempted in one partition, and the reservations that follow them."""

    def __init__(self) -> None:
        self.preemptors: list[Reservation] = []
        self.victims: dict[Job, Claim] = {}
        self.due = math.inf  # When the first of the victims that are retiring is to be evicted.
        self.counts = 0, 0  # The numbers of preemptors and runs when it was planned.


class Reserved(NamedTuple):
    """A refusal because the free capacity is reserved for another job."""

    reservation: Reservation
    gap: float  # A job that declares a run time of at most this may be backfilled.

    def __call__(self) -> str:
        kept = self.reservation
        account = kept.autocluster.account.name
        return f"capacity on {kept.claim.machine} is reserved for a job of {account}"


def claim_of(job: Job) -> Claim:
    assert job.run
    return job.run.claim


def declared_seconds(job: Job) -> float:
    """Return the job's own limit on its run time, or infinity."""
    return min((n for key in DURATIONS if (n := number(job, key)) is not None), default=math.inf)


def free_after(
    partition: Partition, leaving: Iterable[Claim], coming: Iterable[Claim] = ()
) -> Slot:
    """Return the partition's free resources after some claims have ended and others have begun."""
    slot = partition.free.copy()
    for claim in leaving:
        slot.add(claim)
    for claim in coming:
        slot.subtract(claim)
    return slot


def _holds(slot: Slot, claim: Claim) -> bool:
    return all(n <= max(slot.amounts.get(kind, 0), 0) for kind, n in claim.amounts.items()) and all(
        id in slot.devices.get(kind, ()) for kind, ids in claim.devices.items() for id in ids
    )


def free_by(partition: Partition, claim: Claim, runs: Iterable[Job], now: float) -> float:
    """Return the time by which `claim` is sure to fit, if only these runs are in its way."""
    ends = [(job.run.since + declared_seconds(job), job.run.claim) for job in runs if job.run]
    spare = Counter(partition.whole.amounts)
    spare.subtract(claim.amounts)
    for end, other in sorted(ends, key=lambda pair: -pair[0]):
        spare.subtract(other.amounts)
        shared = any(set(ids) & set(claim.devices.get(k, ())) for k, ids in other.devices.items())
        if shared or min(spare.values()) < 0:
            return end
    return now


class Reservations:
    """All reservations. Each counts as `reserved` in its account and its concurrency limits."""

    def __init__(self, accounts: Accounts, limits: Limits, clusters: dict[int, Cluster]) -> None:
        self._clusters = clusters
        self._accounts = accounts
        self._limits = limits
        self.preemptions: dict[Partition, PendingPreemption] = {}
        self._by_autocluster: dict[Autocluster, list[Reservation]] = {}
        self.for_large: dict[Partition, Reservation] = {}
        self.released: dict[Partition, None] = {}  # Their reservations changed: try them again.

    def of(self, autocluster: Autocluster) -> Sequence[Reservation]:
        """Return the reservations for an autocluster, the oldest first."""
        return self._by_autocluster.get(autocluster, ())

    def reserve_for_large(self, reservation: Reservation) -> None:
        self.for_large[reservation.partition] = reservation
        self._promise(reservation)

    def begin_preemption(self, preemptor: Reservation, victims: list[Job]) -> PendingPreemption:
        preemption = self.preemptions.setdefault(preemptor.partition, PendingPreemption())
        preemption.preemptors.append(preemptor)
        self._promise(preemptor)
        # The preemptor may now use what was reserved for another job.
        self.released[preemptor.partition] = None
        for job in victims:
            claim = preemption.victims[job] = claim_of(job)
            self._accounts.named[claim.account].count(leaving=claim.weight)
        return preemption

    def _promise(self, reservation: Reservation) -> None:
        self._by_autocluster.setdefault(reservation.autocluster, []).append(reservation)
        reservation.autocluster.account.count(reserved=reservation.claim.weight)
        self._limits.count(reservation.claim, reserved=1)

    def is_for_large(self, reservation: Reservation) -> bool:
        return self.for_large.get(reservation.partition) is reservation

    def drop(self, reservation: Reservation) -> None:
        partition = reservation.partition
        own = self._by_autocluster[reservation.autocluster]
        own.remove(reservation)
        if not own:
            del self._by_autocluster[reservation.autocluster]
        reservation.autocluster.account.count(reserved=-reservation.claim.weight)
        self._limits.count(reservation.claim, reserved=-1)
        self.released[partition] = None
        if self.is_for_large(reservation):
            del self.for_large[partition]
            return
        preemption = self.preemptions[partition]
        preemption.preemptors.remove(reservation)
        if not preemption.preemptors:
            for job in list(preemption.victims):
                self.has_left(partition, job)
            del self.preemptions[partition]

    def drop_all(self, partition: Partition) -> None:
        if partition in self.for_large:
            self.drop(self.for_large[partition])
        while partition in self.preemptions:
            self.drop(self.preemptions[partition].preemptors[-1])

    def trim(self, autocluster: Autocluster) -> None:
        """Drop reservations beyond the number of idle jobs, the cheapest to lose first."""
        most = math.inf if autocluster.is_parallel and autocluster.size else autocluster.size
        while len(self.of(autocluster)) > most:
            self.drop(max(self.of(autocluster), key=self._uncertainty))

    def _uncertainty(self, reservation: Reservation) -> tuple[bool, bool, float]:
        large = self.is_for_large(reservation)
        retiring = not large and self.preemptions[reservation.partition].due < math.inf
        return large, retiring, reservation.since

    def has_left(self, partition: Partition, job: Job) -> None:
        preemption = self.preemptions.get(partition)
        if preemption and (claim := preemption.victims.pop(job, None)):
            self._accounts.named[claim.account].count(leaving=-claim.weight)

    def on_start(self, job: Job, partition: Partition, claim: Claim, now: float) -> None:
        """Drop a reservation that the job uses or overrides. Call this before it starts."""
        own = [one for one in self.of(autocluster_of(job)) if one.partition is partition]
        large = self.for_large.get(partition)
        if own:
            self.drop(own[0])
        elif large and self._intrusion(large, job, claim, now):
            self.drop(large)  # It was overridden, and would keep the rest idle for nothing.

    def refusal(self, job: Job, partition: Partition, claim: Claim, now: float) -> Reserved | None:
        """Return a refusal if the claim needs capacity that is reserved for another job."""
        if preemption := self.preemptions.get(partition):
            others = [
                preemptor
                for preemptor in preemption.preemptors
                if preemptor.autocluster is not job.autocluster
            ]
            rest = free_after(partition, preemption.victims.values(), (one.claim for one in others))
            if others and not _holds(rest, claim):
                return Reserved(others[0], 0)
        large = self.binding(job, partition, now)
        return self._intrusion(large, job, claim, now) if large else None

    def binding(self, job: Job, partition: Partition, now: float) -> Reservation | None:
        """Return the large job's reservation here, unless this job is clearly ahead of that one."""
        large = self.for_large.get(partition)
        if not large or large.autocluster is job.autocluster:
            return None
        mine, theirs, weight = autocluster_of(job).account, large.autocluster.account, large.stake
        if mine is theirs:
            return (
                large if job.sort_key > large.autocluster.first(self._clusters).sort_key else None
            )
        return None if lead(mine, 2 * weight, theirs, weight, now) > CLEAR_LEAD else large

    def keeps_out(self, job: Job, partition: Partition, now: float) -> bool:
        """Whether even the job's smallest possible claim is refused. Far quicker than a `Fit`."""
        least = Claim(
            "",
            {"cpus": int(autocluster_of(job).cpus), "memory": int(autocluster_of(job).memory)},
            {},
            {},
        )
        return bool(self.refusal(job, partition, least, now))

    def __contains__(self, partition: Partition) -> bool:
        return partition in self.for_large or partition in self.preemptions

    def __len__(self) -> int:
        return len(self.for_large) + len(self.preemptions)

    def _intrusion(self, large: Reservation, job: Job, claim: Claim, now: float) -> Reserved | None:
        """Return a refusal, unless the job can be backfilled without delaying the large one.

        It can if the large job can still start when any older run ends, or if it will be gone
        before the large job could start.
        """
        rest, gap = large.outlook(now)
        if _holds(rest, claim):
            return None
        if gap == math.inf:
            gap = self._limits.settings.sharing.backfill_seconds
        return None if 0 < declared_seconds(job) <= gap else Reserved(large, gap)
