"""Parallel jobs in the real manager, with simulated machines."""

import random

import pytest
from simulator.world import World

from kuntur.errors import KunturError
from kuntur.model.runs import Chirped, Evicting, Exit, Fault

NODES = "node_execute node_execute"


class Pool(World):
    def parallel(self, count, more="", user="ana"):
        text = f"universe = parallel\narguments = $(Node)\nmachine_count = {count}\n{more}\nqueue"
        return self.submit(text, user)

    def nodes(self, job):
        """Each live node's worker and run, by its number."""
        alive = [(worker, run) for worker, run in self.runs() if run.job == job and run.alive]
        return {int(run.ad["Node"]): (worker, run) for worker, run in alive}

    def end_node(self, job, number, code=0, **how):
        worker, run = self.nodes(job)[number]
        worker.end(run, **{"exit": Exit(code), "staged": True, **how})
        self.settle()

    def crash(self):
        self.kill_manager()
        self.start_manager()

    def why(self, job):
        [why] = self.call("why", {"select": {"ids": [job]}, "analyze": False})["whys"]
        return why["cause"], "\n".join([*why["lines"], why["fix"]])


@pytest.fixture
def pool(tmp_path):
    pool = Pool(tmp_path, "licence_LIMIT = 3")
    pool.add_machine("a", cpus=2)
    pool.add_machine("b", cpus=2)
    yield pool
    pool.kill_manager()


def test_all_nodes_start_together_or_none(pool):
    pool.submit()
    pool.parallel(4)
    assert pool.nodes("2.0") == {}
    assert "It needs 4 slots at once, and there is free capacity for 3." in pool.why("2.0")[1]
    pool.finish("1.0")
    assert {n: run.ad["Args"] for n, (_, run) in pool.nodes("2.0").items()} == {
        n: f'"{n}"' for n in range(4)
    }
    assert pool.story("2.0") == f"submit {NODES} {NODES} execute"
    hosts = "slot1_1@{0},slot1_2@{0},slot1_1@{1},slot1_2@{1}"
    assert pool.get("2.0", "RemoteHosts") in (hosts.format(*"ab"), hosts.format(*"ba"))
    assert pool.state.matchmaker.accounts.named["ana@pool"].in_use == 4
    assert list(pool.slots("JobId").values()).count("2.0") == 4


def test_node_0_ends_the_job_and_gives_its_status(pool):
    pool.parallel(3)
    pool.end_node("1.0", 1, 5)
    pool.wait(60)
    assert pool.nodes("1.0").keys() == {0, 2}
    pool.end_node("1.0", 0, 3)
    pool.restart_manager()
    pool.wait(10)
    assert pool.story("1.0").endswith("execute node_terminated node_terminated terminated")
    assert pool.get("1.0", "JobStatus", "ExitCode", "RemoteUserCpu") == (4, 3, 3.0)
    assert pool.published == ["1.0"] * 3
    assert pool.runs() == []


def test_a_quick_node_0_cuts_off_no_node_that_is_still_starting(pool):
    slow = pool.workers["b"]
    slow.advance = lambda run: None
    pool.parallel(2, 'request_cpus = 2\nrank = Machine == "a"')
    pool.end_node("1.0", 0)
    pool.wait(60)
    del slow.advance
    pool.settle()
    pool.wait(10)
    assert (
        pool.story("1.0") == "submit node_execute node_terminated node_execute execute terminated"
    )


def test_preempting_one_node_evicts_all(pool):
    pool.add_machine("c", cpus=1, Rank='Owner == "ben"')
    pool.parallel(5)
    pool.submit('requirements = Machine == "c"\nqueue', "ben")
    pool.wait(10)
    assert pool.running() == {"2.0": "c"}
    assert "preempted" in pool.get("1.0", "VacateReason")


def test_wait_for_all(pool):
    pool.parallel(2, '+ParallelShutdownPolicy = "WAIT_FOR_ALL"')
    pool.end_node("1.0", 0, 3)
    pool.wait(600)
    pool.end_node("1.0", 1, 7)
    assert pool.get("1.0", "JobStatus", "ExitCode") == (4, 3)


