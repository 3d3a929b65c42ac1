"""ClassAd functions for strings that hold a list, such as "a, b, c"."""

from collections.abc import Callable
from functools import partial

from kuntur.classad.context import Context
from kuntur.classad.functions import STRICT, Function
from kuntur.classad.functions.numbers import to_integer, to_real
from kuntur.classad.quoting import fold
from kuntur.classad.values import UNDEFINED, Value

_SPACES = " \t\n\r\f\v"


def _pieces(context: Context, text: str, delimiters: str) -> list[str]:
    context.spend(len(delimiters) // 4)
    marked = text.translate(dict.fromkeys(map(ord, delimiters), 0))
    context.spend(marked.count("\0") // 2)
    return [piece for piece in marked.split("\0") if piece]


def list_items(context: Context, text: str, delimiters: str = ", ") -> list[str]:
    return [item for piece in _pieces(context, text, delimiters) if (item := piece.strip(_SPACES))]


def _summary(summarize: Callable[[list[float]], float], when_empty: Value) -> Function:
    def apply(context: Context, text: str, delimiters: str = ", ") -> Value:
        items = list_items(context, text, delimiters)
        if not items:
            return when_empty
        context.spend(2 * len(items))
        result = summarize([to_real(item) for item in items])
        whole = not any(item.strip("+-0123456789") for item in items)
        return to_integer(result) if whole and result % 1 == 0 else result

    return Function(apply, "s|s", context=True)


def _text_or(default: str, value: Value) -> str:
    if value is not UNDEFINED and not isinstance(value, str):
        raise ValueError
    return value if isinstance(value, str) else default


def _contains(
    subset: bool,
    case: Callable[[str], str],
    context: Context,
    item: Value,
    listing: Value,
    separators: Value = UNDEFINED,
) -> Value:
    """Test for a member or a subset. Undefined counts as empty, unless both are undefined."""
    wanted, delimiters = _text_or("", item), _text_or("," + _SPACES, separators)
    if item is UNDEFINED and listing is UNDEFINED:
        return UNDEFINED
    present = set(map(case, list_items(context, _text_or("", listing), delimiters)))
    if not subset:
        return case(wanted) in present
    needed = set(map(case, list_items(context, wanted, delimiters)))
    return needed <= present if needed else not wanted


def _intersect(context: Context, left: str, right: str, delimiters: str = "") -> Value:
    one, other = (_pieces(context, text, delimiters or ", ") for text in (left, right))
    return not set(one).isdisjoint(other)


FUNCTIONS = {
    "stringListSize": Function(lambda *given: len(list_items(*given)), "s|s", context=True),
    "stringListSum": _summary(sum, 0.0),
    "stringListAvg": _summary(lambda numbers: sum(numbers) / len(numbers), 0.0),
    "stringListMin": _summary(min, UNDEFINED),
    "stringListMax": _summary(max, UNDEFINED),
    "stringListMember": Function(partial(_contains, False, str), "aa|a", context=True),
    "stringListIMember": Function(partial(_contains, False, fold), "aa|a", context=True),
    "stringListSubsetMatch": Function(partial(_contains, True, str), "aa|a", context=True),
    "stringListISubsetMatch": Function(partial(_contains, True, fold), "aa|a", context=True),
    "stringListsIntersect": Function(_intersect, "ss|s", STRICT, context=True),
}
