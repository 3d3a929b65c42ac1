"""Machines as their agents describe them, their slots, and the runs that they hold.

A machine is divided into partitions: the slots that its configuration names. A run takes all of a
static one, or carves a dynamic slot out of a partitionable one.
"""

import math
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum, auto
from itertools import chain, count

from msgspec.structs import replace

from kuntur.classad import Ad, Expr, Scope, Value, evaluate, is_true, quote, unparse
from kuntur.classad.lookup import Layers
from kuntur.config.setting import LONGEST_SECONDS
from kuntur.model.api import Attributes
from kuntur.model.codes import Universe
from kuntur.model.records import Claim
from kuntur.model.runs import Advertise, SlotShape, device_id
from kuntur.scheduler.jobs.job import Job

DEFAULT_GRACE_SECONDS = 600
IDENTITY = frozenset({"mytype", "machine", "name", "slotid"})
RESHAPING = "has new slots, which wait until the jobs in its old ones have ended"
OWNER_AWAY: dict[str, Value] = {
    **dict.fromkeys(("keyboardidle", "consoleidle"), 10**9),
    **dict.fromkeys(("loadavg", "totalloadavg", "condorloadavg", "totalcondorloadavg"), 0.0),
    "cpubusytime": 0,
    "cpuisbusy": False,
}


def pinned(texts: Attributes, machine: str) -> Attributes:
    """Return the attributes with the machine's identity set by the pool.

    So an agent cannot claim to be another machine, in any letter case.
    """
    own = {name: text for name, text in texts.items() if name.lower() not in IDENTITY}
    return own | {"MyType": '"Machine"', "Machine": quote(machine)}


class Slot:
    """Some of a partition's resources, as a job's expressions see them."""

    def __init__(
        self,
        partition: "Partition",
        amounts: dict[str, int],
        devices: dict[str, list[str]],
        *,
        ideal: bool = False,
    ) -> None:
        self.partition = partition
        self.machine = partition.machine
        self.amounts = amounts
        self.devices = devices
        self.ideal = ideal  # As if the machine ran nothing, and its owner were away.

    def lookup(self, key: str) -> Value | Expr | None:
        if key in self.amounts:
            return self.amounts[key]
        if key.startswith("available") and (kind := key[9:]) in self.amounts:
            return [self.machine.devices[kind][id] for id in self.devices.get(kind, ())]
        if self.ideal and key in OWNER_AWAY:
            return OWNER_AWAY[key]
        return self.partition.ad.lookup(key)

    def copy(self) -> "Slot":
        devices = {kind: ids[:] for kind, ids in self.devices.items()}
        return Slot(self.partition, self.amounts.copy(), devices, ideal=self.ideal)

    def minus(self, claim: Claim) -> "Slot":
        """Return a copy without the claim's resources."""
        slot = self.copy()
        slot.subtract(claim)
        return slot

    def subtract(self, claim: Claim) -> None:
        for kind in self.amounts:
            self.amounts[kind] -= claim.amounts.get(kind, 0)
        for kind, ids in self.devices.items():
            ids[:] = [id for id in ids if id not in claim.devices.get(kind, ())]

    def add(self, claim: Claim) -> None:
        """Add the claim's resources, except for devices that the partition no longer has."""
        for kind in self.amounts:
            self.amounts[kind] += claim.amounts.get(kind, 0)
        for kind, ids in self.devices.items():
            own = self.partition.whole.devices[kind]
            ids += [id for id in claim.devices.get(kind, ()) if id in own]

    def own_texts(self) -> Attributes:
        """Return the attributes that the slot adds to its partition's ad."""
        texts = {}
        for kind, amount in self.amounts.items():
            texts[self.machine.spellings[kind]] = str(amount)
        for kind, ids in self.devices.items():
            if ids and kind in self.machine.devices:
                name = self.machine.spellings[kind]
                texts[f"Assigned{name}"] = quote(",".join(dict.fromkeys(map(device_id, ids))))
                texts[f"Available{name}"] = unparse(self.lookup(f"available{kind}") or [])
        return texts


