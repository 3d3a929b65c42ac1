"""The agent's handle on one runner."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from kuntur.agent import guard
from kuntur.agent.protocol import (
    RUNNER_PROTOCOL,
    FromRunner,
    Ping,
    Resync,
    RunList,
    RunnerSettings,
    Spawned,
    Sweep,
)
from kuntur.agent.supervisor.run_registry import RunRegistry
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


class RunnerHandle:
    """One runner's process, link and runs. Its reports about any other run are ignored."""

    def __init__(
        self,
        home: Home,
        account: str,
        number: int,
        registry: RunRegistry,
        settings: Callable[[], RunnerSettings],
        send_to_manager: Callable[[object], None],
        on_ready: Callable[[set[int]], None],
    ) -> None:
        """`on_ready` is given the runs that never reached the runner. After it, the manager repeats
        its orders."""
        self.child = Child(home, "runner", account, number)
        self.is_permanent = not (home.is_shared or number)  # It has a runner even with no runs.
        self.is_reserved = False  # It is not for an account's ordinary runs, and ends with its own.
        self.is_outdated = False  # Its code or its groups are not the present ones.
        self.is_stuck = False  # It was killed, and has not died.
        self.is_stalled = False  # It has not answered a ping.
        self.sent_message = False  # Since the watchdog last polled.
        self.is_joinable = False  # It is reserved for jobs that have lost only one runner.
        self.runs_given = 0
        self.assigned_to = ""  # For a dedicated account, the user who has it now.
        self.needs_sweep = False  # The account may have another user's things, until it is cleared.
        self.is_ready = False
        self.changed = asyncio.Event()  # When it may need a runner, or be done with one.
        self.lease: Renewed | None = None
        self.runs: set[int] = set()  # Until the manager has forgotten them.
        self.unended: set[int] = set()
        self.leaders: dict[int, tuple[int, int]] = {}
        self._home = home
        self._registry = registry
        self._settings = settings
        self._send_to_manager = send_to_manager
        self._on_ready = on_ready
        self.has_connected = self._supports_ping = False
        self._waiting: list[StartRun] = []
        self._lost: dict[int, RunLost] = {}
        self._sweeping = asyncio.Lock()  # A sweep kills any other of the same account.

    def send(self, order: RunnerOrder) -> None:
        """Send an order to the runner. A StartRun is kept until the runner is ready."""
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
                self.changed.set()
        if self.is_ready and self.child.link:
            self.child.link.send(order)
        elif isinstance(order, StartRun):
            self._waiting.append(order)
            self.changed.set()

    @property
    def takes_runs(self) -> bool:
        return not (self.is_reserved or self.is_outdated or self.is_stuck)

    @property
    def is_being_swept(self) -> bool:
        return self._sweeping.locked()

    def ping(self) -> None:
        if self.child.link:
            self.child.link.send(Ping() if self._supports_ping else Resync(self._settings()))

    @property
    def has_waiting_runs(self) -> bool:
        return any(order.run in self.runs for order in self._waiting)

    def resync(self) -> None:
        """Have every report that the manager may have missed sent again."""
        if self.child.link:
            self.child.link.send(Resync(self._settings()))
        for lost in self._lost.values():
            self._send_to_manager(lost)

    async def serve(self, link: Link[FromRunner]) -> None:
        """Serve one connection of the runner: send its settings, and handle its reports."""
        if self.is_being_swept or self.needs_sweep:
            return
        link.on_bad_message = self._hold
        try:
            with self.child.connected(link):
                self.is_ready = False
                link.send(Resync(self._settings()))
                async for batch in link.batches():
                    self.sent_message = True
                    for message in batch:
                        if isinstance(message, RunList):
                            self._on_run_list(link, message)
                        elif not isinstance(message, Ping):
                            self._on_report(message)
        finally:
            self.changed.set()

    def _hold(self, run: int, cause: str) -> bool:
        """A bad message about one of its runs would come again on each new link."""
        if run in self.runs:
            self._send_to_manager(guard.holding(run, cause))
        return run in self.runs

    def _on_run_list(self, link: Link[FromRunner], run_list: RunList) -> None:
        """Reconcile the runs of a runner that has just connected with those that it was given."""
        if self.is_ready or self.is_being_swept:
            return
        self.has_connected, self._supports_ping = True, bool(run_list.release)
        self.is_outdated = self.child.is_adopted and not self._is_up_to_date(run_list)
        if self.is_outdated:
            log.info("a runner of %s is outdated, and gets no new job", self.child.account)
            self.changed.set()
            if not self.runs:
                return  # It is replaced at once.
        self.is_ready = True
        self.leaders.clear()  # It says next which are left.
        starts = [one for one in self._waiting if one.run in self.runs and not self.is_outdated]
        lacking = self.runs - {*run_list.runs, *(order.run for order in starts)}
        self._report_lost(
            set(filter(self._registry.is_lost, lacking)), f"{DIED}, so the job was killed"
        )
        self._waiting = []
        forgotten = map(ForgetRun, set(run_list.runs) - self.runs)
        for order in (*filter(None, [self.lease]), *forgotten, *starts):
            link.send(order)
        self._give_back(lacking - self._lost.keys())

    def _is_up_to_date(self, run_list: RunList) -> bool:
        """Whether a runner that was started now would be like this one."""
        is_shared, account = self._home.is_shared, self.child.account
        groups = accounts.groups_of(account) if is_shared else accounts.own_groups()
        present = RUNNER_PROTOCOL, installation.release(), tuple(groups)
        return (run_list.protocol, run_list.release, run_list.groups) == present

    def _give_back(self, unsent: set[int]) -> None:
        """Drop runs that never reached the runner. The manager will order them again."""
        self.runs -= unsent
        self.unended -= unsent
        self._on_ready(unsent)

    def mark_stuck(self) -> None:
        """Note that the runner cannot be killed. The runs that wait for it go elsewhere."""
        self.is_stuck = True
        unsent, self._waiting = {order.run for order in self._waiting} & self.runs, []
        self._give_back(unsent)

    def _on_report(self, message: Spawned | Report | Measured) -> None:
        if isinstance(message, Report) and isinstance(message.news, Ended):
            self.leaders.pop(message.run, None)
            self.unended.discard(message.run)
            if not self.runs:
                self.changed.set()
        if message.run not in self.runs or message.run in self._lost:
            return
        if isinstance(message, Spawned):
            self.leaders[message.run] = message.leader
        else:
            self._send_to_manager(message)

    def _report_lost(
        self, runs: set[int], how: str, *, is_suspect: bool = False, has_no_runner: bool = False
    ) -> None:
        """Tell the manager of lost runs. With `is_suspect`, they may have killed the runner."""
        was_alone = self.is_reserved and self.runs_given == 1
        for run in runs - self._lost.keys():
            self.unended.discard(run)
            self._registry.note_lost(run)
            reason = f"The runner on {self._settings().machine} {how}."
            self._lost[run] = RunLost(run, reason, is_suspect, was_alone, has_no_runner)
            self._send_to_manager(self._lost[run])

    async def replace_runner(self) -> None:
        """Wait until a runner has connected, or none is needed. A dead one's jobs are killed
        first."""
        if await self.child.wait_until_connected():
            return
        self.is_ready = False
        try:
            await self.sweep(DIED, is_suspect=True)
            if self.has_waiting_runs or self.is_permanent:
                await self.child.start()
                if not await self.child.wait_until_connected():
                    raise self.child.start_error
        except KunturError as error:
            await self.give_up(error)

    async def give_up(self, error: KunturError) -> None:
        """Report the waiting runs as lost. It pauses first, or the same jobs would come straight
        back."""
        log.error("%s", error.cause)
        await asyncio.sleep(RETRY_SECONDS)
        unstarted, self._waiting = {order.run for order in self._waiting} & self.runs, []
        self._report_lost(
            unstarted, f"cannot start: {error.cause}; {error.fix}", has_no_runner=True
        )

    async def sweep(self, how: str = DIED, *, is_suspect: bool = False) -> None:
        """Kill the runner and its jobs, remove what they left, and report the runs as lost. No job
        is suspected of what happened before the runner connected to this agent."""
        async with self._sweeping:
            self.is_ready = False
            begun = self.runs - {order.run for order in self._waiting}
            pid = self.child.pid or 0
            order = Sweep(self._settings(), list(self.leaders.values()), pid, self.child.number)
            if self._home.is_shared:
                text = msgspec.json.encode(order).decode()
                await ask_helper("sweep", self.child.account, text, self.child.number)
            else:
                await self.child.signal("KILL")
                await asyncio.to_thread(sweep_runner, order, self._home)
        is_suspect &= self.has_connected
        self.needs_sweep = self.is_outdated = self.has_connected = False
        self.leaders.clear()
        self._report_lost(begun & self.runs, f"{how}, so the job was killed", is_suspect=is_suspect)
        self.unended &= self.runs

    async def kill(self, how: str, *, is_suspect: bool = False) -> bool:
        """Sweep the runner, and log `how` it misbehaved. False if it could not be killed."""
        log.error("killing a runner of %s, which %s", self.child.account, how)
        try:
            await self.sweep(how, is_suspect=is_suspect)
        except KunturError as error:
            log.error("%s", error.cause)
            return False
        return True
