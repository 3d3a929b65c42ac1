"""A job's arguments and environment. `macros.words` has their syntax."""

from collections.abc import Callable

from kuntur.classad import Ad
from kuntur.macros.words import (
    BARE_WORD,
    environment_entries,
    environment_text,
    join_words,
    old_entries,
    read_arguments,
    read_environment,
    split_words,
    variables_of,
)

__all__ = [
    "environment_entries",
    "environment_text",
    "job_arguments",
    "job_environment",
    "join_words",
    "literal",
    "read_arguments",
    "read_environment",
    "split_words",
]


def job_arguments(job: Ad, split_old: Callable[[str], list[str]] | None = None) -> list[str]:
    """`split_old` reads the old syntax, on a system that has rules of its own for that."""
    new = job.string("Arguments")
    return split_words(new) if new else (split_old or BARE_WORD.findall)(job.string("Args"))


def job_environment(job: Ad) -> dict[str, str]:
    if new := job.string("Environment"):
        return variables_of(split_words(new))
    return variables_of(old_entries(job.string("Env"), job.string("EnvDelim") or ";"))


def literal(text: str) -> str:
    """Text as the value of a submit command, with no macros in it."""
    return text.replace("$", "$(DOLLAR)")
