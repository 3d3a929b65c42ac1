"""Starts and stops this host's couriers. On a shared host, each runs only while it has work."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable

from kuntur.errors import KunturError
from kuntur.host import installation, system
from kuntur.host.home import Home
from kuntur.host.membership import Membership
from kuntur.model.access_protocol import (
    CourierReady,
    CourierTasks,
    CourierTasksDone,
    FromCourier,
    MayExit,
    RemoveUser,
    Stalled,
)
from kuntur.model.identity import courier_name, courier_place
from kuntur.net.children import Child, account_behind, ask_helper
from kuntur.net.link import Link

LONGEST_RETRY_SECONDS = 30
STARTS_IN_A_ROW = 2
IDLE_SECONDS = 600

log = logging.getLogger(__name__)


class Couriers:
    """The couriers of this host, one for each user."""

    def __init__(self, home: Home, own: Membership | None, send: Callable[[object], None]) -> None:
        """`send` sends a message to the manager, if it is connected."""
        self._home = home
        self._send = send
        self._point = own.peer.point if own else ""
        self._login = system.user_name()
        self._only = "" if home.is_shared else (own and own.owner) or self._login
        self._children: dict[str, Child] = {}  # By owner, as are the next three.
        self._starting: dict[str, asyncio.Task[None]] = {}
        self._users: Counter[str] = Counter()
        self._used: set[str] = set()
        self._pauses: dict[str, int] = {}  # The latest, for couriers that fail to start.
        self._waiting: dict[str, list[int]] = {}
        self._removing: set[str] = set()

    def _child(self, owner: str) -> Child:
        if self._only not in ("", owner):
            cause = f"this submit host joined the pool without root, and serves only {self._only}"
            raise KunturError(cause, "use another submit host")
        if owner not in self._children:
            account = self._login if self._only else owner
            self._children[owner] = Child(self._home, "courier", account)
        return self._children[owner]

    @contextlib.asynccontextmanager
    async def using(self, owner: str) -> AsyncIterator[Child]:
        """Start the owner's courier if necessary, and keep it running inside this context."""
        self._users[owner] += 1
        try:
            child = self._child(owner)
            if not child.link:
                if owner not in self._starting or self._starting[owner].done():
                    self._starting[owner] = asyncio.create_task(_ensure_running(child))
                await asyncio.shield(self._starting[owner])
            yield child
        finally:
            self._users[owner] -= 1
            self._used.add(owner)

    def announce(self) -> None:
        """Tell a newly connected manager which couriers are running."""
        for owner, child in self._children.items():
            if child.link:
                self._send(CourierReady(courier_name(owner, self._point)))

    def deliver(self, message: CourierTasks, tasks: asyncio.TaskGroup) -> None:
        """Forward tasks to their courier, or start it if it is not running."""
        owner = courier_place(message.owner)[0]
        self._used.add(owner)
        if ids := [one.id for one in message.tasks if isinstance(one.task, RemoveUser)]:
            if owner not in self._removing:
                self._removing.add(owner)
                tasks.create_task(self._remove_user(owner, ids))
        elif (child := self._children.get(owner)) and child.link:
            child.link.send(message)
        elif message.tasks:
            if owner not in self._waiting:
                tasks.create_task(self._start_for_tasks(owner))
            self._waiting.setdefault(owner, []).extend(task.id for task in message.tasks)

    async def _remove_user(self, owner: str, ids: list[int]) -> None:
        """Have a user's files deleted. A host with one user keeps them in that user's directory,
        and deletes nothing."""
        name = courier_name(owner, self._point)
        try:
            if not self._only:
                await ask_helper("remove", owner, "")
            self._send(CourierTasksDone(name, ids))
        except KunturError as error:
            for id in ids:
                self._send(Stalled(name, id, error.cause))
            await self._pause(owner)
        self._removing.discard(owner)
        self._send(CourierReady(name))  # So that what is left is sent again.

    async def _start_for_tasks(self, owner: str) -> None:
        """Start a courier that has tasks. Once it connects, the manager sends them all again."""
        name = courier_name(owner, self._point)
        try:
            async with self.using(owner):
                del self._waiting[owner]
        except Exception as error:  # Whatever it is, the other users' couriers must go on.
            why = f"{error.cause}; {error.fix}" if isinstance(error, KunturError) else ascii(error)
            log.error("%s", why, exc_info=not isinstance(error, KunturError))
            for id in self._waiting[owner]:
                self._send(Stalled(name, id, why))
            await self._pause(owner)
            del self._waiting[owner]
            self._send(CourierReady(name))

    async def _pause(self, owner: str) -> None:
        """Wait before another attempt to start a courier, longer after each failure."""
        self._pauses[owner] = min(2 * self._pauses.get(owner, 1), LONGEST_RETRY_SECONDS)
        await asyncio.sleep(self._pauses[owner])

    async def serve(self, link: Link[FromCourier]) -> None:
        """Forward a courier's messages to the manager, until it disconnects."""
        if not (account := account_behind(link, self._home, "courier")):
            await link.refuse("a greeting, although it is not a courier")
            return
        owner = self._only or account
        self._pauses.pop(owner, None)
        name = courier_name(owner, self._point)
        with (child := self._child(owner)).connected(link):
            async for batch in link.batches():
                for message in batch:
                    if isinstance(message, CourierReady) and child.is_adopted:
                        await _stop_if_outdated(child, message.release)
                    message.owner = name  # Whatever it says, it speaks only for its own user.
                    self._send(message)
        self._send(CourierReady(name))  # If it has tasks left, they bring a new one.

    async def run_forever(self) -> None:
        """Keep the courier running if this host has one user. Otherwise, let idle couriers exit."""
        while self._only and await self._child(self._only).away.wait():
            try:
                async with self.using(self._only):
                    pass
            except KunturError as error:
                log.error("%s", error.cause)
                await self._pause(self._only)
        while True:
            self._used.clear()
            await asyncio.sleep(IDLE_SECONDS)
            for owner, child in self._children.items():
                if child.link and owner not in self._used and not self._users[owner]:
                    child.link.send(MayExit())


async def _stop_if_outdated(child: Child, release: str) -> None:
    """Stop a courier of another release, which may not know the requests of new runners. The next
    one continues from its journal."""
    if release != installation.release():
        log.info("replacing the courier of %s, which is of another release", child.account)
        try:
            await child.signal("TERM")
        except KunturError as error:
            log.error("%s", error.cause)


async def _ensure_running(child: Child) -> None:
    """Start a courier and wait until it connects. It gets a second try, in case it was killed as it
    started."""
    for _ in range(STARTS_IN_A_ROW):
        if await child.wait_until_connected():
            return
        await child.start()
    if not await child.wait_until_connected():
        raise child.start_error
