"""Reads and writes rescue files, and decides where a run of a DAG starts."""

import glob
import os
import time
from collections.abc import Iterable

from kuntur.config import Config
from kuntur.config.settings.dag import DAGMAN_AUTO_RESCUE, DAGMAN_MAX_RESCUE_NUM
from kuntur.dag import journal, keywords
from kuntur.dag.graph import Dag
from kuntur.dag.journal import Saved, Start
from kuntur.dag.progress import Phase, Progress
from kuntur.dag.request import Request
from kuntur.dag.words import Words
from kuntur.macros.lines import Lines
from kuntur.text import read_text

RESTARTING_FLAGS = ("force", "dorescuefrom", "rescuefile")


def path_of(request: Request, number: int) -> str:
    return request.path(f"{'_multi' if len(request.files) > 1 else ''}.rescue{number:03}")


def numbers(request: Request) -> list[int]:
    pattern = glob.escape(path_of(request, 0)[:-3]) + "[0-9]" * 3
    return sorted(int(path[-3:]) for path in glob.glob(pattern))


def next_number(request: Request, config: Config) -> int:
    most = max(1, min(config[DAGMAN_MAX_RESCUE_NUM], 999))
    return min(max(numbers(request), default=0) + 1, most)


def write(path: str, request: Request, nodes: Iterable[Progress]) -> None:
    """Write a rescue file. It has only comments and DONE lines, which htcondor2.dags can read."""
    nodes = list(nodes)
    done = [node.name for node in nodes if node.phase == Phase.DONE]
    failed = [node for node in nodes if node.phase == Phase.FAILED]
    lines = [
        f"# Rescue file of {', '.join(request.files)}. Submit the DAG again to continue from here.",
        time.strftime("# Created %m/%d/%Y %H:%M:%S UTC", time.gmtime()),
        "#",
        f"# Total number of Nodes: {len(nodes)}",
        f"# Nodes premarked DONE: {len(done)}",
        f"# Nodes that failed: {len(failed)}",
        f"#   {''.join(f'{node.name},' for node in failed)}<ENDLIST>",
        "",
        *(f"DONE {name}" for name in done),
    ]
    journal.write_whole(path, (f"{line}\n".encode() for line in lines))


def apply(path: str, dag: Dag) -> None:
    """Apply the DONE and RETRY lines of a rescue file to the DAG's nodes."""
    lines, gone = Lines(read_text(path, "rescue file"), path), 0
    while taken := lines.take_joined():
        words = Words(*taken)
        words.usage = keywords.USAGE["DONE"]
        name, change = keywords.NODE_KEYWORDS[words.one_of("DONE", "RETRY")](words)
        words.end()
        if (node := dag.nodes.get(name)) and node is not dag.final:
            change(node)
        gone += node is None
    if gone:
        dag.warnings.append(f"{path} names {gone} node(s) that the DAG no longer has")


def earlier_run(request: Request) -> Saved | None:
    """Load the last run's journal, unless an option says to start somewhere else."""
    restarts = any(flag in request.flags for flag in RESTARTING_FLAGS)
    return None if restarts else journal.load(request.path(journal.SUFFIX))


def chosen_file(request: Request, config: Config, earlier: Saved | None) -> str:
    """Return the rescue file to continue from, or "" if there is none."""
    if name := request.last("rescuefile"):
        return os.path.join(request.folder, name)
    if number := int(request.last("dorescuefrom") or 0):
        return path_of(request, number)
    outdated = "force" in request.flags or (earlier is not None and not earlier.exit_code)
    found = numbers(request) if config[DAGMAN_AUTO_RESCUE] and not outdated else []
    return path_of(request, found[-1]) if found else ""


def initial_state(request: Request, dag: Dag, config: Config, job: int) -> tuple[Saved, str]:
    """Return the state that the DAG's job starts with, and a sentence on where it comes from."""
    path = request.path(journal.SUFFIX)
    if (saved := journal.load(path)) and saved.start.job == job and saved.start.request == request:
        saved.start.nodes = len(dag.nodes)
        return saved, f"Resuming from {path}."
    earlier, nodes, origin = earlier_run(request), {}, "Starting from the beginning."
    if file := chosen_file(request, config, earlier):
        apply(file, dag)
        origin = f"Going on from the rescue file {file}."
    elif earlier and earlier.exit_code is None:
        nodes = {name: p for name, p in earlier.nodes.items() if _still_counts(p, dag)}
        origin = f"Taking over from job {earlier.start.job}, which did not finish."
    for progress in nodes.values():
        progress.inherited = progress.phase == Phase.QUEUED
    if "force" in request.flags or request.last("dorescuefrom").strip("0"):
        for number in numbers(request):
            if number > int(request.last("dorescuefrom") or 0):
                os.replace(path_of(request, number), f"{path_of(request, number)}.old")
    start = Start(job, request, len(dag.nodes), time.time(), next_number(request, config))
    return Saved(start, nodes, start.time), origin


def _still_counts(progress: Progress, dag: Dag) -> bool:
    """Whether a node's state from an unfinished earlier job carries over to the new one."""
    is_final = dag.final is not None and progress.name == dag.final.name
    return progress.phase in (Phase.DONE, Phase.QUEUED, Phase.POST) and not is_final
