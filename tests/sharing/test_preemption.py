import pytest

TWENTY_PERCENT = "PREEMPTION_REQUIREMENTS = RemoteUserPrio > SubmitterUserPrio * 1.2\n"
LARGE_GPU = {"gpus": {"a": {"GlobalMemoryMb": "40000"}}, "Rank": "TARGET.RequestGPUs > 0"}


@pytest.fixture
def pool(pool):
    pool.configure(TWENTY_PERCENT)
    pool.factor("ben", 10)
    return pool


def test_much_better_priority_preempts_and_slightly_better_does_not(pool):
    pool.factor("cat", 900)
    pool.add_machine(cpus=8)
    pool.submit("request_cpus = 4\nqueue 2")
    pool.submit("request_cpus = 4\nqueue", "cat")
    pool.wait(30)
    assert pool.cores() == {"ana": 8}
    pool.submit("request_cpus = 4\nqueue", "ben")
    assert pool.cores() == {"ana": 4, "ben": 4}
    [evicted] = pool.evictions()
    assert "preempted for a job of ben@pool, whose priority was better" in pool.why(evicted)[1]


@pytest.mark.parametrize("settings", ["", f"{TWENTY_PERCENT}NEGOTIATOR_CONSIDER_PREEMPTION = no"])
def test_nothing_is_preempted_unless_the_site_asks(pool, settings):
    pool.configure(settings)
    pool.add_machine(cpus=1)
    pool.submit("queue")
    pool.submit("queue", "ben")
    pool.wait(100)
    assert pool.cores() == {"ana": 1}


def test_a_priority_that_worsens_with_use_leads_to_preemption(pool):
    pool.configure(f"{TWENTY_PERCENT}PRIORITY_HALFLIFE = 1000")
    pool.add_machine(cpus=4)
    pool.submit("queue 4")
    pool.submit("queue", "cat")
    assert not pool.evictions()
    pool.wait(60)
    assert pool.cores() == {"ana": 3, "cat": 1}


@pytest.mark.parametrize(
    ("wanted", "evicted"),
    [(1, [1]), (2, [2]), (3, [4]), (6, [2, 4]), (7, [4, 4]), (9, [1, 4, 4]), (13, [])],
)
def test_the_fewest_and_least_jobs_are_evicted(pool, wanted, evicted):
    pool.add_machine(cpus=12)
    pool.submit("request_cpus = $(n)\nqueue n in 1 4 2 1 4")
    pool.submit(f"request_cpus = {wanted}\nqueue", "ben")
    pool.wait(30)
    assert sorted(pool.get(job, "RequestCpus") for job in pool.evictions()) == evicted


def test_the_victim_is_the_one_that_holds_what_is_lacking(pool):
    pool.add_machine(gpus={"small": {"Mb": "1"}, "large": {"Mb": "9"}})
    pool.submit("request_gpus = $(n)\nqueue n in 0 1 1 0")
    pool.submit("request_gpus = 1\nrequire_gpus = Mb > 5\nqueue", "ben")
    assert pool.evictions() == ["1.2"]
    assert pool.run_of("2.0")[1].slot["AssignedGPUs"] == "large"


def test_one_large_victim_makes_room_for_several_and_nobody_else_gets_it(pool):
    workers = [pool.add_machine(name) for name in "ab"]
    pool.submit("request_cpus = 4\nqueue 2")
    for worker in workers:
        worker.obedient = False
    pool.submit("queue 3", "ben")
    pool.wait(30)
    [(worker, run)] = [(worker, run) for worker, run in pool.runs() if run.stop]
    assert pool.why("2.2")[0] == "preempting"
    assert (run.stop.signal, run.stop.grace) == ("SIGTERM", 600)
    pool.restart_manager()
    pool.wait(30)
    assert [run for _, run in pool.runs() if run.stop] == [run]
    worker.end(run, staged=True)
    pool.settle()
    assert pool.cores() == {"ana": 4, "ben": 3}


@pytest.mark.parametrize(
    ("settings", "lines", "ad"),
    [
        ("SOLVER_LIMIT = 2", "concurrency_limits = solver", {}),
        ("GROUP_NAMES = g\nGROUP_QUOTA_g = 2", "accounting_group = g", {}),
        ("", "request_memory = 1024", {"MaxMemoryPerUser": "2048"}),
    ],
)
def test_no_more_is_evicted_than_can_be_used(pool, settings, lines, ad):
    pool.configure(f"PREEMPTION_REQUIREMENTS = true\n{settings}")
    worker = pool.add_machine(cpus=8, memory=9000, **ad)
    pool.submit("queue 8")
    worker.obedient = False
    pool.submit(f"{lines}\nqueue 8", "ben")
    pool.wait(30)
    worker.obedient = True
    pool.wait(30)
    assert len(pool.evictions()) == 2 and len(pool.running()) == 8


