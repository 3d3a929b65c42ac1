"""The limits on queued jobs and clusters, such as MAX_JOBS_PER_OWNER.

Only materialized jobs count, so a cluster with max_idle or max_materialize waits at a limit.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.model.api import Attributes
from kuntur.model.codes import Status, Universe
from kuntur.scheduler.jobs.job import Cluster, Job, own_item
from kuntur.scheduler.state.queue_use import Use, growth
from kuntur.scheduler.state.state import State

MEBIBYTE = 1 << 20
JOBS, CLUSTERS, MEGABYTES = "job(s)", "cluster(s)", "MB of attributes"
# A user at a limit can still order their jobs, and fetch results so that jobs leave the queue.
ALWAYS_SET = ("jobprio", "stageoutfinish")
# Late clusters together materialize no more than this in one step, during which others wait.
MAX_UNREVIEWED = 500_000


class QueueFullError(KunturError):
    """A submission is over a limit now, and will fit when other jobs have left the queue."""


class Limit(NamedTuple):
    """One limit, with its use."""

    setting: str
    size: int
    used: float
    unit: str
    whose: str  # The user, or "the pool".
    use: Use

    def __str__(self) -> str:
        return (
            f"{self.whose} has {ceil(self.used):,} {self.unit} in the queue, "
            f"and {self.setting} is {self.size:,}"
        )


def _limits(state: State, owner: str) -> Iterator[Limit]:
    sizes, use = state.settings.queue_limits, state.queue_use
    for end, whose, one in (
        ("PER_OWNER", owner, use.by_owner[owner]),
        ("SUBMITTED", "the pool", use.total),
    ):
        for setting, unit, used in (
            (f"MAX_JOBS_{end}", JOBS, one.jobs),
            (f"MAX_CLUSTERS_{end}", CLUSTERS, len(one.clusters)),
            (f"MAX_QUEUE_MB_{end}", MEGABYTES, one.size / MEBIBYTE),
        ):
            yield Limit(setting, sizes[setting], used, unit, whose, one)


def check(state: State, owner: str, jobs: int, clusters: int, size: int, dag: int | None) -> None:
    """Refuse new jobs, clusters and bytes over a limit.

    `dag` is the DAG that sends them: 0 for none, and None if that is not known yet. DAGs that alone
    reach a limit would wait for each other for ever. One node at a time is then let in.
    """
    wanted = {JOBS: jobs, CLUSTERS: clusters, MEGABYTES: size / MEBIBYTE}
    over = [
        (limit, ceil(wanted[limit.unit]))
        for limit in _limits(state, owner)
        if limit.used + wanted[limit.unit] > limit.size
    ]
    for limit, more in over:
        if 0 < limit.size < more:  # A limit of 0 closes the queue for a while.
            late = "add `max_idle = 1000` to the submit file" if limit.unit == JOBS else ""
            fix = f"{late or 'submit them in parts'}, or have {limit.setting} raised"
            raise KunturError(_cause(limit, more), fix)
    for limit, more in over:
        if not (dag != 0 and clusters == 1 and limit.size and _has_only_dags(limit.use, dag)):
            fix = f"submit again when some have left the queue, or have {limit.setting} raised"
            raise QueueFullError(_cause(limit, more), fix)


class Growth:
    """The bytes that one edit adds to the queue, checked range by range before any job changes."""

    def __init__(self, state: State) -> None:
        self._state, self._total = state, 0
        self._by_owner: Counter[str] = Counter()

    def add(self, job_range: Sequence[Job], attributes: Attributes) -> None:
        """Refuse an edit that makes these jobs larger, if that passes a limit."""
        first, owner = job_range[0], job_range[0].cluster.owner
        jobs = job_range if first.in_queue else [first]  # Unmade jobs share one copy.
        if all(name.lower() in ALWAYS_SET and len(text) < 20 for name, text in attributes.items()):
            return
        size = sum(growth(jobs, name.lower(), own_item(text)) for name, text in attributes.items())
        self._total += size
        self._by_owner[owner] += size
        for limit in _limits(self._state, owner) if size > 0 else ():
            is_pool = limit.use is self._state.queue_use.total
            more = (self._total if is_pool else self._by_owner[owner]) / MEBIBYTE
            if limit.unit == MEGABYTES and more > 0 and limit.used + more > limit.size:
                fix = f"edit fewer jobs, give shorter values, or have {limit.setting} raised"
                raise KunturError(f"the edit would pass a limit: {limit}", fix)


def _cause(limit: Limit, more: int) -> str:
    return f"cannot queue {more:,} more {limit.unit}: {limit}"


def _has_only_dags(use: Use, sender: int | None) -> bool:
    """Whether the queue has only DAGs that run, and DAGs that wait for a place.

    A DAG that does not run, or whose own sub-DAG waits, may not add to the waiting ones.
    """
    some_wait, sender_runs = False, sender is None
    for one in reversed(use.clusters):
        running, idle = one.counts[Status.RUNNING], one.counts[Status.IDLE]
        is_dag = one.templates[0].lookup("jobuniverse") == Universe.SCHEDULER
        if not (is_dag and 0 < len(one.jobs) == running + idle):
            return False
        if idle and one.dag and (one.dag == sender or len(one.jobs) > 1):
            return False
        some_wait |= bool(idle)
        sender_runs |= bool(running) and one.id == sender
    return sender_runs or not some_wait


def tightest(state: State, owner: str) -> Limit:
    """Return the limit on jobs that leaves the user the fewest."""
    on_jobs = (limit for limit in _limits(state, owner) if limit.unit == JOBS)
    return min(on_jobs, key=lambda limit: limit.size - limit.used)


def materializable(state: State, cluster: Cluster, wanted: int) -> int:
    """Return how many of `wanted` more jobs the limits allow a cluster, and note if it must wait.

    A cluster may always have one job, so that it is seen in the queue and never stands still.
    """
    limit = tightest(state, cluster.owner)
    wanted = min(wanted, max(state.settings.max_jobs_per_submission, 1) - len(cluster.jobs))
    free = min(limit.size - int(limit.used), MAX_UNREVIEWED - len(state.to_review))
    allowed = min(wanted, max(free, 0 if cluster.jobs else 1))
    if allowed < wanted:
        state.queue_use.wait(cluster)
    return allowed


def wake_waiting(state: State) -> None:
    """Let each user's first waiting cluster materialize again, if the limits now allow it."""
    if len(state.to_review) >= MAX_UNREVIEWED:
        return
    for owner, waiting in list(state.queue_use.waiting.items()):
        if (limit := tightest(state, owner)).used < limit.size:
            state.queue_use.stop_waiting(first := next(iter(waiting)))
            state.to_fill[first] = None
