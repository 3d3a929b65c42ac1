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
from kuntur.agent.grid.service import RemoteStatus, Service, UnavailableError, failed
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
    """The run was stopped while it waited."""


class GridRun:
    """Submits and follows a remote job, with the same interface as `Run`. It ends as lost unless
    nothing of the attempt is left anywhere."""

    def __init__(
        self,
        order: StartRun,
        context: RunnerContext,
        send_report: Callable[[GridStatus | Ended], None],
    ) -> None:
        self.since = self._changed = uptime()
        self.meter = Meter("")
        self.attach_sessions = AttachSessions(context.home)
        self.attach_sessions.close("it is a grid job, which runs outside the pool")
        self._order, self._root, self._send_report = order, context.home.root, send_report
        self._last_status = GridStatus()
        self._longest_pause = float(REPEAT_SECONDS)
        self._woken = threading.Condition()  # Guards the attributes below.
        self._answers: set[str] = set()
        self._is_stopped = False

    def run(self) -> None:
        ended = Ended(Usage(), lost="The run was stopped.")
        try:
            ended = self._work()
        except _StoppedError:
            pass
        except Exception as error:
            log.exception("run %d failed", self._order.run)
            self._report(error=f"a bug in Kuntur's runner: {error!r}. Please report it")
            with self._woken:
                self._woken.wait_for(lambda: self._is_stopped, REPEAT_SECONDS)
        finally:
            self._send_report(ended)

    def _work(self) -> Ended:
        """Submit or find the remote job, follow it to its end, and clean up after it."""
        try:
            job = _remote_ad(matching.expanded(self._order.job, Ad.from_texts(self._order.slot)))
            service = self._service(job)
            self._longest_pause = service.longest_pause
            if not job.integer(grid.ATTEMPT):
                if "SingularityImage" in job and job.value("SingularityImage") != "":
                    raise KunturError("it runs no containers", "remove SingularityImage")
                self._retry(service.check, unless_refused=True)
                self._send_until_committed(GridStatus(begins=True), grid.ATTEMPT)
        except (KunturError, OSError, ValueError) as error:
            return failed(f"Cannot use the grid resource: {_describe_error(error)}")
        if job.boolean(grid.CANCELS):
            outcome = Ended(Usage())
        elif noted := job.string(grid.OUTCOME):
            outcome = msgspec.json.decode(noted, type=Ended)
        else:
            outcome = self._follow(service)
            self._send_until_committed(
                msgspec.structs.replace(self._last_status, outcome=outcome), grid.OUTCOME
            )
        while not self._retry(service.clear):
            self._pause()
        return outcome

    def _service(self, job: Ad) -> Service:
        """The job's service. Its name for the remote job is the same in each run of one attempt."""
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
        """Submit the job unless the service has it, and poll until it ends."""
        has_resources = False
        while True:
            remote = self._retry(lambda: service.poll(self._poll_interval()))
            try:
                remote = remote or service.submit()
                self._report_remote(service, remote)
                if remote.outcome:
                    return remote.outcome
                if remote.has_started and not has_resources:
                    service.attach_resources()
                    has_resources = True
            except UnavailableError as error:  # It may have been submitted all the same.
                self._report(error=_describe_error(error))
            except (KunturError, OSError, ValueError) as error:
                return failed(f"The grid resource did not take the job: {_describe_error(error)}")
            self._pause()

    def _report_remote(self, service: Service, remote: RemoteStatus) -> None:
        service.id = remote.id
        self._report(
            id=f"{service.prefix} {service.name} {remote.id}",
            status=remote.status,
            has_started=remote.has_started,
            facts=remote.facts,
            error="",
        )

    def _retry(self, call: Callable[[], T], *, unless_refused: bool = False) -> T:
        """Call until it succeeds. With `unless_refused`, retry only if the service is
        unavailable."""
        while True:
            try:
                result = call()
            except (KunturError, OSError, ValueError) as error:
                if unless_refused and not isinstance(error, UnavailableError):
                    raise
                self._report(error=_describe_error(error))
                self._pause()
            else:
                if result is not None:
                    self._report(error="")
                return result

    def _report(self, **changes: object) -> None:
        """Send the manager the status, if these changes make it differ from the last one."""
        if self._last_status.error and changes.get("error"):
            return  # Its words may differ each time.
        if (news := msgspec.structs.replace(self._last_status, **changes)) != self._last_status:
            self._last_status, self._changed = news, uptime()
            self._send_report(news)

    def _send_until_committed(self, news: GridStatus, attribute: str) -> None:
        """Repeat the status until the manager confirms it, by setting `attribute` in the job's
        ad."""
        with self._woken:
            while attribute not in self._answers:
                self._send_report(news)
                self._wait(REPEAT_SECONDS, lambda: attribute in self._answers)

    def _poll_interval(self) -> float:
        """Seconds until the next poll. It grows while nothing changes."""
        seconds = (uptime() - self._changed) * PAUSE_SHARE
        return min(max(seconds, SHORTEST_PAUSE), self._longest_pause)

    def _pause(self) -> None:
        with self._woken:
            self._wait(self._poll_interval(), lambda: False)

    def _wait(self, seconds: float, is_over: Callable[[], bool]) -> None:
        self._woken.wait_for(lambda: self._is_stopped or is_over(), seconds)
        if self._is_stopped:
            raise _StoppedError

    def edit(self, attributes: Attributes) -> None:
        with self._woken:
            self._answers.update(attributes)
            self._woken.notify_all()

    def kill(self) -> None:
        """Stop following the job. A call that is under way finishes, so the next run sees its
        result."""
        with self._woken:
            self._is_stopped = True
            self._woken.notify_all()

    def stop(self, number: int, *, final: bool, sends_files: bool = False) -> None:
        self.kill()

    def abandon(self, reason: str) -> None:
        self.kill()

    def pause(self, paused: bool) -> None:
        """Do nothing: the manager refuses to suspend a grid job."""

    def measure(self) -> None:
        """Do nothing: a grid job uses no resources here."""


def _remote_ad(attributes: Attributes) -> Ad:
    """The job's ad for the service, in which each attribute Remote_X replaces X."""
    job = Ad.from_texts(attributes)
    own = (name for name in attributes if name.lower().startswith(OVERRIDES))
    others = {name[len(OVERRIDES) :]: attributes[name] for name in own}
    job.update(Ad.from_texts({n: text for n, text in others.items() if not grid.is_fixed(n)}))
    return job


def _describe_error(error: Exception) -> str:
    if isinstance(error, KunturError):
        return "; ".join(filter(None, (error.cause, error.fix)))
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
