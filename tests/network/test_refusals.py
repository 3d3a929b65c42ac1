"""What is not a member, or says what a member may not, is refused clearly and harms nobody."""

import asyncio
import json
import socket
import ssl
import time

import aiohttp
import msgspec
import pytest
from loopback import free_ports
from pools import until

from kuntur.client.remote import _request
from kuntur.errors import KunturError
from kuntur.host.membership import files_address, split_address
from kuntur.model import runs
from kuntur.model.runs import Route
from kuntur.net import link, tls
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.client.remote import RemoteHome
from kuntur.transfer.protocol.messages import (
    FileCall,
    Input,
    InputsRequest,
    Origin,
    Output,
    Parcel,
    SecretsRequest,
    TransferError,
)


def ask(head, path, body, token=None):
    own, headers = head.membership, {"Authorization": f"Bearer {token}"} if token else {}
    return _request(own["address"], tls.trusting(own["authority"]), path, body, headers)


@pytest.fixture(scope="module")
def pretender(pair):
    """A worker that has joined, and whose agent the tests play."""
    machine = pair.new("pretender")
    machine.run(*pair.head.invite())
    return machine


def speak(machine, frames, until_one=None, headers=None):
    """Send frames as the machine's agent. Returns the reason for closing, or an awaited order."""

    async def talk():
        own = machine.membership
        async with aiohttp.ClientSession() as session:
            socket = await session.ws_connect(
                f"https://{own['managers'][0]}/agent",
                ssl=tls.trusting(own["authority"]),
                server_hostname=tls.MANAGER_NAME,
                headers={**link.greeting(), "Authorization": f"Bearer {machine.token}"}
                | (headers or {}),
            )
            for frame in frames:
                await socket.send_bytes(
                    frame if isinstance(frame, bytes) else msgspec.msgpack.encode([frame])
                )
            while (answer := await socket.receive(60)).type is aiohttp.WSMsgType.BINARY:
                for order in msgspec.msgpack.decode(answer.data, type=list[runs.Order]):
                    if until_one and isinstance(order, until_one):
                        return order
            return answer.extra

    return asyncio.run(talk())


def advert(name="pretender", **ad):
    ad = {"Arch": '"none"', "HasFileTransfer": "true", "Start": "true", **ad}
    return runs.Advertise(1, name, ad, {"Cpus": 1, "Memory": 1024, "Disk": 1 << 24}, {}, [])


def test_tokens_that_are_missing_wrong_or_foreign(pair):
    head = pair.head
    pin, secret, name = pair.worker.token.split(".")
    refusals = {
        "": "has no token",
        "nonsense": "not one that this pool gave out",
        f"{pin}.{secret[::-1]}.{name}": "not one that this pool gave out",
        f"{'a' * 26}.{secret}.{name}": "from another pool",
        pair.worker.token: "has the role worker",
    }
    for token, cause in refusals.items():
        with pytest.raises(KunturError, match=cause):
            ask(head, "/v1/slots", b"{}", token)
        assert cause in head.log("manager")
    assert secret not in head.log("manager")


def test_invites_that_are_cut_mistyped_expired_used_or_for_a_taken_name(pair):
    head, new = pair.head, pair.new("new")
    brief, (*command, code) = head.invite("-expires", "0s"), head.invite()
    role, kind, pin, secret = code.split(".")
    for line, cause in (
        ([*command, code[:30]], "cut short"),
        ([*command, f"{role}.{kind}.{pin}.{secret[::-1]}"], "mistyped"),
        ([*command, f"{role}.{kind}.{pin[::-1]}.{secret}"], "certificate of another pool"),
        (["kuntur", "join", f"127.0.0.1:{free_ports()}", code], "Connection refused"),
        (brief, "expired on"),
    ):
        result = new.attempt(*line)
        assert result.returncode == 1 and cause in result.stderr and "fix:" in result.stderr
    taken = new.attempt(*command, code, env={"_CONDOR_NETWORK_HOSTNAME": "worker"})
    assert "already has a host named worker" in taken.stderr
    assert "mistyped" in head.log("manager") and not (new.home / "pool.json").exists()
    once = head.invite("-role", "user")
    new.run(*once)
    assert "used up" in new.attempt(*once).stderr


def test_oversized_and_malformed_messages(pair, pretender):
    head = pair.head
    with pytest.raises(KunturError, match="Maximum request body size"):
        ask(head, "/join", b" " * 5000)
    with pytest.raises(KunturError, match="malformed"):
        ask(head, "/join", b'{"secret": 1}')
    endless = runs.Report(1, 1, float("nan"), runs.Started("/"))
    assert "malformed" in speak(pretender, [b"\xc1"])
    assert "malformed" in speak(pretender, [advert(), endless])
    assert "does not parse" in speak(pretender, [advert(Start="((")])
    assert "not its name" in speak(pretender, [advert("worker")])
    until(lambda: head.log("manager").count("closing the link with pretender") == 4)
    with socket.create_connection(split_address(head.membership["address"])) as plain:
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert not plain.recv(100).startswith(b"HTTP")
    assert head.wait_gone(head.submit("executable = /bin/true\nqueue"))[0]["ExitCode"] == 0


