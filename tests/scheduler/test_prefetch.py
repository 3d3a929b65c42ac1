"""Runs that are sent to a slot before it is free."""

import pytest
from simulator.bare import Bare

from kuntur.model import runs
from kuntur.model.codes import Event, Status
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.lifecycle import prefetch
from kuntur.scheduler.machines import slot_ads

SUCCESS = runs.Exit(0)


class Stage(Bare):
    """One machine, whose runs are known by their jobs."""

    def __init__(self, folder, cpus=1):
        super().__init__(folder)
        self.add_machine("node", {"Cpus": cpus, "Memory": 4096})
        self.orders, self.logged = {}, []

    def go(self):
        """The jobs that are started, with a + if that is ahead of time."""
        step = self.scheduler.step(self.now)
        self.logged += [errand.task for message in step.courier_tasks for errand in message.tasks]
        starts = [order for _, order in step.orders if isinstance(order, runs.StartRun)]
        named = {f"{one.job['ClusterId']}.{one.job['ProcId']}": one for one in starts}
        self.orders |= named
        return [job + "+" * order.is_prefetched for job, order in named.items()]

    def finish(self, job, prefetch_limit=3):
        self.end("node", self.orders[job].run, exit=SUCCESS, prefetch_limit=prefetch_limit)
        return self.go()

    def decline(self, job):
        self.end("node", self.orders[job].run, lost="late", declined=True)
        return self.go()

    def job(self, job):
        return self.state.find(*map(int, job.split(".")))

    def running(self):
        return [repr(job) for job in self.state.runs.values() if job.status == Status.RUNNING]

    def story(self, job):
        events = [one for one in self.logged if hasattr(one, "path")]
        mine = [one for one in events if f"{one.cluster}.{one.proc}" == job]
        return [Event(one.code).name.lower() for one in mine]


@pytest.fixture
def stage(tmp_path):
    """1.1 runs, and 1.2 to 1.4 wait for its slot."""
    stage = Stage(tmp_path)
    stage.submit("ana", "log = /log\njob_machine_attrs = Machine\nqueue 20")
    assert stage.go() == ["1.0"]
    assert stage.finish("1.0") == ["1.1", "1.2+", "1.3+", "1.4+"]
    return stage


def test_a_waiting_run_is_idle_and_takes_nothing_until_its_turn(stage):
    assert stage.running() == ["1.1"]
    assert len(list(slot_ads.listing(stage.state.machines["node"], ""))) == 2
    assert stage.finish("1.1") == ["1.5+"]
    assert stage.running() == ["1.2"]
    assert stage.state.machines["node"].partitions[1].free.amounts["cpus"] == 0


def test_runs_given_back_leave_no_trace_though_that_is_heard_of_too_late(stage):
    stage.end("node", stage.orders["1.1"].run, exit=SUCCESS)
    for job in ("1.2", "1.3", "1.4"):
        stage.end("node", stage.orders[job].run, lost="late", declined=True)
    assert stage.go() == ["1.2"]
    assert stage.story("1.3") == stage.story("1.4") == []
    job = stage.job("1.3")
    assert (job.status, job.lookup("numshadowstarts")) == (Status.IDLE, 0)
    assert [job.lookup(key) for key in ("remotehost", "jobstartdate", "numvacates")] == [None] * 3


def test_it_is_sent_with_the_ad_that_it_will_have(stage):
    stage.finish("1.1")
    limits = {"KunturMaxTransferInputMB": "1048576", "KunturMaxTransferOutputMB": "1048576"}
    assert stage.orders["1.2"].job == stage.job("1.2").texts() | limits


def test_nothing_goes_ahead_unless_the_worker_asks(stage):
    assert [stage.finish(f"1.{n}", prefetch_limit=0) for n in range(1, 5)] == [[], [], [], ["1.5"]]


def test_a_run_that_is_given_back_leaves_no_trace(stage):
    assert [stage.decline(f"1.{n}") for n in (2, 3, 4)] == [[], [], []]
    assert stage.story("1.2") == []
    assert stage.finish("1.1", prefetch_limit=0) == ["1.2"]
    assert stage.job("1.2").lookup("numshadowstarts") == 1


def test_another_user_gets_the_slot_once_the_match_is_old(stage):
    stage.submit("ben", "queue")
    stage.now += prefetch.MATCH_SECONDS + 0.01
    assert [stage.finish(f"1.{n}") for n in range(1, 5)] == [[], [], [], ["2.0"]]


def test_a_users_own_order_is_kept(tmp_path):
    stage = Stage(tmp_path)
    stage.submit("ana", "queue 3\nrequest_memory = 256\nqueue\nrequest_memory = 128\nqueue 5")
    stage.go()
    assert stage.finish("1.0") == ["1.1", "1.2+"]
    assert [stage.finish(job) for job in ("1.1", "1.2")] == [[], ["1.3"]]


def test_free_slots_are_filled_first(tmp_path):
    stage = Stage(tmp_path, cpus=4)
    stage.submit("ana", "queue")
    stage.go()
    stage.submit("ana", "queue 5")
    assert stage.finish("1.0") == ["2.0", "2.1", "2.2", "2.3", "2.4+"]


def test_a_hold_that_is_in_time(stage):
    job_actions.hold(stage.state, stage.job("1.2"), "by hand")
    stage.decline("1.2")
    stage.finish("1.1")
    assert stage.story("1.2") == ["held"]
    assert stage.running() == ["1.3"]


def test_a_hold_that_is_too_late_is_logged_as_an_eviction(stage):
    job_actions.hold(stage.state, stage.job("1.2"), "by hand")
    stage.finish("1.1")
    assert stage.job("1.2").status == Status.HELD
    stage.finish("1.2")
    assert stage.story("1.2") == ["evicted", "held"]


def test_news_may_overtake_the_end_of_the_run_before(stage):
    stage.finish("1.2", prefetch_limit=0)
    assert stage.story("1.2") == ["terminated"]
    stage.finish("1.1", prefetch_limit=0)
    assert stage.running() == ["1.3"]


def test_the_runs_of_a_lost_machine_may_all_have_begun(stage):
    stage.now += 2e7
    stage.go()
    assert [stage.story(f"1.{n}") for n in range(1, 6)] == [["evicted"]] * 4 + [[]]
    assert not stage.state.runs
    assert not stage.state.machines["node"].prefetch_queues


@pytest.mark.parametrize("overtakes", [False, True])
def test_a_run_that_ends_before_its_eviction_arrives_is_not_repeated(stage, overtakes):
    job_actions.vacate(stage.state, stage.job("1.2"), "The machine is drained.")
    for job in ("1.2", "1.1") if overtakes else ("1.1", "1.2"):
        stage.finish(job, prefetch_limit=0)
    assert stage.story("1.2") == ["terminated"]


def test_a_hold_and_a_release_that_are_too_late_are_both_logged(stage):
    job_actions.hold(stage.state, stage.job("1.2"), "by hand")
    job_actions.release(stage.state, stage.job("1.2"), "by hand")
    stage.finish("1.1", prefetch_limit=0)
    stage.finish("1.2", prefetch_limit=0)
    assert stage.story("1.2") == ["evicted", "held", "released"]
