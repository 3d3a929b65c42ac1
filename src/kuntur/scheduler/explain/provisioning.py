"""Counts and explains the demand for machines that a provisioner could add, as from Slurm."""

from kuntur.model.provisioning import AskDemand
from kuntur.scheduler.explain.wording import Explanation
from kuntur.scheduler.fleet import demand
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.matching.fit import Fit
from kuntur.scheduler.state.fleet import ProvisionerOffer
from kuntur.scheduler.state.state import State


def offer(state: State, asked: AskDemand) -> int:
    """Record a provisioner's machines, and return how many of them the idle jobs would use."""
    known = state.fleet.provisioner_offers.get(asked.domain)
    copies = known.copies if known and known.asked.machine == asked.machine else []
    since = copies[0].since if copies else state.now
    while len(copies) < max(asked.most, 1):
        # With one name and time, what does not fit the first is not tried on the others.
        copies.append(Machine(f"next.{asked.domain}", since))
        copies[-1].describe(asked.machine)
    state.fleet.provisioner_offers[asked.domain] = ProvisionerOffer(asked, copies)
    waking = [state.machines[name] for name in state.fleet.waking if name in state.machines]
    return len(demand.wanted(state, waking, copies[: asked.most]))


def notes(state: State, job: Job) -> list[str]:
    """A line for each source of machines that would suit the job."""
    return [
        asked.note
        for asked, (machine, *_) in state.fleet.provisioner_offers.values()
        if asked.most and asked.job in state.clusters
        if any(
            not Fit(job, one.whole, state.now, state.rng).refusal()
            for one in machine.partitions.values()
        )
    ]


def amend(state: State, job: Job, found: Explanation) -> Explanation:
    """Add the machines that could be provisioned to the explanation of why a job waits."""
    if not (lines := notes(state, job)):
        return found
    if found.cause != "no_machine":
        return found._replace(lines=[*found.lines, *lines])
    fix = "wait; `kuntur slurm status` shows the allocations"
    return Explanation("borrowing", ["No machine that is here now can run it.", *lines], fix)
