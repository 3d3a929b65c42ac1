"""Machines, as their agents describe them, and the runs that they hold."""

from collections import Counter
from collections.abc import Sequence
from enum import StrEnum, auto

from msgspec.structs import replace

from kuntur.classad import Ad
from kuntur.model.api import Attributes
from kuntur.model.records import Claim
from kuntur.model.runs import Advertise, SlotShape
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.prefetch_queue import PrefetchQueue
from kuntur.scheduler.machines.slots import Partition, Slot, pinned

RESHAPING = "has new slots, which wait until the jobs in its old ones have ended"


class Closed(StrEnum):
    """The kinds of reason for which a machine takes no jobs."""

    ASLEEP = auto()
    DRAIN = auto()
    FULL = auto()  # Its disk.
    OFF = auto()  # By condor_off, once it is drained.
    RESHAPING = auto()
    REST = auto()  # It fails jobs that succeed elsewhere.
    STOPPING = auto()  # By `kuntur down`.
    RUNNER = auto()  # None can start there.
    SUBMIT = auto()  # It is only a submit host.


OUT_OF_THE_POOL = frozenset({Closed.OFF, Closed.SUBMIT})  # The other kinds pass.


class Machine:
    """Until its agent advertises it, a machine is known only by the runs that it had."""

    def __init__(self, name: str, now: float) -> None:
        self.name = name
        self.heard = self.since = self.last_end = now
        self.connected = False
        self.runner = ""
        self.lease = 0.0  # The seconds last granted over its present link; 0 once they ran out.
        self.closed_reasons: dict[
            Closed, str
        ] = {}  # Why it takes no jobs, in words after its name.
        self.ad_overrides: dict[Closed, Attributes] = {}  # What the pool adds to its ads meanwhile.
        self.drained_since = now
        self.stays_awake = ""  # Why it was last refused its sleep.
        self._advert: Advertise | None = None
        self.partitions: dict[int, Partition] = {}  # By SlotID.
        self.runs: dict[int, Job] = {}  # With those that take no slot, or wait for one.
        self.prefetch_queues: dict[tuple[int, int], PrefetchQueue] = {}  # By partition and slot.
        self.local_runs: Counter[int] = Counter()  # By universe.
        self.memory_in_use: Counter[str] = Counter()  # By owner.
        self.spellings: dict[str, str] = {}
        self.devices: dict[str, dict[str, Ad]] = {}
        self.texts: Attributes = {}
        self.ad = Ad()
        self.revision = 0.0, 0  # Changes whenever the ad does.

    @property
    def usable(self) -> bool:
        """Whether it can be given orders."""
        return self.connected and self.lease > 0 and Closed.ASLEEP not in self.closed_reasons

    @property
    def listed(self) -> bool:
        """Whether it counts as part of the pool, though it may take no jobs just now."""
        return (self.usable or Closed.ASLEEP in self.closed_reasons) and OUT_OF_THE_POOL.isdisjoint(
            self.closed_reasons
        )

    def close(self, kind: Closed, why: str, ad_overrides: Attributes | None = None) -> None:
        """Take no more jobs. Call `State.close_machine`, which also tells the matchmaker."""
        self.closed_reasons[kind] = why
        if ad_overrides:
            self.ad_overrides[kind] = ad_overrides

    def reopen(self, kind: Closed) -> None:
        self.closed_reasons.pop(kind, None)
        self.ad_overrides.pop(kind, None)

    @property
    def is_lost(self) -> bool:
        """Its link broke unannounced, and its jobs may be running still."""
        gone = self.partitions and not self.connected
        announced = {Closed.ASLEEP, Closed.STOPPING, *OUT_OF_THE_POOL}
        return bool(gone) and announced.isdisjoint(self.closed_reasons)

    def describe(self, advert: Advertise) -> None:
        self.runner, self._advert = advert.runner, advert
        self.spellings |= {name.lower(): name for name in advert.resources}
        self.devices = {
            kind.lower(): {id: Ad.from_texts(ad) for id, ad in devices.items()}
            for kind, devices in advert.devices.items()
        }
        ids = {kind: list(devices) for kind, devices in advert.devices.items()}
        shapes = advert.slots or [SlotShape(advert.resources, ids)]
        self.partitions = {n: Partition(self, n, shape) for n, shape in enumerate(shapes, 1)}
        for id, job in self.runs.items():
            if job.run and not job.run.ahead and (partition := self._partition(job.run.claim)):
                partition.take(id, job, job.run.claim)
        self._check_shape()
        self.texts = {
            "SlotWeight": "Cpus",
            "Requirements": "Start",
            "State": '"Unclaimed"',
            "Activity": '"Idle"',
            "TotalSlots": str(len(shapes)),
            **{f"Total{name}": str(amount) for name, amount in advert.resources.items()},
        }
        self.update(advert.ad)

    def update(self, attributes: Attributes, slots: Sequence[Attributes] = ()) -> list[str]:
        """Returns the names that may have changed."""
        changed = list(attributes)
        for partition, ad in zip(self.partitions.values(), slots, strict=False):
            before, partition.shape = partition.shape, replace(partition.shape, ad=ad)
            changed += {name for name, _ in before.ad.items() ^ ad.items()}
        self.texts = pinned(self.texts | attributes, self.name)
        self.ad = Ad.from_texts(self.texts)
        self.revision = self.heard, self.revision[1] + 1
        for partition in self.partitions.values():
            partition.refresh(self.heard)
        return changed

    def advert(self) -> Advertise:
        """What would describe it as it is now, with no runs."""
        assert self._advert
        shapes = [partition.shape for partition in self.partitions.values()]
        return replace(self._advert, ad=self.texts, slots=shapes, runs=[], strangers=[])

    def _partition(self, claim: Claim) -> Partition | None:
        return None if claim.universe else self.partitions.get(claim.partition)

    def spelling(self, kind: str) -> str:
        return self.spellings.get(kind) or kind.title()

    def in_slots(self) -> list[tuple[Claim, Job]]:
        runs = [(job.run, job) for job in self.runs.values() if job.run]
        return [(run.claim, job) for run, job in runs if not (run.claim.universe or run.ahead)]

    def _check_shape(self) -> None:
        """Runs from before a new configuration may use what now belongs to several slots."""
        homes = [(self._partition(claim), claim) for claim, _ in self.in_slots()]
        lone = len(self.partitions) == 1 and not self.partitions[1].static
        if all(home and (lone or home.could_have_made(claim)) for home, claim in homes):
            self.reopen(Closed.RESHAPING)
        else:
            self.close(Closed.RESHAPING, RESHAPING)

    def free_slot_number(self, claim: Claim) -> int:
        partition = self._partition(claim)
        return partition.free_slot_number() if partition else 0

    def take(self, run: int, job: Job, claim: Claim) -> None:
        self.runs[run] = job
        self.memory_in_use[job.cluster.owner] += claim.amounts.get("memory", 0)
        if partition := self._partition(claim):
            partition.take(run, job, claim)
        elif claim.universe:
            self.local_runs[claim.universe] += 1

    def line_up(self, run: int, job: Job, claim: Claim) -> None:
        self.runs[run] = job
        key = claim.partition, claim.slot
        (
            self.prefetch_queues.get(key) or self.prefetch_queues.setdefault(key, PrefetchQueue())
        ).waiting[run] = job

    def leave_line(self, run: int, claim: Claim) -> None:
        del self.runs[run], self.prefetch_queues[claim.partition, claim.slot].waiting[run]

    def give_back(self, run: int, claim: Claim) -> None:
        job, self.last_end = self.runs.pop(run), self.heard
        self.memory_in_use[job.cluster.owner] -= claim.amounts.get("memory", 0)
        if partition := self._partition(claim):
            partition.give_back(run, claim)
        elif claim.universe:
            self.local_runs[claim.universe] -= 1
        if Closed.RESHAPING in self.closed_reasons:
            self._check_shape()

    def slot(self, claim: Claim) -> Slot:
        """A claim's slot, less what a new configuration has taken from the machine since."""
        partition = self._partition(claim) or self.partitions[1]
        devices = {
            kind: [id for id in claim.devices.get(kind, ()) if id in known]
            for kind, known in self.devices.items()
        }
        amounts = {kind: claim.amounts.get(kind, 0) for kind in partition.whole.amounts}
        return Slot(partition, amounts, devices)


def slot_name(claim: Claim) -> str:
    if claim.universe:
        return claim.machine
    return f"slot{claim.partition}{f'_{claim.slot}' if claim.slot else ''}@{claim.machine}"
