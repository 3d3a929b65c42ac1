"""The client of a courier, for runners and commands. It retries while the courier is down."""

import contextlib
import errno
import functools
import os
import socket
import stat
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from kuntur.host import gil_gate, system
from kuntur.host.home import Home
from kuntur.model.codes import Hold
from kuntur.model.runs import Fault
from kuntur.net import tls
from kuntur.transfer.client.connection_pool import IdleSockets
from kuntur.transfer.client.remote import RemoteHome, is_network_failure
from kuntur.transfer.files import disk
from kuntur.transfer.protocol import messages
from kuntur.transfer.protocol.http import JOINED, Response, post_request
from kuntur.transfer.protocol.messages import (
    DIRECTORY,
    FileAnswer,
    FileCall,
    Input,
    InputsRequest,
    Output,
    Parcel,
    Secrets,
    SecretsRequest,
    SpoolRequest,
    TransferError,
)

Result = TypeVar("Result")
Outgoing = tuple[str, Output]  # A path on this machine, and where its contents go.

RETRY_FOR_SECONDS = 1200
FIRST_RETRY_SECONDS = 0.02
LAST_RETRY_SECONDS = 0.5
FULL_SPOOL_RETRY_SECONDS = 5
FULL_SPOOL_TIMEOUT_SECONDS = 24 * 3600  # For a run, whose results would be lost.
FULL_SPOOL_PAUSE_FACTOR = 10  # A large upload fails slowly, so it is tried less often.


