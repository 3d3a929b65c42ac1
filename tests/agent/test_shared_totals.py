"""A shared host's top cgroup keeps all users' jobs within MEMORY, and behind the owner."""

import os

import pytest
from campus import Campus
from job_totals import CORE, SPIN, busy_owner, hog, owners_lead
from pools import need, until

from kuntur.host.delegation import Delegation
from kuntur.host.home import SHARED_ROOT, Home

HELD = 5


@pytest.fixture(scope="module")
def campus():
    with Campus() as campus:
        need(Delegation(Home(SHARED_ROOT)).can_limit(), "no cgroup can limit jobs here")
        campus.found("head", "NUM_CPUS = 0")
        campus.join("totals", "MEMORY = 4096")
        yield campus
        campus.check_logs()


def reconfigure(campus, line):
    worker = campus.hosts[1]
    worker.spaces.sh(f"echo '{line}' >> /etc/kuntur/kuntur.conf")
    worker.kuntur("reconfig")


def submit(campus, user, script, request=""):
    login = campus.hosts[0].login(user)
    login.script("job.sh", script)
    return login, login.submit(f"executable = job.sh\n{request}\nqueue")


def test_another_users_job_without_a_request_is_killed_and_not_the_larger_one(campus):
    reconfigure(campus, "MEMORY = 640")
    until(lambda: campus.hosts[0].root.run("condor_status", "-af", "TotalMemory").count("640"))
    script = hog(480, "$WORK/honest", "$WORK/done")
    alice, honest = submit(campus, "alice", script, "request_memory = 512")
    until(lambda: campus.notices("honest"))
    bob, greedy = submit(campus, "bob", hog(400, "$WORK/greedy", "$WORK/done"))
    assert "it has no request_memory" in bob.wait_status(greedy, HELD)["HoldReason"]
    assert not campus.notices("greedy")
    campus.post("done")
    [ad] = alice.wait_gone(honest)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 1)


def test_the_owner_comes_first_by_default_and_not_after_a_reconfig_that_says_so(campus):
    alice, job = submit(campus, "alice", f"exec sh -c '{SPIN}'")

    def spinning():
        processes = campus.hosts[1].spaces.first.children(recursive=True)
        return [one.pid for one in processes if one.name() == "sh" and SPIN in one.cmdline()]

    [pid] = until(spinning)
    os.sched_setaffinity(pid, {CORE})
    with busy_owner(*campus.hosts[1].in_cgroups) as owner:
        assert owners_lead(owner, pid) > 4
        reconfigure(campus, "JOB_GROUP_NICE = 0")
        until(lambda: owners_lead(owner, pid) < 3)
    alice.run("condor_rm", job)
