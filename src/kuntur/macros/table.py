"""The table that stores macros by name."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from kuntur.errors import KunturError
from kuntur.macros.functions import call, is_function
from kuntur.macros.syntax import check_size, rewrite, too_large
from kuntur.macros.template import Template

if TYPE_CHECKING:
    from kuntur.classad import Scope

MAX_TABLE_CHARACTERS = 64 << 20


class Definition:
    """One macro: its name, its unexpanded text, and where it was defined.

    In `text`, the macro's own name has been replaced by its earlier value. `unresolved` keeps the
    name if there was no earlier value, since a table's column of that name may still give one.
    """

    __slots__ = ("name", "text", "unresolved", "where")

    def __init__(self, name: str, text: str, where: str, unresolved: str = "") -> None:
        self.name = name
        self.text = text
        self.where = where
        self.unresolved = unresolved or text


def _size(definition: Definition) -> int:
    return max(len(definition.text), len(definition.unresolved))


class MacroTable:
    """Macros by name, in any letter case. Iteration and `in` do not include the defaults."""

    def __init__(
        self, defaults: Callable[[str], str | None] | None = None, scope: "Scope | None" = None
    ) -> None:
        """`defaults` gives the text for a lower-case name that has no definition here.
        `scope` is the ad whose attributes `$EVAL` and conditions may read."""
        self.used: set[str] = set()
        self.scope = scope
        self._defaults = defaults
        self._definitions: dict[str, Definition] = {}
        self._recent: dict[str, Definition] = {}
        self._characters = 0

    def __iter__(self) -> Iterator[Definition]:
        return iter(self._definitions.values())

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._definitions

    def get(self, name: str) -> Definition | None:
        key = name.lower()
        if found := self._definitions.get(key):
            return found
        text = self._defaults(key) if self._defaults else None
        return None if text is None else Definition(name, text, "")

    def define(self, name: str, text: str, where: str) -> None:
        """Define a macro. In `text`, its own name means the value that it had before."""
        key = name.lower()
        earlier, unresolved = self._definitions.get(key), text
        try:
            if "$" in text and key in text.lower():
                if earlier:
                    own = {("", key): earlier.unresolved}
                    unresolved = rewrite(text, is_function, lambda f, b: own.get((f, b.lower())))
                text = rewrite(text, is_function, lambda f, body: self._earlier(key, f, body))
            check_size(len(text))
            definition = Definition(name, text, where, unresolved)
            self._characters += _size(definition) - (_size(earlier) if earlier else 0)
            if self._characters > MAX_TABLE_CHARACTERS:
                raise too_large()
        except KunturError as error:
            raise error.at(where) from None
        self._definitions[key] = self._recent[key] = definition

    def take_recent(self) -> dict[str, Definition]:
        """What was defined since the last call, by lower-case name."""
        recent, self._recent = self._recent, {}
        return recent

    def compile(self, text: str, where: str, variables: Collection[str] = ()) -> Template:
        """Prepare a text to be expanded for many jobs. The result is valid until the table changes.

        `variables` are the lower-case names whose values differ from job to job.
        """
        return Template(self, text, where, variables)

    def expand(self, text: str, where: str) -> str:
        return Template(self, text, where, ()).expand({}) if "$" in text else text

    def value(self, name: str) -> str | None:
        """The macro's expanded text. Unlike `get`, this counts as a use."""
        found = self.get(name)
        if found is None:
            return None
        self.used.add(name.lower())
        return self.expand(found.text, found.where)

    def _earlier(self, key: str, function: str, body: str) -> str | None:
        """Resolve a reference to the macro `key` in its own definition. Return None for others."""
        if function:
            is_own = body.partition(",")[0].strip().lower() == key and key in self
            is_path = function.startswith("F") or function.endswith("NAME")
            return call(function, body, self.value, self.scope) if is_own and is_path else None
        name, _, default = body.partition(":")
        if name.lower() != key:
            return None
        found = self.get(key)
        return found.text if found and found.text else default
