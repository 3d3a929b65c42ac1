"""Pins what is sent and stored, and the OpenAPI document. After an intended change, run:

    .venv/bin/python tests/formats/test_pinned.py

That rewrites `openapi.json`, but only adds to `samples.json`: earlier releases wrote those samples,
so they must stay readable. When you rename or move a class, change only its key there.
"""

import ast
import asyncio
import importlib
import json
import zlib
from pathlib import Path

import msgspec
import pytest
from msgspec import inspect

import kuntur
from kuntur.manager.engine.loading import ENTRIES
from kuntur.manager.server.dispatch import OPERATIONS

SOURCE, HERE = Path(kuntur.__file__).parent, Path(__file__).parent
SAMPLES, OPENAPI = HERE / "samples.json", HERE / "openapi.json"
UPDATE = "if that is intended, run `.venv/bin/python tests/formats/test_pinned.py`"
# These never leave their process.
IN_MEMORY = {
    *("model.runs.Message", "model.records.Changes", "model.records.Snapshot", "net.link._About"),
    *("scheduler.core.FromMachine", "scheduler.core.Disconnected", "scheduler.core.Step"),
    *(
        "scheduler.jobs.job.Job",
        "scheduler.jobs.parallel_nodes.Node",
        "scheduler.jobs.ranges.RangeProxy",
    ),
    *(
        "scheduler.state.fleet.Tally",
        "scheduler.state.fleet.Failure",
        "scheduler.state.fleet.Waking",
    ),
    *(
        "agent.containers.plan.Mount",
        "agent.containers.plan.Plan",
        "agent.grid.service.RemoteStatus",
    ),
    *(
        "agent.runner.chirp.files.OpenFile",
        "scheduler.explain.grouping.Group",
        "scheduler.settings.Settings",
    ),
    *("scheduler.settings.GroupRule", "scheduler.settings.Sharing"),
    *("scheduler.settings.Policy", "scheduler.settings.SitePolicies"),
}


def name_of(struct):
    return f"{struct.__module__.removeprefix('kuntur.')}.{struct.__qualname__}"


def descendants(base):
    return {one for child in base.__subclasses__() for one in (child, *descendants(child))}


def structs():
    for path in SOURCE.rglob("*.py"):
        if "windows" not in path.parts and any(w in path.read_text() for w in ("Struct", "tag=")):
            parts = path.relative_to(SOURCE.parent).with_suffix("").parts
            importlib.import_module(".".join(parts))
    own = (one for one in descendants(msgspec.Struct) if one.__module__.startswith("kuntur."))
    return {name_of(one): one for one in own if name_of(one) not in IN_MEMORY}


def formats():
    return structs() | {f"ledger: {kind}": form for kind, form in ENTRIES.items()}


def example(kind, name="", within=()):
    """A value as JSON has it, with every field. It depends on the fields' names, so that it also
    shows their order where they are encoded as an array."""
    match kind:
        case inspect.StructType() | inspect.NamedTupleType() | inspect.TypedDictType():
            return record(kind, within)
        case inspect.UnionType():
            usable = [one for one in kind.types if getattr(one, "cls", None) not in within]
            return example(usable[0], name, within)
        case inspect.CollectionType():
            is_recursive = getattr(kind.item_type, "cls", None) in within
            return [] if is_recursive else [example(kind.item_type, name, within)]
        case inspect.TupleType():
            return [example(one, name, within) for one in kind.item_types]
        case inspect.DictType():
            return {str(example(kind.key_type, "key")): example(kind.value_type, name, within)}
    return scalar(kind, name)


def record(kind, within):
    fields = {
        one.encode_name: example(one.type, one.encode_name, (*within, kind.cls))
        for one in kind.fields
    }
    if getattr(kind, "tag", None) is not None:
        fields = {kind.tag_field: kind.tag} | fields
    is_array = getattr(kind, "array_like", isinstance(kind, inspect.NamedTupleType))
    return list(fields.values()) if is_array else fields


def scalar(kind, name):
    match kind:
        case inspect.IntType() | inspect.FloatType():
            number = 1 + zlib.crc32(name.encode()) % min(int(kind.le or 1000), 1000)
            return number if isinstance(kind, inspect.IntType) else float(number)
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.EnumType():
            return next(iter(kind.cls)).value
        case inspect.BytesType():
            return json.loads(msgspec.json.encode(name.encode()))
    plain = {inspect.BoolType: True, inspect.NoneType: None, inspect.StrType: name}
    plain[inspect.AnyType] = name
    assert type(kind) in plain, f"{name} is {kind}: does its struct belong in IN_MEMORY?"
    return plain[type(kind)]


def is_kept(old, new):
    """Whether `new` has all of `old` in the same places. It may have more fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return all(key in new and is_kept(item, new[key]) for key, item in old.items())
    if isinstance(old, list) and isinstance(new, list):
        return len(old) <= len(new) and all(map(is_kept, old, new))
    return old == new


def check(form, samples):
    present = example(inspect.type_info(form))
    for sample in samples:
        assert is_kept(sample, present), f"a tag, or a field's name, type or place: {sample}"
        msgspec.json.decode(json.dumps(sample), type=form)  # A new field needs a default.
    assert present in samples, f"it has no sample with its present fields; {UPDATE}"


def openapi():
    document = asyncio.run(OPERATIONS["openapi"].run(None, None, {}))
    document["info"]["version"] = "any"
    return json.loads(msgspec.json.encode(document))


FORMATS, PINNED = formats(), json.loads(SAMPLES.read_text())


@pytest.mark.parametrize("name", sorted(FORMATS.keys() | PINNED.keys()))
def test_each_message_and_record_keeps_its_format(name):
    assert name in FORMATS, "if it was renamed or moved, change its key in samples.json"
    check(FORMATS[name], PINNED.get(name, []))


def test_no_tag_depends_on_the_name_of_its_class():
    for name, struct in structs().items():
        if struct.__struct_config__.tag is not None:
            tree = ast.parse(Path(importlib.import_module(struct.__module__).__file__).read_text())
            [node] = [one for one in tree.body if getattr(one, "name", "") == struct.__name__]
            tags = [ast.literal_eval(one.value) for one in node.keywords if one.arg == "tag"]
            assert tags == [struct.__struct_config__.tag], f'give {name} a tag="..."'


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ([("run", int), ("node", int)], {"tag": "Other"}),
        ([("run", int), ("part", int)], {"tag": "Note"}),
        ([("run", str), ("node", int)], {"tag": "Note"}),
        ([("run", int), ("node", int), ("more", int)], {"tag": "Note"}),
    ],
)
def test_a_breaking_change_fails_even_after_an_update(fields, options):
    before = msgspec.defstruct("Note", [("run", int), ("node", int)], tag="Note")
    after = msgspec.defstruct("Note", fields, **options)
    with pytest.raises((AssertionError, msgspec.ValidationError)):
        check(after, [example(inspect.type_info(one)) for one in (before, after)])


def test_the_openapi_document_is_as_it_was():
    assert openapi() == json.loads(OPENAPI.read_text()), UPDATE


if __name__ == "__main__":
    for key, form in FORMATS.items():
        if (present := example(inspect.type_info(form))) not in PINNED.setdefault(key, []):
            PINNED[key].append(present)
    lines = (f"{json.dumps(key)}: {json.dumps(PINNED[key])}" for key in sorted(PINNED))
    SAMPLES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    OPENAPI.write_text(json.dumps(openapi(), indent=1, sort_keys=True) + "\n")
