import pytest
from simulator.simulation import simulate


@pytest.mark.parametrize("seed", [*range(30), 31, 52, 136])
def test_the_promises_hold_through_crashes_and_lost_messages(tmp_path, seed):
    sim = simulate(tmp_path, seed)
    assert sim.started, "the seed ran no job, and so showed nothing"
