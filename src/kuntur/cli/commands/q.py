"""condor_q: the jobs in the queue."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping

from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Arguments, Command, Option
from kuntur.cli.arguments.selection import CONSTRAINT, constraints, limit, select
from kuntur.cli.render import dag_rows, job_columns
from kuntur.cli.render.batches import batch_lines, count_states
from kuntur.cli.render.output import OUTPUT_OPTIONS, for_scripts, not_implemented, print_ads
from kuntur.cli.render.sources import Jobs
from kuntur.cli.render.tables import lay_out, printable, rendered, write_lines
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.model import api

COMMAND = Command(
    "condor_q [CLUSTER | CLUSTER.PROC | USER]... [options]",
    "Show your jobs in the queue, or those that are named, with a row for each batch.",
    [
        CONSTRAINT,
        Option("allusers", "", "Show everybody's jobs.", aliases=("a",)),
        Option("submitter", "USER", "Show this user's jobs.", aliases=("s",)),
        Option("global", "", "Ask every access point, as by default.", aliases=("g",)),
        Option("nobatch", "", "Show a row for each job."),
        Option("batch", "", "Show a row for each batch, with -run, -hold or -idle too."),
        Option("dag", "", "Show a row for each job, with a DAG's nodes below its job."),
        Option("run", "", "Show running jobs and where they run.", aliases=("r", "running")),
        Option("hold", "", "Show held jobs and why they are held.", aliases=("held",)),
        Option("idle", "", "Show waiting jobs and what they ask for.", aliases=("i",)),
        Option("grid", "", "Show grid jobs, with their state and id in Slurm or EC2."),
        Option("analyze", "", "Say how many machines could run each job, and why it waits."),
        Option("better-analyze", "", "Do as -analyze, and count the slots that meet each clause."),
        Option("totals", "", "Show only how many jobs are in each state."),
        Option("currentrun", "", "Show the current run's time as RUN_TIME, as by default."),
        Option("stream-results", "", "Print jobs as they arrive, as by default."),
        *OUTPUT_OPTIONS,
        *POOL_OPTIONS,
        *not_implemented(
            "reverse-analyze unmatchable machine mconstraint slotads "
            "userprios nouserprios verbose schedd-constraint jobads userlog factory jobset "
            "autocluster cputime cumulative-time goodput io print-format expert debug"
        ),
    ],
)
# For each option: the jobs that it keeps, their columns, and whether totals follow them.
VIEWS = {
    "run": ("JobStatus == 2 || JobStatus == 7", job_columns.RUNNING, False),
    "hold": ("JobStatus == 5", job_columns.HELD, True),
    "idle": ("JobStatus == 1", job_columns.IDLE, False),
    "grid": ("JobUniverse == 9", job_columns.GRID, False),
}
STATES = ("completed", "removed", "idle", "running", "held", "suspended")


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    views = [name for name in VIEWS if arguments.has(name)]
    if len(views) > 1:
        raise KunturError(f"-{views[0]} and -{views[1]} exclude each other", "give one of them")
    conditions = constraints(arguments) + [VIEWS[name][0] for name in views]
    words = arguments.words + arguments.all("submitter")
    selection = select(words, conditions)
    if not (words or arguments.has("allusers")):
        selection["mine"] = True
    pool = connect(arguments)
    if arguments.has("analyze") or arguments.has("better-analyze"):
        from kuntur.cli.commands.why import analyze

        return analyze(pool, selection, arguments)
    if for_scripts(arguments):
        print_ads(arguments, Jobs(pool, "queue", selection, limit(arguments)), jobs=True)
    else:
        write_lines(_report(pool, arguments, selection, views[0] if views else None), arguments)
    return 0


def _report(
    pool: Pool, arguments: Arguments, selection: api.Selection, view: str | None
) -> Iterator[str]:
    """Yield the lines of the usual listing: the heading, the batches or jobs, and the totals."""
    by_batch = arguments.has("batch") or not (
        view or arguments.has("nobatch") or arguments.has("dag")
    )
    if by_batch or arguments.has("dag"):
        selection["batch_ids"] = True
    if count := limit(arguments):
        selection = _first(pool, selection, count)
    summary = pool.summary(selection)
    groups = summary["groups"]
    dags = dag_rows.node_counts(pool, groups)
    now = time.strftime("%m/%d/%y %H:%M:%S")
    yield from ("", "", f"-- Schedd: {printable(summary['name'])} : <local> @ {now}")
    if not arguments.has("totals"):
        if by_batch:
            yield from batch_lines(groups, dags)
        else:
            _, columns, with_totals = VIEWS[view] if view else ("", job_columns.QUEUED, True)
            jobs = Jobs(pool, "queue", selection)
            if arguments.has("dag"):
                yield from dag_rows.tree_lines(columns, jobs)
            else:
                yield from lay_out(columns, rendered(columns, jobs))
            if not with_totals:
                return
        yield ""
    uncounted = count_states([group for group in groups if group["cluster"] in dags])
    yield f"Total for query: {_totals(count_states(groups) - uncounted)} "
    yield f"Total for all users: {_totals(Counter(summary['all_users']) - uncounted)}"
    yield ""


def _first(pool: Pool, selection: api.Selection, count: int) -> api.Selection:
    """Narrow a selection to its first `count` jobs."""
    rows = Jobs(pool, "queue", selection, count).rows(["ClusterId", "ProcId"])
    ids = [f"{cluster}.{proc}" for cluster, proc in rows]
    return api.Selection(ids=ids) if ids else selection


def _totals(counts: Mapping[str, int]) -> str:
    states = ", ".join(f"{counts.get(state, 0)} {state}" for state in STATES)
    return f"{sum(counts.values())} jobs; {states}"
