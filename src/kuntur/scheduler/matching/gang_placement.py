"""Finds a slot for every node of a parallel job, or none. `kuntur why` asks the same question."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from kuntur.model.codes import Status
from kuntur.model.parallel import MAX_NODES
from kuntur.model.records import Claim
from kuntur.scheduler.jobs.job import Job, autocluster_of
from kuntur.scheduler.jobs.parallel_nodes import Node, is_parallel, kinds_of
from kuntur.scheduler.machines.machine import Closed, Partition, Slot
from kuntur.scheduler.matching.autoclusters import Signature
from kuntur.scheduler.matching.fit import Fit, Reason
from kuntur.scheduler.matching.placement import Placer
from kuntur.scheduler.matching.reservations import claim_of, free_after

# A failed search of more tries than this is not repeated at once, so that it slows no other job.
CHEAP_TRIES = 100
TRIES_PER_SECOND = 1000


class NodePlacement(NamedTuple):
    """The partition and the claim that were found for one node."""

    node: Node
    partition: Partition
    claim: Claim


def gang_members(job: Job) -> list[Job]:
    """Return the jobs that must start together: the cluster's idle and held parallel jobs."""
    waiting = (one for one in job.cluster.jobs.values() if one.status in (Status.IDLE, Status.HELD))
    return list(filter(is_parallel, waiting))


def combined(claims: list[Claim]) -> Claim:
    total = Claim(claims[0].machine, {}, {}, {}, 0, claims[0].partition, 0, claims[0].account)
    for claim in claims:
        total.weight += claim.weight
        for kind, amount in claim.amounts.items():
            total.amounts[kind] = total.amounts.get(kind, 0) + amount
        for kind, ids in claim.devices.items():
            total.devices[kind] = [*total.devices.get(kind, ()), *ids]
        for name, weight in claim.limits.items():
            total.limits[name] = total.limits.get(name, 0) + weight
    return total


class GangPlacement:
    """One search for slots for all the nodes of a parallel job.

    Nodes that fit the fewest slots are placed first, and each kind is packed into few machines.
    """

    def __init__(self, placer: Placer, job: Job, account: str) -> None:
        self._placer, self._context = placer, placer.context
        self._job, self._account = job, account
        self.kinds = [kind for one in gang_members(job) for kind in kinds_of(one)]
        self.wanted = sum(count for _, count in self.kinds)
        self.placements: list[NodePlacement] = []
        self.shares: dict[Partition, Claim] = {}  # The sum of the nodes' claims on each.
        self.refusal: Reason | None = None  # Why the last slot that refused a node did so.
        self.tries = 0
        self._free: dict[Partition, Slot] = {}
        self._memory: Counter[str] = Counter()  # What the owner gains, by machine.
        self._obeys_reservations = False

    @property
    def total(self) -> Claim:
        return combined(list(self.shares.values()))

    def now(self) -> bool:
        """Place the nodes in capacity that is free now, and not reserved for another job."""
        self._obeys_reservations = True
        return self._search(one.free for one in self._context.free_slots.places if one.open)

    def once_empty(self, partitions: list[Partition]) -> bool:
        """Place the nodes in these partitions, as if their runs had ended."""
        for one in partitions:
            self._memory[one.machine.name] = -one.machine.memory_in_use[self._job.cluster.owner]
        return self._search(free_after(one, map(claim_of, one.runs.values())) for one in partitions)

    def at_best(self) -> bool:
        """Place the nodes as if nothing ran, every machine were open, and all owners were away."""
        partitions = self._context.summary.partitions
        return self._search(
            one.whole for one in partitions if Closed.SUBMIT not in one.machine.closed_reasons
        )

    def _search(self, slots: Iterable[Slot]) -> bool:
        # In backfill slots, some nodes could take the resources of the others.
        slots = (slot for slot in slots if not slot.partition.is_backfill)
        if self.wanted > MAX_NODES:
            return False
        self._free = {slot.partition: slot for slot in slots}
        alike: dict[Signature, list[Node]] = {}
        for node, count in self.kinds:
            alike.setdefault(self._context.classifier.classify(node)[0], []).extend([node] * count)
        choices = [(self._choices(nodes[0]), nodes) for nodes in alike.values()]
        for partitions, nodes in sorted(choices, key=lambda choice: len(choice[0])):
            for node in nodes:
                while partitions and not self._place_node(node, partitions[-1]):
                    partitions.pop()
        self.placements.sort(key=lambda placement: placement.node.proc)
        return 0 < len(self.placements) == self.wanted

    def _choices(self, node: Node) -> list[Partition]:
        """Return the partitions that fit, best last: by own reservation, rank and free cores."""
        autocluster = self._job.autocluster
        own = (
            {kept.partition for kept in self._context.reservations.of(autocluster)}
            if autocluster
            else set()
        )
        preference = {
            one: (one in own, fit.rank(), one.free.amounts["cpus"])
            for one in reversed(self._free)
            if (fit := self._fit(node, one))
        }
        return sorted(preference, key=preference.__getitem__)

    def _fit(self, node: Node, partition: Partition) -> Fit | None:
        self.tries += 1
        memory = self._memory[partition.machine.name]
        fit, reason = self._placer.fit(node, self._free[partition], memory)
        self.refusal = reason or self.refusal
        return None if reason else fit

    def _place_node(self, node: Node, partition: Partition) -> bool:
        if not (fit := self._fit(node, partition)):
            return False
        context, claim, before = self._context, fit.claim, self.shares.get(partition)
        claim.account = self._account
        share = combined([before, claim] if before else [claim])
        if self._obeys_reservations and context.reservations.refusal(
            self._job, partition, share, context.now
        ):
            return False
        self.shares[partition] = share
        self.placements.append(NodePlacement(node, partition, claim))
        self._memory[claim.machine] += claim.amounts["memory"]
        self._free[partition] = self._free[partition].minus(claim)
        return True


def is_ready(job: Job) -> bool:
    """Whether all the jobs that must start together are materialized and wait for a slot."""
    return not job.cluster.unmade and all(one.autocluster for one in gang_members(job))


def place(placer: Placer, job: Job) -> GangPlacement | None:
    """Find a free slot for every node of a parallel job, or return None."""
    context, autocluster = placer.context, autocluster_of(job)
    if context.now < autocluster.search_at:
        context.retry_at = min(context.retry_at, autocluster.search_at)
        return None
    if not context.free_slots.have_cores(autocluster.nodes * autocluster.cpus) or not is_ready(job):
        return None
    gang = GangPlacement(placer, job, autocluster.account.name)
    if gang.now():
        total = gang.total
        if not placer.shortage(autocluster, total.limits, total.weight):
            return gang
        placer.held_back[autocluster] = True
    if gang.tries > CHEAP_TRIES:
        autocluster.search_at = context.now + gang.tries / TRIES_PER_SECOND
        context.retry_at = min(context.retry_at, autocluster.search_at)
    return None
