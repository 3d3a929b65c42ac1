"""Which running jobs a waiting one may displace, and the fewest that make room for it."""

from collections import defaultdict
from typing import NamedTuple

from kuntur.classad import ERROR, Expr, Value, evaluate, is_true
from kuntur.model.records import Claim
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.fairshare.accounts import Account, lead, parting
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.machines.slots import Partition, retirement_seconds
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.reservations import CLEAR_LEAD, Reservation, claim_of, room_after
from kuntur.scheduler.state.state import State

TRUCE_SECONDS = 3600  # For so long, a user does not preempt one who has preempted them.
FOREVER_SECONDS = 1e9


class Victim(NamedTuple):
    job: Job
    claim: Claim
    by_rank: bool
    costs: bool  # It is not leaving anyway.
    rank: float  # PREEMPTION_RANK
    wait: float  # The seconds that are left of its retirement.

    def order(self, size: float) -> tuple[float, ...]:
        return self.costs, self.wait > 0, size, self.wait, -self.rank


class Plan(NamedTuple):
    partition: Partition
    claim: Claim
    victims: list[Victim]
    due: float  # When the last of them has had its retirement.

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


class _Contest:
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
    """Whether fair share speaks for a preemption. Each one brings shares closer to what is due,
    so that none undoes another."""
    if mine is theirs or state.truces.get((theirs.name, mine.name), 0) > state.now:
        return False
    better = parting(mine, theirs) or mine.priority(state.now) < theirs.priority(state.now)
    return bool(better) and lead(mine, gain, theirs, loss, state.now) > CLEAR_LEAD


def _victim(state: State, job: Job, rank: float, gain: float, other: Job) -> Victim | None:
    pool, claim = state.matchmaker, claim_of(other)
    assert other.run
    partition = state.machines[claim.machine].partitions[claim.partition]
    their_rank, costs = pool.placer.machine_rank(other, partition), not other.run.stop
    test, theirs = state.site.sharing.preemption_requirements, pool.accounts.named[claim.account]
    by_rank = rank > their_rank
    if not by_rank:
        if rank < their_rank or test is None:
            return None
        if not outranks(state, job.place.account, theirs, gain, claim.weight):
            return None
    contest = _Contest(state, job.place.account, other)
    if not by_rank:
        verdict = evaluate(test, contest, job, now=state.now, rng=state.rng)
        if verdict is ERROR:
            pool.complaints.note("PREEMPTION_REQUIREMENTS", test, job, claim.machine)
        if not is_true(verdict):
            return None
    order = state.site.sharing.preemption_rank
    score = pool.placer.score("PREEMPTION_RANK", order, contest, job, claim.machine)
    slot = partition.machine.slot(claim)
    if not (retirement := retirement_seconds(slot, other, state.now)):
        item = slot.lookup("maxjobretirementtime")
        if evaluate(item, slot, other, now=state.now) is ERROR:
            pool.complaints.note("MaxJobRetirementTime", item, other, claim.machine)
    wait = other.run.since + min(FOREVER_SECONDS, retirement) - state.now
    return Victim(other, claim, by_rank, costs, score, max(wait, 0) * costs)


class _Search:
    """The ways for one job to get into one partition."""

    def __init__(self, state: State, job: Job, partition: Partition) -> None:
        self._pool, self._job, self._partition = state.matchmaker, job, partition
        reservations = state.matchmaker.reservations
        handover = reservations.handovers.get(partition)
        self.leaving = handover.victims if handover else {}
        self._heirs = handover.heirs if handover else []
        self._own = [r.claim for r in job.place.reservations if reservations.is_for_large(r)]

    def claim_without(self, victims: list[Victim]) -> Claim | None:
        claims, owner = [victim.claim for victim in victims], self._job.cluster.owner
        gone = {**self.leaving, **{victim.job: victim.claim for victim in victims}}
        room = room_after(self._partition, gone.values(), (heir.claim for heir in self._heirs))
        memory = sum(h.claim.amounts["memory"] for h in self._heirs if h.group.owner == owner)
        memory -= sum(c.amounts["memory"] for j, c in gone.items() if j.cluster.owner == owner)
        fit, reason = self._pool.placer.fit(self._job, room, memory)
        claim, account = fit.claim, self._job.place.account
        short = self._pool.allowances.shortage(
            account, claim.limits, claim.weight, self._own, claims
        )
        return None if reason or short else claim

    def fewest(self, victims: list[Victim], need: Claim) -> list[Victim] | None:
        """The most useful until they are enough; then the least that can stand in for the last."""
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
    pool, account = state.matchmaker, job.place.account
    if not partition.open or pool.reservations.binding(job, partition, state.now):
        return None
    if not (need := pool.placer.claim_when_empty(job, partition)):
        return None
    search, gain = _Search(state, job, partition), need.weight
    rank = pool.placer.machine_rank(job, partition)
    staying = (other for other in partition.runs.values() if other not in search.leaving)
    victims = [one for other in staying if (one := _victim(state, job, rank, gain, other))]
    chosen = search.fewest(victims, need)
    if chosen is None or not (chosen or search.leaving):
        return None
    losses: dict[str, float] = defaultdict(float)
    for victim in chosen:
        losses[victim.claim.account] += 0 if victim.by_rank else victim.claim.weight
    for name, loss in losses.items():
        if loss and not outranks(state, account, pool.accounts.named[name], gain, loss):
            return None
    if not (claim := search.claim_without(chosen)):
        return None
    return Plan(partition, claim, chosen, state.now + max((v.wait for v in chosen), default=0))


def carry_out(state: State, job: Job, plan: Plan) -> None:
    group: Autocluster = job.place
    reservations = state.matchmaker.reservations
    heir = Reservation(group, plan.partition, plan.claim, state.now)
    handover = reservations.hand_over(heir, [victim.job for victim in plan.victims])
    handover.makeup = len(handover.heirs), len(plan.partition.runs)
    reservations.trim(group)
    if plan.due > state.now:
        handover.due = min(handover.due, plan.due)
        return
    for victim in plan.victims:
        if victim.costs:
            job_actions.stop(state, victim.job, _reason(state, job, victim), "killsig")
            if not victim.by_rank:
                _call_truce(state, (group.account.name, victim.claim.account))


def _call_truce(state: State, parties: tuple[str, str]) -> None:
    truces = state.truces
    truces.pop(parties, None)  # So that they stay in the order of their ends.
    truces[parties] = state.now + TRUCE_SECONDS
    while truces[oldest := next(iter(truces))] <= state.now:
        del truces[oldest]


def _reason(state: State, job: Job, victim: Victim) -> str:
    mine, theirs = job.place.account, state.matchmaker.accounts.named[victim.claim.account]
    if victim.by_rank:
        why = f"which {victim.claim.machine} prefers (its RANK)"
    elif groups := parting(mine, theirs):
        why = f"whose group {groups[0].name} had less of its quota than {groups[1].name}"
    else:
        first, second = mine.priority(state.now), theirs.priority(state.now)
        why = f"whose priority was better ({first:.6g} against {second:.6g})"
    return f"The job was preempted for a job of {mine.name}, {why}."
