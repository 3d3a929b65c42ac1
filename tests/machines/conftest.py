import pytest
from simulator.world import World


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path, "FULL_HOSTNAME = head\n")
    yield world
    world.kill_manager()
