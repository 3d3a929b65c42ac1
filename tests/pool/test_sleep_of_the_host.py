"""A machine sleeps past its lease. Stopping its processes stands in for that."""

import contextlib
import json
import time

import psutil
import pytest
from loopback import Machines
from pools import until

from kuntur.agent.sleep import RENEWAL_SECONDS, SleepWatch
from kuntur.host.home import Home
from kuntur.scheduler import host_sleep
from kuntur.scheduler.agents import LEASE_MARGIN_SECONDS

LEASE = 6
SETTINGS = f"JOB_DEFAULT_LEASE_DURATION = {LEASE}"


def sleep(*pids):
    processes = list(map(psutil.Process, pids))
    for process in processes:
        process.suspend()
    time.sleep(LEASE + LEASE_MARGIN_SECONDS + 2)
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.resume()


def test_only_the_runs_on_the_managers_own_machine_outlive_the_lease(tmp_path):
    with Machines(tmp_path) as machines:
        head, worker = machines.new("head", SETTINGS), machines.new("worker")
        head.found()
        worker.join(head)
        head.script("job.sh", 'echo $$ >>"$WORK/$1"; await go')
        for name in ("head", "worker"):
            job = f'executable = job.sh\narguments = {name}\nrequirements = Machine == "{name}"'
            head.submit(f"{job}\nlog = {name}.log\nqueue")
        jobs = [int(until(lambda name=name: head.read(name))) for name in ("head", "worker")]
        sleep(*head.daemons().values(), *worker.daemons().values(), *jobs)
        until(lambda: len(head.read("worker").split()) == 2, "the worker's job to run again")
        time.sleep(RENEWAL_SECONDS)
        head.write("go")
        head.run("condor_wait", "head.log")
        assert head.read("head") == f"{jobs[0]}\n"
        assert "evicted" not in head.read("head.log")


@pytest.mark.parametrize(
    ("role", "managers", "goes_on"),
    [("", 0, True), ("manager", 1, True), ("manager", 2, False), ("submit", 1, False)],
)
def test_a_runner_waits_for_a_renewal_only_if_no_other_manager_can_have_acted(
    tmp_path, role, managers, goes_on
):
    if role:
        own = {"name": "a", "role": role, "managers": ["a:1", "b:1"][:managers]}
        texts = dict.fromkeys(("authority", "owner", "address"), "")
        (tmp_path / "pool.json").write_text(json.dumps(own | texts))
    now = 0
    watch = SleepWatch(Home(str(tmp_path)), 1, lambda: now)
    now = 5000
    assert watch.lease_end(100) == (5000 + RENEWAL_SECONDS if goes_on else 100)


def test_a_lease_that_ended_before_the_sleep_stays_ended(tmp_path):
    now = 200
    watch = SleepWatch(Home(str(tmp_path)), 1, lambda: now)
    now = 5000
    assert watch.lease_end(100) == 100


def test_the_manager_waits_longer_than_the_runner():
    assert host_sleep.RENEWAL_SECONDS > RENEWAL_SECONDS + 2
