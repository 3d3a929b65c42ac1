"""Add up the sweep's results, and draw a bar for each density."""

from collections import Counter
from pathlib import Path

crossed: Counter[float] = Counter()
tried: Counter[float] = Counter()
for result in Path().glob("result.*"):
    density, crossings, trials = result.read_text().split()
    crossed[float(density)] += int(crossings)
    tried[float(density)] += int(trials)

print("open cells  grids  water gets through")
for level, count in sorted(tried.items()):
    share = crossed[level] / count
    print(f"{level:10.0%}  {count:5}  {share:4.0%} {'#' * round(40 * share)}")
