"""This machine's runners, and which of them gets each run.

An account's runs share its usual runner. The account has more runners while that one is outdated
or stuck, and for jobs that have lost a runner before: one of those may have killed it.
"""

import asyncio
import hashlib
import itertools
import logging
import time
from collections.abc import Callable
from functools import partial

import msgspec

from kuntur.agent.machine.description import MachineDescription
from kuntur.agent.protocol import FromRunner, RunnerSettings
from kuntur.agent.supervisor.run_registry import RunRegistry
from kuntur.agent.supervisor.runner_handle import RunnerHandle
from kuntur.agent.supervisor.watchdog import Watchdog
from kuntur.classad import Ad, quote
from kuntur.config.settings.machine import STARTER_ALLOW_RUNAS_OWNER
from kuntur.errors import KunturError
from kuntur.host import accounts, daemons, installation, membership, system
from kuntur.host.home import Home
from kuntur.host.inherited import numbered
from kuntur.model.api import Attributes
from kuntur.model.codes import RUNNER_FAULT, RUNNER_LOSSES, STALLED_RUNS
from kuntur.model.runs import (
    Ended,
    ForgetRun,
    Readvertise,
    Renewed,
    Report,
    RunLost,
    RunnerOrder,
    StartRun,
    Usage,
)
from kuntur.net.children import Child, account_behind, runner_numbers
from kuntur.net.link import Link

IDLE_SECONDS = 600
# For one user's jobs that have lost one runner. More such jobs share these, to save memory.
MOST_JOINABLE = 16
DECLINED = "The job was prefetched for a slot that another runner serves."

log = logging.getLogger(__name__)


