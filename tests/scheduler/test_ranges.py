"""Jobs that are dealt with together fare as they would one by one, at a fraction of the cost."""

import gc
import random
import tracemalloc
import weakref

import pytest
from simulator.world import World

from kuntur.classad.lookup import all_reads
from kuntur.scheduler.jobs import costly_expressions, ranges
from kuntur.scheduler.lifecycle import bulk, job_policy
from kuntur.scheduler.matching import autoclusters
from kuntur.store.database import StoreError

LINES = (
    "arguments = $(Process)",
    'output = "q\\$(Process)',
    "priority = $(Process)",
    "priority = $(w)",
    "request_memory = $(w)000",
    "request_cpus = $(w)",
    "+Weight = $(w)",
    "+Weight = ProcId * $(w)",
    "hold = true",
    "log = /log.$(w)",
    "batch_name = b$(w)",
    '+JobSetName = "set"',
    "max_idle = 9",
    "leave_in_queue = true",
    "leave_in_queue = ProcId > 6",
    "job_ad_information_attrs = ProcId",
    "periodic_remove = time() - QDate > 70",
    "periodic_hold = time() - QDate > 25 && NumHolds =?= undefined\nperiodic_release = true",
    "periodic_hold = Weight =?= 2",
    "periodic_hold = Note =?= 7\nperiodic_hold_reason = strcat(ProcId)",
    'periodic_remove = eval("ProcId") == 5',
    "deferral_time = QDate + 30\ndeferral_window = 10",
)
CONSTRAINTS = ("", "", "", "ProcId > 3", "ProcId % 5", "JobStatus == 5", "Note > 2", "Weight == 1")
EDITS = (
    {"Note": "7"},
    {"Note": "ProcId % 9"},
    {"Note": "undefined"},
    {"Weight": "ProcId % 2 ? 1.0 : 1", "Other": 'strcat("a", ProcId)'},
    {"JobPrio": "0 - ProcId / 3"},
    {"RequestCpus": "1 + ProcId / 8"},
    {"HoldReason": 'strcat("because ", ProcId)'},
    {"PeriodicRemove": "ProcId == 9"},
)
COLUMNS = ["ProcId", "Args", "Out", "Weight", "Note", "JobPrio + 1", "GlobalJobId", "JobStatus"]


def move(world, rng):
    """Something that a user does, and what they are told."""
    select = {"constraint": rng.choice(CONSTRAINTS)}
    select["ids"] = rng.choice([[], [str(rng.randint(1, 3))], [f"1.{rng.randrange(12)}"]])
    select = {key: value for key, value in select.items() if value} or {"all": True}
    match rng.choice(["submit", "act", "act", "edit", "edit", "wait", "finish", "restart", "add"]):
        case "submit":
            items = " ".join(rng.choices("123", k=rng.randint(1, 4)))
            return world.submit("\n".join([*rng.sample(LINES, 2), f"queue 5 w in {items}"]))
        case "act":
            action = rng.choice(["hold", "hold", "release", "release", "remove", "forcex"])
            return world.call("act", {"action": action, "select": select})
        case "edit":
            edit = {"attributes": rng.choice(EDITS), "evaluate": rng.random() < 0.6}
            return world.call("act", {"action": "edit", "select": select, **edit})
        case "wait":
            world.wait(20)
        case "finish":
            for job in sorted(world.running()):
                world.finish(job)
        case "restart":
            world.restart_manager()
        case "add" if len(world.workers) < 2:
            world.add_machine("choosy", cpus=1, Start="TARGET.Weight =!= 2")
    return None


def views(world):
    for select in ({}, {"constraint": "JobStatus == 1"}):
        yield world.call("summary", select)
    for source in ("queue", "history"):
        query = {"source": source, "select": {}, "columns": COLUMNS}
        yield sorted(map(repr, world.call("rows", query)["rows"]))
        yield sorted(sorted(ad.texts().items()) for ad in world.ads(source))
    yield world.call("tallies"), world.call("job_sets"), world.running()
    yield {job: [(e.path, e.code, e.details) for e in told] for job, told in world.events.items()}


