"""Tracks the nodes' jobs through their event log, and checks the result against the pool."""

import re

from kuntur.classad import quote
from kuntur.client.pool import Pool
from kuntur.dag.graph import Node
from kuntur.dag.progress import REMOVED
from kuntur.dag.workflow import Workflow
from kuntur.eventlog.reader import LogReader
from kuntur.model import api
from kuntur.model.codes import RESULTS_NOTE, Event, Status

JOB_STATES: dict[int, str] = {
    Event.SUBMIT: "SUBMIT",
    Event.EXECUTE: "EXECUTE",
    Event.EVICTED: "JOB_EVICTED",
    Event.TERMINATED: "JOB_TERMINATED",
    Event.ABORTED: "JOB_ABORTED",
    Event.HELD: "JOB_HELD",
    Event.RELEASED: "JOB_RELEASED",
}
_EXIT = re.compile(rb"\n\t\(\d\) (?:Normal termination \(return value|Abnormal.*(signal)) (-?\d+)")


class Tracker:
    """Reports the state changes of the nodes' jobs to the workflow."""

    def __init__(self, flow: Workflow, pool: Pool, path: str) -> None:
        self._flow = flow
        self._pool = pool
        self._reader = LogReader(path)
        self._ours = f"DAGManNodesLog =?= {quote(path)}"
        self.result_notes: list[tuple[Node, str]] = []  # For the caller to take.

    def read_log(self, *, again: bool = False) -> set[int]:
        """Apply the log's new events, and return the clusters that they mention.

        `again` means that the events were read before a restart, so they are not logged a second
        time.
        """
        flow, mentioned = self._flow, set()
        while True:
            for code, cluster, proc, text in self._reader.events():
                if node := flow.jobs.node(cluster):
                    mentioned.add(cluster)
                    if code in JOB_STATES and not again:
                        flow.note(node, JOB_STATES[code], f"{cluster}.{proc}")
                    if code == Event.GENERIC and not again:
                        note = text.decode(errors="replace").partition(f" {RESULTS_NOTE}")[2]
                        self.result_notes += [(node, note)] if note else []
                    self._on_event(code, cluster, proc, text, again)
            if not self._reader.follow_replacement():
                return mentioned

    def _on_event(self, code: int, cluster: int, proc: int, text: bytes, again: bool) -> None:
        flow = self._flow
        if code == Event.TERMINATED and (found := _EXIT.search(text)):
            flow.job_ended(cluster, proc, -int(found[2]) if found[1] else int(found[2]))
        elif code == Event.ABORTED:
            flow.job_ended(cluster, proc, REMOVED)
        elif code == Event.CLUSTER_REMOVE:
            self.mark_removed(cluster)  # The jobs that it never made have no events.
        elif code == Event.HELD and not again:
            flow.job_held(cluster, proc)
        elif code == Event.HELD:
            flow.jobs.mark(cluster, proc, "held")
        elif code in (Event.EXECUTE, Event.EVICTED, Event.RELEASED):
            flow.jobs.mark(cluster, proc, "running" if code == Event.EXECUTE else "idle")

    def reconcile(self, clusters: list[int]) -> list[int]:
        """Apply the job results that history has, and return the clusters unknown to the pool."""
        if not clusters:
            return []
        queued = {
            group["cluster"] for group in self._pool.summary(self._select(clusters))["groups"]
        }
        gone = [cluster for cluster in clusters if cluster not in queued]
        columns = ["ClusterId", "ProcId", "JobStatus", "ExitBySignal ? -ExitSignal : ExitCode"]
        query = api.Query(source="history", select=self._select(gone), columns=columns)
        rows = list(self._pool.rows(query)) if gone else []
        self.read_log()
        for cluster, proc, status, value in reversed(rows):
            assert isinstance(cluster, int) and isinstance(proc, int)
            exited = status == Status.COMPLETED and isinstance(value, int)
            self._flow.job_ended(cluster, proc, int(str(value)) if exited else REMOVED)
        known = {row[0] for row in rows}
        for cluster in gone:
            if cluster in known:
                self.mark_removed(cluster)
        return [
            cluster for cluster in gone if cluster not in known and self._flow.jobs.node(cluster)
        ]

    def mark_removed(self, cluster: int) -> None:
        """Count the cluster's remaining jobs as removed."""
        if node := self._flow.jobs.node(cluster):
            for proc in range(self._flow.progress[node].jobs):
                self._flow.job_ended(cluster, proc, REMOVED)

    def remove(self, clusters: list[int], reason: str) -> None:
        self._pool.act({"action": "remove", "select": self._select(clusters), "reason": reason})

    def _select(self, clusters: list[int]) -> api.Selection:
        return api.Selection(ids=list(map(str, clusters)), mine=True, constraint=self._ours)
