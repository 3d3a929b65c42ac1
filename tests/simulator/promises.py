"""What must hold in every seed. What concerns one subject stands beside its moves."""

from collections import Counter

import msgspec
from simulator.kinds import (
    ALWAYS,
    AT_A_PUBLICATION,
    AT_A_START,
    AT_AN_EVENT,
    AT_THE_END,
    SOMETIMES,
    promise,
    rule,
)

from kuntur.classad import load
from kuntur.manager.engine.loading import ENTRIES
from kuntur.model.codes import Event, Status
from kuntur.scheduler.core import Scheduler
from kuntur.scheduler.explain import by_status
from kuntur.scheduler.explain.slot_verdicts import survey
from kuntur.scheduler.fairshare.groups import Tally

SOLVER_LIMIT = 2
EXCUSES = (
    "MAX_JOBS_",
    "store",
    "disk",
    "run after",
    "runs after",
)  # For which a submit may be refused.

# Each state of a job as its log tells it, the events that may come next, and where they lead.
GRAMMAR = {
    "unknown": {Event.SUBMIT: "idle"},
    "idle": {
        Event.EXECUTE: "running",
        Event.EVICTED: "idle",  # Before it began.
        Event.HELD: "held",
        Event.RELEASED: "idle",  # It was submitted on hold.
        Event.TERMINATED: "ended",  # It is a noop_job, or its results were delivered at last.
        Event.ABORTED: "ended",
    },
    "running": {
        Event.IMAGE_SIZE: "running",
        Event.SUSPENDED: "suspended",
        Event.EVICTED: "idle",
        Event.TERMINATED: "ended",
        Event.HELD: "held",  # Its results could not be delivered.
        Event.ABORTED: "ended",  # By force.
    },
    "suspended": {
        Event.IMAGE_SIZE: "suspended",
        Event.UNSUSPENDED: "running",
        Event.EVICTED: "idle",
        Event.HELD: "held",
        Event.ABORTED: "ended",
    },
    "held": {Event.RELEASED: "idle", Event.ABORTED: "ended"},
    "ended": {},
}
# These change no state, and may come at any time while a job is idle or has a run.
ASIDES = {
    *(Event.GENERIC, Event.FILE_TRANSFER, Event.NODE_EXECUTE, Event.NODE_TERMINATED),
    *(Event.GRID_SUBMIT, Event.GRID_RESOURCE_DOWN, Event.GRID_RESOURCE_UP),
}
OF_A_PROCESS = {Event.IMAGE_SIZE, Event.SUSPENDED, Event.UNSUSPENDED}


def queued(state):
    return [job for cluster in state.clusters.values() for job in cluster.jobs.values()]


def explanation(state, job):
    return by_status.explain(state, job, list(survey(state, job)) if job.autocluster else [])


@promise(1, SOMETIMES)
def a_submit_is_all_or_nothing_and_lasts(sim):
    stored = {id for (id,) in sim.manager.store._read("SELECT id FROM clusters")}
    for ids, request in sim.submissions:
        found = {id in stored for id in ids}
        assert found == {True} if request.status == 200 else len(found) == 1, f"clusters {ids}"
        assert request.status != 400 or any(word in request.answer["cause"] for word in EXCUSES), (
            request.answer["cause"]
        )


@promise(1, SOMETIMES)
def a_restart_would_lose_nothing(sim):
    if sim.manager.engine.step_is_due:
        return  # After a failed commit, the next one waits a moment.
    state = sim.state
    snapshot = sim.manager.store.load()
    stored = Scheduler(state.settings, snapshot, state.now).state
    assert not snapshot.damage, snapshot.damage
    for kind, _, text in snapshot.entries:  # Or the manager would take it for damaged.
        msgspec.json.decode(text, type=ENTRIES[kind])

    def view(state):
        records = {id: cluster.record for id, cluster in state.clusters.items()}
        return records | {repr(job): (job.texts(), job.run) for job in queued(state)}

    ours, theirs = view(state), view(stored)
    assert ours == theirs, [key for key in ours | theirs if ours.get(key) != theirs.get(key)]
    assert stored.counters == state.counters
    for owner, pending in state.outbox.pending.items():
        assert pending.items() <= stored.outbox.pending[owner].items(), f"the errands of {owner}"
    for name, account in state.matchmaker.accounts.named.items() if not sim.has_jumped else ():
        kept = stored.matchmaker.accounts.get(name, state.now).priority(state.now)
        assert abs(kept / account.priority(state.now) - 1) < 1e-3, f"the priority of {name}"


