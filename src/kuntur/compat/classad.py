"""Version 1 of HTCondor's `classad` module: `classad2`, with Python operators on expressions."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any

from kuntur import classad
from kuntur.compat import classad2, lacking
from kuntur.compat.classad2 import ClassAdException, quote, unquote
from kuntur.errors import KunturError

__all__ = [
    "ClassAd",
    "ClassAdException",
    "ExprTree",
    "Value",
    "parseAds",
    "parseOne",
    "quote",
    "unquote",
]


class Value(IntEnum):
    """The special values error and undefined."""

    Error = 1
    Undefined = 2

    def __bool__(self) -> bool:
        if self is Value.Error:
            raise KunturError("the value is error, which is neither true nor false", "fix the ad")
        return False

    def __eq__(self, other: object) -> bool:
        """Compare by name, so that Undefined, whose number is 2, differs from a JobStatus of 2."""
        return isinstance(other, Value | classad2.Value) and self.name == other.name

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name


def _operator(sign: str) -> Callable[["ExprTree", object], Any]:
    def apply(left: "ExprTree", right: object) -> "ExprTree":
        sides = (left._expr, classad2.to_item(right))
        texts = (classad.unparse(side) for side in sides)
        made = ExprTree(f" {sign} ".join(t if t.isalnum() else f"({t})" for t in texts))
        made._scope = left._scope
        return made

    return apply


class ExprTree(classad2.ExprTree):
    """An expression that converts to bool and numbers by its value. Operators build larger ones."""

    _values = Value

    def __bool__(self) -> bool:
        return bool(self.eval())

    def __int__(self) -> int:
        return int(self._defined())

    def __float__(self) -> float:
        return float(self._defined())

    def _defined(self) -> Any:
        if isinstance(value := self.eval(), Value):
            raise KunturError(f"{self} is {value}, and not a number", "test it with eval() first")
        return value

    __eq__, __ne__ = _operator("=="), _operator("!=")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    __add__, __sub__, __mul__, __truediv__ = map(_operator, "+-*/")
    and_, or_, is_, isnt_ = map(_operator, ("&&", "||", "=?=", "=!="))
    __hash__ = classad2.ExprTree.__hash__


class ClassAd(classad2.ClassAd):
    """An ad whose expressions are this module's ExprTree."""

    _tree = ExprTree


ExprTree._ads = ClassAd


def parseAds(input: Any) -> Iterator[ClassAd]:
    return (ClassAd._of(ad._ad) for ad in classad2.parseAds(input))


def parseOne(input: Any) -> ClassAd:
    return ClassAd._of(classad2.parseOne(input)._ad)


def __getattr__(name: str) -> object:
    raise lacking("classad", name)
