"""Reserves cluster ids, queues new clusters, and warns of jobs that can never run."""

from collections.abc import Callable, Generator
from itertools import islice

from kuntur.classad.lookup import string
from kuntur.errors import KunturError, did_you_mean
from kuntur.model import api
from kuntur.model.codes import Status
from kuntur.model.limits import check_submission, is_late
from kuntur.model.parallel import job_count
from kuntur.model.records import Description
from kuntur.scheduler.actions import dependencies, queue_limits
from kuntur.scheduler.explain import parallel, provisioning
from kuntur.scheduler.explain.unmatchable import never_runs
from kuntur.scheduler.fairshare.groups import NICE, ROOT
from kuntur.scheduler.jobs.item_tables import pack
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.lifecycle import submission
from kuntur.scheduler.matching.local_jobs import IF_UNFIT, is_local
from kuntur.scheduler.requests.clusters import FindCluster, FindJob, awaited
from kuntur.scheduler.state.state import State

QueueFullError = queue_limits.QueueFullError

MAX_RESERVED = 1000
MAX_FIT_CHECKS = 100


def reserve(state: State, count: int) -> api.Reserved:
    """Reserve consecutive cluster ids, and return the first."""
    counters = state.counters
    if not 0 < count <= MAX_RESERVED:
        raise KunturError(f"cannot reserve {count} cluster ids", f"ask for 1 to {MAX_RESERVED}")
    counters.cluster += count
    return {"cluster": counters.cluster - count + 1}


class Submission:
    """The clusters of one request, which are queued together or not at all."""

    def __init__(self, state: State, owner: str, point: str) -> None:
        self._state, self._owner, self._point = state, owner, point
        self._admitted: dict[int, tuple[Cluster, Description]] = {}

    def check_limits(self, clusters: list[api.NewCluster]) -> None:
        """Refuse a request that is over a limit, before any work is spent on its jobs."""
        each = [new["blocks"] for new in clusters]
        jobs = sum(1 if is_late(blocks) else max(job_count(blocks), 0) for blocks in each)
        self._check_limits(jobs, len(clusters), 0, dag=None)

    def _check_limits(self, jobs: int, clusters: int, size: int, dag: int | None) -> None:
        if clusters:
            check_submission(jobs, self._state.settings.max_jobs_per_submission)
            queue_limits.check(self._state, self._owner, jobs, clusters, size, dag)

    def begin(self, id: int, total: int, host: str) -> api.Attributes:
        """Check a cluster's id and size, and return the attributes that the pool gives it."""
        if total <= 0:
            raise KunturError(f"cluster {id} has no jobs")
        if id in self._admitted or not 0 < id <= self._state.counters.cluster:
            raise _not_reserved(id)
        return submission.given_attributes(self._state, id, self._owner, total, host)

    def add(self, description: Description) -> Generator[None, None, None]:
        """Add a cluster that has passed the site's rules."""
        for _ in pack(description):
            yield
        cluster = submission.new_cluster(self._owner, description, self._point)
        self._admitted[description.id] = cluster, description

    @property
    def has_run_after(self) -> bool:
        return any(one.templates[0].lookup("runafter") for one, _ in self._admitted.values())

    def find_awaited(self, find_cluster: FindCluster, find_job: FindJob) -> None:
        """Record the jobs that each cluster must wait for."""
        for cluster, _ in self._admitted.values():
            cluster.record.awaits = awaited(cluster, find_cluster, find_job)

    def queue(self, is_stored: Callable[[int], object]) -> list[str]:
        """Queue all the clusters, and return warnings for the user."""
        state, warnings = self._state, []
        for id in self._admitted:  # After the last pause, in which another request may take it.
            if id in state.clusters or is_stored(id):
                raise _not_reserved(id)
        clusters = [cluster for cluster, _ in self._admitted.values()]
        jobs = sum(map(_jobs_at_once, clusters))
        dag = clusters[0].dag if clusters else 0
        self._check_limits(jobs, len(clusters), sum(one.size for one in clusters), dag)
        state.queue_use.count(self._owner, jobs)  # So that the first cluster leaves these free.
        for cluster, description in self._admitted.values():
            state.queue_use.count(self._owner, -_jobs_at_once(cluster))
            submission.submit(state, cluster, description)
            dependencies.note_waiter(state, cluster)
            warnings += _unknown_group(state, cluster) + _cannot_run(state, cluster)
        return warnings


def _jobs_at_once(cluster: Cluster) -> int:
    """The number of jobs for which a new cluster needs space in the queue."""
    return 1 if cluster.is_factory else cluster.total


def _not_reserved(id: int) -> KunturError:
    return KunturError(f"cluster {id} was not reserved for this submission", "submit again")


def _unknown_group(state: State, cluster: Cluster) -> list[str]:
    """Return a warning if the cluster names an accounting group that does not exist."""
    groups, job = state.matchmaker.accounts.groups, next(iter(cluster.jobs.values()), None)
    name = string(job, "acctgroup") if groups and job else ""
    if not name or f"{name}.".startswith(NICE) or groups.leaf_of(f"{name}@").name != ROOT:
        return []
    known = [rule.name for rule in state.settings.sharing.groups]
    guess = did_you_mean(name, known)
    fix = f"did you mean {guess}?" if guess else "condor_userprio -quotas lists the groups"
    return [f"the pool has no accounting group {name}, so no quota is kept for these jobs; {fix}"]


def _awaits_runtimes(state: State, job: Job) -> bool:
    """Whether this is a container job, while a machine is still detecting its runtimes."""
    contained = job.lookup("wantcontainer") or job.lookup("wantdocker")
    return bool(contained) and any("probingcontainers" in one.ad for one in state.machines.values())


def _cannot_run(state: State, cluster: Cluster) -> list[str]:
    """Return a warning if a new job can never run.

    Only the first jobs of the cluster, and the first of each block, are checked.
    """
    firsts = (cluster.jobs.get(template.first) for template in cluster.templates[:MAX_FIT_CHECKS])
    tried = set()
    for job in (*islice(cluster.jobs.values(), MAX_FIT_CHECKS), *filter(None, firsts)):
        if job.status != Status.IDLE or _awaits_runtimes(state, job):
            continue
        if is_local(job):
            if unfit := state.local.unfit(job, state.now):
                return [f"job {job!r} is queued, but cannot start: {unfit}. Fix: {IF_UNFIT}"]
            continue
        if (kind := state.matchmaker.classifier.classify(job)) in tried:
            continue
        tried.add(kind)
        if provisioning.notes(state, job):
            continue
        if found := never_runs(state, job) or parallel.never_runs(state, job):
            first, *rest = found.lines
            reasons = " ".join([first[0].lower() + first[1:], *rest])
            return [f"job {job!r} is queued, but no machine can run it: {reasons} Fix: {found.fix}"]
    return []