def story(folder, seed):
    world, rng = World(folder), random.Random(seed)
    try:
        world.add_machine(cpus=2)
        world.submit("\n".join([*rng.sample(LINES, 2), "queue 6 w in 1 2 1"]))
        return [[move(world, rng), *views(world)] for _ in range(14)]
    finally:
        world.kill_manager()


@pytest.mark.parametrize("seed", range(16))
def test_jobs_fare_together_as_they_would_alone(tmp_path, monkeypatch, seed):
    told, lookup = [], ranges.RangeProxy.lookup

    def known_lookup(flock, key):
        """A rule that comes to read one more attribute must add it to READ. Of the cost
        of matching, one job speaks for all by design."""
        assert key in all_reads(flock.members[0], bulk.READ | {*costly_expressions.MATCHING})[0]
        return lookup(flock, key)

    monkeypatch.setattr(ranges.RangeProxy, "lookup", known_lookup)
    for longest in (1, 8):
        monkeypatch.setattr(ranges, "LONGEST", longest)
        for old in tmp_path.iterdir():
            old.unlink()
        told.append(story(tmp_path, seed))
    for alone, as_one in zip(*told, strict=True):
        assert as_one == alone


def test_each_job_draws_its_own_lots(world):
    world.submit("periodic_remove = JobStatus == 5 && random(2) == 0\nhold = true\nqueue 100")
    assert 0 < len(world.queue()) < 100


COUNT = 10_000
WAITING = f'log =\narguments = $(Process)\nrequirements = Machine == "nowhere"\nqueue {COUNT}'


def rows(world, table):
    return world.manager.store._read(f"SELECT count(*) FROM {table}")[0][0]


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(0) or function(*given))
    return calls


@pytest.mark.parametrize("lines", ["", "priority = $(Process)", "periodic_remove = time() < 0"])
def test_a_large_cluster_takes_little_work_and_few_rows(world, monkeypatch, lines):
    reviews = count_calls(monkeypatch, job_policy, "review")
    classifications = count_calls(monkeypatch, autoclusters.Classifier, "classify")
    world.submit(f"{lines}\n{WAITING}")
    for action in ("hold", "release", "hold", "release"):
        assert world.act(action, "1")["done"] == COUNT
    world.act("edit", "1", attributes={"Note": "ProcId * 2"}, evaluate=True)
    assert rows(world, "jobs") + rows(world, "stretches") < 20
    world.restart_manager()
    world.add_machine("choosy", Start="TARGET.Other")
    world.wait(30)
    assert world.act("remove", "1")["done"] == COUNT
    assert (rows(world, "jobs"), rows(world, "stretches")) == (0, 0)
    assert rows(world, "history") < 20
    assert len(reviews) + len(classifications) < COUNT / 20
    assert world.get("1.4321", "Note", "NumHolds", "JobStatus") == (8642, 2, 3)


def test_a_removed_cluster_is_passed_over_in_few_steps(world, monkeypatch):
    world.submit(WAITING.replace("nowhere", "late"))
    world.submit(WAITING.replace("nowhere", "late"))
    world.act("remove", "1")
    looks = count_calls(monkeypatch, autoclusters.Autocluster, "_job_at")
    world.add_machine("late", cpus=1)
    assert world.running() == {"2.0": "late"}
    assert len(looks) < 100


def edit_all(world):
    world.edit("1", Note='"one for all"')


def edit_each(world):
    formulas = {"Note": 'strcat("sample number ", ProcId)', "JobPrio": "ProcId"}
    world.act("edit", "1", attributes=formulas, evaluate=True)


def edit_one_by_one(world):
    state = world.state
    for job in state.clusters[1].jobs.values():
        state.edit(job, {"Note": f'"sample number {job.proc}"'})
    world.edit("1.0", Note="0")


