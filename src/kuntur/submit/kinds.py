"""The kinds of value that commands take, and how each becomes the text of an attribute."""

import re
from collections.abc import Callable, Mapping

from kuntur.classad import (
    ClassAdSyntaxError,
    Value,
    evaluate,
    from_old,
    parse_typed,
    quote,
    unparse,
)
from kuntur.errors import KunturError, did_you_mean
from kuntur.host.system import portable
from kuntur.model.file_names import scheme_of, split_files
from kuntur.submit.job import Job

KIB, MIB = 1 << 10, 1 << 20
LARGEST_INTEGER = (1 << 63) - 1

_UNITS = {"k": KIB, "m": MIB, "g": 1 << 30, "t": 1 << 40}
# As in HTCondor, a size has three decimals at most, and any further ones are dropped.
_SIZE = r"(?ai)\+?(?=\.?\d)(\d{0,30})(?:\.(\d{0,3})\d*)?\s*(?:([kmgt])b?)?"
_TRUTH = {"true": True, "false": False}


class Kind:
    """A kind of value, such as a size: its label in the manual, and how it is converted."""

    def __init__(
        self, label: str, convert: Callable[[str, Job], str | None], *, verbatim: bool = False
    ) -> None:
        """`convert` returns None to set no attribute. `Job` explains `verbatim`."""
        self.label = label
        self.convert = convert
        self.verbatim = verbatim


def unquote(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def names_in(text: str) -> list[str]:
    return text.replace(",", " ").split()


def files_in(text: str) -> list[str]:
    return split_files(unquote(text))


def url_scheme(name: str) -> str | None:
    return scheme_of(name) or None


def read_expression(text: str) -> str:
    return from_old(text)


def read_boolean(text: str) -> bool:
    value = _TRUTH[text.lower()] if text.lower() in _TRUTH else _constant(text)
    if not isinstance(value, int | float):
        raise KunturError(f"{text!r} is neither true nor false", "write true or false")
    return bool(value)


def read_integer(text: str) -> int:
    value = int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else _constant(text)
    if not isinstance(value, int | float) or not abs(value) <= LARGEST_INTEGER:
        raise KunturError(f"{text!r} is not a whole number", "write one, such as 3")
    return int(value)


def read_count(text: str, least: int = 0) -> int:
    if (count := read_integer(text)) < least:
        raise KunturError(f"{text} is less than {least}", f"write {least} or more")
    return count


def read_size(text: str, unit: int) -> int | None:
    """A size such as `1.5 GB` in `unit`, rounded up. None if the text is something else."""
    if not (match := re.fullmatch(_SIZE, text)):
        return None
    whole, fraction, letter = match.groups("")
    size = int(whole + fraction) * _UNITS.get(letter.lower(), unit)
    return read_integer(str(-(-size // (unit * 10 ** len(fraction)))))


def read_amount(text: str, unit: int) -> str:
    """Read a size with an optional unit, or else an expression."""
    if (size := read_size(text, unit)) is not None:
        return str(size)
    try:
        return read_request(text)
    except ClassAdSyntaxError:
        fix = "write a number with K, M, G or T, such as 1.5G; each is 1024 of the one before"
        raise KunturError(f"{text!r} is neither a size nor an expression", fix) from None


def read_request(text: str) -> str:
    if re.fullmatch(r"-\s*[\d.]+", text):
        raise KunturError(f"{text} is negative", "write 0 or more")
    return read_expression(text)


def choice(values: Mapping[str, Value], synonyms: Mapping[str, str] | None = None) -> Kind:
    """Make the kind of a command that takes one of several words, in any letter case."""
    texts = {word.lower(): unparse(value) for word, value in values.items()}
    texts |= {word.lower(): texts[same.lower()] for word, same in (synonyms or {}).items()}

    def convert(text: str, job: Job) -> str:
        if text.lower() not in texts:
            guess = did_you_mean(text, list(values))
            fix = f"did you mean {guess}?" if guess else f"write one of {', '.join(values)}"
            raise KunturError(f"{text!r} is not one of its values", fix)
        return texts[text.lower()]

    return Kind(", ".join(values), convert)


def size(unit: int) -> Kind:
    def convert(text: str, job: Job) -> str:
        if not (amount := read_size(text, unit)):
            raise KunturError(f"{text!r} is not a size above 0", "write one such as 512M")
        return str(amount)

    return Kind(f"size ({_unit_name(unit)})", convert)


def amount(unit: int) -> Kind:
    return Kind(f"size ({_unit_name(unit)}) or expression", lambda text, _: read_amount(text, unit))


def textual(label: str, change: Callable[[str], str]) -> Kind:
    """Make a kind whose attribute is a string: the command's value after `change`."""
    return Kind(label, lambda text, _: quote(change(text)), verbatim=True)


def _unit_name(unit: int) -> str:
    return "KiB" if unit == KIB else "MiB"


def _constant(text: str) -> Value | None:
    try:
        return evaluate(parse_typed(text, old=True))
    except ClassAdSyntaxError:
        return None


TEXT = textual("text", str)
LABEL = textual("text", unquote)
FILE = textual("file", portable)
FILES = textual("files", lambda text: ",".join(map(portable, files_in(text))))
NAMES = textual("names", lambda text: ",".join(names_in(text)))
PATH = Kind("file", lambda text, job: quote(job.path(text)), verbatim=True)
EXPRESSION = Kind("expression", lambda text, _: read_expression(text), verbatim=True)
BOOLEAN = Kind("true, false", lambda text, _: unparse(read_boolean(text)))
# Where true is the default, HTCondor leaves the attribute out.
UNLESS_FALSE = Kind("true, false", lambda text, _: None if read_boolean(text) else "false")
INTEGER = Kind("integer", lambda text, _: str(read_integer(text)))
COUNT = Kind("integer", lambda text, _: str(read_count(text)))
POSITIVE = Kind("integer", lambda text, _: str(read_count(text, least=1)))
