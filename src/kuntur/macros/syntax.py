"""Finds the `$(name)` and `$FUNCTION(...)` references in a text.

Patterns in this package are strings, which `re` compiles on first use: most commands need none.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from kuntur.errors import KunturError

MAX_DEPTH = 100
MAX_CHARACTERS = 8 << 20
MAX_PARENTHESES = 200_000  # In one text that has macros.
MAX_PARENTHESES_DEPTH = 1000

MARK = "\0"  # Stands on each side of a value that is data, such as a table's cell. No text has it.


class Reference:
    """`$FUNCTION(body)`, which is `text[start:end]`. The function of `$(body)` is empty."""

    __slots__ = ("body", "end", "function", "start")

    def __init__(self, function: str, body: str, start: int, end: int) -> None:
        self.function = function
        self.body = body
        self.start = start
        self.end = end


def references(text: str, wanted: Callable[[str], bool], depth: int) -> Iterator[Reference]:
    """Yield the outermost references to the functions that are `wanted`. `$$(` is not one.

    Each of the `depth` levels around `text` has scanned it too, so it counts that many times
    against the limit on work.
    """
    check_depth(depth)
    if text.count("(") * depth > MAX_PARENTHESES or len(text) * depth > 4 * MAX_CHARACTERS:
        raise too_large()
    closers = closing_parentheses(text)
    position = 0
    for found in re.finditer(r"\$(\$?\w*)", text):
        closer = closers.get(found.end())
        if found.start() >= position and closer is not None and wanted(found[1]):
            position = closer + 1
            yield Reference(found[1], text[found.end() + 1 : closer], found.start(), position)


def rewrite(
    text: str,
    wanted: Callable[[str], bool],
    replace: Callable[[str, str], str | None],
    depth: int = 1,
) -> str:
    """Replace references, innermost first, by `replace(function, body)` unless that is None."""
    if "$" not in text:
        return text
    pieces = []
    position = size = 0
    for reference in references(text, wanted, depth):
        body = rewrite(reference.body, wanted, replace, depth + 1)
        new = replace(reference.function, body)
        pieces.append(text[position : reference.start])
        pieces.append(f"${reference.function}({body})" if new is None else new)
        position = reference.end
        size += len(pieces[-1])
        check_size(size)
    return "".join(pieces) + text[position:]


def closing_parentheses(text: str) -> dict[int, int]:
    """For the index of each opening parenthesis that is closed, the index of its partner."""
    if text.count("(") > MAX_PARENTHESES:
        raise too_large()
    closers = {}
    opened = []
    for found in re.finditer(r"[()]", text):
        if found[0] == "(":
            opened.append(found.start())
        elif len(opened) > MAX_PARENTHESES_DEPTH:
            cause = f"parentheses are nested more than {MAX_PARENTHESES_DEPTH:,} deep"
            raise KunturError(cause, "write it with fewer")
        elif opened:
            closers[opened.pop()] = found.start()
    return closers


def split_outside_parentheses(text: str, separator: str) -> list[str]:
    closers = closing_parentheses(text)
    pieces = []
    start = skip_until = 0
    for found in re.finditer(rf"\(|{separator}", text):
        if found.start() < skip_until:
            continue
        if found[0] == "(":
            skip_until = closers.get(found.start(), 0)
        else:
            pieces.append(text[start : found.start()])
            start = found.end()
    return [*pieces, text[start:]]


def with_groups(text: str, groups: Sequence[str | None]) -> str:
    """Replace \\0 to \\9 by what a regular expression matched."""
    padded = [*groups, *[None] * 10]
    return re.sub(r"\\(\d)", lambda found: padded[int(found[1])] or "", text, flags=re.ASCII)


def is_name(text: str) -> bool:
    return re.fullmatch(r"[\w./]*", text) is not None


def excerpt(text: str) -> str:
    """Quote a user's text for a message, on one line and shortened."""
    return repr(text if len(text) <= 70 else text[:67] + "...")


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise KunturError(
            f"macros are nested more than {MAX_DEPTH} deep", "define the value in fewer steps"
        )


def check_size(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise too_large()


def too_large() -> KunturError:
    return KunturError(
        "the macros here expand past the limit on size and work",
        "look for macros that each use the one before more than once; a value may have "
        f"{MAX_CHARACTERS:,} characters",
    )
