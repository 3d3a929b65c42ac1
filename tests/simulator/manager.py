"""The real manager and store, on an event loop whose time stands still until it is moved."""

import asyncio
import contextlib

from kuntur.manager.engine import Engine
from kuntur.manager.links import Links
from kuntur.model.records import Changes
from kuntur.store.database import StoreError
from kuntur.store.sqlite import SQLite
from kuntur.store.store import Store


class KilledError(Exception):
    pass


class UnluckyStore(Store):
    """`fate` is (error, whether the commit happens first), for the next commit that writes."""

    fate = None
    dead = False
    writes = 0

    def __init__(self, path):
        super().__init__(SQLite(path, durable=False))  # The power is never really cut.

    def commit(self, changes, now):
        if self.dead:
            raise KilledError
        if changes == Changes():
            return
        self.writes += 1
        (error, lands), self.fate = self.fate or (None, True), None
        if lands:
            super().commit(changes, now)
        if error:
            raise error("the disk is full") if error is StoreError else error


class Loop(asyncio.SelectorEventLoop):
    def __init__(self, clock):
        super().__init__()
        self._clock, self._start = clock, clock()
        self._clock_resolution = 1e-4  # Above the rounding of a time since 1970.

    def time(self):
        return self._clock() - self._start

    def next_timer(self):
        times = (timer.when() for timer in self._scheduled if not timer.cancelled())
        return min(times, default=float("inf")) + self._start

    def run_until_idle(self):
        while self._ready or self.next_timer() < self._clock() + self._clock_resolution / 2:
            self.call_soon(self.stop)
            self.run_forever()


class Manager:
    """One life of the manager's process."""

    def __init__(self, path, config, clock):
        self.loop = Loop(clock)
        self.store = UnluckyStore(path)
        self.wires = []
        self._tasks = []

        async def start():
            return Engine(self.store, config, clock)

        self.engine = self.loop.run_until_complete(start())
        self.links = Links(self.engine)

    def accept(self, wire, serve):
        self.wires.append(wire)
        self._tasks.append(self.loop.create_task(serve(wire)))
        return wire

    def turn(self):
        """Do all that is due. False if the process was killed meanwhile; a bug is raised."""
        self.loop.run_until_idle()
        for task in [task for task in self._tasks if task.done()]:
            self._tasks.remove(task)
            task.result()
        if not self.engine.crashed.done():
            return True
        with contextlib.suppress(KilledError):
            self.engine.crashed.result()
        return False

    def kill(self):
        self.store.dead = True
        for wire in self.wires:
            wire.cut()
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                task.cancel()
            self.loop.run_until_idle()
        if self.engine.crashed.done():
            self.engine.crashed.exception()
        self.loop.close()
        self.store.close()
