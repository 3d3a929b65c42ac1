"""The scheduler alone, with no manager, store or wires: quick enough for weeks and large pools."""

import textwrap

from simulator.world import SETTINGS, START, World

from kuntur import config
from kuntur.classad import quote
from kuntur.model import runs
from kuntur.model.records import Counters, Description, Snapshot
from kuntur.scheduler.core import FromMachine, Scheduler
from kuntur.scheduler.lifecycle import submission
from kuntur.scheduler.settings import Settings

USAGE = runs.Usage()


class Bare:
    clusters = World.clusters

    def __init__(self, folder, settings=""):
        self.folder, self.now = folder, START
        path = folder / "pool.conf"
        path.write_text(f"{SETTINGS}JOB_DEFAULT_LEASE_DURATION = 1e7\n{textwrap.dedent(settings)}")
        self.config = config.load({"KUNTUR_CONFIG": str(path)})
        empty = Snapshot(Counters(), [], [], [], [])
        self.scheduler = Scheduler(Settings.from_config(self.config), empty, self.now)
        self.wake_at = self.now
        self._blocks = {}

    @property
    def state(self):
        return self.scheduler.at(self.now)

    def tell(self, machine, message):
        self.scheduler.handle(FromMachine(machine, message), self.now)

    def add_machine(self, name, resources, **ad):
        platform = {key: quote(self.config.text(key)) for key in ("Arch", "OpSys")}
        ad = {**platform, "HasFileTransfer": "true", "Start": "true", **ad}
        self.tell(
            name, runs.Advertise(runs.PROTOCOL, name, ad, resources | {"Disk": 10**7}, {}, [])
        )
        self.tell(name, runs.Renew(self.now))

    def submit(self, user, description):
        """Returns the cluster's id."""
        state = self.state
        state.counters.cluster = id = state.counters.cluster + 1
        if description not in self._blocks:
            [cluster] = self.clusters(user, f"log =\n{description}", lambda: id)
            self._blocks[description] = cluster["blocks"]
        blocks = self._blocks[description]
        given = submission.given_attributes(state, id, user, sum(one["count"] for one in blocks))
        described = Description(id, given, blocks)
        submission.submit(state, submission.new_cluster(user, described), described)
        return id

    def set_factor(self, user, factor):
        accounts = self.state.matchmaker.accounts
        accounts.change(accounts.get(f"{user}@pool", self.now), self.now).factor = factor

    def end(self, machine, run, **how):
        self.tell(machine, runs.Report(run, 1, self.now, runs.Ended(USAGE, **how)))

    def step(self):
        """The orders, each with its machine."""
        step = self.scheduler.step(self.now)
        self.wake_at = step.wake_at
        for pending in self.state.outbox.pending.values():
            pending.clear()
        return step.orders
