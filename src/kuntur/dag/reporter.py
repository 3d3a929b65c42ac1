"""Writes a DAG's logs and status files. None of them is needed to resume."""

import math
import os
import time
from collections.abc import Iterable
from itertools import count

from kuntur.dag import reports
from kuntur.dag.graph import Dot
from kuntur.dag.journal import write_whole
from kuntur.dag.request import Request
from kuntur.dag.workflow import Note, Workflow
from kuntur.errors import KunturError
from kuntur.text import read_text

MAX_WARNINGS = 200
SENTENCES = {
    "SUBMIT": "Node {node}: submitted as {detail}.",
    "JOB_HELD": "Node {node}: job {detail} is held; `condor_q -hold` says why.",
    "JOB_SUCCESS": "Node {node} job completed successfully.",
    "PRE_SCRIPT_STARTED": "Node {node}: running its PRE script.",
    "POST_SCRIPT_STARTED": "Node {node}: running its POST script.",
    "HOLD_SCRIPT_STARTED": "Node {node}: running its HOLD script.",
    "RETRY": "Node {node} is tried again: {detail}",
    "FAILED": "ERROR: Node {node} failed: {detail}",
}
NOT_JOB_STATES = ("RETRY", "FAILED")


class Log:
    """The .dagman.out file."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._warned: set[str] = set()

    def info(self, *texts: str) -> None:
        stamp = time.strftime("%m/%d/%y %H:%M:%S")
        _append(self._path, [f"{stamp} {line}" for text in texts for line in text.splitlines()])

    def warn(self, text: str) -> None:
        if text not in self._warned and len(self._warned) < MAX_WARNINGS:
            self._warned.add(text)
            self.info(f"WARNING: {text}")


def _append(path: str, lines: list[str]) -> None:
    if lines:
        with open(path, "a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"{line}\n" for line in lines)


class Reporter:
    """Writes the node status file, the DOT file, the job state log and notes in .dagman.out."""

    def __init__(self, flow: Workflow, request: Request, log: Log) -> None:
        self._flow = flow
        self._request = request
        self._log = log
        self._status_written = -math.inf
        self._status_is_stale = True
        self._dot_numbers = count()

    def mark(self, event: str) -> None:
        """Write an event of the DAG itself to the job state log."""
        self._job_states([f"INTERNAL *** {event} ***"])

    def take_notes(self) -> None:
        """Move the workflow's new notes into the logs."""
        notes, self._flow.notes = self._flow.notes, []
        logged = [note for note in notes if note.event in SENTENCES]
        self._log.info(*(SENTENCES[note.event].format(**note._asdict()) for note in logged))
        self._job_states(self._job_state(n) for n in notes if n.event not in NOT_JOB_STATES)

    def snapshot(self, now: float, *, changed: bool, first: bool = False) -> None:
        """Write the node counts, the DOT file and the node status file, if they are due."""
        flow, dag = self._flow, self._flow.dag
        is_over = flow.exit_code is not None
        if changed:
            self._log.info(*reports.table(flow))
        if dag.dot and (first or (changed and dag.dot.update)):
            self._draw(dag.dot)
        self._status_is_stale |= changed
        wanted = dag.status_file and (self._status_is_stale or dag.status_file.always)
        if dag.status_file and wanted:
            seconds = dag.status_file.seconds
            if is_over or now >= self._status_written + seconds:
                next_update = 0 if is_over else now + seconds
                ads = reports.node_status(flow, self._request.files, now, next_update)
                self.write(dag.status_file.path, ads)
                self._status_written, self._status_is_stale = now, False

    def write(self, name: str, texts: Iterable[str]) -> None:
        try:
            write_whole(os.path.join(self._request.folder, name), map(str.encode, texts))
        except OSError as error:
            self._log.warn(f"cannot write {name}: {error.strerror}")

    def _draw(self, dot: Dot) -> None:
        directory, path, header = self._request.folder, dot.path, ""
        if not dot.overwrite:
            names = (f"{dot.path}.{number}" for number in self._dot_numbers)
            path = next(name for name in names if not os.path.exists(os.path.join(directory, name)))
        try:
            header = dot.header and read_text(os.path.join(directory, dot.header), "DOT header")
        except KunturError as error:
            self._log.warn(error.cause)
        self.write(path, reports.dot(self._flow, header))

    def _job_state(self, note: Note) -> str:
        return f"{note.node} {note.event} {note.detail or '-'} - - {note.attempt}"

    def _job_states(self, lines: Iterable[str]) -> None:
        if name := self._flow.dag.jobstate_log:
            stamped = [f"{int(time.time())} {line}" for line in lines]
            try:
                _append(os.path.join(self._request.folder, name), stamped)
            except OSError as error:
                self._log.warn(f"cannot write {name}: {error.strerror}")
