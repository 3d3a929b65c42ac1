"""The tasks that couriers have not done yet, such as writing events and delivering outputs."""

from collections import OrderedDict, defaultdict

from kuntur.model.access_protocol import (
    MOST_EVENTS,
    CourierTask,
    CourierTasks,
    LogEvent,
    Notify,
    Task,
)
from kuntur.model.records import Counters


class Outbox:
    """Each owner's pending tasks, in order. A task is stored until its courier reports it done."""

    def __init__(self, counters: Counters, tasks: list[tuple[str, CourierTask]]) -> None:
        self._counters = counters
        # Ordered, because a plain dict is slow to find its first key after many deletions.
        self.pending: dict[str, OrderedDict[int, CourierTask]] = defaultdict(OrderedDict)
        self.stalled: dict[int, str] = {}
        self.muted: set[str] = set()  # Owners whose events and mail are dropped.
        self._new: list[tuple[str, CourierTask]] = []
        self._done: list[int] = []
        self._unsent: dict[str, list[CourierTask]] = defaultdict(list)
        self._afresh: set[str] = set()  # Owners whose unsent tasks are all that is pending.
        for owner, posted in tasks:
            self.pending[owner][posted.id] = posted
        self._loaded = set(self.pending)  # Their tasks may never have been sent.

    def post(self, owner: str, task: Task) -> int:
        """Add a task and return its id. Equal events of consecutive jobs share one task."""
        if owner in self.muted and isinstance(task, LogEvent | Notify):
            return 0
        if isinstance(task, LogEvent) and self._new and self._new[-1][0] == owner:
            last = self._new[-1][1]
            if isinstance(last.task, LogEvent) and _continues(last.task, task):
                last.task.count += task.count
                return last.id
        self._counters.task += 1
        posted = CourierTask(self._counters.task, task)
        self.pending[owner][posted.id] = posted
        self._new.append((owner, posted))
        self._unsent[owner].append(posted)
        if owner in self._loaded:
            self.send_again(owner)
        return posted.id

    def finish(self, owner: str, id: int) -> bool:
        """Mark a task as done. Return False if it was done before, or is another owner's."""
        if self.pending[owner].pop(id, None) is None:
            return False
        self.stalled.pop(id, None)
        self._done.append(id)
        return True

    def awaited(self) -> list[str]:
        """The owners whose tasks a shutdown waits for. A mail that has failed once can wait."""

        def can_wait(one: CourierTask) -> bool:
            return isinstance(one.task, Notify) and one.id in self.stalled

        pending = self.pending.items()
        return [owner for owner, tasks in pending if not all(map(can_wait, tasks.values()))]

    def send_again(self, owner: str) -> None:
        self._unsent[owner] = list(self.pending[owner].values())
        self._afresh.add(owner)
        self._loaded.discard(owner)

    def take_changes(self) -> tuple[list[tuple[str, CourierTask]], list[int]]:
        changes = self._new, self._done
        self._new, self._done = [], []
        return changes

    def take_messages(self) -> list[CourierTasks]:
        messages = []
        for owner, tasks in self._unsent.items():
            pending = self.pending[owner]
            settled = next(iter(pending), self._counters.task + 1)
            undone = [posted for posted in tasks if posted.id in pending]
            messages.append(
                CourierTasks(owner, undone, settled, is_partial=owner not in self._afresh)
            )
        self._unsent.clear()
        self._afresh.clear()
        return messages


def _continues(last: LogEvent, event: LogEvent) -> bool:
    return (
        event.proc == last.proc + last.count
        and last.count + event.count <= MOST_EVENTS
        and (event.code, event.cluster, event.path) == (last.code, last.cluster, last.path)
        and (event.time, event.details) == (last.time, last.details)
    )
