"""Parses DAG files into a graph. The caller supplies the function that reads a file."""

import os
import sys
from collections.abc import Callable, Sequence

from kuntur.dag import keywords
from kuntur.dag.graph import Dag, Inline, Link, Node, find_cycle
from kuntur.dag.words import Words
from kuntur.errors import KunturError, did_you_mean
from kuntur.macros.lines import Lines, check_typography, without_comment
from kuntur.macros.syntax import excerpt

MAX_NESTING = 40
MAX_LINES = 10_000_000  # With those of splices and included files, each time that they are read.
MAX_FILES = 200_000
MAX_NAMES_SHOWN = 12
MAX_GUESSED_AMONG = 5000
RESERVED_NAMES = ("PARENT", "CHILD", "ALL_NODES")
NOT_FOR_FINAL = ("PARENT", "RETRY", "ABORT-DAG-ON", "PRIORITY", "CATEGORY", "DONE")
NEED_ALL_NAMES = frozenset((*keywords.NODE_KEYWORDS, "PARENT", "CATEGORY", "MAXJOBS"))

Read = Callable[[str, str], str]


def read_dag(paths: Sequence[str], read: Read, *, use_dag_dir: bool = False) -> Dag:
    """Parse DAG files. With several, their nodes are named `0.NAME`, `1.NAME` and so on."""
    reading = _Reading(read)
    for number, path in enumerate(paths):
        directory = os.path.dirname(path) if use_dag_dir else ""
        _Scope(reading, f"{number}." if len(paths) > 1 else "", directory, True).read(path)
    dag = reading.dag
    if not dag.nodes:
        raise KunturError("the DAG has no nodes", "add one: JOB NAME FILE", paths[0])
    if cycle := find_cycle(dag.nodes.values()):
        ends = [node.name for node, _ in (*cycle, cycle[0])]
        places = list(dict.fromkeys(link.where for _, link in cycle))
        cause = f"these nodes wait for each other in a cycle: {shortened(ends, ' -> ')}"
        raise KunturError(cause, f"drop one of the links at {shortened(places)}", places[-1])
    return dag


def shortened(names: Sequence[str], joint: str = ", ") -> str:
    """Join names for a message, and leave out the middle of a long list."""
    if len(names) > MAX_NAMES_SHOWN:
        names = [
            *names[: MAX_NAMES_SHOWN - 2],
            f"({len(names) - MAX_NAMES_SHOWN + 1} more)",
            names[-1],
        ]
    return joint.join(names)


def unknown_node(name: str, known: Sequence[str], where: str = "") -> KunturError:
    other_case = (one for one in known if one.lower() == name.lower())
    guess = next(other_case, None) or did_you_mean(name, list(known[:MAX_GUESSED_AMONG]))
    fix = f"did you mean {guess}?" if guess else "use a name that a JOB line gives"
    if "," in name:
        fix = "put blanks between names, and no commas"
    return KunturError(f"there is no node {excerpt(name)}", fix, where)


class _Reading:
    """The state that all files of one DAG share while they are parsed."""

    def __init__(self, read: Read) -> None:
        self.dag = Dag()
        self.read = read
        self.open_files: list[str] = []
        self.lines = self.files = 0


