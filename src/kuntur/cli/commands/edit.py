"""condor_qedit and condor_prio, which change the attributes of queued jobs."""

import re
from itertools import takewhile

from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Arguments, Command, Option, warn
from kuntur.cli.arguments.selection import CONSTRAINT, constraints, expression, job_id, select
from kuntur.cli.arguments.targets import Target, print_failure, targets
from kuntur.cli.render.output import not_implemented
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.model import api

QEDIT = Command(
    "condor_qedit [CLUSTER | CLUSTER.PROC... | USER] [options] NAME VALUE [NAME VALUE]...",
    "Set attributes of queued jobs. NAME=VALUE works too. A value is an expression, so a string\n"
    "needs quotes that the shell leaves alone: condor_qedit 12 Note '\"second try\"'.",
    [
        CONSTRAINT,
        Option("owner", "USER", "Edit only this user's jobs."),
        Option("jobids", "IDS", "Edit only these jobs or clusters, separated by commas."),
        *POOL_OPTIONS,
        *not_implemented("edits dry-run forward debug"),
    ],
)
PRIO = Command(
    "condor_prio (-p N | +N | -N) [CLUSTER | CLUSTER.PROC | USER]... [options]",
    "Set, raise (+N) or lower (-N) the priority of jobs. Your highest priorities run first.",
    [
        Option("p", "N", "Set the priority to N."),
        CONSTRAINT,
        Option("all", "", "Select every job that you may change."),
        *POOL_OPTIONS,
    ],
)


def qedit(argv: list[str]) -> int:
    arguments = QEDIT.parse(argv)
    target, edits = _split(arguments)
    attributes = _attributes(edits)
    request = api.Act(action="edit", select=target.selection, attributes=attributes)
    pool = connect(arguments)
    acted = pool.act(request)
    if acted["done"]:
        for name, text in attributes.items():
            print(f'Set attribute "{name}" for {acted["done"]} matching jobs.')
            _warn_about_likely_mistakes(pool, target.selection, name, text)
    if 0 < acted["done"] == acted["matched"]:
        return 0
    print_failure(target, "edit", acted)
    return 1


def _warn_about_likely_mistakes(pool: Pool, selection: api.Selection, name: str, text: str) -> None:
    """Warn if the name is a submit command, or the value looks like a string without quotes."""
    if "_" in name:
        from kuntur.submit.table import BY_SPELLING

        command = BY_SPELLING.get(name.lower())
        if command and command.attribute.lower() not in ("", name.lower()):
            warn(f"{name} is a submit command, and its attribute is {command.attribute}")
    if re.fullmatch(r"(?ai)(?!target\.|undefined$)[a-z_][\w.]*", text):
        query = api.Query(
            source="queue", select=selection, columns=[f"{text} is undefined"], limit=1
        )
        if list(pool.rows(query)) == [[True]]:
            warn(f"""{name} is undefined, like the job's {text}; for text, write '"{text}"'""")


def prio(argv: list[str]) -> int:
    arguments = PRIO.parse(argv)
    steps = [word for word in arguments.words if re.fullmatch(r"[+-][0-9]{1,18}", word)]
    if len(steps) + len(arguments.all("p")) != 1:
        raise KunturError("give one priority: -p N, +N or -N", f"usage: {PRIO.usage}")
    value = f"(JobPrio ?: 0) + ({int(steps[0])})" if steps else str(arguments.integer("p"))
    request = api.Act(action="edit", select={}, attributes={"JobPrio": value}, evaluate=True)
    pool = connect(arguments)
    status = 0
    for target in targets(arguments, [word for word in arguments.words if word not in steps]):
        acted = pool.act({**request, "select": target.selection})
        if not acted["done"]:
            print_failure(target, "set the priority of", acted)
            status = 1
    return status


def _split(arguments: Arguments) -> tuple[Target, list[str]]:
    """Split the words into the jobs to edit and the edits."""
    words = list(takewhile(job_id, arguments.words))
    conditions = constraints(arguments)
    if not (words or conditions or arguments.has("owner") or arguments.has("jobids")):
        words = arguments.words[:1]
    edits = arguments.words[len(words) :]
    words += [
        word for ids in arguments.all("jobids") for word in ids.replace(",", " ").split() or [""]
    ]
    if owner := arguments.all("owner"):
        from kuntur.classad import quote

        conditions.append(f"Owner =?= {quote(owner[-1])}")
    if not (words or conditions):
        raise KunturError("no jobs are named", f"usage: {QEDIT.usage}")
    name = " ".join(words) or "the jobs that match"
    return Target(select(words, conditions), name), edits


def _attributes(words: list[str]) -> api.Attributes:
    if not words:
        raise KunturError("there is no attribute to set", f"usage: {QEDIT.usage}")
    attributes = {}
    rest = iter(words)
    for word in rest:
        name, joined, value = word.partition("=")
        name = name.strip()
        if not (text := value if joined else next(rest, "")).strip():
            raise KunturError(f"{name} has no value", f"usage: {QEDIT.usage}")
        attributes[name] = expression(text, f"the value of {name}")
    return attributes
