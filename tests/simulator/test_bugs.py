"""The manager outlives an exception anywhere, keeps its promises, and holds the job at fault."""

import contextlib
import inspect
import itertools
import sqlite3
import sys
import traceback
from pathlib import Path
from random import Random

import bugs
import pytest
from bugs import InjectedError
from msgspec import msgpack
from simulator.access import ROOT, Access
from simulator.moves import hosts
from simulator.promises import queued
from simulator.simulation import Simulation
from simulator.world import USERS, World

from kuntur import scheduler, store
from kuntur.errors import KunturError
from kuntur.manager.engine import suspects
from kuntur.manager.engine.members import Member
from kuntur.model.codes import Hold, Status
from kuntur.scheduler import selection
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.fleet import drain
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.lifecycle import finish, isolation, job_policy, start, submission
from kuntur.scheduler.machines.machine import Machine
from kuntur.scheduler.state.state import State

FOLDERS = tuple(str(Path(package.__file__).parent) for package in (scheduler, store))
# Isolating a job needs these. A cluster for which they fail is left out; see the test of that.
BASICS = ("isolation", "state", "job", "outbox", "ranges")
BASIC_NAMES = ("discard", "discard_all")
HELD_FOR_A_BUG = Status.HELD, Hold.INTERNAL_ERROR


class Buggy(Simulation):
    expected_errors = (InjectedError,)

    def turn(self):
        super().turn()
        if self.manager:  # Isolating a job ends its run with no warning, as condor_rm -forcex does.
            self.forced.update(map(str, self.state.isolated))


class Flaky(Buggy):
    """Now and then, the next call of any function of the scheduler or the store raises."""

    def turn(self):
        if not self.manager or self.is_calm or self.rng.random() > 0.2:
            return super().turn()
        calls = itertools.count(int(2 ** self.rng.uniform(0, 10)), -1)

        def trace(frame, *_):
            code = frame.f_code
            is_open = (
                code.co_name not in ("at", "__del__") and not code.co_flags & inspect.CO_GENERATOR
            )
            if is_open and code.co_filename.startswith(FOLDERS) and not next(calls):
                raise InjectedError(code.co_qualname)

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            self.manager.loop.run_until_idle()
        finally:
            sys.settrace(before)
        return super().turn()


def functions_of_a_job():
    names = [name for name in sys.modules if name.startswith(scheduler.__name__)]
    names = [name for name in names if ".requests" not in name]  # The promises need queries.
    for name in sorted(name for name in names if name.rpartition(".")[2] not in BASICS):
        owners = [sys.modules[name], *filter(inspect.isclass, vars(sys.modules[name]).values())]
        for item in (item for owner in owners for item in vars(owner).values()):
            is_own = inspect.isfunction(item) and item.__module__ == name and ".explain" not in name
            if is_own and "job" in inspect.signature(item).parameters:
                yield from () if item.__name__ in BASIC_NAMES else [item]


class Poisoned(Buggy):
    """Twenty functions always raise for one job in five. In the calm, those jobs are removed."""

    _mended = frozenset()

    def _prepare(self):
        super()._prepare()
        patch = self.patches.enter_context(pytest.MonkeyPatch.context())
        # Without those of queries, which the promises need.
        functions = [one for one in functions_of_a_job() if one.__module__ != selection.__name__]
        for function in self.rng.sample(functions, 20):
            bugs.put(patch.setattr, function, self._is_poison)

    def _is_poison(self, item):
        is_chosen = isinstance(item, Job) and (item.cluster.id + item.whole.proc) % 5 == 0
        if is_chosen and item.cluster.id not in self._mended and self._is_in_manager():
            self.forced.add(str(item.cluster.id))
            return True
        return False

    def _is_in_manager(self):
        """The promises call the same functions."""
        frames = traceback.walk_stack(sys._getframe())
        return any(frame.f_code.co_name == "_run_once" for frame, _ in frames)

    def _catch_up(self):
        super()._catch_up()
        jobs = [repr(job) for job in queued(self.state) if isolation.is_isolated(job)]
        if jobs:
            self.access.ask(ROOT, "act", {"action": "forcex", "select": {"ids": jobs}})
            super()._catch_up()
        # A faulty cluster with no job to release waits for a restart, here with its bug mended.
        faulty = filter(None, map(self.state.clusters.get, self.state.faulty_clusters))
        if self.is_calm and (ids := {one.id for one in faulty if not one.jobs}):
            self._mended |= ids
            self.restart_manager()
            super()._catch_up()


