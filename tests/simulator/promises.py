"""What must hold after every move, and at the end. To add a promise, add a function."""

from collections import Counter

from kuntur.model.codes import Event, Status
from kuntur.scheduler.core import Scheduler
from kuntur.scheduler.groups import Tally

ALWAYS, SOMETIMES, AT_THE_END = [], [], []  # SOMETIMES is for those that read the whole store.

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


def promise(when):
    return lambda function: when.append(function) or function


def queued(state):
    return [job for cluster in state.clusters.values() for job in cluster.jobs.values()]


def check_event(sim, job, event):
    """Promises 5 and 8, at the moment when an event reaches the log."""
    code, told = Event(event.code), sim.told.get(job, "unknown")
    assert code in GRAMMAR[told], f"{job} was {told}: {sim.story(job)}"
    sim.told[job] = GRAMMAR[told][code]
    if code in (Event.EVICTED, Event.HELD):
        assert event.details.get("Reason") or event.details["HoldReason"], f"{job} has no reason"
    if code == Event.TERMINATED:
        last = [run for run in sim.started if run.job == job][-1:]
        assert not any(run.id in sim.couriers[run.owner].staged for run in last), "no outputs"
    if sim.told[job] == "ended" and sim.manager and not job.endswith("-1"):
        stored = sim.stored_job(job)
        status = Status.COMPLETED if code == Event.TERMINATED else Status.REMOVED
        stays = stored.lookup("leavejobinqueue") not in (None, False)
        assert stays or stored.status == status, f"the log and the store differ about {job}"
        assert stays or not stored.in_queue, f"{job} has ended, and is in the queue"


@promise(ALWAYS)
def a_job_has_one_process_at_a_time(sim):
    jobs = Counter(run.job for _, run in sim.runs() if run.alive)
    assert not [job for job, count in jobs.items() if count > 1]


@promise(ALWAYS)
def a_run_begins_once(sim):
    assert len({run.id for run in sim.started}) == len(sim.started)


@promise(ALWAYS)
def a_run_within_its_lease_is_left_alone(sim):
    assert not [job for job in sim.disturbed if job.partition(".")[0] not in sim.forced]


def check_publication(sim, job, id):
    """Promise 4, at the moment when a run's outputs are put in place."""
    assert id == max(run.id for run in sim.started if run.job == job), f"a stale run of {job}"


@promise(ALWAYS)
def no_machine_is_overcommitted(sim):
    for worker in sim.workers.values():
        slots = [run.slot for run in worker.runs.values() if run.alive and "SlotID" in run.slot]
        for kind, total in worker.resources.items():
            assert sum(slot[kind] for slot in slots) <= total, f"{kind} of {worker.name}"
        gpus = [id for slot in slots for id in slot.get("AssignedGPUs", "").split(",") if id]
        assert len(set(gpus)) == len(gpus) == sum(slot["GPUs"] for slot in slots)
        assert len({slot["Name"] for slot in slots}) == len(slots)


@promise(ALWAYS)
def no_concurrency_limit_is_passed(sim):
    alive = [run for _, run in sim.runs() if run.alive]
    users = [run for run in alive if run.job.partition(".")[0] not in sim.forced]
    assert sum("ConcurrencyLimits" in run.ad for run in users) <= sim.SOLVER_LIMIT


@promise(ALWAYS)
def kept_counts_are_right(sim):
    if not sim.manager:
        return
    state = sim.state
    jobs = queued(state)
    for cluster in state.clusters.values():
        assert +cluster.counts == Counter(job.status for job in cluster.jobs.values())
        assert len(cluster.jobs) <= (cluster.max_jobs or cluster.total)
    assert state.runs == {job.run.id: job for job in jobs if job.run}
    claims = [job.run.claim for job in jobs if job.run and not job.run.result]
    for name, machine in state.machines.items():
        here = [claim for claim in claims if claim.machine == name]
        assert len(machine.runs) == len(here)
        for one in machine.partitions.values():
            inside = [c for c in here if c.partition == one.number and not c.universe]
            for kind, total in one.whole.amounts.items():
                assert one.free.amounts[kind] == total - sum(c.amounts[kind] for c in inside)
    solvers = sum(claim.limits.get("solver", 0) for claim in claims)
    assert state.matchmaker.allowances.limits.get("solver", Tally()).in_use == solvers
    sizes = {group: group.size for group in state.matchmaker.classes.values()}
    assert sizes == Counter(job.place for job in jobs if job.place)


