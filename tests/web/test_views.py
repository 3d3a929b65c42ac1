"""The dashboard's views of a simulated pool with several users, and of large DAGs."""

import json
import sys

import pytest
from simulator.workers import USAGE, Worker
from simulator.world import World

from kuntur.client.pool import Pool
from kuntur.dag.progress import Phase, Progress
from kuntur.dag.reading import read_dag
from kuntur.errors import KunturError
from kuntur.model.runs import Exit
from kuntur.web import batches, graph, jobs, overview, server
from kuntur.web.user import User


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.kill_manager()


def logged_in(world, name):
    pool = Pool()
    pool.call = lambda operation, request: world.call(operation, request, name)
    return User(pool)


@pytest.mark.parametrize("lines", ["", "universe = parallel\nmachine_count = 2\n"])
def test_the_cores_used_are_those_of_one_node(world, lines):
    worker = world.add_machine("worker", cpus=2)
    world.submit(f"{lines}queue", "ana")
    world.wait(10)
    for run in list(worker.runs.values()):
        worker.end(run, exit=Exit(0), staged=True)
    world.settle()
    cores = jobs.job(logged_in(world, "ana"), {"job": "1.0"})["use"][0][2]
    assert cores == pytest.approx((USAGE.user_cpu + USAGE.system_cpu) / 10) and cores


def test_anothers_jobs_are_seen_but_not_changed_or_read(world):
    world.submit("output = out\nqueue 2", "ana")
    ben, views = logged_in(world, "ben"), batches.Batches()
    assert views.listing(ben, {"everyone": False, "search": ""})["batches"] == []
    [batch] = views.listing(ben, {"everyone": True, "search": ""})["batches"]
    assert jobs.act(ben, {"action": "remove", "ids": batch["ids"]})["done"] == 0
    assert jobs.job(ben, {"job": "1.1"})["facts"]["JobStatus"] == 1
    for view, asked in ((jobs.output, {"job": "1.0"}), (graph.graph, {"cluster": 1})):
        with pytest.raises(KunturError, match="belongs to ana"):
            view(ben, asked)


def test_time_left_follows_the_pace(world, monkeypatch):
    monkeypatch.setattr(batches.time, "time", lambda: world.now)
    world.add_machine(cpus=1)
    world.submit("queue 4")
    world.wait(100)
    world.finish("1.0")
    found = batches.Batches().one(logged_in(world, "ana"), {"cluster": 1})
    assert found["seconds_left"] == pytest.approx(300, abs=10)


def test_a_large_pool_makes_small_answers(world):
    resources = {"Cpus": 1, "Memory": 1024, "Disk": 10**7}
    world.workers |= {f"pc{n}": Worker(world, f"pc{n}", resources, {}, {}) for n in range(1000)}
    world.submit("queue 100000")
    ana, views = logged_in(world, "ana"), batches.Batches()
    listing = views.listing(ana, {"everyone": True, "search": ""})
    assert listing["batches"][0]["counts"] == {"idle": 99_000, "running": 1000}
    answers = [listing, views.one(ana, {"cluster": 1}), jobs.job(ana, {"job": "1.99999"})]
    assert len(json.dumps(answers)) < 20_000
    pool = overview.pool(ana, {})
    assert len(pool["machines"]) == pool["cores"]["used"] == 1000
    assert len(json.dumps(pool)) < 200_000


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(KunturError, match=r"pip install 'kuntur\[web\]'"):
        server.plotting_library()


def test_use_falls_to_nothing_between_samples():
    spans = [(0, 5, 2), (5, 10, 3), (20, 25, 1)]
    samples = [{"start": start, "end": end, "cores": {"ana@x": n}} for start, end, n in spans]
    found = overview.use_by_user(samples)
    assert found == {"times": [0, 5, 10, 20, 25], "series": [("ana", [2, 3, 0, 1, 1])]}


def drawn(names, links, done):
    text = "".join(f"JOB {name} x\n" for name in names) + links
    rows = graph.arrange(read_dag(["x.dag"], lambda *_: text))
    return graph.draw(rows, {name: Progress(name, Phase.DONE) for name in done})


def test_a_wide_level_is_folded_by_phase():
    wide = [f"n{n}" for n in range(1000)]
    links = f"PARENT a CHILD z {' '.join(wide)}\nPARENT {' '.join(wide)} CHILD z\n"
    found = drawn(["z", "a", *wide], links, ["a", *wide[:10]])
    labels = [[box["label"] for box in row] for row in found["rows"]]
    assert labels == [["a"], ["10 nodes", "990 nodes"], ["z"]] and len(found["edges"]) == 5


def test_a_deep_dag_is_shown_where_the_work_is():
    names = [f"n{n}" for n in range(500)]
    found = drawn(names, "".join(f"PARENT n{n} CHILD n{n + 1}\n" for n in range(499)), names[:200])
    assert (found["first"], len(found["rows"]), found["depth"]) == (197, graph.MAX_ROWS, 500)


def test_an_action_that_names_no_job_is_not_one_on_all(world):
    world.submit("queue", "ana")
    with pytest.raises(KunturError, match="no jobs are named"):
        jobs.act(logged_in(world, "ana"), {"action": "remove", "ids": []})
