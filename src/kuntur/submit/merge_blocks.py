"""Joins the jobs of many bare `queue` statements, as a script writes them, into one block.

A block each would repeat all that the jobs share, such as their environment, for every job.
"""

from kuntur.model.api import Block
from kuntur.submit.subjects.policy import CLUSTER_WIDE


def absorb(run: Block, job: Block) -> bool:
    """Add a block of one job to a run of such blocks, unless it has other attributes."""
    shared, columns = run["shared"], run["columns"]
    if job["shared"].keys() != shared.keys() | columns.keys():
        return False
    if any(job["shared"].get(name) != shared.get(name) for name in CLUSTER_WIDE):
        return False
    for name, text in job["shared"].items():
        if shared.get(name, text) != text:
            columns[name] = [shared.pop(name)] * run["count"]
        if name in columns:
            columns[name].append(text)
    run["count"] += 1
    return True
