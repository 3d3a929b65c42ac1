"""All that can happen in a simulation. To add something, add a function with its weight.

A move that does not apply at the moment does nothing.
"""

from simulator.manager import KilledError
from simulator.world import USERS

from kuntur.model import errands, runs
from kuntur.model.codes import MEMORY_EXCEEDED, Hold
from kuntur.store.database import StoreError

MOVES = {"life": {}, "users": {}, "restarts": {}, "network": {}, "losses": {}}

# Every job can run on some machine, and ends if it is released whenever it is held.
JOBS = (
    "queue 3",
    "request_cpus = 2\nrequest_memory = 1G\nqueue 2",
    "request_gpus = 1\nqueue 3",
    "concurrency_limits = solver\npriority = $(Process)\nqueue 3",
    'requirements = Machine == "small"\nqueue\nexecutable = /bin/false\nqueue 2',
    "max_materialize = 2\nqueue 5",
    "max_idle = 1\nrequest_cpus = $(n)\nqueue n in 1 3 1 2",
)
JOBS_WITH_POLICIES = (
    "hold = true\nqueue 2",
    "max_retries = 2\nqueue 2",
    "on_exit_hold = ExitCode =!= 0\nperiodic_release = true\nqueue 2",
    "allowed_job_duration = 20\nqueue",
    "periodic_remove = time() - QDate > 40\nqueue 2",
    "periodic_vacate = NumJobStarts == 1\nqueue",
    "retry_request_memory = 256, 512\nqueue 2",
    "deferral_time = QDate + 15\ndeferral_window = 1000000\nqueue",
    "noop_job = ProcId == 1\nqueue 2",
    "leave_in_queue = time() - EnteredCurrentStatus < 15\nqueue",
)
ACTIONS = ("hold", "hold", "release", "release", "release", "remove", "forcex")
ACTIONS += ("vacate", "vacate_fast", "suspend", "continue", "continue")
MAX_JOBS = 25


def move(kind, weight):
    def register(function):
        MOVES[kind][function] = weight
        return function

    return register


def some_run(sim, test=lambda run: run.alive):
    return sim.pick([(worker, run) for worker, run in sim.runs() if test(run)]) or (None, None)


def some_wire(sim):
    return sim.pick(sim.manager.wires if sim.manager else [])


def some_peer(sim):
    return sim.pick([peer for peer in sim.peers if peer.connected])


def how_many(sim):
    return sim.rng.choice((1, 2, None, None))


@move("life", 30)
def message_reaches_manager(sim):
    """Several wires at once, since all that arrives in one turn shares a commit."""
    for wire in sim.manager.wires if sim.manager else ():
        if sim.rng.random() < 0.6:
            wire.deliver(how_many(sim))


@move("life", 30)
def message_reaches_peer(sim):
    for peer in sim.peers:
        if peer.connected and sim.rng.random() < 0.6:
            peer.obey(how_many(sim))


@move("life", 8)
def things_come_back(sim):
    if not sim.manager:
        sim.start_manager()
    for wire in sim.manager.wires[:]:
        if (wire.closing or not wire.open) and sim.rng.random() < 0.5:
            wire.hang_up()
            sim.manager.wires.remove(wire)
    for worker in sim.workers.values():
        worker.on = worker.on or (not worker.asleep and sim.rng.random() < 0.2)
    for peer in sim.peers:
        if not peer.connected and sim.rng.random() < 0.8:
            peer.connect()


@move("life", 10)
def time_passes(sim):
    sim.tick(sim.rng.choice((0.01, 0.01, 0.5, 1, 2)))


@move("life", 15)
def courier_works(sim):
    for courier in sim.couriers.values():
        courier.work(sim.rng.choice((object, errands.LogEvent, errands.Publish)), how_many(sim))


@move("life", 15)
def runs_start_or_stop(sim):
    for worker, run in sim.runs():
        if sim.rng.random() < 0.5:
            worker.advance(run)


@move("life", 6)
def job_exits(sim):
    worker, run = some_run(sim, lambda run: run.alive and not run.paused)
    if run:
        worker.end(run, exit=runs.Exit(sim.rng.choice((0, 0, 1))), staged=sim.rng.random() < 0.7)


