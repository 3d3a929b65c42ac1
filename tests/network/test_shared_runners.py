"""Several runners of one user on a shared host, with the real root helper."""

import re

import pytest
from campus import Campus
from pools import until

WAITS = 'echo $$ $(id -G) > "$WORK/$1.part"; mv "$WORK/$1.part" "$WORK/$1"; await $1.go'


@pytest.fixture(scope="module")
def campus():
    with Campus() as campus:
        campus.found("head", "SUBMIT_HOST_RUNS_JOBS = true")
        yield campus
        campus.check_logs()


def start_waiting(campus, user, name, more=""):
    """The job's cluster, its runner's process id and its groups."""
    user.script("waits.sh", WAITS)
    job = user.submit(f"executable = waits.sh\narguments = {name}\n{more}\nqueue")
    until(lambda: campus.notices(name))
    pid, *groups = map(int, (campus.board / name).read_text().split())
    for _ in ("shim", "launcher", "runner"):
        pid = int(user.host.spaces.sh(f"cut -d' ' -f4 /proc/{pid}/stat"))
    return job, pid, groups


@pytest.mark.parametrize("as_owner", [True, False], ids=["own account", "dedicated account"])
def test_a_job_that_kills_its_parent_is_held_alone(campus, as_owner):
    alice, name = campus.hosts[0].login("alice"), f"innocent-{as_owner}"
    more = f"+RunAsOwner = {as_owner}\nshould_transfer_files = yes"
    innocent, *_ = start_waiting(campus, alice, name, more)
    alice.script("guilty.sh", "kill -9 $PPID; sleep 300")
    guilty = alice.submit(f"executable = guilty.sh\n{more}\nqueue")
    assert "$PPID" in alice.wait_status(guilty, 5)["HoldReason"]
    campus.post(f"{name}.go")
    (done,) = alice.wait_gone(innocent)
    assert (done["ExitCode"], done["NumJobStarts"]) == (0, 1)


def test_a_stopped_runner_is_continued(campus):
    head = campus.hosts[0]
    bob = head.login("bob")
    job, runner, _ = start_waiting(campus, bob, "stopped")
    bob.run("sh", "-c", f"kill -STOP {runner}")
    campus.post("stopped.go")
    assert bob.wait_gone(job)[0]["NumJobStarts"] == 1


def test_after_a_restart_new_jobs_have_the_users_present_groups(campus):
    head = campus.hosts[0]
    bob = head.login("bob")
    first, old, groups = start_waiting(campus, bob, "before")
    head.spaces.sh("groupadd -g 52100 lab; usermod -aG lab bob")
    head.kuntur("up", "-restart")
    second, new, present = start_waiting(campus, bob, "after")
    assert set(present) == {*groups, 52100}
    assert {"runner.bob": old, "runner-2.bob": new}.items() <= head.root.daemons().items()
    campus.post("before.go")
    until(lambda: "runner.bob" not in head.root.daemons(), "the old runner to end")
    campus.post("after.go")
    assert [bob.wait_gone(job)[0]["NumJobStarts"] for job in (first, second)] == [1, 1]
    until(lambda: "runner-2.bob" not in head.root.daemons(), "the spare runner to end")


def test_up_points_units_whose_python_has_gone_to_its_own(campus):
    head = campus.hosts[0]
    unit = head.path("systemd", "kuntur-agent.service")
    whole = unit.read_text()
    unit.write_text(re.sub(r"ExecStart=.* -P", 'ExecStart="/moved away/python" -P', whole))
    head.kuntur("up")
    assert unit.read_text() == whole


def test_a_runner_whose_launcher_has_died_is_replaced(campus):
    alice = campus.hosts[0].login("alice")
    job, runner, _ = start_waiting(campus, alice, "launched")
    alice.host.spaces.sh(f"kill -9 $(cat /proc/{runner}/task/{runner}/children)")
    campus.post("launched.go")
    later, *_ = start_waiting(campus, alice, "later")
    campus.post("later.go")
    assert [alice.wait_gone(one)[0]["ExitCode"] for one in (job, later)] == [0, 0]
