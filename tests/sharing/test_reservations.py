from collections import Counter

import pytest


@pytest.fixture
def pool(pool):
    pool.configure("RESERVE_AFTER = 20")
    return pool


def starve(pool, small="", large="request_cpus = 4", user="ben"):
    """Small jobs of ana's keep passing the large job 2.0, for as long as that is allowed."""
    pool.add_machine()
    pool.submit(f"{small}\nqueue 100")
    pool.submit(f"{large}\nqueue", user)
    pool.turn_over(4, 4)
    pool.wait(15)


@pytest.mark.parametrize(
    ("large", "user"),
    [
        ("request_cpus = 4", "ben"),
        ("request_memory = 4G", "ben"),
        ("request_cpus = 4\npriority = 1", "ana"),
    ],
)
def test_a_large_job_gets_its_turn(pool, large, user):
    starve(pool, large=large, user=user)
    assert pool.why("2.0")[0] == "reserved"
    pool.turn_over(3)
    assert pool.why("1.99")[0] == "kept"
    pool.turn_over(1)
    assert list(pool.running()) == ["2.0"]
    pool.finish("2.0")
    assert pool.cores() == {"ana": 4}


def test_a_job_larger_than_anybodys_share_gets_its_turn_and_no_more(pool):
    pool.configure("PRIORITY_HALFLIFE = 1000\nJOB_DEFAULT_LEASE_DURATION = 100000")
    for user in range(8):
        pool.submit(f"accounting_group_user = u{user}\nqueue 200")
    pool.submit("request_cpus = 8\nqueue 200", "ben")
    pool.add_machine(cpus=8)
    used = Counter()
    for _ in range(300):
        used.update(pool.cores())
        pool.turn_over(1, 30)
    assert 0.7 < used["ben"] / used["u0"] < 1.5, used


def test_no_room_is_kept_for_a_job_whose_turn_has_not_come(pool):
    starve(pool, user="ana")
    pool.turn_over(8, 10)
    assert len(pool.running()) == 4


def test_no_room_is_kept_for_a_nice_job_or_when_the_site_says_so(pool):
    starve(pool, large="request_cpus = 4\nnice_user = true")
    pool.configure("RESERVE_AFTER = 20\nRESERVE_AT_MOST = 0")
    pool.submit("request_cpus = 4\nqueue", "cat")
    pool.turn_over(8, 10)
    assert len(pool.running()) == 4


def test_short_jobs_fill_the_gap_if_they_will_be_gone_in_time(pool):
    starve(pool, small="allowed_job_duration = 300")
    pool.turn_over(2)
    pool.submit("allowed_job_duration = $(n)\npriority = -1\nqueue n in 400 200")
    assert "3.1" in pool.running() and len(pool.running()) == 3
    assert "AllowedJobDuration 2" in pool.why("3.0")[1]
    assert "at the latest" in pool.why("2.0")[1]
    pool.turn_over(3)
    assert list(pool.running()) == ["2.0"]


def test_when_the_gap_is_unknown_short_jobs_fill_it_until_the_older_ones_are_gone(pool):
    starve(pool)
    pool.submit("allowed_execute_duration = 600\npriority = -1\nqueue 50")
    pool.turn_over(3, 1)
    assert len(pool.running()) == 4
    pool.turn_over(4, 1)
    assert list(pool.running()) == ["2.0"]


def test_only_what_the_large_job_lacks_is_kept(pool):
    starve(pool, large="request_cpus = 2")
    pool.turn_over(2)
    assert pool.cores() == {"ana": 2, "ben": 2}


def test_kept_room_yields_to_a_job_that_is_far_ahead(pool):
    starve(pool)
    pool.turn_over(2)
    pool.factor("cat", 1)
    pool.submit("queue", "cat")
    assert pool.cores() == {"ana": 3, "cat": 1}


def test_the_room_is_free_again_when_the_large_job_goes(pool):
    starve(pool)
    pool.turn_over(3)
    pool.act("hold", "2.0", user="ben")
    assert pool.cores() == {"ana": 4}


def test_room_is_not_kept_for_ever_behind_a_job_that_never_ends(pool):
    pool.configure(
        "RESERVE_AFTER = 10\nPERIODIC_EXPR_INTERVAL = 20\nJOB_DEFAULT_LEASE_DURATION = 1e6"
    )
    starve(pool)
    pool.turn_over(3)
    pool.tick(86500)
    pool.wait(40)
    assert pool.cores() == {"ana": 4}


def test_a_job_that_needs_much_of_a_limit_gets_its_turn(pool):
    pool.configure("RESERVE_AFTER = 20\nDISK_LIMIT = 100")
    starve(pool, small="concurrency_limits = disk:40", large="concurrency_limits = disk:90")
    pool.turn_over(2)
    assert list(pool.running()) == ["2.0"]
