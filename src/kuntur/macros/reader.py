"""Reads a configuration file, a submit file or a job transform into a table of macros."""

import re
from collections.abc import Callable, Iterator

from kuntur.errors import KunturError
from kuntur.macros.conditions import Branches, Conditions, Templates
from kuntur.macros.lines import BLANKS, Lines, check_typography, without_comment
from kuntur.macros.syntax import excerpt, is_name
from kuntur.macros.table import MacroTable
from kuntur.macros.use import named_templates, with_arguments
from kuntur.text import MissingFileError

MAX_NESTING = 20
MAX_INCLUSIONS = 10_000

_CONDITIONAL = r"(?is)(if|elif|else|endif)(?:[ \t]+(?!=)(.*)|(?=[!(])(.*))?"
_ASSIGNMENT = r"(?s)([^ \t=:]+?)(?:[ \t]*(@?=)|[ \t]+(\+[,;|&]{0,2}=))[ \t]*(.*)"
_DIRECTIVE = r"(?is)@?(include|use|error|warning)((?:[ \t][^:=]*)?):[ \t]*(.*)"


class Statement:
    """A line that the caller must interpret, such as `queue`. Its macros are not expanded."""

    def __init__(self, text: str, where: str, take_line: Callable[[], str | None]) -> None:
        self.text = text
        self.where = where
        self.take_line = take_line


