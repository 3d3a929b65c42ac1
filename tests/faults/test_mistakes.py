"""One user's mistake delays nobody else. The order of events is asserted, and never a time."""

import asyncio
import json
import os
import socket

import mistakes
import pytest
from aiohttp import web
from simulator.world import World

from kuntur.errors import KunturError
from kuntur.manager.server import request_limits
from kuntur.model.access_protocol import Call
from kuntur.model.codes import Hold, Status
from kuntur.net import answers, link

BACKTRACKING = f"arguments = {'a' * 40}-$(Process)\n"


@pytest.fixture
def world(tmp_path):
    world = World(tmp_path)
    world.add_machine()
    yield world
    world.kill_manager()


@pytest.mark.timeout(400)
def test_other_jobs_run_during_each_mistake():
    assert len(list(mistakes.measures(queued=2000, clients=10))) == 1 + len(mistakes.MISTAKES)


def test_a_catastrophic_constraint_is_refused_and_removes_nothing(world):
    world.submit("hold = true\narguments = aaa\nqueue", user="ben")
    world.submit(f"hold = true\n{BACKTRACKING}queue 20000", user="ben")
    request = {"action": "remove", "select": {"constraint": mistakes.CATASTROPHIC}}
    with pytest.raises(KunturError, match=r"too much work on 3 jobs, such as job 2\.2"):
        world.call("act", request, user="ben")
    assert world.get("1.0", "JobStatus") == Status.HELD


def test_a_constraint_that_is_an_error_for_cheap_reasons_just_selects_nothing(world):
    world.submit("hold = true\nqueue 10")
    request = {"action": "remove", "select": {"constraint": 'ProcId + "a" || ProcId == 3'}}
    assert world.call("act", request)["matched"] == 0


def test_a_catastrophic_requirement_is_named_at_submit(world):
    [warning] = world.submit(f"requirements = {mistakes.CATASTROPHIC}\n{BACKTRACKING}queue")
    assert "takes too much work" in warning and "a repeat inside a repeat" in warning


@pytest.mark.parametrize("command", ["periodic_remove", "periodic_hold", "requirements", "rank"])
def test_jobs_with_a_catastrophic_rule_are_held_until_it_is_mended(world, command):
    world.submit(f"{command} = {mistakes.CATASTROPHIC}\n{BACKTRACKING}queue 10000", user="ben")
    world.submit()
    assert list(world.running()) == ["2.0"]
    code, reason = world.get("1.9999", "HoldReasonCode", "HoldReason")
    name = command.title().replace("_", "")
    assert code == Hold.JOB_POLICY_UNDEFINED and f"{name} takes too much work" in reason
    attributes = {name: 'regexp("^a+-", Args)' if name == "Requirements" else 'regexp("^b", Args)'}
    world.act("edit", "1.7", user="ben", attributes=attributes)
    world.act("release", "1.7", user="ben")
    assert sorted(world.running()) == ["1.7", "2.0"]


def flood(world, users):
    """The users whose queries are answered, in order, if all of them ask at once."""
    manager, order = world.manager, []

    async def ask(user):
        call = Call(0, user, "summary", os.urandom(8).hex(), b"{}")
        answer = await manager.links.calls.answer(call, manager.engine.members.local)
        order.append(user if answer.status == 200 else json.loads(answer.body)["cause"])

    tasks = [manager.loop.create_task(ask(user)) for user in users]
    world.settle()
    assert all(task.done() for task in tasks)
    return order


def test_a_thousand_queries_let_another_users_go_first(world):
    order = flood(world, ["ben"] * 1000 + ["ana"])
    assert order.index("ana") <= request_limits.AT_ONCE and order.count("ben") == 1000


def test_queries_past_the_limit_are_refused(world, monkeypatch):
    monkeypatch.setattr(request_limits, "MAX_WAITING", 10)
    order = flood(world, ["ben"] * 11 + ["ana"])
    assert order[0] == "10 such requests of ben are waiting already"
    assert sorted(order[1:]) == ["ana", *["ben"] * 10]
    assert flood(world, ["ben"]) == ["ben"]


def test_a_client_that_stops_reading_loses_its_connection_and_a_slow_one_does_not(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(answers, "LOOK_SECONDS", 1)
    monkeypatch.chdir(tmp_path)
    body, transports = bytes(4 << 20), []

    async def handle(request):
        transports.append(request.transport)
        return answers.answer(request, 200, body)

    async def read(pause):
        loop, received = asyncio.get_running_loop(), 0
        with socket.socket(socket.AF_UNIX) as client:
            client.connect("socket")
            client.sendall(b"GET / HTTP/1.0\r\n\r\n")
            client.setblocking(False)
            while data := await loop.sock_recv(client, 1 << 20):
                received += len(data)
                await pause(transports[-1])
        return received

    async def until_closed(transport):
        while not transport.is_closing():  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    async def both():
        application = web.Application()
        application.router.add_get("/", handle)
        async with link.serve_http(link.unix_listener("socket", public=False), application):
            return await read(until_closed), await read(lambda _: asyncio.sleep(0.15))

    stopped, slow = asyncio.run(both())
    assert stopped < len(body) < slow
