"""ClassAd functions for type tests, conversions to numbers, and arithmetic."""

import math
import re
from collections.abc import Callable

from kuntur.classad.context import Context
from kuntur.classad.functions import STRICT, Function
from kuntur.classad.operators import quotient, wrapped
from kuntur.classad.values import ERROR, UNDEFINED, AbsTime, Ad, RelTime, Value

_LEADING_NUMBER = (
    r"(?ai)\s*([-+]?(?:(0x[\da-f]+\.?[\da-f]*(?:p[-+]?\d+)?)"
    r"|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan))"
)


def to_real(value: Value) -> float:
    """Convert to a real, or raise ValueError. A string gives the number that it starts with."""
    if isinstance(value, int | float):
        return float(value)
    if isinstance(value, AbsTime | RelTime):
        return float(int(value.seconds))
    if isinstance(value, str) and (match := re.match(_LEADING_NUMBER, value)):
        return float.fromhex(match[1]) if match[2] else float(match[1])
    raise ValueError


def to_integer(value: Value, rounding: Callable[[float], int] = int) -> int:
    number = int(value) if isinstance(value, int) else rounding(to_real(value))
    if number != wrapped(number):
        raise OverflowError
    return number


def _to_boolean(value: Value) -> Value:
    if isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), UNDEFINED)
    return ERROR if isinstance(value, AbsTime) else to_real(value) != 0


def _power(base: Value, exponent: Value) -> Value:
    if type(base) is int and type(exponent) is int and exponent >= 0:
        return to_integer(math.pow(base, exponent), round)
    number, times = to_real(base), to_real(exponent)
    try:
        return math.pow(number, times)
    except (OverflowError, ValueError):  # C answers with these values where Python raises.
        if number < 0 and times % 1:
            return math.nan
        return math.copysign(math.inf, number) if times % 2 == 1 else math.inf


def _quantize(value: Value, step: Value) -> Value:
    """The first size in a list that fits the value, or else a multiple of the last."""
    number = to_real(value)
    if isinstance(step, list):
        for size in step:
            if to_real(size) >= number:
                return size
        step = step[-1] if step else 0
    unit = to_real(step)
    if abs(unit) <= 1e-8:
        return value
    if type(value) is int and type(step) is int:
        multiple = -(-value // step) if step > 0 else quotient(value + step - 1, step)
        return wrapped(multiple * step)
    ratio = number / unit
    return (math.ceil(ratio) if math.isfinite(ratio) else ratio) * unit


def _random(context: Context, bound: Value = 1.0) -> Value:
    if type(bound) is int and bound > 0:
        return min(int(context.random() * bound), bound - 1)
    return context.random() * bound if type(bound) is float and bound > 0 else ERROR


def _type_test(kind: type) -> Function:
    return Function(lambda value: type(value) is kind, "a")


FUNCTIONS = {
    "isUndefined": Function(lambda value: value is UNDEFINED, "a"),
    "isError": Function(lambda value: value is ERROR, "a"),
    "isClassAd": Function(lambda value: isinstance(value, Ad), "a"),
    "isString": _type_test(str),
    "isInteger": _type_test(int),
    "isReal": _type_test(float),
    "isBoolean": _type_test(bool),
    "isList": _type_test(list),
    "isAbstime": _type_test(AbsTime),
    "isReltime": _type_test(RelTime),
    "int": Function(to_integer, "a", STRICT),
    "real": Function(to_real, "a", STRICT),
    "bool": Function(_to_boolean, "a", STRICT),
    "floor": Function(lambda value: to_integer(value, math.floor), "a"),
    "ceil": Function(lambda value: to_integer(value, math.ceil), "a"),
    "ceiling": Function(lambda value: to_integer(value, math.ceil), "a"),
    "round": Function(lambda value: to_integer(value, round), "a"),
    "pow": Function(_power, "aa"),
    "quantize": Function(_quantize, "aa"),
    "random": Function(_random, "|a", context=True),
}
