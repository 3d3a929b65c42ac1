#!/usr/bin/env python3
"""Pool the counts of all throws."""

from pathlib import Path

counts = [tuple(map(int, path.read_text().split())) for path in Path("counts").iterdir()]
hits, darts = map(sum, zip(*counts, strict=True))
print(f"pi is about {4 * hits / darts:.2f}, from {darts} darts")
