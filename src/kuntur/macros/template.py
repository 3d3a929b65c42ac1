"""Macro expansion. A text is compiled once, and then expanded for each job."""

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Protocol

from kuntur.errors import KunturError
from kuntur.macros import functions
from kuntur.macros.syntax import (
    MARK,
    MAX_CHARACTERS,
    Reference,
    check_depth,
    check_size,
    is_name,
    references,
    split_outside_parentheses,
    too_large,
)

if TYPE_CHECKING:
    from kuntur.classad import Scope

# A step is one piece of text put in place, or this many characters copied.
MAX_STEPS = 200_000
_CHARACTERS_PER_STEP = 4 * MAX_CHARACTERS // MAX_STEPS
_STEPS_PER_CALL = 8
_PARSED_PER_STEP = 8  # Characters of a function's argument.
_FEW_PIECES = 32  # So few cannot multiply an item's size enough to matter.


class Defined(Protocol):
    """What a template reads of a macro's definition."""

    name: str
    text: str
    where: str


class Macros(Protocol):
    """What a template needs of a `MacroTable`."""

    used: set[str]
    scope: "Scope | None"

    def get(self, name: str) -> Defined | None: ...


class Variable:
    """A macro whose value differs from job to job. `name` is in lower case."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name


Values = Mapping[str, str]


class _Deferred:
    """A piece that must be computed for each job, such as a function of a variable."""

    __slots__ = ("expand", "variables")

    def __init__(self, expand: Callable[[Values], str], variables: frozenset[str]) -> None:
        self.expand = expand
        self.variables = variables


_Parts = list[str | Variable | _Deferred]


class Template:
    """A text in which the macros that are the same for every job are already expanded.

    `constant` is the text, if it is the same for every job. `pieces` is set if the text needs only
    substitution, and is valid for values with no macros in them. `variables` has every variable
    that the text may read.

    A value between two MARKs is data. It has no macros, and keeps its marks in the result.
    """

    def __init__(self, table: Macros, text: str, where: str, variables: Collection[str]) -> None:
        self._table = table
        self._where = self._compiling_at = where
        self._all_variables = frozenset(variables)
        self._compiled: dict[str, _Parts | None] = {}
        self._expanding: list[str] = []
        self._steps = self._depth = 0
        try:
            self._parts = self._compile(text)
        except KunturError as error:
            raise error.at(where) from None
        plain = [part for part in self._parts if not isinstance(part, _Deferred)]
        self.constant = _constant(self._parts)
        self.variables = _variables(self._parts)
        self.pieces = plain if len(plain) == len(self._parts) else None
        self._quick = self.pieces if len(plain) <= _FEW_PIECES else None
        self._dollars = sum(part.count("$") for part in plain if isinstance(part, str))

    def expand(self, values: Values) -> str:
        if self._quick is not None:
            text = ""
            for piece in self._quick:
                text += piece if isinstance(piece, str) else values.get(piece.name, "")
            if "$" not in text or text.count("$") == self._dollars:
                return text
        self._steps = self._depth = 0
        self._expanding.clear()
        try:
            return self._run(self._parts, values)
        except KunturError as error:
            raise error.at(self._where) from None

    def _compile(self, text: str) -> _Parts:
        if "$" not in text:
            return [text] if text else []
        self._depth += 1
        parts: _Parts = []
        position = size = 0
        for reference in references(text, functions.is_function, self._depth):
            found = self._call(reference) if reference.function else self._reference(reference)
            characters = sum(len(part) for part in found if isinstance(part, str))
            self._spend(len(found), characters)
            check_size(size := size + characters)
            parts += (text[position : reference.start], *found)
            position = reference.end
        self._depth -= 1
        return _merge([*parts, text[position:]])

    def _reference(self, reference: Reference) -> _Parts:
        """Compile `$(NAME)` or `$(NAME:DEFAULT)`."""
        name_text, *rest = split_outside_parentheses(reference.body, ":")
        default_text = ":".join(rest)
        name = self._compile(name_text)
        fixed = _constant(name)
        if fixed is None:
            return [self._computed_name(name, self._compile(default_text))]
        if not (is_name(fixed) or fixed.lower() in self._all_variables):  # As in $(date +%s).
            return ["$(", *name, ":" if rest else "", *self._compile(default_text), ")"]
        value = self._macro(fixed)
        if not value:
            return self._compile(default_text)
        if not rest or not all(isinstance(part, Variable) for part in value):
            return value
        default = self._compile(default_text)
        return [
            _Deferred(
                lambda values: (
                    _unless_empty(self._run(value, values)) or self._run(default, values)
                ),
                _variables(value + default),
            )
        ]

    def _computed_name(self, name: _Parts, default: _Parts) -> _Deferred:
        """Defer a reference whose name depends on a variable, as in `$(size_$(Item))`."""

        def expand(values: Values) -> str:
            chosen = self._run(name, values).replace(MARK, "")
            if not is_name(chosen):
                return f"$({chosen})"
            text = self._look_up(chosen, values) or ""
            return (_unless_empty(text) if default else text) or self._run(default, values)

        return _Deferred(expand, self._all_variables)

    def _call(self, reference: Reference) -> _Parts:
        """Compile a call of a macro function. It is expanded now if all jobs get the same
        result."""
        function, where = reference.function, self._compiling_at
        body = self._compile(reference.body)

        def expand(values: Values) -> str:
            self._spend(_STEPS_PER_CALL, 0)

            read = []

            def argument(name: str) -> str | None:
                text = self._look_up(name, values)
                self._spend(len(text or "") // _PARSED_PER_STEP, 0)
                read.append(text or "")
                return text and text.replace(MARK, "")

            try:
                read.append(self._run(body, values))
                text = read[0].replace(MARK, "")
                text = functions.call(function, text, argument, self._table.scope)
                inputs = "".join(read)
                return functions.as_data(function, text, inputs) if MARK in inputs else text
            except KunturError as error:
                raise error.at(where) from None

        fixed = _constant(body)
        if fixed is None:
            return [_Deferred(expand, self._all_variables)]
        names = functions.macros_read(function, fixed)
        read = _merge([part for name in names for part in self._macro(name) or ()])
        inputs = _constant(read)
        if inputs is None or functions.is_random(function, f"{fixed} {inputs}"):
            return [_Deferred(expand, _variables(read))]
        return _merge([expand({})])

    def _macro(self, name: str) -> _Parts | None:
        """A macro's compiled value, or None if there is no such macro."""
        key = name.lower()
        if key not in self._compiled:
            self._table.used.add(key)
            if key in self._all_variables:
                self._compiled[key] = [Variable(key)]
            elif key == "dollar":
                self._compiled[key] = ["$"]
            elif definition := self._table.get(key):
                self._enter(definition.name, definition.where)
                outer, self._compiling_at = self._compiling_at, definition.where
                try:
                    self._compiled[key] = self._compile(definition.text)
                except KunturError as error:
                    raise error.at(definition.where) from None
                finally:
                    self._compiling_at = outer
                self._expanding.pop()
            else:
                return None
        return self._compiled[key]

    def _look_up(self, name: str, values: Values) -> str | None:
        parts = self._macro(name)
        if parts is None:
            return None
        if len(parts) == 1 and isinstance(parts[0], Variable):
            return self._variable(parts[0].name, values)
        self._enter(name, "")
        text = self._run(parts, values)
        self._expanding.pop()
        return text

    def _variable(self, name: str, values: Values) -> str:
        """Return a variable's value, with any macros in it expanded."""
        text = values.get(name, "")
        if "$" in text and text[0] != MARK:
            self._enter(name, "")
            text = self._run(self._compile(text), values)
            self._expanding.pop()
        return text

    def _run(self, parts: _Parts, values: Values) -> str:
        self._depth += 1
        check_depth(self._depth)
        texts = []
        size = 0
        for part in parts:
            if isinstance(part, Variable):
                part = self._variable(part.name, values)
            elif isinstance(part, _Deferred):
                part = part.expand(values)
            texts.append(part)
            check_size(size := size + len(part))
        self._spend(len(parts), size)
        self._depth -= 1
        return "".join(texts)

    def _enter(self, name: str, where: str) -> None:
        """Record that a macro is being expanded, and refuse a circular definition."""
        keys = [active.lower() for active in self._expanding]
        if name.lower() in keys:
            cycle = [*self._expanding[keys.index(name.lower()) :], name]
            raise KunturError(
                f"macro {name} never finishes expanding: {' -> '.join(cycle)}",
                "give one of these macros a value that does not use the others",
                where,
            )
        self._expanding.append(name)

    def _spend(self, steps: int, characters: int) -> None:
        """Count work against MAX_STEPS."""
        self._steps += steps + characters // _CHARACTERS_PER_STEP
        if self._steps > MAX_STEPS:
            raise too_large()


def _unless_empty(text: str) -> str:
    return text if text.strip(MARK) else ""


def _merge(parts: _Parts) -> _Parts:
    """Join neighbouring texts, and drop empty ones."""
    merged: _Parts = []
    texts: list[str] = []
    for part in (*parts, None):
        if isinstance(part, str):
            texts.append(part)
            continue
        if joined := "".join(texts):
            merged.append(joined)
        texts.clear()
        if part is not None:
            merged.append(part)
    return merged


def _constant(parts: _Parts) -> str | None:
    if not parts:
        return ""
    return parts[0] if len(parts) == 1 and isinstance(parts[0], str) else None


def _variables(parts: _Parts) -> frozenset[str]:
    direct = frozenset(part.name for part in parts if isinstance(part, Variable))
    return direct.union(*(part.variables for part in parts if isinstance(part, _Deferred)))