class Cancellation:
    """Lets one thread end what another is blocked on."""

    def __init__(self) -> None:
        self.asked = threading.Event()
        self._lock = threading.Lock()
        self._interrupt: Callable[[], object] | None = None

    def cancel(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            self.asked.set()
            if self._interrupt:
                self._interrupt()

    def check(self, code: Hold) -> None:
        """Raise TransferError, with this hold code, if `cancel` was called."""
        if self.asked.is_set():
            raise TransferError(code, errno.ECANCELED, "The transfer of files was cancelled")

    @contextlib.contextmanager
    def by(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Inside this context, `cancel` calls `interrupt` to end the blocking operation."""
        with self._lock:
            self._interrupt = interrupt
        if self.asked.is_set():
            self.cancel()
        try:
            yield
        finally:
            with self._lock:
                self._interrupt = None


class _SpoolFull(TransferError):
    """The courier cannot store files now, but may be able to later."""


@functools.cache
def _idle_sockets(root: str) -> IdleSockets:
    return IdleSockets()


class Client:
    """Makes the requests of `protocol/messages.py`. `retry_for` is how many seconds it retries."""

    def __init__(
        self, home: Home, cancellation: Cancellation, retry_for: float = RETRY_FOR_SECONDS
    ) -> None:
        self._home = home
        self.remote = home if isinstance(home, RemoteHome) else None
        self._retry_for = self.remote.retry_for if self.remote else retry_for
        self._cancellation = cancellation
        self.on_full_spool: Callable[[str], None] | None = None  # Called once for each wait.
        self.spool_wait_cancelled = (
            threading.Event()
        )  # Once it is set, a full spool is not waited for.

    def find(self, wanted: InputsRequest) -> list[Input]:
        """List the inputs, with all files in the directories among them."""
        return messages.decode(self._ask("/list", wanted), list[Input])

    def claim(self, parcel: Parcel) -> messages.Claimed:
        """Reserve the names of outputs that the run will write in place or to URLs."""
        return messages.decode(self._ask("/claim", parcel), messages.Claimed)

    def secrets(self, needed: SecretsRequest) -> Secrets:
        return messages.decode(self._ask("/secrets", needed), Secrets)

    def keep_inputs(self, cluster: int, paths: list[str]) -> None:
        """Have the courier copy a cluster's inputs to the spool."""
        self._ask("/keep", SpoolRequest(cluster, paths))

    def announce_inputs(self, cluster: int, size: int) -> None:
        """Raise TransferError if the spool's quota does not allow so many bytes of inputs."""
        self._ask("/keep", SpoolRequest(cluster, [], size))

    def retrieve(self, job: str) -> list[str]:
        """Have a spooled job's results delivered. Returns the notes on their delivery."""
        return messages.decode(self._ask("/retrieve", job), list[str])

    def spooled(self, job: str) -> messages.Spooled:
        return messages.decode(self._ask("/spooled", job), messages.Spooled)

    def call(self, call: FileCall) -> FileAnswer:
        """Perform one chirp operation on a file of the submit host."""
        return messages.decode(self._ask("/chirp", call), FileAnswer)

    def meet(self, key: str) -> socket.socket:
        """Open a connection to the other client that gives `key` to the courier."""
        try:
            peer = self.remote.connect() if self.remote else self._connect()
            _request(peer, "/meet", key)
            with peer.makefile("rb", buffering=0) as answer:  # Nothing beyond it may be read.
                if answer.readline() + answer.readline() == JOINED:
                    return peer
            peer.close()
            raise TimeoutError(errno.ETIMEDOUT, "the job's machine did not answer; try again")
        except OSError as error:
            raise TransferError.of(Hold.UNSPECIFIED, "cannot reach the job", error) from None

    def read(self, source: Input, path: str) -> None:
        """Download one input to `path`."""

        def exchange(peer: socket.socket) -> None:
            _request(peer, "/read", source)
            with _response(peer) as response, open(path, "wb") as file:
                if not disk.copy_bytes(response.read, file.write, response.length):
                    raise ConnectionAbortedError(0, f"reading {source.path} was cut short")

        self._with_retries(Hold.TRANSFER_INPUT_ERROR, exchange)

    def store(self, parcel: Parcel, files: list[Outgoing]) -> int:
        """Send `files` as the parcel's outputs, and return the number of bytes in them."""
        parcel.outputs = [output for _, output in files]
        # After a checkpoint, the job goes on to change its files.
        if not parcel.checkpoint and not self.remote:
            _mark_shared(files, os.stat(self._home.path("spool")).st_dev)
        sent = [file for file in files if not file[1].shared]

        def exchange(peer: socket.socket) -> None:
            _request(peer, "/store", parcel, total_size(sent))
            for path, output in sent:
                if output.size not in (0, DIRECTORY):
                    with open(path, "rb", buffering=0) as file:
                        if not disk.copy_bytes(file.read, peer.sendall, output.size):
                            raise OSError(errno.EIO, "it shrank while it was being sent", path)
            with _response(peer) as response:
                response.body()

        self._with_retries(Hold.TRANSFER_OUTPUT_ERROR, exchange)
        return total_size(files)

    def _ask(self, path: str, message: object) -> bytes:
        def exchange(peer: socket.socket) -> bytes:
            _request(peer, path, message)
            with _response(peer) as response:
                return response.body()

        return self._with_retries(Hold.TRANSFER_INPUT_ERROR, exchange)

    def _with_retries(self, code: Hold, exchange: Callable[[socket.socket], Result]) -> Result:
        """Run `exchange`, and repeat it while the courier is unreachable or its spool is full."""
        deadline, delay, full_since = None, FIRST_RETRY_SECONDS, None
        while True:
            self._cancellation.check(code)
            began = time.monotonic()
            try:
                return self._attempt(exchange)
            except ConnectionError as error:
                failure = TransferError.of(code, "Cannot exchange files with the courier", error)
                delay = min(delay * 1.5, LAST_RETRY_SECONDS)
            except _SpoolFull as error:
                failure = error
                delay = min(delay * 2, FULL_SPOOL_RETRY_SECONDS)
                if self.on_full_spool:
                    if full_since is None:
                        self.on_full_spool(error.cause)
                    deadline, full_since = None, full_since or began
                    pause = max(delay, FULL_SPOOL_PAUSE_FACTOR * (time.monotonic() - began))
                    if (
                        self.spool_wait_cancelled.wait(pause)
                        or began > full_since + FULL_SPOOL_TIMEOUT_SECONDS
                    ):
                        raise
                    continue
            deadline = deadline or time.monotonic() + self._retry_for
            if time.monotonic() > deadline:
                raise failure
            self._cancellation.asked.wait(delay)

    def _attempt(self, exchange: Callable[[socket.socket], Result]) -> Result:
        idle = self.remote.idle if self.remote else _idle_sockets(self._home.root)
        peer = idle.take() or (self.remote.connect() if self.remote else self._connect())
        try:
            with self._cancellation.by(lambda: peer.shutdown(socket.SHUT_RDWR)):
                result = exchange(peer)
        except BaseException as error:
            peer.close()
            idle.clear()  # If the courier has gone, they are all dead.
            if is_network_failure(error):
                raise ConnectionError(0, tls.explain(error)) from None
            raise
        idle.keep(peer)
        return result

    def _connect(self) -> socket.socket:
        try:
            return system.connect_local(self._home.path(messages.SOCKET), socket.socket)
        except (FileNotFoundError, ConnectionError, BlockingIOError, PermissionError) as error:
            raise ConnectionError(error.errno, "it is not running") from None


def total_size(files: list[Outgoing]) -> int:
    return sum(output.size for _, output in files if output.size != DIRECTORY)


def _mark_shared(files: list[Outgoing], device: int) -> None:
    """Mark the results that the courier can take by a hard link, which needs no free space. They
    must be on the spool's file system and have no other name."""
    seen = set()
    for path, output in files:
        status = os.lstat(path)
        alone = stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and status.st_ino not in seen
        if alone and (status.st_dev, status.st_uid) == (device, system.uid()):
            output.shared = path
            seen.add(status.st_ino)


def _request(peer: socket.socket, path: str, message: object, file_bytes: int = 0) -> None:
    peer.sendall(post_request(path, messages.encode(message), file_bytes))


@contextlib.contextmanager
def _response(peer: socket.socket) -> Iterator[Response]:
    """Read a response's headers, and raise the error that its status stands for."""
    with peer.makefile("rb") as file:
        with gil_gate.aside():
            response = Response(file)
        if response.status in ("422", "503"):
            fault = messages.decode(response.body(), Fault)
            kind = _SpoolFull if response.status == "503" else TransferError
            raise kind(Hold(fault.code), fault.subcode, fault.reason, fault.fix)
        if response.status != "200":
            raise OSError(errno.EPROTO, f"the courier answered with status {response.status}")
        yield response
