"""Slots' ads, as condor_status shows them and as jobs are given them."""

from collections.abc import Iterator
from itertools import groupby

from kuntur.classad import quote, unparse
from kuntur.classad.lookup import number, whole_number
from kuntur.model.api import Attributes
from kuntur.model.codes import Status
from kuntur.model.records import slot_name
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines import backfill
from kuntur.scheduler.machines.machine import Closed, Machine, Partition, Slot


def listing(machine: Machine, client: str) -> Iterator[Attributes]:
    """Yield the full ad of each of the machine's slots."""
    return (one.texts | ad for one, ads in layers(machine, client) for ad in ads)


def layers(machine: Machine, client: str) -> Iterator[tuple[Partition, list[Attributes]]]:
    """Yield each partition, with the attributes that each of its slots adds to its ad."""
    ads = {(n, 0): _unclaimed(one) for n, one in machine.partitions.items() if _is_shown(one)}
    submitted = {"ClientMachine": quote(client)}
    conflicts = backfill.conflicts(machine.totals, _uses(machine)) if machine.has_backfill else {}
    for claim, job in machine.in_slots():
        ad = ads[claim.partition, claim.slot] = _claimed(machine.slot(claim), job) | submitted
        if job.run and job.run.id in conflicts:
            ad["ResourceConflict"] = quote(conflicts[job.run.id])
    ad_overrides = {
        name: text
        for ad_overrides in machine.ad_overrides.values()
        for name, text in ad_overrides.items()
    }
    if machine.is_lost:
        ad_overrides |= _state("Lost", "Unknown", machine.heard)
    for n, keys in groupby(sorted(ads), lambda key: key[0]):
        yield (
            machine.partitions.get(n) or machine.partitions[1],
            [ads[key] | ad_overrides for key in keys],
        )


def _uses(machine: Machine) -> Iterator[backfill.Use]:
    for one in machine.partitions.values():
        for id, job in one.runs.items():
            if run := job.run:
                yield backfill.Use(id, one.is_backfill, run.claim.amounts, run.claim.devices)


def _is_shown(partition: Partition) -> bool:
    return not (partition.static and partition.runs)


def _state(state: str, activity: str, since: float, active_since: float = 0) -> Attributes:
    return {
        "State": f'"{state}"',
        "Activity": f'"{activity}"',
        "EnteredCurrentState": str(int(since)),
        "EnteredCurrentActivity": str(int(active_since or since)),
    }


def _unclaimed(partition: Partition) -> Attributes:
    ad = partition.free.own_texts()
    if partition.static:
        ad["SlotType"] = '"Static"'
    else:
        ad["SlotType"], ad["PartitionableSlot"] = '"Partitionable"', "true"
        ad["NumDynamicSlots"] = str(len(partition.runs))
    if reason := partition.why_closed():
        ad["ClosedReason"] = quote(reason)
    machine = partition.machine
    if Closed.DRAIN in machine.closed_reasons:
        busy = any(one.runs for one in machine.partitions.values())
        return ad | _state("Drained", "Retiring" if busy else "Idle", machine.drained_since)
    state = "Owner" if partition.owner_is_present else "Unclaimed"
    return ad | _state(state, "Idle", partition.idle_since)


def claimed(machine: Machine, job: Job) -> Attributes:
    """Return the ad of the slot in which the job runs."""
    assert job.run
    if (claim := job.run.claim).universe:
        cpus = max(whole_number(job, "requestcpus") or 1, 1)
        return machine.texts | {"Name": quote(slot_name(claim)), "Cpus": str(cpus)}
    slot = machine.slot(claim)
    return slot.partition.texts | _claimed(slot, job)


def _claimed(slot: Slot, job: Job) -> Attributes:
    assert job.run
    run, machine = job.run, slot.machine
    ad = slot.own_texts()
    ad["Name"] = quote(slot_name(run.claim))
    if run.stop:
        ad |= _state("Preempting", "Vacating" if run.stop.grace else "Killing", run.since)
    elif job.status == Status.SUSPENDED:
        ad |= _state("Claimed", "Suspended", run.since, number(job, "lastsuspensiontime") or 0)
    else:
        ad |= _state(
            "Claimed", "Retiring" if Closed.DRAIN in machine.closed_reasons else "Busy", run.since
        )
    if run.claim.slot:
        ad["SlotType"], ad["DynamicSlot"] = '"Dynamic"', "true"
    else:
        ad["SlotType"] = '"Static"'
    ad["RemoteOwner"] = ad["RemoteUser"] = unparse(job.lookup("user") or "")
    ad["JobId"], ad["JobStart"] = f'"{job!r}"', str(int(run.since))
    return ad
