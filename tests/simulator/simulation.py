"""One seed's worth of moves, with the promises checked after each, and then a calm until the end.

python -m simulator.simulation FIRST_SEED [COUNT]     (with tests/ on PYTHONPATH)
"""

import sys
import tempfile
from pathlib import Path
from random import Random

from simulator import machine_moves, promises, sharing_moves
from simulator.desktops import Desktop
from simulator.moves import MOVES
from simulator.world import USERS, World

from kuntur.model.runs import Exit
from kuntur.scheduler.jobs import Cluster

STEPS = 1000
FULL_CHECK_EVERY = 50
MAX_CALM_ROUNDS = 200
FOREVER = 10**6


class Simulation(World):
    SOLVER_LIMIT = 2

    def __init__(self, folder, seed):
        self.rng = Random(seed)
        # Each seed leaves out some kinds of move, since one kind can hide what another does.
        self.kinds = {kind for kind in MOVES if kind == "life" or self.rng.random() < 0.7}
        self.moves = {
            move: n for kind in MOVES if kind in self.kinds for move, n in MOVES[kind].items()
        }
        self.owners = {}  # Of each job that was ever asked for.
        self.submissions = []
        self.edits = {}
        self.forced = set()  # Clusters on which somebody tried condor_rm -forcex.
        self.told = {}  # Each job's state, as its log tells it.
        super().__init__(folder)
        self.set_lease(60 if "losses" in self.kinds else FOREVER)
        self.add_machine("small", cpus=2, memory=1024)
        self.add_machine("large", cpus=4, gpus={"a": {}, "b": {}})
        if "sharing" in self.kinds:
            sharing_moves.prepare(self)
        if "machines" in self.kinds:
            Desktop(self, "NUM_CPUS = 0", "hub")
            Desktop(self, machine_moves.DESK, "desk")

    def set_lease(self, seconds):
        self.configure(
            f"SOLVER_LIMIT = {self.SOLVER_LIMIT}\nJOB_DEFAULT_LEASE_DURATION = {seconds}\n"
            "FULL_HOSTNAME = hub\nSTART_LOCAL_UNIVERSE = TotalLocalJobsRunning < 2\n"
            f"BAD_MACHINE_REST = {5 * ('machines' in self.kinds)}\n"
            + (sharing_moves.SETTINGS if "sharing" in self.kinds else "")
        )

    def start_manager(self):
        super().start_manager()
        if self.rng.random() < 0.5:
            self.manager.engine.slice_seconds = -1  # A commit between any two jobs of a request.

    def pick(self, items):
        return self.rng.choice(items) if items else None

    def unfinished(self):
        return [job for job in self.owners if self.told.get(job) not in (None, "ended")]

    def log(self, job, event):
        super().log(job, event)
        if event.proc >= 0:
            promises.check_event(self, job, event)

    def publish(self, job, run):
        promises.check_publication(self, job, run)

    def stored_clusters(self):
        return {id for (id,) in self.manager.store._read("SELECT id FROM clusters")}

    def stored_job(self, job):
        """From history, or else from the queue, which is checked against the store elsewhere."""
        id, proc = map(int, job.split("."))
        for _, record in self.manager.store.history(None, [id], 100):
            if record.proc == proc:
                return Cluster(*self.manager.store.cluster(id)).restore(record)
        return self.state.find(id, proc)

    def check(self, which):
        for promise in which:
            promise(self)

    def storm(self, steps):
        moves, weights = list(self.moves), list(self.moves.values())
        for step in range(steps):
            self.rng.choices(moves, weights)[0](self)
            self.turn()
            self.check(promises.ALWAYS)
            if self.manager and step % FULL_CHECK_EVERY == 0:
                self.check(promises.SOMETIMES)

    def calm(self):
        """No more faults. Users release what is held, and every process soon ends well."""
        if not self.manager:
            self.start_manager()
        self.manager.store.fate = None
        for worker in self.workers.values():
            worker.on = not worker.asleep
        for courier in self.couriers.values():
            courier.disk_full = False
        for _ in range(MAX_CALM_ROUNDS):
            self.wait(2)
            if not self.state.clusters and not self.access.unanswered:
                break
            if "machines" in self.kinds:
                machine_moves.calm(self)
            for user in USERS:
                for action in ("release", "continue"):
                    self.access.ask(user, "act", {"action": action, "select": {"mine": True}})
            self.check(promises.ALWAYS)
            for worker, run in self.runs():
                if run.alive and not run.paused:
                    worker.end(run, exit=Exit(0), staged=True)


def simulate(folder, seed, steps=STEPS):
    sim = Simulation(folder, seed)
    try:
        sim.storm(steps)
        sim.calm()
        sim.check([*promises.ALWAYS, *promises.SOMETIMES, *promises.AT_THE_END])
    except Exception as error:
        error.add_note(f"Replay with: PYTHONPATH=tests python -m simulator.simulation {seed}")
        raise
    finally:
        sim.kill_manager()
    return sim


if __name__ == "__main__":
    first, count, *_ = *map(int, sys.argv[1:]), 1
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            sim = simulate(Path(folder), seed)
            print(
                f"seed {seed}: {len(sim.told)} jobs, {len(sim.started)} runs, {sorted(sim.kinds)}"
            )
