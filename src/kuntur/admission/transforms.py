"""JOB_TRANSFORM_<name>: statements that change each new job."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from kuntur.admission import statements
from kuntur.admission.draft import Draft
from kuntur.admission.soundness import check_attribute
from kuntur.classad import Expr, evaluate, is_true, parse, parse_ad, unparse
from kuntur.config import Config
from kuntur.config.settings import site
from kuntur.errors import KunturError
from kuntur.macros import Definition, MacroTable, Reader, outline
from kuntur.macros.syntax import excerpt

# The prefixes of attributes in a transform that is written as an ad, in the order of their turns.
_PREFIXES = {"copy_": "COPY", "delete_": "DELETE", "set_": "SET", "eval_set_": "EVALSET"}


class Transform:
    """One job transform. Errors that do not depend on the job are found when it is created."""

    def __init__(self, definition: Definition, config: Config) -> None:
        self._definition = definition
        self._settings = config.table
        self._condition: Expr | bool = True
        self._no_macros = MacroTable()
        with self._locate_errors():
            self._text = _from_ad(definition.text) if definition.text[0] == "[" else definition.text
            lines = [statement.text for statement in outline(self._text, "")]
        steps = [step for line in lines if (step := self._prepare(line))]
        is_plain = len(steps) == len(self._text.splitlines())
        self._plain_steps = steps if is_plain else None
        self._is_random = bool(re.search(r"(?i)\$RANDOM_|\brandom\s*\(", self._text))

    def apply(self, job: Draft) -> None:
        if self._is_random:
            job.lookup("procid")  # So each job gets a draw of its own.
        if not is_true(evaluate(self._condition, job)):
            return
        with self._locate_errors():
            if self._plain_steps is None:
                self._interpret(job)
            for step in self._plain_steps or ():
                step(job, self._no_macros)
            for name, text in job.changes.values():
                check_attribute(name, [] if text is None else [text])

    def _prepare(self, line: str) -> statements.Step | None:
        """Compile a line into a step. Return None if it uses or defines macros."""
        with self._locate_errors(line):
            keyword, rest = statements.split(line)
            if keyword == "REQUIREMENTS":
                if re.search(r"(?i)\$\w*\(my\.", rest):
                    raise KunturError("it cannot use $(MY.name)", "write only the attribute's name")
                self._condition = parse(self._settings.expand(rest, ""), old=True)
            elif "$" in rest:
                return None
            step = statements.step(keyword, rest)
        return None if keyword == "EVALMACRO" else step

    def _interpret(self, job: Draft) -> None:
        """Run the transform with macro expansion, which is slower than the prepared steps."""
        macros = MacroTable(lambda key: self._macro(job, key), job)
        reader = Reader(
            macros,
            submit=False,
            trailing_comments=False,
            include=_refuse,
            run=_refuse,
            templates=lambda category, name: None,
        )
        for statement in reader.read(self._text, ""):
            keyword, rest = statements.split(statement.text)
            try:
                rest = macros.expand(rest, "")
                if not statements.lacks_value(keyword, rest):
                    statements.step(keyword, rest)(job, macros)
            except KunturError as error:
                raise KunturError(
                    f"in {excerpt(statement.text)}: {error.cause}", error.fix
                ) from None

    def _macro(self, job: Draft, key: str) -> str | None:
        if not key.startswith("my."):
            found = self._settings.get(key)
            return found.text if found else None
        item = job.lookup(key[3:])
        if isinstance(item, Expr) and item.kind != "literal":
            return statements.as_macro(unparse(item, old=True))
        return None if item is None else statements.macro_text(evaluate(item, job))

    @contextmanager
    def _locate_errors(self, line: str = "") -> Iterator[None]:
        """Add the transform's name and location to any error."""
        try:
            yield
        except KunturError as error:
            place = f"in {excerpt(line)}: " if line else ""
            cause = f"{self._definition.name}: {place}{error.cause}"
            raise KunturError(cause, error.fix, self._definition.where) from None


def transforms(config: Config) -> list[Transform]:
    return [
        Transform(found, config)
        for name in config[site.JOB_TRANSFORM_NAMES]
        if (found := config.table.get(f"JOB_TRANSFORM_{name}")) and found.text
    ]


def _from_ad(text: str) -> str:
    """Convert `[ Requirements = ...; set_Name = ...; ]` to statements."""
    ad = parse_ad(text)
    lines = [f"REQUIREMENTS {unparse(ad.pop('Requirements', True), old=True)}"]
    for prefix, keyword in _PREFIXES.items():
        for name in [name for name in ad if name.lower().startswith(prefix)]:
            operands = {"COPY": ad.string(name), "DELETE": ""}
            operand = operands.get(keyword, unparse(ad[name], old=True))
            lines.append(f"{keyword} {name[len(prefix) :]} {operand}".strip())
            del ad[name]
    if unknown := [name for name in ad if name.lower() != "name"]:
        fix = f"start each name with one of {', '.join(_PREFIXES)}"
        raise KunturError(f"{unknown[0]} has no prefix that says what to do", fix)
    return "\n".join(lines)


def _refuse(source: str) -> NoReturn:
    raise KunturError(f"a transform cannot include {source}", "put those lines in the transform")
