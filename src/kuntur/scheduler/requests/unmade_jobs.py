"""Hold, release, remove and edit for jobs that are not yet materialized.

Each is selected by its own attributes, like a job in the queue.
"""

from array import array
from collections.abc import Generator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

from kuntur.model import api
from kuntur.model.codes import Status
from kuntur.scheduler.actions import late_materialization
from kuntur.scheduler.actions.late_materialization import Pending
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.lifecycle import submission
from kuntur.scheduler.selection import Selector
from kuntur.scheduler.state.queue_use import UNMADE, attribute_size
from kuntur.scheduler.state.state import State


class Part(NamedTuple):
    """Selected procs of one chunk."""

    cluster: Cluster
    procs: Sequence[int]


def select(
    state: State, selector: Selector, factories: list[Cluster]
) -> Generator[None, None, list[Part]]:
    """Return the selected jobs that are not yet materialized, by chunk."""
    parts = []
    for cluster in factories:
        named = selector.procs_of(cluster, cluster.record.made, cluster.total)
        for _, chunk in groupby(named, lambda proc: proc // late_materialization.CHUNK):
            yield
            procs = array("I")
            jobs = late_materialization.previews(state, cluster, chunk)
            yield
            for job_range, accepted in selector.filter(jobs):
                procs.extend(job.proc for job in job_range if accepted)
                yield
            if procs:
                parts.append(Part(cluster, procs))
    return parts


def apply(state: State, part: Part, request: api.Act, reason: str, result: api.Acted) -> None:
    """Remove, hold or release those of the jobs that are still unmade, and count them."""
    cluster, action = part.cluster, request["action"]
    jobs = late_materialization.previews(state, *part)
    held = [job.proc for job in jobs if job.status == Status.HELD]
    idle = [job.proc for job in jobs if job.status != Status.HELD]
    result["matched"] += len(jobs)
    result["done"] += len(held if action == "release" else jobs)
    if action == "remove" and jobs:
        submission.remove_unmade(state, cluster, [job.proc for job in jobs], reason)
    elif action == "hold" and idle:
        subcode = request.get("subcode", 0)
        on_hold = cache(lambda one: one._replace(hold=reason, subcode=subcode))
        late_materialization.revise(state, cluster, idle, lambda _, one: on_hold(one))
    elif action == "release":
        result["refusal"] = result["refusal"] or ("is not held" if idle else None)
        if held:
            late_materialization.revise(state, cluster, held, lambda _, one: one.released(reason))


class Edit(NamedTuple):
    """A checked edit of some procs of one chunk, with the attributes to set in each."""

    part: Part
    attributes: list[api.Attributes]  # A single item stands for all procs.

    @classmethod
    def of(cls, jobs: list[Job], attributes: list[api.Attributes]) -> "Edit":
        if attributes.count(attributes[0]) == len(attributes):
            attributes = attributes[:1]
        return cls(Part(jobs[0].cluster, array("I", (job.proc for job in jobs))), attributes)

    def apply(self, state: State) -> int:
        """Store the edit, and return how many jobs it changed. Some may be gone since the check."""
        cluster, procs = self.part
        if not cluster.unmade:
            return 0
        edited = cache(lambda index, one: one.edited(self.attributes[index]))
        count = 0

        def change(index: int, one: Pending) -> Pending:
            nonlocal count
            count += not one.made
            return one if one.made else edited(index % len(self.attributes), one)

        late_materialization.revise(state, cluster, procs, change)
        sizes = (attribute_size(*pair) for one in self.attributes for pair in one.items())
        state.count_edit(cluster, UNMADE, sum(sizes))
        return count
