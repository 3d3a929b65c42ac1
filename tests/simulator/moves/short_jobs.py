"""Jobs so short that their slots are sent the next ones ahead of time."""

from simulator.kinds import Kind
from simulator.moves.life import submit

from kuntur.model import runs

short = Kind(
    "short jobs", jobs=("queue 16", "concurrency_limits = solver\nqueue 8"), disturbs=False
)


@short.prepares
def time_is_slow_and_the_queue_long(sim):
    sim.most_jobs, sim.ticks = 24, (0.001, 0.01, 0.01, 0.02, 0.05, 0.1, 2)
    submit(sim, short.jobs[0])


@short.move(8)
def short_jobs_succeed(sim):
    for worker, run in sim.runs():
        if run.alive and not run.paused and sim.rng.random() < 0.5:
            worker.end(run, exit=runs.Exit(0), staged=sim.rng.random() < 0.3, prefetch_limit=3)
