"""The real manager and store, on an event loop whose time stands still until it is moved."""

import asyncio
import contextlib
from types import SimpleNamespace

from kuntur.manager.engine.engine import Engine
from kuntur.manager.server.connections import Links
from kuntur.model.records import Changes
from kuntur.store.database import StoreError
from kuntur.store.sqlite import SQLite
from kuntur.store.store import Store

NOTHING = Changes()
MAX_TURNS = 100_000


class KilledError(Exception):
    pass


class UnluckyStore(Store):
    """`luck` is asked at each commit that writes, for an error and whether the commit lands."""

    dead = False
    writes = 0
    fate = None  # For the next such commit.

    def __init__(self, path, luck=lambda: None):
        database = SQLite(path, durable=False)  # The power is never really cut.
        if database.dialect == "sqlite://" and database.read("PRAGMA journal_mode") != [("wal",)]:
            database.read("PRAGMA journal_mode = MEMORY")
        super().__init__(database)
        self._luck = luck

    def commit(self, changes, now):
        if self.dead:
            raise KilledError
        if changes == NOTHING:
            return
        self.writes += 1
        (error, lands), self.fate = self._luck() or self.fate or (None, True), None
        if lands:
            super().commit(changes, now)
        if error:
            raise error("the disk is full") if error is StoreError else error


class StrictEngine(Engine):
    """It survives only the errors that the world expects, so that no real bug is hidden."""

    def __init__(self, world, *arguments, **options):
        self._world = world
        super().__init__(*arguments, **options)

    def _blame(self, error, state, sure):
        if not isinstance(error, self._world.expected_errors):
            raise error
        self._world.rollbacks += 1
        super()._blame(error, state, sure)


class Loop(asyncio.BaseEventLoop):
    """It has no sockets, and so never waits."""

    def __init__(self, clock):
        super().__init__()
        self._clock, self._start = clock, clock()
        self._clock_resolution = 1e-4  # Above the rounding of a time since 1970.
        self._selector = SimpleNamespace(select=lambda timeout: ())

    def _process_events(self, events):
        pass

    def time(self):
        return self._clock() - self._start

    def next_timer(self):
        times = (timer.when() for timer in self._scheduled if not timer.cancelled())
        return min(times, default=float("inf")) + self._start

    def has_work(self):
        soon = self.time() + self._clock_resolution / 2
        return self._ready or (self._scheduled and self._scheduled[0].when() < soon)

    def run_until_idle(self):
        asyncio._set_running_loop(self)
        try:
            for _ in range(MAX_TURNS):
                if not self.has_work():
                    return
                self._run_once()
        finally:
            asyncio._set_running_loop(None)
        raise AssertionError("the manager spins: it never comes to rest")


class Manager:
    """One life of the manager's process."""

    def __init__(self, world):
        self.loop = Loop(lambda: world.now)
        self.store = UnluckyStore(str(world.folder / "queue.sqlite"), world.luck)
        self.wires = []
        self._tasks = []

        async def start():
            date, uptime = lambda: world.now + world.skew, lambda: world.now
            return StrictEngine(world, self.store, world.config, date, uptime=uptime)

        self.engine = self.loop.run_until_complete(start())
        self.links = Links(self.engine)

    def accept(self, wire, serve, identity):
        self.wires.append(wire)
        self._tasks.append(self.loop.create_task(serve(wire, identity)))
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
