"""Functions that look at an expression itself, or choose where it is evaluated."""

from kuntur.classad.context import Context, Place
from kuntur.classad.functions import Function
from kuntur.classad.functions.patterns import matcher
from kuntur.classad.functions.strings import to_string
from kuntur.classad.limits import STEPS_PER_ATTRIBUTE
from kuntur.classad.parser import load
from kuntur.classad.printing import FORMAL
from kuntur.classad.regex import RegexError
from kuntur.classad.syntax_errors import ClassAdSyntaxError
from kuntur.classad.tree import REFERENCES, Expr, scope_prefix
from kuntur.classad.values import ERROR, UNDEFINED, Ad, Value, is_true

_STEPS_TO_PARSE = 4  # For each character.


def _definition(context: Context, expr: Expr) -> tuple[Value | Expr, Place] | None:
    """What `expr` refers to, unevaluated, if it is the name of an attribute that exists."""
    if expr.kind not in REFERENCES:
        return None
    key = expr.label.lower()
    if expr.kind == "name":
        return context.find_bare(key)
    if word := scope_prefix(expr):
        return context.find(key, context.named_place(word))
    holder = context.run(expr.parts[0])
    return context.find(key, context.place_of(holder)) if isinstance(holder, Ad) else None


def _evaluate_text(context: Context, value: Value) -> Value:
    text = to_string(value)
    context.spend(_STEPS_TO_PARSE * (len(text) + STEPS_PER_ATTRIBUTE))
    try:
        item = load(text)
    except ClassAdSyntaxError:
        return ERROR
    return context.run(item)


def _unparse(context: Context, name: Expr) -> Value:
    if name.kind not in REFERENCES:
        return ERROR
    item = context.my.lookup(name.label.lower()) if name.kind == "name" else None
    text = "" if item is None else FORMAL.item(item)
    context.spend(len(text))
    return text


def _missing_names(context: Context, item: Value | Expr, home: Place) -> list[str]:
    """The names that `item` needs, by way of other attributes too, and that its ad lacks."""
    missing: dict[str, str] = {}
    followed = set()
    pending = [item]
    while pending:
        node = pending.pop()
        context.spend(2)
        if not isinstance(node, Expr):
            continue
        word = scope_prefix(node)
        if not word and node.kind != "name":
            pending += reversed(node.parts)
            continue
        key = node.label.lower()
        found = None if word == "target" else context.find(key, home)
        if found is None:
            missing.setdefault(f"{word}.{key}" if word == "target" else key, node.label)
        elif key not in followed:
            followed.add(key)
            pending.append(found[0])
    return [missing[key] for key in sorted(missing)]


def _unresolved(context: Context, name: Expr, pattern: Expr | None = None) -> Value:
    if name.kind not in REFERENCES:
        return ERROR
    found = _definition(context, name)
    if found is None:
        return UNDEFINED
    names = _missing_names(context, *found)
    if pattern is None:
        return ",".join(names)
    text = context.run(pattern)
    try:
        return any(map(matcher(context, text, "i"), names)) if isinstance(text, str) else ERROR
    except RegexError:
        return ERROR


def _in_each_ad(context: Context, expr: Expr, listing: Expr) -> Value:
    """Evaluate `expr` in each ad of a list. If it names an attribute, use that one's expression."""
    found = _definition(context, expr)
    item = expr if found is None else found[0]
    ads = context.run(listing)
    if not isinstance(ads, list):
        return UNDEFINED if ads is UNDEFINED else ERROR
    context.spend(len(ads))
    return [
        context.run_at(item, context.place_of(ad))
        if isinstance(ad, Ad)
        else (UNDEFINED if ad is UNDEFINED else ERROR)
        for ad in ads
    ]


def _count_matches(context: Context, expr: Expr, listing: Expr) -> Value:
    results = _in_each_ad(context, expr, listing)
    if isinstance(results, list):
        return sum(map(is_true, results))
    return 0 if results is UNDEFINED else ERROR


FUNCTIONS = {
    "eval": Function(_evaluate_text, "a", context=True),
    "debug": Function(lambda value: value, "a"),
    "unparse": Function(_unparse, "a", lazy=True),
    "unresolved": Function(_unresolved, "a|a", lazy=True),
    "evalInEachContext": Function(_in_each_ad, "aa", lazy=True),
    "countMatches": Function(_count_matches, "aa", lazy=True),
}