class _Scope:
    """Parses one namespace of nodes: a DAG file or a splice, with the files that it includes.

    All names are declared in a first pass, so a line may use a name that is declared later.
    """

    def __init__(self, reading: _Reading, prefix: str, directory: str, is_top: bool) -> None:
        self._reading = reading
        self._dag = reading.dag
        self._prefix = prefix
        self._directory = directory
        self._is_top = is_top
        self._nodes: dict[str, Node] = {}
        self._splices: dict[str, tuple[list[Node], list[Node]]] = {}  # First and last nodes.
        self._descriptions: dict[str, Inline] = {}
        self._later: list[tuple[str, Words]] = []
        self._all: list[Node] = []  # With the nodes of its splices.

    def read(self, path: str) -> list[Node]:
        self._declare_all(path)
        if self._descriptions:
            for node in self._nodes.values():
                if isinstance(node.source, str) and not node.is_subdag:
                    node.source = self._descriptions.get(node.source, node.source)
        self._later.reverse()
        while self._later:
            keyword, words = self._later.pop()
            self._apply(keyword, words)
            words.end()
        return self._all

    def _declare_all(self, path: str) -> None:
        """Read a DAG file, and declare each of its lines."""
        reading, key = self._reading, os.path.normpath(path)
        if key in reading.open_files or len(reading.open_files) >= MAX_NESTING:
            chain = shortened([*reading.open_files, key], " -> ")
            raise KunturError(f"files include each other without end: {chain}", "drop this line")
        text = reading.read(path, "DAG file")
        reading.files += 1
        reading.lines += text.count("\n")
        if reading.lines > MAX_LINES or reading.files > MAX_FILES:
            cause = f"the DAG has more than {MAX_LINES:,} lines or {MAX_FILES:,} files"
            raise KunturError(cause, "run parts of it with SUBDAG EXTERNAL")
        reading.open_files.append(key)
        lines = Lines(text, path)
        while taken := lines.take_joined():
            line, where = taken
            try:
                if line := without_comment(line):
                    check_typography(line, where)
                    self._declare(Words(line, where), lines)
            except KunturError as error:
                raise error.at(where) from None
        reading.open_files.pop()

    def _declare(self, words: Words, lines: Lines) -> None:
        """Handle one line. A line that needs all nodes' names is kept for `_apply`."""
        keyword = _keyword(words)
        if keyword in NEED_ALL_NAMES:
            self._later.append((keyword, words))
            return
        if keyword in ("JOB", "FINAL", "SUBDAG"):
            self._add_node(keyword, words, lines)
        elif keyword == "SPLICE":
            self._splice(words)
        elif keyword == "INCLUDE":
            self._declare_all(os.path.join(self._directory, words.take("a file")))
        elif keyword == "SUBMIT-DESCRIPTION":
            name, opening = words.take("a name"), words.take("the opening {")
            self._descriptions[name] = _inline(opening, words, lines)
        elif keyword in keywords.DAG_KEYWORDS:
            keywords.DAG_KEYWORDS[keyword](
                self._dag if self._is_top else Dag(), words, self._directory
            )
            if not self._is_top:
                self._warn(words.where, f"{keyword} has no effect in a splice")
        elif keyword == "SAVE_POINT_FILE":
            words.rest()
            self._warn(words.where, f"{keyword} has no effect; `htcondor dag rerun` needs none")
        else:
            raise KunturError("this DAG is marked as not to be run", "drop the line, to run it")
        words.end()

    def _warn(self, where: str, text: str) -> None:
        if not any(warning.endswith(text) for warning in self._dag.warnings):
            self._dag.warnings.append(f"{where}: {text}")

    def _new_name(self, words: Words) -> str:
        name = words.take("a name")
        if name.upper() in RESERVED_NAMES or "+" in name or " " in name or not name.isprintable():
            fix = "choose a name that is not a keyword, and has no space and no +"
            raise KunturError(f"{excerpt(name)} cannot be a name", fix)
        if not name or name in self._nodes or name in self._splices:
            place = f", at {self._nodes[name].where}" if name in self._nodes else ""
            raise KunturError(f"the name {name!r} is taken{place}", "give each node its own name")
        return name

    def _add_node(self, keyword: str, words: Words, lines: Lines) -> None:
        """Add the node of a JOB, FINAL or SUBDAG line."""
        if keyword == "SUBDAG":
            words.one_of("EXTERNAL")
        name, file = self._new_name(words), words.take("a file")
        node = Node(self._prefix + name, words.where, sys.intern(file), self._directory)
        node.is_subdag = keyword == "SUBDAG"
        if not node.is_subdag and (file == "{" or file.startswith("@=")):
            node.source = _inline(file, words, lines)
        while words.text and (option := words.accept("DIR", "NOOP", "DONE")):
            if option == "DIR":
                node.directory = sys.intern(
                    os.path.join(self._directory, words.take("a directory"))
                )
            node.noop |= option == "NOOP"
            node.done |= option == "DONE" and keyword != "FINAL"
        if keyword == "FINAL":
            if self._dag.final or not self._is_top:
                raise KunturError(
                    "a DAG has one FINAL node at most, and not in a splice", "make it a JOB"
                )
            self._dag.final = node
        self._nodes[name] = self._dag.nodes[node.name] = node
        self._all.append(node)

    def _splice(self, words: Words) -> None:
        name, file = self._new_name(words), words.take("a file")
        directory = self._directory
        if words.accept("DIR"):
            directory = os.path.join(directory, words.take("a directory"))
        inner = _Scope(self._reading, f"{self._prefix}{name}+", directory, False)
        nodes = inner.read(os.path.join(directory, file))
        if not nodes:
            raise KunturError(f"the splice {name} has no nodes", "add one, or drop the splice")
        self._splices[name] = [n for n in nodes if not n.above], [n for n in nodes if not n.below]
        self._all += nodes

    def _apply(self, keyword: str, words: Words) -> None:
        """Handle a line that refers to nodes, once all of them are declared."""
        if keyword == "PARENT":
            self._link(words)
        elif keyword in keywords.NODE_KEYWORDS:
            target, change = keywords.NODE_KEYWORDS[keyword](words)
            for node in self._targets(target, keyword, words):
                change(node)
        else:
            name = words.take("a name")
            is_node = name in self._nodes or name.upper() == "ALL_NODES"
            # htcondor2.dags writes a category's limit as `CATEGORY name count`.
            if keyword == "MAXJOBS" or (not is_node and words.text.isdecimal()):
                self._dag.max_jobs[self._category(name)] = words.integer("the limit", 1)
                return
            category = self._category(words.take("a category"))
            for node in self._targets(name, keyword, words):
                node.category = category

    def _category(self, name: str) -> str:
        return sys.intern(name if name.startswith("+") else self._prefix + name)

    def _targets(self, name: str, keyword: str, words: Words) -> list[Node]:
        if name.upper() == "ALL_NODES":
            return [node for node in self._nodes.values() if node is not self._dag.final]
        return [self._node(name, keyword, words)]

    def _node(self, name: str, keyword: str, words: Words) -> Node:
        node = self._nodes.get(name) or self._dag.nodes.get(self._prefix + name)
        if name in self._splices:
            cause = f"{name} is a splice, and {keyword} is for nodes"
            raise KunturError(cause, f"name one of its nodes, as {name}+NODE", words.where)
        if node is None:
            raise unknown_node(name, [*self._nodes, *self._splices], words.where)
        if node is self._dag.final and keyword in NOT_FOR_FINAL:
            cause = f"{keyword} is not for the FINAL node {name}, which runs once, after all others"
            raise KunturError(cause, f"leave {name} out", words.where)
        return node

    def _link(self, words: Words) -> None:
        names = words.rest().split()
        split = next((n for n, name in enumerate(names) if name.upper() == "CHILD"), 0)
        if not 0 < split < len(names) - 1:
            raise words.error("this line lacks a parent, the word CHILD or a child")

        parents, children = (
            self._ends(names[:split], 1, words),
            self._ends(names[split + 1 :], 0, words),
        )
        link = Link(parents, children, words.where)
        for parent in link.parents:
            parent.below.append(link)
        for child in link.children:
            child.above.append(link)

    def _ends(self, names: list[str], end: int, words: Words) -> tuple[Node, ...]:
        """Return the named nodes. A splice gives its first nodes if `end` is 0, else its last."""
        found: dict[Node, None] = {}
        for name in names:
            if name in self._splices:
                found |= dict.fromkeys(self._splices[name][end])
            else:
                found[self._node(name, "PARENT", words)] = None
        return tuple(found)


