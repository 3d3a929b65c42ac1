"""The process that runs a DAG. It may be killed at any moment, and then resumes.

A node's cluster id is reserved and stored in the journal before the cluster is submitted. The
pool takes an id once and never again, so after a kill the same id can safely be used again.
"""

import contextlib
import fcntl
import gc
import os
import signal
import time
from pathlib import Path
from typing import Any

from kuntur.classad import quote
from kuntur.client.pool import Pool, QueueFullError, UnansweredError, UnreachableError
from kuntur.client.submitting import Submitter, queue
from kuntur.config import Config
from kuntur.config.settings import dag as settings
from kuntur.dag import journal, reports, rescue, scripts
from kuntur.dag.graph import Dag, Node
from kuntur.dag.journal import Entry, Journal, Saved
from kuntur.dag.manager_job import THROTTLES
from kuntur.dag.node_warnings import NodeWarnings
from kuntur.dag.progress import DagStatus, Phase, Stop
from kuntur.dag.reporter import Log, Reporter
from kuntur.dag.request import Request
from kuntur.dag.submitting import BATCH_TIME, INHERITED, NodeSubmitter
from kuntur.dag.throttles import Limits
from kuntur.dag.tracking import Tracker
from kuntur.dag.workflow import Workflow
from kuntur.errors import KunturError
from kuntur.host.watch import Watch
from kuntur.model.api import NewCluster
from kuntur.model.parallel import job_count

BATCH_SECONDS = 0.1  # Nodes that are ready together share one sync and one request.
MAX_RESULT_NOTES = 3
MAX_RESERVED_IDS = 32
REPORT_SECONDS = 1.0
IDLE_SECONDS = 5.0  # Between two reads of the throttles, while nothing happens.
CHECK_SECONDS = 300.0  # In case the event log has lost something.
RETRY_SECONDS = 0.5
REMOVAL = Stop(DagStatus.REMOVED, 2, "the DAG was removed")


class RetryingPool(Pool):
    """A pool whose calls are retried while it restarts or stalls.

    It starts no daemons, because they would end with this job.
    """

    def __init__(self) -> None:
        super().__init__(start=False)

    def call(self, *arguments: Any, **options: Any) -> Any:
        while True:
            try:
                return super().call(*arguments, **options)
            except (UnreachableError, UnansweredError):
                time.sleep(RETRY_SECONDS)


class Signals:
    """Wakes the driver when a script ends (SIGCHLD) or its job is removed (SIGUSR1).

    A Watch waits for SIGIO, so both raise that signal. They cannot be blocked as SIGIO is, because
    scripts would inherit that.
    """

    def __init__(self) -> None:
        self.removed = False
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
        signal.signal(signal.SIGCHLD, self._on_signal)
        signal.signal(signal.SIGUSR1, self._on_signal)

    def _on_signal(self, number: int, frame: object) -> None:
        self.removed |= number == signal.SIGUSR1
        signal.raise_signal(signal.SIGIO)


