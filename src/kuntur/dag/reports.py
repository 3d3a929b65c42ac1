"""Formats the reports that a DAG writes for people and their tools."""

import json
import time
from collections.abc import Iterator

from kuntur import __version__
from kuntur.classad import quote
from kuntur.dag.graph import Dag, Node
from kuntur.dag.journal import Start
from kuntur.dag.progress import Phase
from kuntur.dag.workflow import Workflow

COUNTS = {
    "Done": Phase.DONE,
    "Pre": Phase.PRE,
    "Queued": Phase.QUEUED,
    "Post": Phase.POST,
    "Ready": Phase.READY,
    "Unready": Phase.WAITING,
    "Futile": Phase.FUTILE,
    "Failed": Phase.FAILED,
}
PHASE_NAMES = ("NOT_READY", "READY", "PRERUN", "SUBMITTED", "POSTRUN", "DONE", "ERROR", "FUTILE")
COLOURS = {Phase.DONE: "palegreen", Phase.FAILED: "salmon", Phase.FUTILE: "lightgrey"}
MAX_ARROWS_PER_LINK = 100  # Above this, the parents' arrows meet in a point.


def attributes(flow: Workflow) -> dict[str, str]:
    """Return the progress attributes for the ad of the DAG's own job."""
    values = {
        f"DAG_Nodes{name}{'run' if name in ('Pre', 'Post') else ''}": flow.counts[phase]
        for name, phase in COUNTS.items()
    }
    values |= {f"DAG_Jobs{state.title()}": flow.jobs.counts[state] for state in flow.jobs.STATES}
    values |= {"DAG_NodesTotal": len(flow.progress), "DAG_Status": flow.status.value}
    return {name: str(value) for name, value in values.items()}


def table(flow: Workflow) -> list[str]:
    """Format the table of node counts for .dagman.out.

    Futile nodes count as unready, because pycondor's monitor accepts only seven counts.
    """
    count = {name: flow.counts[phase] for name, phase in COUNTS.items()}
    count["Unready"] += count.pop("Futile")
    return [
        f"Of {len(flow.progress)} nodes total:",
        " Done     Pre   Queued    Post   Ready   Un-Ready   Failed",
        "  ===     ===      ===     ===     ===        ===      ===",
        "{:5} {:7} {:8} {:7} {:7} {:10} {:8}".format(*count.values()),
        f"{flow.jobs.counts['held']} job proc(s) currently held",
    ]


def node_status(flow: Workflow, files: list[str], now: float, next_update: float) -> Iterator[str]:
    """Yield the ads of the node status file."""

    def ad(kind: str, **values: object) -> str:
        lines = "".join(f"  {name} = {value}\n" for name, value in values.items())
        return f'[\n  Type = "{kind}";\n{lines}]\n'

    def status(phase: Phase) -> str:
        return f'{phase.value}; /* "STATUS_{PHASE_NAMES[phase]}" */'

    code = flow.exit_code
    yield ad(
        "DagStatus",
        DagFiles=f"{{ {', '.join(map(quote, files))} }};",
        Timestamp=f"{int(now)};",
        DagStatus=status(Phase.QUEUED if code is None else Phase.FAILED if code else Phase.DONE),
        NodesTotal=f"{len(flow.progress)};",
        **{f"Nodes{name}": f"{flow.counts[phase]};" for name, phase in COUNTS.items()},
        JobProcsHeld=f"{flow.jobs.counts['held']};",
        JobProcsIdle=f"{flow.jobs.counts['idle']};",
    )
    for progress in flow.progress.values():
        jobs = flow.jobs.counts_of(progress.cluster)
        details = progress.cause if not jobs else "not_idle" if jobs["running"] else "idle"
        yield ad(
            "NodeStatus",
            Node=f"{quote(progress.name)};",
            NodeStatus=status(progress.phase),
            StatusDetails=f"{quote(details)};",
            RetryCount=f"{progress.retry};",
            JobProcsQueued=f"{jobs.total()};",
            JobProcsHeld=f"{jobs['held']};",
        )
    yield ad("StatusEnd", EndTime=f"{int(now)};", NextUpdate=f"{int(next_update)};")


def dot(flow: Workflow, header: str) -> Iterator[str]:
    yield f"digraph DAG {{\n{header}\n"
    for node, progress in flow.progress.items():
        waits = progress.phase in (Phase.WAITING, Phase.READY)
        colour = COLOURS.get(progress.phase, "white" if waits else "gold")
        yield f"  {_dot_name(node)} [style=filled, fillcolor={colour}];\n"
    yield from _arrows(flow.dag)
    yield "}\n"


def _dot_name(node: Node) -> str:
    return json.dumps(node.name, ensure_ascii=False)


def _arrows(dag: Dag) -> Iterator[str]:
    links = dict.fromkeys(link for node in dag.nodes.values() for link in node.below)
    for number, link in enumerate(links):
        tails, heads = list(map(_dot_name, link.parents)), list(map(_dot_name, link.children))
        if min(len(tails), len(heads)) > 1 and len(tails) * len(heads) > MAX_ARROWS_PER_LINK:
            point = f'"join {number}"'
            yield f"  {point} [shape=point];\n"
            yield from (f"  {tail} -> {point};\n" for tail in tails)
            tails = [point]
        yield from (f"  {tail} -> {head};\n" for tail in tails for head in heads)


def metrics(flow: Workflow, start: Start) -> str:
    """Return the JSON of the DAG's .metrics file."""
    now = round(time.time(), 3)
    values: dict[str, object] = {
        "client": "condor_dagman",
        "version": __version__,
        "type": "metrics",
        "metrics_version": 2,
        "start_time": round(start.time, 3),
        "end_time": now,
        "duration": round(now - start.time, 3),
        "exitcode": flow.exit_code,
        "dagman_id": str(start.job),
        "has_final_node": flow.dag.final is not None,
        "total_nodes": len(flow.progress),
        "total_nodes_run": flow.counts[Phase.DONE] + flow.failed,
        "DagStatus": flow.status.value,
    }
    for name, is_subdag in (("nodes", False), ("dag_nodes", True)):
        phases = [p.phase for node, p in flow.progress.items() if node.is_subdag == is_subdag]
        values[name] = len(phases)
        values[f"{name}_failed"] = phases.count(Phase.FAILED)
        values[f"{name}_succeeded"] = phases.count(Phase.DONE)
    return json.dumps(values, indent=2) + "\n"
