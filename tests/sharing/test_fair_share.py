import pytest

from kuntur.config import validation
from kuntur.errors import KunturError

GROUPS = """
    GROUP_NAMES = physics, physics.hep, physics.lep, chem
    GROUP_QUOTA_physics = 8
    GROUP_QUOTA_DYNAMIC_physics.hep = 0.75
    GROUP_QUOTA_DYNAMIC_physics.lep = 0.25
    GROUP_QUOTA_chem = 4
"""


def test_equal_users_split_one_machine(pool):
    pool.submit("queue 8")
    pool.submit("queue 8", "ben")
    pool.add_machine(cpus=8)
    assert pool.cores() == {"ana": 4, "ben": 4}


def test_shares_are_inverse_to_priorities_and_what_one_leaves_goes_to_the_rest(pool):
    pool.factor("ben", 3000)
    for user, count in (("ana", 20), ("ben", 20), ("cat", 2)):
        pool.submit(f"queue {count}", user)
    pool.add_machine(cpus=14)
    assert pool.cores() == {"ana": 9, "ben": 3, "cat": 2}


def test_two_users_take_turns_on_one_core(pool):
    pool.add_machine(cpus=1)
    pool.submit("queue 9")
    pool.submit("queue 9", "ben")
    pool.turn_over(6, 60)
    assert sorted(run.owner for run in pool.started[:6]) == ["ana"] * 3 + ["ben"] * 3


def test_usage_rises_and_decays_with_the_half_life_through_restarts(pool):
    pool.configure("PRIORITY_HALFLIFE = 100")
    pool.add_machine(cpus=8)
    pool.submit("request_cpus = 8\nqueue 2")
    pool.wait(50)
    pool.finish("1.0")
    pool.wait(25)
    pool.restart_manager()
    pool.wait(25)
    assert pool.priority("ana") == pytest.approx(4.25)
    pool.finish("1.1")
    pool.restart_manager()
    pool.wait(100)
    assert pool.priority("ana") == pytest.approx(2.125)
    assert pool.accounts()["ana@pool"].record.weighted_seconds == pytest.approx(800)
    pool.wait(400)
    assert pool.priority("ana") == 0.5


def test_past_usage_gives_the_newcomer_more(pool):
    pool.configure("PRIORITY_HALFLIFE = 100")
    pool.add_machine(cpus=4)
    pool.submit("queue 20")
    pool.wait(300)
    pool.submit("queue 20", "ben")
    pool.turn_over(4)
    assert pool.cores() == {"ben": 4}


def test_one_job_after_another_writes_no_account(pool):
    pool.add_machine(cpus=1)
    pool.submit("queue 5")
    stored = pool.manager.store.load().entries
    pool.turn_over(3, 10)
    assert stored and pool.manager.store.load().entries == stored


def test_a_nice_job_gets_only_what_nobody_wants(pool):
    pool.submit("nice_user = true\nqueue 4")
    pool.submit("queue 3", "ben")
    pool.add_machine(cpus=4)
    assert pool.cores() == {"ben": 3, "nice-user.ana": 1}


def test_a_nice_job_has_no_claim_on_the_quota_that_groups_leave(pool):
    pool.configure("GROUP_NAMES = chem\nGROUP_QUOTA_chem = 1\nGROUP_ACCEPT_SURPLUS = true")
    pool.submit("nice_user = true\nqueue 4")
    pool.submit("accounting_group = chem\nqueue 3", "ben")
    pool.add_machine(cpus=4)
    assert pool.cores() == {"chem.ben": 3, "nice-user.ana": 1}


def test_a_misspelt_group_draws_a_warning(pool):
    pool.configure(f"{GROUPS}GROUP_QUOTA_chme = 2")
    pool.add_machine(cpus=16)
    [warning] = validation.warnings(pool.config)
    assert warning.endswith("GROUP_QUOTA_chme has no effect: GROUP_NAMES does not list it")
    assert pool.submit("nice_user = true\nqueue") == []
    assert pool.submit("accounting_group = Physics.hep.atlas\nqueue") == []
    [warning] = pool.submit("accounting_group = phisics\nqueue")
    assert "no accounting group phisics" in warning and "did you mean physics?" in warning


