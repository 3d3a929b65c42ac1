"""Groups the jobs of which `kuntur why` would say the same, and chooses the groups to explain."""

import re
from collections import defaultdict
from itertools import zip_longest

from msgspec import Struct

from kuntur.classad.lookup import string
from kuntur.model.codes import Status
from kuntur.scheduler.actions import dependencies
from kuntur.scheduler.explain import by_status, past
from kuntur.scheduler.explain.slot_verdicts import candidates, when_empty
from kuntur.scheduler.jobs.job import Job, autocluster_of
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.state.state import State

MAX_GROUPS = 10
MAX_UNMATCHABLE = 20  # To find one, every slot is tried.
CODES = ("holdreasoncode", "holdreasonsubcode", "exitcode", "exitsignal")
REASONS = ("holdreason", "removereason")
_PARTICULARS = re.compile(r"\b[\d,]+ (?:s|min|h|d)\b|(?<!\S)[^\s\d/]*+[\d/]\S*")

Key = tuple[object, ...]


class Group(Struct):
    """Jobs that share one explanation."""

    key: Key
    first: Job
    last: Job
    count: int = 0


class Groups:
    """Collects groups by kind. Groups of one kind differ only in cluster, numbers and paths."""

    def __init__(self) -> None:
        self.jobs = 0
        self._kinds: dict[Key, dict[Key, Group]] = defaultdict(dict)
        self._is_unmatchable: dict[Autocluster | None, bool] = {}
        self._unmatchable_count = 0
        self._unchanged: dict[
            Autocluster, Group
        ] = {}  # Most jobs of a large queue go straight here.

    def add(self, state: State, job: Job, *, is_named: bool) -> None:
        self.jobs += 1
        is_unchanged = job.autocluster and not (job.own or is_named)
        if not (group := self._unchanged.get(autocluster_of(job)) if is_unchanged else None):
            kind, key = self.keys(state, job, is_named=is_named)
            groups = self._kinds[kind]
            group = groups.get(key) or Group(key, job, job)
            if len(groups) < MAX_GROUPS:
                groups[key] = group
            if is_unchanged:
                self._unchanged[autocluster_of(job)] = group
        group.last, group.count = job, group.count + 1

    def keys(self, state: State, job: Job, *, is_named: bool) -> tuple[Key, Key]:
        """The job's kind, which starts with whether all is well with it, and its group."""
        own: tuple[object, ...] = (job.autocluster or job.cluster.id,)
        facts: tuple[object, ...] = (job.status, *(str(job.lookup(key)) for key in CODES))
        lines = past.lines(state, job) if job.own else []
        is_well = not lines
        if job.autocluster:
            is_unmatchable = self._never_runs(state, job)
            facts += is_unmatchable, job.autocluster in state.matchmaker.placer.held_back
            is_well &= not is_unmatchable
        elif job.status in (Status.IDLE, Status.RUNNING, Status.SUSPENDED):
            found = by_status.present(state, job, [])[1]
            lines += found.lines
            facts += (
                found.cause,
                job.run.claim.machine if found.cause == "silent" and job.run else "",
            )
            is_well &= found.cause in ("running", "starting", "deferred")
        else:
            is_well &= dependencies.outcome(job) == "succeeded"
        reasons = [string(job, key).replace(f" {job!r}", "") for key in REASONS]
        kind = is_well, *facts, *(_PARTICULARS.sub("", text) for text in (*lines, *reasons) if text)
        return kind, (repr(job),) if is_named else (*kind, *own, *reasons)

    def _never_runs(self, state: State, job: Job) -> bool:
        if job.autocluster not in self._is_unmatchable:
            found = self._unmatchable_count < MAX_UNMATCHABLE and all(
                when_empty(state, job, partition) for partition in candidates(state)
            )
            self._is_unmatchable[job.autocluster] = found
            self._unmatchable_count += found
        return self._is_unmatchable[job.autocluster]

    def chosen(self) -> list[Group]:
        """Return the groups to explain, in order of id.

        Each kind gets one group before any gets a second, and kinds with a problem are chosen
        first.
        """
        kinds = [
            self._kinds[kind].values() for kind in sorted(self._kinds, key=lambda k: bool(k[0]))
        ]
        groups = [group for row in zip_longest(*kinds[:MAX_GROUPS]) for group in row if group]
        return sorted(groups[:MAX_GROUPS], key=lambda one: (one.first.cluster.id, one.first.proc))
