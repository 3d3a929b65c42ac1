"""Evaluates expressions, with a limit on the work of each evaluation."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import kuntur.classad as classad  # Compiled code enters attributes, which must be compiled.
from kuntur.classad.limits import (
    CHARACTERS_PER_STEP,
    MAX_DEPTH,
    MAX_STEPS,
    STEPS_PER_ATTRIBUTE,
    OverBudgetError,
)
from kuntur.classad.syntax_errors import ClassAdSyntaxError
from kuntur.classad.tree import Expr
from kuntur.classad.values import ERROR, UNDEFINED, Ad, Scope, Value

if TYPE_CHECKING:
    from random import Random

# MY, TARGET, and the place of the ad that MY is nested in.
Place: TypeAlias = tuple[Scope, Scope | None, "Place | None"]
Code: TypeAlias = Callable[["Context"], Value]

_NO_AD = Ad()


class PlacedAd(Ad):
    """An ad that is the value of an expression. It remembers the ads that it is nested in."""

    __slots__ = ("place",)

    def __init__(self, place: Place) -> None:
        super().__init__(place[0] if isinstance(place[0], Ad) else ())
        self.place = place


class Context:
    """The state of one evaluation: MY, TARGET, the clock, and the work that is still allowed."""

    __slots__ = ("_now", "_rng", "depth", "my", "outer", "steps", "target", "timed")

    def __init__(
        self, my: Scope, target: Scope | None, now: float | None, rng: "Random | None"
    ) -> None:
        self.my = my
        self.target = target
        self.outer: Place | None = None
        self.steps = MAX_STEPS
        self.depth = MAX_DEPTH
        self._now = now
        self._rng = rng
        self.timed = False

    @property
    def place(self) -> Place:
        return self.my, self.target, self.outer

    def now(self) -> int:
        self.timed = True
        if self._now is None:
            self._now = time.time()
        return int(self._now)

    def random(self) -> float:
        import random

        self.timed = True
        return (self._rng or random).random()

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OverBudgetError

    def run(self, item: Value | Expr) -> Value:
        """Evaluate an attribute of MY."""
        if not isinstance(item, Expr):
            self.spend(bulk(item))
            return item
        height = item.height
        self.steps -= item.weight + STEPS_PER_ATTRIBUTE
        self.depth -= height
        if self.steps < 0 or self.depth < 0:
            raise OverBudgetError
        value = (item.code or classad.compiler.compiled(item))(self)
        self.depth += height
        return value

    def run_at(self, item: Value | Expr, place: Place) -> Value:
        """Evaluate an attribute of the ad at `place`."""
        here = self.my, self.target, self.outer
        self.my, self.target, self.outer = place
        value = self.run(item)
        self.my, self.target, self.outer = here
        return value

    def place_of(self, ad: Ad) -> Place:
        return ad.place if type(ad) is PlacedAd else (ad, self.target, self.place)

    def find(self, key: str, place: Place | None) -> tuple[Value | Expr, Place] | None:
        """An attribute of the ad at `place`, or of the nearest ad around it that has one."""
        while place is not None:
            item = place[0].lookup(key)
            if item is not None:
                return item, place
            if key == "currenttime":
                return self.now(), place
            place = place[2]
            self.steps -= 1
        return None

    def read(self, key: str, place: Place | None) -> Value:
        found = self.find(key, place)
        return UNDEFINED if found is None else self.run_at(*found)

    def find_bare(self, key: str) -> tuple[Value | Expr, Place] | None:
        """Find the attribute for a name with no prefix: first in MY, and then in TARGET."""
        return self.find(key, self.place) or self.find(key, self.named_place("target"))

    def named_place(self, word: str) -> Place | None:
        """The ad that one of SCOPE_NAMES means here."""
        if word in ("my", "self"):
            return self.place
        if word == "parent":
            return self.outer
        top = self.place
        while top[2] is not None:
            top = top[2]
            self.steps -= 1
        if word in ("root", "toplevel"):
            return top
        return None if self.target is None else (self.target, top[0], None)


def bulk(value: Value) -> int:
    """The steps that it takes to go over a value once."""
    if type(value) is str:
        return len(value) // CHARACTERS_PER_STEP
    return len(value) if type(value) is list else 0


def evaluate(
    item: Value | Expr | None,
    my: Scope | None = None,
    target: Scope | None = None,
    *,
    now: float | None = None,
    rng: "Random | None" = None,
) -> Value:
    """Evaluate an expression. It never raises: a circular reference or too much work gives
    ERROR."""
    if not isinstance(item, Expr):
        return UNDEFINED if item is None else item
    try:
        return Context(_NO_AD if my is None else my, target, now, rng).run(item)
    except (OverBudgetError, ClassAdSyntaxError, RecursionError):
        return ERROR


def evaluate_costed(item: Expr, my: Scope, now: float) -> tuple[Value, bool]:
    """The value, and whether it is an ERROR that took much work, as a pattern can."""
    context = Context(my, None, now, None)
    try:
        value = context.run(item)
    except (OverBudgetError, ClassAdSyntaxError, RecursionError):
        value = ERROR
    return value, value is ERROR and context.steps < MAX_STEPS * 3 // 4


def evaluate_timed(
    item: Value | Expr | None, my: Scope, now: float, rng: "Random"
) -> tuple[Value, bool]:
    """Return the value, and whether it used the clock or a random number, so that it may change."""
    if not isinstance(item, Expr):
        return evaluate(item), False
    context = Context(my, None, now, rng)
    try:
        return context.run(item), context.timed
    except (OverBudgetError, ClassAdSyntaxError, RecursionError):
        return ERROR, context.timed
