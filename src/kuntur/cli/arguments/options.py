"""Parses command lines as HTCondor does: one dash or two, and any unique prefix of a name.

argparse does neither, and importing it would take a good part of a command's time.
"""

import sys
from collections.abc import Sequence

from kuntur.errors import KunturError, did_you_mean

_OTHER_DASHES = tuple("\u2010\u2011\u2012\u2013\u2014\u2212")


class Option:
    """The definition of one option of a command."""

    def __init__(
        self,
        name: str,
        takes: str,
        help: str,
        *,
        aliases: Sequence[str] = (),
        implemented: bool = True,
    ) -> None:
        """`takes` names the option's values: "", "FILE", "FORMAT EXPR", or "EXPR..." for all words
        up to the next option. An alias can claim a short prefix that is not unique.
        """
        self.name = name
        self.takes = takes
        self.help = help
        self.spellings = (name, *aliases)
        self.implemented = implemented


HELP = Option("help", "", "Show this help.", aliases=("h",))
JSON = Option("json", "", "Print JSON.")
VERSION = Option("version", "", "Print the version.")


class Use:
    """One occurrence of an option on a command line. `letters` follow a colon, as in -af:jh."""

    def __init__(self, name: str, letters: str, values: list[str]) -> None:
        self.name = name
        self.letters = letters
        self.values = values


class Arguments:
    """A parsed command line: its positional words, and its options in order."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self.uses: list[Use] = []

    def has(self, name: str) -> bool:
        return any(use.name == name for use in self.uses)

    def all(self, name: str) -> list[str]:
        return [value for use in self.uses if use.name == name for value in use.values]

    def last(self, name: str) -> str | None:
        values = self.all(name)
        return values[-1] if values else None

    def integer(self, name: str) -> int | None:
        text = self.last(name)
        try:
            return None if text is None else int(text)
        except ValueError:
            raise KunturError(f"-{name} takes a whole number, not {text!r}") from None


class Command:
    """A command's usage line, description and options. It parses arguments and writes the help."""

    def __init__(self, usage: str, about: str, options: Sequence[Option] = ()) -> None:
        self.usage = usage
        self.about = about
        self.options = [*options, HELP]

    def parse(self, argv: Sequence[str], *, options_first: bool = False) -> Arguments:
        """Parse a command line, or print the help or the version and exit.

        With `options_first`, everything from the first positional word on is positional, even if it
        starts with a dash.
        """
        found = Arguments()
        rest = list(reversed(argv))
        while rest:
            word = rest.pop()
            if word.startswith(_OTHER_DASHES):
                cause = f"{word!r} starts with a typographic dash, as pasted from a document"
                raise KunturError(cause, "retype the dash as a plain minus sign (-)")
            if not is_option(word):
                found.words.append(word)
                if options_first:
                    found.words += reversed(rest)
                    break
                continue
            head, joined, value = word.partition("=") if word[:2] == "--" else (word, "", "")
            name, _, letters = head.lstrip("-").partition(":")
            option = self._find(name)
            if joined and not option.takes:
                raise KunturError(f"-{option.name} takes no value", f"leave out ={value}")
            rest += [value] if joined else []
            if option in (HELP, VERSION):
                print(self.help() if option is HELP else version_text())
                raise SystemExit(0)
            found.uses.append(Use(option.name, letters, self._take(option, rest)))
        return found

    def help(self) -> str:
        rows = [(f"-{o.name} {o.takes}", o.help) for o in (*self.options, VERSION) if o.implemented]
        width = max(len(left) for left, _ in rows)
        lines = "\n".join(f"  {left:{width}}  {right}" for left, right in rows)
        return f"Usage: {self.usage}\n\n{self.about}\n\nOptions:\n{lines}"

    def _find(self, name: str) -> Option:
        """Return the option that `name` spells or abbreviates."""
        options = [o for o in self.options if name in o.spellings] or [
            o for o in self.options if name and any(s.startswith(name) for s in o.spellings)
        ]
        if len(options) > 1:
            choices = ", ".join(f"-{option.name}" for option in options)
            raise KunturError(f"-{name} could be any of {choices}", "type more of the name")
        if not options and name and VERSION.name.startswith(name):
            return VERSION  # Last, so that it takes no prefix from -verbose.
        if not options:
            guess = did_you_mean(name, [option.name for option in self.options])
            fix = f"did you mean -{guess}?" if guess else "-help lists the options"
            raise KunturError(f"there is no option -{name}", fix)
        if not options[0].implemented:
            raise KunturError(f"-{options[0].name} is not implemented yet", "leave it out")
        return options[0]

    def _take(self, option: Option, rest: list[str]) -> list[str]:
        values = []
        if option.takes.endswith("..."):
            while rest and not is_option(rest[-1]):
                values.append(rest.pop())
        else:
            values = [rest.pop() for _ in option.takes.split() if rest]
        if len(values) < len(option.takes.split()):
            raise KunturError(f"-{option.name} needs {option.takes}", f"usage: {self.usage}")
        return values


def warn(text: str) -> None:
    print(f"WARNING: {text}", file=sys.stderr)


def printed_json(arguments: Arguments, report: object) -> bool:
    """Print the report as JSON if -json was given, and return whether it was."""
    if arguments.has("json"):
        import json

        print(json.dumps(report, indent=2))
    return arguments.has("json")


def version_text() -> str:
    from kuntur.config import version

    return f"{version.VERSION_LINE}\n{version.platform_line()}"


def is_option(word: str) -> bool:
    """Whether a word is an option. A lone dash is standard input, and -5 is a number."""
    return word.startswith("-") and word.lstrip("-")[:1].isalpha()
