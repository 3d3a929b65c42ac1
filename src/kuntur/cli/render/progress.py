"""Shows the progress of batches: as bars on a terminal, and as plain lines anywhere else."""

import time
from collections import Counter, deque
from datetime import timedelta
from typing import TYPE_CHECKING, TextIO

from kuntur.batches.counting import ended
from kuntur.cli.render.tables import printable

if TYPE_CHECKING:
    from rich.table import Table

# Each state's sign and colour in a bar, from left to right.
STATES = {
    "succeeded": ("#", "green"),
    "failed": ("x", "red"),
    "removed": ("x", "magenta"),
    "held": ("!", "yellow"),
    "suspended": ("!", "yellow"),
    "running": ("=", "cyan"),
    "idle": ("-", "bright_black"),
    "waiting": (".", "bright_black"),
}
BAR_WIDTH = 24
RATE_SECONDS = 300  # The rate is measured over this much recent time.


class CompletionRate:
    """Estimates how fast a batch's jobs end, and the time that is left."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque()

    def words(self, counts: Counter[str], now: float) -> str:
        done = ended(counts)
        self._samples.append((now, done))
        while self._samples[0][0] < now - RATE_SECONDS and self._samples[1][1] < done:
            self._samples.popleft()
        then, before = self._samples[0]
        if done <= before or now <= then or done == counts.total():
            return ""
        rate = (done - before) / (now - then)
        scale, unit = (1, "s") if rate >= 1 else (60, "min") if rate >= 1 / 60 else (3600, "h")
        left = timedelta(seconds=round((counts.total() - done) / rate))
        return f"{rate * scale:.1f}/{unit}, {left} left"


def in_words(counts: Counter[str]) -> str:
    return ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])


def bar(counts: Counter[str]) -> list[tuple[str, str]]:
    """Return a progress bar, as pieces of text with their colours."""
    pieces, so_far, drawn = [], 0, 0
    for state, (sign, colour) in STATES.items():
        so_far += counts[state]
        width = BAR_WIDTH * so_far // max(counts.total(), 1) - drawn
        pieces.append((sign * width, colour))
        drawn += width
    return pieces


class Display:
    """Shows batches' progress. With `live` it redraws a table, and otherwise prints each change."""

    def __init__(self, file: TextIO, *, live: bool, colour: bool = True) -> None:
        self._file = file
        self._rates: dict[str, CompletionRate] = {}
        self._printed: dict[str, Counter[str]] = {}
        self._live = None
        if live:
            from rich.console import Console
            from rich.live import Live

            console = Console(file=file, no_color=None if colour else True)
            self._live = Live(console=console, auto_refresh=False)

    def __enter__(self) -> "Display":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def show(self, batches: dict[str, Counter[str]]) -> None:
        now = time.monotonic()
        rates = {
            n: self._rates.setdefault(n, CompletionRate()).words(c, now) for n, c in batches.items()
        }
        if self._live:
            self._live.update(_table(batches, rates), refresh=True)
            return
        for name, counts in batches.items():
            if self._printed.get(name) != counts:
                self._printed[name] = counts
                parts = (f"{ended(counts)}/{counts.total()} ended", in_words(counts), rates[name])
                line = f"{time.strftime('%H:%M:%S')} {name}: {'; '.join(filter(None, parts))}"
                print(printable(line), file=self._file, flush=True)


def _table(batches: dict[str, Counter[str]], rates: dict[str, str]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 1))
    table.add_column(max_width=30, overflow="fold")
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True, justify="right")
    for name, counts in batches.items():
        details = Text("; ".join(filter(None, (in_words(counts), rates[name]))))
        fraction = f"{ended(counts)}/{counts.total()}"
        table.add_row(Text(printable(name)), Text.assemble(*bar(counts)), fraction, details)
    return table
