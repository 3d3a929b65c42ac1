import contextlib

import pytest
from databases import Server
from simulator import manager
from simulator.world import World

from kuntur.host.home import Home
from kuntur.store import places


@pytest.fixture(scope="session")
def server():
    with contextlib.closing(Server()) as server:
        yield server


class Place:
    """A pool's directory, and its DATABASE_URL."""

    def __init__(self, folder, url, stack, monkeypatch):
        folder.mkdir()
        self.folder, self.home, self.url = folder, Home(str(folder)), url
        self._stack, self._monkeypatch = stack, monkeypatch

    def connect(self):
        database = places.connect(self.home, self.url)
        self._stack.callback(database.close)
        return database

    def simulate(self):
        """The simulator's next managers keep their store here."""

        def in_charge(path, durable):
            database = self.connect()
            assert database.take_charge()
            return database

        self._monkeypatch.setattr(manager, "SQLite", in_charge)

    def world(self):
        self.simulate()
        world = World(self.folder)
        self._stack.callback(world.kill_manager)
        world.add_machine()
        return world


@pytest.fixture
def new_place(request, tmp_path, monkeypatch):
    def make(kind):
        url = request.getfixturevalue("server").new_database() if kind == "postgres" else ""
        folder = tmp_path / f"home {len(list(tmp_path.iterdir()))}?%"
        return Place(folder, url, stack, monkeypatch)

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, new_place):
    return new_place(request.param)
