"""The courier's file server. Each connection has a thread, since any file may block."""

import contextlib
import errno
import logging
import os
import socket
import socketserver
import stat
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus

from kuntur.config.settings.transfer import SEC_CREDENTIAL_REFRESH
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.model.api import Admitted
from kuntur.model.codes import Hold
from kuntur.net import accepted_settings
from kuntur.transfer.files import disk
from kuntur.transfer.files.walk import Found, walk
from kuntur.transfer.protocol import messages
from kuntur.transfer.protocol.http import read_head, response_head
from kuntur.transfer.protocol.messages import (
    DIRECTORY,
    Input,
    InputsRequest,
    Parcel,
    Secrets,
    SecretsRequest,
    SpoolRequest,
    TransferError,
)
from kuntur.transfer.server import collisions
from kuntur.transfer.server.authorization import Grant
from kuntur.transfer.server.directories import directories_below
from kuntur.transfer.server.oauth_tokens import StoredToken
from kuntur.transfer.server.rendezvous import Rendezvous
from kuntur.transfer.server.spool import Spool

NO_LIMIT = 1 << 30
MAX_SECRET_BYTES = 1 << 20
MAX_MESSAGE = 256 << 20  # Bytes of JSON, enough to list a million files.

log = logging.getLogger(__name__)


@contextlib.contextmanager
def serve_files(home: Home, spool: Spool, uploads: int, downloads: int) -> Iterator[None]:
    """Serve requests on the courier's socket, with limits on concurrent transfers. As in HTCondor,
    uploads are inputs, downloads are outputs, and 0 is no limit."""
    with contextlib.suppress(FileNotFoundError):
        os.unlink(home.path(messages.SOCKET))
    with messages.address(home) as address:
        server = _Server(address, _Handler)
    if home.root != Home.locate().root:  # On a shared host. Only the access point gets this far.
        os.chmod(home.path(messages.SOCKET), 0o666)
        os.chmod(home.path("run"), 0o711)
    with server:
        server.home, server.spool = home, spool
        server.uploads = threading.Semaphore(uploads if uploads > 0 else NO_LIMIT)
        server.downloads = threading.Semaphore(downloads if downloads > 0 else NO_LIMIT)
        threading.Thread(target=server.accept_all, daemon=True).start()
        try:
            yield
        finally:
            server.stop()


class _Server(socketserver.ThreadingUnixStreamServer):
    """Accepts connections, and holds what their threads share."""

    daemon_threads = True
    request_queue_size = 1024
    home: Home
    spool: Spool
    uploads: threading.Semaphore
    downloads: threading.Semaphore
    rendezvous = Rendezvous()
    _stopped = False

    def accept_all(self) -> None:
        """Accept connections until `stop`. Unlike serve_forever, it does not wake up when idle."""
        with contextlib.suppress(ValueError):  # The socket was closed.
            while not self._stopped:
                self.handle_request()

    def stop(self) -> None:
        self._stopped = True
        self.socket.shutdown(socket.SHUT_RDWR)


