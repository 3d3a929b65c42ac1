"""Strings: their quotes and escapes, their bytes, and their letter case."""

import re

_LETTERS = dict(zip("\a\b\f\n\r\t\v", "abfnrtv", strict=True))
_CONTROLS = {letter.encode(): control.encode() for control, letter in _LETTERS.items()}


def quote(text: str, mark: str = '"') -> str:
    """The literal for `text`, in the new syntax."""
    text = text.replace("\\", "\\\\").replace(mark, "\\" + mark)
    if not text.isprintable():
        text = re.sub("[\0-\x1f\x7f\ud800-\udfff]", _escaped, text)
    return mark + text + mark


def quote_old(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, "\\" + mark) + mark


def _escaped(match: re.Match[str]) -> str:
    char = match[0]
    if char == "\0" or char > "\x7f":
        return "\ufffd"  # No string can hold these, and what is stored must load again.
    return "\\" + _LETTERS.get(char, f"{ord(char):03o}")


def unquote(token: str, *, old: bool) -> str:
    mark, inside = token[0], token[1:-1]
    if "\\" not in inside:
        return inside
    if old:
        return inside.replace("\\" + mark, mark)
    return from_bytes(re.sub(rb"(?s)\\([0-3][0-7]{2}|[0-7]{1,2}|.)", _unescaped, to_bytes(inside)))


def _unescaped(match: re.Match[bytes]) -> bytes:
    escape = match[1]
    return bytes([int(escape, 8)]) if escape[0] in b"01234567" else _CONTROLS.get(escape, escape)


def to_bytes(text: str) -> bytes:
    """Encode as UTF-8. As in HTCondor, sizes, offsets and patterns count bytes."""
    return text.encode(errors="replace")


def from_bytes(data: bytes) -> str:
    return data.decode(errors="replace")


def fold(text: str) -> str:
    """Convert to lower case. The ClassAd language changes the case of ASCII letters only."""
    return text.lower() if text.isascii() else from_bytes(to_bytes(text).lower())
