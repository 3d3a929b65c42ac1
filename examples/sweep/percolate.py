#!/usr/bin/env python3
"""Open each cell of a square grid by chance, and count how often water gets from top to bottom."""

import random
import sys

SIZE = 48
TRIALS = 200


def percolates(density: float, chance: random.Random) -> bool:
    front = [(0, column) for column in range(SIZE)]
    seen = set(front)
    while front:
        row, column = front.pop()
        if chance.random() >= density:
            continue
        if row == SIZE - 1:
            return True
        for cell in ((row - 1, column), (row, column - 1), (row, column + 1), (row + 1, column)):
            if min(cell) >= 0 and max(cell) < SIZE and cell not in seen:
                seen.add(cell)
                front.append(cell)
    return False


if __name__ == "__main__":
    density, chance = float(sys.argv[1]), random.Random(sys.argv[2])
    print(density, sum(percolates(density, chance) for _ in range(TRIALS)), TRIALS)