class Reader:
    """Runs assignments, conditionals, `include` and `use`, and yields all other lines."""

    def __init__(
        self,
        table: MacroTable,
        *,
        submit: bool,
        trailing_comments: bool,
        include: Callable[[str], str],
        run: Callable[[str], str],
        templates: Templates,
        save_output: Callable[[str, str], None] | None = None,
    ) -> None:
        """`include` returns a file's text, or raises MissingFileError. `run` returns a command's
        output. `templates` returns the body for `use CATEGORY : NAME`, spelled as in that line.
        `save_output` stores the file and the text of `include command into FILE`."""
        self.warnings: list[str] = []
        self.dropped_comments = False
        self._table = table
        self._submit = submit
        self._trailing_comments = trailing_comments
        self._include = include
        self._run = run
        self._templates = templates
        self._save_output = save_output
        self._inclusions = 0

    def read(self, text: str, name: str) -> Iterator[Statement]:
        """Apply the lines to the table, and pause at each statement to yield it."""
        return self._read(text, name, ())

    def _read(self, text: str, name: str, outer: tuple[str, ...]) -> Iterator[Statement]:
        lines = Lines(text, name)
        branches = Branches(Conditions(self._table, self._templates).test)
        while taken := lines.take_joined():
            line, where = taken
            try:
                line = self._clean(line, where, branches.taken)
                yield from self._apply(line, where, lines, branches, outer)
            except KunturError as error:
                raise error.at(where) from None
        branches.close()

    def _clean(self, line: str, where: str, matters: bool) -> str:
        """Drop a line's trailing comment and, if the line `matters`, check its characters."""
        bare = without_comment(line) if self._trailing_comments else line
        if bare != line and not self.dropped_comments:
            self.dropped_comments = True
            self.warnings.append(
                f"{where}: dropped the comments at the ends of lines, which HTCondor would keep; "
                "TRAILING_COMMENTS = false in the configuration keeps them"
            )
        if matters:
            check_typography(bare, where)
        return bare

    def _apply(
        self, line: str, where: str, lines: Lines, branches: Branches, outer: tuple[str, ...]
    ) -> Iterator[Statement]:
        """Run one line if it is a conditional, an assignment or a directive, or else yield it."""
        if found := re.fullmatch(_CONDITIONAL, line):
            branches.step(found[1].lower(), found[2] or found[3] or "", where)
        elif (found := re.fullmatch(_ASSIGNMENT, line)) and not self._is_queue(found[1]):
            sign = found[2] or found[3]
            value = self._block(lines, found[4], branches.taken) if sign == "@=" else found[4]
            if branches.taken:
                self._assign(found[1], sign, value, where)
        elif not (line and branches.taken):
            return
        elif found := re.fullmatch(_DIRECTIVE, line):
            for text, name in self._run_directive(
                found[1].lower(), found[2].split(), found[3], where
            ):
                self._count_inclusion(name, outer)
                yield from self._read(text, name, (*outer, name))
        else:
            yield Statement(line, where, lines.take)

    def _block(self, lines: Lines, tag: str, matters: bool) -> str:
        """Read the value of `NAME @=tag`. In a submit file it may be a script, so it is not
        cleaned."""
        body = _block_lines(lines, tag)
        return "\n".join(
            line if self._submit else self._clean(line, where, matters) for line, where in body
        )

    def _is_queue(self, name: str) -> bool:
        return self._submit and name.lower() == "queue"

    def _assign(self, name: str, sign: str, value: str, where: str) -> None:
        name = self._table.expand(name, where)
        if self._submit and name.startswith(("+", "-")):
            name, value = f"MY.{name[1:]}", value if name[0] == "+" else ""
        if not name or not is_name(name):
            raise KunturError(
                f"{excerpt(name)} cannot be a name", "use only letters, digits, _ and . in a name"
            )
        earlier = self._table.get(name) if sign.startswith("+") else None
        if earlier and earlier.text:
            joint = sign[1:-1]
            joint = f" {joint} " if len(joint) > 1 else joint or " "
            value = earlier.text + joint + value if value else earlier.text
        self._table.define(name, value, where)

    def _run_directive(
        self, keyword: str, words: list[str], rest: str, where: str
    ) -> Iterator[tuple[str, str]]:
        """Run a `KEYWORD words : rest` line. Yield each text to read in its place, with a name."""
        if keyword == "use":
            yield from self._used(self._table.expand(" ".join(words), where), rest, where)
            return
        rest = self._table.expand(rest, where).strip()
        if keyword == "error":
            raise KunturError(rest or "stopped by an error line")
        if keyword == "warning":
            self.warnings.append(f"{where}: {rest}")
        else:
            yield from self._included([self._table.expand(word, where) for word in words], rest)

    def _used(self, category: str, names: str, where: str) -> Iterator[tuple[str, str]]:
        if re.match(r"\$\w*\(", names):
            names = self._table.expand(names, where)
        for name, arguments in named_templates(names):
            body = self._templates(category, name)
            if body is None:
                raise KunturError(
                    f"there is no template {category}:{name}",
                    "check its name; condor_config_val SUBMIT_TEMPLATE_NAMES lists the site's",
                )
            yield with_arguments(body, arguments), f"{where}: use {category}:{name}"

    def _included(self, words: list[str], source: str) -> Iterator[tuple[str, str]]:
        """Yield the text and the name of the file or the output that an `include` line names."""
        options = ["command" if word == "output" else word for word in map(str.lower, words)]
        cache = words[-1] if options[-2:-1] == ["into"] else None
        if unknown := set(options[:-2] if cache else options) - {"ifexist", "ifexists", "command"}:
            raise KunturError(
                f"include has no option {excerpt(min(unknown))}",
                "write include [ifexist] [command [into FILE]] : SOURCE",
            )
        if not source.rstrip("|"):
            raise KunturError("this line names nothing to include", "put a file after the colon")
        is_command = "command" in options or source.endswith("|")
        optional = any(option.startswith("ifexist") for option in options)
        if path := cache or (None if is_command else source):
            try:
                yield self._include(path), path
                return
            except (MissingFileError, FileNotFoundError):
                if not (cache or optional):
                    raise
        if is_command:
            yield from self._output(source.removesuffix("|").strip(), cache, optional)

    def _output(self, command: str, cache: str | None, optional: bool) -> Iterator[tuple[str, str]]:
        try:
            text = self._run(command)
        except KunturError:
            if optional:
                return
            raise
        if cache and self._save_output:
            self._save_output(cache, text)
        yield text, f"the output of {command}"

    def _count_inclusion(self, name: str, outer: tuple[str, ...]) -> None:
        self._inclusions += 1
        if len(outer) >= MAX_NESTING:
            raise KunturError(
                f"{name.rpartition(': ')[2]} is nested in more than {MAX_NESTING} include and "
                "use lines",
                "look for a file or template that includes itself, perhaps through others",
            )
        if self._inclusions > MAX_INCLUSIONS:
            raise KunturError(
                f"more than {MAX_INCLUSIONS:,} files and templates are included",
                "look for files that each include the next more than once",
            )


def outline(text: str, name: str) -> Iterator[Statement]:
    """Yield the statements in all branches of a text. Its syntax is checked, but nothing is run."""
    lines, branches = Lines(text, name), Branches(lambda condition, where: False)
    while taken := lines.take_joined():
        line, where = taken
        try:
            if found := re.fullmatch(_CONDITIONAL, line):
                branches.step(found[1].lower(), found[2] or found[3] or "", where)
            elif found := re.fullmatch(_ASSIGNMENT, line):
                if found[2] == "@=":
                    _block_lines(lines, found[4])
            elif line and not re.fullmatch(_DIRECTIVE, line):
                yield Statement(line, where, lines.take)
        except KunturError as error:
            raise error.at(where) from None
    branches.close()


def _block_lines(lines: Lines, tag: str) -> list[tuple[str, str]]:
    """The lines between `NAME @=tag` and `@tag`, with their places."""
    body: list[tuple[str, str]] = []
    while taken := lines.take_joined():
        line = taken[0]
        if line.startswith("@") and without_comment(line).strip(BLANKS) == f"@{tag}":
            return body
        body.append(taken)
    raise KunturError(f"the block that starts with @={tag} never ends", f"end it with @{tag}")
