"""How condor_q shows DAGs: as one batch each, or with -dag as a tree."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kuntur.cli.render.sources import Jobs
from kuntur.cli.render.tables import Column, lay_out, rendered
from kuntur.client.pool import Pool
from kuntur.model import api

OWNER = 1  # The place of the column in which the tree is drawn.
OWNER_OR_NODE = Column(
    "OWNER/NODENAME",
    ("ClusterId", "DAGManJobId", "DAGNodeName ?: Owner"),
    "{} {} {}".format,
    width=17,
)


def node_counts(pool: Pool, groups: list[api.Group]) -> dict[int, tuple[int, int]]:
    """Return the done and total node counts of each cluster that is a DAG's own job."""
    ids = [str(group["cluster"]) for group in groups if group["batch_id"] and group["total"] == 1]
    select = api.Selection(ids=ids, constraint="isInteger(DAG_NodesTotal)")
    columns = ["ClusterId", "DAG_NodesDone", "DAG_NodesTotal"]
    return {
        cluster: (done if isinstance(done, int) else 0, total)
        for cluster, done, total in (Jobs(pool, "queue", select).rows(columns) if ids else ())
        if isinstance(cluster, int) and isinstance(total, int)
    }


def tree_lines(columns: Sequence[Column], jobs: Jobs) -> Iterator[str]:
    """Lay out each DAG's job with its nodes below it.

    A DAG's job is older than its nodes, so it comes first in `jobs`.
    """
    columns = [*columns[:OWNER], OWNER_OR_NODE, *columns[OWNER + 1 :]]
    depths: dict[str, int] = {}
    below: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
    for row in map(list, rendered(columns, jobs)):
        cluster, dag, name = row[OWNER].split(" ", 2)
        above = dag if dag in depths and dag != cluster else ""
        depth = depths.setdefault(cluster, depths[above] + 1 if above else 0)
        row[OWNER] = f"{' ' * (2 * depth - 1)}|-{name}" if depth else name
        below[above].append((cluster, row))
    rows, todo = [], below[""][::-1]
    while todo:
        cluster, row = todo.pop()
        rows.append(row)
        todo += below.pop(cluster, [])[::-1]
    return lay_out(columns, rows)
