"""One line of a DAG file, taken word by word."""

import re

from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt

_QUOTED = re.compile(r'"([^"]*)"(?:\s+|$)')
_INTEGER = re.compile(r"[-+]?[0-9]{1,9}")


class Words:
    """The rest of a line, from which words are taken.

    Double quotes keep a word with spaces whole.
    """

    __slots__ = ("text", "usage", "where")

    def __init__(self, text: str, where: str) -> None:
        self.text = text  # What is left to take.
        self.where = where
        self.usage = ""

    def error(self, cause: str) -> KunturError:
        return KunturError(cause, f"write {self.usage}", self.where)

    def take(self, what: str) -> str:
        parts = self.text.split(None, 1)
        if not parts:
            raise self.error(f"this line lacks {what}")
        if parts[0][0] == '"' and (found := _QUOTED.match(self.text)):
            self.text = self.text[found.end() :]
            return found[1]
        self.text = parts[1] if len(parts) > 1 else ""
        return parts[0]

    def integer(self, what: str, least: int | None = None, most: int | None = None) -> int:
        word = self.take(what)
        if not _INTEGER.fullmatch(word):
            raise self.error(f"{what} is {excerpt(word)}, which is not a whole number")
        if least is not None and int(word) < least:
            raise self.error(f"{what} is {word}, and must be at least {least}")
        if most is not None and int(word) > most:
            raise self.error(f"{what} is {word}, and must be at most {most}")
        return int(word)

    def accept(self, *keywords: str) -> str:
        """Take the next word if it is one of `keywords`, in any case, and say which."""
        parts = self.text.split(None, 1)
        if not parts or parts[0].upper() not in keywords:
            return ""
        return self.take("a keyword").upper()

    def one_of(self, *keywords: str) -> str:
        if keyword := self.accept(*keywords):
            return keyword
        raise self.error(f"this line lacks {' or '.join(keywords)}")

    def rest(self) -> str:
        text, self.text = self.text, ""
        return text

    def end(self) -> None:
        if self.text:
            raise self.error(f"{excerpt(self.text)} does not belong on this line")
