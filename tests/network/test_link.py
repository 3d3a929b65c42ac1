"""A link goes on, whatever one of its users gives it to send."""

import asyncio
import socket

from kuntur.model.runs import Renewed, RunLost
from kuntur.net import link


def carried(path, messages, most, on_bad=None):
    async def exchange():
        arrived = asyncio.Queue()

        async def take(one):
            one.on_bad_message = on_bad or one.on_bad_message
            async for batch in one.batches():
                for message in batch:
                    arrived.put_nowait(message)

        async def give(one):
            one.on_bad_message = on_bad or one.on_bad_message
            for message in (*messages, Renewed(0, 0)):
                one.send(message)
            await asyncio.Future()

        async with link.listen(path, RunLost | Renewed, take, most=most), asyncio.timeout(30):
            dialler, got = asyncio.create_task(link.dial(path, RunLost, give)), []
            while isinstance(message := await arrived.get(), RunLost):
                got.append(message)
            dialler.cancel()
            return got

    return asyncio.run(exchange())


def test_a_backlog_above_the_listeners_limit_arrives_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    backlog = [RunLost(n, "x" * (1 << 20)) for n in range(20)]
    assert carried("sock", backlog, most=2 * link.FRAME_BYTES) == backlog


def test_what_msgpack_cannot_hold_is_made_to_fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sent = [RunLost(1, "é"), RunLost(2, "a\udcff"), RunLost(1 << 70, "")]
    assert carried("sock", sent, 1000) == [sent[0], RunLost(2, "a?"), RunLost((1 << 63) - 1, "")]


def test_a_message_that_cannot_be_encoded_or_decoded_is_dropped_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sent, bad = [RunLost(1, ""), RunLost(2, object()), RunLost(3, True), RunLost(4, "")], []
    arrived = carried("sock", sent, 1000, lambda run, cause: not bad.append(run))
    assert (arrived, bad) == ([sent[0], sent[3]], [2, 3])


def test_a_requests_key_may_be_any_bytes(pair, monkeypatch):
    monkeypatch.chdir(pair.head.home)
    with socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(30)
        caller.connect("run/api.sock")
        head = b"POST /v1/slots HTTP/1.0\r\nIdempotency-Key: \xff\r\nContent-Length: 2"
        caller.sendall(head + b"\r\n\r\n{}")
        assert caller.recv(100).split()[1] == b"200"