@pytest.mark.parametrize("first", range(0, 15, 3))
@pytest.mark.parametrize("kind", [Flaky, Poisoned])
def test_the_promises_hold_with_exceptions_at_random_places(tmp_path_factory, kind, first):
    lives = [kind(tmp_path_factory.mktemp("pool"), seed).live() for seed in range(first, first + 3)]
    assert any(life.rollbacks for life in lives)


def marked(item):
    return bugs.is_marked(item, "Poison")


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    world.expected_errors = (InjectedError,)
    world.add_machine()
    yield world
    world.kill_manager()


def hold_of(world, job):
    return world.get(job, "JobStatus", "HoldReasonCode")


def finish_all(world):
    world.wait(2)
    while running := world.running():
        for job in running.keys() & world.running().keys():
            with contextlib.suppress(ValueError):
                world.finish(job)
        world.wait(2)


@pytest.mark.parametrize("function", list(functions_of_a_job()), ids=lambda f: f.__qualname__)
def test_a_job_that_always_makes_a_function_raise_harms_only_itself(world, monkeypatch, function):
    rules = "periodic_hold = NumJobStarts > 9\nnotification = always\nmax_retries = 1\n"
    world.submit(f"{rules}queue 2")
    world.submit(f"{rules}request_cpus = 3\n+Poison = 1\nqueue")
    world.submit(f"{rules}request_cpus = 4\nqueue 2")
    bugs.put(monkeypatch.setattr, function, marked)
    finish_all(world)
    world.restart_manager()
    finish_all(world)
    for job in ("1.0", "1.1", "3.0", "3.1"):
        assert world.story(job).split().count("execute") == 1
        assert world.story(job).endswith("terminated")
    if world.queue():
        assert hold_of(world, "2.0") == HELD_FOR_A_BUG
        assert "InjectedError" in world.get("2.0", "HoldReason")
        assert world.act("remove", "2.0")["done"] == 1
    assert not world.queue() and not world.state.clusters
    assert world.rollbacks <= 5


def test_a_job_that_poisons_every_step_is_held_and_runs_once_it_is_corrected(world, monkeypatch):
    world.submit("request_cpus = 4\nqueue\n+Poison = 1\nqueue")
    bugs.put(monkeypatch.setattr, job_policy.review, lambda job: isinstance(job, Job) and bad(job))

    def bad(job):
        return job.lookup("poison") == 1

    world.restart_manager()
    world.wait(1)
    assert hold_of(world, "1.1") == HELD_FOR_A_BUG
    world.restart_manager()
    assert world.rollbacks == 1
    with pytest.raises(KunturError, match=r"a bug in Kuntur with job 1\.1"):
        world.act("release", "1.1")
    world.edit("1.1", Poison="0")
    world.act("release", "1.1")
    finish_all(world)
    assert world.story("1.0") == "submit execute terminated"
    assert world.story("1.1") == "submit held released execute terminated"


def test_a_request_that_fails_is_refused_and_the_others_of_its_commit_are_not(world, monkeypatch):
    world.submit("queue 2")
    bugs.put(monkeypatch.setattr, store.store._encode, marked)
    requests = [
        world.access.ask("ana", "act", {"action": "edit", "select": {"ids": [id]}, **edit})
        for id, edit in (
            ("1.0", {"attributes": {"Poison": "1"}}),
            ("1.1", {"attributes": {"A": "1"}}),
        )
    ]
    world.wait(2)
    assert [request.status for request in requests] == [500, 200]
    assert not world.state.find(1, 0).lookup("poison") and world.get("1.1", "A") == 1
    finish_all(world)
    assert {world.story(job) for job in ("1.0", "1.1")} == {"submit execute terminated"}


