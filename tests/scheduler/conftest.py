import pytest
from simulator.world import World


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    world.add_machine()
    yield world
    world.kill_manager()
