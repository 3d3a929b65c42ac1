"""Warnings about lines that had no effect on any job."""

from kuntur.errors import did_you_mean
from kuntur.macros import Definition, MacroTable
from kuntur.submit.context import MAX_WARNINGS, Context
from kuntur.submit.subjects.resources import SLIPS
from kuntur.submit.table import BY_SPELLING, find

BUILT_IN = "a built-in macro"
# Names that other batch systems, or plain English, have for a command.
OTHER_NAMES = {
    **SLIPS,
    **dict.fromkeys(("memory", "mem", "ram"), "request_memory"),
    **dict.fromkeys(("cpus", "cores"), "request_cpus"),
    "disk": "request_disk",
    "gpus": "request_gpus",
    "out": "output",
    "err": "error",
}


def warn_about_unused(table: MacroTable, queued_with: list[Definition], context: Context) -> None:
    """`queued_with` is what the table held at the last queue statement."""
    site = list(context.extended_commands())
    read = table.used | {name.lower() for name in site}
    in_time = set(map(id, queued_with))
    for definition in table:
        name = definition.name
        line = f"{definition.where}: the line '{name} = {definition.text}'"
        if len(context.warnings) > MAX_WARNINGS:
            break
        if definition.where == BUILT_IN:
            continue
        if id(definition) not in in_time:
            context.warn(f"{line} comes after the last queue statement, so it has no effect")
        elif not (name.lower() in read or name.lower().startswith("my.") or find(name)):
            guess = OTHER_NAMES.get(name.lower()) or did_you_mean(name, [*BY_SPELLING, *site])
            if guess in BY_SPELLING and guess not in map(str.lower, BY_SPELLING[guess].aliases):
                guess = BY_SPELLING[guess].name
            advice = f"Did you mean {guess}?" if guess else "Is it a typo?"
            context.warn(f"{line} was unused by condor_submit. {advice}")
