"""Drives the scheduler. All changes of one iteration of the event loop share one commit.

After an unexpected error, memory may be half changed. The engine then *rolls back*: it loads the
scheduler from the store again, as a restart would, and isolates what the error was about.
"""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from itertools import repeat
from typing import Any, TypeVar

from kuntur.admission import Rules
from kuntur.config import Config
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.manager.engine import loading
from kuntur.manager.engine.audit import Audit
from kuntur.manager.engine.clock import SteadyClock
from kuntur.manager.engine.fleet import Fleet
from kuntur.manager.engine.held_jobs import HeldJobs
from kuntur.manager.engine.members import Members
from kuntur.manager.engine.metrics import MetricsCollector
from kuntur.manager.engine.suspects import Suspects, describe, hold_reason, subjects
from kuntur.model.access_protocol import CourierReady, FromCourier
from kuntur.model.identity import Peer, courier_place
from kuntur.model.runs import Order, StartRun
from kuntur.net.link import Link
from kuntur.scheduler.core import Disconnected, FromMachine, Scheduler, Step
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.requests import hosts, recovery
from kuntur.scheduler.settings import Settings
from kuntur.scheduler.state.state import State
from kuntur.store.database import LostError, StoreError
from kuntur.store.store import Store

T = TypeVar("T")

SLICE_SECONDS = 0.008  # A job may wait for a slice at each of its ten or so steps.
RETRY_SECONDS = 1
QUICK_ROLLBACKS = 10  # In a row. Each further one is followed by a pause.
MAX_FAILED_LOADS = 10
LONGEST_SLEEP_SECONDS = 60  # The loop's clock stands still while the machine sleeps.

log = logging.getLogger(__name__)


class RolledBackError(StoreError):
    """An unexpected error, perhaps another request's, has undone all uncommitted changes."""