def _keyword(words: Words) -> str:
    word = words.take("a keyword")
    keyword = sys.intern(word.upper())
    if keyword in keywords.USAGE:
        words.usage = keywords.USAGE[keyword]
        return keyword
    if keyword in keywords.NOT_IMPLEMENTED:
        raise KunturError(f"{keyword} is not implemented", keywords.NOT_IMPLEMENTED[keyword])
    if guess := did_you_mean(keyword, list(keywords.USAGE)):
        fix = f"did you mean {guess}?"
    elif "=" in word or words.text.startswith("=") or keyword == "QUEUE":
        fix = "if this is a submit file, it is for condor_submit"
    else:
        fix = "start the line with # to make it a comment"
    raise KunturError(f"{excerpt(word)} is not a keyword of DAG files", fix)


def _inline(opening: str, words: Words, lines: Lines) -> Inline:
    """Read an inline submit description. Words after its end continue the opening line."""
    if opening != "{" and not opening.startswith("@="):
        raise words.error(f"{excerpt(opening)} opens no description")
    closing = "}" if opening == "{" else f"@{opening[2:]}"
    body: list[str] = []
    while (line := lines.take()) is not None:
        first, *rest = without_comment(line.strip()).split(None, 1) or [""]
        if first == closing:
            words.text = " ".join([words.text, *rest]).strip()
            return Inline("\n".join(body), words.where)
        body.append(line)
    raise KunturError("this description never ends", f"end it with a line that is just {closing}")