@promise(2, AT_A_START)
def a_job_has_one_run_at_a_time(sim, run):
    own = [one for one in sim.alive() if one.job == run.job]
    where = f"{run.job} is on {[one.worker.name for one in own]}"
    assert len({one.attempt for one in own}) <= 1, where
    assert len({one.node for one in own}) == len(own), where


@promise(2, AT_A_START)
def a_run_begins_once(sim, run):
    assert [one.id for one in sim.started].count(run.id) == 1, run.job


@promise(3, ALWAYS)
def a_run_within_its_lease_is_left_alone(sim):
    disturbed = [job for job in sim.disturbed if not sim.is_forced(job)]
    assert not disturbed, disturbed


@promise(3, AT_THE_END)
def restarts_broken_links_and_wrong_clocks_alone_rerun_nothing(sim):
    if not any(kind.disturbs for kind in sim.kinds.values()):
        for job, own in sim.runs_of.items():
            assert len({run.attempt for run in own}) <= 1, f"{job}: {sim.story(job)}"


@promise(4, AT_A_PUBLICATION)
def a_stale_run_replaces_nothing(sim, job, id):
    own = sim.runs_of[job]
    [attempt] = [run.attempt for run in own if run.id == id]
    assert attempt == max(run.attempt for run in own), job


@promise(4, AT_A_START)
def a_run_finds_its_checkpoint(sim, run):
    if (name := run.ad.get("KunturCheckpoint")) and not run.worker.disowned:
        is_kept = load(name) in run.courier.checkpoints.get(run.job, ())
        assert is_kept or sim.is_forced(run.job), run.job


@promise(5, AT_AN_EVENT)
def each_event_is_logged_once_and_in_order(sim, job, event):
    code, told = Event(event.code), sim.told.get(job, "unknown")
    if code == Event.JOB_AD_INFORMATION:
        before = sim.events[job][-2].code
        assert event.details["Attributes"]["TriggerEventTypeNumber"] == str(before), job
    elif code in OF_A_PROCESS and told in ("idle", "running") and sim.runs_of[job][-1].node:
        return  # One node's, while others may have yet to begin, or have ended.
    elif code not in ASIDES or told in ("unknown", "ended"):
        assert code in GRAMMAR[told], f"{job} was {told}: {sim.story(job)}"
        sim.told[job] = GRAMMAR[told][code]


@promise(5, AT_AN_EVENT)
def a_job_that_is_logged_as_ended_has_its_outputs_and_has_left(sim, job, event):
    if event.code == Event.TERMINATED:
        own = sim.runs_of[job]
        last = [run for run in own if run.attempt == own[-1].attempt]
        assert not any(run.id in run.courier.staged for run in last), f"{job} has no outputs"
    if event.code in (Event.TERMINATED, Event.ABORTED) and sim.manager:
        stored = sim.stored_job(job)
        status = Status.COMPLETED if event.code == Event.TERMINATED else Status.REMOVED
        stays = stored.lookup("leavejobinqueue") not in (None, False)
        assert stays or stored.status == status, f"the log and the store differ about {job}"
        assert stays or not stored.in_queue, f"{job} is in the queue"


@promise(8, AT_AN_EVENT)
def each_hold_and_rerun_has_its_reason_in_the_log(sim, job, event):
    if event.code in (Event.EVICTED, Event.HELD):
        assert event.details.get("Reason") or event.details.get("HoldReason"), sim.story(job)


@promise(8, SOMETIMES)
def every_job_can_be_explained(sim):
    state, jobs = sim.state, queued(sim.state)
    assert all(job.lookup("holdreason") for job in jobs if job.status == Status.HELD)
    for job in sim.rng.sample(jobs, min(len(jobs), 5)):
        why = explanation(state, job)
        assert why["fix"] and (why["lines"][1:] or why["cause"] == "running"), why


@rule(AT_A_START)
def no_machine_is_overcommitted(sim, run):
    worker = run.worker
    slots = [run.slot for run in worker.runs.values() if run.alive and "SlotID" in run.slot]
    # Backfill runs overlap with primary ones until they are evicted.
    slots = [slot for slot in slots if slot.get("BackfillSlot") == run.slot.get("BackfillSlot")]
    for kind, total in worker.resources.items():
        assert sum(slot[kind] for slot in slots) <= total, f"{kind} of {worker.name}"
    gpus = [id for slot in slots for id in slot.get("AssignedGPUs", "").split(",") if id]
    assert len(set(gpus)) == len(gpus) == sum(slot["GPUs"] for slot in slots), worker.name
    assert len({slot["Name"] for slot in slots}) == len(slots), worker.name