class Engine:
    """Owns the scheduler and the store: runs a step, commits it, and then sends its messages."""

    def __init__(
        self,
        store: Store,
        config: Config,
        clock: Callable[[], float] = time.time,
        home: Home | None = None,
        uptime: Callable[[], float] | None = None,
    ) -> None:
        """`uptime` is a clock that never jumps. It is used to detect jumps of `clock`."""
        self.store = store
        self.slice_seconds = SLICE_SECONDS
        self.active_requests = 0  # They share one time slice.
        self.editing: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)  # By the jobs' owner.
        self._steady = SteadyClock(clock, uptime or clock)
        self._clock = self._steady.now
        self.config, self.rules = config, Rules(config)
        self.suspects = Suspects()
        self.writers = 0
        self._rollbacks = 0  # Since the last commit.
        self._undone_by = StoreError("")  # The cause of the last reload.
        self.scheduler = self._load(Settings.from_config(config))
        self.agents: dict[str, Link[Any]] = {}
        self.access_points: dict[str, Link[Any]] = {}  # By `Peer.point`.
        self.members = Members(lambda: self.state, lambda: self.config, self.access_points, home)
        self.members.on_load()
        self.home = home
        self.fleet = Fleet(lambda: self.state, lambda: self.config, self.members.local.point)
        self.held_jobs = HeldJobs(lambda: self.state, self.paced)
        self.audit = Audit(home.log("audit") if home and self.members.own else "")
        self.collector = MetricsCollector(self.scheduler.state)
        self.answers: dict[str, bytes] = {}
        self._loop = asyncio.get_running_loop()
        self.crashed: asyncio.Future[None] = self._loop.create_future()
        self._waiting: list[asyncio.Future[None]] = []
        self._next: asyncio.Handle | None = None
        self.step_is_due = False
        self.step_soon()

    @property
    def state(self) -> State:
        return self.scheduler.at(self._clock())

    def reconfigure(self, config: Config) -> None:
        settings, self.config, self.rules = Settings.from_config(config), config, Rules(config)
        self.scheduler.reconfigure(settings, self._clock())
        self.step_soon()

    def handle(self, event: FromMachine | Disconnected | FromCourier) -> None:
        """Pass a daemon's event to the scheduler, and schedule a step."""
        try:
            self.scheduler.handle(event, self._clock())
        except Exception as error:
            self.roll_back(error, sure=True)
        self.step_soon()

    def hold_run(self, run: int, what: str) -> None:
        """Hold a run's job, because a message about the run could not be sent or handled."""
        if job := self.state.runs.get(run):
            log.error("job %r is held: %s", job, what)
            try:
                recovery.hold(self.state, job, hold_reason(what))
            except Exception as error:
                self.roll_back(error, sure=True)
            self.step_soon()

    def expel(self, peer: Peer, reason: str) -> None:
        """Disconnect a host that is no longer a member. `reason` is given to its jobs."""
        for link in (self.agents.pop(peer.name, None), self.access_points.pop(peer.point, None)):
            if link:
                link.close_soon()
        hosts.expel(self.state, peer.name, reason)
        self.members.note_submit_hosts()

    async def committed(self) -> None:
        """Wait until all that has been done so far is on the disk."""
        self.step_soon()
        await self._next_step()

    async def until(self, done: Callable[[], object], seconds: float) -> bool:
        """Wait until `done` is true after a step. Return False on a timeout."""
        try:
            async with asyncio.timeout(seconds):
                await self.committed()
                while not done():
                    await self._next_step()
        except TimeoutError:
            return False
        return True

    async def paced(self, items: Iterable[T]) -> AsyncIterator[T]:
        """Yield `items` in time slices, with a step between two, so that jobs keep starting."""
        scheduler, pause_at = self.scheduler, self._slice_end()
        for item in items:
            if self._clock() > pause_at:
                await self.committed()
                self.check_memory(scheduler)
                pause_at = self._slice_end()
            yield item

    async def run(self, work: Generator[None, None, T]) -> T:
        """Do the scheduler's long `work` in time slices, and return its result."""
        results: list[T] = []

        def pauses() -> Iterator[None]:
            results.append((yield from work))

        with contextlib.closing(work):
            async for _ in self.paced(pauses()):
                pass
        return results[0]

    def check_memory(self, scheduler: Scheduler) -> None:
        """Raise if a reload has replaced `scheduler`, and so undone a request's changes."""
        if self.scheduler is not scheduler:
            raise type(self._undone_by)(self._undone_by.cause, self._undone_by.fix)

    def _slice_end(self) -> float:
        return self._clock() + self.slice_seconds / max(self.active_requests, 1)

    def stop(self, error: Exception) -> None:
        """Stop the engine for good, and fail all waiting requests.

        Memory may be half changed or out of date, so the next engine starts from the store.
        """
        if self._next:
            self._next.cancel()
        self.step_is_due = True
        if not self.crashed.done():
            self.crashed.set_exception(error)
        self._wake(LostError("the pool's manager has stopped", "try again"))

    def _next_step(self) -> asyncio.Future[None]:
        if self.crashed.done():
            raise LostError("the pool's manager has stopped", "try again")
        self._waiting.append(self._loop.create_future())
        return self._waiting[-1]

    def _wake(self, failure: StoreError | None) -> None:
        waiting, self._waiting = self._waiting, []
        for waiter in waiting:
            if not waiter.cancelled():
                waiter.set_exception(failure) if failure else waiter.set_result(None)

    def step_soon(self) -> None:
        if not self.step_is_due:
            if self._next:
                self._next.cancel()
            self._next, self.step_is_due = self._loop.call_soon(self._guarded_step), True

    def _guarded_step(self) -> None:
        try:
            self._step()
        except StoreError as error:
            self.stop(error)
        except Exception as error:
            self.roll_back(error, sure=not self.writers)

    def _step(self) -> None:
        """Run one step of the scheduler, commit it, and send its messages."""
        if jump := self._steady.catch_up():
            log.warning("the system's clock has jumped by %+.2f s", jump)
            self.scheduler.follow_clock(jump, self._clock())
        now = self._clock()
        self._next, self.step_is_due = None, False
        step = self.scheduler.step(now)
        step.changes.answers, self.answers = self.answers, {}
        try:
            began = time.perf_counter()
            if self.store.commit(step.changes, now):
                self.collector.note_commit(time.perf_counter() - began)
        except LostError:
            raise
        except StoreError as error:
            self._on_failed_commit(error, step)
        else:
            self.suspects.on_commit()
            delay = min(max(step.wake_at - now, 0.001), LONGEST_SLEEP_SECONDS)
            self._next = self._loop.call_later(delay, self._guarded_step)
            self._wake(None)
            try:
                self._send(step)
            except Exception as error:  # The requests are committed, so they are not the cause.
                self.roll_back(error, sure=True)
            else:
                self._rollbacks = 0

    def _send(self, step: Step) -> None:
        state = self.scheduler.state
        for warning in step.warnings:
            log.warning("%s", warning)
        for _, order in step.orders:  # First, since adding a route moves the state's time on.
            if isinstance(order, StartRun):
                self.collector.note_start(state, order.run)
        for name, order in step.orders:
            self._send_order(name, order, state.runs.get(getattr(order, "run", 0)))
        for tasks in step.courier_tasks:
            point = courier_place(tasks.owner)[1]
            if (link := self.access_points.get(point)) and self.members.serves_files(point):
                link.send(tasks)

    def _add_route(self, order: Order) -> None:
        """Tell the worker where a new run's files are, in a pool of several machines."""
        members = self.members
        if members.own and isinstance(order, StartRun) and (job := self.state.runs.get(order.run)):
            ticket = members.ticket(f"run-{order.run}")
            order.route = members.files_route(job.cluster.record.point, ticket)

    def _send_order(self, name: str, order: Order, job: Job | None) -> None:
        """Send an order to an agent. `job` is an argument so that `suspects` can find it."""
        if link := self.agents.get(name):
            self._add_route(order)
            link.send(order)

    def _on_failed_commit(self, error: StoreError, failed: Step) -> None:
        """Recover from a failed commit: load from the store, and have all daemons report again."""
        log.error("%s", error)
        agents = self.agents
        self._reload(error, RETRY_SECONDS)
        for name, order in failed.orders:
            if name in agents and self.scheduler.needs_no_commit(name, order):
                agents[name].send(order)
        for link in self.access_points.values():
            link.close_soon()

    def roll_back(self, error: Exception, *, sure: bool) -> None:
        """Recover from an unexpected error. `sure` is as in `Suspects.blame`."""
        if self.crashed.done():
            return
        try:
            failure = self.explain(error)
            self._blame(error, self.scheduler.state, sure)
            self._rollbacks += 1
            self._reload(failure, RETRY_SECONDS if self._rollbacks > QUICK_ROLLBACKS else 0)
            for courier in list(self.state.outbox.pending):  # Their answers may have been undone.
                self.scheduler.handle(CourierReady(courier), self._clock())
        except Exception as fatal:
            self.stop(fatal)

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Count a request as one that changes the queue.

        If a step fails meanwhile, the cause may be the request and not a stored job.
        """
        self.writers += 1
        try:
            yield
        finally:
            self.writers -= 1

    def may_be_half_changed(self, error: Exception) -> bool:
        """Whether a failed request had already reached a job or machine, or changed the state."""
        state = self.scheduler.state
        return state.has_changes or next(subjects(error, state), None) is not None

    def explain(self, error: Exception) -> RolledBackError:
        """Return the error to show a user whose request has met the bug `error`."""
        found = subjects(error, self.scheduler.state)
        job = next((f" with job {one[0]}.{one[1]}" for one in found if isinstance(one, tuple)), "")
        fix = "please report it, with the end of the manager's log"
        return RolledBackError(f"a bug in Kuntur{job}: {describe(error)}", fix)

    def _blame(self, error: Exception, state: State | None, sure: bool) -> None:
        log.error("an unexpected error; loading the queue from the store", exc_info=error)
        self.suspects.blame(error, self._clock(), state, sure)

    def _reload(self, cause: StoreError, pause: float) -> None:
        """Replace the scheduler with one loaded from the store, and step after `pause` seconds.

        Agents are disconnected, so that they connect again and report their machines and runs.
        """
        before, self._undone_by, self.answers = self.scheduler, cause, {}
        self.scheduler = self._load(before.state.settings)
        self.scheduler.take_over_from(before)
        self.members.on_load()
        if self._next:
            self._next.cancel()
        self._next, self.step_is_due = self._loop.call_later(pause, self._guarded_step), True
        for link in self.agents.values():
            link.close_soon()
        self.agents = {}
        self._wake(cause)

    def _load(self, settings: Settings) -> Scheduler:
        """Load the scheduler. After a failure, try again without the data that caused it."""
        failures = 0
        while True:
            try:
                return loading.load(self.store, settings, self.suspects, self._clock())
            except StoreError:
                raise
            except Exception as error:
                before = self.suspects.progress
                self._blame(error, None, sure=True)
                failures += self.suspects.progress == before
                if failures >= MAX_FAILED_LOADS:
                    cause = f"the queue cannot be loaded: {describe(error)}"
                    fix = "please report this, and `kuntur restore` a backup"
                    raise KunturError(cause, fix) from error


async def pulled(engine: Engine, items: Iterator[T]) -> AsyncIterator[T]:
    """Like `Engine.paced`, but never pauses between producing an item and yielding it."""
    async for _ in engine.paced(repeat(None)):
        if (item := next(items, None)) is None:
            return
        yield item
