"""The graph that DAG files describe: nodes, their dependencies, and options of the whole DAG."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

ScriptKind = Literal["PRE", "POST", "HOLD"]


class Script(NamedTuple):
    """A PRE, POST or HOLD script of a node."""

    words: tuple[str, ...]
    where: str
    defer: tuple[int, int] | None = None  # The exit code that asks for another try, and the wait.
    debug: tuple[str, str] | None = None  # A file, and STDOUT, STDERR or ALL.


class Var(NamedTuple):
    """A macro that a VARS line defines."""

    name: str
    text: str
    append: bool | None  # None leaves it to DAGMAN_DEFAULT_APPEND_VARS.


class Inline(NamedTuple):
    """A submit description that is written inside the DAG file."""

    text: str
    where: str


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """A job or a sub-DAG. `above` links it to its parents, and `below` to its children."""

    name: str
    where: str
    source: str | Inline  # A submit file, or a DAG file if `is_subdag`.
    directory: str = ""
    is_subdag: bool = False
    noop: bool = False
    done: bool = False
    vars: tuple[Var, ...] = ()
    scripts: tuple[tuple[ScriptKind, Script], ...] = ()
    pre_skip: int | None = None
    retries: int = 0
    unless_exit: int | None = None
    abort: tuple[int, int | None] | None = None  # On this value, and with this exit code.
    priority: int = 0
    category: str = ""
    above: list["Link"] = field(default_factory=list)
    below: list["Link"] = field(default_factory=list)

    def __repr__(self) -> str:
        return self.name

    def script(self, kind: ScriptKind) -> Script | None:
        return dict(self.scripts).get(kind) if self.scripts else None


@dataclass(slots=True, eq=False)
class Link:
    """The dependencies of one PARENT line.

    They are stored together, so that 1,000 parents of 1,000 children do not need a million edges.
    """

    parents: tuple[Node, ...]
    children: tuple[Node, ...]
    where: str


class StatusFile(NamedTuple):
    """The options of a NODE_STATUS_FILE line."""

    path: str
    seconds: int
    always: bool


class Dot(NamedTuple):
    """The options of a DOT line."""

    path: str
    update: bool
    overwrite: bool
    header: str


@dataclass
class Dag:
    """A parsed DAG, with the nodes of its splices and included files."""

    nodes: dict[str, Node] = field(default_factory=dict)
    final: Node | None = None
    max_jobs: dict[str, int] = field(default_factory=dict)  # By category.
    config: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    get_environment: list[str] = field(default_factory=list)
    set_environment: dict[str, str] = field(default_factory=dict)
    status_file: StatusFile | None = None
    dot: Dot | None = None
    jobstate_log: str = ""
    warnings: list[str] = field(default_factory=list)


def descendants(nodes: Iterable[Node]) -> set[Node]:
    """Return `nodes` and all of their descendants."""
    found, seen = set(nodes), set()
    todo = list(found)
    while todo:
        for link in todo.pop().below:
            if link not in seen:
                seen.add(link)
                todo += (child for child in link.children if child not in found)
                found.update(link.children)
    return found


def find_cycle(nodes: Iterable[Node]) -> list[tuple[Node, Link]]:
    """Return the nodes of a cycle, each with its link to the next, or [] if there is no cycle."""
    waiting: dict[Node | Link, int] = {node: len(node.above) for node in nodes}
    free = [item for item, count in waiting.items() if not count]
    while free:
        item = free.pop()
        for later in item.below if isinstance(item, Node) else item.children:
            left = waiting[later] if isinstance(later, Node) else len(later.parents)
            waiting[later] = waiting.get(later, left) - 1
            if not waiting[later]:
                free.append(later)
    # Whatever still waits has a parent that waits too, so a walk upwards must find a cycle.
    node = next((one for one, count in waiting.items() if count and isinstance(one, Node)), None)
    walk: dict[Node, tuple[Node, Link]] = {}
    while node and node not in walk:
        walk[node] = next((p, link) for link in node.above for p in link.parents if waiting[p])
        node = walk[node][0]
    return list(walk.values())[list(walk).index(node) :][::-1] if node else []
