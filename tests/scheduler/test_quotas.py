"""Limits on queued and running jobs."""

import pytest

from kuntur.errors import KunturError
from kuntur.model.runs import Chirped
from kuntur.scheduler.actions import queue_limits
from kuntur.scheduler.lifecycle import submission

HELD = "hold = true\n"


def refusal(world, description, user="ana"):
    before = world.queue()
    with pytest.raises(KunturError) as caught:
        world.submit(description, user)
    assert world.queue() == before
    return caught.value.cause


def test_a_user_is_refused_at_the_limit_until_jobs_leave(world):
    world.configure("MAX_JOBS_PER_OWNER = 20")
    world.submit(f"{HELD}queue 15")
    world.restart_manager()
    assert refusal(world, "queue 6") == (
        "cannot queue 6 more job(s): ana has 15 job(s) in the queue, and MAX_JOBS_PER_OWNER is 20"
    )
    world.submit(f"{HELD}queue 20", "ben")
    world.act("remove", "1.3")
    world.submit("queue 6")


@pytest.mark.parametrize(
    ("setting", "user", "use"),
    [
        ("MAX_JOBS_SUBMITTED = 5", "ben", "the pool has 4 job(s)"),
        ("MAX_CLUSTERS_SUBMITTED = 2", "ben", "the pool has 2 cluster(s)"),
        ("MAX_CLUSTERS_PER_OWNER = 2", "ana", "ana has 2 cluster(s)"),
    ],
)
def test_a_refusal_names_the_limit_and_the_use(world, setting, user, use):
    world.configure(setting)
    world.submit("queue 2")
    world.submit("queue 2")
    assert f"{use} in the queue, and {setting.replace('=', 'is')}" in refusal(
        world, "queue 2", user
    )


@pytest.mark.parametrize("counts", [[9_000_000], [1_500_000] * 2, [-9_000_000, 9_000_000]])
def test_the_manager_counts_all_clusters_of_a_request(world, counts):
    blocks = [{"count": n, "shared": {}, "numbered": {}, "columns": {}} for n in counts]
    clusters = [{"id": world.call("reserve")["cluster"], "blocks": [one]} for one in blocks]
    with pytest.raises(KunturError, match="more than the 2,000,000"):
        world.call("submit", {"clusters": clusters})
    assert not world.queue()


def test_late_materialization_waits_at_the_limit_and_goes_on(world):
    world.configure("MAX_JOBS_PER_OWNER = 10\nMAX_JOBS_PER_SUBMISSION = 30")
    world.submit(f"{HELD}queue 7")
    world.submit(f"{HELD}max_materialize = 50\nqueue 100")
    assert len(world.queue()) == 10
    [why] = world.call("why", {"select": {"ids": ["2.50"]}, "analyze": False})["whys"]
    assert "MAX_JOBS_PER_OWNER is 10" in why["lines"][-1]
    world.act("remove", "1")
    assert list(world.queue()) == [f"2.{proc}" for proc in range(10)]
    world.configure("MAX_JOBS_PER_SUBMISSION = 30")
    world.settle()
    assert len(world.queue()) == 30


def test_a_late_cluster_leaves_space_for_the_rest_of_its_submission(world):
    world.configure("MAX_JOBS_PER_OWNER = 10")
    ids = lambda: world.call("reserve")["cluster"]  # noqa: E731
    texts = ("max_idle = 50\nqueue 50", "queue 6")
    world.call("submit", {"clusters": [world.clusters("ana", text, ids)[0] for text in texts]})
    assert len(world.queue()) == 10


def test_max_jobs_running_holds_jobs_back_and_why_says_so(world):
    world.configure("MAX_JOBS_RUNNING = 2")
    world.submit("queue 4")
    world.restart_manager()
    assert list(world.running()) == ["1.0", "1.1"]
    [why] = world.call("why", {"select": {"ids": ["1.3"]}, "analyze": False})["whys"]
    assert "runs 2 job(s), and MAX_JOBS_RUNNING is 2" in " ".join(why["lines"])
    world.finish("1.0")
    assert list(world.running()) == ["1.1", "1.2"]
    world.configure("MAX_JOBS_RUNNING = 0")
    world.finish("1.1")
    assert list(world.running()) == ["1.2"]
    world.configure("")
    world.settle()
    assert list(world.running()) == ["1.2", "1.3"]


