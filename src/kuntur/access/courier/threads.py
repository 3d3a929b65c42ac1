"""Threads for file operations, any of which may block forever."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

AT_ONCE = 8
STUCK_SECONDS = 0.25
MAX_THREADS = 2048


class Threads:
    """Runs a few blocking calls at once. One that seems stuck no longer counts toward the limit."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(AT_ONCE)
        self._pool = ThreadPoolExecutor(MAX_THREADS)

    async def run(self, work: Callable[[], Result]) -> Result:
        async with self._turns:
            result = asyncio.get_running_loop().run_in_executor(self._pool, work)
            await asyncio.wait([result], timeout=STUCK_SECONDS)
        return await result