@pytest.mark.parametrize("head_fails", [False, True])
def test_a_lost_node_requeues_the_run_only_after_its_lease(pool, head_fails):
    pool.parallel(2, "request_cpus = 2")
    lost = pool.nodes("1.0")[1][0]
    pool.add_machine("c", cpus=2)
    lost.wire.hang_up()
    lost.lose_power()
    if head_fails:
        pool.end_node("1.0", 0, 1)
    pool.wait(20)
    assert pool.get("1.0", "JobStatus", "NumJobStarts") == (2, 1)
    assert pool.why("1.0")[0] == "silent"
    pool.wait(pool.state.settings.lease_seconds)
    assert pool.story("1.0").endswith(f"evicted {NODES} execute")
    assert pool.get("1.0", "VacateReason").startswith(f"Node 1 on {lost.name} was lost. Nothing")


def test_one_machines_eviction_takes_all_nodes_and_is_no_failure(pool):
    pool.parallel(2, "request_cpus = 2")
    worker, run = pool.nodes("1.0")[1]
    head, first = pool.nodes("1.0")[0]
    head.obedient = False
    worker.post(Evicting(run.id, "The owner is back.", 30))
    pool.settle()
    assert first.stop
    pool.end_node("1.0", 0, 1)
    assert pool.get("1.0", "JobStatus", "NumJobStarts", "VacateReason") == (
        (2, 2, "The owner is back.")
    )


def test_a_nodes_fault_holds_the_job(pool):
    pool.parallel(2)
    pool.end_node("1.0", 1, exit=None, fault=Fault(34, 102, "Too much memory"))
    assert pool.get("1.0", "HoldReason").startswith("Node 1 on ")
    assert pool.runs() == []


def test_hold_release_suspend_and_remove_reach_every_node(pool):
    pool.parallel(2, "request_cpus = 2")
    pool.act("suspend", "1.0")
    pool.restart_manager()
    assert [run.paused for _, run in pool.runs()] == [True, True]
    pool.act("continue", "1.0")
    pool.act("hold", "1.0")
    assert pool.runs() == []
    pool.act("release", "1.0")
    pool.act("remove", "1.0")
    assert pool.story("1.0") == (
        f"submit {NODES} execute suspended unsuspended evicted held released "
        f"{NODES} execute evicted aborted"
    )
    assert (pool.queue(), pool.runs(), pool.state.runs) == ({}, [], {})


def test_forcing_a_job_out_frees_every_slot(pool):
    pool.parallel(4)
    for worker in pool.workers.values():
        worker.obedient = False
    pool.act("remove", "1.0")
    pool.act("forcex", "1.0")
    pool.parallel(4)
    assert len(pool.nodes("2.0")) == len(pool.runs()) == 4


def test_nodes_see_what_another_sets_by_chirp(pool):
    pool.parallel(2)
    worker, run = pool.nodes("1.0")[0]
    worker.report(run, Chirped({"Port": "99"}))
    pool.settle()
    assert pool.nodes("1.0")[1][1].ad["Port"] == "99"


def test_each_node_counts_against_a_limit(pool):
    pool.parallel(2, "concurrency_limits = licence")
    pool.parallel(2, "concurrency_limits = licence")
    assert pool.queue() == {"1.0": 2, "2.0": 1}
    assert pool.why("2.0")[0] == "limit"
    [warning] = pool.parallel(4, "concurrency_limits = licence")
    assert "4 of the concurrency limit licence, which is 3" in warning
    pool.act("remove", "1.0")
    assert len(pool.nodes("2.0")) == 2


def test_a_job_larger_than_the_pool_is_told_so_and_blocks_nobody(pool):
    [warning] = pool.parallel(5)
    assert "needs 5 slots at once, and the whole pool has capacity for 4" in warning
    pool.wait(600)
    pool.submit("queue 4")
    assert len(pool.running()) == 4
    assert pool.why("1.0")[0] == "too_large"


def test_the_user_who_has_less_goes_first(pool):
    pool.submit("queue 4")
    pool.parallel(1)
    pool.submit(user="ben")
    pool.finish("1.0")
    assert (pool.queue()["2.0"], pool.queue()["3.0"]) == (1, 2)