@move("life", 3)
def job_works(sim):
    worker, run = some_run(sim)
    if run and sim.rng.random() < 0.5:
        worker.checkpoint(run)
    elif run:
        worker.post(runs.Measured(run.id, runs.Usage(memory_kib=sim.rng.randrange(10**5))))


@move("life", 4)
def user_submits(sim, description=None):
    user, ids = sim.rng.choice(USERS), []
    choices = JOBS + JOBS_WITH_POLICIES if "users" in sim.kinds else JOBS
    description = description or sim.rng.choice(choices)

    def reserved(answer):
        ids.append(answer["cluster"])
        if len(ids) <= description.count("executable"):
            sim.access.ask(user, "reserve", {}, reserved)
            return
        clusters = sim.clusters(user, f"+Edits = 0\n{description}", iter(ids).__next__)
        sim.submissions.append((user, ids, sim.access.ask(user, "submit", {"clusters": clusters})))
        for cluster in clusters:
            count = sum(block["count"] for block in cluster["blocks"])
            sim.owners |= {f"{cluster['id']}.{proc}": user for proc in range(count)}

    if len(sim.unfinished()) + 3 * len(sim.access.unanswered) < MAX_JOBS:
        sim.access.ask(user, "reserve", {}, reserved)


@move("users", 7)
def user_acts(sim):
    if job := sim.pick(sim.unfinished()):
        action = sim.rng.choice(ACTIONS)
        cluster = job.partition(".")[0]
        if action == "forcex":
            sim.forced.add(cluster)
        select = {"ids": [sim.rng.choice((job, job, cluster))]}
        sim.access.ask(sim.owners[job], "act", {"action": action, "select": select})


@move("users", 3)
def user_edits(sim):
    """An increment, which shows both an edit that is lost and one that is applied twice."""
    if job := sim.pick(sim.unfinished()):
        attributes = {"Edits": "Edits + 1", "JobPrio": str(sim.rng.randrange(3))}
        edit = {"action": "edit", "select": {"ids": [job]}, "attributes": attributes}
        request = sim.access.ask(sim.owners[job], "act", edit | {"evaluate": True})
        sim.edits.setdefault(job, []).append(request)


@move("users", 1)
def job_uses_too_much(sim):
    worker, run = some_run(sim)
    if run:
        fault = runs.Fault(Hold.OUT_OF_RESOURCES.value, MEMORY_EXCEEDED, "It used too much memory")
        worker.end(run, fault=fault, staged=True)


@move("users", 1)
def disk_fills_or_empties(sim):
    sim.couriers[sim.rng.choice(USERS)].disk_full = sim.rng.random() < 0.3


@move("restarts", 0.3)
def manager_is_killed(sim):
    sim.kill_manager()


@move("restarts", 1)
def commit_goes_wrong(sim):
    if sim.manager:
        error = sim.rng.choice((KilledError, KilledError, StoreError))
        sim.manager.store.fate = error, sim.rng.random() < 0.5


@move("restarts", 1)
def agent_or_access_point_restarts(sim):
    if peer := some_peer(sim):
        peer.wire.hang_up()


@move("restarts", 0.5)
def courier_restarts(sim):
    sim.couriers[sim.rng.choice(USERS)].restart()


@move("network", 1)
def link_breaks_unnoticed(sim):
    if peer := some_peer(sim):
        peer.wire.cut()


@move("network", 2)
def message_comes_twice(sim):
    wire = some_wire(sim)
    if wire and (messages := sim.rng.choice((wire.inward, wire.outward))):
        index = sim.rng.randrange(len(messages))
        messages.insert(index, messages[index])


@move("network", 2)
def peer_says_it_all_again(sim):
    sim.access.repeat_requests()
    sim.rng.choice(list(sim.workers.values())).repeat_reports()


@move("losses", 0.4)
def machine_loses_power(sim):
    sim.rng.choice(list(sim.workers.values())).lose_power()


@move("losses", 0.7)
def runner_dies(sim):
    sim.rng.choice(list(sim.workers.values())).lose_runner()


@move("losses", 0.5)
def long_silence(sim):
    sim.tick(sim.rng.choice((20, 45, 100)))


@move("losses", 0.4)
def lease_is_reconfigured(sim):
    sim.set_lease(sim.rng.choice((25, 60, 200)))