class _Handler(socketserver.StreamRequestHandler):
    """Serves one connection. `protocol/messages.py` lists the requests."""

    server: _Server
    _grant: Grant | None = None  # For a connection from another host.

    def handle(self) -> None:
        self.close_connection = False
        with contextlib.suppress(ConnectionError):
            while not self.close_connection:
                path, self._unread, length = read_head(self.rfile)
                self._serve(path, self._read(min(length, MAX_MESSAGE)))

    def _serve(self, path: str, message: bytes) -> None:
        """Check one request against the run's permissions, if any, and answer it."""
        serve = {
            "/list": self._list,
            "/read": self._send_file,
            "/store": self._store,
            "/claim": self._claim,
            "/secrets": self._secrets,
            "/chirp": self._chirp,
            "/keep": self._keep,
            "/retrieve": self._retrieve,
            "/spooled": self._spooled,
            "/meet": self._meet,
            "/grant": self._restrict,
        }
        try:
            if self._grant:
                self._grant.check(path, message)
            serve[path](message)
        except TransferError as error:
            self._answer(HTTPStatus.UNPROCESSABLE_ENTITY, error.fault)
        except (KeyError, ValueError):
            log.warning("refused a malformed request for %r", path[:80])
            self.close_connection = True
            self.wfile.write(response_head(HTTPStatus.BAD_REQUEST))

    def _restrict(self, message: bytes) -> None:
        self._grant = Grant(messages.decode(message, Admitted), self.server.spool)
        self._answer(HTTPStatus.OK, None)

    def _list(self, message: bytes) -> None:
        wanted = messages.decode(message, InputsRequest)
        if not wanted.checkpoint:  # A job that resumes may end, and so free its space.
            self.server.spool.quota.check_start()
        files = wanted.files
        if wanted.spooled:
            files = [(self.server.spool.input(wanted.job, path), name) for path, name in files]
        inputs = [
            _input(found) for path, name in files for found in _walk(path, name, wanted.image)
        ]
        if wanted.checkpoint:
            directory = self.server.spool.to_resume(wanted.job, wanted.checkpoint)
            inputs += (_input(found, restored=True) for found in _walk(directory, ""))
        if wanted.directories:
            below = self._directories(wanted)
            inputs += (Input("", name, DIRECTORY, 0o700, oldest, "") for name, oldest in below)
        self._answer(HTTPStatus.OK, inputs)

    def _directories(self, wanted: InputsRequest) -> Iterator[tuple[str, int]]:
        """The directories below the job's own, except those that jobs of the same cluster sent
        back. Such jobs create them themselves, and `mkdir` would fail for all but the first few."""
        cluster = wanted.job.partition(".")[0]

        def is_clusters(path: str) -> bool:
            owner = self.server.spool.owners.of(path)
            return bool(owner and owner.job.partition(".")[0] == cluster)

        return directories_below(os.path.realpath(wanted.directories), is_clusters)

    def _claim(self, message: bytes) -> None:
        claimed = collisions.claim(messages.decode(message, Parcel), self.server.spool.owners)
        self._answer(HTTPStatus.OK, claimed)

    def _send_file(self, message: bytes) -> None:
        path = messages.decode(message, Input).path
        try:
            file = disk.open_without_waiting(path)
        except OSError as error:
            raise _unreadable(path, error) from None
        with file, self.server.uploads:
            size = os.fstat(file.fileno()).st_size
            self.wfile.write(response_head(HTTPStatus.OK, size))
            # A file that fails or shrinks now can only be reported by hanging up.
            self.close_connection = True
            with contextlib.suppress(OSError):
                self.close_connection = size > 0 and self.connection.sendfile(file, 0, size) < size

    def _store(self, message: bytes) -> None:
        """Receive a parcel into the spool. The answer says whether a failure is temporary."""
        try:
            with self.server.downloads:
                self.server.spool.store(messages.decode(message, Parcel), self._read)
        except ConnectionError:
            raise
        except OSError as error:
            what = "Cannot store the job's files in the pool's spool directory"
            fault = TransferError.of(Hold.TRANSFER_OUTPUT_ERROR, what, error).fault
            log.warning("%s", fault.reason)
            is_temporary = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EMFILE)
            status = (
                HTTPStatus.SERVICE_UNAVAILABLE if is_temporary else HTTPStatus.UNPROCESSABLE_ENTITY
            )
            self._answer(status, fault)
        else:
            self._answer(HTTPStatus.OK, None)

    def _secrets(self, message: bytes) -> None:
        self._answer(
            HTTPStatus.OK, _secrets(self.server.home, messages.decode(message, SecretsRequest))
        )

    def _chirp(self, message: bytes) -> None:
        from kuntur.transfer.server.chirp_files import perform

        self._answer(HTTPStatus.OK, perform(messages.decode(message, messages.FileCall)))

    def _keep(self, message: bytes) -> None:
        kept = messages.decode(message, SpoolRequest)
        try:
            self.server.spool.keep_inputs(kept.cluster, kept.paths)
            if kept.to_send:
                self.server.spool.quota.check_upload(kept.to_send)
        except OSError as error:
            what = f"cannot spool {error.filename or 'the inputs'}"
            raise TransferError.of(Hold.SPOOLING_INPUT, what, error) from None
        self._answer(HTTPStatus.OK, None)

    def _retrieve(self, message: bytes) -> None:
        self._answer(HTTPStatus.OK, self.server.spool.retrieve(messages.decode(message, str)))

    def _meet(self, message: bytes) -> None:
        self.close_connection = True
        self.server.rendezvous.join(messages.decode(message, str), self.connection)

    def _spooled(self, message: bytes) -> None:
        self._answer(HTTPStatus.OK, self.server.spool.waiting(messages.decode(message, str)))

    def _read(self, size: int) -> bytes:
        data = self.rfile.read(min(size, self._unread))
        self._unread -= len(data)
        return data

    def _answer(self, status: HTTPStatus, message: object) -> None:
        while self._read(disk.CHUNK_BYTES):  # The runner listens only once it has sent it all.
            pass
        body = messages.encode(message)
        self.wfile.write(response_head(status, len(body)) + body)


def _secrets(home: Home, needed: SecretsRequest) -> Secrets:
    """Read the credential files and the tokens that a job needs."""
    files = {}
    try:
        settings = accepted_settings.load()
        for name, path in needed.files.items():
            with disk.open_without_waiting(path) as file:
                files[name] = file.read(MAX_SECRET_BYTES) or b""
            if not 0 < len(files[name]) < MAX_SECRET_BYTES:
                raise OSError(errno.EINVAL, "it is empty, or larger than 1 MiB", path)
        for service in needed.services:
            token = StoredToken(home, *service.split("*", 1))
            files[f"{token.name}.use"] = token.for_job(settings)
        return Secrets(files, settings[SEC_CREDENTIAL_REFRESH])
    except OSError as error:
        what = f"Cannot read the credential {error.filename}"
        raise TransferError.of(Hold.CORRUPTED_CREDENTIAL, what, error) from None
    except KunturError as error:
        reason = f"The job lacks a credential: {error.cause}; {error.fix}"
        raise TransferError(Hold.CORRUPTED_CREDENTIAL, 0, reason) from None


def _walk(path: str, name: str, image: str = "") -> Iterator[Found]:
    try:
        yield from walk(path, name, keep_links=bool(image) and name == image)
    except (OSError, ValueError) as error:
        raise _unreadable(getattr(error, "filename", None) or path, error) from None


def _unreadable(path: str, error: Exception) -> TransferError:
    return TransferError.of(Hold.TRANSFER_INPUT_ERROR, f"Cannot read the input {path}", error)


def _input(found: Found, *, restored: bool = False) -> Input:
    path, name, status = found
    size = DIRECTORY if stat.S_ISDIR(status.st_mode) else status.st_size
    # A second change within one tick of the file system's clock would leave the same stamps.
    tick = 0.05 if status.st_ctime_ns % 1_000_000 else 2.5
    settled = time.time() - status.st_ctime > tick and not restored
    version = f"{status.st_dev}.{status.st_ino}.{size}.{status.st_mtime_ns}.{status.st_ctime_ns}"
    mode = status.st_mode & 0o777
    link = os.readlink(path) if stat.S_ISLNK(status.st_mode) else ""
    version = version if settled else ""
    return Input(path, name, size, mode, status.st_mtime_ns, version, restored, link)
