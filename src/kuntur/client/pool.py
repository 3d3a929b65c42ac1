"""The client of this host's pool. It imports nothing slow, because every command loads it."""

import _socket as socket  # The C module alone: `socket` adds a tenth to a command's time.
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, Self, cast

from kuntur.client.progress_timeout import NOTICE, POLL_SECONDS, GaveUpError, ProgressTimeout
from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.host.home import Home
from kuntur.model import api

ATTEMPTS = 4
ANSWER_SECONDS = 300  # For a request that changes something, and for a query that is worked on.
QUERY_SECONDS = 20  # Without any progress.
START_SECONDS = 27  # For a query to a pool that is starting.
RESTART_SECONDS = 2  # For daemons that only root may start, and may be restarting.
# Giving up on these leaves the user in no doubt, since they change no job, machine or account.
QUERIES = frozenset(
    {"site", "rows", "ads", "summary", "tallies", "job_sets", "original", "holds", "why"}
    | {"slots", "machines", "energy", "samples", "metrics", "whoami", "accounts", "openapi"}
    | {"settings", "members", "demand", "occupancy", "ticket", "health", "accounting"}
    | {"reserve", "route", "courier", "visit", "open", "close"}
)
# What a request waits for while the manager is well.
WORK = {
    "submit": "the manager to queue the jobs, and the courier to write their event log",
    "survey": "the machines to answer",
    "close": "the running jobs to stop",
}
START = "the pool to start"
UP = "`kuntur up`, since the pool has been stopped"


class RefusedError(KunturError):
    """The pool refused the request."""


class QueueFullError(RefusedError):
    """The jobs are over a limit on the queue now, and will fit when others have left it."""


class ServerError(KunturError):
    """The pool failed to carry out a valid request."""


class UnreachableError(KunturError):
    """The pool could not be reached.

    The request may have been applied, and can be sent again with the same key.
    """


class UnansweredError(UnreachableError):
    """The pool did not answer in time. It may yet apply the request."""


class ManagerAwayError(UnreachableError):
    """The manager is unreachable on another host, so starting local daemons would not help."""


def error_for(status: int, answer: object) -> KunturError:
    """Return the error for an answer whose HTTP status is not 200."""
    fields = answer if isinstance(answer, dict) else {}
    kinds = {429: QueueFullError, 503: UnreachableError, 504: ManagerAwayError}
    kind = kinds.get(status, RefusedError if 400 <= status < 500 else ServerError)
    return kind(str(fields.get("cause", f"the pool answered {status}")), str(fields.get("fix", "")))


class Call:
    """One request. Every attempt carries the same key, so the manager applies it once."""

    def __init__(self, operation: str, request: object, timeout: ProgressTimeout) -> None:
        self.operation = operation
        self.body = json.dumps(request).encode()
        self.key = os.urandom(16).hex()
        self.timeout = timeout
        self.was_sent = False


class _Socket(socket.socket):
    """A socket whose calls time out quickly, so that the caller can check for progress."""

    def __init__(self, *family: int) -> None:
        super().__init__(*family)
        self.settimeout(POLL_SECONDS)  # Even to connect would block, on a full backlog.


