"""Runs chosen nodes of a DAG again, with their descendants and whatever has not succeeded."""

from collections.abc import Callable
from fnmatch import fnmatchcase

from kuntur.client.pool import Pool
from kuntur.dag import journal, rescue, starting
from kuntur.dag.graph import Dag, Node, descendants
from kuntur.dag.progress import Phase, Progress
from kuntur.dag.reading import unknown_node
from kuntur.dag.request import Request
from kuntur.errors import KunturError


def plan(path: str, patterns: list[str]) -> tuple[Request, list[Progress]]:
    """Return the last run's request, and each node marked as done or as waiting to run again."""
    saved = journal.load(path + journal.SUFFIX)
    if not saved:
        raise KunturError(f"there is no record of a run of {path}", "run condor_submit_dag first")
    old = saved.start.request
    if old.path() != path:
        fix = f"move it back, or start again with `condor_submit_dag -force {path}`"
        raise KunturError(f"the DAG has moved since it ran as {old.path()}", fix)
    flags = {name: v for name, v in old.flags.items() if name not in rescue.RESTARTING_FLAGS}
    request = old._replace(flags=flags)
    dag, _ = request.read()
    again = descendants(node for pattern in patterns for node in _named(dag, pattern))
    done = {name for name, progress in saved.nodes.items() if progress.phase == Phase.DONE}
    if fixed := [node for node in again if node.done]:
        cause = f"node {fixed[0].name} is marked DONE, and never runs"
        raise KunturError(cause, "remove the DONE mark", fixed[0].where)
    nodes = [
        Progress(name, Phase.DONE if name in done and node not in again else Phase.WAITING)
        for name, node in dag.nodes.items()
        if node is not dag.final
    ]
    if all(node.phase == Phase.DONE for node in nodes) and not (patterns or saved.exit_code):
        raise KunturError("all nodes have succeeded", "name the nodes to run again")
    return request, nodes


def submit(pool: Pool, request: Request, nodes: list[Progress], warn: Callable[[str], None]) -> int:
    """Write the plan as a rescue file, submit the DAG with it, and return the DAG's cluster."""
    starting.refuse_if_queued(pool, request)
    path = request.path(".rerun")
    rescue.write(path, request, nodes)
    request = request._replace(flags=request.flags | {"rescuefile": [path]})
    dag, config, _ = starting.prepare(request, warn)
    return starting.submit(pool, request, dag, config, warn)


def _named(dag: Dag, pattern: str) -> list[Node]:
    """Return the node of this name, all nodes of a splice, or the nodes that match a pattern."""
    if pattern in dag.nodes:
        return [dag.nodes[pattern]]
    found = [
        node
        for name, node in dag.nodes.items()
        if fnmatchcase(name, pattern) or name.startswith(f"{pattern}+")
    ]
    if not found:
        raise unknown_node(pattern, list(dag.nodes))
    return found
