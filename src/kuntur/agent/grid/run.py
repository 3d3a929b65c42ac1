"""One run of a grid job. The remote job outlives it, and the next run finds that again.

The manager commits that an attempt begins before anything is submitted, and how it ended before
anything is cleared away. So a kill at any moment neither loses a remote job nor doubles one.
"""

import hashlib
import logging
import os
import threading
from collections.abc import Callable
from typing import TypeVar

import msgspec

from kuntur.agent.execution.attach import AttachSessions
from kuntur.agent.execution.context import RunnerContext
from kuntur.agent.execution.meter import Meter
from kuntur.agent.grid.service import AwayError, Service, Sight, failed
from kuntur.classad import Ad
from kuntur.errors import KunturError
from kuntur.host.clock import uptime
from kuntur.macros import matching
from kuntur.model import grid
from kuntur.model.api import Attributes
from kuntur.model.runs import Ended, GridStatus, StartRun, Usage

T = TypeVar("T")

SHORTEST_PAUSE = 0.5
PAUSE_SHARE = 0.1  # Of the time for which nothing has changed.
REPEAT_SECONDS = 10  # The manager's answer may be lost.
OVERRIDES = "remote_"

log = logging.getLogger(__name__)


class _StoppedError(Exception):
    pass


class GridRun:
    """As `Run`. It ends as lost unless nothing of the attempt is left anywhere."""

    def __init__(
        self, order: StartRun, place: RunnerContext, tell: Callable[[GridStatus | Ended], None]
    ) -> None:
        self.since = self._changed = uptime()
        self.meter = Meter("")
        self.visits = AttachSessions(place.home)
        self.visits.close("it is a grid job, which runs outside the pool")
        self._order, self._root, self._tell = order, place.home.root, tell
        self._told = GridStatus()
        self._longest_pause = float(REPEAT_SECONDS)
        self._woken = threading.Condition()  # Over the rest.
        self._answers: set[str] = set()
        self._is_stopped = False

    def live(self) -> None:
        ended = Ended(Usage(), lost="The run was stopped.")
        try:
            ended = self._work()
        except _StoppedError:
            pass
        except Exception as error:
            log.exception("run %d failed", self._order.run)
            self._report(trouble=f"a bug in Kuntur's runner: {error!r}. Please report it")
            with self._woken:
                self._woken.wait_for(lambda: self._is_stopped, REPEAT_SECONDS)
        finally:
            self._tell(ended)

    def _work(self) -> Ended:
        try:
            job = _remote_ad(matching.expanded(self._order.job, Ad.from_texts(self._order.slot)))
            service = self._service(job)
            self._longest_pause = service.longest_pause
            if not job.integer(grid.ATTEMPT):
                if "SingularityImage" in job and job.value("SingularityImage") != "":
                    raise KunturError("it runs no containers", "remove SingularityImage")
                self._insist(service.check, unless_refused=True)
                self._have_noted(GridStatus(begins=True), grid.ATTEMPT)
        except (KunturError, OSError, ValueError) as error:
            return failed(f"Cannot use the grid resource: {_words(error)}")
        if job.boolean(grid.CANCELS):
            outcome = Ended(Usage())
        elif noted := job.string(grid.OUTCOME):
            outcome = msgspec.json.decode(noted, type=Ended)
        else:
            outcome = self._follow(service)
            self._have_noted(msgspec.structs.replace(self._told, outcome=outcome), grid.OUTCOME)
        while not self._insist(service.clear):
            self._pause()
        return outcome

    def _service(self, job: Ad) -> Service:
        attempt = job.integer(grid.ATTEMPT) or self._order.run
        unique = os.fsencode(f"{self._root} {job.string('GlobalJobId')} {attempt}")
        number = f"{job.integer('ClusterId')}.{job.integer('ProcId')}"
        name = f"kuntur-{number}-{hashlib.sha256(unique).hexdigest()[:12]}"
        id = job.string("GridJobId").partition(f" {name} ")[2]
        if grid.kind_of(job.string("GridResource")) == "ec2":
            from kuntur.agent.grid.ec2 import Ec2

            return Ec2(job, name, id)
        from kuntur.agent.grid.slurm import Slurm

        return Slurm(job, name, id)

    def _follow(self, service: Service) -> Ended:
        is_equipped = False
        while True:
            sight = self._insist(lambda: service.look(self._patience()))
            try:
                sight = sight or service.submit()
                self._show(service, sight)
                if sight.outcome:
                    return sight.outcome
                if sight.has_started and not is_equipped:
                    service.equip()
                    is_equipped = True
            except AwayError as error:  # It may have been submitted all the same.
                self._report(trouble=_words(error))
            except (KunturError, OSError, ValueError) as error:
                return failed(f"The grid resource did not take the job: {_words(error)}")
            self._pause()

    def _show(self, service: Service, sight: Sight) -> None:
        service.id = sight.id
        self._report(
            id=f"{service.prefix} {service.name} {sight.id}",
            status=sight.status,
            has_started=sight.has_started,
            facts=sight.facts,
            trouble="",
        )

    def _insist(self, call: Callable[[], T], *, unless_refused: bool = False) -> T:
        while True:
            try:
                result = call()
            except (KunturError, OSError, ValueError) as error:
                if unless_refused and not isinstance(error, AwayError):
                    raise
                self._report(trouble=_words(error))
                self._pause()
            else:
                if result is not None:
                    self._report(trouble="")
                return result

    def _report(self, **changes: object) -> None:
        if self._told.trouble and changes.get("trouble"):
            return  # Its words may differ each time.
        if (news := msgspec.structs.replace(self._told, **changes)) != self._told:
            self._told, self._changed = news, uptime()
            self._tell(news)

    def _have_noted(self, news: GridStatus, attribute: str) -> None:
        """Return once the manager has committed the news."""
        with self._woken:
            while attribute not in self._answers:
                self._tell(news)
                self._wait(REPEAT_SECONDS, lambda: attribute in self._answers)

    def _patience(self) -> float:
        seconds = (uptime() - self._changed) * PAUSE_SHARE
        return min(max(seconds, SHORTEST_PAUSE), self._longest_pause)

    def _pause(self) -> None:
        with self._woken:
            self._wait(self._patience(), lambda: False)

    def _wait(self, seconds: float, is_over: Callable[[], bool]) -> None:
        self._woken.wait_for(lambda: self._is_stopped or is_over(), seconds)
        if self._is_stopped:
            raise _StoppedError

    def edit(self, attributes: Attributes) -> None:
        with self._woken:
            self._answers.update(attributes)
            self._woken.notify_all()

    def kill(self) -> None:
        """A call that is under way is awaited, so that the next run sees what came of it."""
        with self._woken:
            self._is_stopped = True
            self._woken.notify_all()

    def stop(self, number: int, *, final: bool, sends_files: bool = False) -> None:
        self.kill()

    def abandon(self, reason: str) -> None:
        self.kill()

    def pause(self, paused: bool) -> None:
        """The manager refuses to suspend a grid job."""

    def measure(self) -> None:
        """It uses nothing here."""


def _remote_ad(attributes: Attributes) -> Ad:
    """An attribute Remote_X stands for X."""
    job = Ad.from_texts(attributes)
    own = (name for name in attributes if name.lower().startswith(OVERRIDES))
    others = {name[len(OVERRIDES) :]: attributes[name] for name in own}
    job.update(Ad.from_texts({n: text for n, text in others.items() if not grid.is_fixed(n)}))
    return job


def _words(error: Exception) -> str:
    if isinstance(error, KunturError):
        return "; ".join(filter(None, (error.cause, error.fix)))
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
