"""A short `make chaos`, and proof that its verdict can fail."""

import chaos
import pytest
import throwaway


@pytest.mark.timeout(400)
def test_every_job_runs_once_whatever_is_killed_or_frozen():
    figures = [(name, value) for name, value, _ in chaos.measures(jobs=1000, kills=16, freezes=5)]
    assert [value for _, value in figures[:3]] == [1000, 16, 5]
    assert all(any(role in name for name, _ in figures) for role in chaos.ROLES)


def test_the_verdict_sees_each_kind_of_damage():
    with throwaway.pool() as pool:
        trial = chaos.Chaos(pool, seed=1)
        trial.strike(jobs=12, kills=1)
        assert trial.judge() == 12
        [log], result = pool.work.glob("log.*"), next(pool.work.glob("results/*"))
        first_event = log.read_text().partition("...\n")[0]
        damages = {
            "wrong runs": (pool.work / "ledger", "1.0\n"),
            "wrong events": (log, f"{first_event.replace('000', '001', 1)}...\n"),
            "torn event": (log, "005 (001.000.000) 20"),
            "wrong results": (result, "more"),
        }
        for complaint, (path, addition) in damages.items():
            sound = path.read_text()
            path.write_text(sound + addition)
            with pytest.raises(throwaway.FailedError, match=complaint):
                trial.judge()
            path.write_text(sound)
