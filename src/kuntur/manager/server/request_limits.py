"""Limits concurrent requests, so that many of them cannot delay the scheduler's steps."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator

from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine

AT_ONCE = 2  # Of one user's requests of one kind. So a slow one does not block a quick one.
MAX_WAITING = 5000


class RequestLimiter:
    """A semaphore, with a bounded queue, for each pair of user and operation."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._pending: Counter[tuple[str, str]] = Counter()
        self._semaphores: dict[tuple[str, str], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(AT_ONCE)
        )

    @contextlib.asynccontextmanager
    async def take(self, user: str, operation: str) -> AsyncIterator[None]:
        """Wait until the request may run. The caller must wait for a step inside the block."""
        key = user, operation
        if self._pending[key] >= MAX_WAITING:
            cause = f"{MAX_WAITING} such requests of {user} are waiting already"
            raise KunturError(cause, "look for a script that repeats a command without waiting")
        self._pending[key] += 1
        try:
            async with self._semaphores[key]:
                self._engine.active_requests += 1
                try:
                    yield
                finally:
                    self._engine.active_requests -= 1
        finally:
            self._pending[key] -= 1
            if not self._pending[key]:
                del self._pending[key], self._semaphores[key]