def test_two_wide_jobs_neither_deadlock_nor_starve_behind_small_ones(pool):
    pool.submit("queue 200", "cat")
    pool.parallel(3)
    pool.parallel(4, user="ben")
    served = []
    for turn in range(30):
        pool.wait(40)
        if turn == 2:
            assert pool.why("2.0")[0] == "reserved"
            pool.restart_manager()
        oldest = min((run for _, run in pool.runs()), key=lambda run: run.id)
        if oldest.owner == "cat":
            pool.finish(oldest.job)
        else:
            served += [oldest.job] * (oldest.job not in served)
            pool.end_node(oldest.job, 0)
    assert sorted(served) == ["2.0", "3.0"]
    assert len(pool.running()) == 4


def test_queue_statements_describe_different_nodes_of_one_job(pool):
    pool.parallel(1, 'queue\nmachine_count = 2\nrequirements = Machine == "a"')
    assert pool.queue() == {"1.0": 2}
    pool.restart_manager()
    assert {n: worker.name for n, (worker, _) in pool.nodes("1.0").items()} == dict(
        enumerate("baa")
    )


def test_want_parallel_scheduling_starts_plain_jobs_together(pool):
    pool.submit("queue 2")
    pool.submit("wantParallelScheduling = true\nmachine_count = 1\nqueue 3")
    pool.act("hold", "2.1")
    assert "together with 2.1" in pool.why("2.0")[1]
    pool.act("release", "2.1")
    assert len(pool.running()) == 2
    pool.finish("1.0")
    pool.finish("2.0")
    assert sorted(pool.running()) == ["1.1", "2.1", "2.2"]
    assert pool.story("2.0") == "submit execute terminated"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("machine_count = 2000", "at most 1024 nodes"),
        ("checkpoint_exit_code = 85", "no checkpoints"),
        ("log = /log.$(Node)", "share one log"),
        ('+ParallelShutdownPolicy = "WAIT"', "not a shutdown policy"),
    ],
)
def test_refusals(pool, line, words):
    with pytest.raises(KunturError, match=words):
        pool.parallel(2, line)


@pytest.mark.parametrize("seed", range(8))
def test_whatever_happens_each_job_ends_once_and_nothing_stays_taken(pool, seed):
    rng, jobs = random.Random(seed), []

    def submit():
        user = rng.choice(["ana", "ben"])
        pool.parallel(rng.randint(1, 4), user=user) if rng.random() < 0.7 else pool.submit(
            user=user
        )
        jobs.append((f"{len(jobs) + 1}.0", user))

    def end():
        if alive := [(worker, run) for worker, run in pool.runs() if run.alive]:
            worker, run = rng.choice(alive)
            worker.end(run, exit=Exit(rng.randint(0, 1)), staged=True)

    def act():
        job, user = rng.choice(jobs)
        verb = rng.choice(["hold", "release", "vacate", "remove", "suspend", "continue"])
        pool.act(verb, job, user=user)

    losses = [worker.lose_runner for worker in pool.workers.values()]
    submit()
    for _ in range(60):
        rng.choice(
            [submit, end, end, end, act, pool.crash, rng.choice(losses), lambda: pool.wait(70)]
        )()
        if rng.random() < 0.7:
            pool.settle()
            for worker in pool.workers.values():
                assert sum(run.alive for run in worker.runs.values()) <= 2
            for job, _ in jobs:
                runs = [run for _, run in pool.runs() if run.job == job and run.alive]
                assert len({run.ad.get("Node") for run in runs}) == len(runs)
    for job, user in jobs:
        pool.act("release", job, user=user)
    for _ in range(8 * len(jobs)):
        end()
        pool.wait(1)
    assert (pool.queue(), pool.state.runs, pool.disturbed) == ({}, {}, [])
    assert not any(
        one.in_use or one.reserved for one in pool.state.matchmaker.accounts.named.values()
    )
    assert not any(courier.staged for courier in pool.couriers.values())
    for job, _ in jobs:
        assert sum(word in ("terminated", "aborted") for word in pool.story(job).split()) == 1


def test_a_nodes_checkpoint_goes_with_its_job(pool):
    pool.parallel(1)
    worker, run = pool.nodes("1.0")[0]
    worker.checkpoint(run)
    pool.end_node("1.0", 0)
    assert (pool.queue(), pool.couriers["ana"].checkpoints) == ({}, {})
