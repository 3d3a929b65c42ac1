"""One seed's worth of moves, with the promises checked after each, and then a calm to the end."""

import contextlib
import hashlib
import itertools
import re
import secrets
import time
from collections import defaultdict
from functools import cached_property
from random import Random
from unittest.mock import patch

from simulator import kinds, moves
from simulator.grid import Service
from simulator.kinds import KINDS, BrokenPromiseError
from simulator.manager import KilledError
from simulator.world import START, World

from kuntur.scheduler.jobs.job import Cluster
from kuntur.store.database import StoreError

LENGTHS = (200, 250, 300, 300, 400, 500, 1000)  # In moves.
FULL_CHECK_CHANCE = 0.02
MAX_CALM_ROUNDS = 200
MOMENT = 0.002
FOREVER = 10**7
SETTINGS = "FULL_HOSTNAME = hub\nSOLVER_LIMIT = 2\nBAD_MACHINE_REST = 0\n"
LOG = "/log"
BULK = re.compile(r"(ad|slot|details|job)=\{[^}]*\}|Usage\([^)]*\)")  # Left out of a story.
COLUMNS = [  # All that the promises read of history.
    *("ClusterId", "ProcId", "Owner", "NumJobStarts", "NumHolds", "JobSetName", "Meddled"),
    *("JobMaterializeLimit", "JobMaterializeMaxIdle", "JobNotification", "DAGManNodesLog"),
]

assert moves.ALL_ARE_DECLARED


