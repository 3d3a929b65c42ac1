"""Splits a text into lines, and handles continuations, comments and pasted characters."""

import re

from kuntur.errors import KunturError

BLANKS = " \t\r\f\v"  # Not str.strip's, which would hide a no-break space.
_DOUBLE_QUOTED = r'\\"|"(?:\\"|[^"])*+"'
_QUOTED = rf"{_DOUBLE_QUOTED}|(?<!\w)'[^']*+'"
# Values in which a lone # between words may well be meant.
_COMMAND_LINE = r"(?i)(arguments2?|args|environment2?|env|shell)[ \t]*\+?="
_PASTED = {
    "\u201c\u201d\u201e\u201f": ("a curly quote", 'type a straight " in its place'),
    "\u2018\u2019\u201a\u201b": ("a curly quote", "type a straight ' in its place"),
    "\u00a0\u2007\u202f": ("a no-break space", "type an ordinary space in its place"),
    "\u2002\u2003\u2009\u200a": ("a typographic space", "type an ordinary space in its place"),
    "\u200b\u2060\ufeff": ("an invisible character", "delete it, or type the line again"),
}


class Lines:
    """Reads a text line by line, and counts the lines for error messages."""

    def __init__(self, text: str, name: str) -> None:
        self._text = text
        self._name = name
        self._position = 0
        self._number = 0

    def take(self) -> str | None:
        """The next line as it is written."""
        if self._position >= len(self._text):
            return None
        end = self._text.find("\n", self._position)
        end = len(self._text) if end < 0 else end
        line = self._text[self._position : end]
        self._position = end + 1
        self._number += 1
        return line

    def take_joined(self) -> tuple[str, str] | None:
        """Return the next line, joined to its continuations, and its location.

        Blank lines and comments are skipped.
        """
        pieces: list[str] = []
        first = 0
        while (line := self.take()) is not None:
            line = line.strip(BLANKS)
            if line.startswith("#") or not (line or pieces):
                continue
            first = first or self._number
            pieces.append(line.removesuffix("\\"))
            if not line.endswith("\\"):
                break
        return ("".join(pieces).strip(BLANKS), f"{self._name}:{first}") if pieces else None


def without_comment(line: str) -> str:
    """Drop a trailing comment: a # outside quotes, with a blank on each side."""
    if "#" not in line:
        return line
    before = r"(?:[ \t] |\t)" if re.match(_COMMAND_LINE, line) else r"[ \t]"
    # The parentheses of a queue statement hold items, in which nothing is a comment.
    items = r"|\((?![ \t]+#[ \t])(?:.*\)(?=[ \t]+#[ \t])|.*)" if _is_queue(line) else ""
    for found in re.finditer(rf"({before}#[ \t])|{_QUOTED}|\$\w*\(\w*\){items}", line):
        if found[1]:
            return line[: found.start()].rstrip(BLANKS)
    return line


def _is_queue(line: str) -> bool:
    return (
        line[:5].lower() == "queue" and re.search(r"(?i)\s(in|from|matching)\b", line) is not None
    )


def check_typography(line: str, where: str) -> None:
    """Refuse curly quotes, unusual spaces and invisible characters outside straight quotes."""
    if line.isascii():
        return
    apostrophe = r"(?<=\w)\u2019(?=\w)"
    for found in re.finditer(rf"{_QUOTED}|{apostrophe}|([{''.join(_PASTED)}])", line):
        if character := found[1]:
            what, fix = next(row for group, row in _PASTED.items() if character in group)
            raise KunturError(
                f"this line has {what} (U+{ord(character):04X}) after "
                f"{line[: found.start()][-20:]!r}, as text pasted from a web page often does",
                fix,
                where,
            )
