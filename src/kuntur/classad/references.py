"""Compiles references to attributes.

The common cases run inside one closure, because matchmaking spends its time here.
"""

from typing import Any

from kuntur.classad.context import Code, Context, PlacedAd
from kuntur.classad.limits import CHARACTERS_PER_STEP
from kuntur.classad.tree import SCOPE_NAMES, Expr
from kuntur.classad.values import ERROR, UNDEFINED, Ad, Special, Value

_SMALL = frozenset({bool, int, float, Special})
_SHORT = 256  # Reading a longer string is charged for.


def bare_name(key: str) -> Code:
    """Compile a name without a prefix, which is looked up in MY first and in TARGET last."""
    plain = key != "currenttime"

    def read(context: Context) -> Value:
        item: Any = context.my.lookup(key)
        if type(item) in _SMALL or (type(item) is str and len(item) < _SHORT):
            return item  # type: ignore[no-any-return]
        if item is not None:
            return context.run(item)
        if plain and context.outer is None:
            return in_target(context)
        found = context.find_bare(key)
        return UNDEFINED if found is None else context.run_at(*found)

    in_target = target_name(key)
    return read


def my_name(key: str) -> Code:
    plain = key != "currenttime"

    def read(context: Context) -> Value:
        item: Any = context.my.lookup(key)
        if type(item) in _SMALL or (type(item) is str and len(item) < _SHORT):
            return item  # type: ignore[no-any-return]
        if item is not None:
            return context.run(item)
        return UNDEFINED if plain and context.outer is None else context.read(key, context.place)

    return read


def target_name(key: str) -> Code:
    """Compile a reference to TARGET.`key`."""
    plain = key != "currenttime"

    def read(context: Context) -> Value:
        target = context.target
        if target is None:
            return UNDEFINED
        item: Any = target.lookup(key)
        if type(item) in _SMALL or (type(item) is str and len(item) < _SHORT):
            return item  # type: ignore[no-any-return]
        if item is None and plain:
            return UNDEFINED
        if item is not None and context.outer is None:
            return context.run_at(item, (target, context.my, None))
        return context.read(key, context.named_place("target"))

    return read


def scoped_name(word: str, key: str) -> Code:
    if word == "target":
        return target_name(key)
    if word == "my":
        return my_name(key)
    return lambda context: context.read(key, context.named_place(word))


def whole_scope(word: str) -> Code:
    """Compile a scope name such as MY on its own: the attribute of that name, or else the ad."""

    def read(context: Context) -> Value:
        item = context.my.lookup(word)
        if item is not None:
            return context.run(item)
        place = context.named_place(word)
        if place is None:
            return UNDEFINED
        ad = PlacedAd(place)
        context.spend(len(ad) + sum(map(len, ad.texts().values())) // CHARACTERS_PER_STEP)
        return ad

    return read


def select(context: Context, holder: Value, key: str) -> Value:
    """Evaluate `holder.key`. For a list, return that attribute of each item."""
    if isinstance(holder, list):
        context.spend(len(holder))
        return [select(context, item, key) for item in holder]
    if isinstance(holder, Ad):
        if key in SCOPE_NAMES:
            return context.run_at(Expr("name", key), context.place_of(holder))
        return context.read(key, context.place_of(holder))
    return UNDEFINED if holder is UNDEFINED else ERROR


def subscript(context: Context, holder: Value, index: Value) -> Value:
    if holder is ERROR or index is ERROR:
        return ERROR
    if holder is UNDEFINED or index is UNDEFINED:
        return UNDEFINED
    if isinstance(holder, list) and type(index) is int and 0 <= index < len(holder):
        return holder[index]
    if isinstance(holder, Ad) and isinstance(index, str):
        place = context.place_of(holder)
        item = place[0].lookup(index.lower())
        return UNDEFINED if item is None else context.run_at(item, place)
    return ERROR
