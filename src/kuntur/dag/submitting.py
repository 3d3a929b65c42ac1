"""Makes the jobs of a node in this process, as condor_submit would."""

import os
import re
from collections.abc import Sequence
from itertools import islice

from kuntur.classad import quote
from kuntur.client.submitting import Submitter
from kuntur.config.settings import dag as settings
from kuntur.dag import checks, manager_job
from kuntur.dag.graph import Inline, Node
from kuntur.dag.request import Request
from kuntur.dag.workflow import Workflow
from kuntur.errors import KunturError
from kuntur.macros import Definition
from kuntur.model.api import NewCluster
from kuntur.submit.context import Context
from kuntur.submit.files import Files
from kuntur.submit.queue.statement import QUEUE_LINE
from kuntur.submit.words import literal

MAX_PARENTS_NAMED = 100
# Submit commands of the nodes, and the attributes of the DAG's job that give their values.
INHERITED = {
    "batch_name": "JobBatchName",
    "batch_id": "JobBatchId",
    "accounting_group": "AcctGroup",
    "accounting_group_user": "AcctGroupUser",
}
# When the outermost DAG was submitted. A node's output discards no file that has changed since.
BATCH_TIME = "string(KunturBatchTime ?: QDate)"

# htcondor2.dags ends a node's file with a second queue line, which HTCondor does not read.
_SECOND_QUEUE = re.compile(r"(?im)^([ \t]*queue\b.*\n)\s*queue\s*\Z")


def read_cluster(
    submitter: Submitter,
    context: Context,
    text: str,
    name: str,
    before: Sequence[Definition],
    append: Sequence[Definition] = (),
    *,
    is_file: bool,
) -> NewCluster:
    """Read a submit description that must make exactly one cluster."""
    offered = [definition.name for definition in (*before, *append)]
    submission = submitter.submission(context, before=before, append=append, offered=offered)
    clusters = submission.read(text, name, is_file=is_file)
    if len(clusters) != 1:
        cause = f"{name} has " + ("several executables" if clusters else "no jobs")
        raise KunturError(cause, "a node is one cluster of jobs")
    return clusters[0]


class NodeSubmitter:
    """Makes the cluster of a node from its submit description, its VARS and the DAG's values."""

    def __init__(
        self, submitter: Submitter, request: Request, job: int, ad: dict[str, str]
    ) -> None:
        """`ad` has the values of INHERITED and of BATCH_TIME in the DAG's job."""
        self._submitter = submitter
        self._request = request
        self._config = submitter.config
        self._job = job
        self._inherited = {key: literal(ad[name]) for key, name in INHERITED.items() if name in ad}
        if BATCH_TIME in ad:
            self._inherited["MY.KunturBatchTime"] = ad[BATCH_TIME]

    def make(self, flow: Workflow, node: Node, cluster: int) -> tuple[NewCluster, list[str]]:
        """Return the node's cluster, and the warnings about it."""
        directory = os.path.normpath(os.path.join(self._request.folder, node.directory))
        before, append = self._macros(flow, node)
        if isinstance(node.source, Inline):
            text, name = node.source.text, f"{node.source.where}: its description"
            text += "" if QUEUE_LINE.search(text) else "\nqueue"
        elif node.is_subdag:
            commands, text = self._describe_subdag(flow, node)
            before, name = [*defined(commands, node.where), *before], f"{node.source}.condor.sub"
        else:
            text = _SECOND_QUEUE.sub(r"\1", Files(directory).read(node.source, "submit file"))
            name = node.source
        is_file = isinstance(node.source, str)
        context = self._submitter.context(directory, cluster=cluster)
        new = read_cluster(self._submitter, context, text, name, before, append, is_file=is_file)
        return new, context.warnings

    def _priority(self, node: Node) -> int:
        return node.priority + self._config[settings.DAGMAN_DEFAULT_PRIORITY]

    def _describe_subdag(self, flow: Workflow, node: Node) -> tuple[dict[str, str], str]:
        inner = self._request.inner(node.directory, str(node.source))
        if flow.progress[node].retry:
            inner.flags.pop("force", None)  # A retry goes on from the try before it.
        if priority := self._priority(node):
            inner.flags["priority"] = [str(priority)]
        dag, config = inner.read()
        checks.check(inner, dag, config)
        commands, rest = manager_job.describe(inner, dag, config)
        manager_job.write_submit_file(inner, commands, rest)
        return commands, rest

    def _macros(self, flow: Workflow, node: Node) -> tuple[list[Definition], list[Definition]]:
        """Return the macros that the submit file can override, and those that override it."""
        config, name, retry = self._config, literal(node.name), str(flow.progress[node].retry)
        parents = (parent.name for link in node.above for parent in link.parents)
        named = list(dict.fromkeys(islice(parents, MAX_PARENTS_NAMED + 1)))
        parent_names = ",".join(named) if next(parents, None) is None else ""
        before = {
            "JOB": name,
            "RETRY": retry,
            "DAGManJobId": str(self._job),
            "DAG_STATUS": str(flow.status.value),
            "FAILED_COUNT": str(flow.failed),
            "DAG_PARENT_NAMES": literal(parent_names),
            "MY.DAGParentNodeNames": literal(quote(parent_names)),
            "MY.DAGManNodeRetry": retry,
            **({"priority": str(self._priority(node))} if self._priority(node) else {}),
            **self._inherited,
        }
        append = {
            "dag_node_name": name,
            "dagman_job_id": str(self._job),
            "dagman_log": literal(self._request.path(".nodes.log")),
            "submit_event_notes": f"DAG Node: {name}",
            **({"log": ""} if config[settings.DAGMAN_SUPPRESS_JOB_LOGS] else {}),
            **({"notification": "never"} if config[settings.DAGMAN_SUPPRESS_NOTIFICATION] else {}),
        }
        first = defined(before, node.where)
        last: list[Definition] = []
        for var in node.vars:
            late = config[settings.DAGMAN_DEFAULT_APPEND_VARS] if var.append is None else var.append
            (last if late else first).append(Definition(var.name, var.text, node.where))
        return first, [*last, *defined(append, node.where)]


def defined(commands: dict[str, str], where: str) -> list[Definition]:
    return [Definition(name, text, where) for name, text in commands.items()]
