"""Exponential backoff, for loops that retry or poll."""

from collections.abc import Iterator


def backoff(first: float, factor: float, last: float) -> Iterator[float]:
    """Yield pauses without end: `first`, then each `factor` times as long, up to `last`."""
    pause = first
    while True:
        yield pause
        pause = min(pause * factor, last)
