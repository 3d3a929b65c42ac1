"""Finds the secrets in a job's environment, which history does not keep.

A secret's variable stays, and has a marker as its value, so that a rerun knows what it lacks.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache

from kuntur.classad import load, quote
from kuntur.errors import KunturError
from kuntur.macros.words import join_words, split_words
from kuntur.model.api import Block

KEYS = ("environment", "env")
NOT_KEPT = "<secret-not-kept>"
NOT_KEPT_VARYING = "<secrets-not-kept>"  # It differed from job to job.
ANY_PROC = "0918273645"  # Stands for the ProcId while the pieces of a numbered text are joined.

_SECRET_NAME = re.compile(
    r"SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|TOKEN(?!IZ|S)|(API|ACCESS|PRIVATE)KEY|WEBHOOK"
    r"|(?<![A-Z])(KEY|PASS|PW|PAT|AUTH|AUTHORIZATION|COOKIE|CREDS?|JWT|BEARER)(?![A-Z])"
    r"|_PWD(?![A-Z])"
)
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|SOCK)$")
_SECRET_VALUE = re.compile(
    r"://[^/@\s:]*:[^/@\s]+@|PRIVATE KEY|Bearer \S|(?i:password|pwd|token|secret|sig|signature)=\S"
    r"|(?<![\w/.-])(gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|AKIA|eyJ)[\w.-]{12}"
)
_LONG_WORD = re.compile(r"[A-Za-z0-9]{24,}")

Change = Callable[[str, str], str]  # From a variable's name and value to its new value.


def is_secret(name: str, value: str) -> bool:
    name = name.upper()
    if not value or value in (NOT_KEPT, NOT_KEPT_VARYING) or name.startswith("BASH_FUNC_"):
        return False
    if _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name):
        return True
    words = () if value.startswith("/") else _LONG_WORD.findall(value)
    return bool(_SECRET_VALUE.search(value)) or any(map(_looks_random, words))


def may_have_secrets(texts: str) -> bool:
    """A quick check of many environments at once. It misses nothing that `is_secret` finds."""
    words = _LONG_WORD.findall(texts)
    return bool(
        _SECRET_NAME.search(texts.upper())
        or _SECRET_VALUE.search(texts)
        or any(map(_looks_random, words))
    )


def _looks_random(word: str) -> bool:
    return not (word.isalpha() or word.isdigit() or word.islower() or word.isupper())


def changed(key: str, text: str, change: Change) -> str:
    """Apply `change` to each variable in the text of the attribute `key`, one of KEYS.

    Where the variables cannot be told apart, as in an expression, the whole text counts as one.
    """
    if (old := _entries(key, text)) is None:
        return text if change(text, text) == text else quote(f"ENVIRONMENT={NOT_KEPT_VARYING}")
    parts = (entry.partition("=") for entry in old)
    new = [name + equals + change(name, value) for name, equals, value in parts]
    return text if new == old else quote(";".join(new) if key == "env" else join_words(new))


def _entries(key: str, text: str) -> list[str] | None:
    with contextlib.suppress(KunturError):
        if isinstance(whole := load(text), str):
            return whole.split(";") if key == "env" else split_words(whole)
    return None


@lru_cache(maxsize=16)
def without_secrets(key: str, text: str) -> str:
    return changed(key, text, lambda name, value: NOT_KEPT if is_secret(name, value) else value)


def change_block(block: Block, change: Change) -> None:
    """Apply `change` to each variable of each job in a block."""
    shared, numbered, columns = block["shared"], block["numbered"], block["columns"]
    for name in filter(is_environment, shared):
        shared[name] = changed(name.lower(), shared[name], change)
    for name in filter(is_environment, numbered):
        whole = ANY_PROC.join(numbered[name])
        if (new := changed(name.lower(), whole, change)) != whole:
            numbered[name] = new.split(ANY_PROC)
    for name in filter(is_environment, columns):
        texts = {text: text and changed(name.lower(), text, change) for text in set(columns[name])}
        columns[name] = [texts[text] for text in columns[name]]


def is_environment(name: str) -> bool:
    return name.lower() in KEYS


def remove_from(blocks: list[Block]) -> bool:
    """Replace the secrets in a cluster's blocks with markers. Return whether there were any."""
    values: dict[str, set[str]] = defaultdict(set)

    def note(name: str, value: str) -> str:
        if _is_secret_cached(name, value):
            values[name].add(value)
        return value

    def marker(name: str, value: str) -> str:
        if value not in values.get(name, ()):
            return value
        return NOT_KEPT_VARYING if len(values[name]) > 1 or ANY_PROC in value else NOT_KEPT

    for change in (note, marker):
        for block in blocks if change is note or values else ():
            change_block(block, change)
    return bool(values)


_is_secret_cached = lru_cache(maxsize=1024)(is_secret)  # One user's clusters are much alike.