def test_releases_agree_on_a_protocol_or_say_why_not(pair, pretender):
    newer = {link.SPEAKS: f"{runs.PROTOCOL} {runs.PROTOCOL + 5} 9.0"}
    assert speak(pretender, [advert(), runs.Renew(0)], runs.Renewed, newer).seconds > 0
    with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
        speak(pretender, [], headers={link.SPEAKS: "98 99 9.0"})
    assert "Kuntur 9.0 speaks protocols 98 to 99" in link.refusal_in(refused.value).cause
    assert "98 to 99" in pair.head.log("manager")


def test_a_worker_cannot_speak_of_anothers_run(pair, pretender):
    head = pair.head
    head.script("waits.sh", 'basename "$_CONDOR_SCRATCH_DIR" > "$WORK/scratch"; await onward')
    job = head.submit("executable = waits.sh\nqueue")
    run = int(until(lambda: head.read("scratch")).removeprefix("dir_"))
    assert "another machine's" in speak(pretender, [advert(), runs.RunLost(run, "so I say")])
    head.write("onward")
    assert head.wait_gone(job)[0]["NumShadowStarts"] == 1


def test_a_ticket_opens_only_what_its_job_names_and_only_while_it_runs(pair, pretender):
    head, work = pair.head, str(pair.head.work)
    head.write("folder/given", "given")
    private = str(head.write("private", "private"))
    job = head.submit(
        'executable = /bin/true\nrequirements = Arch == "none" && OpSys =!= 0\noutput = said\n'
        "transfer_input_files = folder\nmax_transfer_output_mb = 1\nqueue"
    )
    order = speak(pretender, [advert(), runs.Renew(0)], runs.StartRun)
    assert order.route.ticket not in head.run("condor_q", "-long")

    def client(ticket=order.route.ticket):
        route = Route(order.route.address, order.route.server, ticket)
        return Client(RemoteHome("/", route, head.membership["authority"], 1), Cancellation())

    def read(path):
        client().read(Input(path, "", 0, 0, 0, ""), str(pretender.work / "got"))

    def store(base, run=order.run, size=0, **more):
        source = pretender.write("source", bytes(size))
        outputs = [(str(source), Output(base, "", size, 0o600, **more))]
        client().store(Parcel(f"{job}.0", run, "", []), outputs)

    def claim(directory):
        origin = Origin(str(job), "0 ", directory=directory)
        client().claim(Parcel(f"{job}.0", order.run, "", [], origin=origin))

    read(f"{work}/folder/given")
    assert pretender.read("got") == "given"
    claim(str(work))
    store(f"{work}/said")
    for attempt in (
        lambda: read(private),
        lambda: claim("/"),
        lambda: read(f"{work}/folder/../private"),
        lambda: client().find(InputsRequest([(work, "")], f"{job}.0", "")),
        lambda: client().secrets(SecretsRequest({"proxy": private}, [])),
        lambda: client().secrets(SecretsRequest({}, ["box"])),
        lambda: client().call(FileCall(work, "read", ["private"], [10, 0])),
        lambda: client().call(FileCall("/", "stream_cut", [private], [0])),
        lambda: client().keep_inputs(job, [private]),
        lambda: store(private),
        lambda: store(f"{work}/said", run=order.run + 1),
        lambda: store(f"{work}/said", shared=private),
    ):
        with pytest.raises(TransferError, match="submit file does not name"):
            attempt()
    with pytest.raises(TransferError, match="max_transfer_output_mb"):
        store(work, size=2 << 20)
    with pytest.raises(TransferError, match="not one that this pool gave out"):
        client(order.route.ticket.replace(f"-{order.run}-", f"-{order.run + 1}-")).retrieve("1.0")
    head.run("condor_rm", job)
    head.run("condor_rm", "-forcex", job)
    with pytest.raises(TransferError, match="has ended"):
        read(f"{work}/folder/given")
    assert "was refused" in head.log("courier") and "refused files" in head.log("access")
    assert (head.read("private"), (head.work / "said").exists()) == ("private", False)


def test_certificates_renew_themselves_and_another_pools_is_refused(pair, machines):
    other = machines.new("other", "CERTIFICATE_LIFETIME = 4\nUSER_TOKEN_LIFETIME = 0.001")
    other.found()
    own = other.membership

    def certificate(address, name):
        plain = socket.create_connection(split_address(address))
        with tls.trusting(own["authority"]).wrap_socket(plain, server_hostname=name) as peer:
            return peer.getpeercert()

    def outlives(first, *server):
        try:
            return time.time() > ssl.cert_time_to_seconds(first["notAfter"]) and certificate(
                *server
            )
        except ssl.SSLCertVerificationError:  # The renewal is late on a loaded machine.
            return None

    servers = (
        (own["address"], tls.MANAGER_NAME),
        (files_address(own["address"]), tls.files_name("other")),
    )
    for server in servers:
        first = until(
            lambda server=server: outlives({"notAfter": "Jan 1 00:00:00 2000 GMT"}, *server)
        )
        assert (
            until(lambda a=(first, *server): outlives(*a))["serialNumber"] != first["serialNumber"]
        )

    other.configure("CERTIFICATE_LIFETIME = 1000")
    other.run("kuntur", "up", "-restart")
    laptop = machines.new("laptop")
    laptop.run(*other.invite("-role", "user"))
    assert "expired on" in laptop.attempt("condor_q").stderr
    astray = laptop.membership | {"managers": pair.head.membership["managers"]}
    (laptop.home / "pool.json").write_text(json.dumps(astray))
    assert "certificate is not from this pool" in laptop.attempt("condor_q").stderr
