"""The syntax tree of expressions, and functions that inspect it without evaluating it."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import kuntur.classad as classad  # An expression prints itself with the package's printer.
from kuntur.classad.limits import CHARACTERS_PER_STEP

Kind: TypeAlias = Literal[
    "literal",  # label: the value
    "name",  # label: the name
    "absolute",  # .label
    "select",  # parts[0].label
    "subscript",  # parts[0][parts[1]]
    "group",  # (parts[0])
    "unary",  # label parts[0]
    "chain",  # parts[0] label[0] parts[1] label[1] ...; flat, so length costs no depth
    "fallback",  # parts[0] label parts[1], where label is `?:` or the looser `? :`
    "choice",  # parts[0] ? parts[1] : parts[2]
    "call",  # label(parts)
    "list",  # {parts}
    "ad",  # [label[0] = parts[0]; ...]
]

REFERENCES = ("name", "absolute", "select")
SCOPE_NAMES = frozenset({"my", "target", "other", "self", "parent", "root", "toplevel"})
_VOLATILE = frozenset({"time", "currenttime", "daytime", "timezoneoffset", "random", "eval"})
_NOW_BY_DEFAULT = frozenset({"formattime", "abstime"})


class Expr:
    """A node of the syntax tree. It never changes, so ads and caches share it."""

    __slots__ = ("_reads", "_text", "code", "height", "kind", "label", "parts", "weight")

    def __init__(self, kind: Kind, label: Any = None, parts: "tuple[Expr, ...]" = ()) -> None:
        self.kind = kind
        self.label = label
        self.parts = parts
        self.code: Callable[[Any], Any] | None = None  # Compiled on first use.
        self._text: str | None = None
        self._reads: tuple[frozenset[str], bool] | None = None
        height = 0
        weight = 1 + len(label) // CHARACTERS_PER_STEP if type(label) is str else 1
        for part in parts:
            weight += part.weight
            if part.height > height:
                height = part.height
        self.height: int = height + 1
        self.weight: int = weight  # The steps that evaluating all of it takes.

    @property
    def text(self) -> str:
        """The expression in the new syntax."""
        if self._text is None:
            self._text = classad.printing.NEW.expression(self)
        return self._text

    @property
    def references(self) -> frozenset[str]:
        """The attributes that it reads directly, in any scope, in lower case."""
        self._reads = self._reads or _dependencies(self)
        return self._reads[0]

    @property
    def reads_clock(self) -> bool:
        """Whether its value can change while all of `references` stay the same."""
        self._reads = self._reads or _dependencies(self)
        return self._reads[1]

    def __eq__(self, other: object) -> bool:
        return type(other) is Expr and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"parse({self.text!r})"


def ungrouped(expr: Expr) -> Expr:
    while expr.kind == "group":
        expr = expr.parts[0]
    return expr


def scope_prefix(expr: Expr) -> str | None:
    """Return `my` for MY.name, `target` for TARGET.name, `root` for .name, or else None."""
    if expr.kind == "absolute":
        return "root"
    if expr.kind != "select" or expr.parts[0].kind != "name" or expr.label.lower() in SCOPE_NAMES:
        return None
    word: str = expr.parts[0].label.lower()
    return word if word in ("my", "target") else None


def conjuncts(expr: Expr) -> list[Expr]:
    """The clauses that `&&` joins at the top, looking through parentheses."""
    inner = ungrouped(expr)
    if inner.kind == "chain" and inner.label[0] == "&&":
        return [clause for part in inner.parts for clause in conjuncts(part)]
    return [expr]


def nodes(expr: Expr) -> Iterator[Expr]:
    """Every node but the MY and TARGET in front of a name."""
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        if not scope_prefix(node):
            pending += node.parts


def _dependencies(expr: Expr) -> tuple[frozenset[str], bool]:
    """Return the attributes that an expression reads, and whether more than those can change it."""
    names = set()
    is_volatile = False
    for node in nodes(expr):
        if node.kind in REFERENCES:
            names.add(node.label.lower())
        elif node.kind == "call":
            function = node.label.lower()
            is_volatile |= function in _VOLATILE or (function in _NOW_BY_DEFAULT and not node.parts)
    # A whole ad as a value, as in MY[name], lets any attribute be read.
    return frozenset(names), is_volatile or "currenttime" in names or bool(names & SCOPE_NAMES)
