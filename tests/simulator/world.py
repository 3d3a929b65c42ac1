"""A whole pool in one thread: the real manager and store, with stand-ins for all around them.

Nothing moves unless it is told to. `settle` and `wait` move everything, faultlessly, which is
what a story needs; `simulation.py` moves one part at a time.
"""

import textwrap
from collections import defaultdict

from simulator.access import Access
from simulator.manager import Manager
from simulator.workers import Worker

from kuntur import config
from kuntur.classad import Ad, evaluate, load
from kuntur.errors import KunturError
from kuntur.model.codes import Event
from kuntur.model.runs import Exit
from kuntur.submit.context import Context
from kuntur.submit.files import Files
from kuntur.submit.submission import Submission

START = 1_800_000_000.0
USERS = ("ana", "ben", "cat")
SETTINGS = "UID_DOMAIN = pool\nSCHEDD_NAME = pool\nPERIODIC_EXPR_INTERVAL = 10\n"
JOB = "executable = /bin/true\ntransfer_executable = false\nlog = /log\nrequest_memory = 128\n"
MAX_ROUNDS = 1000


class World:
    expected_errors = ()  # The unexpected ones that a test brings about.
    rollbacks = 0

    def __init__(self, folder, settings=""):
        self.folder = folder
        self.now = START
        self.skew = 0  # By which the manager's date is wrong.
        self.manager = None
        self.points, self.couriers = [], {}
        self.access = Access(self, USERS)
        self.workers = {}
        self.events = defaultdict(list)  # The log, by job.
        self.started = []  # Each run whose process began.
        self.published = []  # A job for each run whose outputs were put in place.
        self.disturbed = []  # Jobs whose process the manager had killed with no warning.
        self.configure(settings)
        self.start_manager()

    def configure(self, settings):
        self.config = self.remembered(settings, lambda: self._load(settings))
        if self.manager:
            self.manager.engine.reconfigure(self.config)

    def _load(self, settings):
        path = self.folder / "pool.conf"
        path.write_text(SETTINGS + textwrap.dedent(settings))
        return config.load({"KUNTUR_CONFIG": str(path)})

    def start_manager(self):
        self.manager = Manager(self)

    def kill_manager(self):
        if self.manager:
            self.manager.kill()
            self.manager = None

    def restart_manager(self):
        self.kill_manager()
        self.start_manager()
        self.settle()

    def add_machine(self, name="node", *, cpus=4, memory=4096, gpus=None, more=None, **ad):
        resources = {"Cpus": cpus, "Memory": memory, "Disk": 10**7, "GPUs": len(gpus or ())}
        devices = {"GPUs": gpus} if gpus else {}
        self.workers[name] = Worker(self, name, resources | (more or {}), devices, ad)
        self.settle()
        return self.workers[name]

    @property
    def state(self):
        return self.manager.engine.state

    @property
    def peers(self):
        return [*self.points, *(worker for worker in self.workers.values() if worker.on)]

    def courier_of(self, order):
        host = load(order.job["KunturSubmitHost"])
        return self.couriers.get(f"{order.owner}@{host}") or self.couriers[order.owner]

    # What a simulation hooks into

    def remembered(self, key, make):
        return make()

    def luck(self):
        """As `UnluckyStore.fate`."""

    def overhear(self, peer, message, data):
        pass

    def begin(self, run):
        self.started.append(run)

    def log(self, job, event):
        self.events[job].append(event)

    def publish(self, job, run):
        self.published.append(job)

    # Moving

    def turn(self):
        if self.manager and not self.manager.turn():
            self.kill_manager()

    def tick(self, seconds):
        self.now += seconds
        for worker in self.workers.values():
            worker.watch_lease()
            worker.renew()

    def settle(self):
        """Let everything happen that needs no time, and no job to end of its own accord."""
        for _ in range(MAX_ROUNDS):
            for peer in self.peers:
                if not peer.connected:
                    peer.connect()
                peer.wire.deliver()
            self.manager.turn()
            for peer in self.peers:
                peer.obey()
                if peer.wire.closing:
                    peer.wire.hang_up()
            for worker, run in self.runs():
                worker.advance(run)
            for courier in self.couriers.values():
                courier.work()
            if all(peer.connected and not peer.wire.inward for peer in self.peers):
                return
        raise AssertionError("the pool spins: it never comes to rest")

    def wait(self, seconds):
        end = self.now + seconds
        while self.now < end:
            self.tick(max(min(end, self.manager.loop.next_timer(), self.now + 20) - self.now, 0))
            self.settle()

    # What a user does

    def clusters(self, user, description, ids, folder=None):
        context = Context(
            config=self.config,
            files=Files(str(folder or self.folder)),
            environment={},
            user=user,
            now=self.now,
            new_cluster=ids,
            extended_commands=dict,
            check_files=False,
        )
        return Submission(context).read(JOB + textwrap.dedent(description), "job.sub")

    def call(self, operation, body=None, user="ana"):
        request = self.access.ask(user, operation, body or {})
        self.settle()
        while request.status is None:
            self.wait(0.01)
        if request.status != 200:
            raise KunturError(**request.answer)
        return request.answer

    def submit(self, description="queue", user="ana"):
        """Returns the pool's warnings. Clusters are numbered from 1."""
        clusters = self.clusters(user, description, lambda: self.call("reserve")["cluster"])
        return self.call("submit", {"clusters": clusters}, user)["warnings"]

    def act(self, action, *ids, user="ana", **more):
        return self.call("act", {"action": action, "select": {"ids": ids}, **more}, user)

    def manage(self, action, *names, **more):
        named = {"names": names} if names else {}
        return self.call("manage", {"action": action, **named, **more})["machines"]

    def pages(self, operation, body):
        """A page also ends when the real clock says so, as it may on a busy machine."""
        page = self.call(operation, body)
        rest = self.pages(operation, body | {"after": page["next"]}) if page["next"] else []
        return [*map(Ad.from_texts, page["ads"]), *rest]

    def slots(self, *names):
        """The values of attributes, by the name of each slot; of one attribute, the value."""
        ads = self.pages("slots", {})
        rows = {ad["Name"]: tuple(map(ad.value, names)) for ad in ads}
        return {slot: row if len(names) > 1 else row[0] for slot, row in rows.items()}

    def edit(self, job, **attributes):
        return self.act("edit", job, attributes=attributes)

    def ads(self, source, *ids):
        return self.pages("ads", {"source": source, "select": {"ids": ids}, "columns": []})

    def get(self, job, *names):
        """The values of attributes of a job in the queue or in history; of one name, the value."""
        [ad] = self.ads("queue", job) + self.ads("history", job)
        values = tuple(evaluate(ad.get(name), ad, now=self.now) for name in names)
        return values if len(values) > 1 else values[0]

    def queue(self):
        """Each job's status, by its id."""
        return {f"{ad['ClusterId']}.{ad['ProcId']}": ad["JobStatus"] for ad in self.ads("queue")}

    def story(self, job):
        return " ".join(Event(event.code).name.lower() for event in self.events[job])

    # What happens on the machines

    def runs(self):
        return [(worker, run) for worker in self.workers.values() for run in worker.runs.values()]

    def running(self):
        """The machine of each job that has a process."""
        return {run.job: worker.name for worker, run in self.runs() if run.alive}

    def run_of(self, job):
        [found] = [(worker, run) for worker, run in self.runs() if run.job == job and run.alive]
        return found

    def finish(self, job, code=0, **how):
        worker, run = self.run_of(job)
        worker.end(run, **{"exit": Exit(code), "staged": True, **how})
        self.settle()