class Partition:
    """A static or partitionable slot, with its runs.

    `whole` has all of its resources, and `free` has those that no run has claimed.
    """

    def __init__(self, machine: "Machine", number: int, shape: SlotShape) -> None:
        self.machine = machine
        self.number = number
        self.name = f"slot{number}@{machine.name}"
        self.static = shape.static
        self.is_backfill = shape.ad.get("BackfillSlot") == "true"
        self.is_excluded = False  # By NEGOTIATOR_SLOT_CONSTRAINT.
        self.runs: dict[int, Job] = {}
        self.idle_since = machine.heard
        self.owner_is_present = False
        self.texts: Attributes = {}
        self.ad = Ad()
        self._numbers: set[int] = set()  # Of its dynamic slots.
        self._kept_for_owner = False
        amounts = {kind.lower(): amount for kind, amount in shape.amounts.items()}
        devices = {kind.lower(): ids for kind, ids in shape.devices.items()}
        self.whole = Slot(self, amounts, devices, ideal=True)
        self.free = Slot(self, amounts.copy(), {kind: ids[:] for kind, ids in devices.items()})
        self.shape = shape
        self._identity = {
            "Name": quote(self.name),
            "SlotID": str(number),
            **{f"TotalSlot{name}": str(amount) for name, amount in shape.amounts.items()},
        }

    @property
    def open(self) -> bool:
        """Whether runs may start here, if they fit."""
        closed = self.machine.closed_reasons or self._kept_for_owner or self.is_excluded
        return self.machine.usable and not closed

    def why_closed(self) -> str | None:
        machine = self.machine
        if machine.closed_reasons:
            return f"{machine.name} {next(iter(machine.closed_reasons.values()))}"
        if not machine.usable:
            return f"{machine.name} is not connected"
        if self.is_excluded and (test := machine.slot_constraint) is not None:
            text = unparse(test, old=True)
            return f"{self.name} does not meet the pool's NEGOTIATOR_SLOT_CONSTRAINT, {text}"
        return f"{machine.name} is kept for its owner (IS_OWNER)" if self._kept_for_owner else None

    def refresh(self, now: float) -> None:
        """Rebuild the ad from the machine's, and decide whether the owner is present.

        Without IS_OWNER, the state is Owner while the owner's typing or load makes START false.
        """
        self.texts = pinned(self.machine.texts | self.shape.ad, self.machine.name) | self._identity
        self.ad = Ad.from_texts(self.texts)
        start, test = self.ad.lookup("start"), self.ad.lookup("isowner")
        self._kept_for_owner = present = is_true(evaluate(test, self.free, now=now))
        if test is None and evaluate(start, self.free, now=now) is False:
            present = evaluate(start, self.whole, now=now) is not False
        if present != self.owner_is_present:
            self.owner_is_present, self.idle_since = present, now
        self.apply_constraint()

    def apply_constraint(self) -> None:
        self.is_excluded = not self.meets_constraint(self.free)

    def meets_constraint(self, slot: Slot) -> bool:
        """Whether NEGOTIATOR_SLOT_CONSTRAINT is true of `free` or of `whole`."""
        if (test := self.machine.slot_constraint) is None:
            return True
        own = Ad({"SlotType": "Static" if self.static else "Partitionable"})
        if not self.static:
            own["PartitionableSlot"] = True
        if not slot.ideal and self.static and self.runs:
            own["State"], own["Activity"] = "Claimed", "Busy"
        elif not slot.ideal and self.owner_is_present:
            own["State"] = "Owner"
        return is_true(evaluate(test, Layers((own, slot)), now=self.machine.heard))

    def free_slot_number(self) -> int:
        return 0 if self.static else next(n for n in count(1) if n not in self._numbers)

    def take(self, run: int, job: Job, claim: Claim) -> None:
        self.runs[run] = job
        self._numbers.add(claim.slot)
        self.free.subtract(claim)
        self._free_changed()

    def give_back(self, run: int, claim: Claim) -> None:
        del self.runs[run]
        self._numbers.discard(claim.slot)
        if self.static:
            self.idle_since = self.machine.heard
        self.free.add(claim)
        self._free_changed()

    def _free_changed(self) -> None:
        if self.machine.has_backfill:
            self.machine.offer_unused()
        elif self.machine.slot_constraint is not None:
            self.apply_constraint()

    def could_have_made(self, claim: Claim) -> bool:
        """Whether a claim, perhaps from an earlier configuration, is valid for this partition."""
        if self.static != (claim.slot == 0) or min(self.free.amounts.values(), default=0) < 0:
            return False
        own = self.whole.devices
        return all(id in own.get(kind, ()) for kind, ids in claim.devices.items() for id in ids)


