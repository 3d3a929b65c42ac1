"""Explains who is ahead of a job that waits for busy machines, and why."""

from collections.abc import Iterable, Iterator
from itertools import islice

from kuntur.classad import unparse
from kuntur.scheduler.explain.wording import counted, some
from kuntur.scheduler.fairshare.accounts import Account, competing_groups
from kuntur.scheduler.jobs.job import Job, autocluster_of
from kuntur.scheduler.machines.machine import Partition
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.fit import Fit
from kuntur.scheduler.preemption.work_budget import WORK_OF_A_TRY
from kuntur.scheduler.state.state import State

MAX_COUNTED = 10_000
MAX_TRIES = 1000  # After so many, whoever waits is taken to want the same slots.


class Competitors:
    """The users and jobs that compete with a job for the busy slots that it could use.

    A job that fits none of those slots, or that waits for a limit, does not compete.
    """

    def __init__(self, state: State, job: Job, wanted: list[Partition]) -> None:
        self._state, self._job, self._wanted = state, job, wanted
        self._tries = 0.0
        own = autocluster_of(job).queue
        self.own = [
            one for one in own.autoclusters if one is job.autocluster or self._competes(one)
        ]
        lines = state.matchmaker.queues.values()
        self.others = [
            line.account
            for line in sorted(lines, key=lambda line: line.account.standing(state.now))
            if line is not own and any(map(self._competes, line.autoclusters))
        ]
        self.own_before = count_before(state, job, self.own)

    def _competes(self, autocluster: Autocluster) -> bool:
        state = self._state
        if state.matchmaker.placer.shortage_anywhere(autocluster):
            return False
        first = autocluster.first(state.clusters)
        for partition in self._wanted:
            amounts = partition.whole.amounts
            may_fit = (
                autocluster.cpus <= amounts["cpus"] and autocluster.memory <= amounts["memory"]
            )
            self._tries += 1 if may_fit else 1 / WORK_OF_A_TRY
            if self._tries > MAX_TRIES:
                return True
            if may_fit and not Fit(first, partition.whole, state.now, state.rng).refusal():
                return True
        return False

    def lines(self) -> Iterator[str]:
        state, now, mine = self._state, self._state.now, autocluster_of(self._job).account
        if ahead := [one for one in self.others if one.standing(now) < mine.standing(now)]:
            yield f"{ahead[0].name} is served first{_because(ahead[0], mine, now)}."
            if ahead[1:]:
                yield f"Also ahead of it: {some(one.name for one in ahead[1:])}."
        elif self.others:
            yield f"Of the {len(self.others) + 1} users who wait, {mine.name} is served first."
        if own := self.own_before:
            least = "At least " if own == MAX_COUNTED else ""
            yield f"{least}{counted(own, 'job')} of the same user come{'s' * (own == 1)} before it."
        test = state.settings.sharing.preemption_requirements
        running = (one for one in state.matchmaker.accounts.named.values() if one.jobs)
        if test is not None and any(one is not mine for one in running):
            rule = unparse(test, old=True)
            yield f"It preempts only users above their share, and only if {rule}."


def count_before(state: State, job: Job, groups: Iterable[Autocluster]) -> int:
    """Count the jobs of these autoclusters that are ahead of `job`, up to MAX_COUNTED."""
    jobs = (
        other
        for autocluster in groups
        for other in autocluster.before(job.sort_key, state.clusters)
    )
    return sum(1 for _ in islice(jobs, MAX_COUNTED))


def _because(first: Account, mine: Account, now: float) -> str:
    if mine.is_nice and not first.is_nice:
        return ": this job has nice_user, and so gets what nobody else wants"
    if groups := competing_groups(first, mine):
        one, other = (f"{g.name} uses {g.in_use:g} of its quota of {g.quota:g}" for g in groups)
        return f": the group {one}, and {other}"
    if first.in_use < first.record.floor:
        return (
            f": it uses {first.in_use:g} weighted cores, and has a floor of {first.record.floor:g}"
        )
    return (
        f": priority {first.priority(now):.6g} against {mine.priority(now):.6g} (lower is "
        f"better), with {first.in_use:g} weighted cores in use against {mine.in_use:g}"
    )
