"""Messages between the manager and an access point: users' requests, and tasks for couriers.

A task is committed to the store's outbox with the change that caused it, and is sent on each new
connection until the courier's answer is committed. Its id is never used again. An `owner` here is
a courier's name, as `courier_name` makes it.
"""

from typing import Any

from msgspec import Struct, field

from kuntur.model.api import Attributes
from kuntur.model.runs import Fault, Message

MOST_EVENTS = 32_768  # In one task, and in one append, for which its directory's other logs wait.


class LogEvent(Message, tag="LogEvent"):
    """Append an event to a log, once for each of `count` jobs from `proc` on."""

    path: str
    code: int
    cluster: int
    proc: int
    time: float
    details: dict[str, Any]
    count: int = 1


class Publish(Message, tag="Publish"):
    """Move a run's staged outputs into place. If that fails they are kept, for another try."""

    run: int
    nodes: tuple[int, ...] = ()  # Their runs, if the job is parallel.


class Discard(Message, tag="Discard"):
    """Delete a run's staged outputs."""

    run: int
    nodes: tuple[int, ...] = ()


class ClearSpool(Message, tag="ClearSpool"):
    """Delete a job's checkpoints except `keep`. Without `keep`, delete all that it has spooled.

    A `proc` of -1 stands for the cluster's spooled inputs.
    """

    cluster: int
    proc: int
    keep: str = ""


class Notify(Message, tag="Notify"):
    """Mail the job's owner about `code`, which is the EXECUTE, TERMINATED or HELD event.

    The access point does this task itself, and answers for the courier.
    """

    code: int
    job: Attributes


class RemoveUser(Message, tag="RemoveUser"):
    """Delete all of a user's spool and credentials. The access point does this one itself, since
    the user may no longer have an account under which a courier could run."""


Task = LogEvent | Publish | Discard | ClearSpool | Notify | RemoveUser


class CourierTask(Struct, gc=False):
    """A task with its id."""

    id: int
    task: Task


class CourierTasks(Message, tag="Errands"):
    """One user's tasks, by rising id. Their tasks below `settled` will never be sent again."""

    owner: str
    tasks: list[CourierTask] = field(name="errands")
    settled: int
    # It leaves out tasks that were sent before, perhaps to a dead courier.
    is_partial: bool = field(default=False, name="sequel")


class CourierTasksDone(Message, tag="ErrandsDone"):
    """These tasks are finished. Only `Publish` fails. A log that cannot be written is tried again,
    and `Stalled` says why."""

    owner: str
    ids: list[int]
    fault: Fault | None = None
    notes: list[str] = field(default_factory=list)  # For the job's owner, on the published files.


class Stalled(Message, tag="Stalled"):
    """A task cannot be done now, and the courier keeps trying."""

    owner: str
    id: int
    reason: str


class CourierReady(Message, tag="CourierReady"):
    """A courier has connected, and wants all of its tasks that are not done."""

    owner: str
    release: str = ""  # Of the courier's code.


class Call(Message, tag="Call"):
    """A request to the HTTP API. `key` is the same when a client tries it again."""

    id: int
    caller: str
    operation: str
    key: str
    body: bytes
    keeps_host: bool = False  # As in `Caller`.


class Welcome(Message, tag="Welcome"):
    """Sent when an access point connects, and again before its certificate expires."""

    managers: list[str]
    certificate: str  # With its key. Empty for a host that serves no files.


class MayExit(Message, tag="Rest"):
    """Lets a courier exit if it has nothing to do."""


class Answer(Message, tag="Answer"):
    """The manager's response to the `Call` with this id."""

    id: int
    status: int
    body: bytes


FromCourier = CourierReady | CourierTasksDone | Stalled
FromAccess = Call | FromCourier
ToAccess = Answer | CourierTasks | Welcome
ToCourier = CourierTasks | MayExit
