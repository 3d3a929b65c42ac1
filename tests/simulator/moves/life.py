"""What happens in every seed: jobs are submitted, messages arrive, and processes run and end."""

import itertools

from simulator.kinds import Kind
from simulator.world import USERS

from kuntur.model import access_protocol, runs
from kuntur.model.codes import Status
from kuntur.model.parallel import job_count

life = Kind(
    "life",
    jobs=(
        "queue 3",
        "request_cpus = 2\nrequest_memory = 1G\nqueue 2",
        "request_gpus = 1\nqueue 3",
        "concurrency_limits = solver\npriority = $(Process)\nqueue 3",
        'requirements = Machine == "small"\nqueue\nexecutable = /bin/false\nqueue 2',
        "max_materialize = 2\nqueue 4",
        "max_idle = 1\nrequest_cpus = $(n)\nqueue n in 1 3 1 2",
        "queue 8",
    ),
    disturbs=False,
)


def some_run(sim, test=lambda run: run.alive):
    return sim.pick([run for _, run in sim.runs() if test(run)])


def how_many(sim):
    return sim.rng.choice((1, 2, None, None, None))


@life.prepares
def two_machines_join(sim):
    sim.add_machine("small", cpus=2, memory=1024)
    sim.add_machine("large", cpus=4, gpus={"a": {}, "b": {}})


@life.move(20)
def messages_reach_the_manager(sim):
    """Several wires at once, since all that arrives in one turn shares a commit."""
    for wire in sim.manager.wires if sim.manager else ():
        if wire.inward and sim.rng.random() < 0.7:
            wire.deliver(how_many(sim))


@life.move(22)
def messages_reach_peers(sim):
    for peer in sim.peers:
        if peer.connected and peer.wire.outward and sim.rng.random() < 0.7:
            peer.obey(how_many(sim))


@life.move(10)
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
        if not peer.connected and not peer.blocked and sim.rng.random() < 0.8:
            peer.connect()


@life.move(8)
def time_passes(sim):
    sim.tick(sim.rng.choice(sim.ticks))


@life.move(12)
def couriers_work(sim):
    for courier in sim.couriers.values():
        if courier.inbox:
            only = sim.rng.choice(
                (object, object, access_protocol.LogEvent, access_protocol.Publish)
            )
            courier.work(only, how_many(sim))


@life.move(14)
def runs_start_or_stop(sim):
    for worker, run in sim.runs():
        if sim.rng.random() < 0.6:
            worker.advance(run)


@life.move(8)
def job_exits(sim):
    if run := some_run(sim, lambda run: run.alive and not run.paused):
        exit = sim.rng.choice((*[runs.Exit(0)] * 4, runs.Exit(1), runs.Exit(9, by_signal=True)))
        run.worker.end(run, exit=exit, staged=sim.rng.random() < 0.7)


@life.move(3)
def job_works(sim):
    if not (run := some_run(sim, lambda run: run.alive and not run.worker.disowned)):
        return
    if sim.rng.random() < 0.5:
        run.worker.checkpoint(run)
    else:
        run.worker.post(runs.Measured(run.id, runs.Usage(memory_kib=sim.rng.randrange(10**5))))


@life.move(6)
def user_submits(sim):
    kind = sim.rng.choice([kind for kind in sim.kinds.values() if kind.jobs])
    submit(sim, sim.rng.choice(kind.jobs))


def submit(sim, description):
    if len(sim.unfinished()) + 2 * sim.unanswered() >= sim.most_jobs:
        return
    user, point = sim.rng.choice(USERS), sim.rng.choice(sim.points)
    text = f'+Edits = 0\nenvironment = "SECRET={user}"\n{description}'
    read = sim.remembered(
        (user, text), lambda: sim.clusters(user, text, itertools.count(1).__next__, "/")
    )

    def reserved(answer):
        clusters = [one | {"id": id} for id, one in enumerate(read, answer["cluster"])]
        request = point.ask(user, "submit", {"clusters": clusters})
        sim.submissions.append(([one["id"] for one in clusters], request))
        for one in clusters:
            sim.owners |= {f"{one['id']}.{proc}": user for proc in range(job_count(one["blocks"]))}

    point.ask(user, "reserve", {"count": len(read)}, reserved)


@life.calms
def all_goes_well(sim):
    for worker in sim.workers.values():
        worker.on = not worker.asleep
    for worker, run in sim.runs():
        if run.alive and not run.paused:
            worker.end(run, exit=runs.Exit(0), staged=True)
    for cluster in sim.state.clusters.values():
        jobs = list(cluster.jobs.values())
        held = any(job.status == Status.HELD for job in jobs)
        paused = any(job.run and job.run.paused for job in jobs)
        for action in ["release"] * held + ["continue"] * paused:
            select = {"ids": [str(cluster.id)]}
            sim.ask(cluster.owner, "act", {"action": action, "select": select})
