"""The schemes that need no extra, against real servers on loopback."""

import gzip
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer
from wsgidav.wsgidav_app import WsgiDAVApp

BLOB = os.urandom(300_000)


@pytest.fixture
def share(site):
    (site.root / "share/in").mkdir(parents=True)
    (site.root / "share/in/a b").write_bytes(BLOB)
    return site.root / "share"


@pytest.fixture
def webdav(share):
    everyone = {"user_mapping": {"*": True}}
    options = {"simple_dc": everyone, "verbose": 0, "logging": {"enable": False}}
    return WsgiDAVApp({"provider_mapping": {"/": str(share)}, **options})


@pytest.fixture
def ftp(share):
    class Handler(FTPHandler):
        authorizer = DummyAuthorizer()
        auth_failed_timeout = 0

    Handler.authorizer.add_user("ana", "p@ss", str(share), perm="elrmw")
    server, over = FTPServer(("127.0.0.1", 0), Handler), threading.Event()

    def serve():
        while not over.is_set():
            server.ioloop.loop(timeout=0.02, blocking=False)
        server.close_all()

    with ThreadPoolExecutor() as threads:
        threads.submit(serve)
        yield f"127.0.0.1:{server.address[1]}"
        over.set()


def scripted(*answers):
    """An application that gives these answers in turn, and keeps the requests."""

    def application(request, start):
        application.requests.append(request)
        status, headers, body = answers[len(application.requests) - 1]
        start(status, list(headers.items()))
        return [body]

    application.requests = []
    return application


def round_trip(site, share, url):
    script = "mkdir -p d/sub; cp 'a b' 'd/sub/50% #1'; touch d/empty"
    job = {"TransferInput": f"{url}/in/a%20b", "TransferOutput": "d"}
    site.run(script, OutputDestination=f"{url}/new/deep", **job)
    assert (share / "new/deep/d/sub/50% #1").read_bytes() == BLOB
    assert (share / "new/deep/d/empty").read_bytes() == b""
    assert site.files() == set()


def test_file(site, share):
    round_trip(site, share, f"file://{share}")


@pytest.mark.parametrize("scheme", ["dav", "davs"])
def test_webdav(site, share, serve, webdav, scheme):
    round_trip(site, share, f"{scheme}://{serve(webdav, tls=scheme == 'davs')}")


@pytest.mark.parametrize("scheme", ["http", "HTTPS"])
def test_web(site, share, serve, webdav, scheme):
    url = f"{scheme}://{serve(webdav, tls=scheme == 'HTTPS')}"
    job = {"TransferInput": f"{url}/in/a b?v=1", "TransferOutputRemaps": f"copy = {url}/copy"}
    site.run("cp 'a b' copy; echo hi", Out=f"{url}/out", **job)
    assert ((share / "copy").read_bytes(), (share / "out").read_text()) == (BLOB, "hi\n")


def test_ftp(site, share, ftp):
    round_trip(site, share, f"ftp://ana:p%40ss@{ftp}")


def test_data(site):
    urls = "data:application/octet-stream;base64,/wA=, data:,%FF%20"
    assert (site.start(TransferInput=urls).scratch / "data").read_bytes() == b"\xff "
    first = urls.split()[0].rstrip(",")
    assert (site.start(TransferInput=first).scratch / "data").read_bytes() == b"\xff\0"


def test_a_program_and_standard_input_can_be_urls(site, share):
    (share / "loud").write_text("#!/bin/sh\ntr a-z A-Z")
    job = {"Cmd": f"file://{share}/loud", "TransferExecutable": True, "In": "data:,hush"}
    site.run("./loud", Out="out", **job)
    assert (site.files(), site.read("out")) == ({"out"}, "HUSH")


def test_a_certificate_that_nobody_vouches_for_is_refused_at_once(site, serve, webdav):
    url = f"https://{serve(webdav, tls=True)}/in/a b"
    del site.environment["SSL_CERT_FILE"]
    reason = site.refusal(TransferInput=url).reason
    assert ("certificate verify failed" in reason, "tried" in reason) == (True, False)


