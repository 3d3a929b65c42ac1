"""JOB_TRANSFORM_<name>: statements that change each new job."""

import re
from collections.abc import Callable, Iterator
from typing import NoReturn

from kuntur.admission.draft import Draft
from kuntur.admission.soundness import check_attribute
from kuntur.classad import compile_regex, evaluate, is_true, parse, unparse
from kuntur.config import Config
from kuntur.config.settings import site
from kuntur.errors import KunturError, did_you_mean
from kuntur.macros import MacroTable, Reader
from kuntur.macros.syntax import excerpt


class Transform:
    def __init__(self, name: str, text: str, where: str) -> None:
        self.name = name
        self._where = f"{where}: JOB_TRANSFORM_{name}"
        self._text = text
        found = re.search(r"(?im)^requirements[ \t]+(?!=)(.*)", text)
        self._condition = parse(found[1], old=True) if found else True

    def applies(self, job: Draft) -> bool:
        return is_true(evaluate(self._condition, job))

    def apply(self, job: Draft) -> None:
        macros = MacroTable(
            lambda key: job.text(key[3:], old=True) if key.startswith("my.") else None, job
        )
        reader = Reader(
            macros,
            submit=False,
            trailing_comments=False,
            include=_refuse,
            run=_refuse,
            templates=lambda category, name: None,
        )
        for statement in reader.read(self._text, self._where):
            try:
                keyword, rest = _first_word(statement.text)
                _statement(keyword)(job, macros, macros.expand(rest, ""))
            except KunturError as error:
                raise error.at(statement.where) from None


def transforms(config: Config) -> list[Transform]:
    return [
        Transform(name, found.text, found.where)
        for name in config[site.JOB_TRANSFORM_NAMES]
        if (found := config.table.get(f"JOB_TRANSFORM_{name}"))
    ]


def _refuse(source: str) -> NoReturn:
    raise KunturError(f"a transform cannot include {source}", "put those lines in the transform")


def _first_word(text: str) -> tuple[str, str]:
    word, rest, *_ = [*text.split(None, 1), "", ""]
    return word, rest


def _put(job: Draft, name: str, text: str) -> None:
    check_attribute(name, ())
    job.set(name, text)


def _set(job: Draft, macros: MacroTable, text: str) -> None:
    name, value = _first_word(text)
    _put(job, name, unparse(parse(value, old=True)))


def _default(job: Draft, macros: MacroTable, text: str) -> None:
    if job.text(_first_word(text)[0]) is None:
        _set(job, macros, text)


def _evalset(job: Draft, macros: MacroTable, text: str) -> None:
    name, value = _first_word(text)
    _put(job, name, unparse(evaluate(parse(value, old=True), job)))


def _evalmacro(job: Draft, macros: MacroTable, text: str) -> None:
    name, formula = _first_word(text)
    value = evaluate(parse(formula, old=True), job)
    macros.define(name, value if isinstance(value, str) else unparse(value, old=True), "")


def _selected(job: Draft, text: str) -> Iterator[tuple[str, str]]:
    """For `NAME NEW` or `/REGEX/ NEW`, each attribute that it names, and its new name."""
    found = re.fullmatch(r"/(.*)/(\w*)\s*(\S*)", text)
    if not found:
        yield _first_word(text)
        return
    pattern = compile_regex(found[1], "i")
    for name in job.names():
        if match := pattern.search(name):
            pieces = re.split(r"\\(\d)", found[3])
            groups = [match[0], *match.groups(), *[""] * 9]
            pieces[1::2] = [groups[int(digit)] or "" for digit in pieces[1::2]]
            yield name, "".join(pieces)


def _copy(job: Draft, macros: MacroTable, text: str) -> None:
    for name, new in _selected(job, text):
        if (value := job.text(name)) is not None:
            _put(job, new, value)


def _rename(job: Draft, macros: MacroTable, text: str) -> None:
    for name, new in _selected(job, text):
        if (value := job.text(name)) is not None:
            job.set(name, None)
            _put(job, new, value)


def _delete(job: Draft, macros: MacroTable, text: str) -> None:
    for name, _ in _selected(job, text):
        job.set(name, None)


def _nothing(job: Draft, macros: MacroTable, text: str) -> None:
    pass


_Statement = Callable[[Draft, MacroTable, str], None]
_STATEMENTS: dict[str, _Statement] = {
    "SET": _set,
    "DEFAULT": _default,
    "EVALSET": _evalset,
    "EVALMACRO": _evalmacro,
    "COPY": _copy,
    "RENAME": _rename,
    "DELETE": _delete,
    **dict.fromkeys(("NAME", "REQUIREMENTS", "TRANSFORM"), _nothing),
}


def _statement(keyword: str) -> _Statement:
    if keyword.upper() not in _STATEMENTS:
        guess = did_you_mean(keyword, list(_STATEMENTS))
        fix = f"did you mean {guess}?" if guess else f"use one of {', '.join(_STATEMENTS)}"
        raise KunturError(f"a transform has no statement {excerpt(keyword)}", fix)
    return _STATEMENTS[keyword.upper()]
