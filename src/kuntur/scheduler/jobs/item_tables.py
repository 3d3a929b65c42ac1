"""Packs the long columns of an item table into a few large objects, which load quickly.

A string for each cell would take 50 bytes more, and a second to load for a million jobs.
"""

import struct
from collections.abc import Generator, Iterator
from itertools import accumulate

from kuntur.model.api import Block
from kuntur.model.records import Description, PackedColumn

LONG = 64
AT_ONCE = 10_000


def pack(description: Description) -> Iterator[None]:
    """Pack the description's long columns in place, and yield after each short slice of work."""
    for place, block in enumerate(description.blocks):
        if block["count"] >= LONG and block["columns"]:
            description.columns[place] = columns = {}
            for name, texts in block["columns"].items():
                columns[name] = yield from _packed(texts)
            description.blocks[place] = {**block, "columns": {}}


def whole_blocks(description: Description) -> list[Block]:
    """Return the description's blocks as they were before `pack`."""
    blocks = [block.copy() for block in description.blocks]
    for number, columns in description.columns.items():
        rows = range(blocks[number]["count"])
        blocks[number]["columns"] = {k: [column[n] for n in rows] for k, column in columns.items()}
    return blocks


def _packed(texts: list[str | None]) -> Generator[None, None, PackedColumn]:
    """Store each distinct text once, and for each row the number of its text."""
    numbers: dict[str, int] = {}
    choices = []
    for start in range(0, len(texts), AT_ONCE):
        part = texts[start : start + AT_ONCE]
        choices.append(_words([numbers.setdefault(text or "", len(numbers)) for text in part]))
        yield
    starts = _words(list(accumulate(map(len, numbers), initial=0)))
    return PackedColumn("".join(numbers), starts, b"".join(choices))


def _words(numbers: list[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)
