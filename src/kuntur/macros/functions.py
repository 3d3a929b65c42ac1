"""The `$FUNCTION(...)` macros. An argument is a macro's name, or else literal text."""

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from kuntur.errors import KunturError
from kuntur.macros import paths
from kuntur.macros.syntax import MARK, excerpt, split_outside_parentheses

if TYPE_CHECKING:
    from kuntur.classad import Scope, Value


class _Call:
    """One call of a macro function, with access to its arguments."""

    def __init__(
        self, body: str, look_up: Callable[[str], str | None], scope: "Scope | None"
    ) -> None:
        self.body = body
        self.arguments = _arguments(body)
        self.look_up = look_up
        self.scope = scope

    def text(self, index: int) -> str:
        found = self.look_up(self.arguments[index])
        return self.arguments[index] if found is None else found

    def number(self, index: int) -> int | float:
        return evaluate_number(self.text(index), self.scope)

    def formatted(self, value: "Value", conversions: str, default: str) -> str:
        """Format a value with the printf format that follows the first argument."""
        from kuntur.classad import format_value

        pattern = ",".join(split_outside_parentheses(self.body, ",")[1:]) or default
        shape = rf"[^%]*%[-+ #0]*\d{{0,4}}(\.\d{{0,4}})?(ll?|h)?[{conversions}][^%]*"
        if not re.fullmatch(shape, pattern.replace("%%", "")):
            raise KunturError(f"{excerpt(pattern)} is not a valid format here; {default} is one")
        return format_value(pattern, value)


def evaluate_number(text: str, scope: "Scope | None" = None) -> int | float:
    """The value of a number, or of an expression that gives one."""
    if plain := re.fullmatch(r"[-+]?[0-9]{1,18}(\.[0-9]*)?", text):  # -007 and 5. are no ClassAds.
        return float(text) if plain[1] else int(text)
    value = evaluate_text(text, scope)
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, int | float) and abs(value) < float("inf"):
        return value
    fix = "give a number, or arithmetic on numbers, with no unit"
    if pasted := re.search(r"[^\0-\x7f]", text):  # Such as a dash that looks like a minus.
        fix = f"retype the {pasted[0]} (U+{ord(pasted[0]):04X}) as a plain character"
    raise KunturError(f"{excerpt(text)} is not a number", fix)


def evaluate_text(text: str, scope: "Scope | None") -> "Value | None":
    """The value of `text` as an expression, or None if it is not one."""
    from kuntur.classad import ClassAdSyntaxError, evaluate, parse

    try:
        return evaluate(parse(text, old=True), scope)
    except ClassAdSyntaxError as error:
        if error.past_limit:
            raise
        return None


def _env(call: _Call) -> str:
    name, colon, default = call.body.partition(":")
    return os.environ.get(name, default if colon else "UNDEFINED")


def _int(call: _Call) -> str:
    value = int(call.number(0))
    return call.formatted(value, "cdiouxX", "%d") if len(call.arguments) > 1 else str(value)


def _real(call: _Call) -> str:
    text = call.formatted(float(call.number(0)), "eEfFgG", "%.16G")
    return f"{text}.0" if len(call.arguments) > 1 and "." not in text else text


def _string(call: _Call) -> str:
    text = call.text(0)
    value = evaluate_text(text, call.scope)
    return call.formatted(value if isinstance(value, str) else text, "s", "%s")


def _eval(call: _Call) -> str:
    from kuntur.classad.printing import FORMAL

    text = call.text(0) if len(call.arguments) == 1 else call.body
    value = evaluate_text(text, call.scope)
    return text if value is None else value if isinstance(value, str) else FORMAL.item(value)


def _choice(call: _Call) -> str:
    index = int(call.number(0))
    items = call.arguments[1:]
    if len(items) == 1:
        listed = call.look_up(items[0])
        if listed is None:
            raise KunturError(f"there is no macro {items[0]} to hold the list")
        items = [item.strip() for item in listed.split(",")]
    if not 0 <= index < len(items):
        raise KunturError(f"there is no item {index} in a list of {len(items)}, counting from 0")
    return items[index]


def _substr(call: _Call) -> str:
    if len(call.arguments) < 2:
        raise KunturError("it needs the place to start at")
    rest = (call.look_up(call.arguments[0]) or "")[int(call.number(1)) :]
    return rest[: int(call.number(2))] if len(call.arguments) > 2 else rest


