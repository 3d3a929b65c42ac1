"""How far a DAG has come, and why its nodes failed or wait."""

import os
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from time import time
from typing import Literal, cast

from kuntur.classad import quote
from kuntur.client.pool import Pool
from kuntur.dag import journal
from kuntur.dag.journal import Saved
from kuntur.dag.manager_job import FILE_ATTRIBUTE
from kuntur.dag.progress import Phase, Progress
from kuntur.dag.scripts import last_line
from kuntur.errors import KunturError
from kuntur.model import api
from kuntur.model.codes import Status

PHASES = {
    Phase.DONE: "done",
    Phase.PRE: "in a PRE script",
    Phase.QUEUED: "in the queue",
    Phase.POST: "in a POST script",
    Phase.READY: "ready",
    Phase.WAITING: "waiting",
    Phase.FAILED: "failed",
    Phase.FUTILE: "blocked by a failure",
}
ORDINARY_WAITS = ("busy", "starting", "unmade")
BAR_WIDTH = 40
MAX_DEPTH = 5

Facts = dict[str, api.Cell]


def locate(pool: Pool, word: str) -> str:
    """Return the path of the DAG that a file name or a job id stands for."""
    cluster = word.removesuffix(".0")
    if os.path.exists(word) or not cluster.isdecimal():
        return os.path.abspath(word)
    for source in ("queue", "history"):
        for job in _jobs(pool, source, {"ids": [cluster]}, FILE_ATTRIBUTE, limit=1):
            if isinstance(path := job[FILE_ATTRIBUTE], str):
                return path
            raise KunturError(f"job {word} is not a DAG", f"try `htcondor job status {word}`")
    raise KunturError(f"there is no job {word}", "name the DAG's file, or its id in condor_q -dag")


def report(pool: Pool, path: str, most: int | None, depth: int = 0) -> Iterator[str]:
    """Yield the lines of `htcondor dag status`.

    `most` limits each of the lists of warnings, failed nodes and held jobs.
    """
    select = api.Selection(constraint=f"{FILE_ATTRIBUTE} =?= {quote(path)}")
    own = next(_jobs(pool, "queue", select, "ClusterId", "JobStatus", "HoldReason"), None)
    saved, name = journal.load(path + journal.SUFFIX), os.path.relpath(path)
    if own and not (saved and saved.start.job == own["ClusterId"]):
        state = f"is held: {own['HoldReason']}" if own["HoldReason"] else "is starting"
        yield f"DAG {name} (job {own['ClusterId']}) {state}"
        return
    if not saved:
        fix = f"see {name}.lib.err if it was submitted, and else run condor_submit_dag"
        raise KunturError(f"there is no record of a run of {name}", fix)
    counts = Counter(progress.phase for progress in saved.nodes.values())
    total = saved.start.nodes
    counts[Phase.WAITING] += total - counts.total()
    filled = BAR_WIDTH * counts[Phase.DONE] // total
    yield f"DAG {name} (job {saved.start.job}) {_state(saved, own, path)}"
    parts = ", ".join(f"{counts[phase]} {word}" for phase, word in PHASES.items() if counts[phase])
    yield f"[{'#' * filled:-<{BAR_WIDTH}}] {total} nodes: {parts}"
    warnings = list(saved.warnings.values())
    yield from (f"WARNING: {one}" for one in warnings[:most])
    if len(warnings) > len(warnings[:most]):
        yield f"There are {len(warnings) - len(warnings[:most])} more warnings; -all lists them"
    yield from _queued(pool, saved, most)
    failed = [progress for progress in saved.nodes.values() if progress.phase == Phase.FAILED]
    for progress in failed[:most]:
        yield from _failure(pool, progress, most, depth)
    if len(failed) > len(failed[:most]):
        yield f"{len(failed) - len(failed[:most])} more nodes failed; -all lists them"
    if not (own or depth or saved.exit_code == 0):
        yield f"To go on: htcondor dag rerun {name}"


def facts(path: str) -> dict[str, object]:
    """Describe the DAG for -json. `nodes` leaves out nodes that still wait for their parents."""
    saved = journal.load(path + journal.SUFFIX)
    return {
        "file": path,
        "job": saved and saved.start.job,
        "exit_code": saved and saved.exit_code,
        "total": saved and saved.start.nodes,
        "warnings": list(map(str, saved.warnings.values())) if saved else [],
        "nodes": {
            name: {"phase": one.phase.name.lower(), "cluster": one.cluster, "cause": one.cause}
            for name, one in (saved.nodes if saved else {}).items()
        },
    }


