"""Parsers for the keywords that set options of a node, or of the whole DAG.

A parser for a node returns the node's name, and a function that changes the node.
"""

import os
import re
import sys
from collections.abc import Callable
from typing import cast

from kuntur.dag.graph import Dag, Dot, Node, Script, ScriptKind, StatusFile, Var
from kuntur.dag.words import Words
from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt

Change = Callable[[Node], None]

_VAR = re.compile(r'(\+?[\w.]+)[ \t]*=[ \t]*"((?:[^"\\]++|\\.)*+)"[ \t]*', re.ASCII)
_ESCAPE = re.compile(r'\\([\\"])')
_ATTRIBUTE = re.compile(r"\+?([A-Za-z_]\w*)[ \t]*=[ \t]*(.+)")


def _setting(**values: object) -> Change:
    def change(node: Node) -> None:
        for name, value in values.items():
            setattr(node, name, value)

    return change


def _target(words: Words) -> str:
    return words.take("a node's name")


def variables(words: Words) -> tuple[str, Change]:
    """Parse a VARS line, and return its target and the change to each of those nodes."""
    target, place = _target(words), words.accept("PREPEND", "APPEND")
    text, position = words.rest(), 0
    added: dict[str, Var] = {}
    while position < len(text) or not added:
        if not (found := _VAR.match(text, position)):
            raise words.error(f'{excerpt(text[position:])} is not name="value"')
        name = sys.intern(found[1].replace("+", "MY."))
        if name.lower() == "queue":
            raise KunturError("queue cannot be the name of a macro", "rename it", words.where)
        value = _ESCAPE.sub(r"\1", found[2]) if "\\" in found[2] else found[2]
        added[name.lower()] = Var(name, value, place == "APPEND" if place else None)
        position = found.end()

    def change(node: Node) -> None:
        kept = {var.name.lower(): var for var in node.vars} | added if node.vars else added
        node.vars = tuple(kept.values())

    return target, change


def script(words: Words) -> tuple[str, Change]:
    defer = debug = None
    if words.accept("DEFER"):
        defer = words.integer("the exit code"), words.integer("the time to wait", 0)
    if words.accept("DEBUG"):
        debug = words.take("a file"), words.one_of("STDOUT", "STDERR", "ALL")
    kind = cast(ScriptKind, words.one_of("PRE", "POST", "HOLD"))
    target, program = _target(words), words.take("a program")
    new = Script((program, *words.rest().split()), words.where, defer, debug)

    def change(node: Node) -> None:
        node.scripts = tuple((dict(node.scripts) | {kind: new}).items())

    return target, change


def retry(words: Words) -> tuple[str, Change]:
    target, retries = _target(words), words.integer("the number of retries", 0)
    if not words.accept("UNLESS-EXIT"):
        return target, _setting(retries=retries)
    return target, _setting(retries=retries, unless_exit=words.integer("the exit code"))


def abort(words: Words) -> tuple[str, Change]:
    target, value = _target(words), words.integer("the exit code")
    code = words.integer("the DAG's exit code", 0, 255) if words.accept("RETURN") else None
    return target, _setting(abort=(value, code))


def pre_skip(words: Words) -> tuple[str, Change]:
    return _target(words), _setting(pre_skip=words.integer("the exit code", 1, 255))


def priority(words: Words) -> tuple[str, Change]:
    return _target(words), _setting(priority=words.integer("the priority"))


def done(words: Words) -> tuple[str, Change]:
    return _target(words), _setting(done=True)


def config(dag: Dag, words: Words, directory: str) -> None:
    path = os.path.join(directory, words.take("a file"))
    if dag.config and os.path.normpath(dag.config) != os.path.normpath(path):
        raise KunturError(f"the DAG has the CONFIG file {dag.config} already", "merge the two")
    dag.config = path


def attribute(dag: Dag, words: Words, directory: str) -> None:
    if not (found := _ATTRIBUTE.fullmatch(text := words.rest())):
        raise words.error(f"{excerpt(text)} is not name = expression")
    dag.attributes[found[1]] = found[2]


def assignments(text: str) -> dict[str, str]:
    """Parse `A=1;B=2`, or `|A=1|B=2`, where a leading punctuation mark is the separator."""
    separator = text[0] if re.match(r"\W", text) else ";"
    pairs = [entry.strip().partition("=") for entry in text.split(separator) if entry.strip()]
    if not all(name and equals for name, equals, _ in pairs):
        raise KunturError(
            f"{excerpt(text)} is not a list of variables", "write NAME=value;NAME=value"
        )
    return {name.strip(): value for name, _, value in pairs}