def test_a_job_whose_removal_raises_is_removed(world, monkeypatch):
    world.submit("+Poison = 1\nqueue")
    bugs.put(monkeypatch.setattr, job_actions.stop, marked)
    assert world.act("remove", "1.0")["done"] == 1
    world.wait(1)
    assert not world.queue() and not world.running()
    assert world.story("1.0") == "submit execute evicted held aborted"


def test_results_are_kept_if_the_end_of_their_job_raises(world, monkeypatch):
    world.submit("+Poison = 1\nqueue")
    with monkeypatch.context() as patch:
        bugs.put(patch.setattr, finish._conclude, marked)
        finish_all(world)
    assert hold_of(world, "1.0") == HELD_FOR_A_BUG
    world.act("release", "1.0")
    assert world.story("1.0") == "submit execute held released terminated"


def test_a_large_cluster_of_such_jobs_costs_few_reloads(world, monkeypatch):
    world.submit("request_cpus = 4\nqueue")
    world.submit("+Poison = 1\nqueue 500")
    bugs.put(monkeypatch.setattr, start.start, marked)
    finish_all(world)
    assert world.rollbacks == suspects.MOST_SINGLE_JOBS
    assert set(world.queue().values()) == {Status.HELD}
    assert world.act("remove", "2")["done"] == 500
    assert not world.state.clusters


def test_a_job_that_fails_in_the_step_that_makes_it_is_held(world, monkeypatch):
    world.submit("max_materialize = 2\nqueue 5")
    is_fourth = lambda job: isinstance(job, Job) and job.proc == 3  # noqa: E731
    bugs.put(monkeypatch.setattr, job_policy.review, is_fourth)
    finish_all(world)
    assert world.queue() == {"1.3": Status.HELD} and world.story("1.3") == "submit held"
    assert world.rollbacks == 1


def test_a_cluster_whose_end_raises_still_ends(world, monkeypatch):
    world.submit("max_materialize = 1\nqueue 3")
    bugs.put(monkeypatch.setattr, submission.fill, lambda one: isinstance(one, Cluster))
    finish_all(world)
    world.act("remove", "1")
    assert not world.state.clusters


def test_a_cluster_that_cannot_be_loaded_at_all_waits_in_the_store(world, monkeypatch):
    world.submit("queue")
    world.submit("queue")
    with monkeypatch.context() as patch:
        bugs.put(patch.setattr, Cluster.make, lambda one: isinstance(one, Cluster) and one.id == 1)
        world.restart_manager()
        finish_all(world)
    assert world.story("2.0") == "submit execute terminated"
    world.restart_manager()
    finish_all(world)
    assert world.story("1.0").endswith("terminated")


def test_a_machine_whose_ad_raises_is_left_out_for_a_while(world, monkeypatch):
    with monkeypatch.context() as patch:
        is_bad = lambda one: isinstance(one, Machine) and one.name == "bad"  # noqa: E731
        bugs.put(patch.setattr, Machine.describe, is_bad)
        world.add_machine("bad")
        world.submit("queue 8")
        world.wait(30)
        assert set(world.running().values()) == {"node"}
        assert world.rollbacks == suspects.STRIKES
    world.wait(suspects.SUSPEND_SECONDS)
    assert len(world.running()) == 8


def test_jobs_run_while_a_part_of_the_step_keeps_raising(world, monkeypatch):
    bugs.put(monkeypatch.setattr, drain.update, lambda one: isinstance(one, State))
    world.wait(30)
    world.submit("queue 6")
    finish_all(world)
    assert not world.queue() and world.rollbacks == suspects.STRIKES


