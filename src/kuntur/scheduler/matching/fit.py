"""Whether a job fits in a slot. The check that refuses a match also gives the reason."""

import math
from collections.abc import Iterator
from random import Random
from typing import NamedTuple, Protocol

from kuntur.classad import ERROR, Expr, Scope, Value, conjuncts, evaluate, is_true, unparse
from kuntur.classad.lookup import names, whole_number
from kuntur.model.records import Claim
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Partition, Slot

# As in HTCondor, requests are rounded up to these steps.
STEPS = {"cpus": 1, "memory": 128, "disk": 1024}
UNITS = {"memory": " MiB", "disk": " KiB"}


class Reason(Protocol):
    """A refusal, which gives its text when called. Few are read, so the text is made on demand."""

    def __call__(self) -> str: ...


class OverUserCap(NamedTuple):
    """A refusal because of the machine's MAX_MEMORY_PER_USER."""

    wanted: int
    used: int
    cap: int
    owner: str
    machine: str

    def __call__(self) -> str:
        return (
            f"it needs {self.wanted} MiB of memory, and {self.owner} has {self.used} of the "
            f"{self.cap} MiB that {self.machine} allows each user (its MAX_MEMORY_PER_USER)"
        )


Obstacle = tuple[str, str]
"""The check that fails, and for which resource or clause."""


