"""Attributes that no built-in command makes: the site's, and the user's own `+Name = value`."""

import re

from kuntur.classad import ERROR, UNDEFINED, evaluate, parse, quote
from kuntur.config.settings import submit as settings
from kuntur.errors import KunturError
from kuntur.submit.command import Command
from kuntur.submit.job import Job, Rule
from kuntur.submit.kinds import (
    BOOLEAN,
    COUNT,
    EXPRESSION,
    INTEGER,
    LABEL,
    Kind,
    names_in,
    read_expression,
    textual,
    unquote,
)

PREFIX = "my."
KEPT_BY_THE_POOL = ("clusterid", "procid")


def _forbid(text: str, job: Job) -> str:
    raise KunturError("this pool does not allow the command", "remove the line")


FORBIDDEN = Kind("forbidden", _forbid)
IGNORED = Kind("ignored", lambda text, _: None, verbatim=True)
LIST = textual("string list", lambda text: ",".join(names_in(unquote(text))))
FILE = Kind("filename", lambda text, job: quote(job.path(unquote(text))), verbatim=True)


def extended_command(name: str, sample: str) -> Command:
    """Make a command of EXTENDED_SUBMIT_COMMANDS. The type of `sample` decides its kind."""
    expression = parse(sample)
    is_literal = parse(sample.removeprefix("-")).kind == "literal"  # 0+0 asks for an expression.
    value = evaluate(expression) if is_literal else None
    if value is ERROR:
        kind, about = FORBIDDEN, "forbidden"
    elif value is UNDEFINED:
        kind, about = IGNORED, "ignored"
    elif isinstance(value, bool):
        kind, about = BOOLEAN, "boolean true/false"
    elif isinstance(value, int):
        kind, about = (INTEGER, "signed integer") if value < 0 else (COUNT, "unsigned integer")
    elif isinstance(value, str) and "," in value:
        kind, about = LIST, "string list"
    elif isinstance(value, str):
        kind, about = (FILE, "filename") if value.lower().startswith("file") else (LABEL, "string")
    else:
        kind, about = EXPRESSION, "expression"
    return Command(name, name, kind, about)


def configured_attributes(*, forced: bool) -> Rule:
    """Make the rule for SUBMIT_ATTRS: with `forced` for the names with +, or else for the
    others."""

    def rule(job: Job) -> None:
        for word in (*job.config[settings.SUBMIT_ATTRS], *job.config[settings.SUBMIT_EXPRS]):
            name = word.removeprefix("+")
            if (name != word) == forced and (text := job.context.setting(name)):
                try:
                    job.set(name, read_expression(text))
                except KunturError as error:
                    cause = f"the setting {name}, which SUBMIT_ATTRS names: {error.cause}"
                    raise KunturError(cause, error.fix, job.config.where(name)) from None

    return rule


def own_attribute(macro: str) -> Rule:
    """Make the rule for one `+Name = value` line."""
    name = macro[len(PREFIX) :]

    def rule(job: Job) -> None:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            fix = "use letters, digits and _ only"
            raise job.error(macro, f"{name!r} cannot be the name of an attribute", fix)
        if name.lower() in KEPT_BY_THE_POOL:
            job.warn(macro, f"+{name} has no effect, since the pool numbers the jobs")
            return
        text = job.text(macro, verbatim=True) or "undefined"
        try:
            expression = read_expression(text)
        except KunturError as error:
            fix = error.fix if '"' in text else f'if it is text, put it in double quotes: "{text}"'
            raise KunturError(f"+{name}: {error.cause}", fix) from None
        job.set(name, expression)

    return rule
