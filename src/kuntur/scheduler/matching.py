"""Chooses which waiting job goes where. Jobs that no policy can tell apart wait as one class."""

import heapq
from collections import Counter
from collections.abc import Iterator
from functools import partial
from random import Random

from kuntur.classad import unparse
from kuntur.model.records import Claim
from kuntur.scheduler.fit import Fit, Reason, wanted_limits
from kuntur.scheduler.jobs import Cluster, Job, all_reads, whole_number
from kuntur.scheduler.machines import Machine, partitions
from kuntur.scheduler.site import Site
from kuntur.scheduler.slots import Partition

ALWAYS_READ = frozenset({"requirements", "rank", "concurrencylimits", "owner"})
ID_BITS = 40
ID_MASK = (1 << ID_BITS) - 1

Signature = tuple[tuple[str, str], ...]


def _turn(job: Job) -> int:
    """A job's place in its owner's line, as one integer, which is small and compares quickly."""
    priority = whole_number(job, "jobprio") or 0
    return (((-priority << ID_BITS) + job.cluster.id) << ID_BITS) + job.proc


class JobClass:
    def __init__(self, signature: Signature, job: Job, reads_clock: bool) -> None:
        self.signature = signature
        self.owner = job.cluster.owner
        self.limits = wanted_limits(job)
        self.reads_clock = reads_clock
        self.size = 0
        self.turns: list[int] = []  # A heap, in which jobs that have left stay until they are met.

    def first(self, clusters: dict[int, Cluster]) -> Job:
        while True:
            turn = self.turns[0]
            cluster = clusters.get(turn >> ID_BITS & ID_MASK)
            job = cluster.jobs.get(turn & ID_MASK) if cluster else None
            if job is not None and job.place is self and job.turn == turn:
                return job
            heapq.heappop(self.turns)


