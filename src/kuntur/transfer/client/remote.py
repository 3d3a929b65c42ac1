"""Connects to a courier on another host, over TLS, through that host's access point."""

import errno
import functools
import json
import socket
import ssl

from kuntur.host.home import Home
from kuntur.host.membership import split_address
from kuntur.model.codes import Hold
from kuntur.model.runs import Route
from kuntur.net import tls
from kuntur.transfer.client.connection_pool import IdleSockets
from kuntur.transfer.protocol.http import Response, connect_request
from kuntur.transfer.protocol.messages import TransferError

CONNECT_SECONDS = 30
RETRY_FOR_SECONDS = 3 * 3600  # For a submit host that is away. The end of the lease comes first.
_UNREACHABLE = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ENETDOWN, errno.ETIMEDOUT)

_trusting = functools.cache(tls.trusting)


class RemoteHome(Home):
    """This host's pool directory, for one run or command whose courier is at the end of `route`."""

    def __init__(
        self, root: str, route: Route, authority: str, retry_for: float = RETRY_FOR_SECONDS
    ) -> None:
        super().__init__(root)
        self.retry_for = retry_for
        self.idle = IdleSockets()
        self._route = route
        self._authority = authority

    def connect(self) -> socket.socket:
        """Open a connection to the courier. Raises ConnectionError if a later try may work."""
        route = self._route
        try:
            plain = socket.create_connection(split_address(route.address), CONNECT_SECONDS)
            tls.keep_alive(plain)
            peer = _trusting(self._authority).wrap_socket(plain, server_hostname=route.server)
            try:
                self._present_ticket(peer)
            except BaseException:
                peer.close()
                raise
        except OSError as error:
            raise ConnectionError(0, f"at {route.address}, {tls.explain(error)}") from None
        peer.settimeout(None)
        return peer

    def _present_ticket(self, peer: socket.socket) -> None:
        peer.sendall(connect_request(self._route.ticket))
        try:
            with peer.makefile("rb") as file:
                response = Response(file)
                body = response.body()
        except ConnectionAbortedError as error:  # Its text says more than its error number does.
            raise ConnectionError(error.strerror) from None
        if response.status == "503":
            raise ConnectionError(json.loads(body))
        if response.status != "200":
            reason = f"The submit host at {self._route.address} refused: {json.loads(body)}"
            raise TransferError(Hold.TRANSFER_INPUT_ERROR, errno.EACCES, reason)

    def close_connections(self) -> None:
        self.idle.clear()


def is_network_failure(error: BaseException) -> bool:
    return isinstance(error, ssl.SSLError) or getattr(error, "errno", 0) in _UNREACHABLE
