from simulator.world import World

from kuntur.store.store import StoreError


def test_entries_are_committed_with_their_step_or_not_at_all(tmp_path):
    world = World(tmp_path)
    world.state.ledger.put("test", "kept", {"uses": (1, 2)})
    world.state.ledger.put("test", "dropped", 1)
    world.submit()
    world.state.ledger.delete("test", "dropped")
    world.state.ledger.delete("test", "never there")
    world.submit()
    world.state.ledger.put("test", "lost", 1)
    world.manager.store.fate = (StoreError, False)
    world.wait(120)
    assert world.state.ledger["test"] == {"kept": {"uses": [1, 2]}}
    world.restart_manager()
    assert world.state.ledger["test"] == {"kept": {"uses": [1, 2]}}
    world.kill_manager()
