"""A machine is divided into partitions: the slots that its configuration names.

A run takes all of a static one, or carves a dynamic slot out of a partitionable one.
"""

import math
from itertools import count
from typing import TYPE_CHECKING

from kuntur.classad import Ad, Expr, Scope, Value, evaluate, is_true, quote, unparse
from kuntur.config.setting import LONGEST_SECONDS
from kuntur.model.api import Attributes
from kuntur.model.records import Claim
from kuntur.model.runs import SlotShape
from kuntur.scheduler.jobs.job import Job

if TYPE_CHECKING:
    from kuntur.scheduler.machines.machine import Machine

DEFAULT_GRACE_SECONDS = 600
IDENTITY = frozenset({"mytype", "machine", "name", "slotid"})
OWNER_AWAY: dict[str, Value] = {
    **dict.fromkeys(("keyboardidle", "consoleidle"), 10**9),
    **dict.fromkeys(("loadavg", "totalloadavg", "condorloadavg", "totalcondorloadavg"), 0.0),
    "cpubusytime": 0,
    "cpuisbusy": False,
}


def pinned(texts: Attributes, machine: str) -> Attributes:
    """An agent cannot pass its machine off as another, in any letter case."""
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

    def own_texts(self) -> Attributes:
        """Its ad is the partition's, with these."""
        texts = {}
        for kind, amount in self.amounts.items():
            texts[self.machine.spellings[kind]] = str(amount)
        for kind, ids in self.devices.items():
            if ids and kind in self.machine.devices:
                name = self.machine.spellings[kind]
                texts[f"Assigned{name}"] = quote(",".join(ids))
                texts[f"Available{name}"] = unparse(self.lookup(f"available{kind}") or [])
        return texts


class Partition:
    def __init__(self, machine: "Machine", number: int, shape: SlotShape) -> None:
        self.machine = machine
        self.number = number
        self.name = f"slot{number}@{machine.name}"
        self.static = shape.static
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
        return self.machine.usable and not (self.machine.closed_reasons or self._kept_for_owner)

    def why_closed(self) -> str | None:
        machine = self.machine
        if machine.closed_reasons:
            return f"{machine.name} {next(iter(machine.closed_reasons.values()))}"
        if not machine.usable:
            return f"{machine.name} is not connected"
        return f"{machine.name} is kept for its owner (IS_OWNER)" if self._kept_for_owner else None

    def refresh(self, now: float) -> None:
        """Take in the machine's ad. With no IS_OWNER, the state is Owner for as long as the
        owner's typing or load is what makes START false."""
        self.texts = pinned(self.machine.texts | self.shape.ad, self.machine.name) | self._identity
        self.ad = Ad.from_texts(self.texts)
        start, test = self.ad.lookup("start"), self.ad.lookup("isowner")
        self._kept_for_owner = present = is_true(evaluate(test, self.free, now=now))
        if test is None and evaluate(start, self.free, now=now) is False:
            present = evaluate(start, self.whole, now=now) is not False
        if present != self.owner_is_present:
            self.owner_is_present, self.idle_since = present, now

    def free_slot_number(self) -> int:
        return 0 if self.static else next(n for n in count(1) if n not in self._numbers)

    def take(self, run: int, job: Job, claim: Claim) -> None:
        self.runs[run] = job
        self._numbers.add(claim.slot)
        for kind in self.free.amounts:
            self.free.amounts[kind] -= claim.amounts.get(kind, 0)
        for kind, ids in self.free.devices.items():
            ids[:] = [id for id in ids if id not in claim.devices.get(kind, ())]

    def give_back(self, run: int, claim: Claim) -> None:
        del self.runs[run]
        self._numbers.discard(claim.slot)
        if self.static:
            self.idle_since = self.machine.heard
        for kind in self.free.amounts:
            self.free.amounts[kind] += claim.amounts.get(kind, 0)
        for kind, ids in self.free.devices.items():
            ids += [id for id in claim.devices.get(kind, ()) if id in self.whole.devices[kind]]

    def could_have_made(self, claim: Claim) -> bool:
        if self.static != (claim.slot == 0) or min(self.free.amounts.values(), default=0) < 0:
            return False
        own = self.whole.devices
        return all(id in own.get(kind, ()) for kind, ids in claim.devices.items() for id in ids)


def retirement_seconds(slot: Scope, job: Scope, now: float) -> float:
    """For how long from its start a job is left to run, though its slot is wanted."""
    given = _seconds(slot, "maxjobretirementtime", job, now) or 0
    wanted = _seconds(job, "maxjobretirementtime", slot, now)
    return given if wanted is None else min(given, wanted)


def grace_seconds(slot: Scope, job: Scope, now: float) -> float:
    """Between the soft kill and the hard one: the job's wish, within the machine's."""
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
