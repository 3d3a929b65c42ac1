"""Carries out the manager's tasks for one user: events, and the delivery of outputs.

Each task is done once, however often it is sent.
"""

import asyncio
import functools
import heapq
import logging
import signal

from kuntur.access.courier.appends import Entry
from kuntur.access.courier.journal import Journal
from kuntur.access.courier.logs import GATHER_SECONDS, Logs
from kuntur.access.courier.threads import Threads
from kuntur.eventlog.formats import describe
from kuntur.host import installation
from kuntur.host.home import Home
from kuntur.model.access_protocol import (
    ClearSpool,
    CourierReady,
    CourierTask,
    CourierTasks,
    CourierTasksDone,
    Discard,
    LogEvent,
    MayExit,
    Notify,
    Publish,
    RemoveUser,
    Stalled,
    Task,
    ToCourier,
)
from kuntur.model.codes import Hold
from kuntur.model.runs import Fault
from kuntur.net.link import Link
from kuntur.transfer.server.spool import Spool

log = logging.getLogger(__name__)


class Courier:
    """Starts each task, and tells the manager when it is done or stalled."""

    def __init__(self, owner: str, home: Home, spool: Spool, tasks: asyncio.TaskGroup) -> None:
        self._owner = owner
        self._spool = spool
        self._tasks = tasks
        self._link: Link[ToCourier] | None = None
        self._journal = Journal(home.path("spool", "courier.db"))
        self._logs = Logs(self._journal, tasks, self._finish, self._stall)
        self._threads = Threads()
        self._working: set[int] = set()
        self._moving = 0
        self._moved: list[int] = []  # Yet to be answered for.
        self._stalls: dict[int, str] = {}
        done, unsure = self._journal.load()
        self._done: dict[int, CourierTasksDone | None] = dict.fromkeys(done)
        self._unsure = {task_id: append for append in unsure for task_id in append.ids}
        self._remembered = sorted([*self._done, *self._unsure])  # A heap of the two dicts' keys.

    async def serve(self, link: Link[ToCourier]) -> None:
        self._link = link
        link.send(CourierReady(self._owner, installation.release()))
        caught_up = False
        async for batch in link.batches():
            for message in batch:
                if isinstance(message, MayExit):
                    if not self._working:
                        signal.raise_signal(signal.SIGTERM)
                elif caught_up := caught_up or not message.is_partial:
                    self._on_tasks(message)
        self._link = None

    def _on_tasks(self, message: CourierTasks) -> None:
        """Start the new tasks, answer again for those that are done, and forget settled ones."""
        if self._journal.is_empty:  # It may have been rebuilt, so the logs are searched for these.
            self._journal.is_empty = False
            self._journal.unknown = max((item.id for item in message.tasks), default=0)
        again = []
        for item in message.tasks:
            if item.id in self._stalls:  # It is sent again to a new courier or by a new manager.
                self._send(Stalled(self._owner, item.id, self._stalls[item.id]))
            if item.id in self._working:
                continue
            if item.id < self._journal.settled:  # It comes from a store that was restored.
                again.append(item.id)
            elif item.id not in self._done:
                try:
                    self._start(item)
                except Exception as error:
                    fault = _give_up(item.task, error)
                    self._finish([item.id], CourierTasksDone(self._owner, [item.id], fault))
            elif answer := self._done[item.id]:
                self._send(answer)
            else:
                again.append(item.id)
        if again:
            self._send(CourierTasksDone(self._owner, again))
        self._journal.settled = max(self._journal.settled, message.settled)
        while self._remembered and self._remembered[0] < message.settled:
            settled = heapq.heappop(self._remembered)
            self._done.pop(settled, None)
            self._unsure.pop(settled, None)

    def _start(self, item: CourierTask) -> None:
        self._working.add(item.id)
        if append := self._unsure.get(item.id):
            self._working.update(append.ids)
            self._logs.resume(append)
        elif isinstance(item.task, LogEvent):
            self._log(item.id, item.task)
        else:
            assert not isinstance(item.task, Notify | RemoveUser)  # The access point keeps those.
            self._tasks.create_task(self._move_files(item.id, item.task))

    def _log(self, task_id: int, event: LogEvent) -> None:
        text = describe(event)
        entry = Entry(task_id, event.code, event.cluster, event.proc, event.count, text)
        entry.node = event.details.get("Node", 0)
        self._logs.add(event.path, entry)

    async def _move_files(self, task_id: int, task: Publish | Discard | ClearSpool) -> None:
        """Do a task on files in a thread, and report it, together with others if it can."""
        self._moving += 1
        try:
            fault, notes = await self._threads.run(functools.partial(self._move, task))
        except Exception as error:
            fault, notes = _give_up(task, error), []
        self._moving -= 1
        if fault or notes:
            self._finish([task_id], CourierTasksDone(self._owner, [task_id], fault, notes))
            return
        self._moved.append(task_id)
        if self._moving and len(self._moved) == 1:  # So that their answers share a commit.
            await asyncio.sleep(GATHER_SECONDS)
        elif self._moving:
            return
        moved, self._moved = self._moved, []
        self._finish(moved)

    def _move(self, task: Publish | Discard | ClearSpool) -> tuple[Fault | None, list[str]]:
        match task:
            case Publish():
                runs = task.nodes or [task.run]
                faults = [self._spool.publish(run) for run in runs]
                notes = [note for run in runs for note in self._spool.owners.notes(run)]
                return next(filter(None, faults), None), notes
            case Discard():
                for run in task.nodes or [task.run]:
                    self._spool.discard(run)
            case ClearSpool():
                self._spool.clear(f"{task.cluster}.{task.proc}", task.keep)
        return None, []

    def _finish(self, task_ids: list[int], answer: CourierTasksDone | None = None) -> None:
        """Report tasks as done. `answer` is given if there is a fault or a note to report."""
        self._working.difference_update(task_ids)
        for task_id in task_ids:
            self._done[task_id] = answer
            self._stalls.pop(task_id, None)
            heapq.heappush(self._remembered, task_id)
        if task_ids:
            self._send(answer or CourierTasksDone(self._owner, task_ids))

    def _stall(self, task_id: int, reason: str) -> None:
        """Tell the manager, once, why a task cannot be done yet."""
        if task_id not in self._stalls:
            log.warning("%s; trying again", reason)
            self._stalls[task_id] = reason
            self._send(Stalled(self._owner, task_id, reason))

    def _send(self, message: CourierTasksDone | Stalled) -> None:
        if self._link:
            self._link.send(message)


def _give_up(task: Task, error: Exception) -> Fault:
    """End a task that has met a bug. Otherwise it would be sent again, and stop each courier.

    If it is a `Publish`, the manager holds its job with this fault, and the results are kept.
    """
    log.error("gave up on %.300r", task, exc_info=error)
    reason = f"Delivering its results met a bug in Kuntur: {error!a:.200}"
    return Fault(Hold.TRANSFER_OUTPUT_ERROR.value, 0, reason)
