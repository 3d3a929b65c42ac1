"""Reads a request, and checks the type and range of each field.

A request that changes something may have no unknown field: a misspelled one that was ignored could
widen a selection to all jobs.
"""

from functools import cache
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

from msgspec import Raw, Struct, json, structs

from kuntur.errors import KunturError, did_you_mean
from kuntur.macros.syntax import excerpt
from kuntur.model.attributes import LARGEST_CODE, LEAST_CODE

_fields = cache(get_type_hints)
_ID = 0, (1 << 63) - 1
_SECONDS = 0, (1 << 32) - 1
# The least and the most of a number, by the name of its field. Any other must fit 64 bits.
RANGES: dict[str, tuple[int, int]] = {
    **dict.fromkeys(("id", "cluster", "job", "limit"), _ID),
    **dict.fromkeys(("grace", "seconds", "member_seconds"), _SECONDS),
    "subcode": (LEAST_CODE, LARGEST_CODE),
    "resources": (0, 10**15),
    "amounts": (0, 10**15),
}
_ANY_RANGE = -(1 << 63), (1 << 63) - 1


def decode(body: bytes, kind: Any) -> Any:
    """Decode JSON as the TypedDict or Struct `kind`, and ignore unknown fields."""
    request = json.decode(body, type=kind)
    _check_numbers(request, "", _ANY_RANGE)
    return request


def _check_numbers(part: object, field: str, bounds: tuple[int, int]) -> None:
    if isinstance(part, int | float):
        if not bounds[0] <= part <= bounds[1]:
            fix = f"give a number from {bounds[0]} to {bounds[1]}"
            raise KunturError(f"{excerpt(str(part))} is out of range for {field}", fix)
    elif isinstance(part, dict | Struct):
        for name, inner in (part if isinstance(part, dict) else structs.asdict(part)).items():
            if type(inner) is not str:
                _check_numbers(inner, name[:50], RANGES.get(name, bounds))
    elif isinstance(part, list) and part and not isinstance(part[0], str | None):
        for inner in part:  # A list of texts is passed over: it may have millions.
            _check_numbers(inner, field, bounds)


def decode_strictly(body: bytes, kind: Any) -> Any:
    """Decode JSON as the TypedDict `kind`, and refuse an unknown field at any depth."""
    _check_fields(body, kind, "")
    return decode(body, kind)


def _check_fields(body: bytes | Raw, kind: Any, path: str) -> None:
    first = bytes(memoryview(body)[:1]) if path else b"{"  # `decode` reports a wrong type better.
    if is_typeddict(kind) and first == b"{":
        fields, prefix = _fields(kind), f"{path}." if path else ""
        for name, part in json.decode(body, type=dict[str, Raw]).items():
            if name not in fields:
                guess = did_you_mean(name[:50], list(fields))
                known = f"the fields there are {', '.join(fields)}" if fields else "leave it out"
                cause = f"the request has an unknown field {prefix + name[:50]!r}"
                raise KunturError(cause, f"did you mean {guess}?" if guess else known)
            _check_fields(part, fields[name], prefix + name)
    elif get_origin(kind) is list and is_typeddict(item := get_args(kind)[0]) and first == b"[":
        for index, part in enumerate(json.decode(body, type=list[Raw])):
            _check_fields(part, item, f"{path}[{index}]")