@promise(SOMETIMES)
def memory_and_the_store_agree(sim):
    """So a restart at this moment would lose nothing."""
    if sim.manager.engine.step_is_due:
        return  # After a failed commit, the next one waits a moment.
    state = sim.state
    stored = Scheduler(state.site, sim.manager.store.load(), sim.now).state

    def view(state):
        records = {id: cluster.record for id, cluster in state.clusters.items()}
        return records, {repr(job): (job.texts(), job.run) for job in queued(state)}

    assert view(stored) == view(state)
    assert stored.counters == state.counters
    for owner, pending in state.outbox.pending.items():
        assert pending.items() <= stored.outbox.pending[owner].items()


@promise(SOMETIMES)
def a_submit_is_all_or_nothing_and_lasts(sim):
    stored = sim.stored_clusters()
    for _, ids, request in sim.submissions:
        found = {id in stored for id in ids}
        assert found == {True} if request.status == 200 else len(found) == 1
        assert (
            request.status != 400
            or "store" in request.answer["cause"]
            or "disk" in request.answer["cause"]
        )


@promise(SOMETIMES)
def an_edit_lasts_and_applies_once(sim):
    if sim.manager.engine.step_is_due:
        return  # A job may have left the queue, and not yet be in history.
    for job, requests in sim.edits.items():
        done = sum(request.answer["done"] for request in requests if request.status == 200)
        unsure = sum(request.status != 200 for request in requests)
        stored = sim.stored_job(job)
        assert done <= (stored.lookup("edits") if stored else 0) <= done + unsure, job


@promise(ALWAYS)
def a_held_job_has_a_reason(sim):
    for job in queued(sim.state) if sim.manager else ():
        assert (job.status == Status.HELD) <= bool(job.lookup("holdreason")), job


@promise(AT_THE_END)
def every_job_has_ended_and_its_log_tells_it_all(sim):
    assert sim.queue() == {}
    history = {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in sim.ads("history")}
    assert history.keys() == {job for job in sim.events if not job.endswith("-1")}
    assert set(sim.told.values()) <= {"ended"}
    for job, ad in history.items():
        codes = Counter(event.code for event in sim.events[job])
        assert codes[Event.EXECUTE] == ad["NumJobStarts"], job
        assert codes[Event.HELD] == ad.get("NumHolds", 0), job
    if "users" not in sim.kinds:
        stored = sim.stored_clusters()
        assert history.keys() == {job for job in sim.owners if int(job.split(".")[0]) in stored}


@promise(AT_THE_END)
def restarts_and_broken_links_alone_rerun_nothing(sim):
    if sim.kinds.isdisjoint({"sharing", "users", "losses", "machines"}):
        assert set(Counter(run.job for run in sim.started).values()) <= {1}


@promise(AT_THE_END)
def nothing_is_left_behind(sim):
    """But for what a run that was forced out sends after its job has gone."""
    assert not sim.runs()
    assert not sim.access.unanswered
    state = sim.state
    assert not (state.clusters or state.runs or state.publishing or state.matchmaker.classes)
    assert not any(state.outbox.pending.values())
    for courier in sim.couriers.values():
        jobs = [*courier.staged.values(), *courier.checkpoints]
        assert not [job for job in jobs if job.partition(".")[0] not in sim.forced]


@promise(AT_THE_END)
def an_idle_manager_writes_nothing(sim):
    sim.wait(60)
    before = sim.manager.store.writes
    sim.wait(300)
    assert sim.manager.store.writes == before
