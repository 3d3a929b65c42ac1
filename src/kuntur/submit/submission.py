"""Reads a submit file, and makes a block of jobs at each queue statement."""

import re
from collections.abc import Collection, Sequence

from kuntur.classad import quote
from kuntur.config.settings import general, site
from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError
from kuntur.macros import Definition, Reader, Statement
from kuntur.macros.syntax import excerpt
from kuntur.model.api import Block, NewCluster
from kuntur.model.limits import MAX_DESCRIBED_JOBS, check_submission
from kuntur.submit.built_in import new_table
from kuntur.submit.context import Context
from kuntur.submit.likely_mistakes import warn_about_likely_mistakes
from kuntur.submit.macros import BlockMacros
from kuntur.submit.merge_blocks import merge_job
from kuntur.submit.queue.items import run_command
from kuntur.submit.queue.statement import Queue, read_queue
from kuntur.submit.shared_names import mark_shared_names
from kuntur.submit.subjects.policy import CLUSTER_WIDE, NO_LIMIT
from kuntur.submit.table import is_command, make_block
from kuntur.submit.unused import likely_command, warn_about_unused

COMMAND_LINE = "the command line"
DAG_WORDS = ("JOB", "PARENT", "VARS", "SPLICE", "SUBDAG")
LATE_COMMANDS = ("max_idle", "materialize_max_idle", "max_materialize")

_QUEUE = re.compile(r"\s*queue(?![\w.])", re.IGNORECASE)


