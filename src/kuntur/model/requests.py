"""Reads a request that changes something.

An unknown field is refused: a misspelled one that was ignored could widen a selection to all jobs.
"""

from functools import cache
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

from msgspec import Raw, json

from kuntur.errors import KunturError, did_you_mean

_fields = cache(get_type_hints)


def decode_strictly(body: bytes, kind: Any) -> Any:
    """Decode JSON as the TypedDict `kind`, and refuse an unknown field at any depth."""
    _check_fields(body, kind, "")
    return json.decode(body, type=kind)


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
