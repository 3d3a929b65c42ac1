"""The arguments of `use CATEGORY : Name(first, second)`."""

import re

from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt, rewrite, split_outside_parentheses


def named_templates(text: str) -> list[tuple[str, str]]:
    """Each template that a `use` line names, with the text of its arguments."""
    named = []
    for item in filter(None, split_outside_parentheses(text, r"(?:,|\s(?!\s{0,9}\())")):
        found = re.fullmatch(r"(?s)([\w.]+)\s*(?:\((.*)\))?", item.strip())
        if not found:
            raise KunturError(
                f"{excerpt(item)} is not a template's name", "write NAME or NAME(ARGUMENT, ...)"
            )
        named.append((found[1], (found[2] or "").strip()))
    if not named:
        raise KunturError("this line names no template", "write use CATEGORY : NAME")
    return named


def with_arguments(body: str, text: str) -> str:
    """Fill in $(1), $(1:default), $(1?) (is it given?), $(1+) (it and the rest), $(0) (all of
    them) and $(#) or $(0#) (how many)."""
    arguments = split_outside_parentheses(text, ",") if text else []

    def replace(_: str, reference: str) -> str | None:
        found = re.fullmatch(r"(?s)(\d{1,4}|(?=#))([?+#]?)(?::(.*))?", reference)
        if not found:
            return None
        index, mark = int(found[1] or 0), found[2]
        if index == 0 and mark == "#":
            return str(len(arguments))
        to_the_end = index == 0 or mark in ("+", "#")
        value = ",".join(arguments[max(index - 1, 0) : None if to_the_end else index]).strip()
        return str(int(bool(value))) if mark == "?" else value or found[3] or ""

    return rewrite(body, lambda function: not function, replace)