def test_a_policy_in_quotes_draws_a_warning(pool):
    sound = 'START = "a" == "a"\nWANT_HOLD_REASON = "Too hot"'
    pool.configure(f'PREEMPTION_REQUIREMENTS = "RemoteUserPrio > 9"\n{sound}')
    [warning] = validation.warnings(pool.config)
    assert "PREEMPTION_REQUIREMENTS is in quotes" in warning


def test_an_edit_moves_a_waiting_job_to_another_account_but_not_a_running_one(pool):
    pool.add_machine(cpus=1)
    pool.submit("queue 2")
    pool.edit("1", AccountingGroup='"lab"')
    assert pool.accounts()["ana@pool"].in_use == 1
    pool.finish("1.0")
    assert {name: one.in_use for name, one in pool.accounts().items()} == {
        "ana@pool": 0,
        "lab@pool": 1,
    }


def test_a_large_gpu_counts_as_eight_cores(pool):
    pool.submit("request_gpus = 1\nqueue 2")
    pool.submit("queue 20", "ben")
    pool.add_machine(cpus=10, gpus={"a": {}, "b": {}}, SlotWeight="Cpus + 8 * GPUs")
    assert pool.cores() == {"ana": 1, "ben": 9}
    assert pool.accounts()["ana@pool"].in_use == 9


def test_ceilings_and_floors(pool):
    pool.account("setceiling", "ana", 2)
    pool.account("setfloor", "cat", 3)
    pool.factor("cat", 10**6)
    for user in ("ana", "ben", "cat"):
        pool.submit("queue 10", user)
    pool.add_machine(cpus=10)
    assert pool.cores() == {"ana": 2, "ben": 5, "cat": 3}
    pool.act("remove", "2", user="ben")
    pool.account("setceiling", "ana", -1)
    pool.turn_over(3)
    assert pool.cores()["ana"] > 2


@pytest.mark.parametrize(
    ("more", "wanting", "shares"),
    [
        ("", "physics.hep physics.lep chem", [6, 2, 4]),
        ("", "physics.hep chem none", [6, 4, 6]),
        ("GROUP_ACCEPT_SURPLUS_physics.hep = true", "physics.hep chem", [8, 4]),
        ("GROUP_ACCEPT_SURPLUS = true", "physics.hep", [16]),
        ("GROUP_ACCEPT_SURPLUS = true", "physics.hep physics.lep chem none", [6, 2, 4, 4]),
        ("GROUP_ACCEPT_SURPLUS = true\nGROUP_QUOTA_physics = 12", "Physics.LEP chem", [12, 4]),
        ("GROUP_QUOTA_physics = 28", "physics chem", [14, 2]),
        ("GROUP_QUOTA_chem = 24\nNEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = false", "chem", [12]),
    ],
)
def test_quotas_and_surplus(pool, more, wanting, shares):
    pool.configure(GROUPS + more)
    for group in wanting.split():
        pool.submit(f"accounting_group = {group}\nqueue 16")
    pool.add_machine(cpus=16)
    assert [pool.cores()[f"{group}.ana"] for group in wanting.split()] == shares


