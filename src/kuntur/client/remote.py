"""Calls to a manager over the network: a remote user's, and a new member's first."""

import contextlib
import http.client
import json
import socket
import ssl
import time
from typing import Any

from kuntur.client.pool import (
    ANSWER_SECONDS,
    QUERY_SECONDS,
    Call,
    Pool,
    UnansweredError,
    UnreachableError,
    error_for,
)
from kuntur.client.progress_timeout import GaveUpError, ProgressTimeout
from kuntur.errors import KunturError
from kuntur.host import membership
from kuntur.host.home import Home
from kuntur.model import api
from kuntur.net import tls

CONNECT_SECONDS = 8
RETRY_SECONDS = 1
CHUNK_BYTES = 1 << 18


class RemotePool(Pool):
    """A pool that a remote user reaches over HTTPS, with a token."""

    is_remote = True

    def __init__(self, home: Home, own: membership.Membership, *, start: bool = True) -> None:
        super().__init__(home, start=start)
        self._own = own

    def _waits_for(self, operation: str) -> str:
        return f"the pool's manager at {' or '.join(self._own.managers)}"

    def _advice(self, timeout: ProgressTimeout) -> str:
        return "check your network and try again, or run `kuntur doctor` on the manager's host"

    def _exchange(self, call: Call) -> Any:
        return call.timeout.call(lambda: self._ask_each_manager(call))

    def _ask_each_manager(self, call: Call) -> Any:
        token = membership.read(self.home, membership.TOKEN)
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": call.key}
        context, failures = tls.trusting(self._own.authority), []
        for address in self._own.managers:
            try:
                return _request(address, context, f"/v1/{call.operation}", call.body, headers, call)
            except UnreachableError as error:
                failures.append(error)
        raise UnreachableError("; ".join(error.cause for error in failures), failures[0].fix)

    def _bring_up(self, timeout: ProgressTimeout) -> None:
        timeout.call(lambda: time.sleep(RETRY_SECONDS))


def join(address: str, pin: str, request: api.Join) -> tuple[str, api.Joined]:
    """Join a pool, and return its certificate and its answer."""
    timeout = ProgressTimeout(f"the pool's manager at {address}", QUERY_SECONDS)
    try:
        return timeout.call(lambda: _join(address, pin, request))
    except GaveUpError as error:
        fix = "try again; if `kuntur members` there lists this host, revoke it first"
        raise UnansweredError(f"it is not known whether this host joined: {error}", fix) from None


def _join(address: str, pin: str, request: api.Join) -> tuple[str, api.Joined]:
    """Check the manager's certificate against `pin`, and only then send the invite's secret."""
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    offered = str(_request(address, unchecked, "/authority", None, {}))
    with contextlib.suppress(ValueError):
        # Rebuilt from the checked bytes, so that no second certificate can come with it.
        authority = ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(offered))
        if tls.pin(authority) == pin:
            body = json.dumps(request).encode()
            return authority, _request(address, tls.trusting(authority), "/join", body, {})
    cause = f"the manager at {address} has the certificate of another pool than the invite's"
    raise KunturError(cause, "copy the whole line again, or get a new one from `kuntur invite`")


def _request(
    address: str,
    context: ssl.SSLContext,
    path: str,
    body: bytes | None,
    headers: dict[str, str],
    call: Call | None = None,
) -> Any:
    """Send one HTTPS request to a manager, and return its decoded answer."""
    host, port = membership.split_address(address)
    try:
        with contextlib.closing(http.client.HTTPConnection(host, port)) as connection:
            plain = socket.create_connection((host, port), CONNECT_SECONDS)
            connection.sock = context.wrap_socket(plain, server_hostname=tls.MANAGER_NAME)
            connection.sock.settimeout(ANSWER_SECONDS)
            if call:
                call.was_sent = True
            connection.request("GET" if body is None else "POST", path, body, headers)
            response, received = connection.getresponse(), bytearray()
            while chunk := response.read1(CHUNK_BYTES):
                received += chunk
                if call and response.status == http.HTTPStatus.OK:
                    call.timeout.progress()
            answer = json.loads(received)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = f"cannot reach the pool's manager at {address}: {tls.explain(error)}"
        fix = f"check that `kuntur up` was run there, and that its port {port} is open to this host"
        raise UnreachableError(cause, fix) from None
    if response.status != http.HTTPStatus.OK:
        raise error_for(response.status, answer)
    return answer
