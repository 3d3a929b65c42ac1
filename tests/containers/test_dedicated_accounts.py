"""Dedicated accounts on hosts whose lists of users are not as Kuntur would like them."""

import pytest
from campus import Campus
from pools import until

pytestmark = pytest.mark.timeout(200)

JOB = "executable = /usr/bin/id\nrun_as_owner = false\noutput = out\nlog = log\nqueue"


@pytest.fixture
def host():
    with Campus() as campus:
        yield campus.found("head")
        campus.check_logs()


def identity(login, job):
    until(lambda: (5, job, 0) in login.events("log"), "its end")
    return login.read("out").split()[:2]


def test_the_numbers_of_real_users_and_groups_are_skipped(host):
    host.spaces.sh("useradd -lMN -u 60600 carol; groupadd -g 60601 patients")
    alice = host.login("alice")
    shown = identity(alice, alice.submit(JOB))
    assert shown == ["uid=60602(kuntur-60602)", "gid=60602(kuntur-60602)"]


def test_jobs_run_without_a_name_if_etc_is_read_only(host):
    host.spaces.sh("mount -o remount,bind,ro /etc")
    alice = host.login("alice")
    assert identity(alice, alice.submit(JOB)) == ["uid=60600", "gid=60600"]


def test_a_half_made_account_runs_no_job_until_it_is_expired(host):
    host.spaces.sh("""
        groupadd -g 60600 kuntur-60600; useradd -rlM -u 60600 -g 60600 kuntur-60600
        mount -o remount,bind,ro /etc""")
    alice = host.login("alice")
    job = alice.submit(JOB)
    until(lambda: "refused: usermod failed" in host.path("log", "helper.log").read_text())
    assert (1, job, 0) not in alice.events("log")
    host.spaces.sh("mount -o remount,bind,rw /etc")
    assert identity(alice, job)[0] == "uid=60600(kuntur-60600)"
    assert host.spaces.sh("getent shadow kuntur-60600").split(":")[7] == "1"
