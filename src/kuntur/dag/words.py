"""One line of a DAG file, taken word by word."""

import re

from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt

_WORD = re.compile(r'[ \t]*(?:"([^"]*)"(?![^ \t])|([^ \t]+))')
_INTEGER = re.compile(r"[-+]?[0-9]{1,9}")


class Words:
    """Double quotes keep a word with blanks together."""

    __slots__ = ("_position", "_text", "usage", "where")

    def __init__(self, text: str, where: str) -> None:
        self._text = text
        self._position = 0
        self.where = where
        self.usage = ""

    def __bool__(self) -> bool:
        return self._position < len(self._text)

    def error(self, cause: str) -> KunturError:
        return KunturError(cause, f"write {self.usage}", self.where)

    def take(self, what: str) -> str:
        found = _WORD.match(self._text, self._position)
        if not found:
            raise self.error(f"this line lacks {what}")
        self._position = found.end()
        return found[2] or found[1]

    def integer(self, what: str, least: int | None = None, most: int | None = None) -> int:
        word = self.take(what)
        if not _INTEGER.fullmatch(word):
            raise self.error(f"{what} is {excerpt(word)}, which is no whole number")
        if least is not None and int(word) < least:
            raise self.error(f"{what} is {word}, and must be at least {least}")
        if most is not None and int(word) > most:
            raise self.error(f"{what} is {word}, and must be at most {most}")
        return int(word)

    def peek(self) -> str:
        found = _WORD.match(self._text, self._position)
        return (found[2] or found[1]) if found else ""

    def accept(self, *keywords: str) -> str:
        """Take the next word if it is one of `keywords`, in any case, and say which."""
        found = _WORD.match(self._text, self._position)
        if not (found and found[2] and found[2].upper() in keywords):
            return ""
        self._position = found.end()
        return found[2].upper()

    def one_of(self, *keywords: str) -> str:
        if keyword := self.accept(*keywords):
            return keyword
        raise self.error(f"this line lacks {' or '.join(keywords)}")

    def rest(self) -> str:
        text, self._position = self._text[self._position :], len(self._text)
        return text.strip(" \t")

    def extend(self, text: str) -> None:
        self._text = f"{self._text} {text}".rstrip()

    def end(self) -> None:
        if self:
            raise self.error(f"{excerpt(self.rest())} does not belong on this line")
