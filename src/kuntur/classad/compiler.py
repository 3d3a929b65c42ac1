"""Compiles expressions into Python closures."""

from collections.abc import Callable
from itertools import groupby

from kuntur.classad import references
from kuntur.classad.context import Code, Context, PlacedAd
from kuntur.classad.functions import compile_call
from kuntur.classad.operators import BINARY, COMPARISONS, UNARY, truth
from kuntur.classad.parser import as_item
from kuntur.classad.quoting import fold
from kuntur.classad.tree import SCOPE_NAMES, Expr, scope_prefix, ungrouped
from kuntur.classad.values import ERROR, UNDEFINED, Ad, Value


def compiled(expr: Expr) -> Code:
    if expr.code is None:
        expr.code = _COMPILERS[expr.kind](expr)
    return expr.code


def _literal(expr: Expr) -> Code:
    value: Value = expr.label
    return lambda context: value


def _name(expr: Expr) -> Code:
    key = expr.label.lower()
    return references.whole_scope(key) if key in SCOPE_NAMES else references.bare_name(key)


def _select(expr: Expr) -> Code:
    key = expr.label.lower()
    if word := scope_prefix(expr):
        return references.scoped_name(word, key)
    holder = compiled(expr.parts[0])
    return lambda context: references.select(context, holder(context), key)


def _subscript(expr: Expr) -> Code:
    holder, index = map(compiled, expr.parts)
    return lambda context: references.subscript(context, holder(context), index(context))


def _unary(expr: Expr) -> Code:
    apply, operand = UNARY[expr.label], compiled(expr.parts[0])
    return lambda context: apply(operand(context))


def _chain(expr: Expr) -> Code:
    """Compile a chain of operators of one precedence, such as `a + b - c`."""
    sign = expr.label[0]
    if sign == "&&":
        return _logic([compiled(part) for part in expr.parts], decisive=False)
    if sign == "||":
        return _logic(_alternatives(expr.parts), decisive=True)
    if len(expr.parts) == 2:
        return _binary(sign, *expr.parts)
    first, *rest = map(compiled, expr.parts)
    steps = [(BINARY[sign], operand) for sign, operand in zip(expr.label, rest, strict=True)]

    def fold_left(context: Context) -> Value:
        value = first(context)
        for apply, operand in steps:
            value = apply(value, operand(context))
        return value

    return fold_left


def _logic(operands: list[Code], decisive: bool) -> Code:
    """Compile `&&` or `||`. The first operand that is `decisive`, or an error, gives the result."""
    neutral = not decisive

    def decide(context: Context) -> Value:
        result: Value = neutral
        for operand in operands:
            value = operand(context)
            if value is neutral:
                continue
            if value is decisive:
                return value
            value = truth(value)
            if value is UNDEFINED:
                result = value
            elif value is not neutral:
                return value
        return result

    return decide


def _alternatives(parts: tuple[Expr, ...]) -> list[Code]:
    """Compile the operands of `||`, with one set look-up for `Id == 1 || Id == 2 || ...`.

    Clients list jobs in this way.
    """
    operands: list[Code] = []
    for key, group in groupby(map(ungrouped, parts), _name_equal_to_integer):
        run = list(group)
        operands += [_one_of(run)] if key and len(run) > 2 else map(compiled, run)
    return operands


def _name_equal_to_integer(expr: Expr) -> str | None:
    if expr.kind == "chain" and expr.label == ("==",):
        name, number = expr.parts
        if name.kind == "name" and type(number.label) is int and abs(number.label) < 2**53:
            return str(name.label)
    return None


def _one_of(run: list[Expr]) -> Code:
    read, equal = compiled(run[0].parts[0]), BINARY["=="]
    wanted = frozenset(term.parts[1].label for term in run)

    def test(context: Context) -> Value:
        value = read(context)
        return value in wanted if isinstance(value, int | float) else equal(value, 0)

    return test


def _binary(sign: str, left_part: Expr, right_part: Expr) -> Code:
    """Compile one binary operator, with fast paths for the common comparisons."""
    apply, left, right = BINARY[sign], compiled(left_part), compiled(right_part)
    constant = right_part.label if right_part.kind == "literal" else None
    if sign in ("=?=", "=!=") and (type(constant) is bool or constant is UNDEFINED):
        same = sign == "=?="
        return lambda context: (left(context) is constant) is same
    if sign not in COMPARISONS:
        return lambda context: apply(left(context), right(context))
    test = COMPARISONS[sign]
    folded = fold(constant) if type(constant) is str else ""

    def compare_with_text(context: Context) -> Value:
        value = left(context)
        if type(value) is str and value.isascii():
            return test(value.lower(), folded)
        return apply(value, constant)

    def compare(context: Context) -> Value:
        one = left(context)
        other = right(context) if constant is None else constant
        return test(one, other) if type(one) is int and type(other) is int else apply(one, other)

    return compare_with_text if folded else compare


def _fallback(expr: Expr) -> Code:
    first, second = map(compiled, expr.parts)
    return lambda context: second(context) if (value := first(context)) is UNDEFINED else value


def _choice(expr: Expr) -> Code:
    condition, when_true, when_false = map(compiled, expr.parts)

    def choose(context: Context) -> Value:
        value = condition(context)
        if type(value) is not bool:
            value = truth(value)
        if value is True:
            return when_true(context)
        return when_false(context) if value is False else value

    return choose


def _call(expr: Expr) -> Code:
    name = expr.label.lower()
    if name == "ifthenelse":
        return _choice(expr) if len(expr.parts) == 3 else lambda context: ERROR
    return compile_call(name, expr.parts, [compiled(part) for part in expr.parts])


def _list(expr: Expr) -> Code:
    items = [compiled(part) for part in expr.parts]
    return lambda context: [item(context) for item in items]


def literal_ad(expr: Expr) -> Ad:
    return Ad(zip(expr.label, map(as_item, expr.parts), strict=True))


def _ad(expr: Expr) -> Code:
    ad = literal_ad(expr)
    return lambda context: PlacedAd((ad, context.target, context.place))


_COMPILERS: dict[str, Callable[[Expr], Code]] = {
    "literal": _literal,
    "name": _name,
    "absolute": _select,
    "select": _select,
    "subscript": _subscript,
    "group": lambda expr: compiled(expr.parts[0]),
    "unary": _unary,
    "chain": _chain,
    "fallback": _fallback,
    "choice": _choice,
    "call": _call,
    "list": _list,
    "ad": _ad,
}
