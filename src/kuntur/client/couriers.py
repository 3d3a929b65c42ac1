"""Connects a command to its user's courier, the daemon that transfers the user's files."""

import contextlib
import socket
from collections.abc import Callable

from kuntur.client.pool import QUERY_SECONDS, Pool, UnansweredError
from kuntur.client.progress_timeout import GaveUpError, ProgressTimeout
from kuntur.errors import KunturError
from kuntur.host import membership, system
from kuntur.host.home import Home
from kuntur.model import api
from kuntur.model.codes import Hold
from kuntur.model.runs import Route
from kuntur.transfer.client.courier_client import Cancellation, Client, Result
from kuntur.transfer.client.remote import RemoteHome
from kuntur.transfer.protocol.messages import InputsRequest

RECONNECT_SECONDS = 15  # For a courier that is known to be away, which may be restarting.


class CommandClient(Client):
    """A courier client that prints what it waits for, and gives up on a silent courier.

    A courier that copies large files is silent too. To tell the two apart, the client meanwhile
    sends an empty query on another connection.
    """

    def __init__(self, home: Home, name: str) -> None:
        super().__init__(home, Cancellation(), RECONNECT_SECONDS)
        self._name = name

    def meet(self, key: str) -> socket.socket:
        meet = super().meet
        return self._wait(lambda: meet(key), f"{self._name}, and the job's machine", None)

    def _with_retries(self, code: Hold, exchange: Callable[[socket.socket], Result]) -> Result:
        with_retries = super()._with_retries
        return self._wait(lambda: with_retries(code, exchange), self._name, self._probe)

    def _wait(
        self, work: Callable[[], Result], what: str, probe: Callable[[ProgressTimeout], None] | None
    ) -> Result:
        self._cancellation.check(Hold.UNSPECIFIED)
        try:
            return ProgressTimeout(what, QUERY_SECONDS, probe).call(work)
        except GaveUpError as error:
            self._cancellation.cancel()
            fix = "try again, or run `kuntur doctor` on the submit host"
            raise UnansweredError(str(error), fix) from None
        except KeyboardInterrupt:
            self._cancellation.cancel()
            raise

    def _probe(self, timeout: ProgressTimeout) -> None:
        with contextlib.suppress(KunturError, OSError):
            Client(self._home, Cancellation(), 0).find(InputsRequest([], "", ""))
            timeout.what = f"{self._name}, which is copying files"
            timeout.progress()


def courier_of(pool: Pool, where: api.Where) -> Client:
    """Return a client for the user's courier on the submit host that `where` selects."""
    home, found = pool.home, pool.call("route", where)
    if own := not found["here"] and membership.load(home):
        route = Route(found["address"], found["server"], found["ticket"])
        away = RemoteHome(home.root, route, own.authority, RECONNECT_SECONDS)
        return CommandClient(away, f"your courier at {route.address}")
    pool.call("courier", {})
    return CommandClient(home.of(system.user_name()), "your courier")
