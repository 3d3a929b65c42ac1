import pytest
from simulator.grid import Service


@pytest.mark.parametrize("by_force", [False, True])
def test_a_removed_grid_job_is_logged_as_aborted_only_when_it_leaves(world, by_force):
    world.service = Service()
    world.add_machine(world.state.settings.host, cpus=0)
    world.submit("universe = grid\ngrid_resource = batch slurm\nqueue")
    world.wait(60)
    world.service.is_down = True
    world.act("remove", "1.0")
    world.wait(60)
    assert world.story("1.0") == "submit grid_submit grid_resource_down"
    if by_force:
        world.act("forcex", "1.0")
    world.service.is_down = False
    world.wait(60)
    assert world.story("1.0").endswith(" aborted") and world.story("1.0").count("aborted") == 1
    assert (world.queue(), len(world.service.jobs)) == ({}, by_force)
