"""The interface through which a rule reads submit commands and sets a job's attributes."""

from collections.abc import Callable, Mapping, Sequence

from kuntur.classad import Expr, Value, load, quote
from kuntur.errors import KunturError
from kuntur.model.attributes import JOB, check_value
from kuntur.submit.context import Context
from kuntur.submit.files import joined
from kuntur.submit.macros import BlockMacros
from kuntur.submit.series import Numbered, Series, Varying

ANY_JOB = -1
ANY_PROC = "7390184625"
"""Stands for the ProcId when a rule is run once for ANY_JOB. It is digits, as a ProcId is."""


class EachJobNeededError(Exception):
    """The rule cannot run once for ANY_JOB, so it must run for each job."""


class Job:
    """One job of a block, as a rule sees it.

    It records what the rule reads, so that the rule runs again only for jobs where that differs. A
    rule reads with `verbatim=True` if it only copies the text and does not interpret its digits.
    Then one run serves all the jobs whose texts differ only by $(Process).
    """

    def __init__(
        self,
        context: Context,
        macros: BlockMacros,
        attributes: Mapping[str, tuple[str, Series]],
        spellings: Callable[[str], Sequence[str]],
    ) -> None:
        self.context = context
        self.config = context.config
        self.files = context.files
        self.names = macros.names
        self.all_names = macros.all_names
        self.varying: list[Varying] = []
        self._macros = macros
        self._attributes = attributes
        self._spellings = spellings
        self._commands: dict[str, Series] = {}
        self._read_attributes: dict[str, Series] = {}
        self._index = 0
        self._subject = ""
        self._made: dict[str, str | None] = {}

    def run(self, rule: "Rule", index: int) -> dict[str, str | None]:
        """Run a rule for the job at `index`, and return the attributes that it set."""
        self._index = index
        self._subject = ""
        self._made = {}
        try:
            rule(self)
        except KunturError as error:
            error.cause, error.fix = _shortened(error.cause), _shortened(error.fix)
            if self.varying and index != ANY_JOB:
                error.cause += f" ({self._macros.describe(index)})"
            raise error.at(self.where(self._subject)) from None
        return self._made

    def text(self, command: str, *, verbatim: bool = False) -> str | None:
        """Return the value of a command, under any of its spellings. An empty value gives None."""
        if command not in self._commands:
            expansions = map(self._macros.expand, self._defined(command))
            self._commands[command] = self._note(next(filter(None, expansions), None))
        text = self._pick(self._commands[command], verbatim)
        if text and (text := text.strip(" \t\n")):
            self._subject = command
            return text
        return None

    def attribute(self, name: str, *, verbatim: bool = False) -> str | None:
        """The text that an earlier rule gave an attribute."""
        if name not in self._read_attributes:
            _, series = self._attributes.get(name.lower(), (name, None))
            self._read_attributes[name] = self._note(series)
        return self._pick(self._read_attributes[name], verbatim)

    def has(self, name: str) -> bool:
        return self.attribute(name, verbatim=True) is not None

    def value(self, name: str) -> Value | Expr | None:
        text = self.attribute(name)
        return None if text is None else load(text)

    def string(self, name: str) -> str:
        """An attribute's value, read verbatim, or "" if it is not a string."""
        text = self.attribute(name, verbatim=True)
        value = None if text is None else load(text)
        return value if isinstance(value, str) else ""

    def attribute_names(self) -> list[str]:
        return [name for name, _ in self._attributes.values()]

    def path(self, name: str) -> str:
        """Make a file name absolute, starting at the job's initial directory."""
        return joined("" if name.startswith("/") else self.string("Iwd"), name)

    def set(self, name: str, text: str | None) -> None:
        if text and name.lower() in JOB and ANY_PROC not in text:
            check_value(name, load(text))
        self._made[name] = text

    def set_string(self, name: str, value: str) -> None:
        self._made[name] = quote(value)

    def default(self, name: str, text: str) -> None:
        if not self.has(name):
            self._made[name] = text

    def where(self, command: str) -> str:
        names = self._defined(command) if command else []
        return self._macros.where(names[0]) if names else self._macros.statement

    def error(self, command: str, cause: str, fix: str) -> KunturError:
        return KunturError(cause, fix, self.where(command))

    def warn(self, command: str, text: str) -> None:
        if self._index == ANY_JOB and ANY_PROC in text:
            raise EachJobNeededError
        self.context.warn(f"{self.where(command or self._subject)}: {text}")

    def refuse(self, command: str, what: str, fix: str) -> None:
        """Refuse a feature that is not implemented. A dry run only warns, and shows the job."""
        if not self.context.dry_run:
            raise self.error(command, f"{what} is not implemented yet", fix)
        self.warn(command, f"{what} is not implemented yet, so only a dry run accepts this job")

    def _defined(self, command: str) -> list[str]:
        return [name for name in self._spellings(command) if self._macros.has(name)]

    def _note(self, series: Series) -> Series:
        if not (series is None or isinstance(series, str)):
            self.varying.append(series)
        return series

    def _pick(self, series: Series, verbatim: bool) -> str | None:
        if series is None or isinstance(series, str):
            return series
        if self._index != ANY_JOB:
            return series[self._index]
        if verbatim and isinstance(series, Numbered):
            return ANY_PROC.join(series.pieces)
        raise EachJobNeededError


def _shortened(message: str) -> str:
    """Cut the middle out of a long message, which may quote a value of any size."""
    return message if len(message) < 1000 else f"{message[:400]}...{message[-400:]}"


Rule = Callable[[Job], None]
