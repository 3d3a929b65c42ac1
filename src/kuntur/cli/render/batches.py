"""The table of condor_q that has a row for each batch: a batch name, or else a cluster."""

from collections import Counter
from collections.abc import Iterator

from kuntur.cli.render.tables import Column, date, lay_out
from kuntur.model.api import Group

HOLD = -3  # The place of the column that is left out when no job is held.


def count_states(groups: list[Group]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for group in groups:
        counts.update(group["counts"])
    return counts


def batch_lines(groups: list[Group], dags: dict[int, tuple[int, int]]) -> Iterator[str]:
    """Lay out the table. `dags` maps the cluster of each DAG to its done and total node counts."""
    batches: dict[tuple[str, str | int], list[Group]] = {}
    for group in sorted(groups, key=lambda group: (group["cluster"], group["first_proc"])):
        key = (group["owner"], group["batch_name"] or group["cluster"])
        batches.setdefault(key, []).append(group)
    columns = [
        Column("OWNER"),
        Column("BATCH_NAME", width=0 if groups else 12),
        Column("   SUBMITTED", right=True),
        *(Column(name.rjust(6), right=True) for name in ("DONE", "RUN ", "IDLE", "HOLD", "TOTAL")),
        Column("JOB_IDS"),
    ]
    rows = [_row(batch, dags) for _, batch in sorted(batches.items(), key=lambda item: item[0][0])]
    if groups and not count_states(groups)["held"]:
        del columns[HOLD]
        for row in rows:
            del row[HOLD]
    return lay_out(columns, rows)


def _row(batch: list[Group], dags: dict[int, tuple[int, int]]) -> list[str]:
    """Return the cells of one batch's row in condor_q."""
    first = batch[0]
    jobs = [group for group in batch if group["cluster"] not in dags or "held" in group["counts"]]
    counts = count_states(jobs)
    clusters = {group["cluster"]: (group["done"], group["total"]) for group in batch}
    sizes = [dags[id] for id in clusters if id in dags] or clusters.values()
    numbers = (
        sum(done for done, _ in sizes),
        counts["running"] + counts["suspended"],
        counts["idle"],
        counts["held"],
        sum(total for _, total in sizes),
    )
    name = first["batch_name"] or f"ID: {first['cluster']}"
    figures = [str(n or "_") for n in numbers]
    return [first["owner"], name, date(first["submitted"]), *figures, _id_range(jobs or batch)]


def _id_range(batch: list[Group]) -> str:
    cluster, proc = batch[0]["cluster"], batch[0]["first_proc"]
    last_cluster, last_proc = max((group["cluster"], group["last_proc"]) for group in batch)
    if last_cluster != cluster:
        return f"{cluster}.{proc} ... {last_cluster}.{last_proc}"
    return f"{cluster}.{proc}" if last_proc == proc else f"{cluster}.{proc}-{last_proc}"
