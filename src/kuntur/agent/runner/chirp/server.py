"""A run's chirp server. It listens on loopback for as long as the run lasts."""

import contextlib
import secrets
import socket
import threading

from kuntur.agent.runner.chirp.ad import JobAd
from kuntur.agent.runner.chirp.files import Files
from kuntur.agent.runner.chirp.session import Call, Session
from kuntur.agent.runner.chirp.switches import Switches as Switches
from kuntur.host.home import Home
from kuntur.host.peers import stop_accepting
from kuntur.model.chirp import CONFIG_FILE, CONFIG_VARIABLE
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.files.disk import write_secret

HOST = "127.0.0.1"
MAX_CONNECTIONS = 64  # More wait their turn.


class Server:
    """Accepts a job's chirp connections, and serves each in a thread."""

    def __init__(
        self, ad: JobAd, home: Home, directory: str, scratch: str, call: Call, switches: Switches
    ) -> None:
        """`directory` is the job's initial directory on the submit host."""
        self._ad, self._home, self._directory = ad, home, directory
        self._call, self._switches = call, switches
        self._cookie = secrets.token_hex(32)
        self._places = threading.Semaphore(MAX_CONNECTIONS)
        self._lock = threading.Lock()
        self._peers: dict[socket.socket, Cancellation] = {}
        self._closed = False
        self._listener = socket.create_server((HOST, 0))
        path, port = f"{scratch}/{CONFIG_FILE}", self._listener.getsockname()[1]
        write_secret(path, f"{HOST} {port} {self._cookie}\n".encode())
        self.environment = {CONFIG_VARIABLE: path}
        threading.Thread(target=self._accept_all, daemon=True).start()

    def _accept_all(self) -> None:
        with self._listener, contextlib.suppress(OSError):
            while self._places.acquire():
                peer, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(peer,), daemon=True).start()

    def _serve(self, peer: socket.socket) -> None:
        with self._lock:
            self._peers[peer] = cancellation = Cancellation()
        try:
            with contextlib.suppress(OSError, EOFError):
                peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                files = Files(Client(self._home, cancellation), self._directory)
                if not self._closed:
                    Session(peer, self._cookie, self._ad, files, self._call, self._switches).serve()
        finally:
            with self._lock, peer:
                del self._peers[peer]
            self._places.release()

    def close(self) -> None:
        """End all connections, and send what set_job_attr_delayed has kept back."""
        with self._lock:
            self._closed = True
            with contextlib.suppress(OSError):
                stop_accepting(self._listener)
            for one in self._peers:
                with contextlib.suppress(OSError):
                    one.shutdown(socket.SHUT_RDWR)
            for cancellation in self._peers.values():
                cancellation.cancel()
        self._ad.flush()
