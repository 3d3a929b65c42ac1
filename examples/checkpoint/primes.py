#!/usr/bin/env python3
"""Count the primes below a limit in stages, exiting with 85 after each to have it saved."""

import json
import math
import sys
from pathlib import Path

STAGE = 100_000
SAVE_ME = 85
STATE = Path("state.json")

limit = int(sys.argv[1])
reached, primes = json.loads(STATE.read_text()) if STATE.exists() else (2, 0)
goal = min(reached + STAGE, limit)
primes += sum(all(n % d for d in range(2, math.isqrt(n) + 1)) for n in range(reached, goal))
STATE.write_text(json.dumps([goal, primes]))
print(f"{primes} primes below {goal}")
sys.exit(SAVE_ME if goal < limit else 0)
