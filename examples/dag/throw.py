#!/usr/bin/env python3
"""Throw darts at a square, and print how many of how many land in its quarter circle."""

import random
import sys

darts, chance = int(sys.argv[1]), random.Random(sys.argv[2])
print(sum(chance.random() ** 2 + chance.random() ** 2 < 1 for _ in range(darts)), darts)
