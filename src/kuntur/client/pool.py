"""Calls to the pool. This module loads nothing heavy, since every command waits for it."""

import _socket as socket  # The C module alone: `socket` adds a tenth to a command's time.
import json
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any, cast

from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.host.home import Home
from kuntur.model import api

ATTEMPTS = 4
ANSWER_SECONDS = 300
RESTART_SECONDS = 2  # For daemons that only root may start, and may be restarting.


class RefusedError(KunturError):
    """The pool has answered that it does not do what was asked."""


class UnansweredError(KunturError):
    """The pool took the request and did not answer in time. It may yet apply it."""


class UnreachableError(KunturError):
    """The request may have been applied, and may be sent again with the same key."""


class ManagerAwayError(UnreachableError):
    """It is on another host, so nothing that is started here would help."""


def error_for(status: int, answer: object) -> KunturError:
    """The error for an answer whose HTTP status is not 200."""
    told = answer if isinstance(answer, dict) else {}
    kinds = {503: UnreachableError, 504: ManagerAwayError}
    kind = RefusedError if 400 <= status < 500 else kinds.get(status, KunturError)
    return kind(str(told.get("cause", f"the pool answered {status}")), str(told.get("fix", "")))


class Pool:
    """This host's pool, whose daemons are started, or mended, when they do not answer."""

    is_remote = False  # Whether the caller's files are out of every submit host's reach.

    def __init__(self, home: Home | None = None, *, start: bool = True) -> None:
        self.home = home or Home.locate()
        self.where = api.Where()  # To keep to one submit host.
        self._start = start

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
        """Every attempt carries the same key, so the manager applies the request once."""
        body, key = json.dumps(request).encode(), os.urandom(16).hex()
        for _ in range(ATTEMPTS - 1 if self._start else 0):
            try:
                return self._exchange(operation, key, body)
            except ManagerAwayError:
                raise
            except UnreachableError:
                self._bring_up()
        return self._exchange(operation, key, body)

    def _exchange(self, operation: str, key: str, body: bytes) -> Any:
        # HTTP/1.0, where the answer ends when the connection does: http.client takes longer to
        # import than a whole command takes to run.
        head = f"POST /v1/{operation} HTTP/1.0\r\nIdempotency-Key: {key}\r\n"
        try:
            with closing(self._connect()) as connection:
                connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
                received = b"".join(iter(lambda: connection.recv(1 << 18), b""))
            status, _, text = received.partition(b"\r\n\r\n")
            answer = json.loads(text)
        except TimeoutError:
            cause = f"the pool did not answer within {ANSWER_SECONDS} seconds"
            raise UnansweredError(cause, f"see the logs in {self.home.path('log')}") from None
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else "it stopped in mid-answer"
            cause = f"cannot reach the pool in {self.home.root}: {why}"
            who = f" as {system.ROOT}" if self.home.is_shared else ""
            raise UnreachableError(cause, f"run `kuntur up`{who}") from None
        if (code := int(status.split()[1])) != 200:
            raise error_for(code, answer)
        return answer

    def _connect(self) -> socket.socket:
        connection = system.connect_local(self.home.path(Home.API_SOCKET), socket.socket)
        connection.settimeout(ANSWER_SECONDS)
        return connection

    def _bring_up(self) -> None:
        import subprocess
        import time

        if self.home.is_shared and not system.is_root():
            time.sleep(RESTART_SECONDS)
            return
        result = subprocess.run(
            [sys.executable, "-P", "-m", "kuntur", "up"],
            env={**os.environ, "KUNTUR_HOME": self.home.root},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        before, failed, error = result.stderr.partition("ERROR: ")
        sys.stderr.write(before)
        if result.returncode:
            raise KunturError(error.strip() if failed else "the pool could not be started")
