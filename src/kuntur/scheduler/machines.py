"""Machines, and the slots that runs carve out of them."""

from collections import Counter
from itertools import count

from kuntur.classad import Ad, Expr, Value, quote, unparse
from kuntur.model.api import Attributes
from kuntur.model.records import Claim
from kuntur.model.runs import Advertise
from kuntur.scheduler.jobs import Job, whole_number


class Slot:
    """Some of a machine's resources, as a job's expressions see them."""

    def __init__(
        self, machine: "Machine", amounts: dict[str, int], devices: dict[str, list[str]]
    ) -> None:
        self.machine = machine
        self.amounts = amounts
        self.devices = devices

    def lookup(self, key: str) -> Value | Expr | None:
        if key in self.amounts:
            return self.amounts[key]
        if key.startswith("available") and (kind := key[9:]) in self.amounts:
            return [self.machine.devices[kind][id] for id in self.devices.get(kind, ())]
        return self.machine.ad.lookup(key)

    def texts(self) -> Attributes:
        texts = self.machine.texts.copy()
        for kind, amount in self.amounts.items():
            texts[self.machine.spellings[kind]] = str(amount)
        for kind, ids in self.devices.items():
            if ids and kind in self.machine.devices:
                name = self.machine.spellings[kind]
                texts[f"Assigned{name}"] = quote(",".join(ids))
                texts[f"Available{name}"] = unparse(self.lookup(f"available{kind}") or [])
        return texts


class Machine:
    """Until its agent advertises it, a machine is known only by the runs that it had."""

    def __init__(self, name: str, now: float) -> None:
        self.name = name
        self.heard = self.since = now
        self.connected = False
        self.runner = ""
        self.lease = 0.0  # The seconds last granted over its present link; 0 once they ran out.
        self.runs: dict[int, Job] = {}
        self.local_runs: Counter[int] = Counter()  # By universe.
        self.revision = 0.0, 0  # Changes whenever the ad does.
        self.slots_in_use: set[int] = set()
        self.spellings: dict[str, str] = {}
        self.devices: dict[str, dict[str, Ad]] = {}
        self.texts: Attributes = {}
        self.ad = Ad()
        self.whole = Slot(self, {}, {})
        self.free = Slot(self, {}, {})

    @property
    def usable(self) -> bool:
        return self.connected and self.lease > 0

    def describe(self, advert: Advertise) -> None:
        claims = [job.run.claim for job in self.runs.values() if job.run]
        self.runner = advert.runner
        self.spellings |= {name.lower(): name for name in advert.resources}
        self.devices = {
            kind.lower(): {id: Ad.from_texts(ad) for id, ad in devices.items()}
            for kind, devices in advert.devices.items()
        }
        totals = {name.lower(): amount for name, amount in advert.resources.items()}
        self.whole, self.free = (
            Slot(self, totals.copy(), {kind: list(ids) for kind, ids in self.devices.items()})
            for _ in range(2)
        )
        for claim in claims:
            self._subtract(claim)
        self.texts = {
            "MyType": '"Machine"',
            "Name": quote(f"slot1@{self.name}"),
            "SlotID": "1",
            "SlotWeight": "Cpus",
            "Requirements": "Start",
            **{f"Total{name}": str(amount) for name, amount in advert.resources.items()},
        }
        self.update(advert.ad)

    def update(self, attributes: Attributes) -> None:
        self.texts |= attributes
        self.ad = Ad.from_texts(self.texts)
        self.revision = self.heard, self.revision[1] + 1

    def free_slot_number(self) -> int:
        return next(n for n in count(1) if n not in self.slots_in_use)

    def take(self, run: int, job: Job, claim: Claim) -> None:
        self.runs[run] = job
        if claim.universe:
            self.local_runs[claim.universe] += 1
            return
        self.slots_in_use.add(claim.slot)
        self._subtract(claim)

    def _subtract(self, claim: Claim) -> None:
        for kind in self.free.amounts:
            self.free.amounts[kind] -= claim.amounts.get(kind, 0)
        for kind, ids in self.free.devices.items():
            ids[:] = [id for id in ids if id not in claim.devices.get(kind, ())]

    def give_back(self, run: int, claim: Claim) -> None:
        del self.runs[run]
        if claim.universe:
            self.local_runs[claim.universe] -= 1
            return
        self.slots_in_use.remove(claim.slot)
        for kind in self.free.amounts:
            self.free.amounts[kind] += claim.amounts.get(kind, 0)
        for kind, ids in self.free.devices.items():
            ids += [id for id in claim.devices.get(kind, ()) if id in self.devices[kind]]

    def slot(self, claim: Claim) -> Slot:
        """A claim's slot, less what a new configuration has taken from the machine since."""
        devices = {
            kind: [id for id in claim.devices.get(kind, ()) if id in known]
            for kind, known in self.devices.items()
        }
        amounts = {kind: claim.amounts.get(kind, 0) for kind in self.whole.amounts}
        return Slot(self, amounts, devices)

    def partitionable_ad(self) -> Attributes:
        return self.free.texts() | {
            "SlotType": '"Partitionable"',
            "PartitionableSlot": "true",
            "NumDynamicSlots": str(len(self.slots_in_use)),
            "State": '"Unclaimed"',
            "Activity": '"Idle"',
            "EnteredCurrentState": str(int(self.since)),
            "EnteredCurrentActivity": str(int(self.since)),
        }

    def dynamic_ad(self, job: Job) -> Attributes:
        assert job.run
        run = job.run
        if run.claim.universe:
            cores = max(whole_number(job, "requestcpus") or 1, 1)
            return self.texts | {"Name": quote(self.name), "Cpus": str(cores)}
        activity = "Vacating" if run.stop else "Suspended" if run.paused else "Busy"
        user = unparse(job.lookup("user") or "")
        return self.slot(run.claim).texts() | {
            "Name": quote(slot_name(run.claim)),
            "SlotType": '"Dynamic"',
            "DynamicSlot": "true",
            "State": '"Preempting"' if run.stop else '"Claimed"',
            "Activity": f'"{activity}"',
            "EnteredCurrentState": str(int(run.since)),
            "EnteredCurrentActivity": str(int(run.since)),
            "JobId": f'"{job!r}"',
            "RemoteOwner": user,
            "RemoteUser": user,
        }


def slot_name(claim: Claim) -> str:
    return claim.machine if claim.universe else f"slot1_{claim.slot}@{claim.machine}"