def environment(dag: Dag, words: Words, directory: str) -> None:
    if words.one_of("GET", "SET") == "GET":
        dag.get_environment += words.rest().replace(",", " ").split()
    else:
        dag.set_environment |= assignments(words.rest())


def status_file(dag: Dag, words: Words, directory: str) -> None:
    path, always = os.path.join(directory, words.take("a file")), words.accept("ALWAYS-UPDATE")
    seconds = words.integer("the time between updates", 0) if words.text else 60
    always = words.accept("ALWAYS-UPDATE") or always
    dag.status_file = dag.status_file or StatusFile(path, seconds, bool(always))


def dot(dag: Dag, words: Words, directory: str) -> None:
    found = Dot(os.path.join(directory, words.take("a file")), False, True, "")
    while word := words.accept("UPDATE", "DONT-UPDATE", "OVERWRITE", "DONT-OVERWRITE", "INCLUDE"):
        if word == "INCLUDE":
            found = found._replace(header=os.path.join(directory, words.take("a file to include")))
        elif word.endswith("UPDATE"):
            found = found._replace(update=word == "UPDATE")
        else:
            found = found._replace(overwrite=word == "OVERWRITE")
    dag.dot = dag.dot or found


def jobstate_log(dag: Dag, words: Words, directory: str) -> None:
    path = os.path.join(directory, words.take("a file"))
    dag.jobstate_log = dag.jobstate_log or path


NODE_KEYWORDS: dict[str, Callable[[Words], tuple[str, Change]]] = {
    "VARS": variables,
    "SCRIPT": script,
    "RETRY": retry,
    "ABORT-DAG-ON": abort,
    "PRE_SKIP": pre_skip,
    "PRIORITY": priority,
    "DONE": done,
}
DAG_KEYWORDS: dict[str, Callable[[Dag, Words, str], None]] = {
    "CONFIG": config,
    "SET_JOB_ATTR": attribute,
    "ENV": environment,
    "NODE_STATUS_FILE": status_file,
    "DOT": dot,
    "JOBSTATE_LOG": jobstate_log,
}
USAGE = {
    "JOB": "JOB NAME FILE [DIR DIRECTORY] [NOOP] [DONE]",
    "FINAL": "FINAL NAME FILE [DIR DIRECTORY] [NOOP]",
    "SUBDAG": "SUBDAG EXTERNAL NAME FILE [DIR DIRECTORY] [NOOP] [DONE]",
    "SPLICE": "SPLICE NAME FILE [DIR DIRECTORY]",
    "INCLUDE": "INCLUDE FILE",
    "SUBMIT-DESCRIPTION": "SUBMIT-DESCRIPTION NAME {",
    "PARENT": "PARENT NODE... CHILD NODE...",
    "VARS": 'VARS NODE [PREPEND|APPEND] name="value"...',
    "SCRIPT": "SCRIPT [DEFER CODE SECONDS] [DEBUG FILE STREAM] PRE|POST|HOLD NODE PROGRAM ...",
    "RETRY": "RETRY NODE COUNT [UNLESS-EXIT CODE]",
    "ABORT-DAG-ON": "ABORT-DAG-ON NODE CODE [RETURN CODE]",
    "PRE_SKIP": "PRE_SKIP NODE CODE",
    "PRIORITY": "PRIORITY NODE NUMBER",
    "CATEGORY": "CATEGORY NODE NAME",
    "MAXJOBS": "MAXJOBS CATEGORY COUNT",
    "DONE": "DONE NODE",
    "CONFIG": "CONFIG FILE",
    "SET_JOB_ATTR": "SET_JOB_ATTR NAME = EXPRESSION",
    "ENV": "ENV GET NAME... or ENV SET NAME=value;...",
    "NODE_STATUS_FILE": "NODE_STATUS_FILE FILE [SECONDS] [ALWAYS-UPDATE]",
    "DOT": "DOT FILE [UPDATE] [DONT-OVERWRITE] [INCLUDE FILE]",
    "JOBSTATE_LOG": "JOBSTATE_LOG FILE",
    "SAVE_POINT_FILE": "SAVE_POINT_FILE NODE [FILE]",
    "REJECT": "REJECT",
}
NOT_IMPLEMENTED = {
    "SERVICE": "submit that job by itself, or start it from a PRE script",
    "PROVISIONER": "make it an ordinary parent of the first nodes",
    "WEAK": "give the parent a POST script that exits with 0",
    "TOLERANCE": "let the jobs exit with 0, and judge them in a POST script",
    **dict.fromkeys(("CONNECT", "PIN_IN", "PIN_OUT"), "join the splices with PARENT and CHILD"),
}
