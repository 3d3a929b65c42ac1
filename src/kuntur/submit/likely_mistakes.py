"""Warnings about submit files that are valid, but most likely not what was meant."""

import re
from collections.abc import Collection, Iterator
from itertools import chain, islice

from kuntur.errors import did_you_mean
from kuntur.macros import MacroTable
from kuntur.model.api import NewCluster
from kuntur.submit.context import MAX_WARNINGS, Context
from kuntur.submit.shared_names import shared_name
from kuntur.submit.table import BY_SPELLING, find

BUILT_IN = ("Process", "ProcId", "Cluster", "ClusterId", "ItemIndex", "Step", "JobId")
SHELL_VARIABLES = ("HOME", "USER", "PWD")

_AS_IN_A_SHELL = re.compile(r"\$\{?(Process|ProcId|Cluster|ClusterId)\b\}?", re.IGNORECASE)
_MACRO = re.compile(r"(?<!\$)\$\((\w{1,99})\)")
_FROM_THE_SHELL = re.compile(r"\$ENV\((\w{1,99})\)")
_CALL = re.compile(r"\([^()]*\)")
_SHELL_SYNTAX = re.compile(r"(?<!\S)(2>&1|[12&]?>>?|<|\||&&)(?!\S)")


def warn_about_likely_mistakes(
    table: MacroTable, variables: Collection[str], clusters: list[NewCluster], context: Context
) -> None:
    warnings = chain(
        _macros(table, variables, context), _redirection(table), _shared_output(table, clusters)
    )
    for warning in islice(warnings, MAX_WARNINGS):
        context.warn(warning)


def _macros(table: MacroTable, variables: Collection[str], context: Context) -> Iterator[str]:
    """Warn about macros that are undefined, or written in the syntax of a shell."""
    defined = {name.lower() for name in (*BUILT_IN, *variables, "dollar", "row", "item")}
    for line in (line for line in table if "$" in line.text and find(line.name)):
        for found in _AS_IN_A_SHELL.finditer(line.text):
            if found[1].lower() not in table.used:  # Or it may be the job's own variable.
                yield f"{line.where}: {found[0]} is left as it is; write $({found[1]})"
        for name in _FROM_THE_SHELL.findall(line.text):
            if name not in context.environment:
                yield f"{line.where}: {name} is not set, so $ENV({name}) is the word UNDEFINED"
        for name in _MACRO.findall(line.text):
            if name.lower() in defined or table.get(name):
                continue
            defined.add(name.lower())  # Once is enough.
            if name in SHELL_VARIABLES and name in context.environment:
                yield f"{line.where}: $({name}) is not defined, so it is empty; write $ENV({name})"
            elif guess := did_you_mean(name, list(BUILT_IN)):
                yield f"{line.where}: $({name}) is not defined, so it is empty; write $({guess})"


def _redirection(table: MacroTable) -> Iterator[str]:
    """Warn about `>` and `|` in `arguments`, which no shell interprets."""
    for line in filter(None, map(table.get, BY_SPELLING["arguments"].spellings)):
        # What is in single quotes may well be meant for a shell.
        if "'" not in line.text and (found := _SHELL_SYNTAX.search(_CALL.sub("", line.text))):
            yield (
                f"{line.where}: the program gets {found[0]} as an argument, since no shell reads "
                "this line; use `output = FILE` and `input = FILE`, or `shell = COMMAND LINE`"
            )


def _shared_output(table: MacroTable, clusters: list[NewCluster]) -> Iterator[str]:
    line = next(filter(None, map(table.get, BY_SPELLING["output"].spellings)), None)
    if line and (name := shared_name(clusters, "Out")):
        yield (
            f"{line.where}: several jobs have the output {name}, so all but the first get their "
            "job's id in its name; to choose the names, put $(Process) in it"
        )