class Submission:
    """One submit file with its command-line options. `read` turns it into clusters of jobs."""

    def __init__(
        self,
        context: Context,
        *,
        before: Sequence[str | Definition] = (),
        append: Sequence[str | Definition] = (),
        queue: str | None = None,
        default: Queue | None = None,
        queue_where: str = f"{COMMAND_LINE}:1",
        max_jobs: int | None = None,
        single_cluster: bool = False,
        factory: bool = False,
        warn_unused: bool = True,
        offered: Collection[str] = (),
    ) -> None:
        """`before` are lines that precede the file. `append` are lines that precede each queue
        statement. `queue` is the rest of the statement, for a file that has none, and
        `queue_where` its place. `default` is queued if there is no statement at all.
        `offered` are names of macros that the file need not use."""
        self._context = context
        self._before = before
        self._queues = [line for line in append if isinstance(line, str) and _QUEUE.match(line)]
        self._append = [line for line in append if line not in self._queues]
        self._queues += [] if queue is None else [f"queue {queue}"]
        self._default = default
        self.used_default = False
        self._queue_where = queue_where
        self._max_jobs = max_jobs
        self._single_cluster = single_cluster
        self._is_factory = factory or context.config[settings.SUBMIT_FACTORY_JOBS_BY_DEFAULT]
        self._warn_unused = warn_unused
        self._offered = offered
        self._clusters: list[NewCluster] = []
        self._executable: str | None = None
        self._jobs = 0
        self._next_proc = 0
        self._can_merge = False
        self._has_queued = False
        self._commands: dict[str, str] = {}  # As BlockMacros takes them.
        self._variables: dict[str, str] = {}
        self._file = ""

    def read(self, text: str, name: str, *, is_file: bool = True) -> list[NewCluster]:
        """Return the clusters that `text` describes. Warnings are added to the context."""
        self._file = name if is_file else ""
        self._context.submit_file = self._context.files.absolute(self._file)
        self._table = new_table(self._context, self._file)
        self._table.used.update(map(str.lower, self._offered))
        self._reader = Reader(
            self._table,
            submit=True,
            trailing_comments=self._context.config[general.TRAILING_COMMENTS],
            include=lambda path: self._context.files.read(path, "included file"),
            run=lambda command: run_command(command, self._context),
            templates=self._template,
        )
        try:
            self._define(self._before)
            for statement in self._reader.read(text, name):
                if self._queues and _QUEUE.match(statement.text):
                    cause = "there is a queue statement both here and on the command line"
                    raise KunturError(cause, "keep one of them", statement.where)
                self._run_queue(statement)
            source, _, number = self._queue_where.rpartition(":")
            for line in self._queues:
                for statement in self._reader.read("\n" * (int(number) - 1) + line, source):
                    self._run_queue(statement)
            if self._default and not self._has_queued:
                self.used_default = True
                self._run_queue(Statement("queue", name, lambda: None), self._default)
        finally:
            for warning in self._reader.warnings:
                self._context.warn(warning)
        if not self._has_queued:
            where = f"{name}:{text.rstrip().count(chr(10)) + 1}"
            raise KunturError("there is no queue statement", "end the file with `queue`", where)
        if self._clusters and self._warn_unused:
            warn_about_unused(
                self._table, self._table.take_recent(), self._variables, self._context
            )
            warn_about_likely_mistakes(self._table, self._variables, self._clusters, self._context)
        mark_shared_names(self._clusters)
        for cluster in self._clusters:
            self._spread_limits(cluster["blocks"])
        return self._clusters

    def _define(self, lines: Sequence[str | Definition]) -> None:
        for line in lines:
            if isinstance(line, Definition):
                self._table.define(line.name, line.text, line.where)
                continue
            for statement in self._reader.read(line, COMMAND_LINE):
                raise _not_a_command(statement)

    def _run_queue(self, statement: Statement, given: Queue | None = None) -> None:
        """Run a queue statement. `given` replaces the statement's own count and items."""
        keyword = _QUEUE.match(statement.text)
        if not keyword:
            raise _not_a_command(statement)
        self._define(self._append)
        self._has_queued = True
        recent = self._table.take_recent()
        self._commands |= {key: one.name for key, one in recent.items() if is_command(key)}
        try:
            text = self._table.expand(statement.text[keyword.end() :], statement.where)
            queue = given or read_queue(text, statement, self._table, self._context)
            self._count(queue.jobs)
            if queue.jobs:
                self._add_block(queue, statement.where)
                self._note_variables(queue, statement.where)
            else:
                self._context.warn(f"{statement.where}: this queue statement makes no jobs")
        except KunturError as error:
            raise error.at(statement.where) from None

    def _note_variables(self, queue: Queue, where: str) -> None:
        """Record the queue's variables, for the warnings about unused names."""
        used = self._table.used
        used.update([name for heading, name in queue.headings.items() if heading in used])
        self._variables |= dict.fromkeys(queue.names, where)
        commands = {name.lower() for name in queue.commands}
        for name in queue.names:
            if is_command(key := name.lower()) and key not in used and key not in commands:
                self._context.warn(
                    f"{where}: the column {name} is unused, and does not set the command of its "
                    f"name; for that, add the line `{name} = $({name})`"
                )
        if queue is self._default:
            used.update(map(str.lower, queue.names))

    def _count(self, jobs: int) -> None:
        """Add to the number of jobs, and refuse a total above the limits."""
        self._jobs += jobs
        most = self._context.config[site.MAX_JOBS_PER_SUBMISSION]
        is_late = self._is_factory or any(map(self._table.get, LATE_COMMANDS))
        check_submission(self._jobs, max(most, MAX_DESCRIBED_JOBS) if is_late else most)
        if self._max_jobs and 0 < self._max_jobs < self._jobs:
            cause = f"{self._jobs:,} jobs are more than -maxjobs {self._max_jobs}"
            raise KunturError(cause, "queue fewer, or raise -maxjobs")

    def _add_block(self, queue: Queue, where: str) -> None:
        """Make the jobs of a queue statement. A new executable starts a new cluster."""
        definition = self._table.get("executable") or self._table.get("cmd")
        executable = definition.text if definition else ""
        if executable != self._executable:
            if self._clusters and self._single_cluster:
                cause = "a new executable starts a second cluster, which -single-cluster forbids"
                raise KunturError(cause, "submit the two parts separately")
            self._clusters.append(NewCluster(id=0, blocks=[]))
            self._executable, self._next_proc = executable, 0
        procs = range(self._next_proc, self._next_proc + queue.jobs)
        if 0 < (most := self._context.config[settings.SUBMIT_MAX_PROCS_IN_CLUSTER]) < procs.stop:
            cause = f"{procs.stop:,} jobs are more than the {most:,} that a cluster may have"
            raise KunturError(cause, "submit them in parts, or raise SUBMIT_MAX_PROCS_IN_CLUSTER")
        macros = BlockMacros(
            self._table, self._commands, queue, where, procs, self._cluster_id, self._context
        )
        block = make_block(self._context, macros)
        for name, command in CLUSTER_WIDE.items():
            if name in block["numbered"] or name in block["columns"]:
                cause = f"{command} differs from job to job"
                raise KunturError(cause, "give it one value", macros.where(command))
        if self._file:
            block["shared"].setdefault("JobSubmitFile", quote(self._file))
        self._cluster_id()
        blocks = self._clusters[-1]["blocks"]
        if not (blocks and self._can_merge and len(procs) == 1 and merge_job(blocks[-1], block)):
            blocks.append(block)
        self._can_merge = len(procs) == 1
        self._next_proc = procs.stop

    def _cluster_id(self) -> int:
        cluster = self._clusters[-1]
        cluster["id"] = cluster["id"] or self._context.new_cluster()
        return cluster["id"]

    def _spread_limits(self, blocks: list[Block]) -> None:
        """Copy each cluster-wide command to all blocks, wherever in the file it was set."""
        limits = {"JobMaterializeLimit": NO_LIMIT} if self._is_factory else {}
        for block in blocks:
            limits |= {
                name: block["shared"][name] for name in CLUSTER_WIDE.keys() & block["shared"]
            }
        for block in blocks:
            block["shared"].update(limits)

    def _template(self, category: str, name: str) -> str | None:
        config = self._context.config
        known = [word.lower() for word in config[settings.SUBMIT_TEMPLATE_NAMES]]
        if category.lower() != "template" or name.lower() not in known:
            return None
        definition = config.table.get(f"SUBMIT_TEMPLATE_{name}")
        return definition.text if definition else None


def _not_a_command(statement: Statement) -> KunturError:
    word, *rest = re.split(r"[\s:]+", statement.text.strip(), maxsplit=1)
    guess = likely_command(word, ["queue"])
    if guess == "queue":
        fix = "did you mean queue?"
    elif guess and rest:
        fix = f"did you mean {excerpt(f'{guess} = {rest[0]}')}?"
    elif word.upper() in DAG_WORDS:
        fix = "if this is a DAG, it is for condor_submit_dag"
    else:
        fix = "write `name = value`, or start the line with # to make it a comment"
    cause = f"{excerpt(statement.text)} is neither `name = value` nor a queue statement"
    return KunturError(cause, fix, statement.where)
