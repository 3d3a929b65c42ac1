"""The jobs of one submission."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, cast

from kuntur.client.pool import Pool as Connection
from kuntur.client.pool import UnansweredError
from kuntur.errors import KunturError
from kuntur.library.events import Event, EventLog, polls
from kuntur.library.job import Job, JobError, selection
from kuntur.library.submitting import KunturWarning
from kuntur.model import api
from kuntur.model.batches import FAILED, Tallies, Tally
from kuntur.model.codes import Event as EventType

if TYPE_CHECKING:
    from kuntur.library.pool import Pool

OPENS = (EventType.SUBMIT, EventType.CLUSTER_SUBMIT)
CLOSES = (EventType.TERMINATED, EventType.ABORTED, EventType.CLUSTER_REMOVE)


@dataclass(frozen=True)
class Progress:
    """How many jobs are in each state."""

    idle: int = 0
    running: int = 0
    suspended: int = 0
    held: int = 0
    succeeded: int = 0
    failed: int = 0
    removed: int = 0

    @property
    def total(self) -> int:
        return sum(getattr(self, field.name) for field in fields(self))

    @property
    def ended(self) -> int:
        return self.succeeded + self.failed + self.removed


class Batch:
    """The jobs of one submission, which can be counted, waited for and changed together."""

    def __init__(self, pool: "Pool", clusters: Sequence[int]) -> None:
        self.pool = pool
        self.clusters = tuple(clusters)

    @property
    def cluster(self) -> int:
        """The first cluster. Only a submit file that changes its executable makes several."""
        if not self.clusters:
            raise KunturError("this batch has no jobs, and so no cluster")
        return self.clusters[0]

    def progress(self) -> Progress:
        return self._progress(self.pool.connection)

    def jobs(self, *, where: str | None = None, columns: Sequence[str] = ()) -> list[Job]:
        """Return the batch's jobs from both the queue and history, ordered by id."""
        # In this order, a job that leaves meanwhile is found twice, rather than never.
        queued = self.pool.jobs(self, where=where, columns=columns)
        ended = self.pool.history(self, where=where, columns=columns)
        found = {(job.cluster, job.proc): job for job in (*queued, *ended)}
        return [found[key] for key in sorted(found)]

    def wait(self, timeout: float | None = None, *, check: bool = True) -> Progress:
        """Wait until every job has ended or is held.

        With `check`, raises JobError unless all succeeded. After `timeout` seconds raises
        TimeoutError, and the jobs go on.
        """
        for progress in self._polls(timeout):
            if progress.ended + progress.held == progress.total:
                if check and progress.succeeded < progress.total:
                    raise self._failure(progress)
                return progress
        raise TimeoutError(f"{self} has not ended after {timeout} seconds: {progress}")

    def events(self, timeout: float | None = None) -> Iterator[Event]:
        """Yield all events of the jobs, from the first one, until every job has ended."""
        if not self.clusters:
            return
        unended, seen = set(), set()
        with EventLog(self._log()) as log:
            for progress in self._polls(timeout):
                for event in log.read():
                    if event.cluster not in self.clusters:
                        continue
                    seen.add(event.cluster)  # A remote user's log lags behind the queue.
                    if event.type in OPENS:
                        unended.add(event.job)
                    elif event.type in CLOSES:
                        unended.discard(event.job)
                    yield event
                is_behind = self.pool.connection.is_remote and len(seen) < len(self.clusters)
                if progress.ended == progress.total and not unended and not is_behind:
                    return
        raise TimeoutError(f"{self} has not ended after {timeout} seconds: {progress}")

    def hold(self, reason: str = "") -> int:
        return self.pool.hold(self, reason=reason)

    def release(self, reason: str = "") -> int:
        return self.pool.release(self, reason=reason)

    def remove(self, reason: str = "") -> int:
        return self.pool.remove(self, reason=reason)

    def edit(self, **attributes: object) -> int:
        return self.pool.edit(self, where=None, **attributes)

    def fetch(self) -> None:
        """Fetch the outputs of jobs that were spooled, as condor_transfer_data does."""
        from kuntur.client import spooling

        notes: list[str] = []
        try:
            spooling.fetch_all(self.pool.connection, selection(self, None), notes.append)
        finally:
            for note in notes:
                warnings.warn(note, KunturWarning, stacklevel=2)

    def __repr__(self) -> str:
        return f"<Batch {', '.join(map(str, self.clusters)) or 'of no jobs'}>"

    def _polls(self, timeout: float | None) -> Iterator[Progress]:
        """A stalled or stopped pool is waited for, and its error is raised at the timeout."""
        stall, connection = None, self.pool.connection
        for _ in polls(timeout):
            try:
                progress, stall = self._progress(connection), None
            except UnansweredError as error:
                stall = error
            else:
                connection = connection.for_waiting(gives_up=True)
                yield progress
        if stall:
            raise TimeoutError(f"{self} is not known to have ended: {stall}")

    def _progress(self, connection: Connection) -> Progress:
        tallies = self._tallies(connection)
        counts = sum((Counter(tally["counts"]) for tally in tallies), Counter[str]())
        return Progress(**{field.name: counts[field.name] for field in fields(Progress)})

    def _tallies(self, connection: Connection) -> list[Tally]:
        answer = cast(Tallies, connection.call("tallies", selection(self, None)))
        for cluster in set(self.clusters) - {tally["cluster"] for tally in answer["clusters"]}:
            fix = "condor_q lists the jobs in the queue, and condor_history those that have left"
            raise KunturError(f"there is no cluster {cluster}", fix)
        return answer["clusters"]

    def _log(self) -> str:
        logs = {job["UserLog"] for job in self.jobs(columns=["UserLog"])}
        if len(logs) != 1 or None in logs:
            fix = 'submit them with one log, such as log="jobs.log"'
            raise KunturError("these jobs do not share an event log", fix)
        from kuntur.transfer.remote_spool import own_path

        return own_path(self.cluster, log := str(logs.pop())) or log

    def _failure(self, progress: Progress) -> JobError:
        """Return an error that explains a failed job, or else a held or removed one."""
        where = FAILED if progress.failed else f"JobStatus == {5 if progress.held else 3}"
        count = f"{progress.total - progress.succeeded} of {progress.total} job(s) did not succeed"
        for search in (self.pool.jobs, self.pool.history):
            for job in search(self, where=where, columns=["ProcId"], limit=1):
                return explained(self.pool, job.id, f"{count}. ")
        return JobError(count, f"see `kuntur why {self.cluster}`")


def explained(pool: "Pool", job: str, opening: str = "") -> JobError:
    """Return an error with the explanation that `kuntur why` gives for the job."""
    request = api.AskWhy(select={"ids": [job]}, analyze=False)
    error = JobError(f"{opening}Job {job} is not known to the pool")
    for why in cast(api.Whys, pool.connection.call("why", request))["whys"]:
        error = JobError(opening + " ".join(why["lines"]), why["fix"])
    error.job = job
    return error
