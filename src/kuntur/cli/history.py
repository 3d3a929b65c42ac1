"""condor_history: the jobs that have left the queue."""

from kuntur.cli.connect import POOL_OPTIONS, connect
from kuntur.cli.job_columns import ENDED
from kuntur.cli.options import Arguments, Command, Option
from kuntur.cli.output import OUTPUT_OPTIONS, for_scripts, not_built, print_ads
from kuntur.cli.selection import CONSTRAINT, constraints, expression, job_id, limit, meeting, select
from kuntur.cli.sources import Jobs, Reversed, Source
from kuntur.cli.tables import lay_out, rendered, write_lines

COMMAND = Command(
    "condor_history [CLUSTER | CLUSTER.PROC | USER]... [options]",
    "Show the jobs that have left the queue, newest first.",
    [
        CONSTRAINT,
        Option("since", "JOB|EXPR", "Stop before this job, or the first that meets EXPR."),
        Option("completedsince", "TIME", "Stop at a job that had completed by this Unix time."),
        Option("backwards", "", "List the newest first, as by default."),
        Option("forwards", "", "List the oldest first."),
        *OUTPUT_OPTIONS,
        *POOL_OPTIONS,
        *not_built("scanlimit file search local startd epochs userlog print-format debug"),
    ],
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    selection = select(arguments.words, constraints(arguments))
    forwards, count = arguments.has("forwards"), limit(arguments)
    jobs: Source = Jobs(
        connect(arguments), "history", selection, None if forwards else count, _since(arguments)
    )
    if forwards:
        jobs = Reversed(jobs, count)
    if for_scripts(arguments):
        print_ads(arguments, jobs, jobs=True, no_json="[\n]\n")
    else:
        write_lines(lay_out(ENDED, rendered(ENDED, jobs)), arguments)
    return 0


def _since(arguments: Arguments) -> str:
    stops = [
        meeting(job) if (job := job_id(text)) else expression(text, "-since")
        for text in arguments.all("since")
    ]
    if (moment := arguments.integer("completedsince")) is not None:
        stops.append(f"CompletionDate > 0 && CompletionDate <= {moment}")
    return " || ".join(f"({stop})" for stop in stops)
