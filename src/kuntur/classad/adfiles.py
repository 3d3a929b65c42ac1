"""Whole ads as text: old-style lines, new-style brackets, and JSON."""

import re
from collections.abc import Iterator
from math import isfinite

from kuntur.classad.compiler import literal_ad
from kuntur.classad.limits import MAX_NESTING
from kuntur.classad.parser import Parser, load
from kuntur.classad.printing import unparse
from kuntur.classad.syntax_errors import ClassAdSyntaxError
from kuntur.classad.tree import Expr
from kuntur.classad.values import UNDEFINED, Ad, Value

_EXPR_OPENS, _EXPR_CLOSES = "/Expr(", ")/"


def parse_ad(text: str) -> Ad:
    """One ad, in any syntax. Blank lines between its attributes do not end it."""
    ad = Ad()
    for part in read_ads(text, ""):
        ad.update(part)
    return ad


def read_ads(text: str, where: str) -> Iterator[Ad]:
    """The ads in a file, whose first characters tell its syntax."""
    text = text.removeprefix("\ufeff")
    if re.match(r'\s*(\[\s*(\{|\]\s*\Z)|\{\s*["}])', text):
        return _json_ads(text, where)
    if re.match(r"\s*([\[{]|/[/*])", text):
        return _new_ads(text, where)
    return _old_ads(text, where)


def _line(where: str, number: int) -> str:
    return f"{where}:{number}" if where else f"line {number}"


def _old_ads(text: str, where: str) -> Iterator[Ad]:
    ad = Ad()
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if not line or line.startswith(("***", "--")):  # History's banners and tools' headings.
            if ad:
                yield ad
                ad = Ad()
        elif line[0] != "#":
            try:
                name, item = _assignment(line)
            except ClassAdSyntaxError as error:
                raise error.at(_line(where, number)) from None
            ad[name] = item
    if ad:
        yield ad


def _assignment(line: str) -> tuple[str, Value | Expr]:
    name, equals, text = line.partition("=")
    name = name.rstrip()
    if not (equals and name.isascii() and name.isidentifier()):
        raise ClassAdSyntaxError(
            f"{line[:60]!r} does not set an attribute",
            "write `Name = expression`, with only letters, digits and _ in the name",
        )
    return name, load(text.lstrip(), old=True)


def _new_ads(text: str, where: str) -> Iterator[Ad]:
    try:
        parser = Parser(text, old=False)
        listed = parser.accept("{")
        while parser.token_type or listed:
            if listed and parser.accept("}"):
                listed = False
            else:
                yield literal_ad(parser.next_ad())
                parser.accept(",")
    except ClassAdSyntaxError as error:
        raise error.at(_line(where, text.count("\n", 0, error.offset) + 1)) from None


def _json_ads(text: str, where: str) -> Iterator[Ad]:
    """An array of objects, or objects one after another."""
    import json

    decoder, filled = json.JSONDecoder(), re.compile(r"\S")
    offset = 0
    while start := filled.search(text, offset):
        try:
            data, offset = decoder.raw_decode(text, start.start())
            yield from map(_json_ad, data if isinstance(data, list) else [data])
        except (ValueError, RecursionError, ClassAdSyntaxError) as error:
            place = _line(where, text.count("\n", 0, getattr(error, "pos", start.start())) + 1)
            if isinstance(error, ClassAdSyntaxError):
                raise error.at(place) from None
            cause = f"cannot read this as JSON: {error}"
            raise ClassAdSyntaxError(cause, "write ads as -json prints them", place) from None


def _json_ad(data: object) -> Ad:
    ad = from_json(data)
    if not isinstance(ad, Ad):
        raise ClassAdSyntaxError("an ad in JSON must be an object", 'write {"Name": value}')
    return ad


def to_json(item: Value | Expr) -> object:
    """Convert to plain data. A value that JSON cannot express becomes the string `/Expr(text)/`."""
    if isinstance(item, Expr):
        if item.kind == "literal":
            return to_json(item.label)
        if item.kind == "list":
            return [to_json(part) for part in item.parts]
        if item.kind == "ad":
            return to_json(literal_ad(item))
    elif isinstance(item, int) or (isinstance(item, float) and isfinite(item)):
        return item
    elif isinstance(item, str):
        if not _is_expression(item):
            return item
    elif isinstance(item, list):
        return [to_json(each) for each in item]
    elif isinstance(item, Ad):
        return {name: to_json(each) for name, each in item.items()}
    return None if item is UNDEFINED else _EXPR_OPENS + unparse(item) + _EXPR_CLOSES


def _is_expression(text: str) -> bool:
    return text.startswith(_EXPR_OPENS) and text.endswith(_EXPR_CLOSES)


def from_json(data: object, depth: int = 0) -> Value | Expr:
    """Convert parsed JSON to a ClassAd value or expression."""
    if depth > MAX_NESTING:
        raise ClassAdSyntaxError(f"nesting passes the limit of {MAX_NESTING} levels", "flatten it")
    if isinstance(data, dict):
        if wrong := [name for name in data if not name or re.search("[\0\ud800-\udfff]", name)]:
            raise ClassAdSyntaxError(
                f"{wrong[0][:50]!r} cannot be an attribute's name", "rename it"
            )
        return Ad({name: from_json(each, depth + 1) for name, each in data.items()})
    if isinstance(data, list):
        items = [from_json(each, depth + 1) for each in data]
        return load("{" + ",".join(map(unparse, items)) + "}")
    if isinstance(data, str):
        expression = data[len(_EXPR_OPENS) : -len(_EXPR_CLOSES)]
        return load(expression if _is_expression(data) else unparse(data))
    if isinstance(data, float):
        return data
    return load(unparse(data)) if isinstance(data, int) else UNDEFINED
