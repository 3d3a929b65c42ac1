"""Generates docs/reference/submit-commands.md and the text of `condor_submit -explain`."""

from collections.abc import Sequence

from kuntur.errors import KunturError, did_you_mean
from kuntur.submit.command import Command, Section
from kuntur.submit.table import BY_SPELLING, SECTIONS, find

STATUS = {
    "acts": "",
    "warned": "Not implemented: it has no effect, and causes a warning.",
    "refused": "Not implemented: only a dry run accepts it.",
}

INTRODUCTION = """\
# Submit file reference

<!-- Made by `python -m kuntur.submit.reference > docs/reference/submit-commands.md`. -->

This page lists every command that a submit file may use. This file runs `analyze.sh` ten times:

```
executable     = analyze.sh
arguments      = $(Process)
output         = run$(Process).out
request_memory = 1G
queue 10
```

Each line has the form `name = value`, and names may be in any letter case. A `queue` statement
makes jobs from the values that are set above it. The names on this page are commands. Any other
name is a macro, which you read as `$(name)`. `+Name = expression` or `MY.Name = expression` sets an
attribute of the job directly, and overrides what a command set.

- `condor_submit -dry-run - FILE` shows the jobs without submitting them. It needs no pool.
- `condor_submit -explain COMMAND` shows one row of this page.
- `condor_submit -capabilities` lists the commands that your site adds.

[Submitting jobs](../using/submitting.md) describes the other options, and the limits.

## The queue statement

| Statement | The jobs that it makes |
|---|---|
| `queue`, `queue 2 * $(n)` | One job, or that many. A count may also start each form below. |
| `queue x in (a, b c)` | A job for each word. With no name, the variable is `Item`. |
| `queue x, y from FILE` | A job for each row that is not blank. `-` is standard input. |
| `queue x, y from PROGRAM ARGS \\|` | A job per line of its output. No shell is used. |
| `queue x, y from (` ... `)` | A job for each line, up to the line that starts with `)`. |
| `queue from table FILE` | A job per row of a CSV file whose first row names the variables. |
| `queue x matching [files\\|dirs] *.dat` | A job per path, in order. Directories end in `/`. |
| `queue x in [1::2] (a b c d)` | A slice, as in Python, after `in`, `from` or `matching`. |

In a plain list, commas, spaces and tabs separate the values in a row. Quotes do not group values,
and the last variable gets the rest of the row. A variable may be a command, as in
`queue input, arguments from runs.txt`.

In a [table](../using/submitting.md#tables), commas, semicolons or tabs separate the cells, and
quotes group as in CSV. Each cell reaches the job as one word. For a file with no heading, write
`table(csv)`. Blank rows make no job.

All the jobs of a file form one cluster, until `executable` changes. Either all the jobs are queued,
or none is.

## Built-in macros

| Macro | Value |
|---|---|
| `Cluster`, `ClusterId` | The number of the job's cluster. |
| `Process`, `ProcId` | The job's number in its cluster, starting at 0. |
| `JobId` | Both numbers, as `Cluster.Process`. |
| `Row`, `ItemIndex` | The position of the job's item in the list, starting at 0. |
| `Step` | The job's number among the jobs of its item, starting at 0. |
| `SUBMIT_FILE`, `SUBMIT_TIME`, `Year`, `Month`, `Day` | The file, and when you submitted it. |
| `Arch`, `OpSys`, `OpSysAndVer`, `OpSysMajorVer`, `OpSysVer`, `IsLinux`, `IsWindows` | This host. |
| `Node` | A placeholder for the node's number in a parallel job. |

## Checks

`condor_submit` checks the job's files. It does not create or empty any file.

- A missing executable, initial directory or input is an error. So is an output or a log that cannot
  be written.
- If the job is submitted on hold or has a start time, a problem with an input or an output is only
  a warning.
- A dry run checks only the executable and the initial directory.
- A line that nothing uses causes a warning, which suggests a command with a similar name.
"""


def explain(name: str) -> str:
    command = find(name)
    if not command:
        guess = did_you_mean(name, list(BY_SPELLING))
        fix = f"did you mean {guess}?" if guess else "docs/reference/submit-commands.md lists them"
        raise KunturError(f"there is no submit command {name}", fix)
    lines = [f"{command.name} = <{command.kind.label}>", _about(command)]
    if command.aliases:
        lines.append(f"Also written: {', '.join(command.aliases)}")
    if command.attribute:
        lines.append(f"Sets: {command.attribute}")
    return "\n  ".join(lines)


def page() -> str:
    lines = [INTRODUCTION]
    for section in SECTIONS:
        lines += [f"## {section.title}\n"]
        if notes := [note for note in _notes(section.commands[0]) if _shared(note, section)]:
            lines += [" ".join(notes) + "\n"]
        lines += ["| Command | Value | Attribute | Meaning |", "|---|---|---|---|"]
        lines += [_row(command, notes) for command in section.commands]
        lines += [""]
    return "\n".join(lines)


def _notes(command: Command) -> list[str]:
    need = f"Needs {command.need.label}." if command.need else ""
    return [note for note in (need, STATUS[command.support]) if note]


def _shared(note: str, section: Section) -> bool:
    return all(note in _notes(command) for command in section.commands)


def _about(command: Command, said: Sequence[str] = ()) -> str:
    return " ".join([command.help, *(note for note in _notes(command) if note not in said)])


def _row(command: Command, said: Sequence[str]) -> str:
    names = ", ".join(f"`{name}`" for name in (command.name, *command.aliases))
    attribute = f"`{command.attribute}`" if command.attribute else ""
    return f"| {names} | {command.kind.label} | {attribute} | {_about(command, said)} |"


if __name__ == "__main__":
    print(page(), end="")
