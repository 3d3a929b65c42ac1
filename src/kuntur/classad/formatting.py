"""printf formats, as -format and $INT apply them to a value."""

import re
from math import isfinite

from kuntur.classad.printing import unparse
from kuntur.classad.values import Special, Value
from kuntur.errors import KunturError

_WIDEST = 9_999
_CONVERSION = r"%(?:%|([-+ #0']*+)(\d*)(?:\.(\d*))?[hlLqjzt]*([a-zA-Z]))"


def format_value(printf_format: str, value: Value) -> str:
    """Format a value. A conversion that does not fit it, such as %d of a string, prints nothing."""
    return re.sub(_CONVERSION, lambda match: _converted(match, value), printf_format)


def _converted(match: re.Match[str], value: Value) -> str:
    """Format a value for one printf conversion."""
    flags, width, precision, letter = match.groups()
    if letter is None:
        return "%"
    if max(len(width), len(precision or "")) > len(str(_WIDEST)):
        cause = f"the format {match[0][:40]} is wider than {_WIDEST:,} characters"
        raise KunturError(cause, "use a smaller width or precision")
    layout = "%" + flags.replace("'", "") + width + ("" if precision is None else "." + precision)
    if letter in "svVrR":
        if letter == "s" and isinstance(value, Special):
            return ""
        bare = isinstance(value, str) and letter in "sv"
        return (layout + "s") % (value if bare else unparse(value, old=True))
    if letter not in "diouxXceEfFgG":
        raise KunturError(f"{match[0]} is not a printf conversion", "use %d, %f, %s or %v")
    if not isinstance(value, int | float):
        return ""
    if letter in "eEfFgG":
        return (layout + letter) % value
    if not isfinite(value):
        return ""
    number = int(value)
    if letter == "c":
        number %= 128
    elif letter in "ouxX" and number < 0:  # As C shows an int, or else a long.
        number %= 2**32 if number >= -(2**31) and "l" not in match[0] else 2**64
    return (layout + letter) % number
