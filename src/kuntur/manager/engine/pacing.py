"""Long work in slices, for items that a pause would make stale."""

from collections.abc import AsyncIterator, Iterator
from itertools import repeat
from typing import TypeVar

from kuntur.manager.engine.engine import Engine

T = TypeVar("T")


async def pulled(engine: Engine, items: Iterator[T]) -> AsyncIterator[T]:
    """As `Engine.paced`, but a pause comes before an item is made, not between that and its use."""
    async for _ in engine.paced(repeat(None)):
        if (item := next(items, None)) is None:
            return
        yield item
