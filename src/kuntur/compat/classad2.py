"""HTCondor's `classad2` module, implemented on Kuntur's ClassAds."""

from collections.abc import Iterator, Mapping, MutableMapping
from enum import IntEnum
from typing import Any, ClassVar, Self

from kuntur import classad
from kuntur.compat import lacking
from kuntur.errors import KunturError
from kuntur.library.values import to_classad, to_python

ClassAdException = KunturError


class Value(IntEnum):
    """The special values error and undefined."""

    Error = 1
    Undefined = 2


class ExprTree:
    """A ClassAd expression, which remembers the ad that it came from."""

    # Version 1, the module `classad`, has types of its own.
    _values: ClassVar[type[IntEnum]] = Value
    _ads: ClassVar[type["ClassAd"]]

    def __init__(self, expr: "str | ExprTree" = "undefined") -> None:
        self._expr = classad.parse(str(expr))
        self._scope: ClassAd | None = None

    def eval(self, scope: "ClassAd | None" = None, target: "ClassAd | None" = None) -> Any:
        scope = self._scope if scope is None else scope
        ads = (None if one is None else one._ad for one in (scope, target))
        return self._outward(classad.evaluate(self._expr, *ads))

    @classmethod
    def _outward(cls, value: classad.Value) -> Any:
        """Convert a ClassAd value to the type that the bindings return."""
        if isinstance(value, list):
            return list(map(cls._outward, value))
        if isinstance(value, classad.Ad):
            return cls._ads._of(value.copy())
        if value is classad.UNDEFINED or value is classad.ERROR:
            return cls._values[value.name.title()]
        return to_python(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExprTree) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __repr__(self) -> str:
        return self._expr.text


class ClassAd(MutableMapping[str, Any]):
    """An ad as a mapping. A constant is read as a plain value, any other as an ExprTree."""

    _tree: ClassVar[type[ExprTree]] = ExprTree

    def __init__(self, input: str | Mapping[str, Any] | None = None) -> None:
        self._ad = classad.parse_ad(input) if isinstance(input, str) else classad.Ad()
        if not isinstance(input, str | None):
            self.update(input)

    @classmethod
    def _of(cls, ad: classad.Ad) -> Self:
        made = cls()
        made._ad = ad
        return made

    def eval(self, attr: str) -> Any:
        return self.lookup(attr).eval()

    def lookup(self, attr: str) -> ExprTree:
        tree = self._tree(classad.unparse(self._ad[attr]))
        tree._scope = self
        return tree

    def matches(self, ad: "ClassAd") -> bool:
        """Whether this ad meets the Requirements of `ad`."""
        return classad.is_true(ad._ad.value("Requirements", self._ad))

    def symmetricMatch(self, ad: "ClassAd") -> bool:
        return self.matches(ad) and ad.matches(self)

    def printOld(self) -> str:
        return "".join(f"{k} = {classad.unparse(v, old=True)}\n" for k, v in self._ad.items())

    def __getitem__(self, key: str) -> Any:
        item = self._ad[key]
        if not isinstance(item, classad.Expr):
            return self._tree._outward(item)
        return self.eval(key) if _is_constant(item) else self.lookup(key)

    def __setitem__(self, key: str, value: object) -> None:
        self._ad[key] = to_item(value)

    def __delitem__(self, key: str) -> None:
        del self._ad[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ad)

    def __len__(self) -> int:
        return len(self._ad)

    def __eq__(self, other: object) -> bool:
        """Names ignore case, and expressions are compared as they are written."""
        if not isinstance(other, Mapping):
            return NotImplemented
        ours, theirs = (
            {name.lower(): classad.unparse(item) for name, item in ClassAd(ad)._ad.items()}
            for ad in (self, other)
        )
        return ours == theirs

    def __copy__(self) -> Self:
        return self._of(self._ad.copy())

    def __reduce__(self) -> tuple[type[Self], tuple[str]]:
        return type(self), (repr(self),)

    def __repr__(self) -> str:
        return classad.unparse(self._ad)


ExprTree._ads = ClassAd


def quote(input: str) -> str:
    return classad.quote(input)


def unquote(input: str) -> str:
    if not isinstance(text := classad.load(input), str):
        raise ValueError(f"{input} is not a quoted string")
    return text


def parseAds(input: Any) -> Iterator[ClassAd]:
    """Parse the ads in a string or an open file."""
    text = input if isinstance(input, str) else input.read()
    return map(ClassAd._of, classad.read_ads(text, ""))


def parseOne(input: Any) -> ClassAd:
    return ClassAd(input if isinstance(input, str) else input.read())


def _is_constant(item: classad.Expr) -> bool:
    return classad.unparse(classad.evaluate(item)) == item.text


def to_item(value: object) -> classad.Value | classad.Expr:
    """Convert a Python value to the form in which an ad stores it."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, ExprTree):
        return value._expr
    if isinstance(value, IntEnum) and value.name in Value.__members__:
        return classad.load(value.name.lower())
    if isinstance(value, Mapping):
        return ClassAd(value)._ad
    if isinstance(value, list | tuple):
        return classad.parse(f"{{{', '.join(classad.unparse(to_item(one)) for one in value)}}}")
    return to_classad(value)


def __getattr__(name: str) -> object:
    raise lacking("classad2", name)