def _state(saved: Saved, own: Facts | None, path: str) -> str:
    took = timedelta(seconds=int((time() if own else saved.time) - saved.start.time))
    why = f": {saved.stop.cause}" if saved.stop else ""
    if saved.exit_code is not None:
        return f"{'failed' if saved.exit_code else 'succeeded'} after {took}{why}"
    if own is None:
        return f"left the queue unfinished; see the end of {saved.start.request.out_path}"
    if own["JobStatus"] == Status.HELD:
        return f"is held, and submits nothing: {own['HoldReason']}"
    if own["JobStatus"] == Status.IDLE:
        return "waits to resume"
    if os.path.exists(f"{path}.halt") and not why:
        return f"is halted; `htcondor dag resume {saved.start.job}` resumes it"
    return f"is stopping{why}" if why else f"has been running for {took}"


def _queued(pool: Pool, saved: Saved, most: int | None) -> Iterator[str]:
    """Yield the counts of the DAG's jobs, and why any are held or cannot start."""
    nodes = {str(p.cluster): p.name for p in saved.nodes.values() if p.phase == Phase.QUEUED}
    ids = list(nodes)
    counts: Counter[str] = Counter()
    for group in pool.summary({"ids": ids})["groups"] if ids else ():
        counts.update(group["counts"])
    if counts:
        yield "Jobs: " + ", ".join(f"{count} {state}" for state, count in counts.items())
    if counts["held"]:
        held = api.Selection(ids=ids, constraint=f"JobStatus == {Status.HELD.value}")
        names = ("DAGNodeName", "ClusterId", "ProcId", "HoldReason")
        for job in _jobs(pool, "queue", held, *names, limit=most):
            yield "Node {}: job {}.{} is held: {}".format(*job.values())
    if counts["idle"]:
        idle = api.Selection(ids=ids, constraint=f"JobStatus == {Status.IDLE.value}")
        whys = cast(api.Whys, pool.call("why", api.AskWhy(select=idle, analyze=False)))["whys"]
        for why in [one for one in whys if one["cause"] not in ORDINARY_WAITS][:most]:
            alike = f", like {why['alike']} more" if why["alike"] else ""
            node, message = nodes[why["job"].partition(".")[0]], " ".join(why["lines"][1:])
            yield f"Node {node}: job {why['job']} waits{alike}. {message}"
            yield f"  What to do: {why['fix']}"


def _failure(pool: Pool, progress: Progress, most: int | None, depth: int) -> Iterator[str]:
    """Yield why a node failed, with its last error line or the report of its sub-DAG."""
    tries = f" {progress.retry + 1} times" if progress.retry else ""
    yield f"Node {progress.name} failed{tries}: {progress.cause}"
    if not (progress.cluster and progress.job_return):
        return
    select = api.Selection(ids=[f"{progress.cluster}.{progress.failed_proc}"])
    for job in _jobs(pool, "history", select, "Iwd", "Err", "RemoveReason", FILE_ATTRIBUTE):
        inner, errors = job[FILE_ATTRIBUTE], os.path.join(str(job["Iwd"]), str(job["Err"]))
        if isinstance(inner, str) and os.path.exists(inner + journal.SUFFIX) and depth < MAX_DEPTH:
            yield from (f"  {line}" for line in report(pool, inner, most, depth + 1))
        elif job["RemoveReason"]:
            yield f"  {job['RemoveReason']}"
        elif os.path.isfile(errors) and os.access(errors, os.R_OK):
            with open(errors, "rb") as file:
                if message := last_line(file):
                    yield f"  {os.path.relpath(errors)} ends: {message}"


def _jobs(
    pool: Pool,
    source: Literal["queue", "history"],
    select: api.Selection,
    *names: str,
    limit: int | None = None,
) -> Iterator[Facts]:
    query = api.Query(source=source, select=select, columns=list(names))
    if limit:
        query["limit"] = limit
    return (dict(zip(names, row, strict=True)) for row in pool.rows(query))
