"""Merges the jobs of many plain `queue` statements, as scripts write them, into one block.

With a block for each job, all that the jobs share, such as their environment, would be repeated.
"""

from kuntur.model.api import Block
from kuntur.submit.subjects.policy import CLUSTER_WIDE


def merge_job(merged: Block, job: Block) -> bool:
    """Add a block of one job to the block `merged`. Return False if their attributes do not fit."""
    shared, columns = merged["shared"], merged["columns"]
    if job["shared"].keys() != shared.keys() | columns.keys():
        return False
    if any(job["shared"].get(name) != shared.get(name) for name in CLUSTER_WIDE):
        return False
    for name, text in job["shared"].items():
        if shared.get(name, text) != text:
            columns[name] = [shared.pop(name)] * merged["count"]
        if name in columns:
            columns[name].append(text)
    merged["count"] += 1
    return True
