"""The unary and binary operators of the ClassAd language."""

import operator
from collections.abc import Callable
from math import inf, isfinite
from typing import Any, TypeAlias

from kuntur.classad.quoting import fold
from kuntur.classad.values import ERROR, UNDEFINED, AbsTime, Ad, RelTime, Value

Binary: TypeAlias = Callable[[Any, Any], Value]

NUMBERS = frozenset({bool, int, float})
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_SIGN_BIT = 2**63
_WORD = 2**64
_LONGEST_TIME = 2**36  # Seconds either way: two thousand years, which the C library can print.


def wrapped(number: int) -> int:
    """Wrap a number around, as a 64-bit integer does on overflow."""
    return (number + _SIGN_BIT) % _WORD - _SIGN_BIT


def absolute_time(seconds: int, offset: int) -> Value:
    printable = -_LONGEST_TIME // 2 < seconds < _LONGEST_TIME and abs(offset) < 100 * 3600
    return AbsTime(seconds, offset) if printable else ERROR


def relative_time(seconds: float) -> Value:
    return RelTime(seconds) if abs(seconds) < _LONGEST_TIME else ERROR


def _mismatch(left: Value, right: Value) -> Value:
    """The result for operands that an operator cannot take."""
    unknown = left is UNDEFINED or right is UNDEFINED
    return UNDEFINED if unknown and left is not ERROR and right is not ERROR else ERROR


def _comparison(test: Callable[[Any, Any], bool]) -> Binary:
    def compare(left: Any, right: Any) -> Value:
        kind = type(left)
        if kind is type(right):
            if kind is str:
                return test(fold(left), fold(right))
            if kind in NUMBERS:
                return test(left, right)
            if kind is AbsTime or kind is RelTime:
                return test(left.seconds, right.seconds)
        elif kind in NUMBERS and type(right) in NUMBERS:
            return test(float(left), float(right))
        return _mismatch(left, right)

    return compare


def _identical(left: Value, right: Value) -> Value:
    if type(left) in NUMBERS or type(left) is str or not isinstance(left, list | Ad):
        return type(left) is type(right) and left == right
    return ERROR if isinstance(right, list if type(left) is list else Ad) else False


def _not_identical(left: Value, right: Value) -> Value:
    same = _identical(left, right)
    return ERROR if same is ERROR else not same


def quotient(left: int, right: int) -> int:
    """Divide, and round towards zero."""
    size = abs(left) // abs(right)
    return min(size, _SIGN_BIT - 1) if (left < 0) == (right < 0) else -size


def _remainder(left: int, right: int) -> int:
    size = abs(left) % abs(right)
    return -size if left < 0 else size


_TIME_ARITHMETIC: dict[tuple[type, str, type], Binary] = {
    (AbsTime, "+", RelTime): lambda a, b: absolute_time(a.seconds + int(b.seconds), a.offset),
    (RelTime, "+", AbsTime): lambda a, b: absolute_time(int(a.seconds) + b.seconds, b.offset),
    (RelTime, "+", RelTime): lambda a, b: relative_time(a.seconds + b.seconds),
    (AbsTime, "-", AbsTime): lambda a, b: relative_time(a.seconds - b.seconds),
    (AbsTime, "-", RelTime): lambda a, b: absolute_time(a.seconds - int(b.seconds), a.offset),
    (RelTime, "-", RelTime): lambda a, b: relative_time(a.seconds - b.seconds),
    (RelTime, "*", int): lambda a, b: relative_time(a.seconds * b),
    (RelTime, "*", float): lambda a, b: relative_time(a.seconds * b),
    (int, "*", RelTime): lambda a, b: relative_time(a * b.seconds),
    (float, "*", RelTime): lambda a, b: relative_time(a * b.seconds),
    (RelTime, "/", int): lambda a, b: relative_time(a.seconds / b if b else inf),
    (RelTime, "/", float): lambda a, b: relative_time(a.seconds / b if b else inf),
}


def _arithmetic(
    sign: str, whole: Callable[[int, int], int], real: Callable[[float, float], float] | None
) -> Binary:
    """Build an arithmetic operator from its functions for integers and for reals."""
    divides = sign in "/%"

    def calculate(left: Any, right: Any) -> Value:
        one, other = type(left), type(right)
        if one not in NUMBERS or other not in NUMBERS:
            return _TIME_ARITHMETIC.get((one, sign, other), _mismatch)(left, right)
        if divides and not right:
            return ERROR
        if one is not float and other is not float:
            result = whole(left, right)
            return result if -_SIGN_BIT <= result < _SIGN_BIT else wrapped(result)
        if real is None:
            return ERROR
        number = real(left, right)
        return number if isfinite(number) else ERROR

    return calculate


def _bitwise(combine: Callable[[int, int], int]) -> Binary:
    def calculate(left: Value, right: Value) -> Value:
        if type(left) is int and type(right) is int:
            return wrapped(combine(left, right))
        return _mismatch(left, right)

    return calculate


BINARY: dict[str, Binary] = {
    **{sign: _comparison(test) for sign, test in COMPARISONS.items()},
    "=?=": _identical,
    "=!=": _not_identical,
    "+": _arithmetic("+", operator.add, operator.add),
    "-": _arithmetic("-", operator.sub, operator.sub),
    "*": _arithmetic("*", operator.mul, operator.mul),
    "/": _arithmetic("/", quotient, operator.truediv),
    "%": _arithmetic("%", _remainder, None),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda bits, count: bits << count % 64),
    ">>": _bitwise(lambda bits, count: bits >> count % 64),
    ">>>": _bitwise(lambda bits, count: bits % _WORD >> count % 64),
}


def truth(value: Value) -> Value:
    """The value as a condition: true, false, undefined or error."""
    return bool(value) if type(value) in NUMBERS else _mismatch(value, value)


def _not(value: Value) -> Value:
    return not value if type(value) in NUMBERS else _mismatch(value, value)


def _negative(value: Value) -> Value:
    if type(value) is int:
        return wrapped(-value)
    if type(value) is float:
        return -value
    return RelTime(-value.seconds) if type(value) is RelTime else _mismatch(value, value)


UNARY: dict[str, Callable[[Value], Value]] = {
    "!": _not,
    "-": _negative,
    "+": lambda value: value if type(value) in (int, float, RelTime) else _mismatch(value, value),
    "~": lambda value: ~value if type(value) is int else _mismatch(value, value),
}