def run(request: Request, job: int) -> int:
    """Run the DAG to its end, as the job `job`, and return its exit code."""
    signals = Signals()
    for name in ("KUNTUR_HOME", "KUNTUR_CONFIG", "CONDOR_CONFIG"):
        if os.path.exists(path := os.environ.get(name, "")):
            os.environ[name] = os.path.abspath(path)  # Sub-DAGs work in other directories.
    log = Log(request.out_path)
    with open(request.path(".lock"), "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise KunturError(f"another job is running {request.path()}", "wait for it") from None
        log.info(f"Job {job} runs {', '.join(request.files)} as process {os.getpid()}.")
        try:
            code = _run(request, job, log, signals)
        except (KunturError, OSError) as error:
            log.info(f"ERROR: {error}", _exit_line(1))
            raise
        finally:
            Path(lock.name).unlink(missing_ok=True)
    log.info(_exit_line(code))
    return code


def _exit_line(code: int) -> str:
    return f"**** (condor_DAGMAN) pid {os.getpid()} EXITING WITH STATUS {code}"


def _run(request: Request, job: int, log: Log, signals: Signals) -> int:
    gc.disable()  # A large graph holds no garbage, and would be searched again and again.
    dag, config = request.read()
    saved, origin = rescue.initial_state(request, dag, config, job)
    log.info(origin)
    for warning in dag.warnings:
        log.warn(warning)
    if saved.exit_code is not None:
        return saved.exit_code
    driver = Driver(request, dag, config, saved, log)
    gc.freeze()
    gc.enable()
    return driver.run(signals)


class Driver:
    """The DAG's main loop: reports events to the Workflow, stores its changes, and does the I/O."""

    def __init__(self, request: Request, dag: Dag, config: Config, saved: Saved, log: Log) -> None:
        self._request = request
        self._start = saved.start
        self._log = log
        self._pool = RetryingPool()
        self._flow = flow = Workflow(
            dag,
            Limits(),
            saved.nodes,
            saved.stop,
            always_post=config[settings.DAGMAN_ALWAYS_RUN_POST],
            depth_first=config[settings.DAGMAN_SUBMIT_DEPTH_FIRST],
        )
        events = request.path(".nodes.log")
        open(events, "a" if flow.jobs else "w").close()
        known = [p for p in flow.progress.values() if p.phase]
        self._warnings = NodeWarnings(saved.warnings.values())
        self._warned: set[Node] = set()
        self._result_notes: list[str] = []
        first = Entry(time.time(), known, flow.stop, warnings=list(saved.warnings.values()))
        self._journal = Journal(request.path(journal.SUFFIX), saved.start, first)
        flow.changed.clear()
        self._stored_stop = flow.stop
        self._watch = Watch(events)
        self._tracker = Tracker(flow, self._pool, events)
        self._scripts = scripts.Scripts(request.folder)
        self._reporter = Reporter(flow, request, log)
        own = self._own_values([*INHERITED.values(), BATCH_TIME])
        self._submitter = NodeSubmitter(
            Submitter(lambda: self._pool, config),
            request,
            saved.start.job,
            {name: value for name, value in own.items() if isinstance(value, str)},
        )
        self._reported: dict[str, str] = {}
        self._report_at = self._limits_read = 0.0
        self._ids: list[int] = []  # Reserved, and not yet used.
        self._check_at = time.monotonic() + CHECK_SECONDS
        self._unsent: dict[Node, NewCluster] = {}  # They wait at a limit on the queue.
        self._has_waited = False

    def run(self, signals: Signals) -> int:
        """Poll, act and report until the DAG ends, and return its exit code."""
        flow = self._flow
        self._reporter.mark(f"DAGMAN_STARTED {self._start.job}.0")
        self._report()
        self._recover()
        while True:
            if signals.removed and flow.stop is not REMOVAL:
                flow.end_early(REMOVAL)
            self._poll()
            is_busy = self._act()
            if (code := flow.exit_code) is not None:
                self._finish(code)
                return code
            now = time.monotonic()
            if now >= self._report_at:
                self._report()
            due = min(self._report_at, *(one.next_due for one in flow.scripts.values()))
            if not is_busy:
                self._watch.wait(max(due - now, 0) if not flow.halted else REPORT_SECONDS)

    def _recover(self) -> None:
        """After a restart, catch up with the jobs, and submit clusters that the pool lacks."""
        flow, tracker = self._flow, self._tracker
        logged = tracker.read_log(again=True)
        for cluster in tracker.reconcile([cluster for cluster, _ in flow.jobs.clusters()]):
            node = flow.jobs.node(cluster)
            unwanted = node and (flow.is_stopped(node) or flow.progress[node].inherited)
            if not node or unwanted or cluster in logged:
                tracker.mark_removed(cluster)
            elif new := self._make(node, cluster):
                self._store()
                self._submit({node: new})

    def _poll(self) -> None:
        """Tell the workflow about job events, ended scripts and the halt file."""
        flow, now = self._flow, time.monotonic()
        self._tracker.read_log()
        while self._tracker.result_notes:
            node, note = self._tracker.result_notes.pop(0)
            self._warn(node, [note])
            self._result_notes += [note][: MAX_RESULT_NOTES - len(self._result_notes)]
        for ended in self._scripts.ended():
            flow.script_ended(*ended, now)
        if now >= self._check_at:
            self._check_at = now + CHECK_SECONDS
            unsent = {new["id"] for new in self._unsent.values()}
            sent = [cluster for cluster, _ in flow.jobs.clusters() if cluster not in unsent]
            for cluster in self._tracker.reconcile(sent):
                self._tracker.mark_removed(cluster)
        if flow.halted != os.path.exists(halt := self._request.path(".halt")):
            flow.halted = not flow.halted
            self._log.info(f"Halted until {halt} is deleted." if flow.halted else "Going on.")

    def _act(self) -> bool:
        """Submit nodes, start scripts and remove jobs. Returns whether more may be due at once."""
        flow, deadline, batch, is_busy = self._flow, time.monotonic() + BATCH_SECONDS, {}, False
        self._retry_unsent()
        while not self._unsent and time.monotonic() < deadline and (node := flow.next_to_submit()):
            is_busy = True
            if new := self._make(node):
                batch[node] = new
        due = flow.next_scripts(time.monotonic())
        self._store()
        for node, kind in due:
            flow.note(node, f"{kind}_SCRIPT_STARTED")
            self._scripts.start(node, kind, scripts.macros(flow, node, kind, self._start.job))
        self._submit(batch)
        self._store()
        if clusters := flow.to_remove:
            flow.to_remove = []
            reason = flow.stop.cause if flow.stop else "another job of its DAG node failed"
            self._tracker.remove(clusters, reason)
        self._reporter.take_notes()
        return is_busy or bool(self._scripts.unstarted)

    def _make(self, node: Node, cluster: int = 0) -> NewCluster | None:
        """Make a node's cluster, or tell the workflow why that failed and return None."""
        try:
            new, warnings = self._submitter.make(self._flow, node, cluster or self._next_id())
        except (KunturError, OSError) as error:
            self._flow.not_submitted(node, " ".join(str(error).replace("\n", ";").split()))
            return None
        if warnings and not cluster and node not in self._warned:  # A retry is not counted.
            self._warned.add(node)
            self._warn(node, warnings)
        self._flow.submitting(node, new["id"], job_count(new["blocks"]))
        return new

    def _warn(self, node: Node | None, texts: list[str]) -> None:
        for text in texts:
            if shown := self._warnings.add(node, text):
                self._log.info(f"WARNING: {shown}")

    def _next_id(self) -> int:
        if not self._ids:
            count = min(self._flow.counts[Phase.READY], MAX_RESERVED_IDS)
            first = self._pool.reserve(count)
            self._ids = list(range(first, first + count))
        return self._ids.pop(0)

    def _submit(self, batch: dict[Node, NewCluster]) -> None:
        """Queue the clusters in one request. If it is refused, try each cluster by itself."""
        try:
            self._warn(None, queue(self._pool, list(batch.values())))
        except KunturError as error:
            if isinstance(error, QueueFullError):
                self._unsent |= batch
                if not self._has_waited:
                    self._log.info(f"Waiting to submit more nodes: {error.cause}.")
                self._has_waited = True
                return
            for node, new in batch.items():
                if len(batch) > 1:
                    self._submit({node: new})
                elif self._tracker.reconcile([new["id"]]):  # Or an earlier try got through.
                    self._flow.not_submitted(node, f"{error.cause}; {error.fix}".rstrip("; "))

    def _retry_unsent(self) -> None:
        """Submit the nodes that wait at a limit, one by one, until it refuses one again."""
        flow, rest, self._unsent = self._flow, self._unsent, {}
        for node, new in rest.items():
            if flow.is_stopped(node):
                self._tracker.mark_removed(new["id"])
            elif self._unsent or (flow.halted and not flow.stop):
                self._unsent[node] = new
            else:
                self._submit({node: new})

    def _store(self) -> None:
        """Write the workflow's changes to the journal.

        If the DAG has just stopped, kill scripts.
        """
        flow, warnings = self._flow, self._warnings.take_changed()
        if flow.changed or warnings or flow.stop is not self._stored_stop:
            nodes = list(flow.changed.values())
            self._journal.add(Entry(time.time(), nodes, flow.stop, warnings=warnings))
            flow.changed.clear()
        if flow.stop and flow.stop is not self._stored_stop:
            self._stored_stop = flow.stop
            self._log.info(f"Stopping: {flow.stop.cause}.")
            self._scripts.kill_all_but(flow.dag.final)

    def _own_values(self, names: list[str]) -> dict[str, object]:
        """Evaluate expressions in the ad of the DAG's own job."""
        ids = [str(self._start.job)]
        rows = list(self._pool.rows({"source": "queue", "select": {"ids": ids}, "columns": names}))
        return dict(zip(names, rows[0], strict=True)) if rows else {}

    def _read_limits(self) -> None:
        values = self._own_values(list(THROTTLES))
        jobs, idle, *scripts = (n if isinstance(n := values.get(k), int) else 0 for k in THROTTLES)
        self._flow.limits = Limits(jobs, idle, dict(zip(self._flow.scripts, scripts, strict=True)))

    def _report(self) -> None:
        """Publish the DAG's progress, and read the throttles, which a user may have edited."""
        began, attributes = time.monotonic(), reports.attributes(self._flow)
        if self._result_notes:  # For `kuntur why`.
            attributes["DAG_ResultNotes"] = f"{{{', '.join(map(quote, self._result_notes))}}}"
        changes = {k: v for k, v in attributes.items() if self._reported.get(k) != v}
        self._reporter.snapshot(time.time(), changed=bool(changes), first=not self._reported)
        try:
            if changes or began > self._limits_read + IDLE_SECONDS:
                self._limits_read = began
                self._read_limits()
            if changes:
                ids = [str(self._start.job)]
                self._pool.act({"action": "edit", "select": {"ids": ids}, "attributes": changes})
        except KunturError as error:
            self._log.warn(f"cannot update the ad of the DAG's job: {error}")
        self._reported = attributes
        now = time.monotonic()
        self._report_at = now + max(REPORT_SECONDS, 10 * (now - began))

    def _take_subdag_warnings(self) -> None:
        for node, progress in self._flow.progress.items():
            if node.is_subdag and progress.cluster:
                inner = self._request.inner(node.directory, str(node.source))
                with contextlib.suppress(KunturError, OSError):  # The sub-DAG has reported it.
                    saved = journal.load(inner.path(journal.SUFFIX))
                    self._warn(node, list(map(str, saved.warnings.values())) if saved else [])
        self._store()

    def _finish(self, code: int) -> None:
        """Write the rescue file if the DAG failed, then the last reports and the exit code."""
        flow, request = self._flow, self._request
        self._take_subdag_warnings()
        self._log.info(*(f"WARNING: {one}" for one in self._warnings.shown.values() if one.more))
        if code:
            path = rescue.path_of(request, self._start.rescue)
            ordinary = (p for node, p in flow.progress.items() if node is not flow.dag.final)
            rescue.write(path, request, ordinary)
            self._log.info(f"Wrote the rescue file {path}.")
        self._report()
        self._reporter.write(request.path(".metrics"), [reports.metrics(flow, self._start)])
        self._reporter.mark(f"DAGMAN_FINISHED {code}")
        self._journal.add(Entry(time.time(), [], flow.stop, code))
