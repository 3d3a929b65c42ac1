"""job_machine_attrs: MachineAttrX0 is X on this run's machine, MachineAttrX1 on the one before."""

from typing import Any

from kuntur.classad import evaluate
from kuntur.model.records import Claim
from kuntur.scheduler.jobs.job import Job, names, whole_number
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.state.state import State

MAX_RUNS = 100


def attributes(state: State, job: Job, machine: Machine, claim: Claim) -> dict[str, Any]:
    policies = state.settings.policies
    listed = (*policies.machine_attributes, *names(job, "jobmachineattrs"))
    if not (listed and machine.partitions):
        return {}
    slot, changes = machine.slot(claim), {}
    length = max(whole_number(job, "jobmachineattrshistorylength") or 0, policies.machine_history)
    for key, name in {name.lower(): name for name in listed}.items():
        found = evaluate(slot.lookup(key), slot, job, now=state.now)
        past = [job.lookup(f"machineattr{key}{age}") for age in range(min(length, MAX_RUNS) - 1)]
        history = enumerate([found, *past][:length])
        changes.update({f"MachineAttr{name}{age}": item for age, item in history})
    return changes