class Closed(StrEnum):
    """The kinds of reason for which a machine takes no jobs."""

    ASLEEP = auto()
    DRAIN = auto()
    FULL = auto()  # Its disk is full.
    OFF = auto()  # By condor_off, once it is drained.
    RESHAPING = auto()
    QUARANTINE = auto()  # It fails jobs that succeed elsewhere.
    STOPPING = auto()  # By `kuntur down`, or a shutdown.
    REFUSAL = auto()  # It has none of the head's settings, since they are invalid.
    RUNNER = auto()  # No runner can start there.
    SETTINGS = auto()  # It has not yet read the head's settings.
    SUBMIT = auto()  # It is only a submit host.


OUT_OF_THE_POOL = frozenset({Closed.OFF, Closed.SUBMIT})  # The others are temporary.


class Machine:
    """A machine in the pool, with its ad, its partitions and its runs.

    Until its agent advertises it, only the runs that it had are known.
    """

    def __init__(self, name: str, now: float, slot_constraint: Expr | None = None) -> None:
        self.name = name
        self.slot_constraint = slot_constraint
        self.has_backfill = False
        self.totals: dict[str, int] = {}  # Of each resource.
        self.heard = self.since = self.last_end = now
        self.connected = False
        self.runner = ""
        self.lease = 0.0  # The seconds last granted over its present link; 0 once they ran out.
        # Why it takes no jobs. Each text follows the machine's name in a sentence.
        self.closed_reasons: dict[Closed, str] = {}
        self.ad_overrides: dict[Closed, Attributes] = {}  # Added to its ads while it is closed.
        self.drained_since = now
        self.stays_awake = ""  # Why its last request to sleep was refused.
        self._advert: Advertise | None = None
        self.partitions: dict[int, Partition] = {}  # By SlotID.
        self.runs: dict[int, Job] = {}  # Includes local and prefetched runs.
        # The runs that wait for a slot: by partition and slot, then by run. The lowest is next.
        self.prefetch_queues: dict[tuple[int, int], dict[int, Job]] = {}
        self.local_runs: Counter[int] = Counter()  # By universe.
        self.owners_local_runs: Counter[tuple[str, int]] = Counter()  # By owner and universe.
        # By owner and cluster: its scheduler jobs that run, less the sub-DAGs of it that run.
        self.sub_dag_places: Counter[tuple[str, int]] = Counter()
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
        """Whether its link broke without warning, so that its jobs may still be running."""
        gone = self.partitions and not self.connected
        announced = {Closed.ASLEEP, Closed.STOPPING, *OUT_OF_THE_POOL}
        return bool(gone) and announced.isdisjoint(self.closed_reasons)

    def describe(self, advert: Advertise) -> None:
        """Rebuild the partitions and the ad from the agent's advertisement."""
        self.runner, self._advert = advert.runner, advert
        self.spellings |= {name.lower(): name for name in advert.resources}
        self.devices = {
            kind.lower(): {id: Ad.from_texts(ad) for id, ad in devices.items()}
            for kind, devices in advert.devices.items()
        }
        ids = {kind: list(devices) for kind, devices in advert.devices.items()}
        shapes = advert.slots or [SlotShape(advert.resources, ids)]
        self.partitions = {n: Partition(self, n, shape) for n, shape in enumerate(shapes, 1)}
        self.totals = advert.resources
        self.has_backfill = any(one.is_backfill for one in self.partitions.values())
        for id, job in self.runs.items():
            if (
                job.run
                and not job.run.is_prefetched
                and (partition := self._partition(job.run.claim))
            ):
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
        """Apply new attributes to the ads, and return the names that may have changed."""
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

    def offer_unused(self) -> None:
        """Leave free in each backfill slot only what no run on the machine has."""
        unused = Counter({name.lower(): amount for name, amount in self.totals.items()})
        claims = {
            one: [job.run.claim for job in one.runs.values() if job.run]
            for one in self.partitions.values()
        }
        busy = Claim(self.name, {}, {}, {})
        for claim in chain(*claims.values()):
            unused.subtract(claim.amounts)
            for kind, ids in claim.devices.items():
                busy.devices.setdefault(kind, []).extend(ids)
        for one, own in claims.items():
            if one.is_backfill:
                free = one.whole.minus(busy)
                for claim in own:
                    free.subtract(claim)
                for kind, amount in free.amounts.items():
                    most = len(free.devices[kind]) if kind in free.devices else unused[kind]
                    free.amounts[kind] = max(0, min(amount, most))
                if one.static and free.amounts != one.whole.amounts:  # A run would take all of it.
                    free.amounts = dict.fromkeys(free.amounts, 0)
                one.free.amounts, one.free.devices = free.amounts, free.devices
            one.apply_constraint()

    def advert(self) -> Advertise:
        """Return an advertisement of the machine as it is now, without its runs."""
        assert self._advert
        shapes = [partition.shape for partition in self.partitions.values()]
        return replace(self._advert, ad=self.texts, slots=shapes, runs=[], unknown_runs=[])

    def _partition(self, claim: Claim) -> Partition | None:
        return None if claim.universe else self.partitions.get(claim.partition)

    def spelling(self, kind: str) -> str:
        return self.spellings.get(kind) or kind.title()

    def in_slots(self) -> list[tuple[Claim, Job]]:
        """Return the claims and jobs that occupy slots, which local and prefetched runs do not."""
        runs = [(job.run, job) for job in self.runs.values() if job.run]
        return [
            (run.claim, job) for run, job in runs if not (run.claim.universe or run.is_prefetched)
        ]

    def _check_shape(self) -> None:
        """Close the machine while runs from an earlier configuration do not fit its slots.

        Such a run may use resources that now belong to several slots.
        """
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
            self._count_local_run(job, claim.universe, 1)

    def _count_local_run(self, job: Job, universe: int, change: int) -> None:
        cluster = job.cluster
        self.local_runs[universe] += change
        self.owners_local_runs[cluster.owner, universe] += change
        if universe == Universe.SCHEDULER:
            for id, places in ((cluster.id, change), (cluster.dag, -change)):
                self.sub_dag_places[cluster.owner, id] += places
                if not self.sub_dag_places[cluster.owner, id]:
                    del self.sub_dag_places[cluster.owner, id]

    def enqueue(self, run: int, job: Job, claim: Claim) -> None:
        """Add a prefetched run to the queue of its slot."""
        self.runs[run] = job
        self.prefetch_queues.setdefault((claim.partition, claim.slot), {})[run] = job

    def dequeue(self, run: int, claim: Claim) -> None:
        """Remove a prefetched run from the queue of its slot."""
        del self.runs[run], self.prefetch_queues[claim.partition, claim.slot][run]

    def give_back(self, run: int, claim: Claim) -> None:
        job, self.last_end = self.runs.pop(run), self.heard
        self.memory_in_use[job.cluster.owner] -= claim.amounts.get("memory", 0)
        if partition := self._partition(claim):
            partition.give_back(run, claim)
        elif claim.universe:
            self._count_local_run(job, claim.universe, -1)
        if Closed.RESHAPING in self.closed_reasons:
            self._check_shape()

    def slot(self, claim: Claim) -> Slot:
        """Return a claim's slot, without what a new configuration has removed from the machine."""
        partition = self._partition(claim) or self.partitions[1]
        devices = {
            kind: [id for id in claim.devices.get(kind, ()) if id in known]
            for kind, known in self.devices.items()
        }
        amounts = {kind: claim.amounts.get(kind, 0) for kind in partition.whole.amounts}
        return Slot(partition, amounts, devices)


def retirement_seconds(slot: Scope, job: Scope, now: float) -> float:
    """Return MaxJobRetirementTime: how long from its start a job may run before it is evicted."""
    given = _seconds(slot, "maxjobretirementtime", job, now) or 0
    wanted = _seconds(job, "maxjobretirementtime", slot, now)
    return given if wanted is None else min(given, wanted)


def grace_seconds(slot: Scope, job: Scope, now: float) -> float:
    """Return the time from soft kill to hard kill: the job's value, up to the machine's limit."""
    most = _seconds(slot, "machinemaxvacatetime", job, now)
    most = DEFAULT_GRACE_SECONDS if most is None else most
    wishes = (_seconds(job, key, None, now) for key in ("jobmaxvacatetime", "killsigtimeout"))
    return min(next((seconds for seconds in wishes if seconds is not None), most), most)


def _seconds(ad: Scope, key: str, target: Scope | None, now: float) -> float | None:
    """An attribute as a length of time that a timer can take, or None if it is not a number."""
    found = evaluate(ad.lookup(key), ad, target, now=now)
    if not isinstance(found, int | float) or math.isnan(found):
        return None
    return min(max(0, found + 0), LONGEST_SECONDS)  # Adding 0 makes a boolean a number.
