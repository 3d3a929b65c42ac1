"""A DAG as rows of boxes, each below all of its parents. A wide row is folded by phase."""

from collections import defaultdict
from functools import lru_cache
from typing import TypedDict

from kuntur.dag import journal
from kuntur.dag.graph import Dag, Link, Node
from kuntur.dag.manager_job import FILE_ATTRIBUTE
from kuntur.dag.progress import Phase, Progress
from kuntur.dag.reading import read_dag
from kuntur.dag.status import PHASES
from kuntur.errors import KunturError
from kuntur.submit.files import Files
from kuntur.web.user import Facts, User

MAX_ROW = 8
MAX_ROWS = 60
MAX_FAILURES = 20


class AskGraph(TypedDict):
    """A request for the drawing of one DAG."""

    cluster: int


def graph(user: User, asked: AskGraph) -> Facts:
    """Return the drawing of a DAG, and its failed nodes."""
    id = asked["cluster"]
    if not isinstance(path := user.own_job(f"{id}.0", FILE_ATTRIBUTE)[FILE_ATTRIBUTE], str):
        raise KunturError(f"job {id} is not a DAG")
    saved = journal.load(path + journal.SUFFIX)
    if not saved or saved.start.job != id:
        cause = f"there is no record of this run beside {path}"
        raise KunturError(cause, "it has yet to start, was run again, or is on another host")
    request = saved.start.request
    rows = _read(id, request.folder, tuple(request.files), "usedagdir" in request.flags)
    failed = [one for one in saved.nodes.values() if one.phase == Phase.FAILED]
    failures = [
        (one.name, one.cause, f"{one.cluster}.{one.failed_proc}" if one.cluster else None)
        for one in failed[:MAX_FAILURES]
    ]
    return {**draw(rows, saved.nodes), "failures": failures}


@lru_cache(maxsize=2)
def _read(job: int, directory: str, files: tuple[str, ...], use_dag_dir: bool) -> list[list[Node]]:
    return arrange(read_dag(files, Files(directory).read, use_dag_dir=use_dag_dir))


def arrange(dag: Dag) -> list[list[Node]]:
    """Put the nodes in rows. Children follow their parents' order, so that few edges cross."""
    waiting: dict[Node | Link, int] = {node: len(node.above) for node in dag.nodes.values()}
    row = [node for node in dag.nodes.values() if not node.above and node is not dag.final]
    rows = []
    while row:
        rows.append(row)
        row = []
        for link in (link for node in rows[-1] for link in node.below):
            waiting[link] = waiting.get(link, len(link.parents)) - 1
            for child in () if waiting[link] else link.children:
                waiting[child] -= 1
                row += [] if waiting[child] else [child]
    return [*rows, [dag.final]] if dag.final else rows


def draw(rows: list[list[Node]], progress: dict[str, Progress]) -> Facts:
    """Return boxes and edges. A deep DAG is shown from just above its first unfinished row."""

    def phase(node: Node) -> Phase:
        return progress[node.name].phase if node.name in progress else Phase.WAITING

    busy = (n for n, row in enumerate(rows) if any(phase(node) != Phase.DONE for node in row))
    first = max(min(next(busy, len(rows)) - 3, len(rows) - MAX_ROWS), 0)
    places: dict[Node, tuple[int, int]] = {}
    drawn = []
    for y, row in enumerate(rows[first : first + MAX_ROWS]):
        boxes: dict[object, list[Node]] = defaultdict(list)
        for node in row:
            boxes[phase(node) if len(row) > MAX_ROW else node].append(node)
        places |= {node: (y, x) for x, box in enumerate(boxes.values()) for node in box}
        drawn.append([_box(box, progress.get(box[0].name)) for box in boxes.values()])
    edges: set[tuple[int, int, int, int]] = set()
    for link in {link for node in places for link in node.below}:
        parents, children = (
            {places[n] for n in end if n in places} for end in (link.parents, link.children)
        )
        edges.update((*parent, *child) for parent in parents for child in children)
    return {"rows": drawn, "edges": sorted(edges), "first": first, "depth": len(rows)}


def _box(nodes: list[Node], progress: Progress | None) -> Facts:
    phase, alone = progress.phase if progress else Phase.WAITING, len(nodes) == 1
    return {
        "label": nodes[0].name if alone else f"{len(nodes):,} nodes",
        "phase": phase.name.lower(),
        "words": PHASES[phase],
        "cluster": progress.cluster if progress and alone else 0,
    }
