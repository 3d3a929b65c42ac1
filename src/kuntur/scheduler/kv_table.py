"""Small records that survive a restart of the manager, such as enrolled hosts and users' usage."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec import convert, json

from kuntur.model.records import Entry

T = TypeVar("T")


class KeyValueTable:
    """JSON bodies by kind and name. A change is committed with the rest of its step."""

    def __init__(self, entries: list[Entry]) -> None:
        self._bodies: dict[str, dict[str, Any]] = defaultdict(dict)
        self._changes: dict[tuple[str, str], str | None] = {}
        for kind, name, text in entries:
            self._bodies[kind][name] = json.decode(text)

    def __getitem__(self, kind: str) -> Mapping[str, Any]:
        """The bodies of one kind, by name, as plain JSON values. To change one, `put` it."""
        return self._bodies[kind]

    def of(self, kind: str, struct: type[T]) -> dict[str, T]:
        """Return all the bodies of one kind as structs, by name."""
        return {name: convert(body, struct) for name, body in self._bodies[kind].items()}

    def find(self, kind: str, name: str, struct: type[T]) -> T | None:
        """Return one body as a struct, or None if there is none."""
        body = self._bodies[kind].get(name)
        return convert(body, struct) if body else None

    def put(self, kind: str, name: str, body: Any) -> None:
        """Store a body: anything that msgspec can write as JSON, a Struct included."""
        text = json.encode(body).decode()
        self._bodies[kind][name] = json.decode(text)  # The same as after a restart.
        self._changes[kind, name] = text

    def delete(self, kind: str, name: str) -> None:
        if name in self._bodies[kind]:
            del self._bodies[kind][name]
            self._changes[kind, name] = None

    @property
    def has_changes(self) -> bool:
        return bool(self._changes)

    def take_changes(self) -> dict[tuple[str, str], str | None]:
        changes, self._changes = self._changes, {}
        return changes
