"""condor_history: the jobs that have left the queue."""

import re

from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.dates import parse_time, require_time
from kuntur.cli.arguments.options import Arguments, Command, Option
from kuntur.cli.arguments.selection import (
    CONSTRAINT,
    constraints,
    expression,
    id_constraint,
    job_id,
    limit,
    select,
)
from kuntur.cli.render.job_columns import ENDED
from kuntur.cli.render.output import OUTPUT_OPTIONS, for_scripts, not_implemented, print_ads
from kuntur.cli.render.sources import Jobs, Reversed, Source
from kuntur.cli.render.tables import lay_out, rendered, write_lines
from kuntur.client.pool import Pool
from kuntur.errors import KunturError

COMMAND = Command(
    "condor_history [CLUSTER | CLUSTER.PROC | USER]... [options]",
    "Show the jobs that have left the queue, newest first.",
    [
        CONSTRAINT,
        Option(
            "since", "DATE|JOB|EXPR", "Stop at this date, this job, or the first that meets EXPR."
        ),
        Option(
            "completedsince", "TIME", "Stop at a job that had completed by this date or Unix time."
        ),
        Option("backwards", "", "List the newest first, as by default."),
        Option("forwards", "", "List the oldest first."),
        *OUTPUT_OPTIONS,
        *POOL_OPTIONS,
        *not_implemented("scanlimit file search local startd epochs userlog print-format debug"),
    ],
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    pool = connect(arguments)
    conditions, stops = _since(arguments, pool)
    selection = select(arguments.words, [*constraints(arguments), *conditions])
    forwards, count = arguments.has("forwards"), limit(arguments)
    since = " || ".join(f"({stop})" for stop in stops)
    jobs: Source = Jobs(pool, "history", selection, None if forwards else count, since)
    if forwards:
        jobs = Reversed(jobs, count)
    if for_scripts(arguments):
        print_ads(arguments, jobs, jobs=True, no_json="[\n]\n")
    else:
        write_lines(lay_out(ENDED, rendered(ENDED, jobs)), arguments)
    return 0


def _since(arguments: Arguments, pool: Pool) -> tuple[list[str], list[str]]:
    """Translate -since and -completedsince into filters, and conditions that end the list."""
    conditions, stops = [], []
    for text in arguments.all("since"):
        job = job_id(text)
        if job and (
            not _may_be_time(job) or list(Jobs(pool, "history", {"ids": [job]}, 1).rows([]))
        ):
            stops.append(id_constraint(job))
        elif (start := parse_time(text, "-since")) is not None:
            # Not a stop: a job that stayed in the queue after its end comes out of order.
            conditions.append(f"EnteredCurrentStatus >= {start}")
        else:
            stops.append(_stop(text))
    for text in arguments.all("completedsince")[-1:]:
        start = require_time(text, "-completedsince")
        stops.append(f"CompletionDate > 0 && CompletionDate <= {start}")
    return conditions, stops


def _may_be_time(job: str) -> bool:
    """Whether a cluster's number could also be a date such as 20261224, or a Unix time."""
    return bool(re.fullmatch(r"20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])|\d{10}", job))


def _stop(text: str) -> str:
    from kuntur.classad import parse

    stop = expression(text, "-since")
    if not parse(stop).references and stop not in ("true", "false"):
        fix = "write a date as 2026-12-24, a job as 12.3, or a condition such as ExitCode != 0"
        raise KunturError(f"-since {text} is not a date, a job or a condition on jobs", fix)
    return stop