@rule(AT_A_START)
def no_concurrency_limit_is_passed(sim, run):
    limits = [one.ad.get("ConcurrencyLimits") for one in sim.alive() if not sim.is_forced(one.job)]
    assert limits.count('"solver"') + 2 * limits.count('"solver:2"') <= SOLVER_LIMIT


@rule(ALWAYS)
def kept_counts_are_right(sim):
    if sim.rng.random() < 0.7:
        return  # What is wrong stays wrong.
    state = sim.state
    jobs = queued(state)
    for cluster in state.clusters.values():
        assert +cluster.counts == Counter(job.status for job in cluster.jobs.values())
        assert len(cluster.jobs) <= (cluster.max_jobs or cluster.total)
    busy = [job for job in jobs if job.run]
    busy += [node for job in busy for node in state.nodes(job.run)]
    assert state.runs == {job.run.id: job for job in busy}
    placed = [job.run for job in busy if not (job.run.result or job.run.gang)]
    claims = [run.claim for run in placed if not run.is_prefetched]
    for name, machine in state.machines.items():
        here = [claim for claim in claims if claim.machine == name]
        assert machine.runs.keys() == {run.id for run in placed if run.claim.machine == name}
        for one in machine.partitions.values():
            inside = [c for c in here if c.partition == one.number and not c.universe]
            for kind, total in one.whole.amounts.items():
                left = total - sum(c.amounts[kind] for c in inside)
                if one.is_backfill:  # It has the whole machine.
                    left = max(0, total - sum(c.amounts[kind] for c in here if not c.universe))
                assert one.free.amounts[kind] == left
    solvers = sum(claim.limits.get("solver", 0) for claim in claims)
    assert state.matchmaker.limits.limits.get("solver", Tally()).in_use == solvers
    sizes = {group: group.size for group in state.matchmaker.autoclusters.values()}
    assert sizes == Counter(job.autocluster for job in jobs if job.autocluster)


@rule(AT_THE_END)
def every_job_ends(sim):
    for job in queued(sim.state):
        raise AssertionError(f"{sim.story(repr(job))}: {explanation(sim.state, job)['lines']}")
    assert not sim.state.clusters and not sim.unanswered()


@promise(5, AT_THE_END)
def history_and_the_log_agree(sim):
    assert sim.history.keys() == {job for job in sim.events if not job.endswith("-1")}
    assert not sim.unfinished(), sim.unfinished()
    for job, ad in sim.history.items():
        codes = Counter(event.code for event in sim.events[job])
        assert codes[Event.EXECUTE] == ad["NumJobStarts"], f"{job}: {sim.story(job)}"
        assert codes[Event.HELD] == ad.get("NumHolds", 0), f"{job}: {sim.story(job)}"


@promise(1, AT_THE_END)
def every_job_that_was_acknowledged_is_in_history(sim):
    """But for those that were never made, since the rest of their cluster was removed."""
    ids = {id for ids, request in sim.submissions if request.status == 200 for id in ids}
    for job in sorted(sim.owners.keys() - sim.history.keys()):
        if (id := int(job.partition(".")[0])) in ids:
            assert sim.manager.store.cluster(id)[0].closed, job
            assert not sim.kinds.keys().isdisjoint(("users", "batches", "bulk")), job


@promise(7, AT_THE_END)
def nothing_is_left_behind(sim):
    """But for what a run that was forced out sends after its job has gone."""
    assert not sim.runs(), [run.job for _, run in sim.runs()]
    state = sim.state
    assert not (state.runs or state.publishing or state.matchmaker.autoclusters)
    assert not any(state.outbox.pending.values())
    for courier in sim.couriers.values():
        jobs = [*courier.staged.values(), *courier.checkpoints]
        assert not [job for job in jobs if not sim.is_forced(job)], jobs


@rule(AT_THE_END)
def an_idle_manager_writes_nothing(sim):
    if "desktops" not in sim.kinds:  # Those go on sleeping and waking.
        sim.wait(20)
        before = sim.manager.store.writes
        sim.wait(80)
        assert sim.manager.store.writes == before
