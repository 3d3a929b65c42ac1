"""Starts and finds couriers and runners, which outlive their parent and connect to the next one."""

import asyncio
import contextlib
import glob
import signal
import subprocess
from collections.abc import Iterator
from typing import Any

from kuntur.errors import KunturError
from kuntur.host import daemons, disk_space, installation, processes, system
from kuntur.host.home import Home
from kuntur.host.inherited import RUNNER_NUMBER, numbered
from kuntur.host.peers import login_name
from kuntur.host.root_helper import ask as ask_helper
from kuntur.net.link import Link

__all__ = ["Child", "account_behind", "ask_helper", "runner_numbers"]

POLL_SECONDS = 0.1


class Child:
    """One courier or runner, as its parent sees it. `link` is None while it is not connected."""

    def __init__(self, home: Home, role: str, account: str, number: int = 0) -> None:
        self.account = account
        self.number = number
        self.is_adopted = True  # It was started by an earlier parent, if it runs.
        self.link: Link[Any] | None = None
        self.away = asyncio.Event()
        self.away.set()
        self._home = home
        self._role = role
        self._name = home.daemon_name(numbered(role, number), account)
        self._connected = asyncio.Event()
        self._started = 0, 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        with contextlib.suppress(PermissionError):  # The root helper is still making the lock.
            return daemons.holder(self._home, self._name)
        return None

    @property
    def starting_pid(self) -> int | None:
        """The id of the process last started, if it is alive. It may have no lock yet."""
        if self._process:
            self._process.poll()
        pid = self._started[0]
        return pid if processes.is_alive(pid) and processes.identity(pid) == self._started else None

    def is_alive(self) -> bool:
        return bool(self.starting_pid or self.pid)

    async def start(self) -> None:
        self.is_adopted = False
        if self._home.is_shared:
            pid = await ask_helper("start", self.account, self._role, self.number)
        else:
            installation.check_present()
            module = daemons.USERS_MODULES[self._role]
            variables = daemons.own_environment() | {RUNNER_NUMBER: str(self.number)}
            try:
                self._process = daemons.start(self._home, self._role, module, variables)
            except OSError as error:
                cause = f"cannot start a {self._role} in {self._home.root}: {error.strerror}"
                raise KunturError(cause, "run `kuntur doctor`") from None
            pid = self._process.pid
        self._started = processes.identity(pid)

    async def signal(self, name: str) -> None:
        """Send it CONT, TERM or KILL."""
        if self._home.is_shared:
            await ask_helper("signal", self.account, f"{self._role} {name}", self.number)
        else:
            number = processes.KILL if name == "KILL" else getattr(signal, f"SIG{name}")
            if (pid := self.pid or self.starting_pid or 0) > 0:  # NFS hides another host's ids.
                processes.send([pid], number)

    async def wait_until_connected(self) -> bool:
        """Return True once it has connected, or False if it has died instead."""
        while not self.link and self.is_alive():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._connected.wait()
        return bool(self.link)

    @property
    def start_error(self) -> KunturError:
        """The error to raise if it has died before it connected."""
        cause = f"the {self._role} of {self.account} on {system.node_name()} ended at once"
        if disk_space.is_full(self._home.root):
            return KunturError(
                f"{cause}: the disk of {self._home.root} is full", disk_space.FREE_SPACE
            )
        log = self._home.log(self._home.daemon_name(self._role, self.account))
        return KunturError(cause, f"see {log}")

    @contextlib.contextmanager
    def connected(self, link: Link[Any]) -> Iterator[None]:
        """Mark it as connected through `link` inside this context."""
        self.link = link
        self.away.clear()
        self._connected.set()
        try:
            yield
        finally:
            if self.link is link:
                self.link = None
                self._connected.clear()
                self.away.set()


def runner_numbers(home: Home) -> list[tuple[str, int]]:
    """The account and the number of each lock that a runner with a number has had."""
    found = []
    for lock in glob.glob("runner-*.lock", root_dir=home.path("run")):
        number, _, account = lock.removeprefix("runner-").removesuffix(".lock").partition(".")
        if number.isdecimal():
            found.append((account or system.user_name(), int(number)))
    return found


def account_behind(link: Link[Any], home: Home, role: str) -> str | None:
    """The account whose courier or runner is at the other end. None for any other process."""
    assert link.process
    account = login_name(link.process.uid)
    link.name = f"the {role} of {account}"
    with contextlib.suppress(PermissionError):  # The root helper is still making the lock.
        if daemons.holder(home, home.daemon_name(role, account)) == link.process.pid:
            return account
    return None
