"""Bounds on what one expression may cost. All are counts, so a verdict never depends on load."""

import sys

MAX_NESTING = 500  # Brackets and operators inside one another, in one expression.
MAX_TOKENS = 500_000  # In one expression.
MAX_DEPTH = 1_500  # Nesting, added up over the attributes being evaluated.
MAX_STEPS = 500_000  # In one evaluation; a step is about one operator or one list item.
STEPS_PER_ATTRIBUTE = 8  # On top of the attribute's own size.
CHARACTERS_PER_STEP = 16

# A level of nesting takes up to five Python frames, and the limits above must be reached first.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))


class OverBudgetError(Exception):
    """An evaluation passed a limit. It is an exception, so that isError() cannot catch it."""