class Fit:
    """The check of one job against one slot, which also builds the claim to take."""

    def __init__(self, job: Job, slot: Slot, now: float, rng: Random, kept_memory: int = 0) -> None:
        """Prepare a check. `kept_memory` counts as used by the job's owner on the machine."""
        self.job = job
        self.slot = slot
        self.now = now
        self.rng = rng
        self.claim = Claim(slot.machine.name, {}, {}, {}, partition=slot.partition.number)
        self.kept_memory = kept_memory
        self.errors: list[tuple[str, Value | Expr | None]] = []  # In the machine's settings.

    def refusal(self) -> Reason | None:
        """Return the first reason why the job does not fit. If None, `claim` is complete."""
        reason = self._amounts() or self._devices()
        if not reason and self.slot.partition.static:
            self._take_all()
        reason = reason or self._requirements() or self._start() or self._memory_per_user()
        reason = reason or self.avoidance()
        if not reason:
            self._weigh()
        return reason

    def obstacles(self) -> Iterator[Obstacle]:
        """Yield every check that fails, whereas `refusal` stops at the first."""
        short = [kind for kind in self.slot.amounts if self._amount(kind)]
        wanted = (kind for kind in self.slot.devices if self.claim.amounts.get(kind))
        unfit = [kind for kind in wanted if self._device(kind)]
        yield from (("amount", kind) for kind in short)
        yield from (("devices", kind) for kind in unfit)
        told = {f"request{kind}" for kind in short + unfit}
        for index, clause in enumerate(requirement_clauses(self.job)):
            repeats = isinstance(clause, Expr) and not told.isdisjoint(clause.references)
            if not repeats and self._unmet(clause, self.job, self.slot):
                yield "clause", str(index)
        if self._start():
            yield "start", ""
        if "memory" not in short and self._memory_per_user():
            yield "user_cap", ""

    def avoidance(self) -> Reason | None:
        """Refuse a machine on which the job has just failed, and which may be at fault."""
        name = self.slot.machine.name
        if name not in names(self.job, "kunturavoids"):
            return None
        return lambda: f"{name} has failed it and may be at fault, so it waits for another machine"

    def rank(self) -> float:
        rank = self._evaluate(self.job.lookup("rank"), self.job, self.slot)
        return rank if isinstance(rank, int | float) and not math.isnan(rank) else 0

    def _weigh(self) -> None:
        claim, partition = self.claim, self.slot.partition
        claim.weight = claim.amounts["cpus"]
        if counts_cores(partition):
            return
        weight = weight_of(
            Slot(partition, claim.amounts, claim.devices), self.job, self.now, self.rng
        )
        if weight is None:
            self.errors.append(("SLOT_WEIGHT", partition.ad.lookup("slotweight")))
        else:
            claim.weight = weight

    def _evaluate(self, item: Value | Expr | None, my: Scope, target: Scope) -> Value:
        return evaluate(item, my, target, now=self.now, rng=self.rng)

    def _amounts(self) -> Reason | None:
        for kind in self.slot.amounts:
            if reason := self._amount(kind):
                return reason
        return None

    def _amount(self, kind: str) -> Reason | None:
        machine, free = self.slot.machine, self.slot.amounts[kind]
        item = self.job.lookup(f"request{kind}")
        asked = self._evaluate(item, self.job, self.slot) if isinstance(item, Expr) else item or 0
        if not isinstance(asked, int | float) or not 0 <= asked < math.inf:
            return lambda: (
                f"its Request{machine.spellings[kind]} is {unparse(asked)}, not an amount"
            )
        amount = math.ceil(asked)
        if step := STEPS.get(kind):
            rounded = max(step, -(-amount // step) * step)
            amount = max(amount, min(rounded, self.slot.partition.whole.amounts[kind]), 1)
        if amount and amount > free:
            unit = UNITS.get(kind, "")
            return lambda: f"it needs {amount}{unit} of {kind}, and {machine.name} has {free}{unit}"
        self.claim.amounts[kind] = amount
        return None

    def _devices(self) -> Reason | None:
        for kind in self.slot.devices:
            if self.claim.amounts.get(kind) and (reason := self._device(kind)):
                return reason
        return None

    def _device(self, kind: str) -> Reason | None:
        machine, wanted = self.slot.machine, self.claim.amounts[kind]
        test = self.job.lookup(f"require{kind}")
        good = [
            id
            for id in self.slot.devices[kind]
            if test is None or is_true(self._evaluate(test, machine.devices[kind][id], self.job))
        ]
        self.claim.devices[kind] = good[:wanted]
        if len(good) >= wanted:
            return None
        which = "" if test is None else f" for which {unparse(test)}"
        return lambda: f"it needs {wanted} of {kind}{which}, and {machine.name} has {len(good)}"

    def _take_all(self) -> None:
        self.claim.amounts = self.slot.amounts.copy()
        self.claim.devices = {kind: ids[:] for kind, ids in self.slot.devices.items() if ids}

    def _memory_per_user(self) -> Reason | None:
        machine, owner = self.slot.machine, self.job.cluster.owner
        if not (cap := whole_number(machine.ad, "maxmemoryperuser")):
            return None
        used = 0 if self.slot.ideal else machine.memory_in_use[owner] + self.kept_memory
        if used + (wanted := self.claim.amounts["memory"]) <= cap:
            return None
        return OverUserCap(wanted, used, cap, owner, machine.name)

    def _requirements(self) -> Reason | None:
        clause = self._unmet(self.job.lookup("requirements"), self.job, self.slot)
        name = self.slot.machine.name
        return clause and (lambda: f"{name} does not meet its requirement {clause()}")

    def _start(self) -> Reason | None:
        clause = self._unmet(self.slot.lookup("start"), self.slot, self.job)
        name = self.slot.machine.name
        return clause and (lambda: f"{name} takes only jobs for which {clause()} (its START)")

    def _unmet(self, test: Value | Expr | None, my: Scope, target: Scope) -> Reason | None:
        if test is None or test is True or is_true(verdict := self._evaluate(test, my, target)):
            return None
        if verdict is ERROR and my is self.slot:
            self.errors.append(("START", test))

        def first_false_clause() -> str:
            clauses = conjuncts(test) if isinstance(test, Expr) else []
            unmet = (c for c in clauses if not is_true(self._evaluate(c, my, target)))
            return unparse(next(unmet, test), old=True)

        return first_false_clause


def requirement_clauses(job: Job) -> list[Value | Expr]:
    test = job.lookup("requirements")
    if isinstance(test, Expr):
        return [*conjuncts(test)]
    return [] if test is None else [test]


def counts_cores(partition: Partition) -> bool:
    """Whether the partition's SlotWeight is the default, its number of cores."""
    weight = partition.ad.lookup("slotweight")
    return weight is None or (isinstance(weight, Expr) and weight.text == "Cpus")


def weight_of(slot: Slot, job: Job | None, now: float, rng: Random) -> float | None:
    """Evaluate SlotWeight. Return None if it is not a valid amount."""
    weight = evaluate(slot.lookup("slotweight"), slot, job, now=now, rng=rng)
    return round(weight, 6) if isinstance(weight, int | float) and 0 <= weight < 1e9 else None


def wanted_limits(job: Job, slot: Slot | None = None, now: float = 0) -> dict[str, float]:
    """Parse the job's ConcurrencyLimits: "a, b:40" gives {"a": 1, "b": 40}."""
    wanted: dict[str, float] = {}
    text = evaluate(job.lookup("concurrencylimits"), job, slot, now=now)
    for item in text.lower().replace(",", " ").split() if isinstance(text, str) else ():
        name, _, weight = item.partition(":")
        is_number = weight.isascii() and weight.replace(".", "", 1).isdigit()
        wanted[name] = wanted.get(name, 0) + (float(weight) if is_number else 1)
    return wanted