def test_preemption_rank_chooses_and_by_default_the_youngest_goes(pool):
    pool.add_machine(cpus=3)
    for _ in range(3):
        pool.submit("queue")
        pool.wait(5)
    pool.submit("queue", "ben")
    assert pool.evictions() == ["3.0"]
    pool.configure(f"{TWENTY_PERCENT}PREEMPTION_RANK = TotalJobRunTime")
    pool.submit("queue", "ben")
    assert pool.evictions() == ["1.0", "3.0"]


def test_preemption_stops_at_fair_shares_and_does_not_swing_back(pool):
    pool.configure("PREEMPTION_REQUIREMENTS = true\nPRIORITY_HALFLIFE = 200")
    pool.add_machine(cpus=8)
    pool.submit("queue 20")
    pool.wait(5)
    pool.submit("queue 20", "cat")
    pool.wait(1500)
    assert pool.cores() == {"ana": 4, "cat": 4}
    assert len(pool.evictions()) == 4


def test_two_users_do_not_take_one_slot_from_each_other_over_and_over(pool):
    pool.configure(f"{TWENTY_PERCENT}PRIORITY_HALFLIFE = 100\nPERIODIC_EXPR_INTERVAL = 60")
    pool.add_machine(cpus=8)
    for user in ("ana", "cat"):
        pool.submit("request_cpus = 8\nqueue", user)
    pool.wait(3000)
    assert pool.evictions() == ["1.0"]


def test_a_group_takes_its_quota_back(pool):
    quotas = "GROUP_NAMES = a, b\nGROUP_QUOTA_a = 6\nGROUP_QUOTA_b = 2\nGROUP_ACCEPT_SURPLUS = true"
    rule = "PREEMPTION_REQUIREMENTS = RemoteGroupResourcesInUse > RemoteGroupQuota"
    pool.configure(f"{quotas}\n{rule}")
    pool.add_machine(cpus=8)
    pool.submit("accounting_group = b\nqueue 8", "ben")
    pool.submit("accounting_group = a\nqueue 8")
    pool.wait(30)
    assert pool.cores() == {"a.ana": 6, "b.ben": 2}


def test_users_of_a_group_that_is_at_its_quota_preempt_each_other(pool):
    pool.configure(f"{TWENTY_PERCENT}GROUP_NAMES = a\nGROUP_QUOTA_a = 2")
    pool.factor("a.ben", 10)
    pool.add_machine(cpus=8)
    pool.submit("accounting_group = a\nqueue 2")
    pool.submit("accounting_group = a\nqueue", "ben")
    assert pool.cores() == {"a.ana": 1, "a.ben": 1}


def test_a_machine_takes_the_job_that_it_prefers_whatever_the_priorities(pool):
    pool.add_machine(cpus=2, **LARGE_GPU)
    pool.submit("queue 9", "ben")
    pool.submit("request_gpus = 1\nqueue 2")
    [evicted] = pool.evictions()
    assert "which node prefers (its RANK)" in pool.why(evicted)[1]
    pool.wait(30)
    pool.finish("2.0")
    assert "2.1" in pool.running() and pool.evictions() == [evicted]


def test_jobs_go_to_a_machine_that_prefers_them_and_others_keep_off_it(pool):
    pool.add_machine("plain", gpus={"a": {}})
    pool.add_machine("choosy", **LARGE_GPU)
    pool.submit("request_gpus = $(n)\nqueue n in 0 1")
    assert pool.running() == {"1.0": "plain", "1.1": "choosy"}


def test_a_job_has_its_retirement_time_unless_it_asks_for_less(pool):
    pool.add_machine(cpus=2, MaxJobRetirementTime="100")
    pool.submit("queue\nmax_job_retirement_time = 0\nqueue")
    pool.submit("queue 2", "ben")
    assert pool.evictions() == ["1.1"]
    pool.wait(99)
    assert "It is retiring" in pool.why("1.0")[1]
    pool.wait(2)
    assert pool.cores() == {"ben": 2}


@pytest.mark.parametrize("change", ["removed", "room", "other machine"])
def test_a_retiring_job_is_spared_if_its_room_is_no_longer_wanted(pool, change):
    pool.add_machine(cpus=2, MaxJobRetirementTime="100")
    pool.submit("queue")
    pool.wait(10)
    pool.submit("queue")
    pool.submit("queue", "ben")
    assert "retirement time is over in 90 s" in pool.why("3.0")[1]
    if change == "removed":
        pool.act("remove", "3", user="ben")
    elif change == "room":
        pool.finish("2.0")
    else:
        pool.add_machine("other")
    pool.wait(200)
    assert not pool.evictions()


def test_a_requirement_that_is_an_error_preempts_nothing_and_is_reported_once(pool, caplog):
    pool.configure('PREEMPTION_REQUIREMENTS = RemoteUserPrio > "much"')
    pool.add_machine()
    pool.submit("queue 4")
    pool.submit("queue 4", "ben")
    pool.wait(50)
    assert not pool.evictions()
    assert [record.message.split()[0] for record in caplog.records] == ["PREEMPTION_REQUIREMENTS"]
