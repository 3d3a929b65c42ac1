"""Help from the table of commands. `python -m kuntur.submit.reference` prints the manual's page."""

from collections.abc import Sequence

from kuntur.errors import KunturError, did_you_mean
from kuntur.submit.command import Command, Section
from kuntur.submit.table import BY_SPELLING, SECTIONS, find

STATUS = {"acts": "", "warned": "Not acted on yet.", "refused": "Refused outside a dry run."}

INTRODUCTION = """\
# Submit file reference

<!-- Made by `python -m kuntur.submit.reference > docs/reference/submit-commands.md`. -->

A submit file gives values to names, one `name = value` to a line, in any letter case. Each `queue`
statement makes jobs from the values as they then stand. The names below are commands; any other
name is a macro, read as `$(name)`. `+Name = expression` or `MY.Name = expression` sets an attribute
of the job directly, over what a command set.
[Submitting jobs](../using/submitting.md) describes the options and the limits.

`condor_submit -dry-run - FILE` shows the jobs without a pool, `condor_submit -explain COMMAND`
shows one row of this page, and `condor_submit -capabilities` lists what your site adds.

## The queue statement

| Statement | Makes |
|---|---|
| `queue`, `queue 2 * $(n)` | One job, or that many. A count may also start each form below. |
| `queue x in (a, b c)` | A job for each word. With no name, the variable is `Item`. |
| `queue x, y from FILE` | A job for each row that is not blank. `-` is standard input. |
| `queue x, y from PROGRAM ARGS \\|` | The same from a program's output. No shell is involved. |
| `queue x, y from (` ... `)` | The same from the lines up to one that starts with `)`. |
| `queue from table FILE` | The same from a CSV file whose first row names the variables. |
| `queue x matching [files\\|dirs] *.dat` | One job per match, in order. Directories end in `/`. |
| `queue x in [1::2] (a b c d)` | A slice, as in Python, after `in`, `from` or `matching`. |

Commas, spaces and tabs separate the values in a row, quotes do not group them, and the last
variable takes the rest. A variable may be a command, as in `queue input, arguments from runs.txt`.
In a [table](../using/submitting.md#tables), commas, semicolons or tabs separate,
quotes group as in CSV, and
each cell arrives as one word. `table(csv)` is for a file with no heading. Blank rows make no job.

All the jobs of a file form one cluster, until `executable` changes. They are queued together or
not at all.

## Built-in macros

| Macro | Value |
|---|---|
| `Cluster`, `ClusterId`, `Process`, `ProcId`, `JobId` | The job's numbers, and `Cluster.Process`. |
| `Row`, `ItemIndex`, `Step` | The item's place in its list, and the job's among that item's. |
| `SUBMIT_FILE`, `SUBMIT_TIME`, `Year`, `Month`, `Day` | What was submitted, and when. |
| `Arch`, `OpSys`, `OpSysAndVer`, `OpSysMajorVer`, `OpSysVer`, `IsLinux`, `IsWindows` | This host. |
| `Node` | A placeholder for the node's number in a parallel job. |

## Checks

A missing executable, initial directory or input is an error, as is an output or log that cannot be
written. For a job that is held or deferred, an input or output draws only a warning. No file is
created or emptied by submitting. A dry run checks only the executable and the initial directory.
A line that nothing reads draws a warning, with the command that it resembles.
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
