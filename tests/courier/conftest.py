"""A real courier in this process, with the test in the place of its access point."""

import asyncio
import contextlib
import itertools
import shutil
import threading
from pathlib import Path

import pytest
from pools import until

from kuntur.access.courier.tasks import Courier
from kuntur.host.home import Home
from kuntur.model.access_protocol import CourierTask, CourierTasks, CourierTasksDone, Stalled
from kuntur.transfer.server.spool import Spool


class Access:
    def __init__(self, root):
        self._homes = (Home(str(root / f"pool{number}")) for number in itertools.count())
        self._home = next(self._homes)
        self._start()

    def _start(self):
        self._home.create()
        self._heard, self._loop, self._inbox = [], asyncio.new_event_loop(), asyncio.Queue()
        self._task = self._loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._task])
        self._thread.start()
        until(lambda: self._heard, "the courier's greeting")

    async def _serve(self):
        with contextlib.suppress(asyncio.CancelledError):
            async with asyncio.TaskGroup() as tasks:
                await Courier("ana", self._home, Spool(self._home), tasks).serve(self)

    def send(self, message):
        self._heard.append(message)

    async def batches(self):
        while True:
            yield [await self._inbox.get()]

    def post(self, tasks, settled=0):
        """`tasks` is by errand id."""
        message = CourierTasks(
            "ana", [CourierTask(id, task) for id, task in tasks.items()], settled
        )
        self._loop.call_soon_threadsafe(self._inbox.put_nowait, message)

    def do(self, tasks, settled=0):
        before = len(self.done())
        self.post(tasks, settled)
        until(lambda: set(tasks) <= set(self.done()[before:]), "the errands to be done")

    def done(self):
        return [id for said in self._heard if isinstance(said, CourierTasksDone) for id in said.ids]

    def stall(self, id):
        stalls = lambda: [m for m in self._heard if isinstance(m, Stalled) and m.id == id]  # noqa: E731
        return until(stalls, "the errand to stall")[0].reason

    def stop(self):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._loop.close()

    @property
    def journal(self):
        return Path(self._home.path("spool", "courier.db"))

    def crash(self, damage=lambda journal: None):
        """The next courier finds the files as they are now, with the journal never closed."""
        old, self._home = self._home, next(self._homes)
        shutil.copytree(old.root, self._home.root)
        self.stop()
        damage(self.journal)
        self._start()


@pytest.fixture
def access(tmp_path, monkeypatch):
    (tmp_path / "pool.conf").touch()
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path / "pool0"))
    monkeypatch.setenv("KUNTUR_CONFIG", str(tmp_path / "pool.conf"))
    access = Access(tmp_path)
    yield access
    access.stop()
