"""Updates a job's attributes when its run starts, and passes on the slot when the run ends."""

from typing import Any

from kuntur.classad import evaluate, unparse
from kuntur.classad.lookup import names, number, whole_number
from kuntur.model.api import Attributes
from kuntur.model.codes import Status
from kuntur.model.records import Claim, Run, slot_name
from kuntur.model.runs import Ended
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.state.state import State

MAX_MACHINE_HISTORY = 100
RENEWAL_NOTE_SECONDS = 3600  # Each note is a write to the store.
LATE_SECONDS = 60
COUNTERS = ("NumJobMatches", "NumShadowStarts", "JobRunCount")


def start_attributes(state: State, job: Job, claim: Claim) -> dict[str, Any]:
    machine, now = state.machines[claim.machine], int(state.now)
    return {
        "RemoteHost": slot_name(claim),
        "CurrentHosts": 1,
        "JobStartDate": job.lookup("jobstartdate") or now,
        "JobLastStartDate": job.lookup("jobcurrentstartdate"),
        "JobCurrentStartDate": now,
        "JobCurrentStartExecutingDate": None,
        "ShadowBday": now,
        "LastMatchTime": now,
        **{f"{machine.spelling(kind)}Provisioned": n for kind, n in claim.amounts.items()},
        **{name: (number(job, name.lower()) or 0) + 1 for name in COUNTERS},
        **_machine_attributes(state, job, machine, claim),
    }


def _machine_attributes(state: State, job: Job, machine: Machine, claim: Claim) -> dict[str, Any]:
    """Return job_machine_attrs: MachineAttrX0 is X on this machine, MachineAttrX1 on the last."""
    policies = state.settings.policies
    listed = (*policies.machine_attributes, *names(job, "jobmachineattrs"))
    if not (listed and machine.partitions):
        return {}
    slot, changes = machine.slot(claim), {}
    length = max(whole_number(job, "jobmachineattrshistorylength") or 0, policies.machine_history)
    for key, name in {name.lower(): name for name in listed}.items():
        found = evaluate(slot.lookup(key), slot, job, now=state.now)
        past = [
            job.lookup(f"machineattr{key}{age}")
            for age in range(min(length, MAX_MACHINE_HISTORY) - 1)
        ]
        history = enumerate([found, *past][:length])
        changes.update({f"MachineAttr{name}{age}": item for age, item in history})
    return changes


def record_start(state: State, job: Job, claim: Claim) -> None:
    # A prefetched job may have been held since, and even released. If it was only asked to
    # leave, it runs like any other, so that an exit which comes first still counts.
    stop = job.run and job.run.stop
    if not stop or (job.status == Status.IDLE and not stop.events):
        state.set_status(job, Status.RUNNING)
    state.set(job, **start_attributes(state, job, claim))


def undo_start(state: State, job: Job) -> None:
    if job.status == Status.RUNNING:
        state.set_status(job, Status.IDLE)
    earlier = job.lookup("joblaststartdate")
    state.add(job, **dict.fromkeys(COUNTERS, -1))
    state.set(job, RemoteHost=None, CurrentHosts=0, ShadowBday=None, JobLastStartDate=None)
    state.set(job, JobCurrentStartDate=earlier, JobStartDate=earlier and job.lookup("jobstartdate"))


def ad_at_start(state: State, job: Job, claim: Claim) -> Attributes:
    """Return the ad that a prefetched job will have once it starts."""
    texts, spellings = job.texts(), job.template.spellings
    status = {"JobStatus": Status.RUNNING.value, "LastJobStatus": job.status}
    status["EnteredCurrentStatus"] = int(state.now)
    for name, item in (status | start_attributes(state, job, claim)).items():
        if item is None:
            texts.pop(name, None)
        else:
            texts[spellings.get(name.lower(), name)] = unparse(item)
    return texts


def has_begun(state: State, job: Job, run: Run) -> None:
    """Record the start of a prefetched run, when it gets its slot or sends its first report."""
    if run.is_prefetched and not run.reports:
        record_start(state, job, run.claim)


def note_renewal(state: State, machine: Machine) -> None:
    """Record now and then that a machine's runs are still going."""
    for job in (one.whole for one in machine.runs.values()):
        if (run := job.run) and state.now - run.since - run.renewed_after >= RENEWAL_NOTE_SECONDS:
            run.renewed_after = state.now - run.since
            state.save(job)


def end_time(state: State, job: Job, run: Run, ended: Ended, at: float) -> float:
    """Return until when an ended run had its slot, for all that counts its time."""
    if run.is_prefetched and not ended.exit:  # It never had the slot.
        return run.since
    if not ended.lost:
        return at
    # It did not outlive its lease, however long the manager was away.
    lease, noted = run.lease or state.settings.lease_seconds, job.whole.run or run
    return min(at, noted.since + noted.renewed_after + RENEWAL_NOTE_SECONDS + lease)


def refund(state: State, run: Run, at: float) -> None:
    """Take from the user's usage the time since a run's end, if that is heard of late."""
    has_slot = not (run.is_prefetched or run.gang or run.claim.universe)
    if has_slot and state.now - at > LATE_SECONDS:
        accounts = state.matchmaker.accounts
        account = accounts.named[run.claim.account]
        accounts.change(account, state.now)
        account.refund(run.claim.weight, state.now - at)


def charge(state: State, job: Job, run: Run, ended: Ended, at: float) -> None:
    """Count an ended run for the accounting report."""
    if run.is_prefetched and not ended.exit:  # It never had the slot.
        return
    has_result = ended.exit and not ended.fault
    kept = at if has_result else number(job, "lastckpttime") or 0
    if last_day := state.charges.add(state.matchmaker.accounts.groups, job, run, at, kept):
        last_day.runs += 1


def free_slot(state: State, job: Job, run: Run, at: float) -> None:
    """Free a run's slot, and give it to the next run that was prefetched for it, if any."""
    state.free_claim(job, run)
    if run.is_prefetched or run.gang or run.claim.universe:
        return
    queues = state.machines[run.claim.machine].prefetch_queues
    key = run.claim.partition, run.claim.slot
    if not (queue := queues.get(key)):
        queues.pop(key, None)
        state.prefetch_matches.pop((run.claim.machine, *key), None)
        return
    successor = queue.pop(min(queue))
    assert successor.run
    has_begun(state, successor, successor.run)
    successor.run.is_prefetched, successor.run.since = (
        False,
        min(max(at, successor.run.since), state.now),
    )
    state.attach(successor, successor.run)
    state.save(successor)
