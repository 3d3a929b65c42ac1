"""Checks a DAG's files before anything runs."""

import os
import re
import shutil
from collections import defaultdict
from itertools import islice

from kuntur.config import Config
from kuntur.config.settings import by_subject
from kuntur.config.settings.dag import DAGMAN_CHECK_FILES
from kuntur.dag.graph import Dag, Inline, Node
from kuntur.dag.reading import shortened
from kuntur.dag.request import Request
from kuntur.errors import KunturError
from kuntur.macros import outline
from kuntur.macros.syntax import excerpt
from kuntur.text import read_text

MAX_FILES_READ = 500  # Of further submit files and sub-DAGs, only that they exist is checked.
MAX_DEPTH = 20
MADE_LATER = "if an earlier node writes it, submit with -no_check"

_MAY_QUEUE = re.compile(r"(?im)^[ \t]*(queue|@?include|use)(?![\w.])")


def check(request: Request, dag: Dag, config: Config) -> None:
    """Check the DAG's settings and files. An error is raised, and a warning is added to the DAG."""
    for setting in by_subject()["dag"]:
        config[setting]
    if not os.path.isdir(directory := os.path.dirname(request.out_path)):
        raise KunturError(f"there is no directory {directory}", "make it, or change -outfile_dir")
    if config[DAGMAN_CHECK_FILES]:
        _Checker(dag.warnings).check(request, dag, (request.path(),))


def find_program(name: str, directory: str) -> str | None:
    """Find a script's program in the node's directory, or else on the PATH."""
    path = os.path.join(directory, name)
    return path if os.path.isfile(path) else shutil.which(name) if "/" not in name else None


class _Checker:
    """Checks a DAG's submit files, sub-DAGs and scripts, reading a limited number of files."""

    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings
        self._files_left = MAX_FILES_READ

    def check(self, request: Request, dag: Dag, outer: tuple[str, ...]) -> None:
        """Check the files that a DAG's nodes need. `outer` has the DAGs that contain this one."""
        users: dict[tuple[str, str | Inline], list[Node]] = defaultdict(list)
        for node in dag.nodes.values():
            # A PRE script may write the node's file, and it is usual for a parent to write a DAG.
            if not (node.noop or node.done or node.script("PRE")):
                users[node.directory, node.source].append(node)
        for (directory, source), nodes in users.items():
            if isinstance(source, Inline):
                self._check_form(source.text, f"{source.where}: its description")
            elif os.path.exists(path := os.path.join(request.folder, directory, source)):
                self._check_file(request, nodes[0], path, outer)
            elif not all(node.is_subdag and node.above for node in nodes):
                kind = "DAG" if nodes[0].is_subdag else "submit"
                names = shortened([node.name for node in nodes])
                cause = (
                    f"the {kind} file {os.path.join(directory, source)} of {names} does not exist"
                )
                fix = f"check its path, which is relative to {request.folder}; {MADE_LATER}"
                if os.path.exists(os.path.join(os.path.dirname(request.path()), directory, source)):
                    fix = "add -usedagdir, so that paths are relative to the DAG file's directory"
                raise KunturError(cause, fix, nodes[0].where)
        self._check_scripts(request, dag)

    def _check_file(self, request: Request, node: Node, path: str, outer: tuple[str, ...]) -> None:
        """Check one node's submit file, or its sub-DAG and all that is in it."""
        name = os.path.join(node.directory, str(node.source))
        if not node.is_subdag:
            if self._files_left > 0:
                self._check_form(text := read_text(path, "submit file"), name)
                if not _MAY_QUEUE.search(text):
                    cause = f"{name} has no queue statement, so {node.name} would have no job"
                    raise KunturError(cause, f"end it with `queue`; {MADE_LATER}", node.where)
            return
        inner = request.inner(node.directory, str(node.source))
        if inner.path() in outer or len(outer) > MAX_DEPTH:
            cause = (
                f"sub-DAGs run each other without end: {shortened([*outer, inner.path()], ' -> ')}"
            )
            raise KunturError(cause, "drop this line", node.where)
        self._files_left -= 1
        if self._files_left > 0:
            try:
                self.check(inner, inner.read()[0], (*outer, inner.path()))
            except KunturError as error:
                error.cause += f" (in the sub-DAG {node.name})"
                raise error.at(node.where) from None

    def _check_form(self, text: str, name: str) -> None:
        """Raise if a text does not have the syntax of a submit file."""
        self._files_left -= 1
        for statement in islice(outline(text, name), int(self._files_left > 0)):
            if not statement.text.lower().startswith("queue"):
                cause = f"{excerpt(statement.text)} is neither `name = value` nor a queue statement"
                raise KunturError(cause, "JOB takes a submit file, SUBDAG a DAG", statement.where)

    def _check_scripts(self, request: Request, dag: Dag) -> None:
        programs = {
            (node.directory, script.words[0]): script.where
            for node in dag.nodes.values()
            for _, script in node.scripts
        }
        for (directory, name), where in islice(programs.items(), MAX_FILES_READ):
            from kuntur.host.spawn import (
                problem_with,  # Slow to import, and many DAGs have no script.
            )

            path = find_program(name, os.path.join(request.folder, directory))
            if fault := problem_with(path, path) if path else "it does not exist yet":
                self._warnings.append(f"{where}: the script {name} cannot run: {fault}")
                return
