"""The statements of a job transform. Each is read once, into a step that changes a job."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from kuntur.admission.draft import Draft
from kuntur.admission.soundness import check_attribute
from kuntur.classad import Value, compile_regex, evaluate, parse, unparse
from kuntur.errors import KunturError, did_you_mean
from kuntur.macros import MacroTable
from kuntur.macros.syntax import excerpt, with_groups

Step = Callable[[Draft, MacroTable], None]
_Selection = Callable[[Draft], Iterator[tuple[str, str]]]


def as_macro(text: str) -> str:
    """Escape a job's text, so that a `$(...)` in it cannot read the pool's configuration."""
    return text.replace("$", "$(DOLLAR)")


def macro_text(value: Value) -> str:
    """Return a value as the text of a macro.

    A string loses its quotes but keeps its escapes, so it cannot end a string that it is put into.
    """
    text = unparse(value, old=True)
    return as_macro(text[1:-1] if isinstance(value, str) else text)


def _operands(text: str) -> tuple[str, str]:
    """Split `NAME REST`, which may have an = or a comma between its parts."""
    found = re.fullmatch(r"(?s)([^\s=,]*)\s*[=,]?\s*(.*)", text.strip())
    assert found
    if not found[2]:
        raise KunturError("something is missing after the name", "write STATEMENT NAME VALUE")
    return _checked(found[1]), found[2]


def _checked(name: str) -> str:
    check_attribute(name, ())
    return name


def _set(text: str) -> Step:
    name, formula = _operands(text)
    value = unparse(parse(formula, old=True))
    return lambda job, _: job.set(name, value)


def _default(text: str) -> Step:
    key, assign = _operands(text)[0].lower(), _set(text)
    return lambda job, macros: assign(job, macros) if job.lookup(key) is None else None


def _evalset(text: str) -> Step:
    name, formula = _operands(text)
    expression = parse(formula, old=True)
    return lambda job, _: job.set(name, unparse(evaluate(expression, job)))


def _evalmacro(text: str) -> Step:
    name, formula = _operands(text)
    expression = parse(formula, old=True)
    return lambda job, macros: macros.define(name, macro_text(evaluate(expression, job)), "")


def _selection(text: str, *, renames: bool) -> _Selection:
    """For `NAME NEW` or `/REGEX/ NEW`: each attribute that it names, and its new name."""
    found = re.fullmatch(r"/(.*)/\w*\s*[=,]?\s*(\S*)", text)
    if not found:
        name, new = _operands(text) if renames else (text, text)
        pair = (_checked(name), _checked(new))
        return lambda _: iter([pair])
    pattern = compile_regex(found[1], "i")

    def select(job: Draft) -> Iterator[tuple[str, str]]:
        for name in job.names():
            if match := pattern.search(name):
                yield name, with_groups(found[2], [match[0], *match.groups()])

    return select


def _move(text: str, *, copies: bool, deletes: bool) -> Step:
    select = _selection(text, renames=copies)

    def step(job: Draft, _: MacroTable) -> None:
        for name, new in select(job):
            if (value := job.text(name)) is not None:
                if deletes:
                    job.set(name, None)
                if copies:
                    job.set(_checked(new), value)

    return step


def _nothing(text: str) -> Step:
    return lambda job, macros: None


_STATEMENTS: dict[str, Callable[[str], Step]] = {
    "SET": _set,
    "DEFAULT": _default,
    "EVALSET": _evalset,
    "EVALMACRO": _evalmacro,
    "COPY": lambda text: _move(text, copies=True, deletes=False),
    "RENAME": lambda text: _move(text, copies=True, deletes=True),
    "DELETE": lambda text: _move(text, copies=False, deletes=True),
    # REQUIREMENTS is read before the rest. The others speak to HTCondor's job router.
    **dict.fromkeys(("REQUIREMENTS", "NAME", "TRANSFORM", "UNIVERSE"), _nothing),
}


def split(statement: str) -> tuple[str, str]:
    """A statement's keyword in capitals, and the rest."""
    keyword, rest, *_ = [*statement.split(None, 1), "", ""]
    if keyword.upper() not in _STATEMENTS:
        guess = did_you_mean(keyword, list(_STATEMENTS))
        fix = f"did you mean {guess}?" if guess else f"use one of {', '.join(_STATEMENTS)}"
        raise KunturError(f"a transform has no statement {excerpt(keyword)}", fix)
    return keyword.upper(), rest


def lacks_value(keyword: str, rest: str) -> bool:
    """Whether a statement has no value, as `SET Old $(MY.Name)` for a job without that
    attribute."""
    return keyword in ("SET", "DEFAULT", "EVALSET") and bool(re.fullmatch(r"\w+[\s=,]*", rest))


@lru_cache(maxsize=256)
def step(keyword: str, rest: str) -> Step:
    return _STATEMENTS[keyword](rest)
