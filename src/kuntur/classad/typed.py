"""Refuses expressions that are valid, but cannot mean what the person who typed them wanted.

The language takes 2026-12-24 for a subtraction, and a wrong regular expression only makes the value
`error`. In a constraint, both would select the wrong jobs in silence.
"""

import re
import time
from itertools import pairwise

from kuntur.classad.parser import parse
from kuntur.classad.regex import compile_regex
from kuntur.classad.syntax_errors import ClassAdSyntaxError
from kuntur.classad.tree import REFERENCES, Expr, nodes, ungrouped
from kuntur.errors import KunturError

# The functions whose first argument is a pattern, and which of their arguments has the options.
OPTIONS_AT = {
    "regexp": 2,
    "regexpmember": 2,
    "stringlist_regexpmember": 3,
    "regexps": 3,
    "replace": 3,
    "replaceall": 3,
}
COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!=", "=?=", "=!="})
# The attributes that hold a Unix time.
_TIMES = (
    r"(?i)(q|completion|job\w*(start|executing))date|entered(current\w+)|shadowbday|lastheardfrom"
    r"|(current|server|deferral|daemonstart|last(match|vacate|ckpt|suspension))time"
)
_YEAR = r"(?:19[7-9]\d|20\d\d)"
_DAY = r"(?:0?[1-9]|[12]\d|3[01])"
_DATE = rf"{_YEAR}([-/.]){_DAY}\1{_DAY}|{_DAY}([-/.]){_DAY}\2{_YEAR}"
_DIVIDED_SIZES = ("2000/", "2048/")


def parse_typed(text: str, *, old: bool = False) -> Expr:
    """Parse an expression that a person typed, and refuse likely mistakes in dates and patterns."""
    try:
        expr = parse(text, old=old)
    except ClassAdSyntaxError as error:
        pattern = rf"(?<![\w.])(?:{_DATE})(?:[T ]\d\d?:\d\d(?::\d\d)?)?(?!\d)"
        for found in re.finditer(pattern, text):
            if found.start() <= error.offset <= found.end():
                error.fix = _date_fix(found[0])
        raise
    for node in nodes(expr) if expr.parts else ():
        if node.kind == "call" and node.label.lower() in OPTIONS_AT:
            _check_pattern(node)
        elif node.kind == "chain" and node.label[0] in COMPARISONS:
            for left, right in pairwise(map(ungrouped, node.parts)):
                _check_comparison(left, right)
                _check_comparison(right, left)
        elif node.kind == "chain":
            _check_arithmetic(node)
    return expr


def _string(expr: Expr) -> str | None:
    inner = ungrouped(expr)
    return inner.label if inner.kind == "literal" and isinstance(inner.label, str) else None


def _check_pattern(call: Expr) -> None:
    place = OPTIONS_AT[call.label.lower()]
    pattern = _string(call.parts[0]) if call.parts else None
    options = _string(call.parts[place]) if len(call.parts) > place else ""
    if pattern is not None and options is not None and "$$(" not in pattern:
        compile_regex(pattern, "".join(letter for letter in "imsx" if letter in options))


def _check_arithmetic(chain: Expr) -> None:
    numbers = [str(part.label) if part.kind == "literal" else "" for part in chain.parts]
    for n, (sign, next_sign) in enumerate(pairwise(chain.label)):
        if sign == next_sign and sign in ("-", "/"):
            typed = sign.join(numbers[n : n + 3])
            if re.fullmatch(_DATE, typed) and not typed.startswith(_DIVIDED_SIZES):
                taken = "a subtraction" if sign == "-" else "a division"
                fix = (
                    f"{_date_fix(typed)}; for arithmetic, put its first two numbers in parentheses"
                )
                raise KunturError(f"{typed} looks like a date, but here it would be {taken}", fix)


def _check_comparison(name: Expr, other: Expr) -> None:
    """Refuse to compare a Unix time with a date in another form."""
    is_time = name.kind in REFERENCES and re.fullmatch(_TIMES, name.label)
    if not is_time and (name.kind != "call" or name.label.lower() != "time"):
        return
    if other.kind == "call" and other.label.lower() == "abstime":
        cause = f"{name} is a number, and cannot be compared with {other}"
        raise KunturError(cause, f"write int({other})")
    typed = _string(other)
    digits = other.text.replace(" ", "")
    if re.fullmatch(r"20\d\d[01]\d[0-3]\d|\d{1,4}([-/]\d{1,4}){1,2}", digits):
        typed = digits
    if typed:
        cause = f"{name} is in seconds since 1970, and cannot be compared with {typed}"
        raise KunturError(cause, _date_fix(typed, or_text=False))


def _date_fix(typed: str, *, or_text: bool = True) -> str:
    from kuntur.classad.dates import read_date

    try:
        seconds = read_date(typed, time.time())
    except KunturError:
        seconds = None
    shown = time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)) if seconds else "YYYY-MM-DD"
    fix = f'for a time, write {f"{seconds} or " if seconds else ""}int(absTime("{shown}"))'
    return f'{fix}; for text, write "{typed}" with the quotes' if or_text else fix