ITEMS = WAITING.replace("$(Process)", "$(x)\noutput = $(x).out\nerror = $(x).err")
ITEMS = ITEMS.replace(str(COUNT), "x in " + " ".join(f"sample-{n}" for n in range(COUNT)))


@pytest.mark.parametrize(
    ("jobs", "edit"),
    [(ITEMS, edit_all), (WAITING, edit_each), (WAITING, edit_one_by_one)],
    ids=["items", "each", "one by one"],
)
def test_an_edited_job_takes_less_than_450_bytes(world, jobs, edit):
    clusters = world.clusters("ana", jobs, lambda: world.call("reserve")["cluster"])
    tracemalloc.start()
    try:
        world.call("submit", {"clusters": clusters})
        edit(world)
        gc.collect()
        before, _ = tracemalloc.get_traced_memory()
        old = world.state  # So that nothing is freed meanwhile.
        world.restart_manager()
        gc.collect()
        both, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(old.clusters[1].jobs) == len(world.state.clusters[1].jobs) == COUNT
    assert 100 < before / COUNT < 400  # The allocator rounds up.
    assert 100 < (both - before) / COUNT < 400


@pytest.mark.parametrize("kinds", [2, 80])
def test_a_packed_item_table_has_each_jobs_own_value(world, kinds):
    items = [f"ñ{n % kinds}" if n % 7 else "-" for n in range(80)]
    rows = "\n".join(f"{n} {item.strip('-')}" for n, item in enumerate(items))
    jobs = f"hold = true\nqueue\nbatch_name = $(x)\nqueue n, x from (\n{rows}\n)"
    world.submit(jobs)
    world.restart_manager()
    assert [ad.get("JobBatchName", "-") for ad in world.ads("queue")] == ["-", *items]
    world.act("remove", "1")
    assert world.get("1.79", "JobBatchName") == items[78]
    [sent] = world.clusters("ana", jobs, lambda: 1)
    kept = world.call("original", {"cluster": 1})["blocks"]
    assert [block["columns"] for block in kept] == [block["columns"] for block in sent["blocks"]]


def test_a_failed_commit_leaves_no_second_queue_in_memory(world):
    world.submit('requirements = Machine == "nowhere"\nqueue 5')
    old = weakref.ref(world.state.clusters[1])
    world.state.kv_table.put("test", "lost", 1)
    world.manager.store.fate = (StoreError, False)
    world.wait(120)
    gc.collect()
    gc.collect()
    assert len(world.queue()) == 5
    assert old() is None


def test_a_job_that_never_ran_leaves_no_spool_to_clear(world):
    errands = world.state.counters.task
    world.submit("log =\nnoop_job = true\nqueue 5")
    assert (len(world.ads("history")), world.state.counters.task) == (5, errands)


def test_edits_that_overlap_lose_no_increment(world):
    world.submit("hold = true\npriority = $(Process)\nqueue 5")
    world.manager.engine.slice_seconds = -1
    edit = {"action": "edit", "select": {"ids": ["1"]}, "attributes": {"JobPrio": "JobPrio + 1"}}
    requests = [world.access.ask("ana", "act", edit | {"evaluate": True}) for _ in range(2)]
    while not all(request.status for request in requests):
        world.wait(0.01)
    assert [job.lookup("jobprio") for job in world.state.clusters[1].jobs.values()] == [
        *range(2, 7)
    ]


def test_one_jobs_costly_edit_holds_no_job_with_another_pattern(world):
    world.submit(WAITING.replace(str(COUNT), "2"))
    world.edit("1.0", PeriodicRemove=f'regexp("(a+)+$", "{"a" * 40}b")')
    world.edit("1.1", PeriodicRemove='regexp("x", "y")')
    world.restart_manager()
    assert [world.get(job, "JobStatus") for job in ("1.0", "1.1")] == [5, 1]
