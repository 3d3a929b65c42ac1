"""The scheduler's in-memory state. All changes go through it, so that each is committed."""

import heapq
from collections import Counter, deque
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from random import Random
from sys import intern
from typing import Any, NamedTuple

from msgspec import structs

from kuntur.classad import evaluate, is_true
from kuntur.classad.lookup import number
from kuntur.model.api import Attributes
from kuntur.model.codes import Hold, Status
from kuntur.model.records import (
    Changes,
    ClusterRecord,
    Counters,
    Description,
    JobRecord,
    Publishing,
    Run,
    Snapshot,
)
from kuntur.model.runs import ForgetRun, Order
from kuntur.scheduler.fairshare.charges import Charges
from kuntur.scheduler.jobs.job import Cluster, Job, own_item
from kuntur.scheduler.jobs.parallel_nodes import Node, node_of
from kuntur.scheduler.jobs.ranges import RangeProxy, pack, records, restore
from kuntur.scheduler.kv_table import KeyValueTable
from kuntur.scheduler.machines.machine import Closed, Machine
from kuntur.scheduler.matching.autoclusters import Autocluster
from kuntur.scheduler.matching.local_jobs import LocalJobs
from kuntur.scheduler.matching.matchmaker import Matchmaker
from kuntur.scheduler.settings import Settings
from kuntur.scheduler.state.fleet import Fleet
from kuntur.scheduler.state.outbox import Outbox
from kuntur.scheduler.state.queue_use import QueueUse, edited_size, growth

SPARE_TIMERS = 256


class PrefetchMatch(NamedTuple):
    """A match that is briefly reused to prefetch more jobs of its autocluster to its slot."""

    autocluster: Autocluster
    sort_key: int  # Of the job that was matched.
    since: float


