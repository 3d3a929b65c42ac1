"""Chooses which running jobs to preempt for a waiting job, as few as possible, and evicts them."""

from collections import defaultdict
from typing import NamedTuple

from kuntur.classad import ERROR, Expr, Value, evaluate, is_true
from kuntur.model.records import Claim
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.fairshare.accounts import Account, competing_groups, lead
from kuntur.scheduler.jobs.job import Job, autocluster_of
from kuntur.scheduler.machines.machine import Partition, retirement_seconds
from kuntur.scheduler.matching.reservations import CLEAR_LEAD, Reservation, claim_of, free_after
from kuntur.scheduler.state.state import State

COOLDOWN_SECONDS = 3600  # For so long, a user does not preempt one who has preempted them.
FOREVER_SECONDS = 1e9


class Victim(NamedTuple):
    """A running job that may be preempted."""

    job: Job
    claim: Claim
    by_rank: bool
    costs: bool  # False if it is already being stopped.
    rank: float  # PREEMPTION_RANK
    wait: float  # The seconds that are left of its retirement.

    def order(self, size: float) -> tuple[float, ...]:
        return self.costs, self.wait > 0, size, self.wait, -self.rank


class Plan(NamedTuple):
    """A possible preemption on one partition: the victims, and the claim that they would free."""

    partition: Partition
    claim: Claim
    victims: list[Victim]
    due: float  # When the last victim's retirement ends.

    @property
    def cost(self) -> tuple[float, ...]:
        costly = [victim for victim in self.victims if victim.costs]
        return (
            self.due,
            len(costly),
            not all(victim.by_rank for victim in costly),
            sum(victim.claim.weight for victim in costly),
            -min((victim.rank for victim in costly), default=0),
        )


class _PreemptionAd:
    """A running job's slot as PREEMPTION_REQUIREMENTS and PREEMPTION_RANK see it."""

    def __init__(self, state: State, waiting: Account, running: Job) -> None:
        assert running.run
        claim, now = running.run.claim, state.now
        self._slot = state.machines[claim.machine].slot(claim)
        since = int(running.run.since)
        self._facts: dict[str, Value | Expr | None] = {
            **dict.fromkeys(("remoteowner", "remoteuser"), running.lookup("user")),
            **dict.fromkeys(("jobstart", "enteredcurrentstate", "enteredcurrentactivity"), since),
            **dict.fromkeys(("totaljobruntime", "totalclaimruntime"), int(now) - since),
            "accountinggroup": claim.account,
            "state": "Claimed",
            "activity": "Busy",
            "jobid": repr(running),
        }
        held = state.matchmaker.accounts.named[claim.account]
        for side, account in (("submitter", waiting), ("remote", held)):
            group = account.group
            self._facts[f"{side}userprio"] = account.priority(now)
            self._facts[f"{side}userresourcesinuse"] = account.in_use + account.coming
            self._facts[f"{side}group"] = self._facts[f"{side}negotiatinggroup"] = group.name
            self._facts[f"{side}autoregroup"] = False
            if group.path:
                self._facts[f"{side}groupquota"] = group.quota
                self._facts[f"{side}groupresourcesinuse"] = group.in_use + group.coming
        self._facts["submittorprio"] = self._facts["submitteruserprio"]

    def lookup(self, key: str) -> Value | Expr | None:
        return self._facts[key] if key in self._facts else self._slot.lookup(key)


def outranks(state: State, mine: Account, theirs: Account, gain: float, loss: float) -> bool:
    """Whether fair share lets one account preempt another.

    Each preemption must bring the shares closer to what is due, so that none undoes another.
    """
    if mine is theirs or state.cooldowns.get((theirs.name, mine.name), 0) > state.now:
        return False
    better = competing_groups(mine, theirs) or mine.priority(state.now) < theirs.priority(state.now)
    return bool(better) and lead(mine, gain, theirs, loss, state.now) > CLEAR_LEAD


def _victim(state: State, job: Job, rank: float, gain: float, other: Job) -> Victim | None:
    """Return `other` as a victim, if RANK or user priority lets `job` preempt it."""
    matchmaker, claim = state.matchmaker, claim_of(other)
    assert other.run
    partition = state.machines[claim.machine].partitions[claim.partition]
    their_rank, costs = matchmaker.placer.machine_rank(other, partition), not other.run.stop
    test, theirs = (
        state.settings.sharing.preemption_requirements,
        matchmaker.accounts.named[claim.account],
    )
    by_rank = rank > their_rank
    if not by_rank:
        if rank < their_rank or test is None:
            return None
        if not outranks(state, autocluster_of(job).account, theirs, gain, claim.weight):
            return None
    ad = _PreemptionAd(state, autocluster_of(job).account, other)
    if not by_rank:
        verdict = evaluate(test, ad, job, now=state.now, rng=state.rng)
        if verdict is ERROR:
            matchmaker.expression_errors.note("PREEMPTION_REQUIREMENTS", test, job, claim.machine)
        if not is_true(verdict):
            return None
    order = state.settings.sharing.preemption_rank
    score = matchmaker.placer.score("PREEMPTION_RANK", order, ad, job, claim.machine)
    slot = partition.machine.slot(claim)
    if not (retirement := retirement_seconds(slot, other, state.now)):
        item = slot.lookup("maxjobretirementtime")
        if evaluate(item, slot, other, now=state.now) is ERROR:
            matchmaker.expression_errors.note("MaxJobRetirementTime", item, other, claim.machine)
    wait = other.run.since + min(FOREVER_SECONDS, retirement) - state.now
    return Victim(other, claim, by_rank, costs, score, max(wait, 0) * costs)


