"""Selects jobs by id, user and constraint, and hides private attributes from other users."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from kuntur.classad import Expr, Scope, Value, evaluate_costed, is_true, parse_typed
from kuntur.classad.lookup import string
from kuntur.errors import KunturError
from kuntur.model.api import Attributes, Selection
from kuntur.model.identity import Caller
from kuntur.scheduler.jobs.costly_expressions import SIMPLIFY
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.jobs.ranges import agree, job_ranges
from kuntur.scheduler.state.state import State

JOB_ID = re.compile(r"(\d{1,12})(?:\.(\d{1,12}))?", re.ASCII)
MAX_COSTLY = 3  # Each takes as long as thousands of others, and selects nothing.
PRIVATE = frozenset({"environment", "env", "ec2userdata"})  # They often hold passwords and keys.


def parse_id(text: str) -> tuple[int, int | None]:
    found = JOB_ID.fullmatch(text)
    if not found:
        raise KunturError(f"{text!r} is not a job id", "write one such as 12 or 12.3")
    return int(found[1]), None if found[2] is None else int(found[2])


def check_constraint(text: str) -> None:
    """Refuse a constraint for a change that is true of everything only by mistake."""
    if not text.strip():
        raise KunturError("the constraint is empty", "write an expression, or leave it out")
    if JOB_ID.fullmatch(text.strip("() ")):
        cause = f"the constraint {text.strip()} is a number, which would select everything"
        raise KunturError(cause, "give an id as an id, or write `true` if you mean everything")


def check_named(select: Selection) -> None:
    """Refuse a selection for a change that would take all jobs without saying so."""
    named = bool(select.get("ids") or select.get("users"))
    if "constraint" in select and (select["constraint"] or not select.get("ids")):
        check_constraint(select["constraint"])
    if not named and (empty := select.keys() & {"ids", "users"}):
        raise KunturError(f"no jobs are named: `{min(empty)}` is empty", "name at least one")
    if select.get("all") and (named or "constraint" in select):
        raise KunturError("`all` cannot go with ids, users or a constraint", "leave it out")
    if not (named or "constraint" in select or select.get("all") or select.get("mine")):
        fix = 'give ids, users or a constraint; for all jobs, write "all": true'
        raise KunturError("no jobs are named", fix)


class RedactedJob:
    """Another user's job, without the attributes that only its owner may read."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def lookup(self, key: str) -> Value | Expr | None:
        return None if key in PRIVATE else self._job.lookup(key)

    def texts(self) -> Attributes:
        return {k: text for k, text in self._job.texts().items() if k.lower() not in PRIVATE}


class Selector:
    """Finds the jobs of one request. A job must be named by id or user, and meet the constraint."""

    def __init__(self, select: Selection, caller: Caller, now: float) -> None:
        self.now = now
        self.caller = caller
        self.only_owner = caller.name if select.get("mine") else None
        self.host = select.get("host", "").lower()
        self.users = {user.partition("@")[0] for user in select.get("users", ())}
        self.constraint = parse_typed(select["constraint"]) if select.get("constraint") else None
        self.whole: set[int] = set()
        self.procs: dict[int, set[int]] = {}
        for cluster, proc in map(parse_id, select.get("ids", ())):
            if proc is None:
                self.whole.add(cluster)
            else:
                self.procs.setdefault(cluster, set()).add(proc)
        self.by_batch_id = bool(select.get("batch_ids"))
        self._costly = 0

    @property
    def cluster_ids(self) -> set[int] | None:
        """The only clusters that can hold a selected job, if the selection says."""
        named = self.whole | self.procs.keys()
        return named if named and not self.users else None

    def names_all_of(self, cluster: Cluster) -> bool:
        if not self._admits(cluster):
            return False
        if not (self.whole or self.procs or self.users):
            return True
        return cluster.id in self.whole or cluster.owner in self.users or self._in_batch(cluster)

    def _in_batch(self, cluster: Cluster) -> bool:
        if not self.by_batch_id:
            return False
        head = string(cluster.templates[0], "jobbatchid").partition(".")[0]
        return bool(JOB_ID.fullmatch(head)) and int(head) in self.whole

    def _named_procs(self, cluster: Cluster) -> set[int]:
        return self.procs.get(cluster.id, set()) if self._admits(cluster) else set()

    def _admits(self, cluster: Cluster) -> bool:
        if self.host and string(cluster.templates[0], "scheddname").lower() != self.host:
            return False
        return self.only_owner in (None, cluster.owner)

    def names(self, job: Job) -> bool:
        """Whether the selection names the job, leaving the constraint aside."""
        return self.names_all_of(job.cluster) or job.proc in self._named_procs(job.cluster)

    def accepts(self, scope: Scope) -> bool:
        """Whether an ad meets the constraint. Raise an error if that is too costly too often."""
        if self.constraint is None:
            return True
        seen = self.visible(scope) if isinstance(scope, Job) else scope
        verdict, is_costly = evaluate_costed(self.constraint, seen, self.now)
        if is_costly:
            self._costly += 1
            if self._costly >= MAX_COSTLY:
                where = f", such as job {scope!r}" if isinstance(scope, Job) else ""
                cause = f"the constraint takes too much work on {MAX_COSTLY} jobs{where}"
                raise KunturError(cause, SIMPLIFY)
        return is_true(verdict)

    def filter(
        self, jobs: Iterable[Job], at_once: Callable[[Job], bool] = lambda _: True
    ) -> Iterator[tuple[list[Job], bool]]:
        """Yield ranges of jobs, each with whether it meets the constraint.

        Jobs come one by one unless `at_once`, given a range's first job, says that the whole range
        takes little work.
        """
        tests = [self.constraint] if self.constraint else []
        for job_range in job_ranges(jobs):
            first = job_range[0]
            if len(job_range) == 1 or (at_once(first) and agree(first, (), tests)):
                yield job_range, self.accepts(first)
            else:
                yield from (([job], self.accepts(job)) for job in job_range)

    def visible(self, job: Job) -> Job | RedactedJob:
        """All that the caller's expressions and listings may see of a job."""
        return job if self.caller.commands(job.cluster.owner) else RedactedJob(job)

    def clusters(self, state: State) -> list[Cluster]:
        ids = None if self.by_batch_id else self.cluster_ids
        found = state.clusters.keys() if ids is None else ids & state.clusters.keys()
        return [state.clusters[id] for id in sorted(found)]

    def candidates(self, cluster: Cluster, start: int = 0) -> Iterator[Job]:
        """The named jobs from proc `start` on. The queue may change between two of them."""
        made = cluster.record.made
        procs: Iterable[int] = self.procs_of(cluster, start, made)
        if cluster.record.early:
            rest = self.procs_of(cluster, max(start, made), cluster.total)
            procs = chain(procs, sorted(filter(rest.__contains__, cluster.jobs)))
        return filter(None, map(cluster.jobs.get, procs))

    def procs_of(self, cluster: Cluster, start: int, stop: int) -> Sequence[int]:
        """The named procs from `start` up to `stop`, whether they are in the queue or not."""
        if self.names_all_of(cluster):
            return range(start, stop)
        return sorted(proc for proc in self._named_procs(cluster) if start <= proc < stop)

    def queue(self, state: State, start: tuple[int, int] = (0, 0)) -> Iterator[Job]:
        return chain.from_iterable(
            self.candidates(cluster, start[1] if cluster.id == start[0] else 0)
            for cluster in self.clusters(state)
            if cluster.id >= start[0]
        )
