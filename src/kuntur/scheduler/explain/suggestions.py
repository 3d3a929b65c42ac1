"""Suggests the nearest clause that would match, for a clause that no slot or device meets."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from kuntur.classad import UNDEFINED, Expr, Scope, Value, evaluate, unparse
from kuntur.classad.tree import scope_prefix, ungrouped
from kuntur.scheduler.explain.wording import some

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "=?=": "=?=", "is": "is"}
MAX_VALUES = 200


class Nearest(NamedTuple):
    """A suggestion: what the pool has, and a clause that it would meet."""

    fact: str
    clause: str  # One that is met.
    attribute: str = ""  # The job's, if setting it to `value` has the same effect.
    value: str = ""


Pair = tuple[Scope, Scope]
"""MY and TARGET."""


def name_of(expr: Expr) -> str:
    """Return the attribute's name, if `expr` is only a reference to an attribute."""
    expr = ungrouped(expr)
    return str(expr.label) if expr.kind == "name" or scope_prefix(expr) else ""


def _is_offered(expr: Expr, job: Scope, job_is_my: bool) -> bool:
    """Whether this is an attribute of the slot or device, and not of the job."""
    name, prefix = name_of(expr), scope_prefix(ungrouped(expr))
    if prefix:
        return (prefix == "target") == job_is_my
    return bool(name) and job.lookup(name.lower()) is None


def nearest(clause: Expr, job: Scope, pairs: Sequence[Pair], now: float) -> Nearest | None:
    """Suggest a value with which a comparison would be true for one of `pairs`, if there is one."""
    inner, job_is_my = ungrouped(clause), pairs[0][0] is job
    if inner.kind != "chain" or len(inner.parts) != 2 or inner.label[0] not in MIRRORED:
        return None
    sign, (offered, asked) = inner.label[0], inner.parts
    if not _is_offered(offered, job, job_is_my):
        sign, offered, asked = MIRRORED[sign], asked, offered
    if not _is_offered(offered, job, job_is_my) or _is_offered(asked, job, job_is_my):
        return None
    wanted = evaluate(asked, *pairs[0], now=now)
    values = [one for pair in pairs if (one := evaluate(offered, *pair, now=now)) is not UNDEFINED]
    if not (found := _best(name_of(offered), sign, wanted, values)):
        return None
    fact, best = found
    text, strict = unparse(best, old=True), sign in ("<", ">")
    clause_text = f"{unparse(offered, old=True)} {sign}{'=' * strict} {text}"
    return Nearest(fact, clause_text, "" if strict else name_of(asked), text)


def _best(name: str, sign: str, wanted: Value, values: Sequence[Value]) -> tuple[str, Value] | None:
    numbers = [one for one in values if isinstance(one, int | float)]
    if numbers and sign[0] in "<>":
        word, best = ("highest", max(numbers)) if sign[0] == ">" else ("lowest", min(numbers))
        return f"the {word} {name} is {unparse(best)}", best
    plain = [one for one in values if isinstance(one, int | float | str)]
    distinct = list(dict.fromkeys(plain))[:MAX_VALUES]
    if not distinct or sign[0] in "<>":
        return None
    distinct.sort(key=lambda one: _distance(one, wanted))
    return f"there is {name} {some(unparse(one, old=True) for one in distinct)}", distinct[0]


def _distance(one: Value, wanted: Value) -> float:
    if isinstance(one, int | float) and isinstance(wanted, int | float):
        return abs(one - wanted)
    return -SequenceMatcher(None, str(one).lower()[:100], str(wanted).lower()[:100]).ratio()
