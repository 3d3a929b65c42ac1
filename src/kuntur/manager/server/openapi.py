"""The OpenAPI document, made from the table of operations and the types of their messages."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, get_type_hints

import msgspec

from kuntur import __version__
from kuntur.model import api

FAILURES = {
    "400": "The request is faulty, or the caller may not make it.",
    "401": "The token is missing, unknown or revoked.",
    "403": "The caller may not use this socket.",
    "413": "The request is too large.",
    "500": "The pool's store failed, or the request met a bug in Kuntur.",
    "503": "The manager is away. Send the request again, with the same key.",
    "504": "The manager, which is on another host, cannot be reached.",
}
READING = "It changes nothing, and ignores unknown fields."
CHANGING = "It refuses a request that has an unknown field at any depth."
KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "The same on each attempt at one request, which then applies once.",
    "schema": {"type": "string"},
}


def document(
    operations: Mapping[str, tuple[Any, Callable[..., Any], bool]], reads: Collection[str]
) -> dict[str, Any]:
    """Return the OpenAPI document.

    Each operation is given as its request's type, its handler, and whether it uses the idempotency
    key. `reads` names the operations that change nothing.
    """
    types: list[Any] = [api.Failure]
    for request, run, _ in operations.values():
        types += [request, get_type_hints(run)["return"]]
    (failure, *schemas), components = msgspec.json.schema_components(
        types,
        ref_template="#/components/schemas/{name}",
        schema_hook=lambda _: {"description": "Any value."},  # For `object`.
    )
    failures = {code: {"$ref": f"#/components/responses/{code}"} for code in FAILURES}
    paths = {
        f"/v1/{name}": {
            "post": {
                "operationId": name,
                "description": READING if name in reads else CHANGING,
                "parameters": [KEY] if once else [],
                "requestBody": {
                    "required": True,
                    **_body(request if name in reads else _closed(request, components)),
                },
                "responses": {"200": {"description": "Done.", **_body(answer)}, **failures},
            }
        }
        for (name, (*_, once)), request, answer in zip(
            operations.items(), schemas[::2], schemas[1::2], strict=True
        )
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Kuntur", "version": __version__},
        "paths": paths,
        "security": [{}, {"token": []}],  # A Unix socket's caller needs none.
        "components": {
            "schemas": components,
            "responses": {c: {"description": why, **_body(failure)} for c, why in FAILURES.items()},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _closed(schema: Any, components: dict[str, Any]) -> Any:
    """A copy of a schema that allows no unknown field. Other operations share the components."""
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _closed(components[schema["$ref"].rpartition("/")[2]], components)
    closed = {key: _closed(part, components) for key, part in schema.items()}
    return closed | {"additionalProperties": False} if "properties" in schema else closed


def _body(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