class Simulation(World):
    """With `crash`, a commit's number and whether it lands, the manager is killed there too."""

    narrates = False
    _remembered = {}  # noqa: RUF012

    def __init__(self, folder, seed, crash=None):
        self.seed, self.crash = seed, crash
        self.rng = rng = Random(seed)
        share = rng.choice((0.3, 0.5, 0.7))
        self.kinds = {n: one for n, one in KINDS.items() if n == "life" or rng.random() < share}
        self.length = rng.choice(LENGTHS)
        self.settings = {name: rng.choice(kind.settings) for name, kind in self.kinds.items()}
        self.lease = 60 if "losses" in self.kinds else FOREVER
        self.most_jobs, self.ticks = 14, (0.01, 0.01, 0.5, 1, 2, 5)
        self.trace = hashlib.sha256()  # Of every message, so that two runs can be compared.
        self.heard = set()  # The types of those.
        self.commits = self.moved = 0
        self.doing = "the start"
        self.owners = {}  # Of each job that was ever asked for.
        self.submissions = []
        self.edits = defaultdict(list)
        self.forced = set()  # Clusters on which somebody tried condor_rm -forcex.
        self.told = {}  # Each job's state, as its log tells it.
        self.runs_of = defaultdict(list)  # As `started`, by job.
        self.other_log = defaultdict(list)
        self.service = Service()
        self.store_is_full_until = 0
        self.has_jumped = False  # The manager's clock.
        self.is_calm, self.calm_since = False, None
        self.folder, self.now, self.skew, self.manager = folder, START, 0, None

    def live(self, length=None):
        try:
            with self._own_clocks() as self.patches:
                self._prepare()
                self._storm(length or self.length)
                self._calm()
                self.doing = "the end"
                self.check([*kinds.ALWAYS, *kinds.SOMETIMES, *kinds.AT_THE_END])
        except Exception as error:
            error.add_note(f"At {self.doing}, after {self.moved} moves, with {list(self.kinds)}")
            error.add_note(f"Replay with: make simulate SEEDS={self.seed}")
            raise
        finally:
            self.kill_manager()
        return self

    def _own_clocks(self):
        """Nothing real may leak in. Some managers are slow: reading the clock takes them time."""
        readings, pace = itertools.count(), self.rng.choice((0, 0, 0.2))

        def stopwatch():
            return self.now - START + pace * next(readings)

        stack = contextlib.ExitStack()
        clocks = dict.fromkeys(("monotonic", "perf_counter"), stopwatch)
        stack.enter_context(patch.multiple(time, time=lambda: self.now + self.skew, **clocks))
        stack.enter_context(patch.object(secrets, "token_hex", lambda size: "00" * size))
        return stack

    # The world's hooks

    def remembered(self, key, make):
        if key not in self._remembered:
            self._remembered[key] = make()
        return self._remembered[key]

    def luck(self):
        self.commits += self.moved > 0 and not self.is_calm
        if self.crash and self.crash[0] == self.commits and not self.is_calm:
            (_, lands), self.crash = self.crash, None
            return KilledError, lands
        is_full = self.now < self.store_is_full_until and not self.is_calm
        return (StoreError, False) if is_full else None

    def overhear(self, peer, message, data):
        if self.narrates:
            print(f"    {peer.name}: {BULK.sub('...', repr(message))[:400]}")
        self.trace.update(data)
        self.heard |= {type(message), type(getattr(message, "news", None))}
        self.heard.update(type(errand.task) for errand in getattr(message, "tasks", ()))

    def begin(self, run):
        super().begin(run)
        if self.narrates:
            print(f"    {run.worker.name}: run {run.id} is of job {run.job}")
        self.runs_of[run.job].append(run)
        self.check(kinds.AT_A_START, run)

    def log(self, job, event):
        if event.path != LOG:
            self.other_log[job].append(event)
            return
        super().log(job, event)
        if event.proc >= 0:
            self.check(kinds.AT_AN_EVENT, job, event)

    def publish(self, job, run):
        super().publish(job, run)
        self.check(kinds.AT_A_PUBLICATION, job, run)

    def start_manager(self):
        super().start_manager()
        if self.rng.random() < 0.5:
            self.manager.engine.slice_seconds = -1  # A commit between any two jobs of a request.
        if "hosts" in self.kinds:
            moves.hosts.share(self)

    def tick(self, seconds):
        self.now += seconds
        for worker in self.workers.values():
            worker.watch_lease()
            if self.is_calm or self.rng.random() < 0.1 + seconds / 5:
                worker.renew()

    # For moves and promises

    def reconfigure(self):
        self.configure(self._settings())

    def _settings(self):
        lease = f"JOB_DEFAULT_LEASE_DURATION = {self.lease}"
        lines = "\n".join([SETTINGS, lease, *self.settings.values()]).splitlines()
        return "\n".join(filter(None, map(str.strip, lines)))

    def pick(self, items):
        return self.rng.choice(items) if items else None

    def ask(self, user, operation, body, then=None):
        return self.rng.choice(self.points).ask(user, operation, body, then)

    def unanswered(self):
        return sum(len(point.unanswered) for point in self.points)

    def unfinished(self):
        return [job for job, told in self.told.items() if told != "ended"]

    def is_forced(self, job):
        return job.partition(".")[0] in self.forced

    def alive(self):
        """The runs that have a process, and count."""
        return [run for worker, run in self.runs() if run.alive and not worker.disowned]

    def stored_job(self, job):
        """From history, or else from the queue, which is checked against the store elsewhere."""
        id, proc = map(int, job.split("."))
        for _, record in self.manager.store.finished_jobs([(id, proc)]):
            cluster = self.state.clusters.get(id) or Cluster(*self.manager.store.cluster(id))
            return cluster.restore(record)
        return self.state.find(id, proc)

    @cached_property
    def history(self):
        """Each job's ad, at the end."""
        ads = self.pages("ads", {"source": "history", "select": {}, "columns": COLUMNS})
        jobs = {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}
        assert len(jobs) == len(ads), "a job is in history twice"
        return jobs

    def check(self, promises, *about):
        for promise in promises:
            try:
                promise(self, *about)
            except BrokenPromiseError:
                raise
            except AssertionError as error:
                raise BrokenPromiseError(promise, error) from error

    # The three acts

    def _prepare(self):
        super().__init__(self.folder, self._settings())
        for kind in self.kinds.values():
            for prepare in kind.preparations:
                prepare(self)

    def _storm(self, length):
        weights = {move: n for kind in self.kinds.values() for move, n in kind.moves.items()}
        dice = Random(self.seed)  # Its own, so that a shorter storm is the start of a longer.
        for move in dice.choices(list(weights), list(weights.values()), k=length):
            self.moved, self.doing = self.moved + 1, move.__name__
            if self.narrates:
                print(f"{self.moved} at {self.now - START:.2f} s: {self.doing}")
            move(self)
            if self.manager and self.manager.loop.has_work():
                self.turn()
                if self.manager:
                    self.check(kinds.ALWAYS)
                if self.manager and self.rng.random() < FULL_CHECK_CHANCE:
                    self.check(kinds.SOMETIMES)

    def _catch_up(self):
        """Work that did not fit in one step goes on a moment later."""
        for _ in range(MAX_CALM_ROUNDS):
            self.settle()
            if self.manager.loop.next_timer() > self.now + MOMENT:
                return
            self.now += MOMENT

    def _calm(self):
        """No more faults. Users release what is held, and every process soon ends well."""
        self.doing, self.is_calm, self.calm_since = "the calm", True, self.now
        if not self.manager:
            self.start_manager()
        self.manager.store.fate = None
        for _ in range(MAX_CALM_ROUNDS):
            for kind in self.kinds.values():
                for calm in kind.calmings:
                    calm(self)
            self.tick(3)
            self._catch_up()
            self.check(kinds.ALWAYS)
            if not self.state.clusters and not self.unanswered() and not self.runs():
                break


def simulate(folder, seed, length=None, crash=None):
    return Simulation(folder, seed, crash).live(length)