class Runners:
    """Starts, adopts and retires runners, and routes each order to the right one."""

    def __init__(
        self,
        home: Home,
        machine: Callable[[], MachineDescription],
        send_to_manager: Callable[[object], None],
        on_ready: Callable[[], None],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.handles: dict[tuple[str, int], RunnerHandle] = {}  # By account and number.
        self.held: dict[int, RunnerHandle] = {}  # By run.
        self.lease: Renewed | None = None
        self.ad: Attributes = {}  # What the machine's ad says of its runners' troubles.
        self.starts = 0
        self._home = home
        self._shared = home.is_shared
        self._machine = machine
        self._send_to_manager = send_to_manager
        self._on_ready = on_ready
        self._tasks = tasks
        self._registry = RunRegistry(home)
        self._secret = membership.read(home, membership.TOKEN) if self._shared else ""
        self._login = system.user_name()
        self._last_handles: dict[str, RunnerHandle] = {}  # By slot, that of its latest run.
        self._adopt()
        tasks.create_task(self._watch_installation())

    def _adopt(self) -> None:
        """Take over the runners and runs of the last agent."""
        for run, name, owner in self._registry.load():
            account, is_reserved, digits = name.partition(":")
            number = int(digits) if digits.isdecimal() else 0
            handle = self._handle(account if self._shared else self._login, number, owner)
            handle.is_reserved |= bool(is_reserved)
            handle.runs.add(run)
            handle.unended.add(run)
            self.held[run] = handle
        for account, number in runner_numbers(self._home):
            if Child(self._home, "runner", account, number).pid:
                self._handle(account, number).is_reserved = True
        if not self._shared:
            self._handle(self._login)

    @property
    def are_ready(self) -> bool:
        """Whether the machine can be advertised: its usual runner is ready, or known to fail."""
        if self._shared:
            return True
        usual = self.handles[self._login, 0]
        return usual.is_ready or usual.is_stuck or RUNNER_FAULT in self.ad

    def _handle(self, account: str, number: int = 0, owner: str = "") -> RunnerHandle:
        """The handle of this runner. It is made and supervised if it is new."""
        if (account, number) not in self.handles:
            settings = partial(self.settings, account, number)
            self.handles[account, number] = handle = RunnerHandle(
                self._home,
                account,
                number,
                self._registry,
                settings,
                self._send_to_manager,
                self._on_runner_ready,
            )
            handle.lease, handle.assigned_to = self.lease, owner if account.isdecimal() else ""
            self._tasks.create_task(self._supervise(handle))
        return self.handles[account, number]

    def _on_runner_ready(self, unsent: set[int]) -> None:
        for run in unsent:
            del self.held[run]
            self._registry.remove(run)
        self._notify_all()
        self._on_ready()

    def _notify_all(self) -> None:
        for handle in self.handles.values():
            handle.changed.set()

    def settings(self, account: str, number: int = 0) -> RunnerSettings:
        """One runner's settings. It has its own directory and cgroups, so it is swept alone."""
        settings = self._machine().runner_settings
        execute = settings.execute
        if self._shared:
            # Anybody may make a directory beside it, so its name must not be known beforehand.
            execute += "/" + hashlib.sha256(f"{self._secret} {account}".encode()).hexdigest()[:12]
        if number:
            execute += "/" + numbered("runner", number)
        name = numbered(settings.cgroup_name, number)
        return msgspec.structs.replace(settings, execute=execute, cgroup_name=name)

    async def _supervise(self, handle: RunnerHandle) -> None:
        """Replace a runner when it dies, and retire it when it is idle.

        A runner that outlived the last agent connects again. One task does all this, so that no
        late sweep hits the next runner.
        """
        while handle.needs_sweep:
            await self._try_sweep(handle)
        watchdog = self._tasks.create_task(Watchdog(handle, self._advertise_stalls).run_forever())
        while True:
            await handle.replace_runner()
            is_cleared = await self._wait_until_idle(handle) and await self._try_sweep(handle)
            if is_cleared and not (handle.runs or handle.is_permanent):
                break
        watchdog.cancel()
        del self.handles[handle.child.account, handle.child.number]
        self._last_handles = {
            slot: one for slot, one in self._last_handles.items() if one is not handle
        }
        self._notify_all()

    async def _wait_until_idle(self, handle: RunnerHandle) -> bool:
        """Return True when the runner can be retired, or False as soon as a new one is needed."""
        link = handle.child.link
        while not self._is_finished(handle):
            needs_runner = link or handle.is_permanent or handle.has_waiting_runs or handle.unended
            if needs_runner and not handle.child.link:
                return False
            link = handle.child.link
            handle.changed.clear()
            try:
                async with asyncio.timeout(None if handle.is_permanent else IDLE_SECONDS):
                    await handle.changed.wait()
            except TimeoutError:
                if not (handle.runs or handle.changed.is_set()):
                    break
        return True

    def _is_finished(self, handle: RunnerHandle) -> bool:
        """Whether it has no run, and will get none."""
        if handle.runs or handle.unended:
            return False
        usual = self.handles.get((handle.child.account, 0))
        is_spare = handle.child.number > 0 and (not usual or usual.takes_runs)
        return handle.is_reserved or handle.is_outdated or is_spare

    async def _try_sweep(self, handle: RunnerHandle) -> bool:
        try:
            await handle.sweep()
        except KunturError as error:
            await handle.give_up(error)
            return False
        return True

    async def serve(self, link: Link[FromRunner]) -> None:
        for number in sorted({0, *(number for _, number in runner_numbers(self._home))}):
            if account := account_behind(link, self._home, numbered("runner", number)):
                await self._handle(account, number).serve(link)
                return
        await link.refuse("a greeting, though it is no runner")

    def _advertise(self, name: str, text: str) -> None:
        """Set an attribute of the machine's ad. An empty text removes it."""
        if self.ad.get(name, '""') != quote(text):
            self.ad.pop(name, None)
            self.ad |= {name: quote(text)} if text else {}
            self._send_to_manager(Readvertise({name: quote(text)}))

    def _advertise_stalls(self) -> None:
        stalled = (
            run for handle in self.handles.values() if handle.is_stalled for run in handle.unended
        )
        self._advertise(STALLED_RUNS, " ".join(map(str, sorted(stalled))))

    async def _watch_installation(self) -> None:
        """Advertise a fault while no runner can be started, since jobs would only be lost here."""
        while True:
            await asyncio.sleep(daemons.until_next_heartbeat())
            usual, fault = self.handles.get((self._login, 0)), ""
            try:
                if not (usual and usual.is_ready and usual.takes_runs):
                    await asyncio.to_thread(installation.check_present)
            except KunturError as error:
                fault = f"{error.cause}; {error.fix}"
            was_ready = self.are_ready
            self._advertise(RUNNER_FAULT, fault)
            if self.are_ready and not was_ready:
                self._on_ready()

    def handle_order(self, order: RunnerOrder) -> None:
        if isinstance(order, Renewed):
            self.lease = order
            for handle in self.handles.values():
                handle.send(order)
        elif isinstance(order, StartRun):
            if order.run not in self.held:
                self._start(order)
        elif holder := self.held.get(order.run):
            holder.send(order)
            if isinstance(order, ForgetRun):
                del self.held[order.run]
                self._registry.remove(order.run)

    def _start(self, order: StartRun) -> None:
        """Choose a runner for a run, record that, and send it the order, or report why not."""
        slot, losses = order.slot.get("Name", ""), _losses(order)
        try:
            handle = None if order.is_prefetched and losses else self._handle_for(order, losses)
            if not handle or (order.is_prefetched and not self._can_follow(handle, slot)):
                ended = Ended(Usage(), lost=DECLINED, declined=True)
                self._send_to_manager(Report(order.run, 1, time.time(), ended))
                return
            account, number = handle.child.account, handle.child.number
            name = f"{account}:{number}" if number or handle.is_reserved else account
            self._registry.add(order.run, name, order.owner)
        except KunturError as error:
            self._send_to_manager(RunLost(order.run, error.cause))
            return
        if order.route and not self._shared and self._comes_from_here(order):
            order.route = None
        self.starts += 1
        self.held[order.run] = self._last_handles[slot] = handle
        handle.send(order)
        if handle.is_stalled:
            self._advertise_stalls()

    def _can_follow(self, handle: RunnerHandle, slot: str) -> bool:
        """Whether a run may be prefetched by this runner. Only the one that has the slot's present
        run can make the next one wait for it."""
        before = [last] if (last := self._last_handles.get(slot)) else self.handles.values()
        return not any(other is not handle and other.unended for other in before)

    def _comes_from_here(self, order: StartRun) -> bool:
        return _identity_ad(order).string("KunturSubmitHost") == self._machine().name

    def _handle_for(self, order: StartRun, losses: int) -> RunnerHandle:
        """Choose the runner for a run. `losses` counts the runners that its job has lost."""
        account = self._account_for(order) if self._shared else self._login
        usual = self.handles.get((account, 0))
        if account and not losses and (not usual or usual.takes_runs):
            return usual or self._handle(account)
        own = [
            handle
            for handle in self.handles.values()
            if (handle.child.account == account if account else handle.assigned_to == order.owner)
        ]
        if not losses and (found := next((handle for handle in own if handle.takes_runs), None)):
            return found
        joinable = [handle for handle in own if handle.is_joinable and not handle.is_stuck]
        if losses == 1 and len(joinable) >= MOST_JOINABLE:
            return min(joinable, key=lambda handle: len(handle.runs))
        handle = self._extra_handle(account) if account else self._dedicated_handle(order.owner)
        handle.is_reserved, handle.is_joinable = losses > 0, losses == 1
        return handle

    def _account_for(self, order: StartRun) -> str:
        """The owner's account, if it is the same person's here. Empty to use a dedicated
        account."""
        job, machine = _identity_ad(order), self._machine()
        same = machine.uid_domain.lower() in ("*", job.string("User").rpartition("@")[2].lower())
        here, account = self._comes_from_here(order), accounts.named(order.owner)
        wants_owner = job.boolean("RunAsOwner", default=True)
        if "SlotID" in order.slot:  # A DAG's own process, for one, needs its owner's files.
            wants_owner = wants_owner and machine.config[STARTER_ALLOW_RUNAS_OWNER]
        if (same or here) and wants_owner and account and not accounts.is_system(account.uid):
            return account.name
        order.slot["FileSystemDomain"] = '"(none)"'  # Its owner's files are closed to it.
        return ""

    def _extra_handle(self, account: str) -> RunnerHandle:
        def is_free(number: int) -> bool:
            is_known = (account, number) in self.handles
            return not (is_known or Child(self._home, "runner", account, number).pid)

        return self._handle(account, next(filter(is_free, itertools.count(2))))

    def _dedicated_handle(self, owner: str) -> RunnerHandle:
        """Give `owner` a free dedicated account. It has only one runner, since a sweep ends all of
        its processes."""
        machine = self._machine()
        for uid in range(machine.first_dedicated_uid, accounts.PROBE_UID):
            if (str(uid), 0) not in self.handles and accounts.is_available(uid):
                handle = self._handle(str(uid), 0, owner)
                handle.needs_sweep = True
                return handle
        raise KunturError(f"{machine.name} has no dedicated account left; see FIRST_DEDICATED_UID.")


def _losses(order: StartRun) -> int:
    """How many runners the job has lost: 0, 1, or 2 for more."""
    text = order.job.get(RUNNER_LOSSES, "0")
    return {"0": 0, "1": 1}.get(text, 2 if text.isdecimal() else 0)


def _identity_ad(order: StartRun) -> Ad:
    wanted = ("user", "runasowner", "kuntursubmithost")
    return Ad.from_texts({name: text for name, text in order.job.items() if name.lower() in wanted})
