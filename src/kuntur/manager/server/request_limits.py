"""Requests take turns, so that the work between two steps does not grow with their number."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator

from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine

AT_ONCE = 2  # Of one user's requests of one kind. So a slow one leaves room for a quick one.
MAX_WAITING = 5000


class Turns:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._asking: Counter[tuple[str, str]] = Counter()
        self._turns: dict[tuple[str, str], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(AT_ONCE)
        )

    @contextlib.asynccontextmanager
    async def take(self, user: str, operation: str) -> AsyncIterator[None]:
        """The caller must wait for a step before it gives the turn up."""
        line = user, operation
        if self._asking[line] >= MAX_WAITING:
            cause = f"{MAX_WAITING} such requests of {user} are waiting already"
            raise KunturError(cause, "look for a script that repeats a command without waiting")
        self._asking[line] += 1
        try:
            async with self._turns[line]:
                self._engine.sharers += 1
                try:
                    yield
                finally:
                    self._engine.sharers -= 1
        finally:
            self._asking[line] -= 1
            if not self._asking[line]:
                del self._asking[line], self._turns[line]
