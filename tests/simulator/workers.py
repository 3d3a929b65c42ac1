"""A machine's agent and runner, doing what model/runs.py asks of them and nothing more."""

from simulator.grid import Watcher
from simulator.wires import Wire

from kuntur.agent.runner.slot_threads import DECLINED, MAX_WAIT_SECONDS
from kuntur.classad import load, quote, unparse
from kuntur.model import runs

USAGE = runs.Usage(user_cpu=1.0, memory_kib=2048, disk_kib=10)
FIRST_RENEWAL_SECONDS = 5


class Run:
    def __init__(self, order, worker):
        self.id = order.run
        self.worker = worker
        self.since = worker.world.now
        self.owner = order.owner
        self.courier = worker.world.courier_of(order)
        self.job = f"{order.job['ClusterId']}.{order.job['ProcId']}"
        self.ad = order.job
        self.slot = {name: load(text) for name, text in order.slot.items()}
        self.node = order.job.get("KunturNode")
        self.attempt = int(order.job["NumShadowStarts"]) if self.node else order.run
        self.edited = set()
        self.waits = False  # For the run before it in its slot.
        self.watcher = Watcher(self).steps() if order.is_grid else None
        self.reports = []
        self.started = self.ended = self.paused = False
        self.stop = None

    @property
    def alive(self):
        return self.started and not self.ended