def test_a_dynamic_quota_follows_the_pool_and_users_share_it(pool):
    pool.configure("GROUP_NAMES = chem\nGROUP_QUOTA_DYNAMIC_chem = 0.5\nGROUP_PRIO_FACTOR_chem = 7")
    for user in ("ana", "ben"):
        pool.submit("accounting_group = chem\nqueue 8", user)
    pool.add_machine("one")
    assert pool.cores() == {"chem.ana": 1, "chem.ben": 1}
    pool.add_machine("two")
    pool.restart_manager()
    assert pool.cores() == {"chem.ana": 2, "chem.ben": 2}
    assert pool.accounts()["chem.ana@pool"].factor == 7
    pool.configure("")
    pool.settle()
    assert pool.cores() == {"chem.ana": 4, "chem.ben": 4}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("GROUP_NAMES = a.b", "has no parent"),
        ("GROUP_QUOTA_DYNAMIC_a = 25", "not a fraction"),
        ("DEFAULT_PRIO_FACTOR = 0", "1 or more"),
        ("PREEMPTION_REQUIREMENTS = RemoteUserPrio >", "PREEMPTION_REQUIREMENTS"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(pool, line, words):
    with pytest.raises(KunturError, match=rf"(?s)pool\.conf:4.*{words}"):
        pool.configure(line)


def test_a_weighted_limit_holds_across_users_and_frees_at_once(pool):
    pool.configure("DISK_T3WORK1_LIMIT = 10000")
    pool.add_machine(cpus=300, memory=10**6)
    for user in ("ana", "ben"):
        pool.submit("concurrency_limits = DISK_T3WORK1:40\nqueue 130", user)
    assert pool.cores() == {"ana": 130, "ben": 120}
    pool.finish("1.0")
    assert pool.cores() == {"ana": 129, "ben": 121}


def test_limits_have_defaults_and_may_depend_on_the_machine(pool):
    pool.configure("CONCURRENCY_LIMIT_DEFAULT = 1\nCONCURRENCY_LIMIT_DEFAULT_net = 2")
    pool.add_machine("a", Switch='"net.one"')
    pool.add_machine("b", Switch='"net.two"')
    pool.submit("concurrency_limits = other\nqueue 3")
    pool.submit("concurrency_limits_expr = TARGET.Switch\nqueue 9", "ben")
    assert pool.cores() == {"ana": 1, "ben": 4}
    pool.finish("2.0")
    assert sorted(m for job, m in pool.running().items() if job[0] == "2") == list("aabb")


def test_a_job_takes_the_least_slot_unless_something_ranks_them(pool):
    pool.add_machine("gpu", cpus=2, gpus={"a": {}})
    pool.add_machine("large", cpus=8, Speed="3")
    pool.add_machine("small", cpus=4, Speed="2")
    pool.submit("queue 2\nrank = Speed\nqueue")
    assert pool.running() == {"1.0": "small", "1.1": "small", "1.2": "large"}
    pool.configure("NEGOTIATOR_POST_JOB_RANK = Cpus")
    pool.submit("queue")
    assert pool.running()["2.0"] == "large"


def test_a_job_is_tried_again_when_what_it_reads_changes(pool):
    worker = pool.add_machine(Ready="false")
    pool.submit("requirements = Ready\nqueue")
    pool.submit("requirements = time() > QDate + 30\nqueue")
    pool.submit("requirements = TARGET.Cpus == 2\nqueue")
    assert not pool.running()
    worker.readvertise(Ready=True)
    pool.settle()
    assert list(pool.running()) == ["1.0"]
    pool.wait(45)
    assert list(pool.running()) == ["1.0", "2.0", "3.0"]


def test_a_start_that_is_false_for_nobody_in_particular_may_be_true_for_a_job(pool):
    start = "KeyboardIdle > 900 || TARGET.Urgent =?= true"
    pool.add_machine("desk", Start=start, KeyboardIdle="0")
    pool.add_machine("later", Start=f"time() > {pool.now + 30:.0f}")
    pool.submit("queue\n+Urgent = true\nqueue")
    assert pool.running() == {"1.1": "desk"}
    pool.wait(45)
    assert pool.running()["1.0"] == "later"


def test_a_periodic_policy_that_is_an_error_is_reported_once(pool, caplog):
    pool.configure('SYSTEM_PERIODIC_HOLD = time() > "noon"')
    pool.add_machine()
    pool.submit("queue 9")
    pool.wait(30)
    assert len(pool.running()) == 4
    assert [record.message.split()[0] for record in caplog.records] == ["SYSTEM_PERIODIC_HOLD"]


def test_a_policy_that_is_an_error_is_reported_once_and_stops_nothing_else(pool, caplog):
    pool.add_machine("broken", Start='Memory > "lots"')
    pool.add_machine("odd", SlotWeight='Cpus * "x"', Rank="1 / 0")
    pool.submit("queue 9")
    pool.submit("queue 9", "ben")
    pool.turn_over(3, 20)
    assert set(pool.running().values()) == {"odd"} and len(pool.running()) == 4
    assert sorted(record.message.split()[0] for record in caplog.records) == [
        *("RANK", "SLOT_WEIGHT", "START")
    ]
    assert 'START = Memory > "lots" evaluates to error' in pool.why("1.8")[1]