def _random_choice(call: _Call) -> str:
    import random

    items = call.arguments
    if len(items) == 1 and (listed := call.look_up(items[0])) is not None:
        items = listed.replace(",", " ").split()
    if not any(items):
        raise KunturError("there is nothing to choose from")
    return random.choice([item for item in items if item])


def _random_integer(call: _Call) -> str:
    import random

    if len(call.arguments) not in (2, 3):
        raise KunturError("it takes two or three numbers")
    low, high, step, *_ = [*(int(call.number(i)) for i in range(len(call.arguments))), 1]
    if low > high or step < 1:
        raise KunturError("MIN may not exceed MAX, and STEP must be at least 1")
    return str(random.randrange(low, high + 1, step))


def _basename(call: _Call) -> str:
    return paths.file_parts("nx", call.text(0), "".join(call.arguments[1:2]))


def _dirname(call: _Call) -> str:
    return paths.file_parts("p", call.text(0))


# Each function, its usage, and how many of its leading arguments may be names of macros.
_FUNCTIONS: dict[str, tuple[Callable[[_Call], str], str, int]] = {
    "ENV": (_env, "NAME[:DEFAULT]", 0),
    "INT": (_int, "MACRO[,FORMAT]", 1),
    "REAL": (_real, "MACRO[,FORMAT]", 1),
    "STRING": (_string, "MACRO[,FORMAT]", 1),
    "EVAL": (_eval, "MACRO", 1),
    "CHOICE": (_choice, "INDEX,LIST_MACRO or INDEX,A,B,...", 2),
    "SUBSTR": (_substr, "MACRO,START[,LENGTH]", 3),
    "RANDOM_CHOICE": (_random_choice, "A,B,...", 1),
    "RANDOM_INTEGER": (_random_integer, "MIN,MAX[,STEP]", 3),
    "BASENAME": (_basename, "MACRO[,SUFFIX]", 1),
    "DIRNAME": (_dirname, "MACRO", 1),
}


def is_function(name: str) -> bool:
    """Whether `$name(` starts a reference. The plain `$(` has the empty name."""
    is_file_parts = name.startswith("F") and paths.LETTERS.issuperset(name[1:].lower())
    return not name or name in _FUNCTIONS or is_file_parts


def macros_read(function: str, body: str) -> list[str]:
    """Return the arguments of a call that may be names of macros."""
    arguments = _arguments(body)
    count = _FUNCTIONS[function][2] if function in _FUNCTIONS else 1
    items_follow = function.endswith("CHOICE") and len(arguments) > count
    return arguments[: count - items_follow]


def is_random(function: str, inputs: str) -> bool:
    """Whether a call is random, and so must be evaluated for each job.

    `inputs` is its body and the text of the macros that it reads.
    """
    return function.startswith("RANDOM") or bool(re.search(r"(?i)\brandom\s*\(", inputs))


def as_data(function: str, result: str, read: str) -> str:
    """Mark a call's result as data if it is a part of the marked data that the call `read`."""
    if function in ("ENV", "INT", "REAL", "RANDOM_INTEGER"):
        return result
    is_choice = function.endswith("CHOICE")
    if is_choice and not any(result in data for data in read.split(MARK)[1::2]):
        return result
    if function not in _FUNCTIONS and "q" in function.lower():
        return f"{result[0]}{MARK}{result[1:-1]}{MARK}{result[-1]}"
    return f"{MARK}{result}{MARK}"


class _CallError(KunturError):
    """An error that names its function already. The calls around that one add nothing to it."""


def call(
    function: str, body: str, look_up: Callable[[str], str | None], scope: "Scope | None"
) -> str:
    """Evaluate `$function(body)`. `look_up` returns the value of a macro."""
    if function not in _FUNCTIONS:
        path = look_up(body.strip())
        return paths.file_parts(function[1:].lower(), body if path is None else path)
    apply, usage, _ = _FUNCTIONS[function]
    try:
        return apply(_Call(body, look_up, scope))
    except KunturError as error:
        if error.where or isinstance(error, _CallError):
            raise
        cause = f"in {excerpt(f'${function}({body})')}: {error.cause}"
        raise _CallError(cause, error.fix or f"write it as ${function}({usage})") from None


def _arguments(body: str) -> list[str]:
    if "," not in body:
        return [body.strip()]
    return [argument.strip() for argument in split_outside_parentheses(body, ",")]
