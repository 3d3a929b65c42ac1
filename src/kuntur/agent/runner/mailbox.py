"""Carries events from the runs' threads to the event loop, which is woken once for a batch."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

LATER_SECONDS = 0.025


class Mailbox(Generic[T]):
    """A queue that calls `handle` in the event loop for each item, in order."""

    def __init__(self, handle: Callable[[T], None]) -> None:
        self._handle = handle
        self._loop = asyncio.get_running_loop()
        self._items: deque[T] = deque()
        self._is_timer_pending = self._is_wakeup_pending = False

    def post(self, item: T, *, can_wait: bool) -> None:
        """Add an item, from any thread. One that `can_wait` goes with the next urgent one, or
        soon."""
        self._items.append(item)
        if self._is_wakeup_pending or (can_wait and self._is_timer_pending):
            return
        if can_wait:
            self._is_timer_pending = True
            self._loop.call_soon_threadsafe(self._loop.call_later, LATER_SECONDS, self._on_timer)
        else:
            self._is_wakeup_pending = True
            self._loop.call_soon_threadsafe(self._on_wakeup)

    def _on_timer(self) -> None:
        self._is_timer_pending = False
        self._drain()

    def _on_wakeup(self) -> None:
        self._is_wakeup_pending = False
        self._drain()

    def _drain(self) -> None:
        while self._items:
            self._handle(self._items.popleft())
