"""The limits on all jobs together with cgroup version 2, on a real kernel under QEMU."""

from pathlib import Path

import pytest
from qemu import boot

pytestmark = pytest.mark.timeout(400)

# Whether the kernel killed a job, and whether its own limit was the cause.
ALIVE, KILLED_FOR_OTHERS, KILLED_AT_ITS_LIMIT = [False, False], [True, False], [True, True]


@pytest.fixture(scope="module")
def saw(tmp_path_factory):
    return boot(Path(__file__).with_name("totals_v2_guest.py"), tmp_path_factory.mktemp("guest"))


def test_at_the_total_the_job_without_a_request_is_killed_and_not_the_larger_one(saw):
    assert (saw["honest"], saw["greedy"]) == (ALIVE, KILLED_FOR_OTHERS)


def test_a_lower_total_leaves_running_jobs_their_requests(saw):
    assert saw["after lowering"] == ALIVE


def test_only_a_job_that_reached_its_own_limit_is_blamed(saw):
    assert saw["within its request"] == KILLED_FOR_OTHERS
    assert saw["over its request"] == KILLED_AT_ITS_LIMIT


def test_the_owner_comes_before_all_jobs_together(saw):
    assert saw["lead at 0"] < 2
    assert saw["lead at 10"] > 4
    assert saw["personal lead"] > 4
