"""The nodes of a parallel job. To machines, accounts and limits, each is a job with a run.

The job's own run holds no slot. It stores its nodes' runs, and ends when the last of them has.
"""

from typing import Any

from kuntur.classad import quote
from kuntur.model.api import Attributes
from kuntur.model.codes import Status, Universe
from kuntur.model.parallel import for_node
from kuntur.model.records import Run
from kuntur.model.runs import Usage
from kuntur.scheduler.jobs import Job, whole_number
from kuntur.scheduler.machines import slot_name

READ = frozenset({"jobuniverse", "wantparallelscheduling", "maxhosts"})


class Node(Job, eq=False, gc=False):
    """Its `proc` is that of the `queue` statement which describes it."""

    job: Any = None
    number: int = 0
    usage: Usage | None = None

    def __repr__(self) -> str:
        return repr(self.job)

    @property
    def whole(self) -> Job:
        return self.job  # type: ignore[no-any-return]

    def texts(self) -> Attributes:
        assert self.run
        number = str(self.number)
        texts = for_node(super().texts(), self.number)
        host = quote(slot_name(self.run.claim))
        own = {"ProcId": str(self.job.proc), "RemoteHost": host, "Node": number}
        return texts | own | {"KunturNode": number}  # No user can set that one.


def node_of(job: Job, proc: int, number: int = 0, run: Run | None = None) -> Node:
    """It shares the job's own attributes, so that an edit reaches every node."""
    template, status = job.cluster.template(proc), Status.RUNNING if run else job.status
    node = Node(job.cluster, template, proc, int(status), job.own, run, job=job, number=number)
    node.cells = job.cells
    return node


def is_parallel(job: Job) -> bool:
    parallel = job.lookup("jobuniverse") == Universe.PARALLEL
    return parallel or job.lookup("wantparallelscheduling") is True


def kinds_of(job: Job) -> list[tuple[Node, int]]:
    """A node for each of the job's descriptions, and how many of it there are to be."""
    cluster = job.cluster
    procs = range(cluster.described) if cluster.described > cluster.total else [job.proc]
    nodes = (node_of(job, proc) for proc in procs)
    return [(node, max(whole_number(node, "maxhosts") or 1, 1)) for node in nodes]


def node_runs(run: Run) -> tuple[int, ...]:
    """Node 0 comes first, so that of two outputs with one name, its own has that name."""
    return tuple(one.id for one in run.gang.runs) if run.gang else ()
