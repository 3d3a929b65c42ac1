"""The access point with its couriers, and the clients that try a request until it is answered."""

import json

from simulator.wires import Wire

from kuntur.model import access_protocol
from kuntur.model.codes import Hold
from kuntur.model.identity import courier_name
from kuntur.model.runs import Fault

DEPARTED = "gone"  # A user who has no jobs.
ROOT = "root"
DISK_FULL = Fault(Hold.TRANSFER_OUTPUT_ERROR.value, 28, "The results do not fit on the disk")


class Courier:
    """It remembers an errand only until the manager calls it settled, as the real one does."""

    def __init__(self, access, owner):
        self.access = access
        self.world = access.world
        self.owner = owner
        self.inbox = {}
        self.caught_up = False
        self.done = {}
        self.staged = {}  # The job of each run whose outputs wait to be published.
        self.checkpoints = {}
        self.mail = []
        self.disk_full = False
        self.stuck = False  # Publishing blocks, as on a FIFO.

    def restart(self):
        self.inbox.clear()
        self.caught_up = False
        self.access.post(access_protocol.CourierReady(self.owner))

    def take(self, message):
        self.caught_up |= not message.is_partial
        if not self.caught_up:
            return
        for errand in message.tasks:
            if errand.id in self.done:
                self._answer(errand.id)
            else:
                self.inbox[errand.id] = errand.task
        self.done = {id: fault for id, fault in self.done.items() if id >= message.settled}

    def work(self, only=object, most=None):
        """Errands of one kind are done in order, and those of different kinds in any."""
        for id, task in sorted(self.inbox.items())[:most]:
            if isinstance(task, only) and not (
                self.stuck and isinstance(task, access_protocol.Publish)
            ):
                del self.inbox[id]
                self.done[id] = self._do(task)
                self._answer(id)

    def repeat_answers(self):
        for id in self.done:
            self._answer(id)

    def _answer(self, id):
        self.access.post(access_protocol.CourierTasksDone(self.owner, [id], self.done[id]))

    def _do(self, task):
        match task:
            case access_protocol.LogEvent():
                for proc in range(task.proc, task.proc + task.count):
                    self.world.log(f"{task.cluster}.{proc}", task)
            case access_protocol.Publish(whole, nodes):
                for run in filter(self.staged.__contains__, nodes or [whole]):
                    if self.disk_full:
                        return DISK_FULL
                    self.world.publish(self.staged.pop(run), run)
            case access_protocol.Discard(whole, nodes):
                for run in nodes or [whole]:
                    self.staged.pop(run, None)
            case access_protocol.ClearSpool(cluster, proc, keep):
                names = self.checkpoints.pop(f"{cluster}.{proc}", [])
                if keep in names:
                    self.checkpoints[f"{cluster}.{proc}"] = names[names.index(keep) :]
            case access_protocol.Notify():
                self.mail.append(task)
        return None


class Request:
    def __init__(self, id, caller, operation, body, then):
        text = json.dumps(body).encode()
        self.call = access_protocol.Call(
            id, caller, operation, f"key{id}", text, keeps_host=caller == ROOT
        )
        self.then = then
        self.status = self.answer = None


class Access:
    """Making one adds it to the world. With no `identity`, it is on the manager's host."""

    def __init__(self, world, users, identity=None):
        self.world = world
        self.identity = identity
        self.name = f"{identity.name if identity else 'first'} access point"
        self.wire = None
        self.blocked = ()  # The directions in which a partition holds its messages up.
        names = (courier_name(user, identity.point if identity else "") for user in users)
        self.couriers = {name: Courier(self, name) for name in names}
        world.couriers |= self.couriers
        world.points.append(self)
        self.requests = []
        self.unanswered = {}

    @property
    def connected(self):
        return self.wire is not None and self.wire.open

    def connect(self):
        manager = self.world.manager
        wire = Wire(self, access_protocol.FromAccess, access_protocol.ToAccess)
        self.wire = manager.accept(wire, manager.links.serve_access, self.identity)
        for owner in self.couriers:
            self.post(access_protocol.CourierReady(owner))
        self.repeat_requests()

    def post(self, message):
        if self.wire:
            self.wire.post(message)

    def ask(self, caller, operation, body, then=None):
        request = Request(len(self.requests), caller, operation, body, then)
        self.requests.append(request)
        self.unanswered[request.call.id] = request
        self.post(request.call)
        return request

    def repeat_requests(self):
        for request in self.unanswered.values():
            self.post(request.call)

    def obey(self, most=None):
        for message in self.wire.fetch(most):
            if isinstance(message, access_protocol.CourierTasks):
                if message.owner.startswith(DEPARTED):
                    self.couriers.setdefault(message.owner, Courier(self, message.owner))
                    self.world.couriers |= self.couriers
                    message.is_partial = False  # A real access point does this task itself.
                self.couriers[message.owner].take(message)
            elif isinstance(message, access_protocol.Welcome):
                continue
            elif request := self.unanswered.pop(message.id, None):
                request.status, request.answer = message.status, json.loads(message.body)
                is_bug = message.status == 500 and "a bug" in request.answer["cause"]
                assert not is_bug or self.world.expected_errors, request.answer
                if request.then and message.status == 200:
                    request.then(request.answer)
