"""Job set files: a name, a table, and jobs that are each queued once for every row."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.macros import Definition
from kuntur.macros.lines import Lines, check_typography, without_comment
from kuntur.macros.syntax import excerpt
from kuntur.model.api import NewCluster
from kuntur.submit.context import Context
from kuntur.submit.queue.statement import QUEUE_LINE
from kuntur.submit.submission import Submission
from kuntur.submit.words import literal

FORMS = "write `name = NAME`, `iterator = table A,B FILE` or `job [X=A,Y=B] FILE`; { opens a block"

_NAME = re.compile(r"(?i)name\s*=\s*(.+)")
_ITERATOR = re.compile(r"(?i)iterator\s*=\s*table\s+(\w+(?:\s*,\s*\w+)*)\s*(\{|(?<=\s)\S.*)")
_JOB = re.compile(r"(?i)job\s*((?:\w+\s*=\s*\w+[\s,]*)*)(\{|(?<=\s)[^\s=][^=]*)")


class Job(NamedTuple):
    """One `job` line of a job set file, with its submit description."""

    text: str
    name: str
    aliases: dict[str, str]  # Its own macros, and the table's variables that they stand for.
    where: str


class JobSet(NamedTuple):
    """A parsed job set file."""

    name: str
    variables: list[str]
    rows: str  # What follows `from` in a queue statement.
    rows_where: str
    jobs: list[Job]


def read(path: str, context: Context) -> JobSet:
    lines = Lines(context.files.read(path, "job set file"), path)
    found = JobSet("", [], "", "", [])
    while taken := lines.take_joined():
        line, where = without_comment(taken[0]), taken[1]
        try:
            check_typography(line, where)
            found = _with_line(found, line, where, lines, context)
        except KunturError as error:
            raise error.at(where) from None
    for part, word in ((found.name, "name"), (found.variables, "iterator"), (found.jobs, "job")):
        if not part:
            raise KunturError(f"the job set has no {word}", FORMS, path)
    return found


def _with_line(found: JobSet, line: str, where: str, lines: Lines, context: Context) -> JobSet:
    """Parse one line, and return the job set with that line added."""
    if job := _JOB.fullmatch(line):
        aliases = dict(re.findall(r"(\w+)\s*=\s*(\w+)", job[1]))
        if job[2] == "{":
            text, name = "\n".join(_block(lines)), f"{where}: its description"
        else:
            name = job[2].strip('"')
            text = context.files.read(name, "submit file")
        found.jobs.append(Job(text, name, aliases, where))
        return found
    named, table = _NAME.fullmatch(line), _ITERATOR.fullmatch(line)
    if (named and found.name) or (table and found.variables):
        raise KunturError("a job set has one name and one iterator", "drop this line")
    if named:
        return found._replace(name=named[1].strip('"'))
    if not table:
        raise KunturError(f"{excerpt(line)} is not a valid line of a job set", FORMS)
    variables, source = re.findall(r"\w+", table[1]), table[2].strip('"')
    if source == "{":
        text = "\n".join(_block(lines))
        rows = f"(\n{text}\n)"
    else:
        text, rows = context.files.read(source, "table"), literal(source)
    first = re.findall(r"[^\s,;\"]+", text.lstrip().partition("\n")[0].lower())
    is_heading = first == [name.lower() for name in variables]
    return found._replace(variables=variables, rows="[1:] " * is_heading + rows, rows_where=where)


def _block(lines: Lines) -> Iterator[str]:
    """Yield the lines up to the closing brace."""
    while (line := lines.take()) is not None:
        if without_comment(line).strip() == "}":
            return
        yield line
    raise KunturError("this block never ends", "end it with a line that is just }")


def clusters(job_set: JobSet, context: Context, first: Sequence[str] = ()) -> list[NewCluster]:
    """Make the clusters of a job set.

    The table replaces each job's own queue statement and everything after it. The lines in `first`
    go before each job's own lines.
    """
    variables, made = [name.lower() for name in job_set.variables], []
    queue = f"{','.join(job_set.variables)} from table(csv) {job_set.rows}"
    for job in job_set.jobs:
        append = [Definition("jobset", literal(job_set.name), job.where)]
        for own, shared in job.aliases.items():
            if shared.lower() not in variables or own.lower() in variables:
                cause = f"{own}={shared} does not give a new name to a variable of the table"
                raise KunturError(cause, f"the table has {', '.join(job_set.variables)}", job.where)
            append.append(Definition(own, f"$({shared})", job.where))
        text = QUEUE_LINE.split(job.text, maxsplit=1)[0]
        before = [Definition("batch_name", literal(job_set.name), job.where)]
        submission = Submission(
            context,
            before=[*first, *before],
            append=append,
            queue=queue,
            queue_where=job_set.rows_where,
            warn_unused=False,
        )
        made += submission.read(text, job.name, is_file=False)
    if not made:
        raise KunturError(f"the table of {job_set.name} has no rows", "add some")
    return made