class _Search:
    """A search for the victims that let one job start in one partition."""

    def __init__(self, state: State, job: Job, partition: Partition) -> None:
        self._matchmaker, self._job, self._partition = state.matchmaker, job, partition
        reservations = state.matchmaker.reservations
        preemption = reservations.preemptions.get(partition)
        self.leaving = preemption.victims if preemption else {}
        self._preemptors = preemption.preemptors if preemption else []
        self._own = [
            r.claim for r in reservations.of(autocluster_of(job)) if reservations.is_for_large(r)
        ]

    def claim_without(self, victims: list[Victim]) -> Claim | None:
        """Return the job's claim once these victims have left, or None if it would not fit."""
        claims, owner = [victim.claim for victim in victims], self._job.cluster.owner
        gone = {**self.leaving, **{victim.job: victim.claim for victim in victims}}
        free = free_after(
            self._partition, gone.values(), (preemptor.claim for preemptor in self._preemptors)
        )
        memory = sum(
            h.claim.amounts["memory"] for h in self._preemptors if h.autocluster.owner == owner
        )
        memory -= sum(c.amounts["memory"] for j, c in gone.items() if j.cluster.owner == owner)
        fit, reason = self._matchmaker.placer.fit(self._job, free, memory)
        claim, account = fit.claim, autocluster_of(self._job).account
        short = self._matchmaker.limits.shortage(
            account, claim.limits, claim.weight, self._own, claims
        )
        return None if reason or short else claim

    def fewest(self, victims: list[Victim], need: Claim) -> list[Victim] | None:
        """Choose a small set of victims that is enough, or return None.

        Take the most useful ones until the job fits. Then replace the last with the smallest that
        will do, and drop any that is not needed.
        """
        free = self._partition.free.amounts
        short = {kind: n - free[kind] for kind, n in need.amounts.items() if n > free[kind]}

        def use(victim: Victim) -> float:
            return sum(min(victim.claim.amounts.get(kind, 0) / n, 1) for kind, n in short.items())

        victims = sorted(victims, key=lambda victim: victim.order(-use(victim)))
        if not self.claim_without(victims):
            return None
        count = next(n for n in range(len(victims) + 1) if self.claim_without(victims[:n]))
        chosen = victims[:count]
        if chosen:
            others = sorted(victims[count - 1 :], key=lambda v: v.order(v.claim.weight))
            chosen[-1] = next(one for one in others if self.claim_without([*chosen[:-1], one]))
        for one in sorted(chosen, key=lambda victim: (not victim.costs, victim.rank)):
            rest = [other for other in chosen if other is not one]
            if self.claim_without(rest):
                chosen = rest
        return chosen


def plan(state: State, job: Job, partition: Partition) -> Plan | None:
    """Plan a preemption that lets the job start in the partition, or return None."""
    matchmaker, account = state.matchmaker, autocluster_of(job).account
    if not partition.open or matchmaker.reservations.binding(job, partition, state.now):
        return None
    if not (need := matchmaker.placer.claim_when_empty(job, partition)):
        return None
    search, gain = _Search(state, job, partition), need.weight
    rank = matchmaker.placer.machine_rank(job, partition)
    staying = (other for other in partition.runs.values() if other not in search.leaving)
    victims = [one for other in staying if (one := _victim(state, job, rank, gain, other))]
    chosen = search.fewest(victims, need)
    if chosen is None or not (chosen or search.leaving):
        return None
    losses: dict[str, float] = defaultdict(float)
    for victim in chosen:
        losses[victim.claim.account] += 0 if victim.by_rank else victim.claim.weight
    for name, loss in losses.items():
        if loss and not outranks(state, account, matchmaker.accounts.named[name], gain, loss):
            return None
    if not (claim := search.claim_without(chosen)):
        return None
    return Plan(partition, claim, chosen, state.now + max((v.wait for v in chosen), default=0))


def carry_out(state: State, job: Job, plan: Plan) -> None:
    """Reserve the capacity for the job, and evict the victims unless one is still retiring."""
    autocluster = autocluster_of(job)
    reservations = state.matchmaker.reservations
    preemptor = Reservation(autocluster, plan.partition, plan.claim, state.now)
    preemption = reservations.begin_preemption(preemptor, [victim.job for victim in plan.victims])
    preemption.counts = len(preemption.preemptors), len(plan.partition.runs)
    reservations.trim(autocluster)
    if plan.due > state.now:
        preemption.due = min(preemption.due, plan.due)
        return
    for victim in plan.victims:
        if victim.costs:
            job_actions.stop(state, victim.job, _reason(state, job, victim), "killsig")
            if not victim.by_rank:
                _start_cooldown(state, (autocluster.account.name, victim.claim.account))


def _start_cooldown(state: State, pair: tuple[str, str]) -> None:
    cooldowns = state.cooldowns
    cooldowns.pop(pair, None)  # So that they stay in the order of their ends.
    cooldowns[pair] = state.now + COOLDOWN_SECONDS
    while cooldowns[oldest := next(iter(cooldowns))] <= state.now:
        del cooldowns[oldest]


def _reason(state: State, job: Job, victim: Victim) -> str:
    mine, theirs = (
        autocluster_of(job).account,
        state.matchmaker.accounts.named[victim.claim.account],
    )
    if victim.by_rank:
        why = f"which {victim.claim.machine} prefers (its RANK)"
    elif groups := competing_groups(mine, theirs):
        why = f"whose group {groups[0].name} had less of its quota than {groups[1].name}"
    else:
        first, second = mine.priority(state.now), theirs.priority(state.now)
        why = f"whose priority was better ({first:.6g} against {second:.6g})"
    return f"The job was preempted for a job of {mine.name}, {why}."