@pytest.mark.parametrize("setting", ["MAX_QUEUE_MB_PER_OWNER", "MAX_QUEUE_MB_SUBMITTED"])
@pytest.mark.parametrize(
    "large",
    [
        f'environment = "A={"x" * 600_000}"\nqueue',
        f"arguments = $INT(Process) {'x' * 6000}\nmax_idle = 1\nqueue 100",
    ],
    ids=["shared", "by job"],
)
def test_large_attributes_count_until_their_cluster_leaves(world, setting, large):
    world.configure(f"{setting} = 1")
    world.submit(HELD + large)
    world.restart_manager()
    assert f"1 MB of attributes in the queue, and {setting} is 1" in refusal(world, HELD + large)
    world.act("remove", "1")
    world.submit(HELD + large)


@pytest.mark.parametrize("setting", ["MAX_QUEUE_MB_PER_OWNER", "MAX_QUEUE_MB_SUBMITTED"])
@pytest.mark.parametrize("evaluate", [False, True])
def test_edits_count_until_their_jobs_leave(world, setting, evaluate):
    def edit(name, letters=60_000):
        text = f'strcat("{"x" * letters}", ProcId * 7)'
        world.act("edit", "1", attributes={name: text}, evaluate=evaluate)

    world.configure(f"{setting} = 1")
    world.submit(f"{HELD}queue 10")
    for _ in range(3):
        edit("A")
    world.restart_manager()
    with pytest.raises(KunturError, match=f"edit would pass a limit.*{setting} is 1"):
        edit("B")
    assert world.state.find(1, 0).lookup("b") is None
    for proc in range(5):
        world.act("remove", f"1.{proc}")
    edit("B")
    world.configure(f"{setting} = 0")
    edit("B", 10)
    world.edit("1", JobPrio="5", StageOutFinish="1700000000")
    world.act("remove", "1")
    assert world.state.queue_use.total.size == 0


def test_edits_of_unmade_jobs_count(world):
    world.configure("MAX_QUEUE_MB_PER_OWNER = 1")
    world.submit(f"{HELD}max_materialize = 1\nqueue 1000")
    with pytest.raises(KunturError, match="MAX_QUEUE_MB_PER_OWNER"):
        for n in range(20):
            world.edit("1.500", **{f"A{n}": f'"{"x" * 60_000}"'})
    assert n > 15


def test_a_job_cannot_chirp_past_the_limit(world):
    world.configure("MAX_QUEUE_MB_PER_OWNER = 1")
    world.add_machine()
    world.submit()
    worker, run = world.run_of("1.0")
    for n in range(20):
        worker.report(run, Chirped({f"A{n}": f'"{"x" * 60_000}"'}))
        world.settle()
    job = world.state.find(1, 0)
    assert job.lookup("a15") and not job.lookup("a19")


def test_late_clusters_materialize_in_bounded_steps(world, monkeypatch):
    backlogs, materialize = [], submission._materialize

    def noting(state, cluster, count):
        materialize(state, cluster, count)
        backlogs.append(len(state.to_review))

    monkeypatch.setattr(submission, "_materialize", noting)
    monkeypatch.setattr(queue_limits, "MAX_UNREVIEWED", 20)
    ids = lambda: world.call("reserve")["cluster"]  # noqa: E731
    clusters = [world.clusters("ana", f"{HELD}max_idle = 50\nqueue 50", ids)[0] for _ in range(3)]
    world.call("submit", {"clusters": clusters})
    assert len(world.queue()) == 150
    assert max(backlogs) <= 20 + len(clusters)  # Each cluster may always have one job.
