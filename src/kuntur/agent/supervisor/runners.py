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
DECLINED = "The job was sent ahead to a slot that another runner serves."

log = logging.getLogger(__name__)


class Runners:
    def __init__(
        self,
        home: Home,
        machine: Callable[[], MachineDescription],
        tell: Callable[[object], None],
        on_arrival: Callable[[], None],
        tasks: asyncio.TaskGroup,
    ) -> None:
        self.seats: dict[tuple[str, int], RunnerHandle] = {}  # By account and number.
        self.held: dict[int, RunnerHandle] = {}  # By run.
        self.lease: Renewed | None = None
        self.ad: Attributes = {}  # What the machine's ad says of its runners' troubles.
        self.starts = 0
        self._home = home
        self._shared = home.is_shared
        self._machine = machine
        self._tell = tell
        self._on_arrival = on_arrival
        self._tasks = tasks
        self._ledger = RunRegistry(home)
        self._secret = membership.read(home, membership.TOKEN) if self._shared else ""
        self._login = system.user_name()
        self._last_seats: dict[str, RunnerHandle] = {}  # By slot, that of its latest run.
        self._adopt()
        tasks.create_task(self._watch_installation())

    def _adopt(self) -> None:
        """Take over from the last agent."""
        for run, name, owner in self._ledger.load():
            account, is_reserved, digits = name.partition(":")
            number = int(digits) if digits.isdecimal() else 0
            seat = self._seat(account if self._shared else self._login, number, owner)
            seat.is_reserved |= bool(is_reserved)
            seat.runs.add(run)
            seat.unended.add(run)
            self.held[run] = seat
        for account, number in runner_numbers(self._home):
            if Child(self._home, "runner", account, number).pid:
                self._seat(account, number).is_reserved = True
        if not self._shared:
            self._seat(self._login)

    @property
    def are_ready(self) -> bool:
        if self._shared:
            return True
        usual = self.seats[self._login, 0]
        return usual.is_ready or usual.is_stuck or RUNNER_FAULT in self.ad

    def _seat(self, account: str, number: int = 0, owner: str = "") -> RunnerHandle:
        if (account, number) not in self.seats:
            terms = partial(self._terms, account, number)
            self.seats[account, number] = seat = RunnerHandle(
                self._home, account, number, self._ledger, terms, self._tell, self._arrived
            )
            seat.lease, seat.guest = self.lease, owner if account.isdecimal() else ""
            self._tasks.create_task(self._keep(seat))
        return self.seats[account, number]

    def _arrived(self, unsent: set[int]) -> None:
        for run in unsent:
            del self.held[run]
            self._ledger.remove(run)
        self._stir()
        self._on_arrival()

    def _stir(self) -> None:
        for seat in self.seats.values():
            seat.stirred.set()

    def _terms(self, account: str, number: int) -> RunnerSettings:
        """Each runner has a directory and cgroups of its own, so that a sweep spares the others."""
        terms = self._machine().terms
        execute = terms.execute
        if self._shared:
            # Anybody may make a directory beside it, so its name must not be known beforehand.
            execute += "/" + hashlib.sha256(f"{self._secret} {account}".encode()).hexdigest()[:12]
        if number:
            execute += "/" + numbered("runner", number)
        name = numbered(terms.cgroup_name, number)
        return msgspec.structs.replace(terms, execute=execute, cgroup_name=name)

    async def _keep(self, seat: RunnerHandle) -> None:
        """A runner that outlived the last agent dials in again. A dead one is replaced, and an
        idle one retired. One task does it all, so that no late sweep meets the next runner."""
        while seat.is_tainted:
            await self._cleared(seat)
        watchdog = self._tasks.create_task(Watchdog(seat, self._show_stalls).run_forever())
        while True:
            await seat.replace_runner()
            is_cleared = await self._falls_idle(seat) and await self._cleared(seat)
            if is_cleared and not (seat.runs or seat.is_permanent):
                break
        watchdog.cancel()
        del self.seats[seat.child.account, seat.child.number]
        self._last_seats = {slot: one for slot, one in self._last_seats.items() if one is not seat}
        self._stir()

    async def _falls_idle(self, seat: RunnerHandle) -> bool:
        """False as soon as the seat needs a new runner."""
        link = seat.child.link
        while not self._is_spent(seat):
            needs_runner = link or seat.is_permanent or seat.is_wanted or seat.unended
            if needs_runner and not seat.child.link:
                return False
            link = seat.child.link
            seat.stirred.clear()
            try:
                async with asyncio.timeout(None if seat.is_permanent else IDLE_SECONDS):
                    await seat.stirred.wait()
            except TimeoutError:
                if not (seat.runs or seat.stirred.is_set()):
                    break
        return True

    def _is_spent(self, seat: RunnerHandle) -> bool:
        """Whether it has no run, and will get none."""
        if seat.runs or seat.unended:
            return False
        usual = self.seats.get((seat.child.account, 0))
        is_spare = seat.child.number > 0 and (not usual or usual.takes_runs)
        return seat.is_reserved or seat.is_outdated or is_spare

    async def _cleared(self, seat: RunnerHandle) -> bool:
        try:
            await seat.clear()
        except KunturError as error:
            await seat.give_up(error)
            return False
        return True

    async def serve(self, link: Link[FromRunner]) -> None:
        for number in sorted({0, *(number for _, number in runner_numbers(self._home))}):
            if account := account_behind(link, self._home, numbered("runner", number)):
                await self._seat(account, number).serve(link)
                return
        await link.refuse("a greeting, though it is no runner")

    def _show(self, name: str, text: str) -> None:
        if self.ad.get(name, '""') != quote(text):
            self.ad.pop(name, None)
            self.ad |= {name: quote(text)} if text else {}
            self._tell(Readvertise({name: quote(text)}))

    def _show_stalls(self) -> None:
        stalled = (run for seat in self.seats.values() if seat.is_stalled for run in seat.unended)
        self._show(STALLED_RUNS, " ".join(map(str, sorted(stalled))))

    async def _watch_installation(self) -> None:
        """A machine that cannot start a runner takes no jobs, which would only be lost there."""
        while True:
            await asyncio.sleep(daemons.until_next_beat())
            usual, fault = self.seats.get((self._login, 0)), ""
            try:
                if not (usual and usual.is_ready and usual.takes_runs):
                    await asyncio.to_thread(installation.check_present)
            except KunturError as error:
                fault = f"{error.cause}; {error.fix}"
            was_ready = self.are_ready
            self._show(RUNNER_FAULT, fault)
            if self.are_ready and not was_ready:
                self._on_arrival()

    def obey(self, order: RunnerOrder) -> None:
        if isinstance(order, Renewed):
            self.lease = order
            for seat in self.seats.values():
                seat.send(order)
        elif isinstance(order, StartRun):
            if order.run not in self.held:
                self._start(order)
        elif holder := self.held.get(order.run):
            holder.send(order)
            if isinstance(order, ForgetRun):
                del self.held[order.run]
                self._ledger.remove(order.run)

    def _start(self, order: StartRun) -> None:
        slot, losses = order.slot.get("Name", ""), _losses(order)
        try:
            seat = None if order.ahead and losses else self._seat_for(order, losses)
            if not seat or (order.ahead and not self._can_follow(seat, slot)):
                ended = Ended(Usage(), lost=DECLINED, declined=True)
                self._tell(Report(order.run, 1, time.time(), ended))
                return
            account, number = seat.child.account, seat.child.number
            name = f"{account}:{number}" if number or seat.is_reserved else account
            self._ledger.add(order.run, name, order.owner)
        except KunturError as error:
            self._tell(RunLost(order.run, error.cause))
            return
        if order.route and not self._shared and self._comes_from_here(order):
            order.route = None
        self.starts += 1
        self.held[order.run] = self._last_seats[slot] = seat
        seat.send(order)
        if seat.is_stalled:
            self._show_stalls()

    def _can_follow(self, seat: RunnerHandle, slot: str) -> bool:
        """Only the runner that has a slot's present run can make the next one wait for it."""
        before = [last] if (last := self._last_seats.get(slot)) else self.seats.values()
        return not any(other is not seat and other.unended for other in before)

    def _comes_from_here(self, order: StartRun) -> bool:
        return _facts(order).string("KunturSubmitHost") == self._machine().name

    def _seat_for(self, order: StartRun, losses: int) -> RunnerHandle:
        account = self._account_for(order) if self._shared else self._login
        usual = self.seats.get((account, 0))
        if account and not losses and (not usual or usual.takes_runs):
            return usual or self._seat(account)
        own = [
            seat
            for seat in self.seats.values()
            if (seat.child.account == account if account else seat.guest == order.owner)
        ]
        if not losses and (found := next((seat for seat in own if seat.takes_runs), None)):
            return found
        joinable = [seat for seat in own if seat.is_joinable and not seat.is_stuck]
        if losses == 1 and len(joinable) >= MOST_JOINABLE:
            return min(joinable, key=lambda seat: len(seat.runs))
        seat = self._another_seat(account) if account else self._dedicated_seat(order.owner)
        seat.is_reserved, seat.is_joinable = losses > 0, losses == 1
        return seat

    def _account_for(self, order: StartRun) -> str:
        """The owner's account where it is the same person's. Empty for a dedicated one."""
        job, machine = _facts(order), self._machine()
        same = job.string("User").rpartition("@")[2].lower() == machine.uid_domain.lower()
        here, account = self._comes_from_here(order), accounts.named(order.owner)
        wishes = job.boolean("RunAsOwner", default=True)
        if (same or here) and wishes and account and not accounts.is_system(account.uid):
            return account.name
        order.slot["FileSystemDomain"] = '"(none)"'  # Its owner's files are closed to it.
        return ""

    def _another_seat(self, account: str) -> RunnerHandle:
        def is_free(number: int) -> bool:
            is_known = (account, number) in self.seats
            return not (is_known or Child(self._home, "runner", account, number).pid)

        return self._seat(account, next(filter(is_free, itertools.count(2))))

    def _dedicated_seat(self, owner: str) -> RunnerHandle:
        """A dedicated account has only one runner, since a sweep ends all of its processes."""
        machine = self._machine()
        for uid in range(machine.first_dedicated_uid, accounts.DEDICATED_UIDS.stop):
            if (str(uid), 0) not in self.seats and accounts.is_free(uid):
                seat = self._seat(str(uid), 0, owner)
                seat.is_tainted = True
                return seat
        raise KunturError(f"{machine.name} has no dedicated account left; see FIRST_DEDICATED_UID.")


def _losses(order: StartRun) -> int:
    """How many runners the job has lost: 0, 1, or 2 for more."""
    text = order.job.get(RUNNER_LOSSES, "0")
    return {"0": 0, "1": 1}.get(text, 2 if text.isdecimal() else 0)


def _facts(order: StartRun) -> Ad:
    wanted = ("user", "runasowner", "kuntursubmithost")
    return Ad.from_texts({name: text for name, text in order.job.items() if name.lower() in wanted})