def test_passing_failures_are_retried_and_only_for_what_is_missing(site, serve):
    packed = gzip.compress(b"whole")
    server = scripted(
        ("200 OK", {}, b"first"),
        ("503 Busy", {}, b""),
        ("200 OK", {"Content-Length": "100"}, b"cut short"),
        ("200 OK", {"Content-Encoding": "gzip"}, packed),
    )
    url = f"http://{serve(server)}"
    run = site.start(TransferInput=f"{url}/a, {url}/b.gz")
    assert [request["PATH_INFO"] for request in server.requests] == ["/a", *["/b.gz"] * 3]
    assert (run.scratch / "b.gz").read_bytes() == packed


def test_the_waits_grow_and_heed_the_server(site, serve, monkeypatch):
    site.configure("URL_RETRY_SECONDS = 1, 10")
    server = scripted(("429 Slow", {"Retry-After": "40"}, b""), *[("502 Bad", {}, b"")] * 2)
    run, waits = site.prepare(TransferInput=f"http://{serve(server)}/a"), []
    monkeypatch.setattr(run.sandbox._url_cancellation.asked, "wait", waits.append)
    with pytest.raises(Exception, match=r"answered 502 Bad Gateway \(tried 3 times\)"):
        run.sandbox.stage_in()
    assert waits[0] == 40
    assert 5 <= waits[1] <= 15


def test_a_server_that_is_down_is_tried_again(site):
    site.configure("URL_RETRY_SECONDS = 0")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        fault = site.refusal(TransferInput=f"http://127.0.0.1:{unheard.getsockname()[1]}/a")
    assert (fault.code, fault.reason.endswith("(tried 2 times)")) == (13, True)


@pytest.mark.parametrize(
    ("status", "why"),
    [("404 No", "it was not found"), ("403 No", "the server answered 403 Forbidden")],
)
def test_a_lasting_failure_holds_at_once_and_shows_no_secret(site, serve, status, why):
    host = serve(scripted((status, {}, b"")))
    fault = site.refusal(TransferInput=f"http://ana:secret@{host}/a?signature=secret")
    assert (fault.code, fault.reason) == (13, f"Cannot fetch http://{host}/a: {why}")


def test_a_prefix_names_the_token_to_send(site, serve):
    site.store_token("lab", "read", access_token="T0KEN")
    server = scripted(("200 OK", {}, b""))
    url = f"lab.read+https://{serve(server, tls=True)}/a"
    site.start(TransferInput=url, OAuthServicesNeeded="lab*read")
    assert server.requests[0]["HTTP_AUTHORIZATION"] == "Bearer T0KEN"
    assert "use_oauth_services" in site.refusal(TransferInput=url).reason


def test_results_that_a_server_refuses_are_kept_on_the_submit_side(site, serve):
    url = f"http://{serve(scripted(('403 No', {}, b'')))}/results"
    fault = site.attempt("touch a; echo b > b; echo hi", OutputDestination=url, Out="out")
    assert (fault.code, f"kept in {site.work}/undelivered.7.0" in fault.reason) == (12, True)
    assert site.files() == {"out", "undelivered.7.0/results/a", "undelivered.7.0/results/b"}


def test_a_server_that_hangs_does_not_keep_a_removed_job(site):
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor() as threads:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        run = site.start(OutputDestination=url, Out="out")
        outcome = threads.submit(run.finish, "touch a; echo hi")
        with silent.accept()[0]:
            run.sandbox.cancel_url_transfers()
            assert outcome.result().staged
    site.spool.publish(run.number)
    assert site.read("out") == "hi\n"


def test_an_unknown_scheme_is_refused_by_name(site):
    fault = site.refusal(TransferInput="gopher://somewhere/a")
    assert "knows no gopher URLs; name a program for it in transfer_plugins" in fault.reason
