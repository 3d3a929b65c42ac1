"""Expands `$$(...)` macros, which get their values when a job is matched to a slot."""

import re
from typing import TYPE_CHECKING

from kuntur.errors import KunturError
from kuntur.macros.syntax import check_size, closing_parentheses, excerpt

if TYPE_CHECKING:
    from kuntur.classad import Ad, Scope


def expand_match(text: str, job: "Scope", slot: "Scope") -> str:
    """Expand `$$(attribute)`, `$$(attribute:default)` and `$$([expression])`."""
    if "$$(" not in text:
        return text
    closers = closing_parentheses(text)
    pieces: list[str] = []
    position = size = 0
    for found in re.finditer(r"\$\$\((?:(\[)|[\w.]+(?=[:)]))", text):
        start = found.start()
        if start < position:
            continue
        end = text.find("])", start) + 1 if found[1] else closers.get(start + 2, 0)
        if not end:
            break
        body = text[start + 3 : end]
        value = _expression(body[1:-1], job, slot) if found[1] else _attribute(body, job, slot)
        pieces += (text[position:start], value)
        position = end + 1
        check_size(size := size + len(value))
    return "".join(pieces) + text[position:]


def _attribute(body: str, job: "Scope", slot: "Scope") -> str:
    """Expand `$$(NAME)` or `$$(NAME:DEFAULT)` from the slot, the default, or else the job."""
    from kuntur.classad import UNDEFINED, evaluate, unparse

    name, colon, default = body.partition(":")
    key = name.lower()
    if key == "dollardollar":
        return "$$"
    value = evaluate(slot.lookup(key), slot, job)
    if value is UNDEFINED and colon:
        return default
    if value is UNDEFINED:
        value = evaluate(job.lookup(key), job, slot)
    if value is UNDEFINED:
        raise KunturError(
            f"cannot expand $$({name}): the slot has no attribute {name}",
            f"give a default, as in $$({name}:VALUE), or require a slot that has it",
        )
    return value if isinstance(value, str) else unparse(value, old=True)


def _expression(text: str, job: "Scope", slot: "Scope") -> str:
    from kuntur.classad import ERROR, UNDEFINED, evaluate, parse, unparse

    value = evaluate(parse(text, old=True), job, slot)
    if value is UNDEFINED or value is ERROR:
        raise KunturError(
            f"cannot expand {excerpt(f'$$([{text}])')}: its value is {unparse(value)}",
            "use only attributes that the job or the slot has",
        )
    return value if isinstance(value, str) else unparse(value, old=True)


def expanded(job: dict[str, str], slot: "Ad") -> dict[str, str]:
    """Return a job's attributes with each `$$(...)` expanded. An error's `where` is the
    attribute."""
    if "$$(" not in "".join(job.values()):
        return job
    from kuntur.classad import Ad, quote

    changed = {}
    for name in [name for name, text in job.items() if "$$(" in text]:
        ad = Ad.from_texts(job)
        try:
            if isinstance(value := ad[name], str):
                changed[name] = quote(expand_match(value, ad, slot))
            else:
                changed[name] = expand_match(job[name], ad, slot)
        except KunturError as error:
            raise error.at(name) from None
    return job | changed
