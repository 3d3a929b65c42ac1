"""Each host of a pool of several machines replaces its own dead and frozen daemons."""

import os
import signal

from campus import Campus
from pools import until


def test_both_hosts_of_an_ordinary_users_pool_restart_their_daemons(pair):
    head, worker = pair.head, pair.worker
    head.script("job.sh", 'echo run >> "$WORK/runs"; await go')
    head.submit("executable = job.sh\nlog = log\nqueue")
    until(lambda: head.read("runs"))
    for host in (head, worker):
        for role, pid in host.daemons().items():
            if role in ("manager", "access", "agent"):
                os.kill(pid, signal.SIGKILL)
    head.write("go")
    until(lambda: (5, 1, 0) in head.events("log"), "the job to end")
    assert head.read("runs") == "run\n"
    assert "manager" not in worker.daemons()


def test_the_root_helper_replaces_dead_daemons_and_a_users_frozen_courier():
    with Campus() as campus:
        head = campus.found("head")
        alice = head.login("alice")
        alice.script("job.sh", 'touch "$WORK/run.$$"; await go')
        alice.submit("executable = job.sh\nlog = log\nqueue")
        until(lambda: campus.notices("run.*"))
        pids = head.root.daemons()
        head.spaces.sh(f"kill -STOP {pids['courier.alice']}")
        head.spaces.sh(f"kill -KILL {pids['manager']} {pids['access']} {pids['agent']}")
        campus.post("go")
        until(lambda: (5, 1, 0) in alice.events("log"), "the job to end")
        assert len(campus.notices("run.*")) == 1
        assert head.root.daemons()["courier.alice"] != pids["courier.alice"]
