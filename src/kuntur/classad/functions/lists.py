"""ClassAd functions that search and summarize lists."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from kuntur.classad.context import Context, bulk
from kuntur.classad.functions import STRICT, UNDEFINED_FIRST, Function
from kuntur.classad.operators import BINARY, COMPARISONS
from kuntur.classad.parser import WORD_OPERATORS
from kuntur.classad.values import ERROR, UNDEFINED, Ad, Value


def _member(sign: str, context: Context, wanted: Value, items: Value) -> Value:
    if items is UNDEFINED:
        return UNDEFINED
    if not isinstance(items, list) or isinstance(wanted, list | Ad):
        return ERROR
    context.spend(len(items) * bulk(wanted))
    return any(BINARY[sign](item, wanted) is True for item in items)


def _compare_each(every: bool, context: Context, word: Value, items: Value, other: Value) -> Value:
    if word is UNDEFINED:
        return UNDEFINED
    if not isinstance(word, str) or not (word in COMPARISONS or word in WORD_OPERATORS):
        return ERROR
    if not isinstance(items, list):
        return UNDEFINED if items is UNDEFINED else ERROR
    context.spend(len(items) * bulk(other))
    for item in items:
        verdict = BINARY[WORD_OPERATORS.get(word, word)](item, other)
        if verdict is not every:
            return False if verdict is UNDEFINED else verdict
    return every


def _numbers(items: list[Value]) -> list[Any]:
    """The items that are not undefined. Raises ValueError unless they are all numbers."""
    numbers = [item for item in items if item is not UNDEFINED]
    if not all(isinstance(item, int | float) for item in numbers):
        raise ValueError
    return numbers


def _sum(items: list[Value]) -> Value:
    total: Value = reduce(BINARY["+"], _numbers(items) or [0])
    return total


def _average(items: list[Value]) -> Value:
    count = len(_numbers(items))
    return BINARY["/"](_sum(items), float(count)) if count else 0


def _extreme(pick: Callable[[list[Any]], float], items: list[Value]) -> Value:
    """Return the minimum or maximum, as a real if any of the items is one."""
    numbers = _numbers(items)
    if len(numbers) < 2:
        return pick(numbers) if numbers else UNDEFINED
    return float(pick(numbers)) if float in map(type, numbers) else int(pick(numbers))


FUNCTIONS = {
    "member": Function(partial(_member, "=="), "aa", UNDEFINED_FIRST, context=True),
    "identicalMember": Function(partial(_member, "=?="), "aa", context=True),
    "anyCompare": Function(partial(_compare_each, False), "aaa", context=True),
    "allCompare": Function(partial(_compare_each, True), "aaa", context=True),
    "sum": Function(_sum, "l", STRICT),
    "avg": Function(_average, "l", STRICT),
    "min": Function(partial(_extreme, min), "l", STRICT),
    "max": Function(partial(_extreme, max), "l", STRICT),
}
