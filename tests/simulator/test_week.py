import pytest
from simulator.week import Week


@pytest.mark.parametrize("preemption", [True, False])
def test_a_small_campus_is_shared_fairly_for_a_day(tmp_path, preemption):
    """The run checks resources, waits and reasons itself. With so few cores, the least share is
    three of them, so it is held to a looser bound than the full week's."""
    week = Week(tmp_path, desktops=24, preemption=preemption)
    week.run(days=1)
    assert week.worst_error() < 0.12
    assert week.reasons.keys() >= {"busy", "limit", "no_machine"}
    assert week.tally["evicted by owners"] and bool(week.tally["preempted"]) == preemption
