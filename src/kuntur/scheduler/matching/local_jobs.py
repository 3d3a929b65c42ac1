"""Matches local, scheduler and grid jobs, which run on their submit host and take no slot."""

from collections.abc import Iterator

from kuntur.classad import Expr, Value, conjuncts, evaluate, is_true, unparse
from kuntur.classad.lookup import string, whole_number
from kuntur.model.codes import Status, Universe
from kuntur.model.records import Claim
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.machine import Closed, Machine
from kuntur.scheduler.settings import Settings

TOTALS = {
    "totallocaljobsrunning": Universe.LOCAL.value,
    "totalschedulerjobsrunning": Universe.SCHEDULER.value,
    "totalgridjobsrunning": Universe.GRID.value,
}
UNIVERSES = tuple(TOTALS.values())
IF_UNFIT = "change its requirements or requests"


def is_local(job: Job) -> bool:
    return job.lookup("jobuniverse") in UNIVERSES


def has_remote_job(job: Job) -> bool:
    """Whether another system may have a job for this one."""
    return (
        bool(job.own and job.own.get("kunturgridattempt"))
        and _host_and_universe(job)[1] == Universe.GRID
    )


def is_to_be_cancelled(job: Job) -> bool:
    """Whether the job's remote job must be cancelled. A hold counts even after a release."""
    return has_remote_job(job) and (
        job.status not in (Status.IDLE, Status.RUNNING)
        or (job.lookup("numholds") or 0) != job.lookup("kunturgridholds")
    )


def _host_and_universe(job: Job) -> tuple[str, int]:
    return string(job, "kuntursubmithost"), whole_number(job, "jobuniverse") or 0


class _Host:
    """A machine's ad as these jobs see it: with all its resources, not only those in the pool."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine

    def lookup(self, key: str) -> Value | Expr | None:
        if key in TOTALS:
            return self.machine.local_runs[TOTALS[key]]
        ad = self.machine.ad
        if key in ("cpus", "memory", "disk"):
            return ad.lookup(f"detected{key}") or ad.lookup(f"total{key}")
        return ad.lookup(key)


class _HostQueue:
    """The jobs of one universe that wait on one host."""

    def __init__(self) -> None:
        self.sort_keys: dict[Job, tuple[bool, int, int, int]] = {}
        self.tried: object = None  # The `_facts` of the last try; None once a job is added.


class LocalJobs:
    """The idle jobs that run on their submit host, in a queue for each host and universe."""

    def __init__(self, machines: dict[str, Machine]) -> None:
        self._machines = machines
        self._queues: dict[tuple[str, int], _HostQueue] = {}
        self._queue_of: dict[Job, _HostQueue] = {}

    def add(self, job: Job) -> None:
        self._queue_of[job] = queue = self._queues.setdefault(_host_and_universe(job), _HostQueue())
        priority = whole_number(job, "jobprio") or 0
        queue.sort_keys[job] = not has_remote_job(job), -priority, job.cluster.id, job.proc
        queue.tried = None

    def discard(self, job: Job) -> None:
        if self._queue_of and (queue := self._queue_of.pop(job, None)):
            del queue.sort_keys[job]

    def matches(self, settings: Settings, now: float) -> Iterator[tuple[Job, Claim]]:
        """Yield jobs to start, each of which the caller must start before it asks for the next."""
        for (host, universe), queue in list(self._queues.items()):
            machine, cap = self._machines.get(host), settings.local_starts[universe]
            if not queue.sort_keys:
                del self._queues[host, universe]
                continue
            if not machine or not machine.usable or queue.tried == _facts(machine, cap, settings):
                continue
            if queue.tried is None:
                queue.sort_keys = dict(sorted(queue.sort_keys.items(), key=lambda item: item[1]))
            for job in list(queue.sort_keys):
                if not self.refusal(job, settings, now):
                    self.discard(job)
                    yield job, Claim(host, {}, {}, {}, universe=universe)
                elif cap.references <= TOTALS.keys() and not _holds(cap, machine, job, now):
                    break
            queue.tried = _facts(machine, cap, settings)

    def refusal(self, job: Job, settings: Settings, now: float) -> str | None:
        """Why one of these jobs cannot start now."""
        host, universe = _host_and_universe(job)
        machine, cap = self._machines.get(host), settings.local_starts[universe]
        if not machine or not machine.usable:
            return f"it runs on {host}, whose agent is not connected; `kuntur up` there starts it"
        kinds = Closed.STOPPING, Closed.FULL, Closed.RUNNER
        if bar := next(filter(None, map(machine.closed_reasons.get, kinds)), ""):
            return f"it runs on {host}, which {bar}"
        if has_remote_job(job):
            return None
        owner = job.cluster.owner
        running = machine.owners_local_runs[owner, universe]
        # Each running DAG may run one sub-DAG, or DAGs that have all places would wait for ever.
        is_exempt = machine.sub_dag_places[owner, job.cluster.dag] > 0
        is_at_limit = running >= settings.scheduler_jobs_per_owner and not is_exempt
        if universe == Universe.SCHEDULER and is_at_limit:
            return (
                f"{owner} runs {running} scheduler universe jobs on {host}, and no user may run "
                "more (MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER)"
            )
        if unfit := self.unfit(job, now):
            return unfit
        if not _holds(cap, machine, job, now):
            kind, count = Universe(universe).name, machine.local_runs[universe]
            return (
                f"{host} runs {count} {kind.lower()} universe jobs, and starts another only when "
                f"{unparse(cap)} (START_{kind}_UNIVERSE)"
            )
        return None

    def unfit(self, job: Job, now: float) -> str | None:
        """Say which of the job's requirements its host does not meet. Waiting will not fix that."""
        machine, needs = self._machines.get(_host_and_universe(job)[0]), job.lookup("requirements")
        if not machine or not machine.usable or needs is None:
            return None
        host = _Host(machine)
        if is_true(evaluate(needs, job, host, now=now)):
            return None
        clauses = conjuncts(needs) if isinstance(needs, Expr) else [needs]
        unmet = (one for one in clauses if not is_true(evaluate(one, job, host, now=now)))
        text = " && ".join(map(unparse, unmet))
        return f"it runs on {machine.name}, which does not meet its requirements: {text}"


def _holds(cap: Expr, machine: Machine, job: Job, now: float) -> bool:
    return is_true(evaluate(cap, _Host(machine), job, now=now))


def _facts(machine: Machine, cap: Expr, settings: Settings) -> object:
    """Return all that a match on this host depends on, to tell whether to try again."""
    limits = cap.text, settings.scheduler_jobs_per_owner
    return machine.revision, limits, dict(machine.owners_local_runs), list(machine.closed_reasons)
