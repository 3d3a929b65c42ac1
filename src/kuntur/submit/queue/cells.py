"""Writes a table's cells into the value of a submit command, so that each arrives as typed.

Macro expansion leaves a MARK on each side of a cell. The user's own text around the cells is
split into words first, and the cells are put in afterwards, so no cell is ever read as syntax.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

from kuntur.errors import KunturError
from kuntur.macros.syntax import MARK
from kuntur.submit import words
from kuntur.submit.shell_words import PLAIN, fill_script, find_script

ARGUMENTS = ("arguments", "arguments2", "args")
ENVIRONMENT = ("environment", "environment2", "env")
EXPRESSIONS = ("my.", "requirements", "rank", "periodic_", "on_exit_")

_DOLLAR = "\ud800"  # Stands for a cell's dollar sign. No text has a lone surrogate.
_AT_THE_MATCH = re.compile(rf"(?:{_DOLLAR}[${_DOLLAR}]|\${_DOLLAR})\(")
_QUOTED_CELL = re.compile(r"""(?<!\\)(['"])([^\s'"\0]*+\0[^\s'"]*+)(?<!\\)\1""")
_NEW_SYNTAX = re.compile(r'"(?:[^"]++|"")*+"')

Writer = Callable[[tuple[str, ...], list[str]], str]


def cell_writer(command: str, executable: Callable[[], str]) -> Callable[[str], str]:
    """Return a function that turns a command's value, with marked cells, into its final text.

    `command` is in lower case.
    """
    write: Writer = _plain
    if command in ARGUMENTS:
        write = partial(_arguments, executable())
    elif command in ENVIRONMENT:
        write = _environment
    elif command == "shell":
        write = fill_script
    elif command.startswith(EXPRESSIONS):
        write = _expression

    def finish(marked: str) -> str:
        pieces = marked.split(MARK)
        texts, cells = tuple(pieces[::2]), pieces[1::2]
        if "$" not in marked:
            return write(texts, cells)
        text = write(texts, [cell.replace("$", _DOLLAR) for cell in cells])
        # $$( would be filled in from the slot.
        return _AT_THE_MATCH.sub("$$(DOLLARDOLLAR)(", text).replace(_DOLLAR, "$")

    def checked(marked: str) -> str:
        try:
            return finish(marked)
        except KunturError as error:
            error.cause = re.sub(r"\0\d+\0", "$(...)", error.cause).replace("\\ud800", "$")
            raise

    return checked


def _plain(texts: Sequence[str], cells: Sequence[str]) -> str:
    text = texts[0]
    for cell, after in zip(cells, texts[1:], strict=True):
        text += cell + after
    return text


def _expression(texts: tuple[str, ...], cells: list[str]) -> str:
    """Insert cells into an expression: as text inside a string, and as they are elsewhere."""
    quotes, escaped = 0, []
    for before, cell in zip(texts, cells, strict=False):
        quotes += before.replace('\\"', "").count('"')
        escaped.append(cell.replace('"', '\\"') if quotes % 2 else cell)
    return _plain(texts, escaped)


def _arguments(executable: str, texts: tuple[str, ...], cells: list[str]) -> str:
    patterns, is_new, script = _argument_patterns(executable, texts)
    filled = [pattern.fill(cells) for pattern in patterns]
    if script:
        pattern = patterns[script[0] - 1]
        own = [cells[number] for number in pattern.numbers]
        filled[script[0] - 1] = fill_script(pattern.texts, own, script[1])
    if is_new or script or not all(map(PLAIN.fullmatch, cells)):
        return _in_new_syntax(filled)
    return " ".join(filled).replace('"', '\\"')


def _environment(texts: tuple[str, ...], cells: list[str]) -> str:
    entries = (pattern.fill(cells) for pattern in _entry_patterns(texts))
    return _in_new_syntax([entry for entry in entries if entry])


def _in_new_syntax(filled: list[str]) -> str:
    return '"{}"'.format(words.join_words(filled).replace('"', '""'))


class _Pattern:
    """One word, with the number of a cell between marks at each place where a cell goes."""

    def __init__(self, word: str) -> None:
        pieces = word.split(MARK)
        self.texts = pieces[::2]
        self.numbers = list(map(int, pieces[1::2]))
        self._format = _plain(
            [text.replace("{", "{{").replace("}", "}}") for text in self.texts],
            [f"{{{number}}}" for number in self.numbers],
        )

    def fill(self, cells: list[str]) -> str:
        return self._format.format(*cells)


@lru_cache(maxsize=64)
def _argument_patterns(
    executable: str, texts: tuple[str, ...]
) -> tuple[list[_Pattern], bool, tuple[int, str] | None]:
    """The words, whether they are in the new syntax, and which of them is a shell's script."""
    value, is_new = words.read_arguments(_numbered(texts))
    found = words.split_words(value) if is_new else value.split(" ") if value else []
    return list(map(_Pattern, found)), is_new, find_script([executable, *found])


@lru_cache(maxsize=64)
def _entry_patterns(texts: tuple[str, ...]) -> list[_Pattern]:
    return list(map(_Pattern, words.environment_entries(_numbered(texts))))


def _numbered(texts: tuple[str, ...]) -> str:
    """Join the texts, with each cell's number in its place.

    The old syntax has no quoting. Quotes around a cell there can only be meant to keep it whole, so
    they are dropped.
    """
    text = _plain(texts, [f"{MARK}{n}{MARK}" for n in range(len(texts) - 1)]).strip(" \t\n")
    return text if _NEW_SYNTAX.fullmatch(text) else _QUOTED_CELL.sub(r"\2", text)