class Matchmaker:
    def __init__(
        self, site: Site, clusters: dict[int, Cluster], machines: dict[str, Machine], rng: Random
    ) -> None:
        self.site = site
        self.clusters = clusters
        self.machines = machines
        self.rng = rng
        self.classes: dict[Signature, JobClass] = {}
        # A class that is in neither of these fits no machine, even an empty one.
        self.untried: dict[JobClass, None] = {}
        self.crowded_out: dict[JobClass, None] = {}
        self.cores_in_use: Counter[str] = Counter()
        self.limits_in_use: dict[str, float] = {}
        self.retry_at: float | None = None
        self._roots = ALWAYS_READ
        self._machines_read_clock = False

    def add(self, job: Job) -> None:
        signature, reads_clock = self._classify(job)
        group = self.classes.get(signature)
        if group is None:
            group = self.classes[signature] = JobClass(signature, job, reads_clock)
            self.untried[group] = None
        job.place, job.turn = group, _turn(job)
        group.size += 1
        heapq.heappush(group.turns, job.turn)

    def discard(self, job: Job) -> None:
        if (group := job.place) is None:
            return
        job.place = None
        group.size -= 1
        if not group.size:
            del self.classes[group.signature]
            self.untried.pop(group, None)
            self.crowded_out.pop(group, None)

    def _classify(self, job: Job) -> tuple[Signature, bool]:
        template = job.template
        roots, read, verdict = template.notes.get("class", (None, None, None))
        if roots is self._roots and not (job.own and not read.isdisjoint(job.own)):
            return verdict  # type: ignore[no-any-return]
        read, reads_clock = all_reads(job, self._roots)
        items = ((key, job.lookup(key)) for key in sorted(read))
        verdict = (
            tuple((key, unparse(item)) for key, item in items if item is not None),
            reads_clock,
        )
        if read.isdisjoint(template.varying) and read.isdisjoint(job.own or ()):
            template.notes["class"] = self._roots, read, verdict
        return verdict

    def machines_changed(self) -> None:
        """Sort the jobs again if machines now read more of them, and try every class again."""
        roots, self._machines_read_clock = set(self._roots), False
        for one in partitions(self.machines):
            read, reads_clock = all_reads(one.ad, [name.lower() for name in one.texts])
            roots |= read | {
                verb + kind for verb in ("request", "require") for kind in one.whole.amounts
            }
            self._machines_read_clock |= reads_clock
        if roots != self._roots:
            self._roots = frozenset(roots)
            waiting = [j for c in self.clusters.values() for j in c.jobs.values() if j.place]
            self.classes = {}
            for job in waiting:
                self.add(job)
        self.try_all_again()

    def try_all_again(self) -> None:
        self.untried = dict.fromkeys(self.classes.values())
        self.crowded_out = {}
        self.retry_at = None

    def take(self, owner: str, claim: Claim) -> None:
        self._count(owner, claim, 1)

    def give_back(self, owner: str, claim: Claim) -> None:
        self._count(owner, claim, -1)
        self.untried |= self.crowded_out
        self.crowded_out = {}

    def _count(self, owner: str, claim: Claim, sign: int) -> None:
        self.cores_in_use[owner] += sign * claim.amounts.get("cpus", 0)
        for name, weight in claim.limits.items():
            self.limits_in_use[name] = round(self.limits_in_use.get(name, 0) + sign * weight, 6)

    def matches(self, now: float) -> Iterator[tuple[Job, Claim]]:
        """Yield jobs to start, each of which the caller must start before it asks for the next.

        The owner with the fewest cores goes first, and of theirs the job with the best priority.
        """
        if self.retry_at is not None and now >= self.retry_at:
            self.try_all_again()
        if not self.untried or not self._with_free_cores():
            return
        lines: dict[str, list[tuple[int, JobClass]]] = {}
        for group in self.untried:
            line = lines.setdefault(group.owner, [])
            heapq.heappush(line, (group.first(self.clusters).turn, group))
        while lines and (machines := self._with_free_cores()):
            owner = min(lines, key=self.cores_in_use.__getitem__)
            _, group = heapq.heappop(lines[owner])
            job = group.first(self.clusters)
            if claim := self._best_claim(job, group, machines, now):
                yield job, claim
                if group.size:
                    heapq.heappush(lines[owner], (group.first(self.clusters).turn, group))
            else:
                self._set_aside(group, job, now)
            if not lines[owner]:
                del lines[owner]

    def _with_free_cores(self) -> list[Partition]:
        return [m for m in partitions(self.machines) if m.open and m.free.amounts["cpus"] > 0]

    def _best_claim(
        self, job: Job, group: JobClass, machines: list[Partition], now: float
    ) -> Claim | None:
        if self._full_limit(group.limits, self.limits_in_use):
            return None
        fits = [Fit(job, machine.free, now, self.rng) for machine in machines]
        fits = [fit for fit in fits if not fit.refusal()]
        if not fits:
            return None
        claim = (max(fits, key=Fit.rank) if len(fits) > 1 else fits[0]).claim
        claim.limits = group.limits
        return claim

    def _full_limit(self, wanted: dict[str, float], in_use: dict[str, float]) -> Reason | None:
        for name, weight in wanted.items():
            limit = self.site.limits.get(name, self.site.default_limit)
            if in_use.get(name, 0) + weight > limit:
                words = "it needs {:g} of the concurrency limit {}, which is {:g}"
                return partial(words.format, weight, name, limit)
        return None

    def _set_aside(self, group: JobClass, job: Job, now: float) -> None:
        del self.untried[group]
        if not self.never_fits(job, now):
            self.crowded_out[group] = None
        if self.retry_at is None and (group.reads_clock or self._machines_read_clock):
            self.retry_at = now + self.site.periodic_seconds

    def never_fits(self, job: Job, now: float) -> Reason | None:
        """Why the job would not start even if the pool were empty."""
        if reason := self._full_limit(wanted_limits(job), {}):
            return reason
        for one in partitions(self.machines):
            if one.machine.listed and not (reason := Fit(job, one.whole, now, self.rng).refusal()):
                return None
        return reason or (lambda: "no machine is connected; `kuntur up` starts this one's agent")
