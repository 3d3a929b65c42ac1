"""ClassAd functions that build, split and compare strings."""

import operator
import re
from collections.abc import Callable

from kuntur.classad.context import Context
from kuntur.classad.functions import STRICT, UNDEFINED_FIRST, Function
from kuntur.classad.limits import CHARACTERS_PER_STEP
from kuntur.classad.printing import FORMAL, date_text, duration_text
from kuntur.classad.quoting import fold, from_bytes, to_bytes
from kuntur.classad.values import ERROR, UNDEFINED, AbsTime, Ad, RelTime, Special, Value

_DIGITS = b"0123456789"


def to_string(value: Value) -> str:
    """Convert a value to a string. Raises ValueError for undefined and error."""
    if isinstance(value, str):
        return value
    if isinstance(value, Special):
        raise ValueError
    if isinstance(value, AbsTime):
        return date_text(value)
    if isinstance(value, RelTime):
        return duration_text(RelTime(int(value.seconds)))
    return FORMAL.item(value)


def _concatenate(*values: Value) -> Value:
    for value in values:
        if isinstance(value, Special):
            return value
    return "".join(map(to_string, values))


def _join(context: Context, *values: Value) -> Value:
    """join(separator, item, ...), join(separator, list) or join(list); skips undefined items."""
    if 1 <= len(values) <= 2 and isinstance(values[-1], list):
        values = (values[0] if len(values) == 2 else "", *values[-1])
    items = [to_string(value) for value in values[1:] if value is not UNDEFINED]
    separator = to_string(values[0]) if values and values[0] is not UNDEFINED else ""
    if not items and UNDEFINED in values:
        return UNDEFINED
    context.spend(len(items) * len(separator) // CHARACTERS_PER_STEP)
    first = next((index for index, item in enumerate(items) if item), 0)
    return separator.join(items[first:]) if any(items) else ""


def _substring(text: str, offset: int, length: int | None = None) -> Value:
    return from_bytes(to_bytes(text)[offset:][:length])


def _size(value: Value) -> Value:
    if isinstance(value, str):
        return len(to_bytes(value))
    return len(value) if isinstance(value, list | Ad) else ERROR


def _order(left: str, right: str) -> int:
    return (left > right) - (left < right)


def _split(context: Context, text: str, separators: str = ", \t") -> Value:
    """Implement split. Only a repeat of the same separator, other than a space, makes an empty
    item."""
    if not separators:
        return [text] if text else []
    context.spend(len(separators))
    items: list[Value] = []
    start, previous = 0, ""
    for match in re.finditer(f"[{re.escape(separators)}]", text):
        context.spend(1)
        if match.start() > start or match[0] == previous:
            items.append(text[start : match.start()])
        if not match[0].isspace():
            previous = match[0]
        start = match.end()
    return [*items, text[start:]] if start < len(text) else items


def _user_name(name: str) -> Value:
    user, _, domain = name.partition("@")
    return [user, domain]


def _slot_name(name: str) -> Value:
    return _user_name(name) if "@" in name else ["", name]


def _version_order(context: Context, one: Value, other: Value) -> int:
    """Like strcmp, but runs of digits compare as numbers, and as fractions after a zero."""
    left, right = to_bytes(to_string(one)) + b"\0", to_bytes(to_string(other)) + b"\0"
    if left == right:
        return 0
    context.spend(min(len(left), len(right)) // 4)
    fork = next(index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    start = len(left[:fork].rstrip(_DIGITS))
    numbers = [
        text[start : len(text) - len(text[start:].lstrip(_DIGITS))] for text in (left, right)
    ]
    by_byte = left[fork] - right[fork]
    if not all(numbers):
        return by_byte
    zeros = [len(number) - max(1, len(number.lstrip(b"0"))) for number in numbers]
    if any(zeros):
        return zeros[1] - zeros[0] or by_byte
    return len(numbers[0]) - len(numbers[1]) or by_byte


def _version_test(test: Callable[[int, int], bool]) -> Function:
    def apply(context: Context, left: Value, right: Value) -> Value:
        return test(_version_order(context, left, right), 0)

    return Function(apply, "aa", UNDEFINED_FIRST, context=True)


def _version_in_range(context: Context, version: Value, lowest: Value, highest: Value) -> Value:
    if lowest is UNDEFINED or highest is UNDEFINED:
        return UNDEFINED
    orders = _version_order(context, lowest, version), _version_order(context, version, highest)
    return max(orders) <= 0


FUNCTIONS = {
    "string": Function(to_string, "a", STRICT),
    "strcat": Function(_concatenate, "*"),
    "join": Function(_join, "*", context=True),
    "substr": Function(_substring, "si|i", UNDEFINED_FIRST),
    "size": Function(_size, "a", STRICT),
    "toLower": Function(lambda value: fold(to_string(value)), "a", STRICT),
    "toUpper": Function(lambda value: from_bytes(to_bytes(to_string(value)).upper()), "a", STRICT),
    "strcmp": Function(lambda a, b: _order(to_string(a), to_string(b)), "aa", UNDEFINED_FIRST),
    "stricmp": Function(
        lambda a, b: _order(fold(to_string(a)), fold(to_string(b))), "aa", UNDEFINED_FIRST
    ),
    "split": Function(_split, "s|s", context=True),
    "splitUserName": Function(_user_name, "s"),
    "splitSlotName": Function(_slot_name, "s"),
    "versioncmp": Function(_version_order, "aa", UNDEFINED_FIRST, context=True),
    "versionLT": _version_test(operator.lt),
    "versionLE": _version_test(operator.le),
    "versionEQ": _version_test(operator.eq),
    "versionGE": _version_test(operator.ge),
    "versionGT": _version_test(operator.gt),
    "version_in_range": Function(_version_in_range, "aaa", context=True),
}
