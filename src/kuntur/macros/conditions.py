"""`if`, `elif`, `else` and `endif`."""

import operator
import re
from collections.abc import Callable

from kuntur.errors import KunturError
from kuntur.macros.functions import evaluate_text
from kuntur.macros.syntax import MAX_DEPTH, excerpt, is_name
from kuntur.macros.table import MacroTable

LANGUAGE_LEVEL = (25, 7, 2)  # The HTCondor release whose languages Kuntur reads.
TRUTHS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}
_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

Templates = Callable[[str, str], str | None]


class _Open:
    """An `if` whose `endif` has not been read yet."""

    def __init__(self, where: str, reachable: bool) -> None:
        self.where = where
        self.settled = not reachable  # No later branch may be taken.
        self.taken = False
        self.had_else = False


class Branches:
    """The `if` statements of one file that are still open."""

    def __init__(self, test: Callable[[str, str], bool]) -> None:
        """`test` is given a condition and its place."""
        self._test = test
        self._open: list[_Open] = []

    @property
    def taken(self) -> bool:
        return not self._open or self._open[-1].taken

    def step(self, keyword: str, condition: str, where: str) -> None:
        """Handle one `if`, `elif`, `else` or `endif` line."""
        if keyword == "if":
            if len(self._open) == MAX_DEPTH:
                raise KunturError(f"if is nested more than {MAX_DEPTH} deep", "use elif")
            self._open.append(_Open(where, self.taken))
        if not self._open:
            raise KunturError(f"{keyword} has no if before it", "add the if, or remove this line")
        if keyword == "endif":
            self._open.pop()
            return
        current = self._open[-1]
        if current.had_else:
            raise KunturError(f"{keyword} comes after else", "make else the last branch")
        if keyword == "else" and re.match(r"(?i)if\b", condition):
            raise KunturError("else takes no condition", "write elif for else if")
        if keyword != "else" and not condition:
            raise KunturError("the condition is missing", "add one, such as: defined NAME")
        current.had_else = keyword == "else"
        current.taken = not current.settled and (current.had_else or self._test(condition, where))
        current.settled |= current.taken

    def close(self) -> None:
        if self._open:
            where = self._open[-1].where
            raise KunturError("this if has no endif", "add endif after its last branch", where)


class Conditions:
    """Evaluates the condition of an `if` or `elif` line."""

    def __init__(self, table: MacroTable, templates: Templates) -> None:
        self._table = table
        self._templates = templates

    def test(self, condition: str, where: str) -> bool:
        text = self._table.expand(condition, where).strip()
        simple = self._simple(text.removeprefix("!").strip())
        if simple is not None:
            return simple != text.startswith("!")
        value = evaluate_text(text, self._table.scope)
        if not isinstance(value, int | float):
            raise KunturError(
                f"the condition {excerpt(text)} is neither true nor false",
                "write defined NAME, version >= X.Y, true, false, or a comparison like $(n) > 3",
            )
        return bool(value)

    def _simple(self, text: str) -> bool | None:
        """Evaluate a boolean word, `defined NAME` or a version test. Return None for other text."""
        lowered = text.lower()
        if not text or lowered in TRUTHS:
            return TRUTHS.get(lowered, False)
        if lowered.split()[0] == "defined":
            return self._is_defined(text[len("defined") :].strip())
        if found := re.fullmatch(
            r"version\s*([<>=!]=|[<>=])\s*v?(\d{1,9}(\.\d{1,9}){1,2})", lowered
        ):
            version = tuple(map(int, found[2].split(".")))
            return bool(_COMPARISONS[found[1]](LANGUAGE_LEVEL[: len(version)], version))
        return None

    def _is_defined(self, name: str) -> bool:
        if found := re.fullmatch(r"(?i)use\s+(\w+)\s*:\s*(\w+)", name):
            try:
                return self._templates(found[1], found[2]) is not None
            except KunturError:
                return False
        # After `defined $(x)` has expanded, what stands here may be a value and not a name.
        if not is_name(name) or name.lower() in TRUTHS or name.replace(".", "").isdigit():
            return True
        self._table.used.add(name.lower())
        definition = self._table.get(name)
        return bool(definition and definition.text)
