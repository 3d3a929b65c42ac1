"""Chooses which waiting job goes where: the least served user's first job, in its best slot."""

import heapq
import math
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from random import Random

from kuntur.model.records import Claim
from kuntur.scheduler.fairshare import accounts
from kuntur.scheduler.fairshare.accounts import HALF_A_CORE, Accounts, account_name
from kuntur.scheduler.fairshare.groups import Group
from kuntur.scheduler.fairshare.limits import Limits
from kuntur.scheduler.jobs import parallel_nodes
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.jobs.ranges import stretches
from kuntur.scheduler.kv_table import KeyValueTable
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.machines.slots import Partition
from kuntur.scheduler.matching.autoclusters import (
    Autocluster,
    Classifier,
    Signature,
    SubmitterQueue,
)
from kuntur.scheduler.matching.expression_errors import Complaints
from kuntur.scheduler.matching.index.free_slots import FreeSlotIndex
from kuntur.scheduler.matching.placement import Placer
from kuntur.scheduler.matching.pool_summary import Offers
from kuntur.scheduler.matching.reservations import DURATIONS, Reservations
from kuntur.scheduler.settings.site import Settings

ALWAYS_READ = {"requirements", "rank", "concurrencylimits", *DURATIONS, *accounts.READ}
ALWAYS_READ |= {"requestcpus", "requestmemory", "kunturavoids", *parallel_nodes.READ}
# A large pool fills, and is looked over, in several steps, so that nobody waits long for an answer.
MATCHES_PER_STEP = 1000
RETRIES_PER_STEP = 50


