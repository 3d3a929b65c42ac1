"""kuntur why, and condor_q -better-analyze: why a job waits, is held, or was evicted."""

import textwrap
from collections.abc import Iterator
from typing import cast

from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Arguments, Command, Option, printed_json, warn
from kuntur.cli.arguments.selection import CONSTRAINT, constraints, select
from kuntur.cli.render.tables import printable, write
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.host import supervision
from kuntur.model import api

COMMAND = Command(
    "kuntur why [CLUSTER | CLUSTER.PROC | USER]... [options]",
    "Say why jobs wait, are held or were evicted, and what to do. The default is all your jobs.",
    [CONSTRAINT, Option("json", "", "Print a JSON list, with a `cause` in each."), *POOL_OPTIONS],
)
NEED_NO_DAEMON = ("held", "succeeded", "failed", "removed")
OUTCOMES = {
    "rejected": "are rejected by your job's requirements",
    "rejecting": "reject your job because of their own requirements",
    "yours": "match and are already running your jobs",
    "others": "match but are serving other users",
    "unavailable": "match but are currently offline",
    "able": "are able to run your job",
}


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    selection = select(arguments.words, constraints(arguments))
    if not arguments.words:
        selection["mine"] = True
    answer = _ask(connect(arguments), selection, analyze=False)
    if not answer["whys"] and arguments.words:
        fix = "condor_q lists the jobs in the queue, and condor_history those that have left it"
        raise KunturError(f"there is no job {' or '.join(arguments.words)}", fix)
    if printed_json(arguments, answer["whys"]):
        return 0
    if not answer["whys"]:
        print("You have no jobs in the queue. Name one that has left it: kuntur why 12.3")
    else:
        explanations = ["\n".join(_explanation(why)) for why in answer["whys"]]
        print("\n\n".join([*explanations, *_omitted(answer)]))
    return 0


def _ask(pool: Pool, selection: api.Selection, *, analyze: bool) -> api.Whys:
    """Ask the manager for explanations, and add the problems of this host's own daemons."""
    answer = cast(api.Whys, pool.call("why", api.AskWhy(select=selection, analyze=analyze)))
    waiting = [why for why in answer["whys"] if why["cause"] not in NEED_NO_DAEMON]
    problems = supervision.problems(pool.home) if waiting else []
    for why in waiting if problems else ():  # The manager does not know of these.
        why["lines"] += (f"On this host, {problem.cause}." for problem in problems)
        why["cause"], why["fix"] = "stalled", problems[0].fix
    return answer


def _explanation(why: api.Why) -> Iterator[str]:
    first, *rest = map(printable, why["lines"])
    alike = why["alike"]
    yield first + (f" {alike:,} more {'is' if alike == 1 else 'are'} like it." if alike else "")
    yield from rest
    yield f"What to do: {printable(why['fix'])}"


def _omitted(answer: api.Whys) -> list[str]:
    count = answer["untold"]
    return [f"{count:,} more differ from these. Name a job to see its reason."] if count else []


def analyze(pool: Pool, selection: api.Selection, arguments: Arguments) -> int:
    """Print the report of condor_q -analyze or -better-analyze."""
    for use in arguments.uses:
        if use.name.endswith("analyze") and use.letters:
            raise KunturError(
                f"-{use.name}:{use.letters} is not implemented yet", f"write -{use.name}"
            )
    answer = _ask(pool, selection, analyze=True)
    lines = ["", "", f"-- Schedd: {pool.site()['name']} : <local>"]
    for why in answer["whys"]:
        lines += _analysis(why, better=arguments.has("better-analyze"))
    if not answer["whys"] and selection.get("ids"):
        warn(f"no job {' or '.join(selection['ids'])} is in the queue; try `kuntur why JOB`")
    write(f"{printable(line)}\n" for line in [*lines, *_omitted(answer)])
    return 0


def _analysis(why: api.Why, *, better: bool) -> Iterator[str]:
    """Yield the lines of -analyze, or of -better-analyze, for one job."""
    found, (cluster, proc) = why["analysis"], map(int, why["job"].split("."))
    job = f"{cluster}.{proc:03}"
    yield from (f"The Requirements expression for job {job} is", "")
    wrapped = textwrap.wrap(
        found["requirements"], 76, break_long_words=False, break_on_hyphens=False
    )
    yield from (f"    {line}" for line in wrapped)
    if better:
        yield from ("", f"Job {job} defines the following attributes:", "")
        yield from (f"    {name} = {text}" for name, text in found["attributes"].items())
        yield from ("", f"The Requirements expression for job {job} reduces to these conditions:")
        yield from (
            "",
            "         Slots",
            "Step    Matched  Condition",
            "-----  --------  ---------",
        )
        for step, (clause, count) in enumerate(found["clauses"]):
            yield f"{f'[{step}]':5}  {count:8}  {clause}"
    machines = found["machines"]
    total, job = sum(machines.values()), f"{cluster:03}.{proc:03}"
    yield ""
    yield f"{job}:  Run analysis summary ignoring user priority.  Of {total} machines,"
    for outcome, words in OUTCOMES.items():
        if outcome != "unavailable" or outcome in machines:
            yield f"{machines.get(outcome, 0):7} {words}"
    yield from ("", *_explanation(why), "")
