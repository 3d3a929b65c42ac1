"""condor_config_val: prints settings, and where their values come from."""

import os
import re
import sys
from collections.abc import Iterator

from kuntur import config
from kuntur.cli.arguments.options import Arguments, Command, Option, warn
from kuntur.config import Config, settings
from kuntur.config.detected import DETECTED
from kuntur.config.values import default_text
from kuntur.errors import KunturError, did_you_mean
from kuntur.host import head_settings
from kuntur.host.home import Home
from kuntur.macros import Definition
from kuntur.macros.functions import evaluate_text

AGENTS = ("master", "startd")
MANAGERS = ("schedd", "collector", "negotiator")
DAEMONS = (*AGENTS, *MANAGERS)
NOT_IMPLEMENTED = ("set", "unset", "rset", "runset", "writeconfig", "address", "local-name")
_UNSAFE = r"(?i)\$(?=ENV\()|[\x00-\x08\x0b-\x1f\x7f-\x9f]"

COMMAND = Command(
    "condor_config_val [options] NAME... | -dump [REGEX...] | use CATEGORY[:NAME]",
    "Print settings, as the configuration files and _CONDOR_* variables now give them.",
    [
        Option("verbose", "", "Also say where each value came from.", aliases=("v",)),
        Option("raw", "", "Do not expand macros.", aliases=("r",)),
        Option("expanded", "", "With -dump, expand macros.", aliases=("e",)),
        Option("evaluate", "", "Evaluate each value as a ClassAd expression."),
        Option("default", "", "Print the default value."),
        Option("macro", "", "Expand the macros in each argument, and print the result."),
        Option("dump", "", "Print every setting, or those whose names match.", aliases=("d",)),
        Option("summary", "", "Print what differs from the defaults, file by file."),
        Option("used", "", "With -dump, print only settings that are set and that Kuntur uses."),
        Option("unused", "", "With -dump, print only settings that are set and not used."),
        Option("mixedcase", "", "Spell names as their definitions do, not in capitals."),
        Option("config", "", "List the files that were read."),
        Option("root-config", "FILE", "Start from this file, and not from KUNTUR_CONFIG."),
        Option("subsystem", "NAME", "Prefer settings with the prefix NAME and a dot."),
        *(Option(name, "", "Ask a host's running agent, and not the files.") for name in AGENTS),
        *(Option(name, "", "Ask the running manager, and not the files.") for name in MANAGERS),
        Option("name", "HOST", "Ask this host's agent. Secrets are hidden.", aliases=("n",)),
        Option("pool", "HOST", "Ask the pool whose manager is on HOST. You must have joined it."),
        Option("debug", "", "Print the warnings about the configuration."),
        Option("version", "", "Print the version."),
        *(Option(name, "", "", implemented=False) for name in NOT_IMPLEMENTED),
    ],
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    words = arguments.words
    if arguments.has("version"):
        from kuntur.cli.commands import version

        return version.main([])
    if len(words) > 1 and words[0].lower() == "use":
        print(*_templates("".join(words[1:])), sep="\n")
        return 0
    view = _View(_configuration(arguments), arguments)
    if arguments.has("debug"):
        from kuntur.config import validation

        sys.stderr.writelines(
            f"WARNING: {warning}\n" for warning in validation.warnings(view.config, each=True)
        )
    if arguments.has("config"):
        print("Configuration source:", file=sys.stderr)
        sys.stdout.writelines(f"\t{file}\n" for file in view.config.files)
    if arguments.has("summary"):
        print(*view.summary(), sep="\n")
    elif any(map(arguments.has, ("dump", "used", "unused"))):
        print(*view.dump(words), sep="\n")
    elif words or arguments.has("config"):
        return max(map(view.show, words), default=0)
    else:
        raise KunturError("no setting is named", "name one, or give -dump to see them all")
    return 0


def _configuration(arguments: Arguments) -> Config:
    if arguments.has("default"):
        return Config()
    if any(map(arguments.has, (*DAEMONS, "name", "pool"))):
        return _running(arguments)
    if root := arguments.last("root-config"):
        return config.load({**os.environ, "KUNTUR_CONFIG": root})
    own = config.load()
    try:
        return head_settings.merged(Home.locate(), own)
    except KunturError as error:
        warn(f"the head's settings are left out: {error}")
        return own


def _running(arguments: Arguments) -> Config:
    """Ask the manager, or a host's agent, for the configuration that it runs with."""
    from kuntur.cli.arguments.connect import POOL, connect
    from kuntur.cli.render.outcomes import describe
    from kuntur.cli.render.tables import printable

    name = arguments.last("name")
    if any(map(arguments.has, MANAGERS)) or not (name or any(map(arguments.has, AGENTS))):
        return Config.restore(**connect(arguments).call("settings", {}))
    request = {"question": "settings", **({"names": [name]} if name else {})}
    [(host, outcome)] = connect(arguments, POOL).call("survey", request)["machines"].items()
    if "settings" not in outcome:
        cause = printable(f"cannot ask {host}: {describe(outcome)}")
        raise KunturError(cause, printable(outcome.get("fix", "")))
    rows = outcome["settings"]["definitions"]
    # A worker's text must not read this host's environment, or control its terminal.
    lines = [[re.sub(_UNSAFE, "?", cell) for cell in row] for row in rows]
    return Config.restore(list(map(printable, outcome["settings"]["files"])), lines)


class _View:
    """Prints a configuration in the form that the options ask for."""

    def __init__(self, config: Config, arguments: Arguments) -> None:
        self.config = config
        self._has = arguments.has
        daemon = next((name for name in DAEMONS if arguments.has(name)), "tool")
        subsystem = (arguments.last("subsystem") or daemon).lower()
        for found in list(config.table):
            prefix, _, name = found.name.partition(".")
            if name and prefix.lower() == subsystem and not settings.is_read_by(prefix, name):
                config.table.define(name, found.text, found.where)

    def show(self, name: str) -> int:
        """Print one setting, and return the exit status."""
        table = self.config.table
        if self._has("macro"):
            print(table.expand(name, ""))
            return 0
        found = table.get(name)
        value = self._value(found, expand=not self._has("raw")) if found else ""
        if self._has("verbose") and found and (value or found.where):
            print(self._line(found, value), *self._details(found, "raw"), "", sep="\n")
        elif value:
            print(value)
        if value:
            return 0
        sys.stdout.flush()
        print(f"Not defined: {name.upper()}", file=sys.stderr)
        if not found and (guess := did_you_mean(name, self._all_names())):
            print(f"  fix: did you mean {guess}?", file=sys.stderr)
        return 1

    def dump(self, patterns: list[str]) -> Iterator[str]:
        yield f"# Configuration from machine: {self.config.text('FULL_HOSTNAME')}"
        names = self._all_names()
        if self._has("used") != self._has("unused"):
            from kuntur.config.advice import why_unread

            idle = {found.name for found in self.config.table if why_unread(self.config, found)}
            names = [name for name in self.config.names() if (name in idle) == self._has("unused")]
        for pattern in patterns or [""]:
            yield f"\n# Parameters with names that match {pattern}:" if pattern else ""
            for name in sorted(_matching(pattern, names), key=str.lower):
                if found := self.config.table.get(name):
                    yield self._line(found, self._value(found, expand=self._has("expanded")))
                    yield from self._details(found, "expanded") if self._has("verbose") else ()
        yield "# Contributing configuration file(s):"
        yield from (f"#\t{file}" for file in self.config.files)

    def summary(self) -> Iterator[str]:
        from kuntur.config.version import VERSION_LINE

        yield f"# condor_config_val {VERSION_LINE}"
        by_source: dict[str, list[Definition]] = {}
        for found in self.config.table:
            if found.where and found.text != (default_text(found.name.lower()) or ""):
                by_source.setdefault(_origin(found, has_line=False), []).append(found)
        for source, definitions in by_source.items():
            yield f"\n#\n# from {source}\n#"
            yield from (_assignment(found.name, found.text) for found in definitions)

    def _all_names(self) -> list[str]:
        declared = [one.name for one in settings.by_name().values() if not one.is_family]
        names = (*map(str.upper, DETECTED), *declared, *self.config.names())
        return list({name.lower(): name for name in names}.values())

    def _value(self, found: Definition, *, expand: bool) -> str:
        if not (expand or self._has("evaluate")):
            return found.text
        text = self.config.text(found.name) or ""
        if self._has("evaluate") and (value := evaluate_text(text, None)) is not None:
            from kuntur.classad import UNDEFINED, unparse

            return text if value is UNDEFINED else unparse(value, old=True)
        return text

    def _line(self, found: Definition, value: str) -> str:
        return _assignment(found.name if self._has("mixedcase") else found.name.upper(), value)

    def _details(self, found: Definition, other_form: str) -> Iterator[str]:
        forms = {"at": _origin(found)}
        if other_form == "raw":
            forms["raw"] = self._line(found, found.text)
        else:
            forms["expanded"] = self.config.text(found.name) or ""
        if found.where and (default := default_text(found.name.lower())):
            forms["default"] = default
        for label, text in forms.items():
            yield f" # {label}: {text}".replace("\n", "\n #   ")


def _matching(pattern: str, names: list[str]) -> list[str]:
    try:
        return list(filter(re.compile(pattern, re.IGNORECASE).search, names))
    except re.error as error:
        fix = "-dump takes a regular expression, in which .* stands for any text"
        raise KunturError(f"cannot read the pattern {pattern!r}: {error}", fix) from None


def _assignment(name: str, value: str) -> str:
    """Format a setting as a configuration file would have it."""
    if "\n" not in value:
        return f"{name} = {value}"
    tag = "end"
    while f"@{tag}" in value:
        tag += "_"
    return f"{name} @={tag}\n{value}\n@{tag}"


def _origin(found: Definition, *, has_line: bool = True) -> str:
    if not found.where:
        is_declared = found.name.lower() in settings.by_name()
        return "<Default>" if is_declared else "<Detected>"
    if found.where.startswith("$"):
        return "<Environment>"
    line = r":(\d+)(?=:|$)"
    where = found.where if has_line else re.split(line, found.where)[0]
    return re.sub(line, r", line \1", where).replace(": use", ", use")


def _templates(wanted: str) -> list[str]:
    from kuntur.config import templates

    category, _, name = wanted.partition(":")
    if not name:
        names = templates.names(category)
        return [f"use {category.upper()} accepts", *(f"  {name}" for name in names)]
    lines = templates.body(category, name).splitlines()
    return [f"use {category.upper()}:{name} is", *(f"\t{line}" for line in lines)]
