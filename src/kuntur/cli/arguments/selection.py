"""Turns the job ids, user names and constraints that people type into a selection."""

import re

from kuntur.cli.arguments.options import Arguments, Option
from kuntur.errors import KunturError
from kuntur.model import api

CONSTRAINT = Option(
    "constraint",
    "EXPR",
    "Select only where EXPR is true. If you give several, all must be true.",
    aliases=("c",),
)
_ID = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,18})?)?")
_MISTYPED_ID = re.compile(r"[\d.,+/:-]*|\d+\..*|\d+-\d+-\d+T.*")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = ("true", "false", "undefined", "error", "is", "isnt")


def is_attribute(text: str) -> bool:
    return bool(_NAME.fullmatch(text)) and text.lower() not in _KEYWORDS


def expression(text: str, where: str) -> str:
    """Check an expression that a user typed, and convert it to the syntax that the API takes."""
    if is_attribute(text):
        return text
    from kuntur.classad import from_old

    try:
        return from_old(text)
    except KunturError as error:
        raise error.at(where) from None


def job_id(word: str) -> str | None:
    """Return `word` in the form "12" or "12.3", or None if it is not an id."""
    found = _ID.fullmatch(word.strip())
    return found and ".".join(str(int(part)) for part in found.groups() if part)


def id_constraint(job: str) -> str:
    """Return a constraint that matches only the job or cluster `job`."""
    cluster, _, proc = job.partition(".")
    return f"ClusterId == {cluster}" + (f" && ProcId == {proc}" if proc else "")


def constraints(arguments: Arguments) -> list[str]:
    return [expression(text, "-constraint") for text in arguments.all("constraint")]


def all_of(conditions: list[str]) -> str:
    return conditions[0] if len(conditions) == 1 else " && ".join(f"({c})" for c in conditions)


def select(words: list[str], conditions: list[str]) -> api.Selection:
    """Select the jobs that any of `words` names and that meet all of `conditions`."""
    selection = api.Selection(constraint=all_of(conditions)) if conditions else api.Selection()
    for word in words:
        if job := job_id(word):
            selection.setdefault("ids", []).append(job)
        elif _MISTYPED_ID.fullmatch(word) or len(word.split()) != 1:
            fix = "write a job as 12.3 and a cluster as 12, or put -constraint before an expression"
            raise KunturError(f"{word!r} is neither a job id nor a user name", fix)
        else:
            selection.setdefault("users", []).append(word.strip())
    return selection


def limit(arguments: Arguments) -> int | None:
    """Return the value of -limit. As in HTCondor, a value below 1 means no limit."""
    count = arguments.integer("limit")
    return count if count and count > 0 else None
