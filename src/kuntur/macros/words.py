"""Arguments and environments, as submit files and settings write them and as ads keep them.

In the new syntax blanks separate words, single quotes group, and a doubled quote is that quote.
A submit file puts double quotes around the whole; an ad does not. The old syntax has no grouping.
"""

import re
from collections.abc import Iterable, Mapping

from kuntur.errors import KunturError

BARE_WORD = re.compile(r"[^ \t\r\n]+")
_WORD = re.compile(r"(?:'[^']*+'|[^ \t\r\n']++)++")
_GROUP = re.compile(r"'((?:[^']++|'')*+)'")
_NEEDS_QUOTES = re.compile(r"[ \t\r\n']")
_DOUBLE_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_OLD_DELIMITERS = ";|"


def split_words(text: str) -> list[str]:
    if "'" not in text:
        return BARE_WORD.findall(text)
    if text.count("'") % 2:
        fix = "close it; for a real single quote, write two inside a quoted word: 'it''s'"
        raise KunturError(f"a single quote is never closed in {text}", fix)
    return [_GROUP.sub(lambda m: m[1].replace("''", "'"), word) for word in _WORD.findall(text)]


def join_words(words: Iterable[str]) -> str:
    return " ".join(
        word if word and not _NEEDS_QUOTES.search(word) else "'" + word.replace("'", "''") + "'"
        for word in words
    )


def read_arguments(text: str) -> tuple[str, bool]:
    """The value of `arguments` as an ad keeps it, and whether it is in the new syntax."""
    if text.startswith('"'):
        return join_words(split_words(_inside_quotes(text))), True
    if '"' in text.replace('\\"', ""):
        fix = "put double quotes around the whole and group with single ones: \"a 'b c'\""
        raise KunturError(f"a double quote is in the middle of {text}", fix)
    return " ".join(BARE_WORD.findall(text)).replace('\\"', '"'), False


def read_environment(text: str) -> dict[str, str]:
    return variables_of(environment_entries(text))


def environment_entries(text: str) -> list[str]:
    """Each NAME=value in the value of `environment`."""
    if text.startswith('"'):
        return split_words(_inside_quotes(text))
    return old_entries(text, text[0] if text and text[0] in _OLD_DELIMITERS else ";")


def environment_text(variables: Mapping[str, str]) -> str:
    return join_words(
        name if _is_for_later(name) and not value else f"{name}={value}"
        for name, value in variables.items()
    )


def _is_for_later(entry: str) -> bool:
    """Whether an entry has `$$(attribute)`, which may expand to whole entries at the match."""
    return "$$(" in entry


def _inside_quotes(text: str) -> str:
    match = _DOUBLE_QUOTED.match(text)
    if not match:
        raise KunturError(f"the double quote is never closed in {text}", 'end the value with "')
    if rest := text[match.end() :].strip():
        fix = 'put double quotes around the whole value, and write "" for one inside it'
        raise KunturError(f"{rest} follows the closing double quote", fix)
    return match[1].replace('""', '"')


def old_entries(text: str, delimiter: str) -> list[str]:
    entries = text.replace("\n", delimiter).split(delimiter)
    return [entry.lstrip() for entry in entries if entry.strip()]


def variables_of(entries: Iterable[str]) -> dict[str, str]:
    variables = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        if not (name and (equals or _is_for_later(name))):
            fix = "write NAME=value, and a value with spaces as \"NAME='a b'\""
            raise KunturError(f"{entry!r} in the environment is not NAME=value", fix)
        variables[name] = value
    return variables
