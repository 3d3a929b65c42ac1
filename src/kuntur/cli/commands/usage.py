"""kuntur usage: what each batch requested, what it used, and what to request next time."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.dates import require_time
from kuntur.cli.arguments.options import JSON, Command, Option, printed_json
from kuntur.cli.arguments.selection import CONSTRAINT, constraints, limit, select
from kuntur.cli.render.sources import Jobs
from kuntur.cli.render.tables import Column, duration, lay_out, printable, write_lines
from kuntur.model import api
from kuntur.model.codes import DISK_EXCEEDED, MEMORY_EXCEEDED, Hold
from kuntur.model.parallel import CPU_SECONDS_PER_NODE

HISTORY = 10_000
COMMAND = Command(
    "kuntur usage [CLUSTER | CLUSTER.PROC | USER]... [options]",
    "For each batch of your jobs, or of those that are named, show what was requested and the\n"
    "most that a job used, and suggest requests.",
    [
        CONSTRAINT,
        Option("allusers", "", "Show everybody's batches."),
        Option("since", "DATE", "Leave out the jobs that ended before this date."),
        Option("limit", "N", f"Read the newest N jobs in history, and not {HISTORY:,}."),
        JSON,
        *POOL_OPTIONS,
    ],
)
HEADROOM = 1.2
WASTE = 1.5  # A request of less than this many times the suggestion is left alone.
SHORTEST_SECONDS = 10  # A shorter run is mostly start-up, and says little about cores.
IDLE_CORE = 0.15  # A job that uses 1.1 cores needs one.
SECONDS = (
    "ifThenElse(JobStatus == 2 || JobStatus == 7, time() - JobCurrentStartDate, "
    "LastRemoteWallClockTime)"
)
STOPPED_FOR = f"ifThenElse(HoldReasonCode =?= {Hold.OUT_OF_RESOURCES.value}, HoldReasonSubCode, 0)"


class Resource(NamedTuple):
    """A resource's submit command, and the expressions for the amounts requested and used."""

    command: str
    asked: str
    used: str
    exceeded: int = 0  # The subcode of the hold.


CORES = Resource("request_cpus", "RequestCpus", f"{CPU_SECONDS_PER_NODE} / {SECONDS}")
RESOURCES = (
    CORES,
    Resource("request_memory", "RequestMemory", "MemoryUsage", MEMORY_EXCEEDED),
    Resource("request_disk", "RequestDisk / 1024.0", "DiskUsage / 1024.0", DISK_EXCEEDED),
)
DEFAULT_FLAGS = {"request_memory": "DefaultRequestMemory", "request_disk": "DefaultRequestDisk"}
LEAST_MIB = 128
HEADINGS = ("JOBS", "LONGEST", "CORES", "USED", "MEMORY", "USED", "DISK", "USED")


class PeakUsage:
    """The most of one resource that any job of a batch requested, and used."""

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self.asked: float | None = None
        self.used: float | None = None
        self.stopped = False

    def show(self, amount: float | None) -> str:
        if amount is None:
            return "-"
        if self.resource is CORES:
            return f"{amount:.1f}".removesuffix(".0")
        if amount < 1024:
            return f"{math.ceil(amount)}M"
        return f"{amount / 1024:.1f}".removesuffix(".0") + "G"

    def suggestion(self) -> str | None:
        """Return a better value to request, or None if the current request is good enough."""
        if self.used is None:
            return None
        if self.resource is CORES:
            cores = max(math.ceil(self.used - IDLE_CORE), 1)
            return None if cores == (self.asked or 1) else str(cores)
        # A job that was stopped might have gone on growing.
        wanted = 2 * max(self.used, self.asked or 0) if self.stopped else self.used * HEADROOM
        step = LEAST_MIB if wanted <= 4096 else 1024
        mib = max(math.ceil(wanted / step), 1) * step
        asked = LEAST_MIB if self.asked is None else self.asked
        if not self.stopped and self.used <= asked < mib * WASTE:
            return None
        return f"{mib}M" if mib % 1024 else f"{mib // 1024}G"


