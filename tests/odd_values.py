"""Odd values, and the names to give them to. The names come from the source and its tables, so a
new attribute, setting or field is covered without being listed here.

Each name gets a few values, drawn by ODD_SEED. With ODD_VALUES=all, each gets all of them.
"""

import ast
import json
import os
import random
from pathlib import Path

from msgspec import inspect

import kuntur
from kuntur.config import settings
from kuntur.model.attributes import JOB, MACHINE
from kuntur.submit.table import BY_SPELLING

SEED = os.environ.get("ODD_SEED", "0")
IS_LONG = os.environ.get("ODD_VALUES") == "all"
READERS = {"lookup", "value", "string", "integer", "boolean", "number", "whole_number", "names"}
READERS |= {"holds", "_amount", "_seconds"}
DAEMONS = ("scheduler", "manager", "agent", "access", "transfer", "admission", "model")

NUMBERS = ["0", "-1", "0.5", "1e-300", "1e300", "-1e300", "4294967296", "99999999999999999"]
NUMBERS += ["9223372036854775807", "-9223372036854775808", "2000000000"]
# No text here leads out of the test's directory, or names a host.
EXPRESSIONS = [
    *NUMBERS,
    *("true", "false", "undefined", "error", 'real("NaN")', 'real("INF")', 'real("-INF")'),
    *('""', '" "', '"odd"', '"-1"', '"\'"', '"a\\nb"', '"\\377"', '"é²"', '"%s{}=,;:["', '"$$(x"'),
    *(f'"{"9" * 5000}"', "{}", '{1, "a", {2}}', "[a = 1]", "absTime(0)", "relTime(1e300)"),
    "{" * 200 + "}" * 200,
]
SETTING_TEXTS = [
    *NUMBERS,
    *("", "true", "odd", '"odd"', "'", '"', "é²", "a b", "%s{}=,;:[", "{1}", 'real("NaN")', "$(x"),
    *("9" * 5000, "99999999999999999999", "(" * 600, "\udcff"),
]
JSON_TEXTS = [
    *(text.encode() for text in NUMBERS),
    *(b"99999999999999999999", b"1e999", b"NaN", b"true", b"null", b"[]", b"{}", b"[null]"),
    *(b'""', b'"odd"', b'"-1"', b'"\\ud800"', b'"\xff"', b'"a\\u0000b"', b'"a\\nb"', b'"\\u00b2"'),
    *(b'"99999999999999999999.1"', b'"' + b"9" * 5000 + b'"', b'"' + b"(" * 5000 + b'"'),
    b"[" * 5000 + b"]" * 5000,
]
HOLE = "<the odd value>"


def drawn(values, name, few):
    rng = random.Random(f"{SEED} {name}")
    return rng.sample(values, len(values) if IS_LONG else few)


def groups(names, values, size, few):
    """Dicts of `size` names, in which each name meets each of its values once."""
    own = {name: drawn(values, name, few) for name in names}
    for turn in range(len(own[names[0]])):
        order = random.Random(f"{SEED} {turn}").sample(names, len(names))
        for start in range(0, len(order), size):
            yield {name: own[name][turn] for name in order[start : start + size]}


def hidden(expression):
    """The same value, in a form that only its evaluation in an ad shows."""
    return f"ifThenElse(isUndefined(NoSuchAttribute), {expression}, 0)"


def attribute_names():
    names = {command.attribute for command in BY_SPELLING.values()} | {*JOB, *MACHINE}
    for package in DAEMONS:
        for path in (Path(kuntur.__file__).parent / package).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Call):
                    names.update(_names_in(node))
    return sorted({name.lower() for name in names if name.isidentifier()})


def _names_in(call):
    function = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    if function in ("set", "add"):
        return [keyword.arg for keyword in call.keywords if keyword.arg]
    texts = [one.value for one in call.args if isinstance(one, ast.Constant)]
    return [text for text in texts if isinstance(text, str)][:1] if function in READERS else []


def setting_names():
    names = (setting.name for setting in settings.by_name().values())
    return [name.replace("<name>", "ODD").replace("<n>", "1") for name in names]


def requests(kind, usual):
    """For each field of the type `kind`, at any depth: its path, and a request as JSON with HOLE
    there. `usual` has values for the other fields, by name."""
    for path, request in _variants(inspect.type_info(kind), "", usual):
        yield path, json.dumps(request).encode()


def filled(request, text):
    return request.replace(json.dumps(HOLE).encode(), text)


def _variants(kind, path, usual):
    yield path, HOLE
    for field in getattr(kind, "fields", ()):
        for place, inner in _variants(field.type, f"{path}.{field.name}", usual):
            yield place, _plain(kind, usual) | {field.name: inner}
    if isinstance(kind, inspect.ListType):
        yield from ((at, [inner]) for at, inner in _variants(kind.item_type, f"{path}[]", usual))
    if isinstance(kind, inspect.DictType):
        yield f"{path}.KEY", {HOLE: _plain(kind.value_type, usual)}
        for place, inner in _variants(kind.value_type, f"{path}.*", usual):
            yield place, {"Cpus": inner}


def _plain(kind, usual):
    if hasattr(kind, "fields"):
        wanted = (field for field in kind.fields if field.required or field.name in usual)
        return {one.name: usual.get(one.name, _plain(one.type, usual)) for one in wanted}
    if isinstance(kind, inspect.LiteralType):
        return kind.values[0]
    return {"IntType": 1, "FloatType": 1, "StrType": "1", "ListType": [], "DictType": {}}.get(
        type(kind).__name__, False
    )