class State:
    """The queue, the machines, and the changes and orders that wait for the next commit."""

    def __init__(self, settings: Settings, snapshot: Snapshot, now: float, seed: int) -> None:
        self.settings = settings
        self.now = now
        self.rng = Random(seed)
        self.counters = snapshot.counters
        self.kv_table = KeyValueTable(snapshot.entries)
        self.clusters: dict[int, Cluster] = {}
        self.machines: dict[str, Machine] = {}
        self.fleet = Fleet()
        self.queue_use = QueueUse()
        self.runs: dict[int, Job] = {}
        self.publishing: dict[int, Job] = {}  # By the id of the courier's task.
        self.matchmaker = Matchmaker(settings, self.clusters, self.kv_table, self.rng, now)
        self.cooldowns: dict[tuple[str, str], float] = {}  # Until when, by who preempted whom.
        self.budget_free_at = now  # When the search among running jobs has made up for its work.
        self.local = LocalJobs(self.machines)
        self.outbox = Outbox(self.counters, snapshot.tasks)
        self.timers: list[
            tuple[float, int, int, int]
        ] = []  # When, a cluster, and from proc to proc.
        self._most_timers = SPARE_TIMERS
        self.next_lease_check = now
        self.orders: list[tuple[str, Order]] = []
        self.prefetch_wanted: dict[tuple[str, str], int] = {}  # In this step, by machine and owner.
        # By machine, partition and slot.
        self.prefetch_matches: dict[tuple[str, int, int], PrefetchMatch] = {}
        self.to_review: list[Job] = []
        self.to_fill: dict[Cluster, None] = {}  # Clusters that may materialize jobs, or be empty.
        self.isolated: set[int] = set()  # Clusters that may have isolated jobs; see `isolation`.
        self.to_isolate: dict[tuple[int, int], str] = {}  # Jobs not yet made, with the reason.
        self.faulty_clusters: set[int] = set()  # They materialize nothing.
        # Submit hosts that have left, by `Peer.point`: the name, and what has become of each.
        self.absent_hosts: dict[str, tuple[str, str]] = {}
        self.charges = Charges()  # Those that are not committed yet.
        self._saved_counters: Counters = structs.replace(self.counters)
        self._new: list[Description] = []
        self._changed_jobs: dict[Job, None] = {}
        self._changed_clusters: dict[Cluster, None] = {}
        self._restore(snapshot)

    def __del__(self) -> None:
        """Break the cycles between clusters and jobs, which the garbage collector cannot see."""
        for cluster in self.clusters.values():
            cluster.jobs.clear()

    def _restore(self, snapshot: Snapshot) -> None:
        for record, description in snapshot.clusters:
            self._restore_cluster(record, description)
        gone: dict[int, set[int]] = {id: set() for id, c in self.clusters.items() if c.record.early}
        for cluster_id, procs in snapshot.finished:
            jobs = self.clusters[cluster_id].jobs
            if cluster_id in gone:
                gone[cluster_id].update(procs := list(procs))
            for proc in procs:
                jobs.pop(proc, None)
        for row in snapshot.jobs:
            self._restore_row(row, gone)
        for cluster in self.clusters.values():
            cluster.counts = Counter([job.status for job in cluster.jobs.values()])
            self.queue_use.add(cluster)
            self.to_review += cluster.jobs.values()
            self.to_fill[cluster] = None

    def _restore_cluster(self, record: ClusterRecord, description: Description) -> None:
        cluster = self.clusters[record.id] = Cluster(record, description)
        deque(cluster.make(range(record.made)), maxlen=0)

    def _restore_row(self, row: JobRecord, gone: Mapping[int, Container[int]]) -> None:
        if row.own.get("holdreasoncode") == Hold.INTERNAL_ERROR:
            self.isolated.add(row.cluster)
        if row.cluster in gone:  # A job that was materialized early is known by its row.
            cluster = self.clusters[row.cluster]
            for proc in range(max(row.proc, cluster.record.made), row.proc + row.count):
                if proc not in gone[row.cluster]:
                    deque(cluster.make(range(proc, proc + 1)), maxlen=0)
        if row.count > 1:
            restore(self.clusters[row.cluster], row)
            return
        if not (job := self.find(row.cluster, row.proc)):
            return  # The store is damaged: history has the job too, or its cluster lacks it.
        job.status = row.status
        if row.run:
            job.own, job.cells = row.own, ()
            self.attach(job, row.run, restored=True)
        else:
            pack(job, row.own)

    def find(self, cluster_id: int, proc: int) -> Job | None:
        cluster = self.clusters.get(cluster_id)
        return cluster.jobs.get(proc) if cluster else None

    def holds(self, job: Job, key: str) -> bool:
        """Whether an attribute of the job is true."""
        return is_true(evaluate(job.lookup(key), job, now=self.now, rng=self.rng))

    def add_cluster(self, cluster: Cluster, description: Description) -> None:
        self.clusters[cluster.id] = cluster
        self.queue_use.add(cluster)
        self._new.append(description)
        self.save_cluster(cluster)

    def save_cluster(self, cluster: Cluster) -> None:
        self._changed_clusters[cluster] = None
        self.to_fill[cluster] = None

    def drop_cluster(self, cluster: Cluster) -> None:
        del self.clusters[cluster.id]
        self.queue_use.remove(cluster)
        self._changed_clusters[cluster] = None

    def save(self, job: Job) -> None:
        self._changed_jobs[job.whole] = None

    def set(self, job: Job, /, **attributes: Any) -> None:
        """Change a job's attributes. None deletes one."""
        own = job.own if type(job.own) is dict else job.unshare()
        spellings = job.cluster.record.spellings
        for name, item in attributes.items():
            key = intern(name.lower())
            if item is None and key not in job.template.spellings:
                own.pop(key, None)
                continue
            own[key] = item
            if key not in spellings:
                spellings[key] = name
                self._changed_clusters[job.cluster] = None
        self._changed_jobs[job] = None

    def add(self, job: Job, /, **amounts: float) -> None:
        self.set(job, **{name: (number(job, name.lower()) or 0) + n for name, n in amounts.items()})

    def edit(self, job: Job, attributes: Attributes) -> None:
        self.matchmaker.discard(job)
        items = {name: own_item(text) for name, text in attributes.items()}
        for key, item in {name.lower(): item for name, item in items.items()}.items():
            self.count_edit(job.cluster, key, growth(job.members, key, item))
        self.set(job, **items)
        self.to_review.append(job)

    def count_edit(self, cluster: Cluster, key: str, size: int) -> None:
        """Count the bytes by which a cluster's jobs have grown or shrunk, for MAX_QUEUE_MB_*."""
        if size:
            self.queue_use.count_edit(cluster, key, size)
            self._changed_clusters[cluster] = None

    def set_status(self, job: Job, status: Status) -> None:
        self.matchmaker.discard(job)
        job.cluster.counts[job.status] -= len(job.members)
        job.cluster.counts[status.value] += len(job.members)
        self.set(job, LastJobStatus=job.status, EnteredCurrentStatus=int(self.now))
        job.status = status.value
        self.to_review.append(job)
        self.to_fill[job.cluster] = None

    def drop(self, job: Job) -> None:
        """Move a job from the queue to history."""
        queued = job.cluster.jobs
        for one in job.members:
            del queued[one.proc]
        if edited := job.cluster.record.edited:
            for key in edited.keys() & (job.own or {}).keys():
                self.count_edit(job.cluster, key, -edited_size(job.members, key))
        self.queue_use.count(job.cluster.owner, -len(job.members))
        job.cluster.counts[job.status] -= len(job.members)
        self.to_fill[job.cluster] = None
        self.save(job)

    @contextmanager
    def for_range(self, job_range: list[Job]) -> Iterator[Job]:
        """Yield a proxy for a range of jobs, and then copy its changes to each of them."""
        if len(job_range) == 1:
            yield job_range[0]
            return
        proxy, mark = RangeProxy.of(job_range), len(self.to_review)
        yield proxy
        proxy.copy_to_jobs()
        if proxy in self._changed_jobs:
            del self._changed_jobs[proxy]
            self._changed_jobs.update(dict.fromkeys(job_range))
        if proxy in (added := self.to_review[mark:]):
            self.to_review[mark:] = [job for job in added if job is not proxy]
            self.to_review += job_range if proxy.in_queue else ()

    @contextmanager
    def withheld(self, jobs: list[Job]) -> Iterator[None]:
        """Stop matching some jobs, such as those of a large removal that takes several steps."""
        self.matchmaker.discard_all(jobs)
        try:
            yield
        except BaseException:
            for cluster in self.clusters.values():
                self.to_review += cluster.jobs.values()
            raise

    @contextmanager
    def factories_paused(self, factories: list[Cluster]) -> Iterator[None]:
        """Pause the late materialization of some clusters."""
        for cluster in factories:
            cluster.pauses += 1
        try:
            yield
        finally:
            for cluster in factories:
                cluster.pauses -= 1
                self.to_fill[cluster] = None

    def close_factories(self, factories: list[Cluster]) -> int:
        """End the late materialization of some clusters. Return how many jobs that removes."""
        count = sum(cluster.unmade for cluster in factories)
        for cluster in factories:
            cluster.record.closed = True
            self.save_cluster(cluster)
        return count

    def priorities_changed(self) -> None:
        """Reconsider every waiting job after an administrator has changed an account."""
        self.cooldowns.clear()
        self.matchmaker.try_all_again()

    def attach(self, job: Job, run: Run, *, restored: bool = False) -> None:
        """Give a job its run, and claim the slot unless the run is prefetched or has ended."""
        job.run = run
        self.runs[run.id] = job
        if isinstance(run.result, Publishing):
            self.publishing[run.result.task] = job
        if gang := run.gang:
            for n, (part, proc) in enumerate(zip(gang.runs, gang.procs, strict=True)):
                if n not in gang.ended:
                    self.attach(node_of(job, proc, n, part), part, restored=restored)
        elif run.is_prefetched and run.result is None:
            self.machine(run.claim.machine).enqueue(run.id, job, run.claim)
        elif run.result is None:
            machine = self.machine(run.claim.machine)
            machine.take(run.id, job, run.claim)
            if not run.claim.universe:
                self.matchmaker.take(job, run.claim, machine, restored=restored)

    def nodes(self, run: Run) -> list[Node]:
        """Return the nodes of a parallel job's run that have not ended."""
        found = map(self.runs.get, (part.id for part in run.gang.runs)) if run.gang else ()
        return [node for node in found if isinstance(node, Node)]

    def drop_node(self, node: Node) -> None:
        assert node.run
        self.free_claim(node, node.run)
        self.order(node.run, ForgetRun(node.run.id))
        del self.runs[node.run.id]
        self.save(node)

    def free_claim(self, job: Job, run: Run) -> None:
        """Free the slot of a run, or the slots of a parallel job's nodes."""
        if run.gang:
            for node in self.nodes(run):
                self.drop_node(node)
            return
        machine = self.machines[run.claim.machine]
        if run.is_prefetched:
            machine.dequeue(run.id, run.claim)
            return
        machine.give_back(run.id, run.claim)
        if not run.claim.universe:
            self.matchmaker.give_back(job, run.claim, machine)

    def detach(self, job: Job, run: Run) -> None:
        """Take a run from its job, and have the job reviewed."""
        job.run = None
        del self.runs[run.id]
        if isinstance(run.result, Publishing):
            self.publishing.pop(run.result.task, None)
        self.save(job)
        self.to_review.append(job)

    def machine(self, name: str) -> Machine:
        if name not in self.machines:
            self.machines[name] = Machine(name, self.now, self.settings.sharing.slot_constraint)
        return self.machines[name]

    def close_machine(
        self, machine: Machine, kind: Closed, why: str, ad_overrides: Attributes | None = None
    ) -> None:
        """Give a machine no more jobs. In messages, `why` follows the machine's name."""
        machine.close(kind, why, ad_overrides)
        self.matchmaker.machine_changed(machine)

    def reopen_machine(self, machine: Machine, kind: Closed) -> None:
        if kind in machine.closed_reasons:
            machine.reopen(kind)
            self.matchmaker.machine_changed(machine)

    def order_machine(self, name: str, order: Order) -> None:
        """Send a machine an order after the next commit."""
        self.orders.append((name, order))

    def order(self, run: Run, order: Order) -> None:
        """Send an order to a run's machine, or to each node of a parallel job's run."""
        if not run.gang:
            self.order_machine(run.claim.machine, order)
            return
        for node in self.nodes(run):
            assert node.run
            node.run.paused = run.paused
            node.run.stop = run.stop and structs.replace(run.stop, events=[])
            self.order(node.run, structs.replace(order, run=node.run.id))

    def wake(self, job: Job, at: float) -> None:
        """Review the job again at `at`, or sooner if that is already arranged."""
        if job.wake_at is None or at < job.wake_at:
            if len(self.timers) > self._most_timers:
                self._drop_spent_timers()
            job.wake_at = at
            heapq.heappush(self.timers, (at, job.cluster.id, job.proc, job.members[-1].proc))

    def _drop_spent_timers(self) -> None:
        """Drop obsolete timers. A timer can outlive its job by the job's whole time limit."""
        self.timers[:] = [
            (at, cluster, first, last)
            for at, cluster, first, last in self.timers
            if any(
                (job := self.find(cluster, proc)) and job.wake_at == at
                for proc in range(first, last + 1)
            )
        ]
        heapq.heapify(self.timers)
        self._most_timers = 2 * len(self.timers) + SPARE_TIMERS

    @property
    def has_changes(self) -> bool:
        """Whether anything waits for the next commit."""
        changed = self._changed_jobs or self._changed_clusters or self.orders
        return bool(changed or self.kv_table.has_changes or self.counters != self._saved_counters)

    def take_changes(self) -> Changes:
        """Return all that has changed since the last call, for the store to commit."""
        changes = Changes(descriptions=self._new)
        queued, finished = [], []
        for job in self._changed_jobs:
            if job.cluster.jobs.get(job.proc) is not job:
                finished.append(job)
                continue
            queued.append(job)
            if job.run is None and type(job.own) is dict:
                pack(job, job.own)
        changes.jobs, changes.finished_jobs = list(records(queued)), list(records(finished))
        for cluster in self._changed_clusters:
            live = cluster.id in self.clusters
            (changes.clusters if live else changes.finished_clusters).append(cluster.record)
        changes.tasks, changes.finished_tasks = self.outbox.take_changes()
        self.matchmaker.accounts.save()
        changes.entries = self.kv_table.take_changes()
        if self.charges:
            changes.charges, self.charges = self.charges, Charges()
        if self.counters != self._saved_counters:
            changes.counters = self._saved_counters = structs.replace(self.counters)
        self._new, self._changed_jobs, self._changed_clusters = [], {}, {}
        return changes
