"""Runs PRE, POST and HOLD scripts."""

import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from kuntur.dag.checks import find_program
from kuntur.dag.graph import Node, Script, ScriptKind
from kuntur.dag.progress import REMOVED, Phase
from kuntur.dag.workflow import Workflow

CANNOT_RUN = 127  # As a shell reports it.
LAST_LINE_BYTES = 300


class Ended(NamedTuple):
    """The result of a script: its return value, and the last line that it printed."""

    node: Node
    kind: ScriptKind
    value: int
    message: str


class _Running(NamedTuple):
    """A script that is running, with the files that take its output."""

    node: Node
    kind: ScriptKind
    script: Script
    directory: str
    out: IO[bytes]
    err: IO[bytes]


def macros(flow: Workflow, node: Node, kind: ScriptKind, dag_job: int) -> dict[str, object]:
    """Return the values of macros such as $JOB, which replace whole arguments of a script."""
    progress, counts = flow.progress[node], flow.counts
    values: dict[str, object] = {
        "$JOB": node.name,
        "$NODE": node.name,
        "$RETRY": progress.retry,
        "$MAX_RETRIES": node.retries,
        "$DAGID": dag_job,
        "$DAG_STATUS": flow.status.value,
        "$NODE_COUNT": len(flow.progress),
        "$QUEUED_COUNT": counts[Phase.QUEUED],
        "$DONE_COUNT": counts[Phase.DONE],
        "$FAILED_COUNT": flow.failed,
        "$FUTILE_COUNT": counts[Phase.FUTILE],
    }
    if kind == "PRE":
        return values
    codes = sorted(Counter(value for value in progress.exits if value != REMOVED).items())
    return values | {
        "$JOBID": f"{progress.cluster or -1}.{progress.jobs - 1}",
        "$CLUSTERID": progress.cluster or -1,
        "$JOB_COUNT": progress.jobs,
        "$JOB_ABORT_COUNT": progress.exits.count(REMOVED),
        "$RETURN": progress.job_return,
        "$SUCCESS": not progress.job_return,
        "$PRE_SCRIPT_RETURN": progress.pre_return,
        "$EXIT_CODES": ",".join(str(code) for code, _ in codes),
        "$EXIT_CODE_COUNTS": ",".join(f"{code}:{count}" for code, count in codes),
        "$EXIT_CODE_LIST": ",".join("" if v == REMOVED else str(v) for v in progress.exits),
    }


class Scripts:
    """The running script processes. `unstarted` has the results of those that could not start."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._running: dict[subprocess.Popen[bytes], _Running] = {}
        self.unstarted: list[Ended] = []

    def start(self, node: Node, kind: ScriptKind, values: dict[str, object]) -> None:
        """Start a node's script, with `values` in place of words such as $JOB."""
        script, directory = node.script(kind), os.path.join(self._directory, node.directory)
        assert script
        name, *words = script.words
        arguments = [str(values.get(word.upper(), word)) for word in words]
        command = [find_program(name, directory) or os.path.join(directory, name), *arguments]
        try:
            out, err = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
            process = subprocess.Popen(
                command, cwd=directory, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        except OSError as error:
            from kuntur.host.spawn import why_not  # Slow to import, and seldom needed.

            message = f"cannot run {name}: {why_not(command[0], command[0], error)}"
            self.unstarted.append(Ended(node, kind, CANNOT_RUN, message))
        else:
            self._running[process] = _Running(node, kind, script, directory, out, err)

    def ended(self) -> Iterator[Ended]:
        while self.unstarted:
            yield self.unstarted.pop()
        for process in [one for one in self._running if one.poll() is not None]:
            run = self._running.pop(process)
            with run.out, run.err:
                message = last_line(run.err) or last_line(run.out)
                try:
                    _write_debug_file(run, process.returncode)
                except OSError as error:
                    message += f" (cannot write its DEBUG file: {error.strerror})"
            yield Ended(run.node, run.kind, process.returncode, message)

    def kill_all_but(self, spared: Node | None) -> None:
        import psutil

        for process in [one for one, run in self._running.items() if run.node is not spared]:
            with suppress(psutil.Error):
                script = psutil.Process(process.pid)
                for member in (script, *script.children(recursive=True)):
                    with suppress(psutil.Error):
                        member.kill()


def last_line(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - LAST_LINE_BYTES, 0))
    lines = file.read(LAST_LINE_BYTES).decode(errors="replace").strip().splitlines() or [""]
    return "".join(letter if letter.isprintable() else " " for letter in lines[-1])


def _write_debug_file(run: _Running, value: int) -> None:
    if not run.script.debug:
        return
    path, streams = run.script.debug
    with open(os.path.join(run.directory, path), "ab") as file:
        when = time.strftime("%Y-%m-%d %H:%M:%S")
        file.write(f"*** Node={run.node} Type={run.kind} Status={value} at {when}\n".encode())
        for name, stream in (("STDOUT", run.out), ("STDERR", run.err)):
            if streams in (name, "ALL"):
                stream.seek(0)
                shutil.copyfileobj(stream, file)
