"""An ad that stores only its differences from a base ad, which many may share."""

from typing import Any

from kuntur.classad.context import evaluate
from kuntur.classad.tree import Expr
from kuntur.classad.values import Ad, Scope, Value


class Layered(Ad):
    """A read-only ad whose own attributes override those of a base. Its `copy` is an ordinary
    ad."""

    __slots__ = ("_base", "_own")

    def __init__(self, base: Ad, own: Ad) -> None:
        self._base = base
        self._own = own

    def lookup(self, key: str) -> Value | Expr | None:
        item = self._own.lookup(key)
        return self._base.lookup(key) if item is None else item

    def value(self, name: str, target: Scope | None = None) -> Value:
        return evaluate(self.lookup(name.lower()), self, target)

    def texts(self) -> dict[str, str]:
        return self._base.texts() | self._own.texts()

    def __getattr__(self, slot: str) -> Any:
        """Serve the other fields of `Ad` from a merged copy of the two ads."""
        return getattr(Ad.from_texts(self.texts()), slot)