class Batch:
    """The job count, longest run time and peak usage of one batch."""

    def __init__(self) -> None:
        self.jobs = 0
        self.first_cluster = math.inf
        self.longest = 0.0
        self.peaks = [PeakUsage(resource) for resource in RESOURCES]

    def add(
        self, cluster: float, seconds: float, stopped_for: float, cells: list[api.Cell]
    ) -> None:
        self.jobs += 1
        self.first_cluster = min(self.first_cluster, cluster)
        self.longest = max(self.longest, seconds)
        for peak, asked, used in zip(self.peaks, cells[::2], cells[1::2], strict=True):
            if isinstance(asked, int | float):
                peak.asked = max(peak.asked or 0, asked)
            is_meaningful = seconds >= SHORTEST_SECONDS or peak.resource is not CORES
            if isinstance(used, int | float) and is_meaningful:
                peak.used = max(peak.used or 0, used)
            peak.stopped |= 0 < stopped_for == peak.resource.exceeded


def _asked(resource: Resource) -> str:
    """Return an expression for the request, which is undefined if the job has the default."""
    if not (flag := DEFAULT_FLAGS.get(resource.command)):
        return resource.asked
    name = resource.asked.split()[0]
    # The flag outlives an edit of the request, which then is a plain number.
    unasked = f'{flag} =?= true && !regexp("^[0-9.]+$", unparse({name}))'
    return f"ifThenElse({unasked}, undefined, {resource.asked})"


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    conditions = [*constraints(arguments), "NumJobStarts > 0"]
    for text in arguments.all("since"):
        start = require_time(text, "-since")
        conditions.append(f"(JobStatus != 3 && JobStatus != 4) || EnteredCurrentStatus >= {start}")
    selection = select(arguments.words, conditions)
    if not (arguments.words or arguments.has("allusers")):
        selection["mine"] = True
    pool = connect(arguments)
    columns = ["Owner", "JobBatchName", "ClusterId", "ProcId", SECONDS, STOPPED_FOR]
    columns += [text for resource in RESOURCES for text in (_asked(resource), resource.used)]
    sources = (
        Jobs(pool, "queue", selection),
        Jobs(pool, "history", selection, limit(arguments) or HISTORY),
    )
    # By id, since a job may leave the queue between the two questions.
    jobs = {(str(row[2]), str(row[3])): row for source in sources for row in source.rows(columns)}
    batches: dict[tuple[str, str], Batch] = {}
    for owner, name, cluster, _, seconds, stopped_for, *cells in jobs.values():
        key = str(owner), name if isinstance(name, str) and name else f"ID: {cluster}"
        figures = (n if isinstance(n, int | float) else 0 for n in (cluster, seconds, stopped_for))
        if key not in batches:
            batches[key] = Batch()
        batches[key].add(next(figures), next(figures), next(figures), cells)
    ordered = sorted(batches.items(), key=lambda item: item[1].first_cluster)
    if printed_json(arguments, [_as_json(*key, batch) for key, batch in ordered]):
        return 0
    if batches:
        write_lines(_report(dict(ordered)), arguments)
    else:
        print("None of these jobs has run yet, so there is no usage to show.")
    return 0


def _as_json(owner: str, name: str, batch: Batch) -> dict[str, object]:
    """Describe a batch for -json. Sizes are in MiB, and `suggested` is for a submit file."""
    return {"owner": owner, "batch": name, "jobs": batch.jobs, "longest_seconds": batch.longest} | {
        one.resource.command: {"asked": one.asked, "used": one.used, "suggested": one.suggestion()}
        for one in batch.peaks
    }


def _report(batches: dict[tuple[str, str], Batch]) -> Iterator[str]:
    columns = [Column("OWNER"), Column("BATCH_NAME")]
    columns += [Column(heading.rjust(7), right=True) for heading in HEADINGS]
    rows = (
        [*key, str(batch.jobs), duration(batch.longest)]
        + [peak.show(amount) for peak in batch.peaks for amount in (peak.asked, peak.used)]
        for key, batch in batches.items()
    )
    yield from lay_out(columns, rows)
    for (owner, name), batch in batches.items():
        changes = [(t.resource.command, text) for t in batch.peaks if (text := t.suggestion())]
        if changes:
            yield from ("", printable(f"For {name} of {owner}, try:"))
            yield from (f"  {command} = {text}" for command, text in changes)
