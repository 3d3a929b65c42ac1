"""ClassAd functions that match and replace with regular expressions."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from kuntur.classad.context import Context
from kuntur.classad.functions import STRICT, Function
from kuntur.classad.functions.string_lists import list_items
from kuntur.classad.limits import CHARACTERS_PER_STEP
from kuntur.classad.quoting import from_bytes, to_bytes
from kuntur.classad.regex import Regex, compile_regex
from kuntur.classad.values import ERROR, UNDEFINED, Value

_STEPS_TO_COMPILE = 100


def _regex(context: Context, pattern: str, options: str) -> Regex:
    context.spend(_STEPS_TO_COMPILE + len(pattern))  # Cached or not, so the verdict is the same.
    return compile_regex(pattern, "".join(letter for letter in "imsx" if letter in options))


def matcher(context: Context, pattern: str, options: str) -> Callable[[str], bool]:
    regex = _regex(context, pattern, options)
    return lambda text: regex.search(to_bytes(text), spend=context.spend) is not None


def _matches(context: Context, pattern: str, text: str, options: str = "") -> Value:
    return matcher(context, pattern, options)(text)


def _matches_item(context: Context, pattern: str, items: list[Value], options: str = "") -> Value:
    matches = matcher(context, pattern, options)
    for item in items:
        if isinstance(item, str):
            if matches(item):
                return True
        elif item is not UNDEFINED:
            return ERROR
    return UNDEFINED if UNDEFINED in items else False


def _matches_listed(
    context: Context, pattern: str, text: str, delimiters: str = ", ", options: str = ""
) -> Value:
    matches = matcher(context, pattern, options.lower())
    items = list_items(context, text, delimiters)
    return any(map(matches, items)) if items else UNDEFINED


def _substitute(
    implied: str, context: Context, pattern: str, text: str, template: str, options: str = ""
) -> Value:
    """Replace a match. The option f keeps the text around matches, and g replaces them all."""
    options += implied
    regex, subject = _regex(context, pattern, options), to_bytes(text)
    pieces = re.split(rb"\\(\d)", to_bytes(template))
    keep, repeat = "f" in options, "g" in options
    output = []
    done, empty = 0, False
    while match := regex.search(subject, done, must_advance=empty, spend=context.spend):
        start, end = match.span()
        output.append(subject[done:start] * keep)
        output += _filled(context, pieces, match)
        done, empty = end, start == end
        if not repeat:
            break
    return from_bytes(b"".join(output) + subject[done:] * keep)


def _filled(context: Context, pieces: list[bytes], match: Any) -> list[bytes]:
    """Fill in a replacement, whose `pieces` alternate between text and the digit of a group."""
    groups = [match[0], *match.groups()] if len(pieces) > 1 else []
    context.spend(len(groups))
    while groups and groups[-1] is None:
        groups.pop()
    if any(int(digit) >= len(groups) for digit in pieces[1::2]):
        raise ValueError
    filled = pieces.copy()
    filled[1::2] = [groups[int(digit)] or b"" for digit in pieces[1::2]]
    context.spend(len(filled) + sum(map(len, filled)) // CHARACTERS_PER_STEP)
    return filled


FUNCTIONS = {
    "regexp": Function(_matches, "ss|s", STRICT, context=True),
    "regexpMember": Function(_matches_item, "sl|s", STRICT, context=True),
    "stringList_regexpMember": Function(_matches_listed, "ss|ss", context=True),
    "regexps": Function(partial(_substitute, ""), "sss|s", STRICT, context=True),
    "replace": Function(partial(_substitute, "f"), "sss|s", STRICT, context=True),
    "replaceAll": Function(partial(_substitute, "fg"), "sss|s", STRICT, context=True),
}
