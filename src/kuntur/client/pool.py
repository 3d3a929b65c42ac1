"""Calls to the pool. This module loads nothing heavy, since every command waits for it."""

import _socket as socket  # The C module alone: `socket` adds a tenth to a command's time.
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, Self, cast

from kuntur.client.patience import LOOK_SECONDS, GaveUpError, Patience
from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.host.home import Home
from kuntur.model import api

ATTEMPTS = 4
ANSWER_SECONDS = 300  # For a request that changes something, and for a query that is worked on.
QUERY_SECONDS = 20  # Without a sign of life.
START_SECONDS = 27  # For a query to a pool that is starting.
RESTART_SECONDS = 2  # For daemons that only root may start, and may be restarting.
# Giving up on these leaves the user in no doubt, since they change no job, machine or account.
QUERIES = frozenset(
    {"site", "rows", "ads", "summary", "tallies", "job_sets", "original", "holds", "why"}
    | {"slots", "machines", "energy", "samples", "metrics", "whoami", "accounts", "openapi"}
    | {"settings", "members", "demand", "occupancy", "ticket"}
    | {"reserve", "route", "courier", "visit", "open", "close"}
)
# What a request waits for while the manager is well.
WORK = {
    "submit": "the manager to queue the jobs, and the courier to write their event log",
    "close": "the running jobs to stop",
}
START = "the pool to start"
UP = "`kuntur up`, since the pool has been stopped"


class RefusedError(KunturError):
    """The pool has answered that it does not do what was asked."""


class ServerError(KunturError):
    """The pool has answered that it failed. The request is not at fault."""


class UnreachableError(KunturError):
    """The request may have been applied, and may be sent again with the same key."""


class UnansweredError(UnreachableError):
    """The pool did not answer in time. It may yet apply the request."""


class ManagerAwayError(UnreachableError):
    """It is on another host, so nothing that is started here would help."""


def error_for(status: int, answer: object) -> KunturError:
    """The error for an answer whose HTTP status is not 200."""
    told = answer if isinstance(answer, dict) else {}
    kinds = {503: UnreachableError, 504: ManagerAwayError}
    kind = RefusedError if 400 <= status < 500 else kinds.get(status, ServerError)
    return kind(str(told.get("cause", f"the pool answered {status}")), str(told.get("fix", "")))


class Call:
    """One request. Every attempt carries the same key, so the manager applies it once."""

    def __init__(self, operation: str, request: object, patience: Patience) -> None:
        self.operation = operation
        self.body = json.dumps(request).encode()
        self.key = os.urandom(16).hex()
        self.patience = patience
        self.was_sent = False


class _Socket(socket.socket):
    def __init__(self, *family: int) -> None:
        super().__init__(*family)
        self.settimeout(LOOK_SECONDS)  # Even to connect would block, on a full backlog.