class Matchmaker:
    def __init__(
        self,
        site: Settings,
        clusters: dict[int, Cluster],
        ledger: KeyValueTable,
        rng: Random,
        now: float,
    ) -> None:
        self.site = site
        self.now = now
        self.clusters = clusters
        self.classes: dict[Signature, Autocluster] = {}
        self.lines: dict[str, SubmitterQueue] = {}  # By account.
        self.accounts = Accounts(site.sharing, ledger)
        self.allowances = Limits(site, self.accounts)
        self.reservations = Reservations(self.accounts, self.allowances, clusters)
        self.complaints = Complaints()
        self.offers = Offers(rng)
        self.openings = FreeSlotIndex(self.offers.timed)
        self.placer = Placer(self, rng)
        self.retry_at = math.inf  # For what reads the clock.
        self.looks: list[tuple[float, Autocluster]] = []  # A heap of the classes' `look_at`.
        self.sorter = Classifier(
            ALWAYS_READ.union(*(e.references for e in site.sharing.expressions))
        )
        self._stirred: dict[SubmitterQueue, None] = {}  # They have something new to try.
        self._offered = 0  # The openings' version when all lines had last had their turn.
        self._timed: dict[Autocluster, None] = {}
        self._to_retry: dict[Partition, None] = {}
        self._matches_left = MATCHES_PER_STEP
        self._numbers = count(1)

    # Jobs

    def add(self, job: Job) -> None:
        self._add_all(job.members)

    def _add_all(self, stretch: Sequence[Job]) -> None:
        waiting = [job for job in stretch if job.place is None]
        for jobs in self.sorter.kinds(waiting) if waiting else ():
            signature, reads_clock = self.sorter.classify(jobs[0])
            group = self.classes.get(signature) or self._new_class(signature, jobs[0], reads_clock)
            group.admit(jobs)
            if group.is_parallel or group not in group.line.passed:
                group.line.file(group)
                self._stirred[group.line] = None
            if group.size - len(jobs) <= len(group.reservations) < group.size:
                self.look(group, self.now)

    def _new_class(self, signature: Signature, job: Job, reads_clock: bool) -> Autocluster:
        name = account_name(job, self.site.uid_domain)
        if name not in self.lines:
            self.lines[name] = SubmitterQueue(self.accounts.get(name, self.now))
        group = Autocluster(next(self._numbers), signature, job, self.lines[name], self.now)
        self.classes[signature] = group
        group.line.join(group)
        if reads_clock:
            group.reads_clock = True
            self._timed[group] = None
        return group

    def discard(self, job: Job) -> None:
        self.discard_all(job.members)

    def discard_all(self, jobs: Sequence[Job]) -> None:
        groups: dict[Autocluster, None] = {}
        for job in jobs:
            if (group := job.place) is not None:
                job.place = groups[group] = None
                group.size -= 1
        for group in groups:
            self._shrink(group)

    def _shrink(self, group: Autocluster) -> None:
        if group.reservations:
            self.reservations.trim(group)
        if group.is_parallel and group.size:
            self._try_again(group, afresh=False)
        if not group.size:
            del self.classes[group.signature]
            self._timed.pop(group, None)
            self.placer.held_back.pop(group, None)
            group.line.leave(group)
            if not group.line.classes:
                del self.lines[group.account.name]
                self._stirred.pop(group.line, None)

    def look(self, group: Autocluster, at: float) -> None:
        """See to it that room is sought for the class among running jobs, by `at`."""
        if group.look_at is None or at < group.look_at:
            group.look_at = at
            heapq.heappush(self.looks, (at, group))

    def _sort_again(self) -> None:
        waiting = [job for c in self.clusters.values() for job in c.jobs.values() if job.place]
        self.discard_all(waiting)
        for stretch in stretches(waiting):
            self._add_all(stretch)

    # Machines and settings

    def machine_changed(self, machine: Machine, attributes: Collection[str] | None = None) -> None:
        """Call this when a machine may have opened or closed, or has other slots or attributes.
        If only attributes changed, name them: most matter to no job."""
        self._replace(machine.name, list(machine.partitions.values()))
        if self.sorter.widen(self.offers.survey(machine, attributes, self.now)):
            self._sort_again()
        names = [name.lower() for name in attributes or ()]
        matters = attributes is None or any(map(self._is_read, names))
        for one in machine.partitions.values():
            if not one.open:
                self.reservations.drop_all(one)
            if matters or not one.open or one not in self.openings.places:
                self.openings.update(one)
        self._divide()

    def machine_gone(self, machine: Machine) -> None:
        self._replace(machine.name, [])
        self._divide()

    def _is_read(self, name: str) -> bool:
        return name in self.sorter.read or name in self.sorter.roots or name in self.offers.read

    def _replace(self, name: str, partitions: list[Partition]) -> None:
        for one in self.offers.replace(name, partitions):
            self.reservations.drop_all(one)
            self.reservations.released.pop(one, None)
            self._to_retry.pop(one, None)
            self.openings.remove(one)

    def _divide(self) -> None:
        groups = self.accounts.groups
        if groups.root.quota != self.offers.total_weight:
            groups.divide(self.offers.total_weight)
            self._release_held_back()

    def reconfigure(self, site: Settings) -> None:
        reservations = self.reservations
        for one in [*reservations.handovers, *reservations.for_large]:
            reservations.drop_all(one)
        renamed = site.uid_domain != self.site.uid_domain
        self.site = self.allowances.site = site
        self.accounts.reconfigure(site.sharing, self.now)
        self.complaints.all.clear()
        read = set[str]().union(*(expr.references for expr in site.sharing.expressions))
        if self.sorter.widen(read) or renamed:
            self._sort_again()
        self.try_all_again()

    def try_all_again(self) -> None:
        """For a change that may concern any job. Its cost grows with the pool."""
        for one in self.offers.partitions:
            self.openings.update(one)
        for group in self.classes.values():
            self._try_again(group, afresh=True)
            self.look(group, self.now)

    def _try_again(self, group: Autocluster, *, afresh: bool) -> None:
        if afresh:
            group.forget_tries()
        group.line.file(group)
        self._stirred[group.line] = None

    def _release_held_back(self) -> None:
        held, self.placer.held_back = self.placer.held_back, {}
        for group, afresh in held.items():
            self._try_again(group, afresh=afresh)

    # Runs

    def take(self, job: Job, claim: Claim, machine: Machine, *, restored: bool = False) -> None:
        """After the machine has taken the claim."""
        account = self.accounts.get(claim.account, self.now)
        account.jobs[job] = None
        if restored:
            account.count(in_use=claim.weight)
            account.saved_in_use = account.in_use
        else:
            self.accounts.charge(account, claim.weight, self.now)
        self.allowances.count(claim, in_use=1)
        if partition := machine.partitions.get(claim.partition):
            self.openings.update(partition)

    def give_back(self, job: Job, claim: Claim, machine: Machine) -> None:
        """After the machine has it back."""
        account = self.accounts.named[claim.account]
        del account.jobs[job]
        self.accounts.charge(account, -claim.weight, self.now)
        self.allowances.count(claim, in_use=-1)
        if self.placer.held_back and (claim.limits or account.caps()):
            self._release_held_back()
        # One run's end can open the other slots: its user's memory, or an old shape's last run.
        for partition in machine.partitions.values():
            self.reservations.has_left(partition, job)
            ours, shut = partition.number == claim.partition, partition not in self.openings.places
            if ours or shut or "maxmemoryperuser" in machine.ad:
                self.openings.update(partition)

    # Matching

    def begin_step(self) -> None:
        self._matches_left = MATCHES_PER_STEP
        if self.now >= self.retry_at:
            self._retry()
        for _ in range(min(len(self._to_retry), RETRIES_PER_STEP)):
            self.openings.update(self._to_retry.popitem()[0])

    @property
    def is_behind(self) -> bool:
        """Whether some jobs that could start may have been left to the next step."""
        return not self._matches_left

    def matches(self) -> Iterator[tuple[Job, Claim]]:
        """Yield jobs to start, each of which the caller must start before it asks for the next."""
        while True:
            if self.reservations.released:
                self._reopen()
            version = self.openings.version
            lines = list(self.lines.values() if self._offered < version else self._stirred)
            if not lines or not self.openings.places or self.is_behind:
                return
            self._offered, self._stirred = version, {}
            yield from self._round(lines)

    def next_wake(self) -> float:
        """A machine may have opened since the last match."""
        fresh = self._offered < self.openings.version and self.lines and self.openings.places
        due = fresh or self.is_behind or self.reservations.released or self._to_retry
        return self.now if due else self.retry_at

    def _retry(self) -> None:
        self.retry_at = math.inf
        self._to_retry |= dict.fromkeys([*self.offers.timed, *self.reservations.for_large])
        for group in self._timed:
            self._try_again(group, afresh=True)

    def _reopen(self) -> None:
        while self.reservations.released:
            self.openings.update(self.reservations.released.popitem()[0])
        self._release_held_back()

    def _round(self, lines: list[SubmitterQueue]) -> Iterator[tuple[Job, Claim]]:
        now = self.now
        heaps: dict[Group, list[tuple[float, SubmitterQueue]]] = {}
        for line in lines:
            if line.has_turns or self._has_new_room(line):
                entry = line.account.load(HALF_A_CORE, now), line
                heapq.heappush(heaps.setdefault(line.account.group, []), entry)
        if self._timed or self.offers.timed or self.reservations.for_large:
            self.retry_at = min(self.retry_at, now + self.site.periodic_seconds)
        while heaps and self.openings.places:
            leaf = min(heaps, key=_load) if len(heaps) > 1 else next(iter(heaps))
            heap = heaps[leaf]
            line = heap[0][1]
            if found := self._next_match(line):
                job, partition, claim = found
                job.place.last_start = now
                self.reservations.on_start(job, partition, claim, now)
                served, reopened = job.place.line, bool(self.reservations.released)
                self._matches_left -= 1
                yield job, claim
                if served is not line or reopened or self.is_behind:
                    self._offered = 0  # The order has changed, or those ahead may now fit.
                    return
            if found and line.classes:
                heapq.heapreplace(heap, (line.account.load(HALF_A_CORE, now), line))
            else:
                heapq.heappop(heap)
            if not heap:
                del heaps[leaf]

    def _has_new_room(self, line: SubmitterQueue) -> bool:
        if self.openings.new_room(line.seen, *line.least):
            return True
        line.seen = self.openings.version
        return False

    def _next_match(self, line: SubmitterQueue) -> tuple[Job, Partition, Claim] | None:
        if line.passed and self._has_new_room(line):
            for group in list(line.passed):
                if group.is_parallel or self.placer.untried(group):
                    line.file(group)
        line.seen = self.openings.version
        while job := line.first(self.clusters):
            if fit := self.placer.place(job):
                return fit.job, fit.slot.partition, fit.claim
            line.pass_over(job.place)
        return None


def _load(leaf: Group) -> list[float]:
    return [one.load(HALF_A_CORE) for one in leaf.path]
