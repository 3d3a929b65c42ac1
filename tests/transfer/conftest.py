"""Both ends of file transfer in one process: a courier's file server, and runs of shell scripts."""

import io
import itertools
import os
import re
import shutil
import socketserver
import ssl
import subprocess
import textwrap
import threading
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import pytest
import trustme

from kuntur.classad import Ad
from kuntur.host.home import Home
from kuntur.model.runs import Exit
from kuntur.transfer.sandbox.sandbox import Sandbox, TransferError
from kuntur.transfer.sandbox.streams import close_all
from kuntur.transfer.server.oauth_tokens import StoredToken, Token
from kuntur.transfer.server.server import serve_files
from kuntur.transfer.server.spool import Spool

JOB = {"ClusterId": 7, "ProcId": 0, "Cmd": "/bin/sh", "TransferExecutable": False}

_CHANGES_WHERE_URLS_LEAD = re.compile(r"(?i).*_proxy$|AWS_(?!EC2_METADATA_DISABLED)")


class Site:
    """`work` is the user's directory. Jobs are given as attributes, and transfer their files."""

    def __init__(self, root):
        self.root = root
        self.work = root / "work"
        self.work.mkdir()
        self.home = Home(str(root / "pool"))
        self.home.create()
        self.spool = Spool(self.home)
        self.config = root / "pool.conf"
        self.config.write_text("URL_RETRY_SECONDS = 0.01, 0.01\n")
        self.runs = []
        self.environment = {"PATH": os.environ["PATH"], "WORK": str(self.work)}  # The jobs'.
        self._numbers = itertools.count(1)

    def configure(self, text):
        self.config.write_text(f"{self.config.read_text()}{textwrap.dedent(text)}\n")

    def write(self, name, text="", mode=0o644):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        path.chmod(mode)
        return path

    def read(self, name):
        return (self.work / name).read_text()

    def store_token(self, service, handle="", **fields):
        StoredToken(self.home, service, handle).save(Token(**fields))

    def files(self):
        return {str(p.relative_to(self.work)) for p in self.work.rglob("*") if not p.is_dir()}

    def spooled(self):
        spool = self.root / "pool/spool"
        return {str(path.relative_to(spool)) for path in spool.glob("*/*")}

    def prepare(self, **attributes):
        job = JOB | {"Iwd": str(self.work), "ShouldTransferFiles": "YES"} | attributes
        self.runs.append(Run(self, Ad(job), next(self._numbers)))
        return self.runs[-1]

    def start(self, **attributes):
        run = self.prepare(**attributes)
        run.sandbox.stage_in()
        return run

    def refusal(self, **attributes):
        """The fault that keeps a job from starting."""
        with pytest.raises(TransferError) as caught:
            self.start(**attributes).execute("true")
        return caught.value.fault

    def attempt(self, script, **attributes):
        """A job from start to end. Returns the fault that would hold it, if any."""
        run = self.start(**attributes)
        outcome = run.finish(script)
        return self.spool.publish(run.number) or outcome.fault

    def run(self, script, **attributes):
        """Returns what its owner is told of its files."""
        return self.end(self.start(**attributes), script)

    def end(self, run, script):
        run.outcome = run.finish(script)
        assert (self.spool.publish(run.number) or run.outcome.fault) is None
        return run.outcome.notes + self.spool.owners.notes(run.number)

    def contents(self):
        return {name: self.read(name).strip() for name in self.files()}


class Run:
    def __init__(self, site, job, number):
        self.number = number
        self.scratch = site.root / f"pool/execute/dir_{number}"
        self.scratch.mkdir()
        slot = Ad({"FileSystemDomain": "here"})
        self.sandbox = Sandbox(job, slot, number, str(self.scratch), site.home)
        self.sandbox.job_environment = site.environment

    def execute(self, script):
        stdin, stdout, stderr = streams = self.sandbox.open_streams()
        status = subprocess.call(
            ["/bin/sh", "-c", script],
            cwd=self.sandbox.cwd,
            env={**self.sandbox.job_environment, **self.sandbox.environment},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
        )
        close_all(*streams)
        return Exit(abs(status), by_signal=status < 0)

    def finish(self, script):
        outcome = self.sandbox.stage_out(self.execute(script), evicted=False)
        self.sandbox.close()
        shutil.rmtree(self.scratch, ignore_errors=True)
        return outcome


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Site(tmp_path)
    monkeypatch.setenv("KUNTUR_HOME", site.home.root)
    monkeypatch.setenv("KUNTUR_CONFIG", str(site.config))
    for name in [name for name in os.environ if _CHANGES_WHERE_URLS_LEAD.match(name)]:
        monkeypatch.delenv(name)
    with serve_files(site.home, site.spool, 2, 2):
        yield site
        for run in site.runs:
            run.sandbox.close()


class WebServer(socketserver.ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def handle_error(self, *_):
        pass  # Some tests have a client hang up.


class QuietHandler(WSGIRequestHandler):
    protocol_version = "HTTP/1.1"  # Clients of S3 wait for a 100 Continue.

    def log_message(self, *_):
        pass

    def parse_request(self):
        """An application may read its input to the end, which an open socket never reaches."""
        if parsed := super().parse_request():
            with self.rfile as sent:
                self.rfile = io.BytesIO(sent.read(int(self.headers.get("Content-Length", 0))))
        return parsed


@pytest.fixture
def serve(site):
    """Serves a WSGI application on loopback, and returns its HOST:PORT. Jobs trust its TLS."""
    authority, bundle, servers = trustme.CA(), str(site.root / "ca.pem"), []
    authority.cert_pem.write_to_path(bundle)
    variables = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "HTTPLIB2_CA_CERTS")
    site.environment |= dict.fromkeys(variables, bundle)

    def start(application, tls=False):
        servers.append(server := WebServer(("127.0.0.1", 0), QuietHandler))
        server.set_app(application)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return f"127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
