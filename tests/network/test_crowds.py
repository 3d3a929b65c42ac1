"""A manager with many workers: all dial at once, each takes descriptors, and many jobs report."""

import asyncio
import os
import socket
import sys
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest
from pools import until
from simulator.world import World

from kuntur.agent.runner import fetch_limit
from kuntur.agent.runner.__main__ import FEW_RUNS
from kuntur.host.membership import split_address
from kuntur.manager.server import usage_batching
from kuntur.model.runs import Measured, Usage
from kuntur.net.handshakes import HANDSHAKES_PER_TURN, HandshakeQueue

BENCH = Path(__file__).parents[2] / "bench"


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    yield world
    world.kill_manager()


def test_in_a_crowd_the_newest_are_greeted_first_and_those_who_gave_up_never():
    pairs, rounds = [socket.socketpair() for _ in range(5 * HANDSHAKES_PER_TURN)], [[]]

    async def greet(connection, host):
        rounds[-1].append(int(host))
        connection.close()

    async def crowd():
        with closing(HandshakeQueue(greet)) as reception:
            for n, (ours, theirs) in enumerate(pairs):
                reception.add(ours, str(n))
                if n < 2 * HANDSHAKES_PER_TURN:
                    theirs.close()
            while any(ours.fileno() >= 0 for ours, _ in pairs):
                rounds.append([])
                await asyncio.sleep(0)

    asyncio.run(crowd())
    for _, theirs in pairs:
        theirs.close()
    assert [n for one in rounds for n in one] == [*range(2 * HANDSHAKES_PER_TURN, len(pairs))][::-1]
    assert max(map(len, rounds)) == HANDSHAKES_PER_TURN


def test_a_manager_takes_all_the_descriptors_it_may_and_says_when_they_run_out(machines):
    head = machines.new("head")
    head.found()
    head.run("kuntur", "down")
    head.run("sh", "-c", "ulimit -Sn 64 && ulimit -Hn 150 && kuntur up")
    address = split_address(head.membership["address"])
    with ExitStack() as crowd:
        for _ in range(200):
            crowd.enter_context(socket.create_connection(address))
        until(lambda: "all 150 descriptors are in use" in head.log("manager"))
        assert "slot1@head" in head.run("condor_status")
    machines.new("worker").join(head)
    assert "slot1@worker" in head.run("condor_status")


def test_the_usage_reports_of_many_jobs_share_a_commit(world, monkeypatch):
    monkeypatch.setattr(usage_batching, "FEW_RUNS", 2)
    world.add_machine()
    world.submit("queue 4")
    writes = world.manager.store.writes
    for seconds, (worker, run) in enumerate(world.runs(), 1):
        worker.post(Measured(run.id, Usage(user_cpu=seconds)))
        world.settle()
    assert world.manager.store.writes == writes
    world.finish("1.3")
    world.wait(1)
    world.restart_manager()
    assert [world.get(f"1.{proc}", "RemoteUserCpu") for proc in range(3)] == [1, 2, 3]
    assert world.story("1.3") == "submit execute terminated"


def test_slots_can_come_in_layers_and_for_some_machines_only(world):
    for name in ("a.lab", "b.lab", "c.lab"):
        world.add_machine(name, cpus=2, Room=f'"{name}"')
    world.submit("queue 5")
    whole = [ad for ad in world.call("slots")["ads"] if ad["Machine"] != '"b.lab"']
    page = world.call("slots", {"layered": True, "hosts": ["A", "c.lab"]})
    shared = [one["attributes"] for one in page["shared"] for _ in range(one["count"])]
    assert [base | ad for base, ad in zip(shared, page["ads"], strict=True)] == whole
    assert len(page["shared"]) == 2 and not any("Room" in ad for ad in page["ads"])


def test_running_jobs_keep_no_connection_and_a_crowded_runner_takes_more_descriptors(machines):
    count, head = FEW_RUNS + 16, machines.new("head", "START = false")
    worker = machines.new("worker", f"NUM_CPUS = {count}\nMEMORY = {128 * count}")
    head.found()
    worker.run(*head.invite())
    worker.run("sh", "-c", "ulimit -Sn 1000 && kuntur up")
    head.write("input", "given\n")
    os.mkfifo(gate := head.work / "gate")
    head.script("job.sh", f"cat {gate} input")
    files = "should_transfer_files = yes\ntransfer_input_files = input\noutput = out.$(Process)"
    head.submit(f"executable = job.sh\n{files}\nrequest_memory = 128\nqueue {count}")
    until(lambda: head.run("condor_q", "-af", "NumJobStarts").split() == ["1"] * count)
    runner = psutil.Process(worker.daemons()["runner"])
    until(lambda: not runner.net_connections("tcp"))
    soft, hard = runner.rlimit(psutil.RLIMIT_NOFILE)
    assert soft == hard

    def all_are_done():
        os.close(os.open(gate, os.O_RDWR))
        return not head.run("condor_q", "-af", "ProcId")

    until(all_are_done)
    assert {head.read(f"out.{proc}") for proc in range(count)} == {"given\n"}


def test_transfers_take_turns_and_one_that_is_stuck_makes_room(monkeypatch):
    monkeypatch.setattr(fetch_limit, "AT_ONCE", 1)
    monkeypatch.setattr(fetch_limit, "LONG_SECONDS", 0.05)
    line, times = fetch_limit.FetchLimit(), [time.monotonic()]

    def transfer():
        with line.acquire():
            times.append(time.monotonic())

    with line.acquire():
        (second := threading.Thread(target=transfer)).start()
        second.join()
    assert times[1] >= times[0] + fetch_limit.LONG_SECONDS


@pytest.mark.parametrize(
    ("command", "figure"),
    [
        ("matching.py --machines 75 --fewer 50 --users 10 --requirements 60 --ends 30", "ratio"),
        ("fleet.py --agents 8 --jobs 40 --seconds 1", "all agents are back"),
        ("running.py --jobs 3 --seconds 1", "on a worker: memory"),
    ],
)
def test_the_benchmarks_of_scale_pass_their_own_checks(machines, command, figure):
    program, *options = command.split()
    assert figure in machines.new("bench").run(sys.executable, BENCH / program, *options)
