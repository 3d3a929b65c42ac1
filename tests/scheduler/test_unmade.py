"""Commands on jobs that max_idle or max_materialize has not yet let into the queue."""

import random

import pytest
from simulator.moves.hosts import share

from kuntur.errors import KunturError

FATES = '+Fate = "$(fate)"\nqueue fate in (keep, drop, keep, drop, keep, drop)'


def act(world, action, constraint, user="ana", **more):
    select = {"constraint": constraint}
    return world.call("act", {"action": action, "select": select, **more}, user)


def finish_all(world):
    while running := sorted(world.running()):
        for job in running:
            world.finish(job)


def test_a_removal_takes_exactly_the_jobs_that_match_and_each_has_its_events(world):
    world.submit(f"max_materialize = 1\n{FATES}")
    assert act(world, "remove", 'Fate =!= "keep"') == {"matched": 3, "done": 3, "refusal": None}
    assert [world.story(f"1.{proc}") for proc in (1, 3, 5)] == ["submit aborted"] * 3
    assert world.get("1.5", "JobStatus", "Fate") == (3, "drop")
    assert world.call("tallies")["clusters"][0]["counts"] == {"running": 1, "idle": 2, "removed": 3}
    assert act(world, "remove", 'Fate =!= "keep"')["matched"] == 0
    world.restart_manager()
    finish_all(world)
    assert world.published == ["1.0", "1.2", "1.4"]
    assert not world.state.clusters and not world.state.kv_table["unmade"]


def test_a_removed_job_that_is_left_in_the_queue_outlasts_a_restart(world):
    world.submit("max_idle = 1\nhold = true\nleave_in_queue = true\nqueue 9")
    assert act(world, "remove", "ProcId > 5")["done"] == 3
    world.act("forcex", "1.7")
    world.restart_manager()
    assert world.queue() == {"1.0": 5, "1.6": 3, "1.8": 3}


def test_a_cluster_that_is_removed_whole_counts_its_unmade_jobs(world):
    world.submit("max_materialize = 1\nqueue 1000000")
    assert world.act("remove", "1.70")["done"] == 1
    assert world.act("remove", "1")["done"] == 999_999
    [tally] = world.call("tallies", {"ids": ["1"]})["clusters"]
    assert tally["counts"] == {"removed": 1_000_000}


def test_a_hold_and_a_release_keep_to_the_limit(world):
    world.submit("max_materialize = 2\nqueue 6")
    assert world.act("hold", "1")["done"] == 6
    assert world.act("release", "1")["done"] == 6
    assert world.queue().keys() == {"1.0", "1.1"}
    assert world.act("release", "1.5") == {"matched": 1, "done": 0, "refusal": "is not held"}


def test_another_user_changes_no_unmade_job(world):
    world.submit(f"max_materialize = 1\n{FATES}")
    share(world)
    assert act(world, "remove", "true", "ben")["done"] == 0
    finish_all(world)
    assert len(world.published) == 6


def test_an_edit_of_unmade_jobs_is_checked(world):
    world.submit("max_materialize = 1\nqueue 3")
    with pytest.raises(KunturError, match="immutable"):
        act(world, "edit", "ProcId == 2", attributes={"Owner": '"ben"'})


@pytest.mark.parametrize("seed", range(12))
def test_commands_have_the_same_result_with_and_without_a_limit(world, seed):
    """Cluster 1 is in the queue from the start, and is the model for cluster 2."""
    rng = random.Random(seed)
    rows = " ".join(rng.choices("123", k=9))
    jobs = f"requirements = Go =?= true\n+Kind = $(kind)\nhold = {rng.random() < 0.3}\n"
    world.submit(f"{jobs}queue kind in {rows}")
    world.submit(f"{jobs}max_idle = 2\nqueue kind in {rows}")
    tests = ("Kind == 1", "Kind =!= 2", "ProcId > 6", "JobStatus == 5", "Note > 4", "ProcId == 4")
    edits = ({"Note": "ProcId"}, {"note": "(Note ?: 0) + Kind", "Kind": "2"}, {"NOTE": "5"})
    for _ in range(10):
        action, test = rng.choice(("remove", "hold", "release", "edit", "edit")), rng.choice(tests)
        more = {"attributes": rng.choice(edits), "evaluate": True} if action == "edit" else {}
        first, second = (act(world, action, f"ClusterId == {id} && {test}", **more) for id in "12")
        assert first == second, (action, test)
        if rng.random() < 0.3:
            world.restart_manager()
    act(world, "edit", "true", attributes={"Go": "true"})
    finish_all(world)
    act(world, "remove", "JobStatus == 5")
    finish_all(world)
    for proc in range(9):
        names = ("JobStatus", "Note", "Kind")
        assert world.get(f"1.{proc}", *names) == world.get(f"2.{proc}", *names)


def test_a_selection_may_span_chunks(world):
    world.submit("max_idle = 1\nhold = true\nqueue 5000")
    assert act(world, "edit", "ProcId % 2 == 1", attributes={"Odd": "true"})["done"] == 2500
    assert act(world, "remove", "ProcId != 2047 && ProcId != 4096")["done"] == 4998
    assert world.act("release", "1")["done"] == 2
    assert sorted(world.running()) == ["1.2047", "1.4096"]
    assert world.get("1.2047", "Odd") is True


@pytest.mark.parametrize("limit", ["", "max_materialize = 2"])
@pytest.mark.parametrize(
    ("condition", "spared"),
    [
        ('Fate == \\"drop\\"', [0, 2, 4]),
        ('Fate =!= \\"keep\\"', [0, 2, 4]),
        ("Edited", [0, 1, 2, 4, 5]),
        ("ClusterId == 2", []),
    ],
)
def test_a_leader_takes_along_exactly_the_jobs_that_match(world, limit, condition, spared):
    world.submit(f'hold = true\n+OtherJobRemoveRequirements = "{condition}"\nqueue')
    world.submit(f"{limit}\n{FATES}")
    act(world, "edit", "ProcId == 3", attributes={"Edited": "true"})
    world.act("remove", "1")
    world.restart_manager()
    finish_all(world)
    assert sorted(ad["ProcId"] for ad in world.ads("history") if ad["JobStatus"] == 4) == spared
    assert not world.state.clusters
