"""Counts the jobs of a batch by state."""

from collections import Counter
from collections.abc import Iterable
from typing import cast

from kuntur.client.pool import Pool
from kuntur.model import api
from kuntur.model.batches import Tallies, Tally

ENDED = ("succeeded", "failed", "removed")


def tallies(pool: Pool, select: api.Selection) -> list[Tally]:
    """Ask the pool for the job counts of each selected cluster."""
    return cast(Tallies, pool.call("tallies", select))["clusters"]


def ended(counts: Counter[str]) -> int:
    return sum(counts[state] for state in ENDED)


def add_up(clusters: Iterable[Tally]) -> Counter[str]:
    """Sum the counts of several clusters.

    A DAG is counted by its nodes, and nodes that are not in the queue yet count as waiting.
    """
    counts: Counter[str] = Counter()
    clusters = list(clusters)
    dags = {tally["cluster"] for tally in clusters if "nodes" in tally}
    unended = 0
    for tally in clusters:
        if "nodes" in tally and tally.get("dag") not in dags:
            nodes, own = tally["nodes"], Counter(tally["counts"])
            counts.update(succeeded=nodes["succeeded"], failed=nodes["failed"], held=own["held"])
            rest = nodes["total"] - nodes["succeeded"] - nodes["failed"]
            counts["removed"] += rest if ended(own) else 0
            unended += 0 if ended(own) else max(rest, 1)
        elif tally.get("dag") in dags:
            active = {state: n for state, n in tally["counts"].items() if state not in ENDED}
            counts.update({} if "nodes" in tally else active)
            unended -= bool(active) and "nodes" not in tally
        else:
            counts.update(tally["counts"])
    return counts + Counter(waiting=max(unended, 0))