COLUMNS = {"jobs": "data", "stretches": "data", "clusters": "data", "descriptions": "data"}
COLUMNS |= {"history": "data", "outbox": "data", "ledger": "body"}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("table", COLUMNS)
def test_the_manager_starts_with_any_row_damaged(world, table, seed):
    world.expected_errors, rng = (Exception,), Random(seed)
    world.submit("queue 3")
    world.finish("1.0")
    world.submit("request_cpus = 9\nqueue 5")
    world.act("hold", "2")
    world.manage("drain", "node", pace="peaceful", then="resume")
    world.couriers["ana"].stuck = True
    world.finish("1.1")
    world.kill_manager()
    with contextlib.closing(sqlite3.connect(world.folder / "queue.sqlite")) as database, database:
        column = COLUMNS[table]
        (data,) = rng.choice(database.execute(f"SELECT {column} FROM {table}").fetchall())
        cut = data[: rng.randrange(len(data))]
        damaged = rng.choice((cut, "[true]" if table == "ledger" else msgpack.encode([True] * 5)))
        database.execute(f"UPDATE {table} SET {column} = ? WHERE {column} = ?", (damaged, data))
    world.couriers["ana"].stuck = False
    world.restart_manager()
    world.manage("cancel", "node")
    world.submit("queue")
    finish_all(world)
    assert world.story("3.0") == "submit execute terminated"
    assert set(world.queue().values()) == {Status.HELD}
    assert {f"2.{proc}" for proc in range(5)} <= world.queue().keys()
    world.act("remove", "1", "2")
    assert not world.queue() and len(world.ads("history")) >= 8


@pytest.fixture
def shared(world):
    """A pool whose second submit host has a running job, 1.0, and a waiting one."""
    world.configure(f"POOL_ADMINISTRATORS = {ROOT}")
    hosts.share(world)
    annex = Access(world, USERS, hosts.ANNEX)
    first, world.access = world.access, annex
    world.submit("request_cpus = 4\nqueue 2")
    world.access = first
    world.points.remove(annex)
    world.call("revoke_host", {"name": "annex"}, ROOT)
    return world


def join(world, role):
    members = world.manager.engine.members
    members.put(Member("annex", role, "", world.now, "annex:9618"))
    members.note_submit_hosts()


@pytest.mark.parametrize("role", ["", "worker"])
def test_the_jobs_of_a_revoked_submit_host_are_held_and_can_be_removed(shared, role):
    if role:
        join(shared, role)
    for job in ("1.0", "1.1"):
        assert shared.get(job, "JobStatus") == Status.HELD
        assert "submit host annex was revoked" in shared.get(job, "HoldReason")
    assert not shared.running()
    assert (role or "revoked") in shared.act("release", "1")["refusal"]
    assert shared.act("remove", "1")["done"] == 2
    assert not shared.queue()


def test_they_run_once_it_is_a_submit_host_again(shared):
    join(shared, "submit")
    shared.points.append(shared.couriers["ana@annex"].access)
    shared.act("release", "1")
    finish_all(shared)
    assert shared.story("1.1") == "submit held released execute terminated"
    assert not shared.queue()


def test_a_revoked_machine_leaves_its_drain_behind_and_a_silent_one_does_not(shared):
    for name in ("silent", "revoked"):
        shared.manager.engine.members.put(Member(name, "worker", "", shared.now))
        shared.add_machine(name)
        shared.call("manage", {"action": "drain", "names": [name]}, ROOT)
        shared.workers.pop(name).wire.hang_up()
    shared.call("revoke_host", {"name": "revoked"}, ROOT)
    assert "revoked" not in shared.state.machines
    shared.wait(shared.state.settings.lease_seconds + 60)
    assert "silent" not in shared.state.machines
    assert list(shared.state.kv_table[drain.DRAIN]) == ["silent"]
