"""What clients say and do while a daemon is frozen. Their waits are cut short here."""

import contextlib
import os
import signal
import socket
import threading
import time

import pytest
from loopback import Machines

from kuntur.client import couriers, progress_timeout, spooling
from kuntur.client import pool as client
from kuntur.client.pool import UnansweredError
from kuntur.client.remote import RemotePool
from kuntur.host import membership
from kuntur.host.home import Home
from kuntur.manager.server.dispatch import READS
from kuntur.transfer.protocol.messages import InputsRequest

HOLD = {"action": "hold", "select": {"mine": True}}


@pytest.fixture
def hurried(monkeypatch):
    for module in (client, couriers):
        monkeypatch.setattr(module, "QUERY_SECONDS", 3)
    monkeypatch.setattr(progress_timeout, "FIRST_PROBE_SECONDS", 0)
    monkeypatch.setattr(progress_timeout, "PROBE_SECONDS", 1)
    monkeypatch.setattr(progress_timeout, "NOTICE_SECONDS", 2)


@contextlib.contextmanager
def frozen(pool, role):
    os.kill(pid := pool.daemons()[role], signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def connect(pool):
    pool.run("kuntur", "up")
    return client.Pool(Home(str(pool.home)))


def test_every_read_of_the_managers_is_a_query():
    assert READS <= client.QUERIES


@pytest.mark.parametrize(("role", "name"), [("manager", "manager"), ("access", "access point")])
def test_a_query_names_the_frozen_daemon_and_gives_up(shared_pool, hurried, capsys, role, name):
    pool = connect(shared_pool)
    with frozen(shared_pool, role), pytest.raises(UnansweredError, match=f"for the pool's {name}"):
        pool.summary({})
    assert capsys.readouterr().err == f"Waiting for the pool's {name}...\n"
    pool.summary({})


def test_a_change_says_that_its_outcome_is_unknown(shared_pool, hurried, monkeypatch):
    monkeypatch.setattr(client, "ANSWER_SECONDS", 1)
    pool = connect(shared_pool)
    with frozen(shared_pool, "manager"), pytest.raises(UnansweredError, match="not known whether"):
        pool.act(HOLD)


def test_a_change_that_was_never_sent_leaves_no_doubt(tmp_path):
    with pytest.raises(client.UnreachableError, match=r"^cannot reach"):
        client.Pool(Home(str(tmp_path)), start=False).act(HOLD)


def test_a_frozen_courier_is_named_and_no_job_is_queued(shared_pool, hurried, capsys):
    pool = connect(shared_pool)
    block = {"count": 1, "numbered": {}, "columns": {}, "shared": {"Iwd": '"/"', "Cmd": '"/a"'}}
    with frozen(shared_pool, "courier"), pytest.raises(UnansweredError, match="no job was queued"):
        spooling.copy_inputs(pool, [{"id": pool.reserve(), "blocks": [block]}])
    assert capsys.readouterr().err == "Waiting for your courier...\n"


def test_a_pool_that_does_not_start_is_named(pool, hurried, capsys, monkeypatch):
    from kuntur.host import daemons

    monkeypatch.setattr(client, "START_SECONDS", 3)
    monkeypatch.setenv("KUNTUR_CONFIG", str(pool.config))
    (home := Home(str(pool.home))).create()
    with open(home.lock("launch"), "a") as lock:
        daemons.wait_for_turn(lock.fileno())
        with pytest.raises(UnansweredError, match="is still starting"):
            client.Pool(home).summary({})
    assert capsys.readouterr().err == "Waiting for the pool to start...\n"
    pool.run("kuntur", "up")


def test_a_remote_user_gets_the_same(tmp_path, hurried, capsys):
    with Machines(tmp_path) as machines:
        head, laptop = machines.new("head"), machines.new("laptop")
        head.found()
        laptop.join(head, "-role", "user")
        pool = RemotePool(home := Home(str(laptop.home)), membership.load(home))
        courier = couriers.courier_of(pool, {})
        with frozen(head, "manager"), pytest.raises(UnansweredError, match="manager at 127"):
            pool.summary({})
        assert "Waiting for the pool's manager at 127" in capsys.readouterr().err
        with frozen(head, "access"), pytest.raises(UnansweredError, match="courier at 127"):
            courier.find(InputsRequest([], "", ""))


@pytest.mark.parametrize("how", ["trickles", "answers others"])
def test_a_long_answer_is_not_cut_off(tmp_path, hurried, monkeypatch, how):
    """The server takes longer than QUERY_SECONDS, and shows in one of two ways that it works."""

    def serve(peer):
        with peer, contextlib.suppress(OSError):
            is_query = b"/summary" in peer.recv(4096)
            if not is_query and how == "trickles":
                return
            for piece in (b"HTTP/1.0 200 OK\r\n\r\n", b"[", b"1", b"2", b"]"):
                peer.sendall(piece if how == "trickles" else b"")
                time.sleep(1 if is_query else 0)
            peer.sendall(b"" if how == "trickles" else b"HTTP/1.0 200 OK\r\n\r\n[12]")

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    (tmp_path / "run").mkdir()
    monkeypatch.chdir(tmp_path)
    with socket.create_server(Home.API_SOCKET, family=socket.AF_UNIX) as listener:
        threading.Thread(target=accept, daemon=True).start()
        assert client.Pool(Home(str(tmp_path)), start=False).summary({}) == [12]
        listener.shutdown(socket.SHUT_RDWR)
