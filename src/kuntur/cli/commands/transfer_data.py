"""condor_transfer_data: fetches the outputs of spooled jobs."""

import sys

from kuntur.classad import Ad
from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Command, Option, warn
from kuntur.cli.arguments.selection import CONSTRAINT
from kuntur.cli.arguments.targets import Target, print_failure, targets
from kuntur.cli.render.output import not_implemented
from kuntur.client import spooling
from kuntur.client.pool import Pool
from kuntur.model import api
from kuntur.transfer.sandbox.spec import Rules

COMMAND = Command(
    "condor_transfer_data [CLUSTER | CLUSTER.PROC | USER]... [options]",
    "Fetch the outputs of jobs that were submitted with -spool.",
    (
        CONSTRAINT,
        Option("all", "", "All of your jobs.", aliases=("a",)),
        *POOL_OPTIONS,
        *not_implemented("addr version"),
    ),
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    chosen, pool = targets(arguments, arguments.words), connect(arguments)
    print("Fetching data files...", flush=True)
    outcomes = [_fetch(pool, target, everything=arguments.has("all")) for target in chosen]
    return 0 if all(outcomes) else 1


def _fetch(pool: Pool, target: Target, *, everything: bool) -> bool:
    ads = spooling.own_jobs(pool, target.selection)
    if not everything and not ads:
        print_failure(target, "fetch", api.Acted(matched=0, done=0, refusal=None))
        return False
    jobs = [rules for ad in ads if (rules := Rules(ad, Ad())).spooled]
    if ads and not jobs:
        print(f"WARNING: {target.name}: not spooled, so nothing waits here", file=sys.stderr)
    errors = spooling.fetch(pool, jobs, warn)
    for failure in errors:
        print(f"ERROR: {failure}", file=sys.stderr)
    return not errors
