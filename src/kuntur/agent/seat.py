"""One runner, and the runs that it was given. It may speak of those alone."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from kuntur.agent import guard
from kuntur.agent.ledger import Ledger
from kuntur.agent.protocol import (
    RUNNER_PROTOCOL,
    FromRunner,
    Holding,
    Ping,
    Recall,
    Spawned,
    Sweep,
    Terms,
)
from kuntur.agent.sweep import sweep_runner
from kuntur.errors import KunturError
from kuntur.host import accounts, installation
from kuntur.host.home import Home
from kuntur.model.runs import (
    Ended,
    ForgetRun,
    Measured,
    Renewed,
    Report,
    RunLost,
    RunnerOrder,
    StartRun,
)
from kuntur.net.children import Child, ask_helper
from kuntur.net.link import Link

RETRY_SECONDS = 2
DIED = "died"

log = logging.getLogger(__name__)


class Seat:
    def __init__(
        self,
        home: Home,
        account: str,
        number: int,
        ledger: Ledger,
        terms: Callable[[], Terms],
        tell: Callable[[object], None],
        on_arrival: Callable[[set[int]], None],
    ) -> None:
        """`tell` passes a message to the manager. After `on_arrival`, which is given the runs that
        never reached the runner, the manager repeats its orders."""
        self.child = Child(home, "runner", account, number)
        self.is_permanent = not (home.is_shared or number)  # It has a runner even with no runs.
        self.is_reserved = False  # It is not for an account's ordinary runs, and ends with its own.
        self.is_outdated = False  # Its code or its groups are not the present ones.
        self.is_stuck = False  # It was killed, and has not died.
        self.is_stalled = False  # It has not answered a ping.
        self.has_spoken = False  # Since the watchdog last looked.
        self.is_joinable = False  # It is reserved for jobs that have lost only one runner.
        self.runs_given = 0
        self.guest = ""  # For a dedicated account, the user to whom it is lent.
        self.is_tainted = False  # The account may have another user's things, until it is cleared.
        self.is_ready = False
        self.stirred = asyncio.Event()  # When it may need a runner, or be done with one.
        self.lease: Renewed | None = None
        self.runs: set[int] = set()  # Until the manager has forgotten them.
        self.unended: set[int] = set()
        self.leaders: dict[int, tuple[int, int]] = {}
        self._home = home
        self._ledger = ledger
        self._terms = terms
        self._tell = tell
        self._on_arrival = on_arrival
        self.has_greeted = self._knows_ping = False
        self._waiting: list[StartRun] = []
        self._lost: dict[int, RunLost] = {}
        self._sweeping = asyncio.Lock()  # A sweep kills any other of the same account.

    def send(self, order: RunnerOrder) -> None:
        if isinstance(order, Renewed):
            self.lease = order
        elif isinstance(order, StartRun):
            self.runs.add(order.run)
            self.unended.add(order.run)
            self.runs_given += 1
        elif isinstance(order, ForgetRun):
            self.runs.discard(order.run)
            self._lost.pop(order.run, None)
            self.unended -= {order.run} - self.leaders.keys()
            if not self.runs:
                self.stirred.set()
        if self.is_ready and self.child.link:
            self.child.link.send(order)
        elif isinstance(order, StartRun):
            self._waiting.append(order)
            self.stirred.set()

    @property
    def takes_runs(self) -> bool:
        return not (self.is_reserved or self.is_outdated or self.is_stuck)

    @property
    def is_being_swept(self) -> bool:
        return self._sweeping.locked()

    def ping(self) -> None:
        if self.child.link:
            self.child.link.send(Ping() if self._knows_ping else Recall(self._terms()))

    @property
    def is_wanted(self) -> bool:
        return any(order.run in self.runs for order in self._waiting)

    def recall(self) -> None:
        """Have all that the manager may have missed said again."""
        if self.child.link:
            self.child.link.send(Recall(self._terms()))
        for lost in self._lost.values():
            self._tell(lost)

    async def serve(self, link: Link[FromRunner]) -> None:
        if self.is_being_swept or self.is_tainted:
            return
        link.on_bad_message = self._hold
        try:
            with self.child.connected(link):
                self.is_ready = False
                link.send(Recall(self._terms()))
                async for batch in link.batches():
                    self.has_spoken = True
                    for message in batch:
                        if isinstance(message, Holding):
                            self._greet(link, message)
                        elif not isinstance(message, Ping):
                            self._hear(message)
        finally:
            self.stirred.set()

    def _hold(self, run: int, cause: str) -> bool:
        """A bad message about one of its runs would come again on each new link."""
        if run in self.runs:
            self._tell(guard.holding(run, cause))
        return run in self.runs

    def _greet(self, link: Link[FromRunner], holding: Holding) -> None:
        if self.is_ready or self.is_being_swept:
            return
        self.has_greeted, self._knows_ping = True, bool(holding.release)
        self.is_outdated = self.child.is_adopted and not self._is_present(holding)
        if self.is_outdated:
            log.info("a runner of %s is outdated, and gets no new job", self.child.account)
            self.stirred.set()
            if not self.runs:
                return  # It is replaced at once.
        self.is_ready = True
        self.leaders.clear()  # It says next which are left.
        starts = [one for one in self._waiting if one.run in self.runs and not self.is_outdated]
        lacking = self.runs - {*holding.runs, *(order.run for order in starts)}
        self._lose(set(filter(self._ledger.is_lost, lacking)), f"{DIED}, so the job was killed")
        self._waiting = []
        forgotten = map(ForgetRun, set(holding.runs) - self.runs)
        for order in (*filter(None, [self.lease]), *forgotten, *starts):
            link.send(order)
        self._give_back(lacking - self._lost.keys())

    def _is_present(self, holding: Holding) -> bool:
        """Whether a runner that was started now would be like this one."""
        is_shared, account = self._home.is_shared, self.child.account
        groups = accounts.groups_of(account) if is_shared else accounts.own_groups()
        present = RUNNER_PROTOCOL, installation.release(), tuple(groups)
        return (holding.protocol, holding.release, holding.groups) == present

    def _give_back(self, unsent: set[int]) -> None:
        """The manager will order them again."""
        self.runs -= unsent
        self.unended -= unsent
        self._on_arrival(unsent)

    def set_aside(self) -> None:
        """For a runner that cannot be killed. What waits for its successor goes elsewhere."""
        self.is_stuck = True
        unsent, self._waiting = {order.run for order in self._waiting} & self.runs, []
        self._give_back(unsent)

    def _hear(self, message: Spawned | Report | Measured) -> None:
        if isinstance(message, Report) and isinstance(message.news, Ended):
            self.leaders.pop(message.run, None)
            self.unended.discard(message.run)
            if not self.runs:
                self.stirred.set()
        if message.run not in self.runs or message.run in self._lost:
            return
        if isinstance(message, Spawned):
            self.leaders[message.run] = message.leader
        else:
            self._tell(message)

    def _lose(self, runs: set[int], how: str, *, is_suspect: bool = False) -> None:
        was_alone = self.is_reserved and self.runs_given == 1
        for run in runs - self._lost.keys():
            self.unended.discard(run)
            self._ledger.note_lost(run)
            reason = f"The runner on {self._terms().machine} {how}."
            self._lost[run] = RunLost(run, reason, is_suspect, was_alone)
            self._tell(self._lost[run])

    async def replace_runner(self) -> None:
        """Return once one has dialled in, or none is needed. A dead one's jobs are killed first."""
        if await self.child.arrives():
            return
        self.is_ready = False
        try:
            await self.clear(DIED, is_suspect=True)
            if self.is_wanted or self.is_permanent:
                await self.child.start()
                if not await self.child.arrives():
                    raise self.child.stillborn
        except KunturError as error:
            await self.give_up(error)

    async def give_up(self, error: KunturError) -> None:
        """Slowly, or the same jobs would come straight back."""
        log.error("%s", error.cause)
        await asyncio.sleep(RETRY_SECONDS)
        unstarted, self._waiting = {order.run for order in self._waiting} & self.runs, []
        self._lose(unstarted, f"cannot start: {error.cause}; {error.fix}")

    async def clear(self, how: str = DIED, *, is_suspect: bool = False) -> None:
        """The final kill. No job is suspected of what happened before this agent met the runner."""
        async with self._sweeping:
            self.is_ready = False
            begun = self.runs - {order.run for order in self._waiting}
            pid = self.child.pid or 0
            order = Sweep(self._terms(), list(self.leaders.values()), pid, self.child.number)
            if self._home.is_shared:
                text = msgspec.json.encode(order).decode()
                await ask_helper("sweep", self.child.account, text, self.child.number)
            else:
                await self.child.signal("KILL")
                await asyncio.to_thread(sweep_runner, order, self._home)
        is_suspect &= self.has_greeted
        self.is_tainted = self.is_outdated = self.has_greeted = False
        self.leaders.clear()
        self._lose(begun & self.runs, f"{how}, so the job was killed", is_suspect=is_suspect)
        self.unended &= self.runs

    async def kill(self, how: str, *, is_suspect: bool = False) -> bool:
        """`how` says what the runner did. False if it could not be killed."""
        log.error("killing a runner of %s, which %s", self.child.account, how)
        try:
            await self.clear(how, is_suspect=is_suspect)
        except KunturError as error:
            log.error("%s", error.cause)
            return False
        return True
