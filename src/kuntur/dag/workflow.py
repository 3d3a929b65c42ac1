"""Decides what a DAG does next. It does no I/O and reads no clock.

The driver reports events and asks for work. It must store `changed` before it does that work.
"""

from collections import Counter, deque
from collections.abc import Mapping
from typing import NamedTuple

from kuntur.dag.graph import Dag, Link, Node, ScriptKind
from kuntur.dag.progress import (
    NOT_SUBMITTED,
    PRE_FAILED,
    REMOVED,
    DagStatus,
    Phase,
    Progress,
    Stop,
    ending,
)
from kuntur.dag.queued import QueuedJobs
from kuntur.dag.throttles import Limits, ReadyNodes, ScriptQueue, is_below_limit

ACTIVE = (Phase.READY, Phase.PRE, Phase.QUEUED, Phase.POST)


class Note(NamedTuple):
    """An event for the logs, with the name that the job state log uses."""

    node: Node
    event: str
    detail: str
    attempt: int


class Workflow:
    """The state machine of a running DAG: each node's phase, retries, scripts and throttles."""

    def __init__(
        self,
        dag: Dag,
        limits: Limits,
        saved: Mapping[str, Progress],
        stop: Stop | None = None,
        *,
        always_post: bool = False,
        depth_first: bool = False,
    ) -> None:
        self.dag = dag
        self.limits = limits
        self.stop = stop
        self.halted = False
        self.progress = {
            node: saved.get(name) or Progress(name) for name, node in dag.nodes.items()
        }
        self.counts = Counter(progress.phase for progress in self.progress.values())
        self.jobs = QueuedJobs()
        self.scripts: dict[ScriptKind, ScriptQueue] = {
            k: ScriptQueue() for k in ("PRE", "POST", "HOLD")
        }
        self.changed: dict[str, Progress] = {}
        self.notes: list[Note] = []
        self.to_remove: list[int] = []  # Clusters.
        self._always_post = always_post
        self._ready = ReadyNodes(dag.max_jobs, depth_first)
        self._parents_done: Counter[Link] = Counter()
        self._links_done: Counter[Node] = Counter()
        self._broken: set[Link] = set()
        self._to_begin: deque[Node] = deque()
        self._restore()

    @property
    def failed(self) -> int:
        return self.counts[Phase.FAILED]

    @property
    def status(self) -> DagStatus:
        if self.stop:
            return self.stop.status
        return DagStatus.NODE_FAILED if self.failed else DagStatus.OK

    @property
    def exit_code(self) -> int | None:
        """The DAG's exit code, or None until the DAG has ended."""
        if any(self.counts[phase] for phase in ACTIVE):
            return None
        if self.dag.final and self.status != DagStatus.REMOVED:
            return int(self.progress[self.dag.final].phase != Phase.DONE)
        return self.stop.exit_code if self.stop else int(self.failed > 0)

    def is_stopped(self, node: Node) -> bool:
        return self.stop is not None and node is not self.dag.final

    def note(self, node: Node, event: str, detail: str = "") -> None:
        self.notes.append(Note(node, event, detail, self.progress[node].retry + 1))

    def next_to_submit(self) -> Node | None:
        """Return a node to submit. The caller must then call `submitting` or `not_submitted`."""
        may_submit = is_below_limit(len(self.jobs), self.limits.jobs) and is_below_limit(
            self.jobs.idle, self.limits.idle
        )
        return self._ready.take() if may_submit and (self.stop or not self.halted) else None

    def next_scripts(self, now: float) -> list[tuple[Node, ScriptKind]]:
        """Return the scripts to start. The caller must call `script_ended` for each."""
        return [
            (node, kind)
            for kind, queue in self.scripts.items()
            if self.stop or not (self.halted and kind == "PRE")
            for node in queue.take(self.limits.scripts.get(kind, 0), now)
        ]

    def submitting(self, node: Node, cluster: int, jobs: int) -> None:
        """Record a node's cluster. This is repeated if the cluster never reached the pool."""
        progress = self._enter(node, Phase.QUEUED)
        self.jobs.forget(progress.cluster)
        progress.cluster, progress.jobs = cluster, jobs
        self.jobs.add(node, cluster, jobs)

    def not_submitted(self, node: Node, why: str) -> None:
        progress = self.progress[node]
        self.jobs.forget(progress.cluster)
        progress.cluster = progress.jobs = 0
        self._ready.release(node)
        self.note(node, "SUBMIT_FAILURE")
        self._after_jobs(node, NOT_SUBMITTED, f"it could not be submitted: {why}")
        self._begin_unblocked_nodes()

    def job_held(self, cluster: int, proc: int) -> None:
        node = self.jobs.node(cluster)
        if self.jobs.mark(cluster, proc, "held") and node and node.script("HOLD") and not self.stop:
            self.scripts["HOLD"].add(node)

    def job_ended(self, cluster: int, proc: int, value: int) -> None:
        """Record a job's return value. A repeated report, or one for an unknown job, is ignored."""
        node = self.jobs.node(cluster)
        if not node or not self.jobs.end(cluster, proc, value):
            return
        progress, exits = self.progress[node], self.jobs.exits(cluster)
        if value and not progress.job_return:
            progress.job_return, progress.failed_proc = value, proc
            self.to_remove += [cluster] if len(exits) < progress.jobs else []
        if len(exits) < progress.jobs:
            return
        self.jobs.forget(cluster)
        self._ready.release(node)
        value = progress.job_return
        if progress.inherited and value == REMOVED and not self.is_stopped(node):
            self._begin(node)  # It was removed with the earlier DAG job, and did not fail.
        else:
            progress.exits = tuple(exits[n] for n in range(progress.jobs) if node.script("POST"))
            self.note(node, "JOB_FAILURE" if value else "JOB_SUCCESS", str(value))
            self._after_jobs(node, value, f"job {cluster}.{progress.failed_proc} {ending(value)}")
        self._begin_unblocked_nodes()

    def script_ended(
        self, node: Node, kind: ScriptKind, value: int, message: str, now: float
    ) -> None:
        """Record a script's return value. `message` is the last line that it printed."""
        script, progress = node.script(kind), self.progress[node]
        assert script
        self.scripts[kind].running -= 1
        if script.defer and value == script.defer[0] and not self.is_stopped(node):
            self.scripts[kind].defer(node, now + script.defer[1])
            return
        self.note(node, f"{kind}_SCRIPT_{'FAILURE' if value else 'SUCCESS'}")
        cause = f"its {kind} script {ending(value)}" + (f": {message}" if message else "")
        if kind == "PRE":
            progress.pre_return = value
            self._after_pre(node, value, cause)
        elif kind == "POST":
            self._conclude(
                node, value, f"{progress.cause}, and {cause}" if progress.cause else cause
            )
        self._begin_unblocked_nodes()

    def end_early(self, stop: Stop) -> None:
        """Stop the DAG, so that only FINAL can start. The driver kills the other nodes' scripts."""
        self._stop(stop)
        self._begin_unblocked_nodes()

    def _restore(self) -> None:
        """Rebuild the queues from the saved records. The DAG's files may have changed since."""
        for node, progress in self.progress.items():
            if (node.done and progress.phase == Phase.WAITING) or progress.phase == Phase.FUTILE:
                self._enter(node, Phase.DONE if node.done else Phase.WAITING)
        self._to_begin += (node for node in self.progress if not node.above)
        for node, progress in self.progress.items():
            if progress.phase == Phase.DONE:
                self._free_children(node)
            elif progress.phase == Phase.FAILED:
                self._mark_descendants_futile(node)
            elif progress.phase == Phase.QUEUED:
                self._ready.occupy(node)
                self.jobs.add(node, progress.cluster, progress.jobs)
            elif progress.phase == Phase.READY:
                self._ready.add(node)
            elif progress.phase in ACTIVE:
                kind: ScriptKind = "PRE" if progress.phase == Phase.PRE else "POST"
                self.scripts[kind].add(node) if node.script(kind) else self._begin(node)
        self._to_begin = deque(node for node in self._to_begin if node is not self.dag.final)
        if self.stop:
            self._stop(self.stop)
        self._begin_unblocked_nodes()

    def _enter(self, node: Node, phase: Phase) -> Progress:
        progress = self.changed[node.name] = self.progress[node]
        self.counts[progress.phase] -= 1
        self.counts[phase] += 1
        progress.phase = phase
        return progress

    def _begin_unblocked_nodes(self) -> None:
        """Begin the nodes whose parents are done, and FINAL when all others have ended.

        This is a loop because a long chain of NOOP nodes would be too deep for recursion.
        """
        while self._to_begin and not self.stop:
            if self.progress[node := self._to_begin.popleft()].phase == Phase.WAITING:
                self._begin(node)
        final = self.dag.final
        if final and self.progress[final].phase == Phase.WAITING and self.exit_code is not None:
            self._begin(final)

    def _begin(self, node: Node) -> None:
        """Start a new try of a node, with its PRE script if it has one."""
        old = self.progress[node]
        self.progress[node] = Progress(node.name, old.phase, old.retry)
        if node.script("PRE"):
            self._enter(node, Phase.PRE)
            self.scripts["PRE"].add(node)
        else:
            self._make_ready(node)

    def _after_pre(self, node: Node, value: int, cause: str) -> None:
        aborts = node.abort and value == node.abort[0]
        if value == node.pre_skip:
            self._succeed(node)
        elif self.is_stopped(node) and not value:
            self._enter(node, Phase.WAITING)
        elif not (value or aborts):
            self._make_ready(node)
        elif self._always_post and node.script("POST") and not aborts:
            self._after_jobs(node, PRE_FAILED, cause)
        else:
            self._conclude(node, value, cause)

    def _make_ready(self, node: Node) -> None:
        if node.noop:
            self._after_jobs(node, 0, "")
        else:
            self._enter(node, Phase.READY)
            self._ready.add(node)

    def _after_jobs(self, node: Node, value: int, cause: str) -> None:
        progress = self.progress[node]
        progress.job_return, progress.cause = value, cause if value else ""
        if not node.script("POST"):
            self._conclude(node, value, cause)
        elif self.is_stopped(node):
            self._fail(node, "it was cut short")
        else:
            self._enter(node, Phase.POST)
            self.scripts["POST"].add(node)

    def _conclude(self, node: Node, value: int, cause: str) -> None:
        """End a node's try with success, a retry, failure or an abort of the DAG.

        `value` is the return value of the last part of the node that ran.
        """
        progress = self.progress[node]
        if node.abort and value == node.abort[0] and not self.stop:
            self._fail(node, cause) if value else self._succeed(node)
            code = value % 256 if node.abort[1] is None else node.abort[1]
            self._stop(Stop(DagStatus.ABORTED, code, f"node {node.name} aborted the DAG"))
        elif not value:
            self._succeed(node)
        elif self.is_stopped(node) or progress.retry >= node.retries or value == node.unless_exit:
            self._fail(node, "it was cut short" if self.is_stopped(node) and value < 0 else cause)
        else:
            self.note(node, "RETRY", cause)
            progress.retry += 1
            self._begin(node)

    def _succeed(self, node: Node) -> None:
        progress = self._enter(node, Phase.DONE)
        progress.cause, progress.exits = "", ()
        self._free_children(node)

    def _fail(self, node: Node, cause: str) -> None:
        self._enter(node, Phase.FAILED).cause = cause
        self.note(node, "FAILED", cause)
        self._mark_descendants_futile(node)

    def _free_children(self, node: Node) -> None:
        for link in node.below:
            self._parents_done[link] += 1
            for child in link.children if self._parents_done[link] == len(link.parents) else ():
                self._links_done[child] += 1
                if self._links_done[child] == len(child.above):
                    self._to_begin.append(child)

    def _mark_descendants_futile(self, node: Node) -> None:
        links = list(node.below)
        while links:
            link = links.pop()
            for child in () if link in self._broken else link.children:
                if self.progress[child].phase == Phase.WAITING:
                    self._enter(child, Phase.FUTILE)
                    links += child.below
            self._broken.add(link)

    def _stop(self, stop: Stop) -> None:
        self.stop = stop
        self.to_remove += [c for c, node in self.jobs.clusters() if node is not self.dag.final]
        if self.dag.final and self.progress[self.dag.final].phase != Phase.WAITING:
            return  # All others are over.
        self._ready.clear()
        self.scripts["HOLD"].drain()
        for node in self.scripts["POST"].drain():
            self._fail(node, "it was cut short")
        ready = [node for node, progress in self.progress.items() if progress.phase == Phase.READY]
        for node in (*ready, *self.scripts["PRE"].drain()):
            self._enter(node, Phase.WAITING)
