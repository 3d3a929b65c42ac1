"""htcondor jobset: submits, lists, shows and removes job sets."""

from collections import Counter
from typing import cast

from kuntur.batches.counting import ENDED
from kuntur.classad import quote
from kuntur.cli.arguments.connect import connect
from kuntur.cli.arguments.options import JSON, Arguments, Command, Option, printed_json, warn
from kuntur.cli.arguments.verbs import Verbs, dispatch
from kuntur.cli.render.tables import Column, lay_out, printable
from kuntur.client.pool import Pool
from kuntur.errors import KunturError, did_you_mean
from kuntur.model import api
from kuntur.model.batches import JobSet, JobSets

OWNER = Option("owner", "USER", "Use this user's job set, and not your own.")
SUBMIT = Command("htcondor jobset submit FILE", "Queue the jobs of a job set file: all, or none.")
LIST = Command(
    "htcondor jobset list",
    "List your job sets that have jobs in the queue, with their totals.",
    [
        Option("allusers", "", "List the job sets of all users.", aliases=("a",)),
        Option("ended", "", "Also list job sets whose jobs have all ended."),
        JSON,
    ],
)
STATUS = Command(
    "htcondor jobset status NAME",
    "Show a job set's totals and its clusters.",
    [OWNER, Option("skip-history", "", "This option is accepted, and has no effect."), JSON],
)
REMOVE = Command("htcondor jobset remove NAME", "Remove a job set and its jobs.", [OWNER])
COLUMNS = ("idle", "running", "held", *ENDED)


def main(argv: list[str]) -> int:
    return dispatch("jobset", VERBS, argv)


def submit(argv: list[str]) -> int:
    from kuntur import config
    from kuntur.batches import job_sets
    from kuntur.client.submitting import Submitter, queue

    path, submitter = _one_word(SUBMIT, SUBMIT.parse(argv)), Submitter(connect, config.load())
    context = submitter.context()
    job_set = job_sets.read(path, context)
    clusters = job_sets.clusters(job_set, context, submitter.first_lines)
    for warning in (*context.warnings, *queue(submitter.pool(), clusters)):
        warn(warning)
    print(printable(f"Submitted job set {job_set.name} containing {len(clusters)} job clusters."))
    return 0


def list_sets(argv: list[str]) -> int:
    arguments = LIST.parse(argv)
    everybody = arguments.has("allusers")
    sets = _sets(connect(), {} if everybody else {"mine": True})
    sets = [one for one in sets if one["clusters"] or arguments.has("ended")]
    if printed_json(arguments, sets):
        return 0
    rows = [
        [one["owner"]] * everybody + [one["name"], *(str(one["counts"].get(c, 0)) for c in COLUMNS)]
        for one in sets
    ]
    columns = [Column("OWNER")] * everybody + [Column("JOB_SET_NAME")]
    columns += [Column(name.upper(), right=True) for name in COLUMNS]
    print("\n".join(lay_out(columns, rows)) if rows else "No active job sets found.")
    return 0


def status(argv: list[str]) -> int:
    arguments = STATUS.parse(argv)
    found = _named(connect(), STATUS, arguments)
    if printed_json(arguments, found):
        return 0
    name, counts = printable(found["name"]), Counter(found["counts"])
    counts["completed"] = counts["succeeded"] + counts["failed"]
    states = ["idle", "running", *(s for s in ("suspended", "held", "removed") if counts[s])]
    parts = "".join(f"{counts[state]} jobs {state}, " for state in states)
    failed = f", of which {counts['failed']} failed" if counts["failed"] else ""
    print(f"{name} currently has {parts}and {counts['completed']} jobs completed{failed}.")
    if found["clusters"]:
        print(f"{name} contains:")
    for cluster, total in found["clusters"]:
        print(f"\tJob cluster {cluster} with {total} total jobs")
    return 0


def remove(argv: list[str]) -> int:
    arguments, pool = REMOVE.parse(argv), connect()
    found = _named(pool, REMOVE, arguments)
    name, owner = found["name"], found["owner"]
    select = api.Selection(users=[owner], constraint=f"JobSetName =?= {quote(name)}")
    acted = pool.act({"action": "remove", "select": select, "reason": "its job set was removed"})
    if acted["refusal"]:
        raise KunturError(f"a job of the set {acted['refusal']}")
    if not arguments.has("owner"):
        pool.call("forget_job_set", {"name": name})
    print(printable(f"Removed {acted['done']} jobs matching job set {name} for user {owner}."))
    return 0


def _sets(pool: Pool, select: api.Selection) -> list[JobSet]:
    return cast(JobSets, pool.call("job_sets", select))["sets"]


def _named(pool: Pool, command: Command, arguments: Arguments) -> JobSet:
    name, owner = _one_word(command, arguments), arguments.last("owner")
    sets = {
        one["name"]: one for one in _sets(pool, {"users": [owner]} if owner else {"mine": True})
    }
    if name not in sets:
        guess = did_you_mean(name, list(sets))
        fix = f"did you mean {guess}?" if guess else "see `htcondor jobset list --ended`"
        raise KunturError(f"there is no job set {name}", fix)
    return sets[name]


def _one_word(command: Command, arguments: Arguments) -> str:
    if len(arguments.words) != 1:
        raise KunturError("name one job set", f"usage: {command.usage}")
    return arguments.words[0]


VERBS: Verbs = {
    "submit": (submit, "Queue the jobs of a job set file."),
    "list": (list_sets, "List job sets, with their totals."),
    "status": (status, "Show one set's totals and clusters."),
    "remove": (remove, "Remove a set's jobs."),
}
