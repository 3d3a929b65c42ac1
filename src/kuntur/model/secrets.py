"""Finds the secrets in a job's environment, which history does not keep.

A secret's variable stays, and has a marker as its value, so that a rerun knows what it lacks. The
marker has 16 bits of a digest: enough to notice another value, and too few to tell the secret.
"""

import contextlib
import hashlib
import re
from collections.abc import Callable
from functools import lru_cache

from kuntur.classad import load, quote
from kuntur.errors import KunturError
from kuntur.macros.words import join_words, split_words
from kuntur.model.api import Block

KEYS = ("environment", "env")
NOT_KEPT = "<secret-not-kept"  # How each marker begins.
NOT_KEPT_VARYING = f"{NOT_KEPT}>"  # It stands for a value that depends on the job.
LARGE_BYTES = 200_000  # A cluster with more attributes loses its secrets a moment after its end.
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
_SWITCH_OR_COUNT = re.compile(rf"(?i)true|false|yes|no|on|off|\d{{0,2}}|{ANY_PROC}")

Change = Callable[[str, str], str | None]  # From a name and a value to the new value, if any.


def is_secret(name: str, value: str) -> bool:
    name = name.upper()
    if _SWITCH_OR_COUNT.fullmatch(value) or is_marker(value) or name.startswith("BASH_FUNC_"):
        return False
    if _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name):
        return True
    words = () if value.startswith("/") else _LONG_WORD.findall(value)
    return bool(_SECRET_VALUE.search(value)) or any(map(_looks_random, words))


def is_marker(value: str) -> bool:
    return value.startswith(NOT_KEPT)


def marker(name: str, value: str) -> str:
    """Return what history keeps in place of a secret."""
    if ANY_PROC in value:
        return NOT_KEPT_VARYING
    digest = hashlib.sha256(f"{name}={value}".encode(errors="replace")).hexdigest()
    return f"{NOT_KEPT}:{digest[:4]}>"


@lru_cache(maxsize=1024)  # One user's clusters are much alike.
def _kept(name: str, value: str) -> str:
    return marker(name, value) if is_secret(name, value) else value


def _looks_random(word: str) -> bool:
    return not (word.isalpha() or word.isdigit() or word.islower() or word.isupper())


def changed(key: str, text: str, change: Change) -> str:
    """Apply `change` to each variable in the text of the attribute `key`, one of KEYS.

    Where the variables cannot be told apart, as in an expression, the whole text counts as one.
    """
    if (old := _entries(key, text)) is None:
        return text if change(text, text) == text else quote(f"ENVIRONMENT={NOT_KEPT_VARYING}")
    parts = (entry.partition("=") for entry in old)
    values = ((name + equals, change(name, value)) for name, equals, value in parts)
    new = [start + value for start, value in values if value is not None]
    return text if new == old else quote(";".join(new) if key == "env" else join_words(new))


def _entries(key: str, text: str) -> list[str] | None:
    with contextlib.suppress(KunturError):
        if isinstance(whole := load(text), str):
            return whole.split(";") if key == "env" else split_words(whole)
    return None


@lru_cache(maxsize=16)
def without_secrets(key: str, text: str) -> str:
    return changed(key, text, _kept)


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


def remove_from(block: Block) -> bool:
    """Replace the secrets in a block with markers. Return whether there were any."""
    found = set()

    def replace(name: str, value: str) -> str:
        if (kept := _kept(name, value)) != value:
            found.add(name)
        return kept

    change_block(block, replace)
    return bool(found)
