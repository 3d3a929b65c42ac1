"""The built-in functions. Each module here has a table, FUNCTIONS, and loads when first needed."""

from collections.abc import Callable
from functools import lru_cache
from importlib import import_module

from kuntur.classad.context import Code, Context, bulk
from kuntur.classad.regex import RegexError
from kuntur.classad.tree import Expr
from kuntur.classad.values import ERROR, UNDEFINED, Value

SUBJECTS = ("numbers", "strings", "lists", "string_lists", "patterns", "times", "scopes", "jobs")
_TYPES = {"s": str, "i": int, "l": list}
_STEPS_PER_CALL = 4


class Function:
    """A built-in function with its signature.

    `signature` has a letter for each argument: s a string, i an integer, l a list, a anything.
    Those after `|` are optional, and `*` is any number of anything. Another count or type gives
    ERROR, unless an argument is one of `passes`: then the first of those is the result.

    With `context`, `apply` gets the Context first. With `lazy`, it gets the Context and unevaluated
    arguments. If `apply` raises ValueError or ArithmeticError, the result is ERROR.
    """

    def __init__(
        self,
        apply: Callable[..., Value],
        signature: str,
        passes: tuple[Value, ...] = (),
        *,
        context: bool = False,
        lazy: bool = False,
    ) -> None:
        self.apply = apply
        self.signature = signature
        self.passes = passes
        self.context = context
        self.lazy = lazy

    def takes(self, count: int) -> bool:
        needed, _, optional = self.signature.partition("|")
        return self.signature == "*" or len(needed) <= count <= len(needed) + len(optional)


STRICT = (ERROR, UNDEFINED)
UNDEFINED_FIRST = (UNDEFINED, ERROR)


@lru_cache(maxsize=256)
def _find(name: str) -> Function | None:
    for subject in SUBJECTS:
        table: dict[str, Function] = import_module(f"{__name__}.{subject}").FUNCTIONS
        for spelling, function in table.items():
            if spelling.lower() == name:
                return function
    return None


def compile_call(name: str, parts: tuple[Expr, ...], arguments: list[Code]) -> Code:
    """Compile a call of a built-in function. A wrong name or argument gives `error`."""
    function = _find(name)
    if function is None or not function.takes(len(parts)):
        return lambda context: ERROR
    apply, passes, wants_context = function.apply, function.passes, function.context
    if function.lazy:
        return lambda context: apply(context, *parts)
    letters = function.signature.replace("|", "")[: len(parts)]
    types = [(index, _TYPES[letter]) for index, letter in enumerate(letters) if letter in _TYPES]

    def call(context: Context) -> Value:
        values = [argument(context) for argument in arguments]
        for special in passes:
            if special in values:
                return special
        for index, wanted in types:
            if type(values[index]) is not wanted:
                return ERROR
        try:
            result = apply(context, *values) if wants_context else apply(*values)
        except (ValueError, ArithmeticError, RegexError):
            return ERROR
        context.spend(_STEPS_PER_CALL + bulk(result))
        return result

    return call
