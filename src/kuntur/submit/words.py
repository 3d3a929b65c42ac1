"""Reads a job's arguments and environment from its ad. `macros.words` defines their syntax."""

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
    """Return a job's arguments. `split_old` splits the old syntax where a system has its own
    rules."""
    new = job.string("Arguments")
    return split_words(new) if new else (split_old or BARE_WORD.findall)(job.string("Args"))


def job_environment(job: Ad) -> dict[str, str]:
    if new := job.string("Environment"):
        return variables_of(split_words(new))
    return variables_of(old_entries(job.string("Env"), job.string("EnvDelim") or ";"))


def literal(text: str) -> str:
    """Escape text for the value of a submit command, so that no macro in it is expanded."""
    return text.replace("$", "$(DOLLAR)")