class Pool:
    """The HTTP API of this host's pool. With `start`, daemons that are down are started."""

    is_remote = False  # Whether the caller's files are out of every submit host's reach.

    def __init__(self, home: Home | None = None, *, start: bool = True) -> None:
        self.home = home or Home.locate()
        self.where = api.Where()  # To keep to one submit host.
        self._start = start
        self._query_seconds = QUERY_SECONDS
        self._stays_down = False

    def for_waiting(self, *, gives_up: bool = False) -> Self:
        """Return a copy for a caller that waits for jobs anyway. It does not undo `kuntur down`,
        and waits through a stall, unless it `gives_up` as soon as any query would."""
        import copy

        other = copy.copy(self)
        other._query_seconds = QUERY_SECONDS if gives_up else ANSWER_SECONDS
        other._stays_down = True
        return other

    def site(self) -> api.Site:
        return cast(api.Site, self.call("site", self.where))

    def reserve(self, count: int = 1) -> int:
        """Reserve `count` consecutive cluster ids, and return the first."""
        return cast(api.Reserved, self.call("reserve", {"count": count}))["cluster"]

    def submit(self, clusters: list[api.NewCluster]) -> list[str]:
        """Queue the clusters, and return the pool's warnings about them."""
        answer = self.call("submit", {"clusters": clusters, **self.where})
        return cast(api.Warnings, answer)["warnings"]

    def act(self, request: api.Act) -> api.Acted:
        select = {**request["select"], **self.where}
        return cast(api.Acted, self.call("act", {**request, "select": select}))

    def summary(self, select: api.Selection) -> api.Summary:
        return cast(api.Summary, self.call("summary", {**select, **self.where}))

    def rows(self, query: api.Query) -> Iterator[list[api.Cell]]:
        return self._pages("rows", query)

    def ads(self, query: api.Query) -> Iterator[api.Attributes]:
        return self._pages("ads", query)

    def slots(self) -> list[api.Attributes]:
        return [shared | ad for shared, ads in self.layered_slots() for ad in ads]

    def layered_slots(
        self, hosts: Iterable[str] = ()
    ) -> Iterator[tuple[api.Attributes, list[api.Attributes]]]:
        """Yield groups of slots: their shared attributes, and each slot's other attributes."""
        request = {"hosts": list(hosts), "layered": True, "after": ""}
        while request["after"] is not None:
            page, start = self.call("slots", request), 0
            for shared in page["shared"]:
                yield shared["attributes"], page["ads"][start : (start := start + shared["count"])]
            request["after"] = page["next"]

    def _pages(self, operation: str, query: api.Query) -> Iterator[Any]:
        query = query.copy()
        query["select"] = {**query["select"], **self.where}
        while True:
            page = self.call(operation, query)
            yield from page[operation]
            if page["next"] is None:
                return
            query["after"] = page["next"]
            if "limit" in query:
                query["limit"] -= len(page[operation])

    def call(self, operation: str, request: object) -> Any:
        """Call an operation of the API, with retries and a time limit, and return its answer."""
        seconds = self._query_seconds if operation in QUERIES else ANSWER_SECONDS
        timeout = ProgressTimeout(self._waits_for(operation), seconds)
        if operation != "courier":  # The access point answers that one itself.
            timeout.probe = lambda _: self._probe(operation, timeout)
        call = Call(operation, request, timeout)
        try:
            return self._attempts(call)
        except (UnreachableError, ServerError) as error:
            if call.was_sent and operation not in (*QUERIES, "submit"):  # That names its cluster.
                error.cause = f"it is not known whether the change was made: {error.cause}"
                look = "look whether it was, before you try again"
                error.fix = "; ".join(filter(None, (error.fix, look)))
            raise

    def _attempts(self, call: Call) -> Any:
        """Send a request. While the pool is unreachable, start it and try again a few times."""
        try:
            for _ in range(ATTEMPTS - 1 if self._start else 0):
                try:
                    return self._exchange(call)
                except ManagerAwayError:
                    raise
                except UnreachableError:
                    self._bring_up(call.timeout)
            return self._exchange(call)
        except GaveUpError as error:
            raise UnansweredError(str(error), self._advice(call.timeout)) from None

    def _waits_for(self, operation: str) -> str:
        daemon = "access point, and your courier" if operation == "courier" else "access point"
        return f"the pool's {daemon}"

    def _advice(self, timeout: ProgressTimeout) -> str:
        if timeout.what == START:
            return f"it is still starting, so try again; its logs are in {self.home.path('log')}"
        return f"try again, or run `kuntur doctor`; the logs are in {self.home.path('log')}"

    def _probe(self, operation: str, timeout: ProgressTimeout) -> None:
        """Find out which daemon does not answer. A manager that answers other requests is busy."""
        with suppress(KunturError, GaveUpError, OSError):
            if not self.is_remote:
                self._send(b"GET / HTTP/1.0\r\n\r\n", _probe_call())
                timeout.what = "the pool's manager"
            self._exchange(_probe_call())
            timeout.what = WORK.get(operation, "the pool's manager, which is busy")
            if operation in QUERIES and timeout.waited < ANSWER_SECONDS:
                timeout.progress()

    def _exchange(self, call: Call) -> Any:
        """Send a request once, and decode its answer."""
        # HTTP/1.0, where the answer ends when the connection does: http.client takes longer to
        # import than a whole command takes to run.
        head = f"POST /v1/{call.operation} HTTP/1.0\r\nIdempotency-Key: {call.key}\r\n"
        head += f"Content-Length: {len(call.body)}\r\n\r\n"
        try:
            status, _, text = self._send(head.encode() + call.body, call).partition(b"\r\n\r\n")
            answer = json.loads(text)
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else "it stopped in mid-answer"
            cause = f"cannot reach the pool in {self.home.root}: {why}"
            who = f" as {system.ROOT}" if self.home.is_shared else ""
            raise UnreachableError(cause, f"run `kuntur up`{who}") from None
        if (code := int(status.split()[1])) != 200:
            raise error_for(code, answer)
        return answer

    def _send(self, request: bytes, call: Call) -> bytes:
        """Send a request to the access point, and return all of its answer."""
        timeout, unsent, received = call.timeout, memoryview(request), bytearray()
        with closing(system.connect_local(self.home.path(Home.API_SOCKET), _Socket)) as connection:
            call.was_sent = True
            while unsent:
                unsent = unsent[timeout.retry(lambda: connection.send(unsent)) :]  # noqa: B023
            while chunk := timeout.retry(lambda: connection.recv(1 << 18)):
                received += chunk
                if received.startswith(b"200", len("HTTP/1.0 ")):  # A 503 is no progress.
                    timeout.progress()
        return bytes(received)

    def _await_up(self, timeout: ProgressTimeout) -> None:
        import time

        from kuntur.host import supervision

        stopped = ProgressTimeout(UP, float("inf"))
        while not supervision.is_wanted(self.home):
            if self._query_seconds == QUERY_SECONDS:
                raise UnansweredError("the pool has been stopped", "run `kuntur up`")
            time.sleep(POLL_SECONDS)
            stopped.check()
            timeout.progress()

    def _bring_up(self, timeout: ProgressTimeout) -> None:
        """Start the pool with `kuntur up`, or wait for it if this caller may not start it."""
        import subprocess
        import time

        if self.home.is_shared and not system.is_root():
            timeout.call(lambda: time.sleep(RESTART_SECONDS))
            return
        if self._stays_down:
            self._await_up(timeout)
        starting = subprocess.Popen(
            [sys.executable, "-P", "-m", "kuntur", "up"],
            env={**os.environ, "KUNTUR_HOME": self.home.root},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        what, probe = timeout.what, timeout.probe
        timeout.what, timeout.probe = START, None
        timeout.seconds = max(timeout.seconds, START_SECONDS)
        said = timeout.call(starting.communicate)[1]
        timeout.what, timeout.probe = what, probe
        before, failed, error = said.partition("ERROR: ")
        lines = before.splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if not line.startswith(NOTICE))
        if starting.returncode:
            raise ServerError(error.strip() if failed else "the pool could not be started")


def _probe_call() -> Call:
    return Call("whoami", {}, ProgressTimeout("", QUERY_SECONDS))
