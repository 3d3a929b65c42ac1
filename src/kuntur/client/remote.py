"""Calls to a manager over the network: a remote user's, and a new member's first."""

import contextlib
import http.client
import json
import socket
import ssl
import time
from typing import Any

from kuntur.client.pool import ANSWER_SECONDS, Pool, UnreachableError, error_for
from kuntur.errors import KunturError
from kuntur.host import membership
from kuntur.host.home import Home
from kuntur.model import api
from kuntur.net import tls

CONNECT_SECONDS = 8
RETRY_SECONDS = 1


class RemotePool(Pool):
    is_remote = True

    def __init__(self, home: Home, own: membership.Membership, *, start: bool = True) -> None:
        super().__init__(home, start=start)
        self._own = own

    def _exchange(self, operation: str, key: str, body: bytes) -> Any:
        token = membership.read(self.home, membership.TOKEN)
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
        context, failures = tls.trusting(self._own.authority), []
        for address in self._own.managers:
            try:
                return _request(address, context, f"/v1/{operation}", body, headers)
            except UnreachableError as error:
                failures.append(error)
        raise UnreachableError("; ".join(error.cause for error in failures), failures[0].fix)

    def _bring_up(self) -> None:
        time.sleep(RETRY_SECONDS)


def join(address: str, pin: str, request: api.Join) -> tuple[str, api.Joined]:
    """The pool's certificate, and its answer. The secret goes only to the pool that `pin` names."""
    unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
    offered = str(_request(address, unchecked, "/authority", None, {}))
    with contextlib.suppress(ValueError):
        # Made anew from the bytes that are checked, so that nothing can ride along.
        authority = ssl.DER_cert_to_PEM_cert(ssl.PEM_cert_to_DER_cert(offered))
        if tls.pin(authority) == pin:
            body = json.dumps(request).encode()
            return authority, _request(address, tls.trusting(authority), "/join", body, {})
    cause = f"the manager at {address} has the certificate of another pool than the invite's"
    raise KunturError(cause, "copy the whole line again, or get a new one from `kuntur invite`")


def _request(
    address: str, context: ssl.SSLContext, path: str, body: bytes | None, headers: dict[str, str]
) -> Any:
    host, port = membership.split_address(address)
    try:
        with contextlib.closing(http.client.HTTPConnection(host, port)) as connection:
            plain = socket.create_connection((host, port), CONNECT_SECONDS)
            connection.sock = context.wrap_socket(plain, server_hostname=tls.MANAGER_NAME)
            connection.sock.settimeout(ANSWER_SECONDS)
            connection.request("GET" if body is None else "POST", path, body, headers)
            response = connection.getresponse()
            answer = json.loads(response.read())
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = f"cannot reach the pool's manager at {address}: {tls.explain(error)}"
        fix = f"check that `kuntur up` was run there, and that its port {port} is open to this host"
        raise UnreachableError(cause, fix) from None
    if response.status != http.HTTPStatus.OK:
        raise error_for(response.status, answer)
    return answer