class Worker:
    def __init__(self, world, name, resources, devices, ad):
        self.world = world
        self.name = name
        self.resources = resources
        self.devices = devices
        self.ad = {
            "Machine": quote(name),
            "Arch": quote(world.config.text("ARCH")),
            "OpSys": quote(world.config.text("OPSYS")),
            "HasFileTransfer": "true",
            "HasJobDeferral": "true",
            "Start": "true",
            **ad,
        }
        self.slots = []
        self.own_orders = []  # Those that were for the agent itself.
        self.runs = {}
        self.runner = 0
        self.identity = None  # In a shared pool, the member that it is.
        self.wire = None
        self.blocked = ()  # The directions in which a partition holds its messages up.
        self.skew = 0  # By which its date is wrong. Its lease goes by a clock that never jumps.
        self.booted = world.now - 100 * len(world.workers)
        self.lease_end = 0
        self.disowned = False  # It was revoked, and its runs no longer count.
        self.on = True
        self.asleep = ""  # The word that its sleep command was given.
        self.obedient = True  # Its jobs end as soon as they are asked to.

    @property
    def connected(self):
        return self.wire is not None and self.wire.open

    @property
    def date(self):
        return self.world.now + self.skew

    def connect(self):
        manager, wire = self.world.manager, Wire(self, runs.WorkerMessage, runs.Order)
        self.wire = manager.accept(wire, manager.links.serve_agent, self.identity)
        self.advertise()

    def advertise(self):
        self.post(
            runs.Advertise(
                protocol=runs.PROTOCOL,
                name=self.name,
                ad=self.ad,
                resources=self.resources,
                devices=self.devices,
                runs=list(self.runs),
                runner=str(self.runner),
                slots=self.slots,
            )
        )
        self.renew()
        self.repeat_reports()

    def post(self, message):
        if self.wire:
            self.wire.post(message)

    def renew(self):
        self.post(runs.Renew(self.world.now - self.booted))

    def repeat_reports(self):
        for run in self.runs.values():
            for report in run.reports:
                self.post(report)

    def readvertise(self, **attributes):
        texts = {name: unparse(item) for name, item in attributes.items()}
        self.ad |= texts
        self.post(runs.Readvertise(texts))

    def obey(self, most=None):
        for order in self.wire.fetch(most):
            self.carry_out(order)

    def carry_out(self, order):
        run = self.runs.get(getattr(order, "run", None))
        if run and run.waits and order != runs.PauseRun(run.id, False):
            self._decline([run] * (type(order) is not runs.StartRun))
        match order:
            case runs.Renewed(sent, seconds):
                self.watch_lease()
                self.lease_end = self.booted + sent + seconds
            case runs.Restart():
                self.own_orders.append(order)
            case runs.StartRun() if run is None and order.runner == str(self.runner):
                self._take(Run(order, self), order.is_prefetched)
            case runs.ForgetRun() if run:
                self._forget(run)
            case runs.StopRun() if run:
                run.stop = order
            case runs.EditRun() if run:
                run.ad |= order.attributes
                run.edited |= order.attributes.keys()
            case runs.PauseRun() if run:
                self._pause(run, order.paused)

    def _take(self, run, ahead):
        if ahead and self._in_slot_of(run):
            run.waits = True
        else:
            self._decline(self._behind(run))
        self.runs[run.id] = run

    def _forget(self, run):
        if run.alive and not run.stop and not self.disowned:
            self.world.disturbed.append(run.job)
        if not run.ended:
            self._decline(self._behind(run))
        del self.runs[run.id]

    def _in_slot_of(self, run):
        others = (one for one in self.runs.values() if not one.ended and one is not run)
        return [one for one in others if one.slot["Name"] == run.slot["Name"]]

    def _behind(self, run):
        return [one for one in self._in_slot_of(run) if one.waits]

    def _decline(self, waiting):
        for run in waiting:
            run.ended, run.waits = True, False
            self.report(run, runs.Ended(runs.Usage(), lost=DECLINED, declined=True))

    def _pause(self, run, paused):
        if run.paused != paused:
            run.paused = paused
            if run.alive:
                self.report(run, runs.Paused(paused, 1))

    def report(self, run, news):
        run.reports.append(runs.Report(run.id, len(run.reports) + 1, self.date, news))
        self.post(run.reports[-1])

    def advance(self, run):
        """Start a run, or end one that has been asked to."""
        if run.ended or run.waits:
            return
        if run.watcher and run.stop:
            self.end(run, lost="The run was stopped.")
        elif run.watcher:
            next(run.watcher, None)
        elif run.stop:
            if self.obedient or not run.stop.grace:
                self.end(run, staged=run.started)
        elif not run.started and self.world.now < self.lease_end:
            run.started = True
            self.world.begin(run)
            self.report(run, runs.Started("/scratch"))
            if run.paused:
                self.report(run, runs.Paused(True, 1))

    def end(self, run, **how):
        run.ended = True
        how["staged"] = how.get("staged", False) and not self.disowned  # Its ticket is void.
        if how["staged"]:
            run.courier.staged[run.id] = run.job
        if how.get("exit") != runs.Exit(0) or how.get("fault"):
            self._decline(self._behind(run))
        self.report(run, runs.Ended(USAGE, **how))
        for heir in self._behind(run)[:1]:
            heir.waits = False

    def checkpoint(self, run):
        name = f"{run.id}.{len(run.reports)}"
        run.courier.checkpoints.setdefault(run.job, []).append(name)
        self.report(run, runs.Checkpointed(name))

    def lose_runner(self):
        """Its reports die with it. The agent remembers only that each run is lost."""
        for run in self.runs.values():
            run.ended, run.waits = True, False
            how = {"is_suspect": True, "was_alone": run.id % 3 == 0}
            run.reports = [runs.RunLost(run.id, "Its runner died.", **how)]
        self.advertise()

    def watch_lease(self):
        now = self.world.now
        since = now - MAX_WAIT_SECONDS if now < self.lease_end else now
        self._decline([run for run in self.runs.values() if run.waits and run.since <= since])
        for run in self.runs.values() if now >= self.lease_end else ():
            is_new = self.lease_end <= run.since and now <= run.since + FIRST_RENEWAL_SECONDS
            if not run.ended and (run.started or not is_new):
                self.end(run, lost="Its lease ran out.")

    def lose_power(self):
        """Nobody is told. Set `on` to bring it back."""
        self.on, self.lease_end = False, 0
        self.runs.clear()
        self.runner += 1
        if self.wire:
            self.wire.cut()