class Pool:
    """This host's pool, whose daemons are started, or mended, when they do not answer."""

    is_remote = False  # Whether the caller's files are out of every submit host's reach.

    def __init__(self, home: Home | None = None, *, start: bool = True) -> None:
        self.home = home or Home.locate()
        self.where = api.Where()  # To keep to one submit host.
        self._start = start
        self._query_seconds = QUERY_SECONDS
        self._heeds_down = False

    def patient(self, *, gives_up: bool = False) -> Self:
        """The same pool for a caller who waits for jobs anyway. It does not undo `kuntur down`,
        and sits out a stall, unless it `gives_up` as soon as any query would."""
        import copy

        twin = copy.copy(self)
        twin._query_seconds = QUERY_SECONDS if gives_up else ANSWER_SECONDS
        twin._heeds_down = True
        return twin

    def site(self) -> api.Site:
        return cast(api.Site, self.call("site", self.where))

    def reserve(self, count: int = 1) -> int:
        """The first of `count` consecutive cluster ids."""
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
        """What some slots have in common, and the rest of each. An older pool ignores `hosts`."""
        request = {"hosts": list(hosts), "layered": True, "after": ""}
        while request["after"] is not None:
            page, start = self.call("slots", request), 0
            for shared in page.get("shared") or [{"count": len(page["ads"]), "attributes": {}}]:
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
        seconds = self._query_seconds if operation in QUERIES else ANSWER_SECONDS
        patience = Patience(self._waits_for(operation), seconds)
        if operation != "courier":  # The access point answers that one itself.
            patience.probe = lambda _: self._probe(operation, patience)
        call = Call(operation, request, patience)
        try:
            return self._attempts(call)
        except (UnreachableError, ServerError) as error:
            if call.was_sent and operation not in (*QUERIES, "submit"):  # That names its cluster.
                error.cause = f"it is not known whether the change was made: {error.cause}"
                look = "look whether it was, before you try again"
                error.fix = "; ".join(filter(None, (error.fix, look)))
            raise

    def _attempts(self, call: Call) -> Any:
        try:
            for _ in range(ATTEMPTS - 1 if self._start else 0):
                try:
                    return self._exchange(call)
                except ManagerAwayError:
                    raise
                except UnreachableError:
                    self._bring_up(call.patience)
            return self._exchange(call)
        except GaveUpError as error:
            raise UnansweredError(str(error), self._advice(call.patience)) from None

    def _waits_for(self, operation: str) -> str:
        daemon = "access point, and your courier" if operation == "courier" else "access point"
        return f"the pool's {daemon}"

    def _advice(self, patience: Patience) -> str:
        if patience.what == START:
            return f"it goes on starting, so try again; its logs are in {self.home.path('log')}"
        return f"try again, or run `kuntur doctor`; the logs are in {self.home.path('log')}"

    def _probe(self, operation: str, patience: Patience) -> None:
        """Find out which daemon is silent. A manager that answers others is still working."""
        with suppress(KunturError, GaveUpError, OSError):
            if not self.is_remote:
                self._send(b"GET / HTTP/1.0\r\n\r\n", _probe_call())
                patience.what = "the pool's manager"
            self._exchange(_probe_call())
            patience.what = WORK.get(operation, "the pool's manager, which is busy")
            if operation in QUERIES and patience.waited < ANSWER_SECONDS:
                patience.progress()

    def _exchange(self, call: Call) -> Any:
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
        patience, unsent, received = call.patience, memoryview(request), bytearray()
        with closing(system.connect_local(self.home.path(Home.API_SOCKET), _Socket)) as connection:
            call.was_sent = True
            while unsent:
                unsent = unsent[patience.retry(lambda: connection.send(unsent)) :]  # noqa: B023
            while chunk := patience.retry(lambda: connection.recv(1 << 18)):
                received += chunk
                if received.startswith(b"200", len("HTTP/1.0 ")):  # A 503 is no progress.
                    patience.progress()
        return bytes(received)

    def _await_up(self, patience: Patience) -> None:
        import time

        from kuntur.host import supervision

        stopped = Patience(UP, float("inf"))
        while not supervision.is_wanted(self.home):
            if self._query_seconds == QUERY_SECONDS:
                raise UnansweredError("the pool has been stopped", "run `kuntur up`")
            time.sleep(LOOK_SECONDS)
            stopped.check()
            patience.progress()

    def _bring_up(self, patience: Patience) -> None:
        import subprocess
        import time

        if self.home.is_shared and not system.is_root():
            patience.call(lambda: time.sleep(RESTART_SECONDS))
            return
        if self._heeds_down:
            self._await_up(patience)
        starting = subprocess.Popen(
            [sys.executable, "-P", "-m", "kuntur", "up"],
            env={**os.environ, "KUNTUR_HOME": self.home.root},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        what, probe = patience.what, patience.probe
        patience.what, patience.probe = START, None
        patience.seconds = max(patience.seconds, START_SECONDS)
        said = patience.call(starting.communicate)[1]
        patience.what, patience.probe = what, probe
        before, failed, error = said.partition("ERROR: ")
        lines = before.splitlines(keepends=True)
        sys.stderr.writelines(line for line in lines if not line.startswith("Waiting for "))
        if starting.returncode:
            raise ServerError(error.strip() if failed else "the pool could not be started")


def _probe_call() -> Call:
    return Call("whoami", {}, Patience("", QUERY_SECONDS))
